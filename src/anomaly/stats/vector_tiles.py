"""Turns stretches of a series into lanes, and back."""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from anomaly.stats.vector_code import LANES, address

_ORDER = ir.VectorType(ir.IntType(32), LANES)


@intrinsic  # type: ignore[untyped-decorator]
def transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, target_stride: Any) -> Any:
    """Eight rows of eight doubles, `stride` apart from `start`, become the columns of such rows in `target`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def rows(first: int) -> list[Any]:
            array, offset, step = arguments[first : first + 3]
            offsets = (builder.add(offset, builder.mul(step, step.type(row))) for row in range(LANES))
            return [address(context, builder, signature.args[first], array, each) for each in offsets]

        tile = [builder.load(row, align=1) for row in rows(0)]
        for bit in (1, 2, 4):  # swaps this bit of a cell's row and of its column
            orders = [
                _ORDER([(lane & ~bit | side) + LANES * bool(lane & bit) for lane in range(LANES)]) for side in (0, bit)
            ]
            tile = [
                builder.shuffle_vector(tile[row & ~bit], tile[row | bit], orders[bool(row & bit)])
                for row in range(LANES)
            ]
        for vector, row in zip(tile, rows(3), strict=True):
            builder.store(vector, row, align=1)

    return numba.void(source, numba.int64, numba.int64, target, numba.int64, numba.int64), build
