"""Formulas that several kinds of feature sweep along a series."""

import math
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]

from anomaly.stats.lane_math import ROUNDER
from anomaly.stats.sweeps import Lanes, Span, lanewise, largest, summed

_MANTISSA_BITS = 52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
# Polynomials through Chebyshev's points: 2^x within a half of 0, and log2((1 + r) / (1 - r)) / r in r^2.
_POWERS_OF_TWO = (
    1.530369900138e-05,
    0.000154697291407,
    0.001333347848089,
    0.009618025613598,
    0.05550410906318,
    0.240226512135,
    0.6931471805568,
    0.9999999999596,
)
_LOGARITHMS = (0.3407118600412, 0.4116737768498, 0.5770835658048, 0.9617966734529, 2.88539008179)


def _bits(builder: Any, doubles: Any) -> Any:
    return builder.bitcast(doubles, ir.VectorType(ir.IntType(64), doubles.type.count))


def exp2(x: Lanes) -> Lanes:
    """For x within 1020 of 0, to a relative 1e-10."""

    def doubled(builder: Any, values: Any, rounded: Any) -> Any:
        power = _bits(builder, rounded)
        power = builder.shl(power, power.type(_MANTISSA_BITS))
        return builder.bitcast(builder.add(_bits(builder, values), power), values.type)

    rounded = x + ROUNDER
    return x.apply(doubled, (x - (rounded - ROUNDER)).polynomial(*_POWERS_OF_TWO), rounded)


def log2(x: Lanes) -> Lanes:
    """For positive normal x, to an absolute 1e-11."""
    builder, bits = x.builder, _bits(x.builder, x.code)
    power = builder.ashr(builder.sub(bits, bits.type(_ROOT_HALF_BITS)), bits.type(_MANTISSA_BITS))
    near_one = builder.bitcast(builder.sub(bits, builder.shl(power, bits.type(_MANTISSA_BITS))), x.code.type)
    r = (Lanes(builder, near_one) - 1) / (Lanes(builder, near_one) + 1)
    return r.fused(r.squared().polynomial(*_LOGARITHMS), Lanes(builder, builder.sitofp(power, x.code.type)))


@lanewise
def fused(left: Lanes, right: Lanes, added: Lanes) -> Lanes:
    return left.fused(right, added)


@summed(1)
def dot(left: Span, right: Span) -> Lanes:
    return left * right


@summed(2)
def subtract(out: Span, x: Span, level: Lanes) -> tuple[Lanes, Lanes]:
    """Writes x - level, and gives its sum and that of its squares."""
    rest = out.write(x - level)
    return rest, rest.squared()


@summed(1)
def difference(out: Span, later: Span, earlier: Span) -> Lanes:
    return out.write(later - earlier)


@summed(0)
def fill(out: Span, value: Lanes) -> None:
    out.write(value)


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
