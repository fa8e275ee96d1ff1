"""The `auto` method: take out the seasons, then expect each point from its neighbours."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.calibration import count_known, per_series
from anomaly.analysis.times_methods.fit import Adjusted, Fit, MethodOptions, Series
from anomaly.detectors.levels.closed_hours import closed_places
from anomaly.detectors.levels.counters import as_totals, counter_rates
from anomaly.detectors.levels.local_level import screen, steady_scale
from anomaly.detectors.levels.neighbours import expect_from_neighbours
from anomaly.detectors.levels.recurring import recurring_season
from anomaly.detectors.levels.resting import judge_by_departures
from anomaly.detectors.levels.ticks import allow_for_rounding
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.swelling import level_to_fit
from anomaly.threads import in_threads

_CELLS_FOR_THREADS = 10_000
_FINEST_GRAIN = 1e-6
_POSITIVE_SHARE = 0.9
_LEAST_RANGE = 1.5
_LEAST_MOVE = 1.2
_CYCLES_TO_CLOSE = 10  # in fewer, one burst opens its slots
_LARGEST_LOG = 350.0
_LARGEST_DEVIATION = 4.0
_ANSCOMBE = 3 / 8  # of a count: the offset under a root that best steadies Poisson noise
_LEAST_OFFSET = 0.01  # of the mean
_CLEAR_RISE = 2.0  # about three standard errors
# In log-likelihood: what logarithms or roots must gain, for the series and for each of its points.
_GAIN, _GAIN_PER_POINT = 3.0, 0.01
_NOWHERE = np.empty(0, np.int64)


class _Fit(NamedTuple):
    expected: Floats
    scale: Floats
    level: Floats
    season: Floats
    unit: Floats
    outlying: NDArray[np.bool_]


def fit(series: Series, options: MethodOptions) -> Fit:
    """A counter is fitted by its growth, and is as expected at its start and its resets."""
    values, edges = for_kernels(series.values), for_kernels(series.edges, np.int64)
    series = Series(values, edges, series.periods)
    if (counters := counter_rates(series.values, series.edges)) is None:
        expected, scale, level, season, unit, outlying = _best_fit(series)
        counted = np.zeros(len(scale), np.bool_)
        return Fit(expected, scale, adjusted=Adjusted(series.values, expected, level, season, unit, outlying, counted))
    rates, spans = counters
    usual, scale, level, season, unit, outlying = _best_fit(series._replace(values=rates))
    adjusted = Adjusted(rates, usual, level, season, unit, outlying, spans != 0)
    return Fit(*as_totals(series.values, rates, spans, usual, scale), adjusted=adjusted)


def _best_fit(series: Series) -> _Fit:
    """Where zeros rule out plain logarithms, seasons that swell with the level get a fit of their own."""
    (values, edges, periods), best = series, _in_best_units(series)
    if (moving := _moves_among_zeros(series)).any():
        closed = np.zeros(len(values), np.bool_)
        closed[closed_places(values, edges, periods, moving & (np.diff(edges) >= _CYCLES_TO_CLOSE * periods[0]))] = True
        closing, level = per_series(np.maximum, closed, edges, 0.0) > 0, np.full(len(values), np.nan)
        for start, stop in np.c_[edges[:-1], edges[1:]][moving & ~closing].tolist():
            if (swell := level_to_fit(best.expected[start:stop], periods)) is not None:
                level[start:stop] = swell
        _try_on(closing, series, best, lambda own, rows: _fit_open_hours(own, closed[rows], best.scale[rows]))
        swelling = per_series(np.fmax, level, edges, 0.0) > 0
        _try_on(swelling, series, best, lambda own, rows: _fit_in_ratios(own, level[rows]))
    judge_by_departures(values, edges, best.expected, best.scale)
    allow_for_rounding(values, edges, best.expected, best.scale)
    return best


def _try_on(chosen: NDArray[np.bool_], series: Series, best: _Fit, rival: Callable[[Series, Integers], _Fit]) -> None:
    """Puts the `rival` fit of the `chosen` series into `best` where it is likelier. It is told their rows too."""
    if chosen.any():
        own, rows = series.only(chosen)
        first = _Fit._make(field[rows] for field in best)
        for field, likeliest in zip(best, _likeliest(own, first, [rival(own, rows)]), strict=True):
            field[rows] = likeliest


def _moves_among_zeros(series: Series) -> NDArray[np.bool_]:
    """Per series, whether it has seasons and zeros, and its other values differ from one quarter of it to another."""
    values, edges, periods = series
    if not periods or not (touching := per_series(np.fmin, values, edges, np.nan) == 0).any():
        return np.zeros(len(edges) - 1, np.bool_)
    quarters = np.append(edges[:-1, None] + np.diff(edges)[:, None] * np.arange(4) // 4, edges[-1])
    sums, counts = (per_series(np.add, each, quarters, 0.0) for each in (np.fmax(values, 0.0), values > 0))
    means = (sums / np.maximum(counts, 1)).reshape(-1, 4)
    return np.asarray(touching & (means.max(axis=1) > _LEAST_MOVE * means.min(axis=1)))


def _fit_open_hours(series: Series, closed: NDArray[np.bool_], closed_scale: Floats) -> _Fit:
    """In logarithms. The `closed` ones are expected at 0."""
    least = per_series(np.fmin, np.where(series.values > 0, series.values, np.nan), series.edges, np.nan)
    fitted = _fit_in_logs(series, np.where(closed, np.nan, least.repeat(np.diff(series.edges))))
    fitted.expected[closed], fitted.scale[closed] = 0.0, closed_scale[closed]
    return fitted


def _fit_in_ratios(series: Series, level: Floats) -> _Fit:
    fitted = _in_best_units(series._replace(values=(ratios := series.values / level)))
    expected = np.where(fitted.expected == ratios, series.values, fitted.expected * level)
    # The level has followed any shift, which would be lost without it. Ratios are mostly fitted as roots.
    shifted = fitted.level + np.log(level) / 2
    return fitted._replace(expected=expected, scale=fitted.scale * level, level=shifted, unit=fitted.unit * level)


def _in_best_units(series: Series) -> _Fit:
    """Fit each series as it is and, if it is never negative, in logarithms or roots where they fit clearly better."""
    values, edges, periods = series
    lengths = np.diff(edges)
    lowest, highest = (per_series(extreme, values, edges, np.nan) for extreme in (np.fmin, np.fmax))
    never_negative, positive = lowest >= 0, values > 0
    least = per_series(np.fmin, np.where(positive, values, np.nan), edges, np.nan) if (lowest == 0).any() else lowest
    if not (varied := never_negative & (highest > _LEAST_RANGE * least)).any():
        return _floored(_additive_fit(series), never_negative, lengths)
    counts = per_series(np.add, ~np.isnan(values), edges, 0.0)
    seldom_zero = per_series(np.add, positive, edges, 0.0) > _POSITIVE_SHARE * counts
    closed = closed_places(values, edges, periods, varied & ~seldom_zero)
    fits = [partial(_additive_fit, series, closed)]
    if (chosen := varied & seldom_zero).any():
        fits.append(partial(_fit_in_logs, series, np.repeat(np.where(chosen, least / 2, np.nan), lengths)))
    best, *rivals = in_threads(lambda task: task(), fits, worthwhile=len(values) >= _CELLS_FOR_THREADS)
    best = _floored(best, never_negative, lengths)
    if (chosen := varied & _noise_follows_level(values, edges, best)).any():
        mean = per_series(np.add, np.nan_to_num(best.expected), edges, 0.0) / np.maximum(counts, 1)
        offset = np.maximum(_ANSCOMBE * least, _LEAST_OFFSET * mean)
        rivals.append(_fit_in_roots(series, np.repeat(np.where(chosen, offset, np.nan), lengths), closed))
    return _likeliest(series, best, rivals)


def _likeliest(series: Series, best: _Fit, rivals: list[_Fit]) -> _Fit:
    values, edges, lengths = series.values, series.edges, np.diff(series.edges)
    misfit, needed = _misfit(values, best), _GAIN + _GAIN_PER_POINT * count_known(values, edges)
    for rival in rivals:
        gains = per_series(np.add, np.nan_to_num(misfit - _misfit(values, rival)), edges, 0.0)
        better, needed = np.repeat(gains > needed, lengths), np.maximum(gains, needed)
        best = _Fit._make(np.where(better, new, old) for new, old in zip(rival, best, strict=True))
    return best


def _floored(fitted: _Fit, never_negative: NDArray[np.bool_], lengths: Integers) -> _Fit:
    fitted.expected[never_negative.repeat(lengths) & (fitted.expected < 0)] = 0.0
    return fitted


def _fit_in_logs(series: Series, floor: Floats) -> _Fit:
    """For noise in proportion to the level. A `floor` of NaN leaves a value out."""
    logs = np.log(np.maximum(series.values, floor))
    fitted = _additive_fit(series._replace(values=logs))
    expected = np.where(fitted.expected == logs, series.values, np.exp(np.minimum(fitted.expected, _LARGEST_LOG)))
    return fitted._replace(expected=expected, scale=expected * fitted.scale, unit=expected)


def _fit_in_roots(series: Series, offset: Floats, closed: Integers) -> _Fit:
    """For the noise of counts, whose variance grows with the level. The `offset` leaves some noise at 0."""
    roots = np.sqrt(series.values + offset)
    fitted = _additive_fit(series._replace(values=roots), closed)
    root = np.maximum(fitted.expected, np.sqrt(offset))
    expected = np.where(fitted.expected == roots, series.values, np.maximum(root**2 - offset, 0.0))
    return fitted._replace(expected=expected, scale=2 * root * fitted.scale, unit=2 * root)


def _noise_follows_level(values: Floats, edges: Integers, fitted: _Fit) -> NDArray[np.bool_]:
    """Per series, whether the errors are clearly larger, for their scale, where more is expected."""
    distance = _distance(values, fitted)
    known = ~np.isnan(distance)
    counts = np.maximum(per_series(np.add, known, edges, 0.0), 1)
    level, distance = np.where(known, np.sqrt(np.abs(fitted.expected)), 0.0), np.where(known, distance, 0.0)
    level -= known * np.repeat(per_series(np.add, level, edges, 0.0) / counts, np.diff(edges))
    rise, spread = (per_series(np.add, level * other, edges, 0.0) for other in (distance, level))
    return np.asarray(rise > _CLEAR_RISE * np.sqrt(spread))


def _additive_fit(series: Series, closed: Integers = _NOWHERE) -> _Fit:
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
    unfitted = np.flatnonzero(np.isnan(level))  # too few trusted neighbours to give a slope
    level[unfitted], width[unfitted] = screened.level[unfitted], 1.0
    expected = np.where(np.abs(adjusted - level) <= grain / 10, values, level + season)
    scale = width * _scale_when_open((values - expected) / width, edges, closed)
    scale = np.where(scale > 0, np.maximum(scale, grain), scale)
    return _Fit(expected, scale, adjusted, season, np.ones(len(values)), screened.outlying)


def _scale_when_open(residuals: Floats, edges: Integers, closed: Integers) -> Floats:
    """Closed hours have no noise, and would shrink the scale of the open ones. Overwrites the `residuals`."""
    scale = steady_scale(residuals, edges)
    if len(closed):
        residuals[closed] = np.nan
        opened = steady_scale(residuals, edges)
        np.copyto(scale, opened, where=~np.isnan(opened))
    return scale


def _misfit(values: Floats, fitted: _Fit) -> Floats:
    """The Laplace -log likelihood of each value, in which an anomaly counts for little. NaN where the scale is 0."""
    scale = np.where(fitted.scale > 0, fitted.scale, np.nan)
    return np.asarray(np.log(scale) + np.sqrt(np.pi / 2) * _distance(values, fitted))


def _distance(values: Floats, fitted: _Fit) -> Floats:
    scale = np.where(fitted.scale > 0, fitted.scale, np.nan)
    return np.asarray(np.minimum(np.abs(values - fitted.expected), _LARGEST_DEVIATION * scale) / scale)
