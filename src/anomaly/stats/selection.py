"""Order statistics inside kernels, in linear time.

`select` and `median` reorder their values, and suit a few or a partition. The others go eight at a time, and leave
their values as they are. These are finite, or NaN and ignored.
"""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import least_of, marked, sum_of
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.runs import load_until, pack, zeros
from anomaly.stats.lanes.vectors import lane, lesser, size_of, store, where

SLACK = LANES
"""A `spare` must be so much longer than the values."""
_MANY, _SAMPLED_VECTORS, _MARGIN = 2048, 8, 4


@inlined
def median_of_three(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@inlined
def _move_forward(values: Floats, start: int, stop: int, limit: float) -> int:
    """Move the values under `limit` to the front, and say where they end. No branch depends on the data."""
    end = np.uint64(start)
    for index in range(np.uint64(start), np.uint64(stop)):
        value = values[index]
        values[index] = values[end]
        values[end] = value
        end += np.uint64(value < limit)
    return int(np.int64(end))


@kernel
def select(values: Floats, rank: int) -> float:
    """What sorting would put at `rank`. Reorders `values`, which hold no NaN, so that the smaller come before it."""
    start, stop, draw = 0, len(values), 1
    while stop - start > 1:
        draw = draw * 48271 % 2147483647
        a, b, c = values[start], values[start + (draw * (stop - start) >> 31)], values[stop - 1]
        pivot = median_of_three(a, b, c)
        split = _move_forward(values, start, stop, pivot)
        if split == start:
            split = _move_forward(values, start, stop, np.nextafter(pivot, np.inf))
            if rank < split or split == start:
                break
        if rank < split:
            stop = split
        else:
            start = split
    return float(values[rank])


@kernel
def median(values: Floats) -> float:
    """Reorders `values`, which hold no NaN. NaN if there are none."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    upper = select(values, middle)
    if len(values) % 2:
        return upper
    lower = values[0]
    for index in range(middle):
        lower = max(lower, values[index])
    return float(lower / 2 + upper / 2)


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
def nth_largest(values: Floats, count: int, place: int, spare: Floats) -> float:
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
        aboves = equals = zeros()
        for at in range(0, count, LANES):
            some = load_until(values, at, count)
            aboves, equals = where(some > pivot, aboves + 1.0, aboves), where(some == pivot, equals + 1.0, equals)
        above, equal = int(sum_of(aboves)), int(sum_of(equals))
        if above < place <= above + equal:
            return pivot
        low, high, place = (pivot, np.inf, place) if place <= above else (-np.inf, pivot, place - above - equal)
        values, count = spare, keep_between(values, count, low, high, spare)
    return np.nan


@kernel
def _count_above(values: Floats, limit: float) -> tuple[int, float]:
    """How many values exceed `limit`, and the least of them."""
    compile_small()
    count, least = 0, zeros() + np.inf
    for at in range(0, len(values), LANES):
        some = load_until(values, at, len(values))
        count, least = count + marked(some > limit), lesser(where(some > limit, some, np.inf), least)
    return count, least_of(least)


@kernel
def quantile(values: Floats, share: float, spare: Floats) -> float:
    """NumPy's default, of values with no NaN among them; NaN if there are none."""
    count, place = len(values), share * (len(values) - 1)
    below, fraction = nth_largest(values, count, count - int(place), spare), place - int(place)
    higher, nearest = _count_above(values, below) if fraction else (0, below)
    above = nearest if fraction and higher == count - int(place) - 1 else below
    return float(above - (above - below) * (1 - fraction) if fraction >= 0.5 else below + (above - below) * fraction)


@kernel
def middle_of(values: Floats, between: float, spare: Floats) -> tuple[float, int]:
    """The median, which lies `between` of the way from the lower middle value to the upper; and how many are known."""
    compile_small()
    known = 0
    for at in range(0, len(values), LANES):
        known += marked(load_until(values, at, len(values)) < np.inf)
    middle = nth_largest(values, len(values), known // 2 + 1, spare)
    if between and known % 2 == 0:
        above, upper = _count_above(values, middle)
        middle = middle * (1 - between) + upper * between if above == known // 2 else middle
    return middle, known


@kernel
def middle_and_reach(values: Floats, between: float) -> tuple[float, float, int, int]:
    """`middle_of`; the distance from it that holds nine tenths; how many values there are, and how many differ from it.

    Among mostly equal values the distance is that of a typical other one.
    """
    compile_small()
    spare, differing = np.empty(len(values) + SLACK), 0
    middle, known = middle_of(values, between, spare)
    for at in range(0, len(values), LANES):
        some = size_of(load_until(values, at, len(values)) - middle)
        store(spare, at, some)
        differing += marked(some > 0.0)
    place = min(known - 9 * (known - 1) // 10, differing // 2 + 1)
    return middle, nth_largest(spare, len(values), place, spare) if differing else 0.0, known, differing
