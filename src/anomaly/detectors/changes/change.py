"""Clear changes in a series, and one kind of them: an odd shape.

The bars are set so that clean data very seldom clears them.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from anomaly.detectors.windows.strangeness import Scores
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.selection import SLACK, quantile

Kind = Literal["missed", "stuck", "brief", "frozen", "relation", "reshaped", "noisier", "quieter", "level", "shape"]

_PEERS, _MOST_PEERS, _ROWS_PER_PEER = 8, 24, 250
_LONGEST, LONGEST_SHARE = 500, 0.25
_SHAPE_RATIO = 3.0
_FEWEST_WINDOWS, _FEW_CYCLES, _TWIN = 12, 4, 0.6


class Change(NamedTuple):
    start: int
    stop: int
    """One past `start` for a change that lasts."""
    kind: Kind
    strength: float
    """From 1, which just clears the bar."""
    width: int
    """How many rows it took to see it."""

    @property
    def lasts(self) -> bool:
        return self.stop == self.start + 1

    def moved(self, offset: int) -> "Change":
        return self._replace(start=self.start + offset, stop=self.stop + offset)

    def placed(self, slots: Integers) -> "Change":
        """Among all slots, if it was found in these alone."""
        return self._replace(start=int(slots[self.start]), stop=int(slots[self.stop - 1]) + 1)


def longest_stretch(n_rows: int) -> int:
    """Anything longer is the new normal."""
    return min(_LONGEST, int(LONGEST_SHARE * n_rows))


def peer_bar(sizes: Floats, n_rows: int = 0, unlisted: float = 0.0) -> float:
    """What keeps happening is no change: among many, one must be twice the size of those past the first few.

    A series of many `n_rows` has room for more, if they are twice the size of all the rest, even `unlisted` ones.
    """
    if len(sizes) <= _PEERS:
        return 0.0
    most = min(max(n_rows // _ROWS_PER_PEER, _PEERS), _MOST_PEERS)
    rest = np.append(np.sort(sizes)[::-1], unlisted)[_PEERS : most + 1]
    apart = np.flatnonzero(rest[:-1] > 2 * rest[1:])
    return 2 * float(rest[apart[0] + 1 if len(apart) else 0])


def odd_shapes(scores: Scores, periods: tuple[int, ...] = ()) -> Iterator[tuple[int, Change]]:
    """By series, the runs of windows that lie several times as far from all others as nearly every window does.

    In under four cycles a window lacks matches, so it is not odd if the one a cycle away is nearly as far out.
    """
    width, lasts = scores.width, scores.lengths - scores.width
    bars = _bars(scores.distances, scores.starts, lasts, width)
    for series in np.flatnonzero((scores.distances > 1.25 * bars[:, None]).any(axis=1)).tolist():
        distances, bar, starts = scores.distances[series], float(bars[series]), scores.starts.clip(max=lasts[series])
        odd = np.flatnonzero(distances > bar)
        runs = np.split(odd, np.flatnonzero(np.diff(starts[odd]) > width) + 1)
        peaks = np.array([distances[run].max() for run in runs])
        least = max(1.25 * bar, peer_bar(peaks))
        for run, peak in zip(runs, peaks.tolist(), strict=True):
            if peak > least:
                # The outermost windows only touch what is odd.
                run = run[distances[run] > peak / 2]
                first, last = int(starts[run[0]]), int(starts[run[-1]])
                shifts = [way * period for period in periods for way in (1, -1) if lasts[series] < _FEW_CYCLES * period]
                twins = [distances[(starts >= first + shift) & (starts <= last + shift)] for shift in shifts]
                if any((twin > _TWIN * peak).any() for twin in twins):
                    continue
                inset = min(3 * width // 4, (last - first + 3 * width // 4) // 2)
                yield series, Change(first + inset, last + width - inset, "shape", peak / (1.25 * bar), width)


@kernel
def _bars(distances: Floats, starts: Integers, lasts: Integers, width: int) -> Floats:
    bars, known, spare = np.empty(len(distances)), np.empty(len(starts)), np.empty(len(starts) + SLACK)
    for series in range(len(distances)):
        count = last = 0
        for at in range(len(starts)):
            if not np.isnan(distances[series, at]):
                known[count], count, last = distances[series, at], count + 1, min(starts[at], lasts[series])
        middle, high = quantile(known[:count], 0.5, spare), quantile(known[:count], 0.8, spare)
        if _FEWEST_WINDOWS * width > last:  # one odd stretch would be in a fifth of the windows
            high = min(high, middle + 2 * (middle - quantile(known[:count], 0.25, spare)))
        bars[series] = max(_SHAPE_RATIO * high, 2 * high + 6 * (high - middle), 1.0)
    return bars
