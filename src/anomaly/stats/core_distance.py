"""The Mahalanobis distance of each row from the tightest part of a table, which anomalies cannot stretch."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.sampling import at_most

_CORE, _STEPS, _MOST_ROWS = 0.6, 4, 4096
_RIDGE, _RIDGE_PER_COLUMN = 0.01, 0.3
_SWEEPS = 12


def core_distances(table: Floats, n_fitted: int) -> Floats:
    """As a root mean square over the columns, which are centred and scaled. A hole counts as a typical value.

    The core is found by concentration: fit to the nearest rows, measure again, and repeat.
    """
    pool, width = at_most(_MOST_ROWS, n_fitted), table.shape[1]
    sample, size = table[pool], math.ceil(_CORE * len(pool))
    ridge = (_RIDGE + _RIDGE_PER_COLUMN * width / size) * np.eye(width)
    filled = np.empty_like(sample)
    squares = _squares(sample, np.zeros(width), np.eye(width), filled)
    for step in range(_STEPS):
        core = squares.argsort(kind="stable")[:size]
        centre = filled[core].sum(axis=0) / size
        gaps = filled[core] - centre
        precision = np.linalg.inv(gaps.T @ gaps / size + ridge)
        squares = _squares(table if step == _STEPS - 1 else sample, centre, precision, filled)
    # A row of the core is judged by the core without it, as every other row is.
    fitted = squares[:n_fitted]
    inside = fitted <= np.sort(fitted[pool])[size - 1]
    fitted[inside] /= np.maximum(1 - fitted[inside] / size, 0.01)
    return np.asarray(np.sqrt(squares / width))


@kernel
def _squares(table: Floats, centre: Floats, precision: Floats, filled: Floats) -> Floats:
    """Squared distances, with each hole at its likeliest value and adding 1. `filled` gets the first rows, mended."""
    width = table.shape[1]
    squares, gaps, pull = np.empty(len(table)), np.empty(width), np.empty(width)
    for row in range(len(table)):
        holes = 0
        for column in range(width):
            missing = math.isnan(table[row, column])
            gaps[column], pull[column] = 0.0 if missing else table[row, column] - centre[column], 0.0
            holes += missing
        for column in range(width):
            gap = gaps[column]
            for other in range(width):
                pull[other] += precision[column, other] * gap
        for _ in range(min(holes * holes, _SWEEPS)):
            for column in range(width):
                if math.isnan(table[row, column]):
                    move = -pull[column] / precision[column, column]
                    gaps[column] += move
                    for other in range(width):
                        pull[other] += precision[column, other] * move
        total = 0.0
        for column in range(width):
            total += gaps[column] * pull[column]
            if row < len(filled):
                filled[row, column] = centre[column] + gaps[column]
        squares[row] = max(total, 0.0) + holes
    return squares
