"""Pairs of 16-bit integers, whose products are exact and twice as fast as those of singles.

A pair takes one lane of a vector of 32-bit integers.
"""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from anomaly.stats.lanes.code import call, picked, repeated
from anomaly.stats.lanes.vectors import VectorType

_HALF, _WHOLE = ir.IntType(16), ir.IntType(32)
_ROUNDER = 1.5 * 2**23  # adding this rounds a single to a whole number, which lands in the last bits


@intrinsic  # type: ignore[untyped-decorator]
def pairs(_: Any, floats: Any) -> Any:
    """Singles of under 32,767 in size, rounded."""
    kind = VectorType(numba.int32, floats.lanes // 2)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rounded = builder.fadd(arguments[0], ir.Constant(arguments[0].type, _ROUNDER))
        wholes = builder.bitcast(rounded, ir.VectorType(_WHOLE, floats.lanes))
        return builder.bitcast(builder.trunc(wholes, ir.VectorType(_HALF, floats.lanes)), context.get_value_type(kind))

    return kind(floats), build


@intrinsic  # type: ignore[untyped-decorator]
def unpaired(_: Any, paired: Any) -> Any:
    """The reverse of `pairs`."""
    kind = VectorType(numba.float32, 2 * paired.lanes)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = builder.bitcast(arguments[0], ir.VectorType(_HALF, kind.lanes))
        return builder.sitofp(halves, context.get_value_type(kind))

    return kind(paired), build


@intrinsic  # type: ignore[untyped-decorator]
def plus_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """In each lane, `sums` plus the dot product of the pair in `left` with the one pair `right`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        products = _products(builder, arguments[1], repeated(builder, arguments[2], sums.lanes))
        # LLVM knows this sum of the even and the odd as one instruction.
        sides = (picked(builder, range(first, 2 * sums.lanes, 2), products) for first in (0, 1))
        return builder.add(arguments[0], builder.add(*sides))

    return sums(sums, left, numba.int32), build


@intrinsic  # type: ignore[untyped-decorator]
def dot_of_pairs(_: Any, left: Any, right: Any) -> Any:
    """Of two vectors of pairs."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call(builder, f"vector.reduce.add.v{2 * left.lanes}i32", _WHOLE, _products(builder, *arguments))

    return numba.int32(left, right), build


@intrinsic  # type: ignore[untyped-decorator]
def within(_: Any, wholes: Any, centre: Any, reach: Any) -> Any:
    """`abs(wholes - centre) < reach`, for plain integers, in one comparison."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        centre, most = (
            repeated(builder, each, wholes.lanes) for each in (arguments[1], builder.sub(arguments[2], _WHOLE(1)))
        )
        return builder.icmp_unsigned(
            "<=", builder.sub(builder.add(arguments[0], most), centre), builder.add(most, most)
        )

    return VectorType(numba.boolean, wholes.lanes)(wholes, numba.int32, numba.int32), build


def _products(builder: Any, left: Any, right: Any) -> Any:
    halves, wholes = (ir.VectorType(item, 2 * left.type.count) for item in (_HALF, _WHOLE))
    return builder.mul(*(builder.sext(builder.bitcast(side, halves), wholes) for side in (left, right)))
