"""Sweeps along series in which NaN is a hole. See `anomaly.stats.sweeps` for how kernels call them."""

import math

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.sweeps import Lanes, Span, summed
from anomaly.stats.vector_code import LANES
from anomaly.stats.vector_moves import load_until
from anomaly.stats.vectors import filled, greater, load, store, where


def known(values: Lanes) -> Lanes:
    return values >= -math.inf


@summed(0)
def copy(values: Span, out: Span) -> None:
    out.write(values)


@summed(0)
def fill(out: Span, value: Lanes) -> None:
    out.write(value)


@summed(1)
def count_known(values: Span) -> Lanes:
    return known(values).choose()


@summed(0)
def add(totals: Span, values: Span) -> None:
    totals.write(totals + values)


@summed(1)
def subtract(values: Span, others: Span, out: Span) -> Lanes:
    """Gives how many differences are known."""
    return known(out.write(values - others)).choose()


@kernel
def phase_means(values: Floats, period: int, means: Floats, counts: Floats) -> None:
    """The mean of each phase, or 0, and how many values it has. Both spill a vector past the period."""
    for phase in range(0, period, LANES):
        numbers = amounts = filled(load(means, 0, LANES), 0.0)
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
