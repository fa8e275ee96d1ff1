"""The `hampel` method: each point against the running median about it."""

import numpy as np

from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.detectors.hampel import NORMAL_MAD, rolling_median
from anomaly.detectors.levels.local_level import screen, steady_scale, widen_ends
from anomaly.detectors.levels.ticks import allow_for_rounding
from anomaly.stats.arrays import for_kernels

_DEFAULT_WINDOW = 10
_LEAST_SCALE = 0.35  # in steps: half that of plain noise


def fit(series: Series, options: MethodOptions) -> Fit:
    """With a `window`, the published filter: the window's median, on the scale of its own MAD.

    So few points give a noisy scale, which hides spikes in a short series, and on a steep trend the median is the
    point itself. So without a `window` the median follows the local slope, and the scale comes from many residuals.
    """
    if options.window is not None:
        median, mad = rolling_median(series.values, series.edges, options.window)
        return Fit(median, mad / NORMAL_MAD)
    values, edges = for_kernels(series.values), for_kernels(series.edges, np.int64)
    level, step_size, tied, _ = screen(values, edges, window=_DEFAULT_WINDOW, sloped=True)
    scale = steady_scale(values - level, edges)
    # On the flanks of a wave the median is the point itself, so that most residuals are 0.
    least = _LEAST_SCALE * step_size
    least[tied] = 0.0
    widen_ends(np.maximum(scale, least, out=scale), values, step_size, edges, _DEFAULT_WINDOW)
    allow_for_rounding(values, edges, level, scale)
    return Fit(level, scale)
