"""The `auto` method: take out the seasons, then expect each point from its neighbours."""

import numpy as np

from anomaly.analysis.calibration import per_series
from anomaly.analysis.times_methods.fit import Fit, MethodOptions, Series
from anomaly.detectors.local_level import screen, steady_scale
from anomaly.detectors.neighbours import expect_from_neighbours
from anomaly.detectors.recurring import recurring_season
from anomaly.stats.arrays import Floats

_FINEST_GRAIN = 1e-6
_POSITIVE_SHARE = 0.9
_LEAST_RANGE = 1.5
_LARGEST_LOG = 350.0
_LARGEST_DEVIATION = 4.0
# In log-likelihood: what logarithms must gain, for the series and for each of its points.
_GAIN, _GAIN_PER_POINT = 3.0, 0.01


def fit(series: Series, options: MethodOptions) -> Fit:
    """Fit each series as it is and, if it is positive, in logarithms; keep those where they fit clearly better."""
    series = series._replace(edges=np.require(series.edges, np.int64, ["C", "W"]))
    values, edges, _ = series
    lengths = np.diff(edges)
    plain = _additive_fit(series)
    never_negative = per_series(np.fmin, values, edges, 0.0) >= 0
    plain.expected[np.repeat(never_negative, lengths) & (plain.expected < 0)] = 0.0

    counts, positive = per_series(np.add, ~np.isnan(values), edges, 0.0), values > 0
    least = per_series(np.fmin, np.where(positive, values, np.nan), edges, np.nan)
    eligible = never_negative & (per_series(np.add, positive, edges, 0.0) > _POSITIVE_SHARE * counts)
    eligible &= per_series(np.fmax, values, edges, np.nan) > _LEAST_RANGE * least
    if not eligible.any():
        return plain
    logs = np.log(np.maximum(values, np.repeat(np.where(eligible, least, np.nan), lengths)))
    in_logs = _additive_fit(series._replace(values=logs))
    expected = np.where(in_logs.expected == logs, values, np.exp(np.minimum(in_logs.expected, _LARGEST_LOG)))
    relative = Fit(expected, expected * in_logs.scale)
    gains = np.nan_to_num(_misfit(values, plain) - _misfit(values, relative))
    better = np.repeat(per_series(np.add, gains, edges, 0.0) > _GAIN + _GAIN_PER_POINT * counts, lengths)
    return Fit(np.where(better, relative.expected, plain.expected), np.where(better, relative.scale, plain.scale))


def _additive_fit(series: Series) -> Fit:
    """Spikes and short bursts are judged, but kept out of what is expected of any other point."""
    values, edges, periods = series
    screened = screen(values, edges)
    # Mostly tied data has a coarse grain, and the far smaller errors of the fit are not its noise.
    grain = np.where(screened.tied, 1.0, _FINEST_GRAIN) * screened.step_size
    season = recurring_season(values, edges, periods, screened.level)
    adjusted = values - season
    if season.any():
        screened = screen(adjusted, edges, least_step=grain)
    trusted = np.where(screened.outlying, np.nan, adjusted)
    level, width = expect_from_neighbours(adjusted, trusted, screened.step_size, edges)
    unfitted = np.isnan(level)  # too few trusted neighbours to give a slope
    level[unfitted], width[unfitted] = screened.level[unfitted], 1.0
    expected = np.where(np.abs(adjusted - level) <= grain / 10, values, level + season)
    scale = width * steady_scale((values - expected) / width, edges)
    return Fit(expected, np.where(scale > 0, np.maximum(scale, grain), scale))


def _misfit(values: Floats, fitted: Fit) -> Floats:
    """The Laplace -log likelihood of each value, in which an anomaly counts for little. NaN where the scale is 0."""
    scale = np.where(fitted.scale > 0, fitted.scale, np.nan)
    distance = np.minimum(np.abs(values - fitted.expected), _LARGEST_DEVIATION * scale)
    return np.asarray(np.log(scale) + np.sqrt(np.pi / 2) * distance / scale)
