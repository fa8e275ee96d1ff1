"""Sums taken eight values at a time, in an order that is the same on any processor. Arrays are contiguous.

The compiler may not reorder a sum by itself, and it leaves short loops scalar.
"""

from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.stats.vector_code import LANES, address, repeated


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
