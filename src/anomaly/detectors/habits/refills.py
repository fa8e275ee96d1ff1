"""A level that drifts until it is put back, as a tank's, a battery's or a heap's is."""

import numpy as np

from anomaly.detectors.habits.jumps import often_within
from anomaly.detectors.habits.leaps import usual_step
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of
from anomaly.stats.runs import run_bounds

_FEWEST, _SHORTEST, _LONGEST_REFILL, _MOST = 4, 10, 0.15, 0.75  # refills; rows of a tooth; of the rows; of the teeth
_FAST, _FAR = 2.0, 12.0  # in usual steps
_ALIKE, _OFF_MIDDLE, _SUDDEN = 0.2, 0.3, 1 / 3  # of a refill
_ABOUT_A_JUMP = np.array([[-3], [-1], [1], [3]])
_SMALL, _LARGE = 0.5, 1.5  # of the least and the greatest of the others


def undoing_refills(values: Floats, jumps: Integers) -> Floats | None:
    """What takes the ordinary ones out of a series, if added. None unless they leave `jumps` in its level."""
    if len(jumps) < _FEWEST or _count_lasting(values, jumps) < _FEWEST:
        return None
    slots = np.flatnonzero(~np.isnan(values))
    steps = np.diff(known := values[slots])
    # The few large moves go one way, and the many small ones the other.
    sizes = np.abs(steps)
    way, step = 1 if steps @ (sizes / sizes.max(initial=1.0)) > 0 else -1, usual_step(known, 1)
    bounds = _refills(way * known, step or float(sizes[sizes > 0].min(initial=np.inf)))
    if len(bounds) < _FEWEST or not often_within(jumps, slots[bounds] + [0, 1]):
        return None
    moves = np.zeros(len(values))
    for start, stop in bounds.tolist():
        moves[slots[start + 1 : stop + 1]] = median_of(steps[max(start - _SHORTEST, 0) : start]) - steps[start:stop]
    return np.nan_to_num(moves).cumsum()


def _count_lasting(values: Floats, jumps: Integers) -> int:
    """Those that are not soon undone, as a spike is."""
    early, before, after, late = values.take(jumps + _ABOUT_A_JUMP, mode="clip")
    return len(jumps) - int(np.count_nonzero(2 * np.abs(late - early) < np.abs(after - before)))


def _refills(heights: Floats, step: float) -> Integers:
    """The row before each, and its last. They end where two others do, and are mostly undone at an even pace."""
    steps = np.diff(heights)
    bounds = run_bounds(steps > _FAST * step)
    bounds = bounds[heights[bounds[:, 1]] - heights[bounds[:, 0]] > _FAR * step]
    if len(bounds) < _FEWEST or np.diff(bounds).sum() > _LONGEST_REFILL * len(heights):
        return np.empty((0, 2), np.int64)
    lows, tops = heights[bounds.T]
    held = heights.take(bounds[:, 1] + 1, mode="clip") > (lows + tops) / 2  # which a spike is not
    levels, reach = np.sort(tops[held]), _ALIKE * median_of(tops - lows)
    bounds = bounds[held & (levels.searchsorted(tops + reach) - levels.searchsorted(tops - reach) >= _FEWEST - 1)]
    if len(bounds) < _FEWEST:
        return np.asarray(bounds)
    (starts, stops), (lows, tops) = bounds.T, heights[bounds.T]
    falls, middles = tops[:-1] - lows[1:], heights[(stops[:-1] + starts[1:]) // 2]
    even = np.abs(middles - (tops[:-1] + lows[1:]) / 2) < _OFF_MIDDLE * falls
    even &= (-np.minimum.reduceat(steps, stops[:-1]) < _SUDDEN * falls) & (starts[1:] - stops[:-1] >= _SHORTEST)
    ascending = np.sort(sizes := tops - lows)
    ordinary = (sizes > _SMALL * ascending[1]) & (sizes < _LARGE * ascending[-2])
    return np.asarray(bounds[ordinary & (even.mean() >= _MOST)])
