"""Moves and mixes the rows of a table of doubles, `LANES` columns at a time."""

from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.stats.lanes.code import LANES, address, picked, repeated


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
            orders = [[(lane & ~bit | side) + LANES * bool(lane & bit) for lane in range(LANES)] for side in (0, bit)]
            tile = [picked(builder, orders[bool(row & bit)], tile[row & ~bit], tile[row | bit]) for row in range(LANES)]
        for vector, row in zip(tile, rows(3), strict=True):
            builder.store(vector, row, align=1)

    return numba.void(source, numba.int64, numba.int64, target, numba.int64, numba.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def blend(_: Any, rows: Any, target: Any, sources: Any, weights: Any) -> Any:
    """`rows[target] = sum(weights[i] * rows[sources[i]])`, for tuples. The width is a multiple of `LANES`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = builder.extract_value(context.make_array(signature.args[0])(context, builder, arguments[0]).shape, 1)
        target, sources, weights = arguments[1], *(cgutils.unpack_tuple(builder, each) for each in arguments[2:])
        spread = [repeated(builder, weight) for weight in weights]
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (column, _):

            def cells(row: Any) -> Any:
                offset = builder.add(builder.mul(row, width), column)
                return address(context, builder, signature.args[0], arguments[0], offset)

            sums = None
            for source, weight in zip(sources, spread, strict=True):
                term = builder.fmul(weight, builder.load(cells(source), align=8))
                sums = term if sums is None else builder.fadd(sums, term)
            builder.store(sums, cells(target), align=8)
        return context.get_dummy_value()

    terms = len(sources)
    tuples = numba.types.UniTuple(numba.intp, terms), numba.types.UniTuple(numba.float64, terms)
    return numba.void(rows, numba.intp, *tuples), build
