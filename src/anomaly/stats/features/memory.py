"""The Hurst coefficient, from the likelihood of ARFIMA(0, d, 0) as approximated by Haslett and Raftery (1989).

Apart from one known logarithm, the likelihood is very smooth in d. So it is evaluated at a few fixed d, whose
filters all series share, and the polynomial through those values is searched. A forecast is smoother still, so it is
made at the eight d that fill a vector, and interpolated from those.
"""

import math
from functools import cache

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import Batch, Records
from anomaly.stats.lanes.aligned import line_start
from anomaly.stats.lanes.formulas import dot
from anomaly.stats.lanes.powers import log2
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.lanes.vectors import filled, fused, load, store

_LAGS = 100
_COUNT, _ROW = 10, 16
# The likelihood bends fastest near d = 0.5, so the polynomial is in the root of the distance from just past there.
_EDGE = 0.505
_NEAREST, _FARTHEST = math.sqrt(_EDGE - 0.5), math.sqrt(_EDGE)
_ROOTS = _NEAREST + (_FARTHEST - _NEAREST) * np.cos(np.pi / 2 * (np.arange(_COUNT) + 0.5) / _COUNT) ** 2
_NODES = np.resize(_EDGE - _ROOTS**2, _ROW)
_FORECASTS, _TIMES = 8, 8
_BLOCK = _FORECASTS * _TIMES
_FORECAST_NODES = 0.5 * np.cos(np.pi * (np.arange(_FORECASTS) + 0.5) / (2 * _FORECASTS + 1)) ** 2
_HALVINGS = 24
# Where each of the tables starts. The first two are for the forecasts' nodes.
_WEIGHTS, _TILTS, _UNTILTS, _LEVELS, _PRECISIONS, _DETERMINANTS, _MIXES, _SLOPES, _FAR = (
    table * (_LAGS + 1) * _ROW for table in range(9)
)


def measure_memory(batch: Batch) -> None:
    room = np.zeros(8 + _BLOCK + _FORECASTS * (batch.longest + 2 * _TIMES))
    _fit(batch.centred, batch.outlines, _tables(), room, batch.found)


def _filters(d: Floats) -> tuple[Floats, Floats]:
    """The weight of each lag. With only t values to go on, that of lag j is tilted by tilts[t - j] / tilts[t]."""
    lags = np.arange(1, _LAGS + 1)[:, None]
    return -np.cumprod((lags - 1 - d) / lags, 0, np.float64), np.cumprod((lags - d) / lags, 0, np.float64)[:-1]


@cache
def _tables() -> Floats:
    """[table, t, node], where t values are known, and the last t stands for all later ones."""
    tables, d = np.ones((9, _LAGS + 1, _ROW)), _NODES
    few_weights, few_tilts, untilts, levels, precisions, determinants, mixes, slopes, far = tables
    few_weights[1:, :_FORECASTS], few_tilts[1:-1, :_FORECASTS] = _filters(_FORECAST_NODES)
    (weights, tilts), partials = _filters(d), d / (np.arange(1, _LAGS)[:, None] - d)
    untilts[1:-1] = 1 / tilts
    # What a forecast leaves of a constant.
    levels[1:-1], levels[-1] = np.cumprod(1 - partials, axis=0), 1 - weights.sum(axis=0)
    first = [math.gamma(1 - 2 * node) / math.gamma(1 - node) ** 2 for node in d]
    precisions[:-1] = 1 / np.vstack([first, 1 - partials**2]).cumprod(axis=0)
    determinants[:] = np.log(0.5 - d) - np.log(precisions).cumsum(axis=0)
    # Lagrange's weights. At d = 0 the forecast is 0.
    for index, node in enumerate(_FORECAST_NODES):
        others = np.append(np.delete(_FORECAST_NODES, index), 0)[:, None]
        mixes[index] = ((d - others) / (node - others)).prod(axis=0)
    # From values at the nodes to the coefficients of the derivative, highest power first.
    slopes[: _COUNT - 1, :_COUNT] = np.linalg.inv(np.vander(_ROOTS))[:-1] * np.arange(_COUNT - 1, 0, -1)[:, None]
    # Past the last lag, earlier values count through their mean, with a weight of far[0] * (1 - (100 / t)^d).
    far[0], far[1:5] = _LAGS * weights[-1] / d, -weights[:4]
    return tables.ravel()


@summed(0)
def _write_deviances(squares: Span, determinants: Span, n: Lanes) -> None:
    squares.write(n * math.log(2) * log2(squares) + determinants)


@kernel
def _fit(x: Floats, outlines: Records, tables: Floats, room: Floats, found: Records) -> None:
    forecasts = line_start(room)
    tilted = forecasts + _BLOCK + _TIMES * _FORECASTS  # after some zeros, which stand for the time before the start
    for series in outlines:
        start, n = series.start, series.n
        if n < 3 or not series.variance > 0:
            continue
        # Sums for the standardised one-step errors, around the best mean.
        squares = products = level_squares = pull = filled(load(tables, 0, _ROW), 0.0)
        fade, past, made, written = squares + 1.0, 0.0, _BLOCK, 0
        for t in range(n):
            known = min(t, _LAGS)
            if t == _LAGS:  # from here on nothing is tilted
                made, written = _BLOCK, 0
            if made == _BLOCK:  # the forecasts of the next few times are made together
                while written < min(t + _TIMES, n):
                    tilts = load(tables, _TILTS + (min(written, _LAGS) if t < _LAGS else 0) * _ROW, _FORECASTS)
                    store(room, tilted + written * _FORECASTS, tilts * x[start + written])
                    written += 1
                block, made = filled(load(room, 0, _BLOCK), 0.0), 0
                for lag in range(1, min(t + _TIMES, _LAGS + 1)):
                    weights = load(tables, _WEIGHTS + lag * _ROW, _FORECASTS)
                    block = fused(weights, load(room, tilted + (t - lag) * _FORECASTS, _BLOCK), block)
                store(room, forecasts, block)
            forecast, at = filled(fade, 0.0), known * _ROW
            for node in range(_FORECASTS):
                mix = load(tables, _MIXES + node * _ROW, _ROW)
                forecast = fused(mix, room[np.uint64(forecasts + made + node)], forecast)
            made += _FORECASTS
            error = x[start + t] - forecast * load(tables, _UNTILTS + at, _ROW)
            if t >= _LAGS:
                # `fade` is (100 / (t + 1))^d, and follows t by the binomial series of (1 - 1 / (t + 1))^d.
                change = filled(fade, 0.0)
                for power in range(4, 0, -1):
                    change = (change + load(tables, _FAR + power * _ROW, _ROW)) * (1 / (t + 1))
                fade = fused(fade, change, fade)
                if t > _LAGS:
                    pull = (1.0 - fade) * load(tables, _FAR, _ROW)
                    error = fused(pull, -past / (t - _LAGS), error)
                past += x[start + t - _LAGS]
            level, precision = load(tables, _LEVELS + at, _ROW) - pull, load(tables, _PRECISIONS + at, _ROW)
            squares, products = fused(error * precision, error, squares), fused(error * precision, level, products)
            level_squares = fused(level * precision, level, level_squares)

        # The d in [0, 0.5] at which the smooth part of the deviance less log(0.5 - d) stops falling.
        store(room, forecasts, squares - products * products / level_squares)
        _write_deviances(room, forecasts, tables, _DETERMINANTS + min(n - 1, _LAGS) * _ROW, n, _COUNT)
        for power in range(_COUNT - 1):
            room[forecasts + _ROW + power] = dot(tables, _SLOPES + power * _ROW, room, forecasts, _COUNT)
        low, width = 0.0, 0.5
        for _ in range(_HALVINGS):
            width /= 2
            root, fall = math.sqrt(_EDGE - low - width), 0.0
            for power in range(_COUNT - 1):
                fall = fall * root + room[np.uint64(forecasts + _ROW + power)]
            low += width * (fall * (0.5 - low - width) > 2 * root)
        found[series.row].coef_hurst = 0.5 + low
