"""The Hurst coefficient, from the likelihood of ARFIMA(0, d, 0) as approximated by Haslett and Raftery (1989).

Apart from one known logarithm, the likelihood is very smooth in d. So it is evaluated at a few fixed d, whose
filters all series share, and the polynomial through those values is searched.
"""

import math
from functools import cache

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.features.batch import Batch, Columns
from anomaly.stats.features.lanes import dot

_LAGS = 100
_NODES = 0.25 + 0.25 * np.cos(np.pi * (np.arange(6) + 0.5) / 6)
_SLOPES = np.linalg.inv(np.vander(_NODES))[:-1] * np.arange(len(_NODES) - 1, 0, -1)[:, None]
"""From values at the nodes to the coefficients of the derivative, highest power first."""
_HALVINGS = 24


def memory_features(batch: Batch) -> Columns:
    layout = batch.layout
    backwards, tilts, levels, variances = _filters()
    # Past the last lag, earlier values count through their mean.
    d, places = _NODES[:, None], np.arange(layout.longest)
    distant = np.where(places > _LAGS, _LAGS * backwards[:, :1] * (1 - (_LAGS / (places + 1)) ** d) / d, 0.0)
    levels = levels[:, np.minimum(places, _LAGS)] - distant
    variances = variances[:, np.minimum(places, _LAGS - 1)]
    distant /= np.maximum(places - _LAGS, 1)
    squares = np.empty((layout.count, len(_NODES)))
    tables = np.array([distant, levels, 1 / variances], order="C")
    _sums_of_squares(batch.centred, layout.edges, backwards, tilts, tables, np.empty(_LAGS), squares)
    determinants = (np.log(variances).cumsum(axis=1)[:, layout.lengths - 1] + np.log(0.5 - d)).T
    out = np.empty(layout.count)
    _minimise(
        np.ascontiguousarray(layout.lengths[:, None] * np.log(squares) + determinants), np.empty(len(_SLOPES)), out
    )
    return {"coef_hurst": np.where((batch.variances > 0) & (layout.lengths > 2), 0.5 + out, np.nan)}


@cache
def _filters() -> tuple[Floats, Floats, Floats, Floats]:
    """For each node: the weights from lag 100 to lag 1, the tilts, what a forecast leaves of a constant, its variance.

    With only t values to go on, the weight of lag j is tilted by `tilts[t - j] / tilts[t]`.
    """
    d, lags, ones = _NODES[:, None], np.arange(1, _LAGS + 1), np.ones((len(_NODES), 1))
    weights = -np.cumprod((lags - 1 - d) / lags, axis=1)
    partials = d / (lags[:-1] - d)
    tilts = np.hstack([ones, (lags[:-1] - d) / lags[:-1]]).cumprod(axis=1)
    levels = np.hstack([np.hstack([ones, 1 - partials]).cumprod(axis=1), 1 - weights.sum(axis=1, keepdims=True)])
    first = np.array([[math.gamma(1 - 2 * node) / math.gamma(1 - node) ** 2] for node in _NODES])
    return np.array(weights[:, ::-1], np.float64), tilts, levels, np.hstack([first, 1 - partials**2]).cumprod(axis=1)


@kernel
def _sums_of_squares(
    x: Floats,
    edges: Integers,
    backwards: Floats,
    tilts: Floats,
    tables: Floats,
    tilted: Floats,
    out: Floats,
) -> None:
    """Of the standardised one-step errors, around the best mean."""
    distant, levels, precisions = tables[0], tables[1], tables[2]
    for series in range(len(out)):
        start, n = edges[series], edges[series + 1] - edges[series]
        for node in range(len(backwards)):
            weights = backwards[node]
            for t in range(min(n, _LAGS)):
                tilted[t] = tilts[node, t] * x[start + t]
            squares = products = level_squares = past = 0.0
            for t in range(n):
                if t < _LAGS:
                    forecast = dot(weights, _LAGS - t, tilted, 0, t) / tilts[node, t]
                else:
                    forecast = dot(weights, 0, x, start + t - _LAGS, _LAGS) + distant[node, t] * past
                    past += x[start + t - _LAGS]
                error, level, precision = x[start + t] - forecast, levels[node, t], precisions[node, t]
                squares += error * error * precision
                products += error * level * precision
                level_squares += level * level * precision
            out[series, node] = squares - products * products / level_squares


@kernel
def _minimise(smooth_parts: Floats, slope: Floats, out: Floats) -> None:
    """The d in [0, 0.5] at which the smooth part less log(0.5 - d) stops falling."""
    for series in range(len(out)):
        for power in range(len(slope)):
            slope[power] = dot(_SLOPES[power], 0, smooth_parts[series], 0, len(_NODES))
        low, width = 0.0, 0.5
        for _ in range(_HALVINGS):
            width /= 2
            rise = 0.0
            for coefficient in slope:
                rise = rise * (low + width) + coefficient
            low += width * (rise * (0.5 - low - width) < -1)
        out[series] = low
