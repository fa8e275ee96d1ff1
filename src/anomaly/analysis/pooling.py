"""One tail for the scores of many parts, which are read one at a time so that they need not fit in memory together.

Only the largest scores are gathered. The rest go by their rank, which is counted in fine bins.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.batch_tails import Calibrated

_MOST_GATHERED = 1 << 20
_DROPPED_BITS = 40  # leaves 4,096 bins to a doubling
_LEAST = 2.0**-20


class Scores(NamedTuple):
    values: Floats
    """0 or more, or NaN."""
    baseline: NDArray[np.bool_] | None

    @property
    def fitted(self) -> Floats:
        known = ~np.isnan(self.values)
        return self.values[known if self.baseline is None else known & self.baseline]

    def only(self, chosen: NDArray[np.bool_]) -> "Scores":
        return Scores(self.values[chosen], None if self.baseline is None else self.baseline[chosen])


Calibrate = Callable[[Scores, int], Calibrated]
"""Is told too how many fitted scores lie under those that it gets."""


def pool(calibrate: Calibrate, ranked: bool, parts: Sequence[Scores]) -> Iterator[Calibrated]:
    """For each part. Unless `calibrate` judges the bulk of the scores by their rank, it gets them all."""
    sizes = [len(part.values) for part in parts]
    if ranked and sum(sizes) > _MOST_GATHERED:
        n_bins = max(_bins(part.values).max(initial=0) for part in parts) + 1
        counts = sum(np.bincount(_bins(part.fitted), minlength=n_bins + 1) for part in parts)
        reached = np.flip(np.flip(counts).cumsum())
        total = int(reached[0])
        # A tail is fitted to five times the root.
        wanted = max(_MOST_GATHERED * total // sum(sizes), 8 * math.isqrt(total))
        if wanted < total:
            return _by_largest(parts, calibrate, reached, wanted)
    found = calibrate(_joined(list(parts)), 0)
    return (Calibrated(share, found.critical) for share in np.split(found.probabilities, np.cumsum(sizes)[:-1]))


def _by_largest(parts: Sequence[Scores], calibrate: Calibrate, reached: Integers, wanted: int) -> Iterator[Calibrated]:
    """`reached` counts the fitted scores in each bin and above it."""
    first = int(np.count_nonzero(reached > wanted))
    largest, below = [], 0.0
    for part in parts:
        top = _bins(part.values) >= first
        largest.append(part.only(top))
        below = part.only(~top).fitted.max(initial=below)
    # The next bin may hold any number of scores, for which its largest stands in.
    count, new = wanted - int(reached[first]), int(largest[0].baseline is not None)
    filling = Scores(np.full(count, below), np.ones(count, np.bool_) if new else None)
    found = calibrate(_joined([*largest, filling]), int(reached[0]) - wanted)
    shares, done = (reached + new) / (reached[0] + new), 0
    for values, _ in parts:
        bins = _bins(values)
        probabilities, rows = np.where(np.isnan(values), np.nan, shares[bins]), np.flatnonzero(bins >= first)
        probabilities[rows], done = found.probabilities[done : done + len(rows)], done + len(rows)
        yield Calibrated(probabilities, found.critical)


def _bins(values: Floats) -> Integers:
    """By their leading bits. NaN falls in the first."""
    return np.asarray((np.fmax(values, _LEAST).view(np.int64) - np.float64(_LEAST).view(np.int64)) >> _DROPPED_BITS)


def _joined(parts: list[Scores]) -> Scores:
    if len(parts) == 1:
        return parts[0]
    values, baselines = zip(*parts, strict=True)
    return Scores(np.concatenate(values), None if baselines[0] is None else np.concatenate(baselines))
