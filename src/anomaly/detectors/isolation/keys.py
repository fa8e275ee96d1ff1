"""The keys of a sweep: a vector of 32-bit unsigned integers, one for each row of a block.

The operations are right on any processor, but fast only where `has_wide_registers()`.
"""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from anomaly.stats.lanes.code import address, repeated
from anomaly.stats.lanes.vectors import VectorType

LANES = 64
_KEYS = VectorType(numba.uint32, LANES)
_TOTALS = ir.VectorType(ir.IntType(64), LANES)


def has_wide_registers() -> bool:
    """Whether kernels are compiled for AVX-512."""
    chosen = numba.config.CPU_FEATURES
    return "+avx512f" in (get_host_cpu_features() if chosen is None else chosen)


@intrinsic  # type: ignore[untyped-decorator]
def all_equal(_: Any, value: Any) -> Any:
    """Keys that all hold `value`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return repeated(builder, arguments[0], LANES)

    return _KEYS(numba.uint32), build


@intrinsic  # type: ignore[untyped-decorator]
def plus(_: Any, keys: Any, value: Any) -> Any:
    """`keys + value`, wrapping around."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(arguments[0], repeated(builder, arguments[1], LANES))

    return _KEYS(_KEYS, numba.uint32), build


@intrinsic  # type: ignore[untyped-decorator]
def raised_where_above(_: Any, keys: Any, floor: Any, values: Any, offset: Any, cut: Any) -> Any:
    """`where(values[offset:offset + LANES] > cut, maximum(keys, floor), keys)`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        keys, floor, values, offset, cut = arguments
        floats = ir.VectorType(cut.type, LANES)
        column = builder.load(address(context, builder, signature.args[2], values, offset, floats), align=4)
        above = builder.fcmp_ordered(">", column, repeated(builder, cut, LANES))
        floors = repeated(builder, floor, LANES)
        raised = builder.select(builder.icmp_unsigned(">", keys, floors), keys, floors)
        return builder.select(above, raised, keys)

    return _KEYS(_KEYS, numba.uint32, values, numba.int64, values.dtype), build


@intrinsic  # type: ignore[untyped-decorator]
def add_masked(_: Any, totals: Any, keys: Any, mask: Any) -> Any:
    """`totals[:LANES] += keys & mask`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        totals, keys, mask = arguments
        place = address(context, builder, signature.args[0], totals, ir.IntType(64)(0), _TOTALS)
        masked = builder.zext(builder.and_(keys, repeated(builder, mask, LANES)), _TOTALS)
        builder.store(builder.add(builder.load(place, align=8), masked), place, align=8)

    return numba.void(numba.int64[::1], _KEYS, numba.uint32), build
