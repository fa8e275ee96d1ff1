"""Which pairs of columns best show why some rows stand out."""

from collections.abc import Sequence

import numpy as np

from anomaly.charts.scatter import Variable
from anomaly.stats.arrays import Floats, Integers

MOST_COLUMNS = 200
WELL_ENOUGH = 0.7
"""A row that a chosen pair shows at this share of its best distance needs no pair of its own."""


def telling_pairs(variables: Sequence[Variable], targets: Integers, most: int) -> list[tuple[int, int]]:
    """For each target row in turn, the two columns in which it lies furthest out, given how they usually go together.

    Of each pair, the second is the column in which the row is the more extreme. It takes two variables or more.

    >>> x, other, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> y = x + 0.05 * noise
    >>> x[0], y[0] = 1, -1.5
    >>> telling_pairs([Variable("x", x), Variable("other", other), Variable("y", y)], np.array([0]), 4)
    [(0, 2)]
    """
    z = np.column_stack([standing(variable) for variable in variables])
    columns = np.argsort(-np.abs(z[targets]).max(axis=0), kind="stable")[:MOST_COLUMNS]
    ordinary = np.delete(z, targets, axis=0)[:, columns].clip(-4, 4)
    ordinary[:, [bool(variables[column].categories) for column in columns]] = 0
    ordinary /= np.maximum(np.linalg.norm(ordinary, axis=0), 1e-9)
    first, second = np.triu_indices(len(columns), 1)
    correlation = (ordinary.T @ ordinary)[first, second].clip(-0.999, 0.999)
    pairs: dict[int, tuple[int, int]] = {}
    for row in z[targets][:, columns]:
        a, b = row[first], row[second]
        distances = np.sqrt(a**2 + (b - correlation * a) ** 2 / (1 - correlation**2))
        best = int(distances.argmax())
        if len(pairs) < most and not (distances[list(pairs)] >= WELL_ENOUGH * distances[best]).any():
            lesser, greater = sorted((first[best], second[best]), key=lambda column: abs(row[column]))
            pairs[best] = int(columns[lesser]), int(columns[greater])
    return list(pairs.values())


def standing(variable: Variable) -> Floats:
    """Robust deviations, and 0 where missing. A category's is that of a normal value as rare as it is."""
    known = ~np.isnan(variable.values)
    values, z = variable.values[known], np.zeros(len(known))
    if not len(values):
        return z
    if variable.categories:
        counts = np.bincount(codes := values.astype(np.int64))
        z[known] = np.sqrt(2 * np.log(counts.max() / counts[codes]))
        return z
    values = values.clip(-1e100, 1e100)
    offsets = values - np.median(values)
    spread = np.quantile(np.abs(offsets), 0.95, method="lower") / 2 or np.abs(offsets).mean()
    z[known] = (offsets / max(spread, 1e-200)).clip(-1e3, 1e3)
    return z
