"""The `hampel` method: each point against the running median about it."""

from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.detectors.hampel import NORMAL_MAD, rolling_median
from anomaly.detectors.local_level import screen, steady_scale

_DEFAULT_WINDOW = 10


def fit(series: Series, options: MethodOptions) -> Fit:
    """With a `window`, the published filter: the window's median, on the scale of its own MAD.

    So few points give a noisy scale, which hides spikes in a short series, and on a steep trend the median is the
    point itself. So without a `window` the median follows the local slope, and the scale comes from many residuals.
    """
    if options.window is not None:
        median, mad = rolling_median(series.values, series.edges, options.window)
        return Fit(median, mad / NORMAL_MAD)
    level = screen(series.values, series.edges, window=_DEFAULT_WINDOW, sloped=True).level
    return Fit(level, steady_scale(series.values - level, series.edges))
