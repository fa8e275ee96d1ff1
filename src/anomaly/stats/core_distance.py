"""The Mahalanobis distance of each row from the tightest part of a table, which anomalies cannot stretch."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.gram import gram
from anomaly.stats.lanes.aligned import aligned_zeros
from anomaly.stats.lanes.vectors import filled, fused, greater, lane, load
from anomaly.stats.likeliest import fill_likeliest
from anomaly.stats.sampling import at_most, least
from anomaly.threads import run_in_slices

_CORE, _STEPS, _MOST_ROWS = 0.6, 4, 4096
_RIDGE, _RIDGE_PER_COLUMN = 0.01, 0.3
_BLOCK, _PRODUCTS_FOR_A_THREAD = 64, 1 << 25

Singles = NDArray[np.float32]


def core_distances(columns: Singles, n_fitted: int) -> Floats:
    """As a root mean square over the columns, which are centred and scaled. A hole counts as a typical value.

    The core is found by concentration: fit to the nearest rows, measure again, and repeat.
    """
    pool, width = at_most(_MOST_ROWS, n_fitted), len(columns)
    sample, size = columns.take(pool, axis=1), math.ceil(_CORE * len(pool))
    ridge = (_RIDGE + _RIDGE_PER_COLUMN * width / size) * np.eye(width)
    holes = np.isnan(columns).sum(axis=0) if np.isnan(columns.max()) else None
    mended, squares = _squares(sample, None if holes is None else holes[pool], np.zeros(width), np.eye(width))
    for step in range(_STEPS):
        gaps = mended.take(least(size, squares), axis=1).astype(float)
        gaps -= (centre := gaps.sum(axis=1) / size)[:, None]
        precision = np.asarray(np.linalg.inv(gram(gaps, gaps) / size + ridge), float)
        if step < _STEPS - 1:
            mended, squares = _squares(sample, None if holes is None else holes[pool], centre, precision)
    squares = _squares(columns, holes, centre, precision)[1]
    # A row of the core is judged by the core without it, as every other row is.
    fitted = squares[:n_fitted]
    fitted /= np.maximum(1 - fitted * (fitted <= np.partition(fitted[pool], size - 1)[size - 1]) / size, 0.01)
    return np.sqrt(squares / width)


def _squares(columns: Singles, holes: Integers | None, centre: Floats, precision: Floats) -> tuple[Singles, Floats]:
    """The table with each hole at its likeliest value, and the squared distances, to which each hole adds 1."""
    mended, squares = columns if holes is None else columns.copy(), np.empty(columns.shape[1])

    def measure(part: slice) -> None:
        if holes is not None:
            fill_likeliest(mended, part.start + np.flatnonzero(holes[part]), centre, precision)
        _measure(mended, part.start, part.stop, centre, precision, squares)

    run_in_slices(measure, len(squares), _PRODUCTS_FOR_A_THREAD // (len(centre) + 16) ** 2, None)
    return mended, squares if holes is None else squares + holes


@kernel
def _measure(columns: Singles, start: int, stop: int, centre: Floats, precision: Floats, squares: Floats) -> None:
    """A block of rows at a time, one in each lane. The precision is symmetric, so half of the products will do."""
    gaps = aligned_zeros(len(columns) * _BLOCK, np.float64)
    for first in range(start, stop, _BLOCK):
        rows, total = min(_BLOCK, stop - first), filled(load(gaps, 0, _BLOCK), 0.0)
        for one in range(len(columns)):
            given, lanes, middle = columns[one, first : first + rows], gaps[one * _BLOCK :], centre[one]
            for row in range(rows):
                lanes[row] = given[row] - middle
            gap = load(lanes, 0, _BLOCK)
            pull = gap * (precision[one, one] / 2)
            for other in range(one):
                pull = fused(load(gaps, other * _BLOCK, _BLOCK), precision[one, other], pull)
            total = fused(gap, pull, total)
        total = greater(total + total, 0.0)
        for row in range(rows):
            squares[first + row] = lane(total, row)
