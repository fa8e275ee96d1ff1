"""Seasons that swell with a growing level, as those of a young product's sales do."""

from collections.abc import Sequence

import numpy as np

from anomaly.stats.arrays import Floats

_FOLLOWING = 0.6  # the power of the level that the spread must follow; the noise of counts has 0.5
_FLOOR = 0.02  # of the greatest level


def swelling_level(values: Floats, periods: Sequence[int], least_growth: float) -> Floats | None:
    """The level, free of the seasons, of a series whose spread follows it. None for any other series.

    The series is never negative, and the mean of one of its cycles is over `least_growth` times that of another.
    """
    known, period = ~np.isnan(values), max((one for one in periods if 2 * one <= len(values)), default=0)
    if not period or not np.fmin.reduce(values) >= 0 or not 0 < (top := np.fmax.reduce(values)) < np.inf:
        return None
    filled = np.interp(np.arange(len(values)), known.nonzero()[0], values[known] / top)
    sums = np.append(0.0, filled.cumsum())
    means = (sums[period:] - sums[:-period]) / period
    low, high = int(means.argmin()), int(means.argmax())
    if not means[high] > least_growth * means[low] > 0:
        return None
    spreads = [filled[at : at + period].std() for at in (low, high)]
    if not spreads[1] > spreads[0] * (means[high] / means[low]) ** _FOLLOWING:
        return None
    # Half a cycle is missing at each end. Roots lie between the straight growth and the exponential one.
    roots = np.pad(np.sqrt(means), (period // 2, (period - 1) // 2), "reflect", reflect_type="odd")
    return np.asarray(top * np.maximum(np.maximum(roots, 0) ** 2, _FLOOR * means[high]))
