"""The `cut_forest` method: each point by its part in the strangeness of the stretches that hold it."""

import numpy as np

from anomaly.analysis.times_methods import auto
from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.detectors.cut.forest import RandomCutForest
from anomaly.stats.arrays import Floats
from anomaly.stats.stl import decompose
from anomaly.threads import in_threads

_DEFAULT_WINDOW = 8
_TREES = 50
_ROUNDING = 1e-11
_STRETCHES_AT_ONCE = 1 << 16


def fit(series: Series, options: MethodOptions) -> Fit:
    """`window` is the length of a stretch. A forest expects nothing, so the band is that of `auto`."""
    # With the trend left in, its two ends would be the strangest stretches of any series.
    trend = decompose(series.values, series.periods, edges=series.edges, robust=True).trend
    detrended = series.values - trend
    detrended[np.abs(detrended) <= _ROUNDING * np.maximum(np.abs(trend), 1e-3)] = 0.0
    deviation = np.full(len(trend), np.nan)

    def score(number: int) -> None:
        start, stop = series.edges[number : number + 2]
        observed = start + np.flatnonzero(~np.isnan(detrended[start:stop]))
        if len(observed):
            window = min(options.window or _DEFAULT_WINDOW, max(len(observed) // 4, 1))
            deviation[observed] = _point_scores(detrended[observed], window)

    in_threads(score, range(len(series.edges) - 1))
    return auto.fit(series, MethodOptions())._replace(deviation=deviation, adjusted=None)


def _point_scores(values: Floats, window: int) -> Floats:
    """Scaled so that an ordinary point scores about 1."""
    stretches = len(values) - window + 1
    forest = RandomCutForest(_TREES, shingle_size=window, time_decay=0.0).fit(values)
    totals = np.zeros(len(values))
    for first in range(0, stretches, _STRETCHES_AT_ONCE):
        part = values[first : first + _STRETCHES_AT_ONCE + window - 1]
        # The first results join these values to the end of those learned, and are not real stretches.
        shares = forest.attribution(part[:, None], by_lag=True)[window - 1 :, :, 0]
        for lag in range(window):
            totals[first + lag : first + lag + len(shares)] += shares[:, lag]
    return np.asarray(window * totals / np.convolve(np.ones(stretches), np.ones(window)))
