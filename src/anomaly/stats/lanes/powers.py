"""Exponentials and logarithms that run several values at a time, which those of the C library do not.

`lane_exp` and `lane_log` take a number, in a loop that LLVM vectorises. `exp2` and `log2` are for formulas and vectors.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from anomaly.jit import inlined
from anomaly.stats.lanes.sweeps import Lanes, lanewise

_LOG_2 = math.log(2)
_MANTISSA_BITS = 52
# Adding this rounds to a whole number, which lands in the last bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# Polynomials through Chebyshev's points: 2^x within a half of 0, and log2((1 + r) / (1 - r)) / r in r^2.
_POWERS_OF_TWO = (
    1.530369900138e-05,
    0.000154697291407,
    0.001333347848089,
    0.009618025613598,
    0.05550410906318,
    0.240226512135,
    0.6931471805568,
    0.9999999999596,
)
_LOGARITHMS = (0.3407118600412, 0.4116737768498, 0.5770835658048, 0.9617966734529, 2.88539008179)


@intrinsic  # type: ignore[untyped-decorator]
def _recast(_: Any, value: Any) -> Any:
    """The bits of a float as an integer, or the reverse."""
    kind = numba.int64 if value == numba.float64 else numba.float64
    return kind(value), lambda context, builder, _, given: builder.bitcast(given[0], context.get_value_type(kind))


@inlined
def lane_exp(x: float, fine: bool = False) -> float:
    """For x within 700 of 0, to a relative 1e-11 or, if `fine`, about as well as x is known."""
    rounded = x * (1 / _LOG_2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG_2
    s = r * r
    even = 1 / 40320 + s * (1 / 3628800 + s * (1 / 479001600)) if fine else 1 / 40320
    odd = 1 / 362880 + s * (1 / 39916800) if fine else 1 / 362880
    even = 1 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * even)))
    odd = 1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * odd)))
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


def _bits(builder: Any, doubles: Any) -> Any:
    return builder.bitcast(doubles, ir.VectorType(ir.IntType(64), doubles.type.count))


@lanewise
def exp2(x: Lanes) -> Lanes:
    """For x within 1020 of 0, to a relative 1e-10."""

    def doubled(builder: Any, values: Any, rounded: Any) -> Any:
        power = _bits(builder, rounded)
        power = builder.shl(power, power.type(_MANTISSA_BITS))
        return builder.bitcast(builder.add(_bits(builder, values), power), values.type)

    rounded = x + _ROUNDER
    return x.apply(doubled, (x - (rounded - _ROUNDER)).polynomial(*_POWERS_OF_TWO), rounded)


def log2(x: Lanes) -> Lanes:
    """For positive normal x, to an absolute 1e-11."""
    builder, bits = x.builder, _bits(x.builder, x.code)
    power = builder.ashr(builder.sub(bits, bits.type(_ROOT_HALF_BITS)), bits.type(_MANTISSA_BITS))
    near_one = builder.bitcast(builder.sub(bits, builder.shl(power, bits.type(_MANTISSA_BITS))), x.code.type)
    r = (Lanes(builder, near_one) - 1) / (Lanes(builder, near_one) + 1)
    return r.fused(r.squared().polynomial(*_LOGARITHMS), Lanes(builder, builder.sitofp(power, x.code.type)))
