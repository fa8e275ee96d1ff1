"""Means along a series, in kernels: of a moving window, and of each phase of a cycle."""

import math

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import sum_of
from anomaly.stats.lanes.formulas import copy, fill
from anomaly.stats.lanes.runs import counting, load_until, running_totals, store_until, zeros
from anomaly.stats.lanes.vectors import greater, lane, store, where


@kernel
def mean_of(values: Floats) -> float:
    """For a few values, on which NumPy's spends most of its time in checks."""
    total = 0.0
    for value in values:
        total += value
    return total / len(values)


@kernel
def moving_means(values: Floats, width: int, out: Floats) -> None:
    """Fill `out` with the mean of `width` values from each place."""
    sums, share = zeros(), 1 / width
    for at in range(0, width, LANES):
        sums = sums + where(counting() < width - at, load_until(values, at, width), 0.0)
    total = sum_of(sums)
    out[0] = total * share
    steps = len(out) - 1
    for at in range(0, steps, LANES):
        changes = running_totals(load_until(values, at + width, steps + width) - load_until(values, at, steps))
        store_until(out, at + 1, len(out), (total + changes) * share)
        total += lane(changes, LANES - 1)


@kernel
def centred_means(values: Floats, width: int, out: Floats) -> None:
    """Fill `out` with the mean of the `width` values about each place, or near the ends that of the nearest so many."""
    first, last = width // 2, width // 2 + len(out) - width
    moving_means(values, width, out[first : last + 1])
    fill(out, 0, out[first], first)
    fill(out, last, out[last], len(out) - last)


@kernel
def phase_means(values: Floats, period: int, means: Floats, counts: Floats) -> None:
    """The mean of each phase, or 0, and how many known values it has. Both spill a vector past the period."""
    for phase in range(0, period, LANES):
        numbers = amounts = zeros()
        for at in range(phase, len(values), period):
            some = load_until(values, at, len(values))
            seen = some > -math.inf
            numbers, amounts = where(seen, numbers + 1.0, numbers), where(seen, amounts + some, amounts)
        store(means, phase, amounts / greater(numbers, 1.0))
        store(counts, phase, numbers)


@kernel
def repeat_cycle(values: Floats, period: int, count: int) -> None:
    """Repeat the first `period` values until there are `count`."""
    while period < count:
        copy(values, 0, values, period, min(period, count - period))
        period *= 2
