"""The sums of a weighted line fit, eight points at a time.

The compiler may not reorder a sum by itself. This is plain LLVM vector code, whose order is the same on any processor.
"""

from typing import Any

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


@intrinsic  # type: ignore[untyped-decorator]
def lane_sums(_: Any, values: Any, weights: Any, taper: Any, start: Any, offset: Any) -> Any:
    """Sums of w, w x, w x^2, w y and w x y, where w = `taper[i] * weights[start + i]` and x = `offset + i`.

    y is `values[start + i]`, and may be NaN where w is 0. `taper` has at least `LANES` points. No bounds are checked.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, weights, taper = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:3], arguments[:3], strict=True)
        )
        start, offset = arguments[3:]
        zeros, lanes = ir.Constant(_VECTOR, [0.0] * LANES), start.type(LANES)

        def load(array: Any, index: Any) -> Any:
            return builder.load(builder.bitcast(builder.gep(array.data, [index]), _VECTOR.as_pointer()), align=8)

        def shuffled(vector: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order))

        def repeated(index: Any) -> Any:
            x = builder.sitofp(builder.add(index, offset), ir.DoubleType())
            return shuffled(builder.insert_element(zeros, x, start.type(0)), [0] * LANES)

        totals = [cgutils.alloca_once_value(builder, zeros) for _ in range(5)]
        last = builder.sub(taper.nitems, lanes)
        with cgutils.for_range_slice(builder, start.type(0), taper.nitems, lanes) as (done, _):
            # The last block steps back to fit, and the points that it repeats get no weight.
            index = builder.select(builder.icmp_signed("<", done, last), done, last)
            x = builder.fadd(repeated(index), ir.Constant(_VECTOR, [float(lane) for lane in range(LANES)]))
            w = builder.fmul(load(taper, index), load(weights, builder.add(start, index)))
            w = builder.select(builder.fcmp_ordered(">=", x, repeated(done)), w, zeros)
            y = builder.select(builder.fcmp_ordered(">", w, zeros), load(values, builder.add(start, index)), zeros)
            wx = builder.fmul(w, x)
            terms = w, wx, builder.fmul(wx, x), builder.fmul(w, y), builder.fmul(wx, y)
            for total, term in zip(totals, terms, strict=True):
                builder.store(builder.fadd(builder.load(total), term), total)
        sums = []
        for total in map(builder.load, totals):
            for half in (4, 2, 1):
                total = builder.fadd(total, shuffled(total, [lane ^ half for lane in range(LANES)]))
            sums.append(builder.extract_element(total, start.type(0)))
        return context.make_tuple(builder, signature.return_type, sums)

    return numba.types.UniTuple(numba.float64, 5)(values, weights, taper, numba.int64, numba.int64), build
