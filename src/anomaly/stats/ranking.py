"""Order statistics, eight values at a time. The values are finite, or NaN and ignored, and stay as they are."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.vector_code import LANES
from anomaly.stats.vector_moves import compile_small, load_until, marked, pack, summed
from anomaly.stats.vectors import filled, lane, lesser, load, size_of, store, where

SLACK = LANES
"""A `spare` must be so much longer than the values."""
_MANY, _SAMPLED_VECTORS, _MARGIN = 2048, 8, 4


@kernel
def keep_between(values: Floats, count: int, low: float, high: float, spare: Floats) -> int:
    """Copy those of the first `count` that lie strictly between to `spare`, which may be `values`, and count them."""
    compile_small()
    kept = 0
    for at in range(0, count, LANES):
        some = load_until(values, at, count)
        inside = (some > low) & (some < high)
        pack(spare, kept, some, inside)
        kept += marked(inside)
    return kept


@kernel
def largest(values: Floats, count: int, place: int, spare: Floats) -> float:
    """Of the first `count`, the largest for `place` 1, and so on; NaN if there are too few. By quickselect."""
    compile_small()
    draw = 1
    while 0 < place <= count:
        vectors, margin = (_SAMPLED_VECTORS, _MARGIN) if count > _MANY else (1, 1)
        draw, step = (draw * 1664525 + 1013904223) & 0xFFFFFFFF, count // vectors
        first, pivot = draw * max(step - LANES, 0) >> 32, np.inf
        # A pivot a little nearer the middle than the answer leaves it on the short side.
        wanted = margin + (vectors * LANES - 2 * margin) * place // count if count > LANES else place - 1
        for one in range(vectors):
            sample = load_until(values, first + one * step, count)
            for at in range(LANES):
                value, above = lane(sample, at), 0
                for other in range(vectors):
                    above += marked(load_until(values, first + other * step, count) > value)
                pivot = value if (above <= wanted) & (value < pivot) else pivot
        aboves = equals = filled(load_until(values, 0, count), 0.0)
        for at in range(0, count, LANES):
            some = load_until(values, at, count)
            aboves, equals = where(some > pivot, aboves + 1.0, aboves), where(some == pivot, equals + 1.0, equals)
        above, equal = int(summed(aboves)), int(summed(equals))
        if above < place <= above + equal:
            return pivot
        low, high, place = (pivot, np.inf, place) if place <= above else (-np.inf, pivot, place - above - equal)
        values, count = spare, keep_between(values, count, low, high, spare)
    return np.nan


@kernel
def middle_and_reach(values: Floats, between: float) -> tuple[float, float, int, int]:
    """The median; the distance from it that holds nine tenths; how many values there are, and how many differ from it.

    The median lies `between` of the way from the lower middle value to the upper. Among mostly equal values the
    distance is that of a typical other one.
    """
    compile_small()
    spare, known, differing = np.empty(len(values) + SLACK), 0, 0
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
        store(spare, at, some)
        differing += marked(some > 0.0)
    place = min(known - 9 * (known - 1) // 10, differing // 2 + 1)
    return middle, largest(spare, len(values), place, spare) if differing else 0.0, known, differing
