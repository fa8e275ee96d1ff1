"""More operations on the vectors of `anomaly.stats.vectors`. Each gives the same bits on any processor."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.vector_code import DOUBLES, LANES, address, repeated, total
from anomaly.stats.vectors import VectorType

_CACHE_LINE = 64


@kernel
def aligned_zeros(count: int, dtype: Any) -> NDArray[Any]:
    """An array that starts a cache line. A vector that lies across two takes twice as long to load."""
    room = np.zeros(count + _CACHE_LINE, dtype)
    start = -np.int64(room.ctypes.data) % _CACHE_LINE // room.itemsize
    return room[start : start + count]


def _call(builder: Any, name: str, gives: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(gives, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


@intrinsic  # type: ignore[untyped-decorator]
def compile_small(_: Any) -> Any:
    """Keeps a kernel out of its callers, and its loops rolled and in the lanes given, which shortens a first run."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("optsize")

    return numba.void(), build


@intrinsic  # type: ignore[untyped-decorator]
def fused(_: Any, left: Any, right: Any, added: Any) -> Any:
    """`left * right + added` with one rounding."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"fma.v{left.lanes}f{left.item.bitwidth}", arguments[0].type, arguments)

    return left(left, right, added), build


@intrinsic  # type: ignore[untyped-decorator]
def summed(_: Any, doubles: Any) -> Any:
    """The sum of eight doubles."""
    return numba.float64(doubles), lambda _, builder, __, given: total(builder, given[0])


@intrinsic  # type: ignore[untyped-decorator]
def marked(_: Any, mask: Any) -> Any:
    """`mask.sum()`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.lanes))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return numba.int64(mask), build


@intrinsic  # type: ignore[untyped-decorator]
def load_until(_: Any, array: Any, offset: Any, stop: Any) -> Any:
    """`load` eight doubles, with NaN in place of those from `stop` on, which are not read."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, stop = arguments
        data, left = context.make_array(signature.args[0])(context, builder, array).data, builder.sub(stop, offset)
        place = builder.bitcast(builder.gep(data, [offset]), DOUBLES.as_pointer())
        loaded = cgutils.alloca_once(builder, DOUBLES)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), likely=True) as (whole, last):
            with whole:
                builder.store(builder.load(place, align=1), loaded)
            with last:
                lefts = repeated(builder, left)
                inside = builder.icmp_signed(">", lefts, lefts.type(list(range(LANES))))
                given = [place, ir.IntType(32)(8), inside, DOUBLES([math.nan] * LANES)]
                builder.store(_call(builder, f"masked.load.v{LANES}f64.p0", DOUBLES, given), loaded)
        return builder.load(loaded)

    return VectorType(numba.float64, LANES)(array, numba.int64, numba.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def pack(_: Any, array: Any, offset: Any, doubles: Any, mask: Any) -> Any:
    """`store` those of eight doubles that `mask` marks. The rest of the eight places may be spoiled."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset, doubles, mask = arguments
        place = address(context, builder, signature.args[0], array, offset)
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            packed = _call(builder, f"x86.avx512.mask.compress.v{LANES}f64", DOUBLES, [doubles, doubles, mask])
            builder.store(packed, place, align=1)
            return
        place = builder.bitcast(place, DOUBLES.element.as_pointer())
        for lane in map(offset.type, range(LANES)):
            builder.store(builder.extract_element(doubles, lane), place)
            place = builder.gep(place, [builder.zext(builder.extract_element(mask, lane), offset.type)])

    return numba.void(array, numba.int64, doubles, mask), build
