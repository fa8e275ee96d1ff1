"""Columns that often jump, as a pump's does. Judged together with others, they would hide any spike in those."""

import numpy as np

from anomaly.analysis.calibration import RESOLUTION, count_known, first_rows
from anomaly.analysis.deviations import Deviations
from anomaly.stats.arrays import Integers
from anomaly.stats.far_heaps import heaped

_FEWEST_JUMPS, _LEAST_SHARE = 12, 0.005
_ORDINARY = 3.5  # deviations
_ONE_INCIDENT = 0.05  # of the rows: the middle half of its jumps lie this close


def widen_jumpy_columns(columns: Deviations, edges: Integers, baseline: int | None) -> None:
    """In place, by column and series: the scale grows until what is common there is an ordinary deviation."""
    fitted = np.where(first_rows(edges, baseline), columns.deviation, np.nan) if baseline else columns.deviation
    for column in np.flatnonzero(np.count_nonzero(far := fitted > _ORDINARY, axis=1) >= _FEWEST_JUMPS).tolist():
        rows = np.flatnonzero(far[column])
        bounds = rows.searchsorted(edges)
        known = count_known(fitted[column], edges)
        common = np.maximum(_LEAST_SHARE * known, _FEWEST_JUMPS).astype(int)
        for series in np.flatnonzero(np.diff(bounds) >= common).tolist():
            jumps = rows[bounds[series] : bounds[series + 1]]
            largest = jumps[fitted[column, jumps].argsort()[-common[series] :]]
            if np.ptp(np.percentile(largest, [25, 75])) < _ONE_INCIDENT * known[series]:
                continue
            own, factor = (column, slice(edges[series], edges[series + 1])), fitted[column, largest[0]] / _ORDINARY
            if not baseline and len(jumps) - len(heaped(fitted[own], RESOLUTION)) < common[series]:
                continue  # a far heap is kept out of the tail, and so hides nothing
            columns.widen(own, factor)
