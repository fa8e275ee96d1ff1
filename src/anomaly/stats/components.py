"""Principal components of standardised columns."""

from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats
from anomaly.stats.products import multiply_rows

_ROUNDING = 1e-10
"""A spread, or a share of the variance, under this is rounding error."""


class Components(NamedTuple):
    scores: Floats
    """[rows, count]. A component that the data has no room for is all zeros."""
    loadings: Floats
    """[columns, count]. The largest of each component is positive."""
    variances: Floats


def standardised(matrix: Floats) -> Floats:
    """Finite columns with mean 0 and standard deviation 1. A constant one becomes zeros."""
    sizes = np.abs(matrix).max(axis=0)
    scaled = matrix / np.where(sizes > 0, sizes, 1.0)  # so that no square overflows
    scaled -= scaled.mean(axis=0)
    spreads = scaled.std(axis=0, ddof=1)
    scaled /= np.where(spreads > _ROUNDING, spreads, np.inf)
    return np.asarray(scaled)


def sorted_columns(matrix: Floats) -> Floats:
    """NumPy sorts contiguous values faster than it finds two quantiles down the rows."""
    columns = matrix.copy(order="F")
    columns.sort(axis=0)
    return columns


def covariances(centred: Floats) -> Floats:
    """NumPy's product wakes the threads of BLAS, which vary the last bits and then spin for a tenth of a second."""
    rows, count = centred.shape
    out = np.empty((count, count))
    multiply_rows(np.ascontiguousarray(centred.T), out)
    out /= rows - 1
    return out


def principal_components(centred: Floats, count: int) -> Components:
    """The first `count` components of columns whose means are 0.

    >>> found = principal_components(standardised(np.array([[1.0, 10, 5], [2, 20, 5], [3, 30, 5]])), 2)
    >>> found.variances.round(6).tolist(), found.scores[0].round(3).tolist()
    ([2.0, 0.0], [-1.414, 0.0])
    """
    # The solver for symmetric matrices would wake BLAS too, and SciPy's is slow to import. This one may give equal
    # variances as a complex pair, with axes that span the right plane but are not square to each other.
    variances, axes = np.linalg.eig(covariances(centred))
    first = np.argsort(-variances.real, kind="stable")[:count]
    first = first[variances.real[first] > _ROUNDING * variances.real.sum()]
    axes, real = np.linalg.qr((axes.real + axes.imag)[:, first])[0], len(first)
    loadings, kept = np.zeros((len(axes), count)), np.zeros(count)
    loadings[:, :real] = axes * np.sign(axes[np.abs(axes).round(9).argmax(axis=0), np.arange(real)])
    kept[:real] = variances.real[first]
    return Components(weighted_sums(centred, loadings), loadings, kept)


def weighted_sums(columns: Floats, weights: Floats) -> Floats:
    """`columns @ weights` in plain order, and fastest for many rows in Fortran's layout."""
    return np.asarray(np.einsum("ij,jk->ik", np.asfortranarray(columns), weights, order="F"))
