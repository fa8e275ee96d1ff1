"""Engle's ARCH statistic: how well earlier squared deviations predict the next."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import Batch, Records
from anomaly.stats.lanes.formulas import recentre
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.lanes.vectors import filled, lane, load, store

_LAGS, _ROW = 12, 16
_COLLINEAR = 1e-12
_STEADY = 1e-24
# In the room: the rows of the matrix, each from its diagonal on; a sum and a size for each; the squared deviations.
_SUMS = (_LAGS + 2) * _ROW
_SIZES, _SERIES = _SUMS + 2 * _ROW, _SUMS + 3 * _ROW


def measure_volatility(batch: Batch) -> None:
    _explain(batch.centred, batch.outlines, np.zeros(_SERIES + batch.longest + _ROW), batch.found)


@summed(1)
def _write_squares(out: Span, x: Span, skipped: Lanes) -> Lanes:
    return (x.place >= skipped).choose(out.write(x.squared()))


@kernel
def _explain(x: Floats, outlines: Records, room: Floats, found: Records) -> None:
    """R-squared by elimination in the matrix of products, whose last row is the response. 0 if that is constant."""
    for series in outlines:
        # A short series takes as many lags as leave a degree of freedom.
        n, lags = series.n, min((series.n >> 1) - 1, _LAGS)
        if lags < 1 or not series.variance > 0:
            continue
        rows = n - lags
        level = _write_squares(room, _SERIES, x, series.start, lags, n) / rows
        recentre(room, _SERIES, room, _SERIES, level, n)
        # The windows of all lags share their middle. Their ends are only ever added, as a huge value may lie there.
        products, total = filled(load(room, 0, _ROW), 0.0), 0.0
        for t in range(rows - 1, -1, -1):
            value = room[np.uint64(_SERIES + t)]
            products, total = products + value * load(room, _SERIES + t, _ROW), total + value
            if t <= lags:
                store(room, t * _ROW, products)
                room[_SUMS + t] = total
        products, total = filled(products, 0.0), 0.0
        for row in range(1, lags + 1):
            value = room[_SERIES + rows + row - 1]
            products, total = products + value * load(room, _SERIES + rows + row - 1, _ROW), total + value
            store(room, row * _ROW, load(room, row * _ROW, _ROW) + products)
            room[_SUMS + row] += total
        for row in range(lags + 1):
            room[_SIZES + row], mean = room[row * _ROW], room[_SUMS + row] / rows
            store(room, row * _ROW, load(room, row * _ROW, _ROW) - mean * load(room, _SUMS + row, _ROW))
        total = room[lags * _ROW]
        for pivot in range(lags):
            if room[pivot * _ROW] > _COLLINEAR * room[_SIZES + pivot]:
                inverse = 1 / room[pivot * _ROW]
                for row in range(pivot + 1, lags + 1):
                    shared = load(room, pivot * _ROW + row - pivot, _ROW)
                    store(room, row * _ROW, load(room, row * _ROW, _ROW) - lane(shared, 0) * inverse * shared)
        share = 1 - room[lags * _ROW] / total if total > _STEADY * rows * level * level else 0.0
        found[series.row].stat_arch_lm = min(max(share, 0.0), 1.0)
