"""Order statistics, eight values at a time. The values are finite, or NaN and ignored, and stay as they are."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.vector_code import LANES
from anomaly.stats.vector_moves import load_until, marked, pack, summed
from anomaly.stats.vectors import filled, lane, lesser, load, size_of, store, where

SLACK = LANES
"""A `spare` must be so much longer than the values."""
_SAMPLE = 256


@kernel
def keep_between(values: Floats, count: int, low: float, high: float, spare: Floats) -> tuple[int, int]:
    """Copy those of the first `count` that lie strictly between to `spare`, which may be `values`.

    Returns how many those are, and how many lie above `low`.
    """
    kept = above = 0
    for at in range(0, count, LANES):
        some = load_until(values, at, count)
        inside = (some > low) & (some < high)
        pack(spare, kept, some, inside)
        kept, above = kept + marked(inside), above + marked(some > low)
    return kept, above


@kernel
def largest(values: Floats, count: int, place: int, spare: Floats) -> float:
    """Of the first `count`, the largest for `place` 1, and so on; NaN if there are too few.

    Among many values, a sample shows a narrow range that is likely to hold it (Floyd and Rivest, 1975).
    """
    if count > 8 * _SAMPLE:
        for at in range(0, _SAMPLE, LANES):
            store(spare, at, load(values, at * count // _SAMPLE, LANES))
        middle = _SAMPLE * place / count
        margin = 2 + 2.5 * math.sqrt(middle * (1 - middle / _SAMPLE))
        low = _narrow_down(spare, _SAMPLE, int(middle + margin), spare[_SAMPLE:])
        high = _narrow_down(spare, _SAMPLE, int(middle - margin), spare[_SAMPLE:])
        kept, above = keep_between(values, count, low, high if high > low else np.inf, spare)
        if above - kept < place <= above:
            values, count, place = spare, kept, place - (above - kept)
    return _narrow_down(values, count, place, spare)


@kernel
def _narrow_down(values: Floats, count: int, place: int, spare: Floats) -> float:
    """`largest`, by quickselect. `spare` may be `values`."""
    draw = 1
    while 0 < place <= count:
        draw = (draw * 1664525 + 1013904223) & 0xFFFFFFFF
        sample = load_until(values, draw * max(count - LANES, 0) >> 32, count)
        # A pivot a little nearer the middle than the answer leaves it on the short side.
        wanted, pivot = 1 + (LANES - 2) * place // count if count > LANES else place - 1, np.inf
        for at in range(LANES):
            value = lane(sample, at)
            pivot = value if (marked(sample > value) <= wanted) & (value < pivot) else pivot
        aboves = equals = filled(sample, 0.0)
        for at in range(0, count, LANES):
            some = load_until(values, at, count)
            aboves, equals = where(some > pivot, aboves + 1.0, aboves), where(some == pivot, equals + 1.0, equals)
        above, equal = int(summed(aboves)), int(summed(equals))
        if above < place <= above + equal:
            return pivot
        low, high, place = (pivot, np.inf, place) if place <= above else (-np.inf, pivot, place - above - equal)
        values, count = spare, keep_between(values, count, low, high, spare)[0]
    return np.nan


@kernel
def middle_and_reach(values: Floats, between: float) -> tuple[float, float, int, int]:
    """The median; the distance from it that holds nine tenths; how many values there are, and how many differ from it.

    The median lies `between` of the way from the lower middle value to the upper. Among mostly equal values the
    distance is that of a typical other one.
    """
    gaps, spare, known, differing = np.empty(len(values) + SLACK), np.empty(len(values) + SLACK), 0, 0
    for at in range(0, len(values), LANES):
        known += marked(load_until(values, at, len(values)) < np.inf)
    middle = largest(values, len(values), known // 2 + 1, spare)
    if between and known % 2 == 0:
        above, uppers, upper = 0, filled(load(spare, 0, LANES), np.inf), np.inf
        for at in range(0, len(values), LANES):
            some = load_until(values, at, len(values))
            above, uppers = above + marked(some > middle), lesser(where(some > middle, some, np.inf), uppers)
        for at in range(LANES):
            upper = min(upper, lane(uppers, at))
        middle = middle * (1 - between) + upper * between if above == known // 2 else middle
    for at in range(0, len(values), LANES):
        some = size_of(load_until(values, at, len(values)) - middle)
        store(gaps, at, some)
        differing += marked(some > 0.0)
    place = min(known - 9 * (known - 1) // 10, differing // 2 + 1)
    return middle, largest(gaps, len(values), place, spare) if differing else 0.0, known, differing
