"""The Hampel filter: each point against the median of its window, in units of that window's own MAD."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anomaly.detectors.arrays import training_matrix
from anomaly.errors import InputError, SettingError
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers

NORMAL_MAD = 0.6744898
"""The median absolute deviation of a standard normal, to the digits that the published filter uses."""

_FEWEST_POINTS = 3
_SLOPE_POINTS = 32


class Hampel(NamedTuple):
    """One entry per value. `median` and `mad` are NaN, and `anomaly` is False, where a value cannot be judged."""

    median: Floats
    mad: Floats
    anomaly: NDArray[np.bool_]


def hampel(values: ArrayLike, window: int = 7, k: float = 3.0) -> Hampel:
    """Flag the values that are over `k` robust deviations from the median of `window` values on each side.

    NaN is skipped. The first and last values are judged too. The rule is not calibrated: it flags about 2% of
    Gaussian noise, and any departure from a window that is mostly one value.

    >>> hampel([5, 6, 4, 5, 7, 6, 4, 5, 30], window=3).anomaly.nonzero()[0].tolist()
    [8]
    """
    if not isinstance(k, Real) or not 0 <= k < np.inf:
        raise SettingError(f"k must be a finite number, 0 or more; got {k!r}")
    rows, _ = training_matrix(values)
    if rows.shape[1] != 1:
        raise InputError(f"hampel takes one series; got {rows.shape[1]} columns")
    series = np.asarray(rows[:, 0], dtype=float)
    median, mad = rolling_median(series, np.array([0, len(series)]), window)
    with np.errstate(over="ignore"):
        distance = series - median
        return Hampel(median, mad, np.abs(distance, out=distance) > k / NORMAL_MAD * mad)


def rolling_median(values: Floats, edges: Integers, window: int, *, sloped: bool = True) -> tuple[Floats, Floats]:
    """The median and MAD of each value with the `window` observed values on each side of it.

    Series i is `values[edges[i]:edges[i + 1]]`. The window shrinks to fit a short series. Near an end it is the
    nearest full window, whose far points are carried round to the missing side: along their trend, if `sloped`.
    Holes, and series of under three values, get NaN.
    """
    if not isinstance(window, Integral) or isinstance(window, bool) or window < 1:
        raise SettingError(f"window is a half-width, a whole number of 1 or more; got {window!r}")
    median, mad = np.empty(len(values)), np.empty(len(values))
    values, edges = np.require(values, float, ["C", "W"]), np.require(edges, np.int64, ["C", "W"])
    _roll(values, edges, min(int(window), len(values)), sloped, median, mad)
    return median, mad


@kernel
def _roll(values: Floats, edges: Integers, window: int, sloped: bool, median: Floats, mad: Floats) -> None:
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        room = min(window, stop - start)
        padded, n = np.empty(stop - start + 2 * room), 0
        for row in range(start, stop):
            padded[room + n] = values[row]
            n += not np.isnan(values[row])
        if n >= _FEWEST_POINTS:
            half = min(window, (n - 1) // 2)
            width, end = 2 * half + 1, room + n
            first = width * _trend(padded[room : room + width]) if sloped else 0.0
            last = width * _trend(padded[end - width : end]) if sloped else 0.0
            for step in range(half):
                padded[room - 1 - step] = padded[room - 1 - step + width] - first
                padded[end + step] = padded[end + step - width] + last
            _slide(padded[room - half : end + half], half, median[start:stop], mad[start:stop])
            if n == stop - start:
                continue
        judged = n >= _FEWEST_POINTS
        for row in range(stop - 1, start - 1, -1):  # spread the results back over the holes
            if judged and not np.isnan(values[row]):
                n -= 1
                median[row], mad[row] = median[start + n], mad[start + n]
            else:
                median[row] = mad[row] = np.nan


@kernel
def _slide(padded: Floats, half: int, median: Floats, mad: Floats) -> None:
    """Keep the window sorted, between two infinities. No branch depends on the data, so none is mispredicted."""
    width = 2 * half + 1
    ordered = np.full(width + 2, np.inf)
    ordered[0] = -np.inf
    for row in range(len(padded)):
        leaving, entering = padded[row - width] if row >= width else np.inf, padded[row]
        _exchange(ordered, width, leaving, entering)
        if row < 2 * half:
            continue
        # The half + 1 values nearest the median are adjacent: find where they start.
        middle, low = ordered[half + 1], 0
        for place in range(half):
            low += middle - ordered[np.uint64(place + 1)] > ordered[np.uint64(place + half + 2)] - middle
        median[row - 2 * half] = middle
        mad[row - 2 * half] = max(middle - ordered[low + 1], ordered[low + half + 1] - middle)


@inlined
def _exchange(ordered: Floats, width: int, leaving: float, entering: float) -> None:
    below = -np.inf
    for place in range(width):
        here, above = ordered[np.uint64(place + 1)], ordered[np.uint64(place + 2)]
        kept = here if here < leaving else above
        raised = below if below > entering else entering
        ordered[np.uint64(place + 1)] = kept if kept < raised else raised
        below = kept


@kernel
def _trend(values: Floats) -> float:
    """The Theil-Sen slope per point, shrunk to 0 where noise could explain it."""
    stride = 1 + (len(values) - 1) // _SLOPE_POINTS
    n = (len(values) - 1) // stride + 1
    slopes, count = np.empty(n * (n - 1) // 2), 0
    for later in range(n):
        for earlier in range(later):
            slopes[count] = (values[later * stride] - values[earlier * stride]) / ((later - earlier) * stride)
            count += 1
    slopes.sort()
    slope = (slopes[count // 2] + slopes[(count - 1) // 2]) / 2
    # One standard error, by Sen's interval, whose ranks come from the variance of Kendall's statistic.
    rank = max(int(count - np.sqrt(n * (n - 1) * (2 * n + 5) / 18)) // 2, 0)
    error = (slopes[count - 1 - rank] - slopes[rank]) / 2
    return float(slope * (1 - (error / slope) ** 2)) if error < abs(slope) < np.inf else 0.0
