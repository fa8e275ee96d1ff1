"""The directions in which the features of windows vary. No BLAS here: its last bits vary with its threads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Integers
from anomaly.stats.lanes.folds import sum_of
from anomaly.stats.lanes.pairs import pairs
from anomaly.stats.lanes.vectors import doubles, filled, load, singles, store

FEATURES, PAIRS = 16, 8
Features = NDArray[np.float32]
"""[windows, 16]. Where there are only 8, the others are 0."""

_SQUARINGS = 8
_ROWS_AT_ONCE = 64  # so few that singles can sum them
_RADIUS = 32_000  # then no product overflows


class Points(NamedTuple):
    """Windows as whole numbers, in a ball about their mean."""

    pairs: NDArray[np.int32]
    """From its start on, 8 for each window; see `packed_vectors`."""
    size: int
    """How many features are in use."""
    unit: float


@inlined
def principal_axis(features: Features, axis: NDArray[np.int32]) -> None:
    """As pairs. Squared again and again, a covariance keeps only its widest direction, in every row."""
    matrix, widest, trace = _covariance(features, np.arange(len(features))), 0, 1e-30
    power, square = matrix[:FEATURES], matrix[FEATURES:]
    for row in range(FEATURES):
        trace += power[row, row]
    for _ in range(_SQUARINGS):
        share, trace = 1 / trace, 1e-30
        for row in range(FEATURES):
            sums = filled(load(power, 0, FEATURES), 0.0)
            for inner in range(FEATURES):
                sums = sums + power[row, inner] * load(power, inner * FEATURES, FEATURES)
            store(square, row * FEATURES, sums * share * share)
            trace += square[row, row]
        power, square = square, power
    for row in range(FEATURES):
        widest = row if power[row, row] > power[widest, widest] else widest
    found = load(power, widest * FEATURES, FEATURES)
    store(axis, 0, pairs(singles(found * (_RADIUS / np.sqrt(sum_of(found * found) + 1e-60)))))


@kernel
def whitened(features: Features, size: int, rows: Integers, floor: float) -> Points:
    """Turned so that the ways in which the `rows` seldom differ count most in a distance, in place of `features`.

    `floor` is added to every variance, as a share of their mean. Where the `size` is 8, each is standardised first.
    """
    matrix, turn, trace = _covariance(features, rows), np.empty((FEATURES, FEATURES), np.float32), 0.0
    means, units, inverse = matrix[-1], matrix[-2], matrix[FEATURES:]
    for row in range(size):
        units[row] = np.sqrt(matrix[row, row]) + 1e-4 if size < FEATURES else 1.0
        trace += matrix[row, row] / (units[row] * units[row])
    for row in range(size):
        matrix[row, row] += (floor * trace / size + 1e-8) * units[row] * units[row]
        inverse[row, row] = 1.0
    # Elimination leaves the inverse of the Cholesky factor, but for the roots of the pivots.
    for row in range(FEATURES):
        pivots, done = load(matrix, row * FEATURES, FEATURES), load(inverse, row * FEATURES, FEATURES)
        for later in range(row + 1, size):
            share = matrix[later, row] / matrix[row, row]
            store(matrix, later * FEATURES, load(matrix, later * FEATURES, FEATURES) - share * pivots)
            store(inverse, later * FEATURES, load(inverse, later * FEATURES, FEATURES) - share * done)
        for feature in range(FEATURES):
            turn[feature, row] = inverse[row, feature] / np.sqrt(matrix[row, row]) if row < size else 0.0
    origin, farthest = filled(load(turn, 0, FEATURES), 0.0), np.float32(1e-12)
    for feature in range(size):
        origin = origin - means[feature] * load(turn, feature * FEATURES, FEATURES)
    for first in range(0, len(features), 4):  # four at once, to share the loads
        last, a, b, c, d = len(features) - 1, origin, origin, origin, origin
        i, j, k = np.uint64(min(first + 1, last)), np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
        for feature in range(np.uint64(size)):
            along = load(turn, np.int64(feature) * FEATURES, FEATURES)
            a, b = a + features[np.uint64(first), feature] * along, b + features[i, feature] * along
            c, d = c + features[j, feature] * along, d + features[k, feature] * along
        store(features, first * FEATURES, a)
        store(features, np.int64(i) * FEATURES, b)
        store(features, np.int64(j) * FEATURES, c)
        store(features, np.int64(k) * FEATURES, d)
        farthest = max(farthest, sum_of(a * a), sum_of(b * b), sum_of(c * c), sum_of(d * d))
    found = features.view(np.int32)
    unit = np.sqrt(np.float64(farthest)) / _RADIUS
    for row in range(len(features)):
        store(found, row * PAIRS, pairs(load(features, row * FEATURES, FEATURES) * (1 / unit)))
    return Points(found, size, unit)


@kernel
def _covariance(features: Features, rows: Integers) -> NDArray[np.float64]:
    """At the top of a matrix of zeros, whose last row has the means."""
    matrix, centred = np.zeros((2 * FEATURES + 2, FEATURES)), np.empty((_ROWS_AT_ONCE, FEATURES), np.float32)
    total = load(matrix, 0, FEATURES)
    for row in rows:
        total = total + doubles(load(features, row * FEATURES, FEATURES))
    store(matrix[-1], 0, total / len(rows))
    means = singles(total / len(rows))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(rows) - first)
        for at in range(count):
            store(centred, at * FEATURES, load(features, rows[first + at] * FEATURES, FEATURES) - means)
        for feature in range(0, FEATURES, 4):
            a = b = c = d = filled(means, 0.0)
            for at in range(count):
                vector = load(centred, at * FEATURES, FEATURES)
                a, b = a + centred[at, feature] * vector, b + centred[at, feature + 1] * vector
                c, d = c + centred[at, feature + 2] * vector, d + centred[at, feature + 3] * vector
            for at, sums in enumerate((a, b, c, d)):
                place = (feature + at) * FEATURES
                store(matrix, place, load(matrix, place, FEATURES) + doubles(sums) * (1 / len(rows)))
    return matrix
