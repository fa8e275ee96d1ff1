"""Quantiles without NumPy's checks, which outlast the work on a short series, or its partition, which ties slow."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.selection import SLACK, middle_of, nth_largest, quantile


def quantile_of(values: Floats, share: float) -> float:
    """NumPy's default, of finite values."""
    return quantile(for_kernels(values), share, np.empty(len(values) + SLACK))


def median_of(values: Floats) -> float:
    """Without the holes. NaN if there are no values."""
    return middle_of(for_kernels(values), 0.5, np.empty(len(values) + SLACK))[0]


def passed_by(values: Floats, share: float) -> float:
    """A quantile that is one of the finite `values`."""
    count = len(values)
    return nth_largest(for_kernels(values), count, count - int(share * count), np.empty(count + SLACK))


@kernel
def medians_between(values: Floats, edges: Integers) -> Floats:
    """Of each group, without its holes. NaN if it has no values."""
    medians, spare = np.empty(len(edges) - 1), np.empty(len(values) + SLACK)
    for group in range(len(medians)):
        medians[group] = middle_of(values[edges[group] : edges[group + 1]], 0.5, spare)[0]
    return medians


def row_quantiles(table: Floats, share: float) -> Floats:
    """One of each row's values, without its holes."""
    ranks = (share * np.count_nonzero(~np.isnan(table), axis=1)).astype(np.int64)
    return np.asarray(np.sort(table)[np.arange(len(table)), ranks])


def lower_medians(table: Floats) -> Floats:
    """Of each row, without its holes."""
    return -row_quantiles(-table, 0.5)
