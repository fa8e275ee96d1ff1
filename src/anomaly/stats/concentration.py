"""A step of the search for the minimum covariance determinant."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.selection import SLACK, nth_largest


@kernel
def move_to_nearest(columns: Floats, size: int, whitenings: Floats, means: Floats, covariances: Floats) -> None:
    """Give each start the moments of the `size` points nearest its mean. Those tied for last place share it."""
    width, n = columns.shape
    offsets, squares, weights, spare = np.empty(n), np.empty(n), np.empty(n), np.empty(n + SLACK)
    for start in range(len(means)):
        mean = means[start, :, 0]
        for axis in range(width):
            for other in range(axis + 1):
                factor = whitenings[start, axis, other]
                _add_scaled(offsets, 0, other, columns, other * n, mean[other], factor, n)
            _add_square(squares, 0, axis, offsets, 0, n)
        edge = nth_largest(squares, n, n - size + 1, spare)
        nearer, within = _count(squares, 0, edge, n)
        _weigh(squares, 0, edge, (size - nearer) / (within - nearer), weights, 0, n)
        for axis in range(width):
            mean[axis] = _weighted(weights, 0, columns, axis * n, n) / size
            for other in range(axis + 1):
                total = _comoment(weights, 0, columns, axis * n, mean[axis], columns, other * n, mean[other], n)
                covariances[start, axis, other] = covariances[start, other, axis] = total / max(size - 1, 1)


@summed(0)
def _add_scaled(totals: Span, n_earlier: Lanes, values: Span, centre: Lanes, factor: Lanes) -> None:
    totals.write((n_earlier > 0).choose(totals, 0.0) + (values - centre) * factor)


@summed(0)
def _add_square(totals: Span, n_earlier: Lanes, values: Span) -> None:
    totals.write((n_earlier > 0).choose(totals, 0.0) + values.squared())


@summed(2)
def _count(squares: Span, edge: Lanes) -> tuple[Lanes, Lanes]:
    return (squares < edge).choose(), (squares <= edge).choose()


@summed(0)
def _weigh(squares: Span, edge: Lanes, of_tie: Lanes, weights: Span) -> None:
    weights.write((squares < edge).choose(1.0, (squares <= edge).choose(of_tie, 0.0)))


@summed(1)
def _weighted(weights: Span, values: Span) -> Lanes:
    return weights * values


@summed(1)
def _comoment(weights: Span, ones: Span, one_mean: Lanes, others: Span, other_mean: Lanes) -> Lanes:
    return weights * (ones - one_mean) * (others - other_mean)
