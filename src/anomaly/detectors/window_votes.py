"""One strangeness for each row, from the distances of its windows in every view, width and column."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.strange_windows import Scores, over_rows
from anomaly.stats.arrays import Floats

_WIDTH_POWER = 0.25  # narrow windows peak higher by chance, having more tries
_SWITCH_WEIGHT = 0.02
_BASELINE_WEIGHT = 0.5  # of the rows that are known to be mostly normal
_HALO, _HALO_ROWS = 0.1, 301


class Vote(NamedTuple):
    """Of one column, or the sum of several."""

    squares: Floats
    weight: float
    contrast: float
    """The log of how many times the median distance the largest is, spikes aside."""

    def plus(self, other: "Vote") -> "Vote":
        return Vote(self.squares + other.squares, self.weight + other.weight, max(self.contrast, other.contrast))


def column_vote(scores: list[Scores], spikes: NDArray[np.bool_], *, switch: bool) -> Vote:
    """Views count alike. A width counts by how far its peak stands out, and a column by how far out its peaks lie.

    A `switch`, a column of 0 and 1, counts for little: any rare flip makes a window that has no match.
    """
    views = dict.fromkeys(one.view for one in scores)
    total, height = np.zeros(len(spikes)), 0.0
    for view in views:
        curves, weights = np.zeros(len(spikes)), 0.0
        for one in (one for one in scores if one.view == view):
            curve = over_rows(one, len(spikes))
            middle, high = np.quantile(curve[:: one.width // 4], [0.5, 0.98])
            height += (curve.max() - middle) / len(scores)
            curve = np.maximum(curve - middle, 0.0) / (high - middle + 0.1 * curve.std() + 1e-4)
            weight = max(curve.max(), 0.1) * one.width**_WIDTH_POWER
            curves, weights = curves + weight * curve, weights + weight
        total += curves / weights / len(views)
    weight = (_SWITCH_WEIGHT if switch else 1.0) * height / (total.max() + 1e-9)
    return Vote((weight * total) ** 2, weight**2, _contrast(scores, spikes))


def joint_strangeness(vote: Vote, baseline: int) -> Floats:
    """About 1 at the edge of the ordinary; 0 throughout if no window stands out more than in noise."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    if vote.contrast < 0.25 + 0.04 * math.log(len(vote.squares)):
        return np.zeros(len(vote.squares))
    curve = np.sqrt(vote.squares / (vote.weight + 1e-300))
    curve[:baseline] *= _BASELINE_WEIGHT
    # An event seldom ends where it stops being plain to see, so rows near a peak outrank weak peaks elsewhere.
    halo = uniform_filter1d(maximum_filter1d(curve, _HALO_ROWS), _HALO_ROWS)
    return np.asarray(curve + _HALO * np.maximum(halo, 0.0))


def _contrast(scores: list[Scores], spikes: NDArray[np.bool_]) -> float:
    counts, logs = np.append(0, spikes.cumsum()), []
    for one in scores:
        clear = np.sort(one.distances[counts[one.starts + one.width] == counts[one.starts]])
        if 4 * len(clear) > len(one.starts):
            middle = clear[len(clear) // 2]
            logs.append(math.log(clear[-1] / middle) if middle > 1e-3 else math.inf)
    return sum(logs) / len(logs) if logs else math.inf
