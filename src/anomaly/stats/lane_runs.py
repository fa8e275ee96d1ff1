"""Vectors of `LANES` doubles along a run of any length: its ragged end, and its moving mean."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.holed import fill
from anomaly.stats.vector_code import DOUBLES, LANES, address, repeated
from anomaly.stats.vector_moves import summed
from anomaly.stats.vectors import VectorType, lane

_KIND = VectorType(numba.float64, LANES)
_ZEROS, _INDEX = ir.Constant(DOUBLES, None), ir.IntType(32)
_CACHE_LINE = 64


def _by_count(context: Any, builder: Any, signature: Any, arguments: Any, whole: Any, masked: Any) -> None:
    """Only a short vector pays for a mask, which some processors lack."""
    array, offset, count = arguments[:3]
    with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), likely=True) as (full, short):
        with full:
            whole(address(context, builder, signature.args[0], array, offset))
        with short:
            places = ir.Constant(ir.VectorType(count.type, LANES), list(range(LANES)))
            first = address(context, builder, signature.args[0], array, offset, DOUBLES.element)
            masked(first, builder.icmp_signed("<", places, repeated(builder, count)))


def _masked(builder: Any, verb: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{verb}.v{LANES}f64.p0")
    return builder.call(function, arguments)


@intrinsic  # type: ignore[untyped-decorator]
def load_some(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """At most `count` values from `offset`, and then zeros."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = cgutils.alloca_once(builder, DOUBLES)
        _by_count(
            *(context, builder, signature, arguments),
            lambda at: builder.store(builder.load(at, align=8), found),
            lambda at, mask: builder.store(_masked(builder, "load", DOUBLES, at, _INDEX(8), mask, _ZEROS), found),
        )
        return builder.load(found)

    return _KIND(array, numba.int64, numba.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def store_some(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """The reverse of `load_some`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _by_count(
            *(context, builder, signature, arguments),
            lambda at: builder.store(arguments[3], at, align=8),
            lambda at, mask: _masked(builder, "store", ir.VoidType(), arguments[3], at, _INDEX(8), mask),
        )

    return numba.void(array, numba.int64, numba.int64, vector), build


@intrinsic  # type: ignore[untyped-decorator]
def counting(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _KIND(), lambda *_: ir.Constant(DOUBLES, [float(at) for at in range(LANES)])


@intrinsic  # type: ignore[untyped-decorator]
def zeros(_: Any) -> Any:
    """0 in every lane."""
    return _KIND(), lambda *_: _ZEROS


@intrinsic  # type: ignore[untyped-decorator]
def _running_totals(_: Any, vector: Any) -> Any:
    """`cumsum` of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for step in (1, 2, 4):
            order = ir.Constant(ir.VectorType(_INDEX, LANES), [LANES + at - step for at in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(_ZEROS, sums, order))
        return sums

    return vector(vector), build


@kernel
def aligned_rows(count: int, length: int) -> Floats:
    """Empty rows of at least `length` that each start a cache line, since a vector across two is twice as slow."""
    length += -length % LANES
    room = np.empty(count * length + LANES)
    start = -np.int64(room.ctypes.data) % _CACHE_LINE // room.itemsize
    return room[start : start + count * length].reshape(count, length)


@kernel
def moving_means(values: Floats, width: int, out: Floats) -> None:
    """Fill `out` with the mean of `width` values from each place."""
    sums, share = zeros(), 1 / width
    for at in range(0, width, LANES):
        sums = sums + load_some(values, at, width - at)
    total = summed(sums)
    out[0] = total * share
    for at in range(0, len(out) - 1, LANES):
        count = len(out) - 1 - at
        changes = _running_totals(load_some(values, at + width, count) - load_some(values, at, count))
        store_some(out, at + 1, count, (total + changes) * share)
        total += lane(changes, LANES - 1)


@kernel
def centred_means(values: Floats, width: int, out: Floats) -> None:
    """Fill `out` with the mean of the `width` values about each place, or near the ends that of the nearest so many."""
    first, last = width // 2, width // 2 + len(out) - width
    moving_means(values, width, out[first : last + 1])
    fill(out, 0, out[first], first)
    fill(out, last, out[last], len(out) - last)
