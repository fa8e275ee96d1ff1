"""Equal counts lie at almost equal deviations, and a tail fit can take such a clump for a group of outliers."""

import numpy as np

from anomaly.analysis.calibration import Calibration, first_rows, per_series
from anomaly.analysis.deviations import Deviations
from anomaly.stats.arrays import Floats, Integers

_LARGEST_GAP, _LEAST_DEVIATION = 5.0, 1.5
_BIN = 0.7  # in the log of a deviation
_EQUAL_ANOMALIES = 5


def as_common_as_seen(
    values: Floats, judged: Deviations, points: Calibration, edges: Integers, baseline: int | None
) -> Calibration:
    """A whole number close to the expected one, and any smaller deviation, is at least as probable as its share."""
    deviation = judged.deviation
    rows = np.flatnonzero((deviation > _LEAST_DEVIATION) & (values == np.rint(values)))
    with np.errstate(over="ignore"):
        rows = rows[np.abs(values[rows] - judged.expected[rows]) <= _LARGEST_GAP]
    if len(rows) <= _EQUAL_ANOMALIES:
        return points
    fitted = first_rows(edges, baseline or len(values))
    if not len(rows := rows[fitted[rows]]):
        return points
    sizes, probability = per_series(np.add, fitted & ~np.isnan(values), edges, 1), points.probability.copy()
    gaps, bins = np.rint(values[rows] - judged.expected[rows]), np.log(deviation[rows]) // _BIN
    keys = np.array([gaps, bins, edges.searchsorted(rows, "right") - 1])
    order = np.lexsort(keys)
    rows, keys = rows[order], keys[:, order]
    bounds = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0), True])
    counts, series = np.diff(bounds), keys[2, bounds[:-1]].astype(np.int64)
    tops = np.maximum.reduceat(points.surprisal[rows], bounds[:-1])
    least = np.minimum.reduceat(probability[rows], bounds[:-1])
    for clump in np.flatnonzero((counts > _EQUAL_ANOMALIES) & (counts > least * sizes[series])).tolist():
        one = series[clump]
        part, share = slice(edges[one], edges[one + 1]), counts[clump] / sizes[one]
        np.maximum(probability[part], share, out=probability[part], where=points.surprisal[part] <= tops[clump])
    return points._replace(probability=probability)
