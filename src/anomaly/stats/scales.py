"""Qn (Rousseeuw and Croux, 1993): a standard deviation that half of the data cannot spoil, and that needs no centre."""

import math
from itertools import pairwise
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.vectors import filled, load, store, where
from anomaly.stats.ragged import as_ragged
from anomaly.stats.selection import select

_GAUSSIAN_FACTOR = 2.21914
# For 2 to 12 values. These and the polynomials for more are the corrections of R's robustbase.
_CORRECTIONS = (0.399356, 0.99365, 0.51321, 0.84401, 0.6122, 0.85877, 0.66993, 0.87344, 0.72014, 0.88906, 0.75743)
_GUESSES = 7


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
    lengths = bounds[1:] - bounds[:-1]
    if len(lengths) > 1 and (lengths == lengths[0]).all():
        ordered.reshape(len(lengths), -1).sort()
    else:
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
def _ranked_distance(values: Floats, rank: int) -> float:
    """The distance between two sorted values that has `rank` others before it, in about linear time.

    The candidates lie in (low, high]: from value i, those to the values `starts[i]:stops[i]`. The bracket narrows
    until they are few enough to list. Pairs grow about in proportion to their distance, which gives good guesses;
    where ties spoil that, a sample of the candidates does.
    """
    n = len(values)
    rows = np.empty((5, n + 32))
    ordered, starts, stops, spare, room = rows[0], rows[1], rows[2], rows[3], rows[4]
    for index in range(n):
        ordered[index], starts[index], stops[index] = values[index], index + 1, n
    for index in range(n, n + 2 * LANES):
        ordered[index] = np.inf
    low, high, below, through = np.nextafter(0.0, -1.0), np.inf, 0, n * (n - 1) // 2
    guess, guesses = (ordered[3 * n // 4] - ordered[n // 4]) / 3, _GUESSES
    while np.nextafter(low, np.inf) < high:
        step = 1 if through - below <= n // 2 + 32 else (through - below) // (n // 4 + 32) + 1
        limits, guesses = (guess, guess), guesses - 1
        if step == 1 or guesses < 0 or not low < guess < high:
            size = skip = 0
            for index in range(n):
                other, stop = int(starts[index]) + skip, int(stops[index])
                while other < stop:
                    room[size] = ordered[other] - ordered[index]
                    size += 1
                    other += step
                skip = other - stop
            sample = room[:size]
            if step == 1:
                return abs(select(sample, rank - below))
            centre, margin = (rank - below) // step, int(math.sqrt(size))
            under, over = select(sample, max(centre - margin, 0)), select(sample, min(centre + margin, size - 1))
            # Stopping just short of the upper one splits a bracket that holds nothing but ties.
            limits, guesses = (under, np.nextafter(over, -1.0)), 0
        for limit in limits:
            if low < limit < high:
                count = _count_under(ordered, n, np.nextafter(limit, np.inf), spare)
                if count > rank:
                    high, through, stops, spare = limit, count, spare, stops
                else:
                    low, below, starts, spare = limit, count, spare, starts
                gap = rank + 0.5 - count
                if abs(gap) < n / 4 + 8:  # overshoot, to close the bracket
                    gap += math.copysign(abs(gap) / 8 + 2 * math.sqrt(abs(gap)) + 2, gap)
                guess = limit + limit * gap / count
    return abs(high)


@kernel
def _count_under(ordered: Floats, n: int, limit: float, reach: Floats) -> int:
    """How many pairs are under `limit` apart. `reach[i]` gets the first value that is too far above value i.

    This is a merge of the values with themselves, a vector of each at a time.
    """
    other = 0
    for index in range(0, n, LANES):
        own, last = load(ordered, index, LANES), ordered[np.uint64(index + LANES - 1)]
        reached = filled(own, other)
        while True:
            for at in range(LANES):
                reached = where(ordered[np.uint64(other + at)] - own < limit, reached + 1.0, reached)
            if not ordered[np.uint64(other + LANES - 1)] - last < limit:
                break
            other += LANES
        store(reach, index, reached)
    count = 0
    for row in range(n):
        count += int(reach[row])
    return count - n * (n + 1) // 2
