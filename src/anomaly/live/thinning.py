"""Which points of a long series to draw. Stretches are equal in time, so uneven sampling starves none of them."""

import numpy as np

from anomaly.stats.arrays import Floats, Integers

_GAP_STEPS = 8


def lowest_in_stretches(times: Floats, values: Floats, stretches: int) -> Integers:
    """The place of each stretch's lowest value. `times` ascend, and no value is NaN.

    >>> lowest_in_stretches(np.array([0.0, 1.0, 2.0, 8.0, 9.0]), np.array([5.0, 3.0, 4.0, 7.0, 6.0]), 2)
    array([1, 4])
    """
    starts = np.unique(np.searchsorted(times, np.linspace(times[0], times[-1], stretches, endpoint=False)))
    lowest = np.repeat(np.minimum.reduceat(values, starts), np.diff(starts, append=len(values)))
    places = np.flatnonzero(values == lowest)
    return places[np.searchsorted(places, starts)]


def outline(times: Floats, values: Floats, stretches: int) -> Integers:
    """All places, or if they are many: both ends, and the lowest and highest of each stretch."""
    if len(times) <= 2 * stretches:
        return np.arange(len(times))
    extremes = [lowest_in_stretches(times, each, stretches) for each in (values, -values)]
    return np.unique(np.concatenate([*extremes, [0, len(times) - 1]]))


def gaps(times: Floats, stretches: int) -> Integers:
    """The places after which no line should be drawn: the next step can be seen, and dwarfs those beside it.

    >>> gaps(np.array([0.0, 1.0, 2.0, 60.0, 61.0]), 10)
    array([2])
    """
    if len(times) < 4:
        return np.arange(0)
    steps = np.diff(times)
    beside = np.maximum(np.append(steps[1:], 0), np.append(0, steps[:-1]))
    return np.flatnonzero((steps > _GAP_STEPS * beside) & (beside > 0) & (steps > 2 * np.ptp(times) / stretches))
