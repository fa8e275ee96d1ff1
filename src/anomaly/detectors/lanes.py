"""32-bit unsigned integers that a kernel holds in vector registers, one for each row of a block.

The operations are plain LLVM vector code: right on any processor, but fast only where `has_wide_registers()`.
They check no bounds.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from anomaly.detectors.prefetch import CACHE_LINE
from anomaly.jit import inlined

LANES = 64
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_TOTALS = ir.VectorType(ir.IntType(64), LANES)


def has_wide_registers() -> bool:
    """Whether kernels are compiled for AVX-512."""
    chosen = numba.config.CPU_FEATURES
    return "+avx512f" in (get_host_cpu_features() if chosen is None else chosen)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _INTEGERS)


_lanes = _LanesType("Lanes")


def _repeat(builder: Any, value: Any) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(vector, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def repeated(_: Any, value: Any) -> Any:
    """Lanes that all hold `value`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0])

    return _lanes(numba.uint32), build


@intrinsic  # type: ignore[untyped-decorator]
def plus(_: Any, lanes: Any, value: Any) -> Any:
    """`lanes + value`, wrapping around."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(arguments[0], _repeat(builder, arguments[1]))

    return _lanes(_lanes, numba.uint32), build


@intrinsic  # type: ignore[untyped-decorator]
def raised_where_above(_: Any, lanes: Any, floor: Any, values: Any, offset: Any, cut: Any) -> Any:
    """`where(values[offset:offset + LANES] > cut, maximum(lanes, floor), lanes)`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, floor, values, offset, cut = arguments
        floats = ir.VectorType(cut.type, LANES)
        column = builder.load(_address(context, builder, signature.args[2], values, offset, floats), align=4)
        above = builder.fcmp_ordered(">", column, _repeat(builder, cut))
        floors = _repeat(builder, floor)
        raised = builder.select(builder.icmp_unsigned(">", lanes, floors), lanes, floors)
        return builder.select(above, raised, lanes)

    return _lanes(_lanes, numba.uint32, values, numba.int64, values.dtype), build


@intrinsic  # type: ignore[untyped-decorator]
def add_masked(_: Any, totals: Any, lanes: Any, mask: Any) -> Any:
    """`totals[:LANES] += lanes & mask`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        totals, lanes, mask = arguments
        address = _address(context, builder, signature.args[0], totals, ir.IntType(64)(0), _TOTALS)
        masked = builder.zext(builder.and_(lanes, _repeat(builder, mask)), _TOTALS)
        builder.store(builder.add(builder.load(address, align=8), masked), address, align=8)

    return numba.void(numba.int64[::1], _lanes, numba.uint32), build


@inlined
def aligned_empty(size: int, dtype: type[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    padded = np.empty(size + CACHE_LINE, dtype)
    skip = -np.int64(padded.ctypes.data) % CACHE_LINE // padded.itemsize
    return padded[skip : skip + size]
