"""Order statistics inside kernels, in linear time."""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats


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
        pivot = max(min(a, b), min(max(a, b), c))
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
def reach_of_most(values: Floats, spare: Floats) -> tuple[float, float, float]:
    """The median, the distance from it that holds nine tenths of `values`, and the share that differ from it.

    Among mostly equal values the distance is that of a typical other one, if there are three. NaN is ignored.
    """
    observed = differing = 0
    for value in values:
        spare[observed] = value
        observed += not math.isnan(value)
    centre = median(spare[:observed])
    for value in values:
        spare[differing] = abs(value - centre)
        differing += spare[differing] > 0
    rank = max(9 * (observed - 1) // 10 - (observed - differing), (differing - 1) // 2)
    return centre, select(spare[:differing], rank) if differing > 2 else 0.0, differing / max(observed, 1)
