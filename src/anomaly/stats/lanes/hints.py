"""Hints that change how fast a kernel runs or compiles, and never its result."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.stats.lanes.code import call


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the second-level cache. A hint only: no index can fault."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        for_reading, second_level, as_data = map(cgutils.int32_t, (0, 2, 1))
        call(builder, "prefetch.p0", ir.VoidType(), address, for_reading, second_level, as_data)

    return numba.void(array, numba.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def borrowed(_: Any, array: Any) -> Any:
    """`array`, without the atomic reference counts that can cost more than the work.

    Only for an argument that Python holds throughout the call; never return it.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), build


@intrinsic  # type: ignore[untyped-decorator]
def compile_small(_: Any) -> Any:
    """Keeps a kernel out of its callers, and its loops rolled and in the lanes given, which shortens a first run."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("noinline")
        builder.function.attributes.add("optsize")

    return numba.void(), build
