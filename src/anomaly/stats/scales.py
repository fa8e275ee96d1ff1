"""Qn (Rousseeuw and Croux, 1993): a standard deviation that half of the data cannot spoil, and that needs no centre."""

import math
from itertools import pairwise
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.ragged import as_ragged
from anomaly.stats.selection import select

_GAUSSIAN_FACTOR = 2.21914
# For 2 to 12 values. These and the polynomials for more are the corrections of R's robustbase.
_CORRECTIONS = (0.399356, 0.99365, 0.51321, 0.84401, 0.6122, 0.85877, 0.66993, 0.87344, 0.72014, 0.88906, 0.75743)


@overload
def qn(values: ArrayLike, edges: None = None) -> float: ...
@overload
def qn(values: ArrayLike, edges: ArrayLike) -> Floats: ...
def qn(values: ArrayLike, edges: ArrayLike | None = None) -> float | Floats:
    """The exact Qn of `values`, or of each series `values[edges[i]:edges[i + 1]]`. NaN is ignored.

    It is 0 for one value, or where about half of the values are equal, and NaN for none.

    >>> round(qn([1, 2, 4, 8, 1000]), 3)
    5.619
    """
    ordered, bounds = as_ragged(values, edges)
    for start, stop in pairwise(bounds.tolist()):
        ordered[start:stop].sort()
    scales = np.empty(len(bounds) - 1)
    _qn_of_each(ordered, bounds, scales)
    return float(scales[0]) if edges is None else scales


@kernel
def _qn_of_each(ordered: Floats, edges: Integers, scales: Floats) -> None:
    """Each series is sorted, with its NaN last."""
    for series in range(len(scales)):
        start, stop = edges[series], edges[series + 1]
        while stop > start and math.isnan(ordered[stop - 1]):
            stop -= 1
        n = stop - start
        if n < 2:
            scales[series] = 0.0 if n else np.nan
        else:
            half = n // 2 + 1
            distance = _ranked_distance(ordered[start:stop], half * (half - 1) // 2 - 1)
            scales[series] = _GAUSSIAN_FACTOR * _correction(n) * distance


@inlined
def _correction(n: int) -> float:
    if n <= 12:
        return _CORRECTIONS[n - 2]
    if n % 2:
        return 1 / (1 + (1.60188 + (-2.1284 - 5.172 / n) / n) / n)
    return 1 / (1 + (3.67561 + (1.9654 + (6.987 - 77 / n) / n) / n) / n)


@kernel
def _ranked_distance(ordered: Floats, rank: int) -> float:
    """The distance between two values that has `rank` others before it, in about linear time.

    The candidates lie in (low, high]: from value i, those to the values `starts[i]:stops[i]`.
    A sample of them suggests a narrower bracket, until they are few enough to list.
    """
    n = len(ordered)
    starts, stops, spare = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    for index in range(n):
        starts[index], stops[index] = index + 1, n
    low, high, below, through = np.nextafter(0.0, -1.0), np.inf, 0, n * (n - 1) // 2
    room = np.empty(2 * n + 100)
    while np.nextafter(low, np.inf) < high:
        candidates = through - below
        step = 1 if candidates <= len(room) else candidates // (n // 4 + 32) + 1
        size = skip = 0
        for index in range(n):
            other = starts[index] + skip
            while other < stops[index]:
                room[size] = ordered[other] - ordered[index]
                size += 1
                other += step
            skip = other - stops[index]
        sample = room[:size]
        if step == 1:
            return abs(select(sample, rank - below))
        centre, margin = (rank - below) // step, int(math.sqrt(size))
        under = select(sample, max(centre - margin, 0))
        over = select(sample, min(centre + margin, size - 1))
        # Stopping just short of the upper one splits a bracket that holds nothing but ties.
        for limit in (under, np.nextafter(over, -1.0)):
            if low < limit < high:
                count = _count_within(ordered, limit, spare)
                if count > rank:
                    high, through, stops, spare = limit, count, spare, stops
                else:
                    low, below, starts, spare = limit, count, spare, starts
    return abs(high)


@inlined
def _count_within(ordered: Floats, limit: float, reach: Integers) -> int:
    """How many pairs are at most `limit` apart. `reach[i]` gets the first value that is too far above value i."""
    n = np.uint64(len(ordered))
    index = other = np.uint64(0)
    while other < n:
        near = ordered[other] - ordered[index] <= limit
        reach[index] = other
        other += np.uint64(near)
        index += np.uint64(not near)
    count = 0
    for row in range(len(ordered)):
        if row >= np.int64(index):
            reach[row] = len(ordered)
        count += reach[row] - row - 1
    return count
