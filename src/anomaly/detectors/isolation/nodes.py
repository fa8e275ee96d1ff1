"""How an isolation tree is laid out in memory, and how its path lengths become a score.

Scores have the same bits on every platform, for any batch size and thread count: path lengths are multiples
of a power of two, so their sums are exact, and logarithms and powers come from series rather than libm.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined

Floats = NDArray[np.float64]
Rows = NDArray[np.floating[Any]]
Nodes = NDArray[np.void]

# A row moves to node `left + (row[feature] > cut)`, which lies after its parent. A leaf is its own `left`,
# holds its path length in `cut`, and reads a -inf appended to each row, so a walk never tests for arrival.
NODE = np.dtype([("cut", np.float64), ("feature", np.uint32), ("left", np.uint32)], align=True)
LENGTH_UNIT = 2.0**-18

_LN2 = 0.6931471805599453
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(15, -1, -1))


@lru_cache(maxsize=16)
def unbuilt_lengths(sample_size: int) -> Floats:
    """For each leaf size up to `sample_size`, the mean depth that growing on would have added."""
    others = np.arange(2.0, sample_size)
    mantissa, exponent = np.frexp(others)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = np.zeros_like(ratio)
    for power in range(31, 0, -2):
        series = series * ratio * ratio + 1 / power
    logarithm = exponent * _LN2 + 2 * ratio * series
    lengths = 2 * (logarithm + np.euler_gamma) - 2 * others / (others + 1)
    # A forest of one row knows nothing. Giving its only leaf the usual length makes every score 0.5.
    smallest = [0.0, 0.0, 1.0] if sample_size > 1 else [0.0, 1.0]
    return np.concatenate([smallest, np.rint(lengths / LENGTH_UNIT) * LENGTH_UNIT])


@inlined
def or_typical(value: float, typical: float) -> float:
    """`value`, or `typical` where it is missing."""
    return np.float64(value) if value == value else typical


@inlined
def as_score(total_length: float, n_trees: int, usual_length: float) -> float:
    """2 ** -(mean length / usual length)."""
    exponent = min(total_length / (n_trees * usual_length), 62.0)
    whole = np.int64(exponent)
    rest = (whole - exponent) * _LN2
    power = 0.0
    for coefficient in _EXP_SERIES:
        power = power * rest + coefficient
    return float(power / (1 << whole))
