"""Quantiles that are one of the values, so that they need no interpolation."""

import numpy as np

from anomaly.stats.arrays import Floats


def passed_by(values: Floats, share: float) -> float:
    """A quantile, without NumPy's slow checks."""
    return float(np.partition(values, rank := int(share * len(values)))[rank])


def row_quantiles(table: Floats, share: float) -> Floats:
    """Of each row, without its holes."""
    ranks = (share * np.count_nonzero(~np.isnan(table), axis=1)).astype(np.int64)
    return np.asarray(np.sort(table)[np.arange(len(table)), ranks])


def lower_medians(table: Floats) -> Floats:
    """Of each row, without its holes."""
    return -row_quantiles(-table, 0.5)
