"""The quartiles of each series."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.features.batch import Batch
from anomaly.stats.selection import select


def quartiles(batch: Batch) -> Floats:
    """Rows for the lower quartile, the median and the upper, interpolated as by `numpy.quantile`."""
    out = np.empty((3, batch.layout.count))
    _select_quartiles(batch.scaled.copy(), batch.layout.edges, out)
    return out


@kernel
def _select_quartiles(x: Floats, edges: Integers, out: Floats) -> None:
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        done = start
        for row in range(3):
            quarters = (stop - start - 1) * (row + 1)
            place = start + quarters // 4
            lower = select(x[done:stop], place - done)
            upper = x[stop - 1]
            for index in range(place + 1, stop):
                upper = min(upper, x[np.uint64(index)])
            out[row, series], done = lower + (upper - lower) * (quarters % 4 / 4), place
