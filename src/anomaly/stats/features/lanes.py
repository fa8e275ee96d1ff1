"""A dot product, an exponential and a logarithm that run several values at a time, alike on any processor."""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.jit import inlined
from anomaly.stats.lane_sums import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_LOG_2 = math.log(2)
_MANTISSA_BITS = 52
# Adding this rounds to a whole number, which lands in the last bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic  # type: ignore[untyped-decorator]
def dot(_: Any, left: Any, left_start: Any, right: Any, right_start: Any, count: Any) -> Any:
    """Of `count` values from each start, in contiguous arrays. 0 if `count` is not positive. No bounds are checked."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        origins = [
            builder.gep(
                context.make_array(signature.args[at])(context, builder, arguments[at]).data, [arguments[at + 1]]
            )
            for at in (0, 2)
        ]
        count = arguments[4]
        whole = count.type
        count = builder.select(builder.icmp_signed(">", count, whole(0)), count, whole(0))
        in_blocks = builder.and_(count, whole(-LANES))

        def summed(kind: Any, start: Any, stop: Any, step: int) -> Any:
            total = cgutils.alloca_once_value(builder, ir.Constant(kind, None))
            with cgutils.for_range_slice(builder, start, stop, whole(step)) as (index, _):
                places = (builder.bitcast(builder.gep(origin, [index]), kind.as_pointer()) for origin in origins)
                product = builder.fmul(*(builder.load(place, align=8) for place in places))
                builder.store(builder.fadd(builder.load(total), product), total)
            return builder.load(total)

        total = summed(_VECTOR, whole(0), in_blocks, LANES)
        for half in (4, 2, 1):
            order = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [lane ^ half for lane in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, order))
        return builder.fadd(builder.extract_element(total, whole(0)), summed(ir.DoubleType(), in_blocks, count, 1))

    return numba.float64(left, numba.int64, right, numba.int64, numba.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _recast(_: Any, value: Any) -> Any:
    """The bits of a float as an integer, or the reverse."""
    kind = numba.int64 if value == numba.float64 else numba.float64
    return kind(value), lambda context, builder, _, given: builder.bitcast(given[0], context.get_value_type(kind))


@inlined
def lane_exp(x: float) -> float:
    """For x within 700 of 0, to a relative 1e-11. A call to the C library would stop a loop being vectorised."""
    rounded = x * (1 / _LOG_2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2
    s = r * r
    even = 1 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320))))
    odd = 1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880))))
    result: float = _recast(_recast(even + r * odd) + (_recast(rounded) << _MANTISSA_BITS))
    return result


@inlined
def lane_log(x: float) -> float:
    """For positive normal x, to an absolute 1e-12."""
    power = (_recast(x) - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    near_one = _recast(_recast(x) - (power << _MANTISSA_BITS))
    r = (near_one - 1) / (near_one + 1)
    s = r * r
    series = 2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9 + s * (2 / 11 + s * (2 / 13))))))
    result: float = (_recast(power + _ROUNDER_BITS) - _ROUNDER) * _LOG_2 + r * series
    return result
