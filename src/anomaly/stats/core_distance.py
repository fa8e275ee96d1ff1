"""The Mahalanobis distance of each row from the tightest part of a table, which anomalies cannot stretch."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.sampling import at_most, least
from anomaly.stats.vector_moves import aligned_zeros, fused
from anomaly.stats.vectors import Vector, filled, greater, lane, load, store
from anomaly.threads import run_in_slices

_CORE, _STEPS, _MOST_ROWS = 0.6, 4, 4096
_RIDGE, _RIDGE_PER_COLUMN = 0.01, 0.3
_SWEEPS = 12
_BLOCK, _PRODUCTS_FOR_A_THREAD = 64, 1 << 25


def core_distances(columns: NDArray[np.float32], n_fitted: int) -> Floats:
    """As a root mean square over the columns, which are centred and scaled. A hole counts as a typical value.

    The core is found by concentration: fit to the nearest rows, measure again, and repeat.
    """
    pool, width = at_most(_MOST_ROWS, n_fitted), len(columns)
    sample, size = columns.take(pool, axis=1), math.ceil(_CORE * len(pool))
    ridge = (_RIDGE + _RIDGE_PER_COLUMN * width / size) * np.eye(width)
    mended = sample.T.astype(float, order="C")
    squares = _squares(sample, np.zeros(width), np.eye(width), mended)
    for step in range(_STEPS):
        gaps = mended.take(least(size, squares), axis=0)
        gaps -= (centre := np.einsum("ij->j", gaps) / size)
        precision = np.linalg.inv(gaps.T @ gaps / size + ridge)
        squares = _squares(columns if step == _STEPS - 1 else sample, centre, precision, mended)
    _to_distances(squares, n_fitted, np.sort(squares[pool])[size - 1], size, width)
    return squares


@kernel
def _to_distances(squares: Floats, n_fitted: int, edge: float, size: int, width: int) -> None:
    """A row of the core is judged by the core without it, as every other row is."""
    for row in range(len(squares)):
        share = max(1 - squares[row] / size, 0.01) if (row < n_fitted) & (squares[row] <= edge) else 1.0
        squares[row] = math.sqrt(squares[row] / share / width)


def _squares(columns: NDArray[np.float32], centre: Floats, precision: Floats, mended: Floats) -> Floats:
    """Squared distances, with each hole at its likeliest value and adding 1. The first rows' go into `mended`."""
    squares = np.empty(columns.shape[1])

    def measure(part: slice) -> None:
        _measure(columns, part.start, part.stop, centre, precision, mended, squares)

    run_in_slices(measure, len(squares), _PRODUCTS_FOR_A_THREAD // (len(centre) + 16) ** 2, None)
    return squares


@kernel
def _measure(
    columns: NDArray[np.float32], start: int, stop: int, centre: Floats, precision: Floats, mended: Floats, out: Floats
) -> None:
    """The products are of a block of rows at a time, one in each lane."""
    width = len(columns)
    gaps, pull, holes = aligned_zeros(width, _BLOCK, np.float64), np.empty((width, _BLOCK)), np.empty(_BLOCK, np.int64)
    for first in range(start, stop, _BLOCK):
        rows, holed, holes[:] = min(_BLOCK, stop - first), False, 0
        for column in range(width):
            given, middle = columns[column, first : first + rows], centre[column]
            for row in range(rows):
                missing = math.isnan(given[row])
                gaps[column, row] = 0.0 if missing else given[row] - middle
                holes[row], holed = holes[row] + missing, holed | missing
        total = zero = filled(load(gaps, 0, _BLOCK), 0.0)
        if holed:
            for one in range(width):
                store(pull, one * _BLOCK, _pull(precision, one, gaps, width, zero))
            for row in range(rows):
                if holes[row]:
                    values = columns[:, first + row]
                    _mend(values, min(holes[row] ** 2, _SWEEPS), precision, gaps[:, row], pull[:, row])
                    for column in range(width if first + row < len(mended) else 0):
                        if math.isnan(values[column]):
                            mended[first + row, column] = centre[column] + gaps[column, row]
        for one in range(width):  # half of the products, since the precision is symmetric
            gap = load(gaps, one * _BLOCK, _BLOCK)
            total = fused(gap, _pull(precision, one, gaps, one, gap * (precision[one, one] / 2)), total)
        total = greater(total + total, 0.0)
        for row in range(rows):
            out[first + row] = lane(total, row) + holes[row]


@inlined
def _pull(precision: Floats, one: int, gaps: Floats, count: int, total: Vector) -> Vector:
    for column in range(count):
        total = fused(load(gaps, column * _BLOCK, _BLOCK), filled(total, precision[one, column]), total)
    return total


@inlined
def _mend(values: NDArray[np.float32], sweeps: int, precision: Floats, gaps: Floats, pull: Floats) -> None:
    """Move the gap of each hole in turn to where nothing pulls on it."""
    near = pull.copy()  # adjacent numbers, unlike those of one lane
    for _ in range(sweeps):
        for column in range(len(values)):
            if math.isnan(values[column]):
                move = -near[column] / precision[column, column]
                gaps[column] += move
                for other in range(len(values)):
                    near[other] += precision[column, other] * move
