"""The products of a table's columns with each other, on the calling thread."""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.aligned import aligned_zeros
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import sum_of
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.runs import load_until, zeros
from anomaly.stats.lanes.vectors import fused, load, store, where

_WIDEST, _SIDE, _STRIP = 110, 4, 512
_STEP = _STRIP + LANES  # not a power of two, whose multiples would share places in the cache


def gram(left: Floats, right: Floats) -> Floats:
    """`left @ right.T`, of finite values. BLAS gets only very wide tables.

    Once woken its threads spin for far longer than the product takes, on the cores that our own threads need.
    """
    if len(right) > _WIDEST:
        return left @ right.T
    return _by_strips(np.ascontiguousarray(left), np.ascontiguousarray(right), left is right)


@kernel
def _by_strips(left: Floats, right: Floats, same: bool) -> Floats:
    """Two columns against four, which keeps eight sums in registers. Of the `same` table, half will do."""
    compile_small()
    totals, lefts = (
        np.zeros((len(left) + _SIDE, len(right) + _SIDE)),
        aligned_zeros((len(left) + _SIDE) * _STEP, np.float64),
    )
    rights = lefts if same else aligned_zeros((len(right) + _SIDE) * _STEP, np.float64)
    for first in range(0, left.shape[1], _STRIP):
        count = min(_STRIP, left.shape[1] - first)
        _copy_strip(left, first, count, lefts)
        if not same:
            _copy_strip(right, first, count, rights)
        for other in range(0, len(right), _SIDE):
            for one in range(other if same else 0, len(left), 2):
                a = b = c = d = e = f = g = h = zeros()
                for row in range(0, count, LANES):
                    upper, lower = load(lefts, one * _STEP + row, LANES), load(lefts, (one + 1) * _STEP + row, LANES)
                    some = load(rights, other * _STEP + row, LANES)
                    a, e = fused(upper, some, a), fused(lower, some, e)
                    some = load(rights, (other + 1) * _STEP + row, LANES)
                    b, f = fused(upper, some, b), fused(lower, some, f)
                    some = load(rights, (other + 2) * _STEP + row, LANES)
                    c, g = fused(upper, some, c), fused(lower, some, g)
                    some = load(rights, (other + 3) * _STEP + row, LANES)
                    d, h = fused(upper, some, d), fused(lower, some, h)
                sums = sum_of(a), sum_of(b), sum_of(c), sum_of(d), sum_of(e), sum_of(f), sum_of(g), sum_of(h)
                for at in range(2 * _SIDE):
                    totals[one + at // _SIDE, other + at % _SIDE] += sums[at]
    products = np.empty((len(left), len(right)))
    for one in range(len(left)):
        for other in range(len(right)):
            products[one, other] = totals[other, one] if same and other > one else totals[one, other]
    return products


@inlined
def _copy_strip(columns: Floats, first: int, count: int, strip: Floats) -> None:
    """To whole cache lines, filled up with 0."""
    for column in range(len(columns)):
        start = column * columns.shape[1] + first
        for row in range(0, count, LANES):
            some = load_until(columns, start + row, start + count)
            store(strip, column * _STEP + row, where(some == some, some, 0.0))
