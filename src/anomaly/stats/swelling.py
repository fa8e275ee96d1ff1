"""Seasons that swell with a growing level, as those of a young product's sales do."""

from collections.abc import Sequence

import numpy as np

from anomaly.stats.arrays import Floats

_FOLLOWING = 0.6  # the power of the level that the spread must follow; the noise of counts has 0.5
_FLOOR = 0.02  # of the greatest level
_GROWTH_TO_FIT = 1.7
_CLOSED = 0.2  # of the level: so quiet a day says little about it
_STEP = 0.85  # of the whole move, within one cycle


def swelling_level(values: Floats, periods: Sequence[int], least_growth: float) -> Floats | None:
    """The level, free of the seasons, of a series whose spread follows it. None for any other series.

    The series is never negative, and the mean of one of its cycles is over `least_growth` times that of another.
    """
    period = _longest(periods, len(values))
    if not period or not np.fmin.reduce(values) >= 0 or not 0 < (top := np.fmax.reduce(values)) < np.inf:
        return None
    filled = values / top
    if len(holes := np.flatnonzero(np.isnan(values))):
        filled[holes] = np.interp(holes, known := np.flatnonzero(~np.isnan(values)), filled[known])
    means = _moving_sums(filled, period) / period
    low, high = int(means.argmin()), int(means.argmax())
    if not means[high] > least_growth * means[low] > 0:
        return None
    spreads = [filled[at : at + period].std() for at in (low, high)]
    if not spreads[1] * means[low] ** _FOLLOWING > spreads[0] * means[high] ** _FOLLOWING:
        return None
    # Half a cycle is missing at each end. Roots lie between the straight growth and the exponential one.
    roots = np.pad(np.sqrt(means), (period // 2, (period - 1) // 2), "reflect", reflect_type="odd")
    return np.asarray(top * np.maximum(np.maximum(roots, 0) ** 2, _FLOOR * means[high]))


def level_to_fit(expected: Floats, periods: Sequence[int]) -> Floats | None:
    """The same, but for a mean's way of spreading a step over a whole cycle. None if one step is all of the move."""
    period, level = _longest(periods, len(expected)), swelling_level(expected, periods, _GROWTH_TO_FIT)
    if level is None or len(level) < 3 * period:
        return level
    roots = np.sqrt(level[period // 2 : -(period // 2)])
    if np.abs(roots[period:] - roots[:-period]).max(initial=0.0) > _STEP * np.ptp(roots):
        return None
    if period == periods[0]:
        return level
    # Once the long season is known, means over the shortest one will do.
    ratios = np.where(np.isnan(expected), 1.0, expected / level)
    season = np.resize(np.median(ratios[: len(ratios) // period * period].reshape(-1, period), axis=0), len(ratios))
    ends = periods[0] // 2, (periods[0] - 1) // 2
    seen, usual = (_moving_sums(np.pad(each, ends), periods[0]) for each in (ratios * level, season))
    sharp = np.divide(seen, usual, out=level.copy(), where=usual > _CLOSED * periods[0])
    return np.asarray(np.maximum(sharp, _FLOOR * level.max()))


def _moving_sums(values: Floats, width: int) -> Floats:
    sums = np.zeros(len(values) + 1)
    values.cumsum(out=sums[1:])
    return np.asarray(sums[width:] - sums[:-width])


def _longest(periods: Sequence[int], length: int) -> int:
    return max((one for one in periods if 2 * one <= length), default=0)
