"""Sweeps that several modules share. See `sweeps` for how kernels call them."""

import math

from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed


def known(values: Lanes) -> Lanes:
    """False for a hole, which is NaN."""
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


@summed(1)
def dot(left: Span, right: Span) -> Lanes:
    return left * right


@summed(2)
def recentre(out: Span, x: Span, level: Lanes) -> tuple[Lanes, Lanes]:
    """Writes x - level, and gives its sum and that of its squares."""
    rest = out.write(x - level)
    return rest, rest.squared()


@summed(1)
def difference(out: Span, later: Span, earlier: Span) -> Lanes:
    return out.write(later - earlier)


@summed(0)
def rotate(ahead: Span, behind: Span, partial: Lanes) -> None:
    """One stage of a lattice filter, which takes from each of two rows of errors what the other predicts."""
    ahead.write(behind.fused(-partial, ahead))
    behind.write(ahead.fused(-partial, behind))


@largest(2)
def extremes(x: Span) -> tuple[Lanes, Lanes]:
    """The highest, and minus the lowest."""
    return x, -x


@largest(1)
def first_reaching(x: Span, sign: Lanes, least: Lanes) -> Lanes:
    """Minus the first place at which sign * x is at least `least`."""
    return (sign * x >= least).choose(-x.place, -math.inf)
