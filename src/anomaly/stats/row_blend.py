"""A weighted sum of short rows, eight columns at a time.

The compiler leaves loops this short scalar. This is plain LLVM vector code, whose order is the same on any processor.
"""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.stats.lane_sums import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


@intrinsic  # type: ignore[untyped-decorator]
def blend(_: Any, rows: Any, target: Any, sources: Any, weights: Any) -> Any:
    """`rows[target] = sum(weights[i] * rows[sources[i]])`, for tuples `sources` and `weights`.

    `rows` is contiguous, and its width is a multiple of `LANES`. No bounds are checked.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = context.make_array(signature.args[0])(context, builder, arguments[0])
        width = builder.extract_value(rows.shape, 1)
        target, sources, weights = arguments[1], *(cgutils.unpack_tuple(builder, each) for each in arguments[2:])
        blank, first_lane = ir.Constant(_VECTOR, None), ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        spread = [
            builder.shuffle_vector(builder.insert_element(blank, weight, width.type(0)), blank, first_lane)
            for weight in weights
        ]
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (column, _):

            def address(row: Any) -> Any:
                cell = builder.gep(rows.data, [builder.add(builder.mul(row, width), column)])
                return builder.bitcast(cell, _VECTOR.as_pointer())

            total = None
            for source, weight in zip(sources, spread, strict=True):
                term = builder.fmul(weight, builder.load(address(source), align=8))
                total = term if total is None else builder.fadd(total, term)
            builder.store(total, address(target), align=8)
        return context.get_dummy_value()

    terms = len(sources)
    tuples = numba.types.UniTuple(numba.intp, terms), numba.types.UniTuple(numba.float64, terms)
    return numba.void(rows, numba.intp, *tuples), build
