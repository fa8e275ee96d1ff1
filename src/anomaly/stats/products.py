"""Products and inverses that sum in plain order. The last bits of BLAS vary with its threads and with the processor."""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.formulas import dot
from anomaly.stats.lanes.vectors import filled, load, store

LEAST_COLUMNS = _LANES = 32


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """`left @ right[:left.shape[1]]`, where `right` has at least `LEAST_COLUMNS`."""
    rows, columns = len(left), right.shape[1]
    out = np.empty((rows, columns))
    ends = np.empty(rows, np.int64)
    for row in range(rows):  # zeros at the end add nothing
        ends[row] = left.shape[1]
        while ends[row] and not left[row, np.uint64(ends[row] - 1)]:
            ends[row] -= 1
    for block in range(0, columns, _LANES):
        first = min(block, columns - _LANES)
        for row in range(0, rows, 4):
            second, third, fourth = min(row + 1, rows - 1), min(row + 2, rows - 1), min(row + 3, rows - 1)
            a = b = c = d = filled(load(right, 0, _LANES), 0.0)
            for inner in range(np.uint64(max(max(ends[row], ends[second]), max(ends[third], ends[fourth])))):
                factors = load(right, np.int64(inner) * columns + first, _LANES)
                a, b = a + left[row, inner] * factors, b + left[second, inner] * factors
                c, d = c + left[third, inner] * factors, d + left[fourth, inner] * factors
            store(out, row * columns + first, a)
            store(out, second * columns + first, b)
            store(out, third * columns + first, c)
            store(out, fourth * columns + first, d)
    return out


@kernel
def multiply_rows(rows: Floats, out: Floats) -> None:
    """`rows @ rows.T`."""
    length = rows.shape[1]
    for one in range(len(out)):
        for other in range(one + 1):
            out[one, other] = out[other, one] = dot(rows, one * length, rows, other * length, length)


@inlined
def invert(matrix: Floats, first: int) -> None:
    """By Gauss and Jordan, the positive definite block from row and column `first` on. Columns before it are solved."""
    for pivot in range(first, len(matrix)):
        divisor, matrix[pivot, pivot] = matrix[pivot, pivot], 1.0
        for column in range(len(matrix)):
            matrix[pivot, column] /= divisor
        for row in range(first, len(matrix)):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]
