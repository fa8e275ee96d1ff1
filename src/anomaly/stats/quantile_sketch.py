"""Mergeable quantiles in fixed memory, by halving sorted runs (Manku, Rajagopalan and Lindsay, 1998).

A sketch is a count and `ROWS` rows of k floats. Row 0 holds the last `count % k` values. Row i + 1 is in use if bit i
of `count // k` is set: it is sorted, and each of its values stands for 2**i. Two runs of one weight make one of
twice that, as in a binary counter. Only values that were seen are kept, so ties, units and outliers do not matter.
"""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats

LEVELS = 36
ROWS = LEVELS + 1


@inlined
def add_value(sketch: Floats, count: int, value: float) -> None:
    """Add one value to a sketch of `count` values."""
    size = sketch.shape[1]
    sketch[0, count % size] = value
    if count % size == size - 1:
        _add_run(sketch, count // size, np.sort(sketch[0]), 0)


@kernel
def add_sketch(sketch: Floats, count: int, other: Floats, other_count: int) -> None:
    """Add a sketch of `other_count` values to one of `count`."""
    size = sketch.shape[1]
    for level in range(LEVELS):
        if other_count // size >> level & 1:
            _add_run(sketch, count // size, other[level + 1].copy(), level)
            count += size << level
    for index in range(other_count % size):
        add_value(sketch, count + index, other[0, index])


def quantiles(sketch: Floats, count: int, shares: Floats) -> Floats:
    """For each share, the least kept value with that share of the weight at or below it."""
    runs, loose = divmod(count, sketch.shape[1])
    parts = [(sketch[0, :loose], 1)] + [(sketch[level + 1], 2**level) for level in range(LEVELS) if runs >> level & 1]
    values = np.concatenate([part for part, _ in parts])
    order = values.argsort()
    ranks = np.concatenate([np.full(len(part), weight) for part, weight in parts])[order].cumsum()
    return values[order[np.searchsorted(ranks, shares * count)]]


@kernel
def _add_run(sketch: Floats, runs: int, run: Floats, level: int) -> None:
    size = len(run)
    both = np.empty(2 * size)
    while level < LEVELS - 1 and runs >> level & 1:
        held, left, right = sketch[level + 1], 0, 0
        for index in range(2 * size):
            from_held = right == size or (left < size and held[left] <= run[right])
            both[index] = held[left] if from_held else run[right]
            left, right = left + from_held, right + 1 - from_held
        offset = ((runs >> (level + 1)) + level) & 1  # odd and even take turns, so that their errors cancel
        for index in range(size):
            run[index] = both[2 * index + offset]
        level += 1
    for index in range(size):
        sketch[level + 1, index] = run[index]
