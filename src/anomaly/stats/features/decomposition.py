"""Features of the trend, season and remainder."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.features.batch import FITTING_ERROR, ROUNDING, Batch, Records
from anomaly.stats.features.correlation import SUMMED_LAGS
from anomaly.stats.lanes.formulas import difference, dot, extremes, first_reaching
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.stl import decompose_in_place, plan_for

_STRONG_SEASON = 0.64
# Detrended seasonal differences that correlate less than this with those of a period earlier hold no strong season,
# and need no fit to show it. Both sides are quadratic forms in the series, so the tests prove it for a given shape.
# The proof fails for some shorter periods and series.
ALTERNATING, SHORTEST_PERIOD, FEWEST_CYCLES = -0.4, 5, 6


def measure_decomposition(batch: Batch) -> None:
    x, outlines, period = batch.centred, batch.outlines, batch.period
    plan = plan_for((period,) if period else ())
    trend, season, remainder, _ = decompose_in_place(x.copy(), batch.edges, plan)
    edges = np.zeros(len(batch.edges), np.int64)
    if count := _describe(x, trend, season, remainder, outlines, period, edges, batch.found):
        _, season, remainder, _ = decompose_in_place(trend[:count], edges, plan)
        _find_season_left(season, remainder, outlines, edges, batch.found)


@summed(3)
def _totals(trend: Span, season: Span, remainder: Span) -> tuple[Lanes, Lanes, Lanes]:
    return trend + remainder, season + remainder, remainder


@summed(3)
def _squares(trend: Span, season: Span, remainder: Span, *means: Lanes) -> tuple[Lanes, ...]:
    """Around the means of the `_totals`. The remainder is left centred."""
    parts = [part - mean for part, mean in zip(_totals(trend, season, remainder), means, strict=True)]
    remainder.write(parts[-1])
    return tuple(part.squared() for part in parts)


@summed(3)
def _shape(trend: Span, remainder: Span, n: Lanes, mean_square: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    time = trend.place - (n - 1) / 2
    return trend * time, trend * (time.squared() - (n * n - 1) / 12), (remainder.squared() - mean_square).squared()


@summed(1)
def _write_changes(season: Span, remainder: Span, later_season: Span, later_remainder: Span) -> Lanes:
    return season.write(later_season + later_remainder - (season + remainder)).squared()


@kernel
def _describe(
    x: Floats,
    trend: Floats,
    season: Floats,
    remainder: Floats,
    outlines: Records,
    period: int,
    edges: Integers,
    found: Records,
) -> int:
    """`trend` is overwritten, between `edges`, by the seasonal differences that need a fit. Gives their number."""
    done = 0
    for index in range(len(outlines)):
        series = outlines[index]
        out, start, n, size = found[series.row], series.start, series.n, float(series.n)
        rounding = (ROUNDING**2 + FITTING_ERROR**2 * series.variance) * (n - 1)
        a, b, c = _totals(trend, start, season, start, remainder, start, n)
        trending, seasonal, noise = _squares(trend, start, season, start, remainder, start, a / n, b / n, c / n, n)
        slope, bend, spikes = _shape(trend, start, remainder, start, size, noise / n, n)
        out.linearity = slope / math.sqrt(size * (size * size - 1) / 12)
        out.curvature = bend / math.sqrt(size * (size * size - 1) * (size * size - 4) / 180)
        if n > 2:
            out.spikiness = spikes / (size - 1) / (size - 2) / (size - 2)
        if noise > rounding:
            out.stl_e_acf10 = 0.0
            for lag in range(SUMMED_LAGS, 0, -1):
                out.stl_e_acf1 = dot(remainder, start, remainder, start + lag, n - lag) / noise
                out.stl_e_acf10 += out.stl_e_acf1 * out.stl_e_acf1
        if series.variance > 0:
            out.trend_strength = 1 - noise / trending if trending > max(rounding, noise) else 0.0
        if series.variance > 0 and 0 < 2 * period <= n:
            out.seasonal_strength_year = 1 - noise / seasonal if seasonal > max(rounding, noise) else 0.0
            out.nsdiffs = out.seasonal_strength_year >= _STRONG_SEASON
            peak, trough = extremes(season, start, n)
            out.seasonal_peak_year = (1 - int(first_reaching(season, start, 1.0, peak, n))) % period
            out.seasonal_trough_year = (1 - int(first_reaching(season, start, -1.0, trough, n))) % period
            later, rows = start + period, n - period
            squares = _write_changes(season, start, remainder, start, season, later, remainder, later, rows)
            alternates = dot(season, start, season, later, rows - period) < ALTERNATING * squares
            if n >= 3 * period and not (alternates and period >= SHORTEST_PERIOD and n >= FEWEST_CYCLES * period):
                difference(trend, done, x, later, x, start, rows)
                done += rows
        edges[index + 1] = done
    return done


@kernel
def _find_season_left(season: Floats, remainder: Floats, outlines: Records, edges: Integers, found: Records) -> None:
    for index in range(len(outlines)):
        series, start, n = outlines[index], edges[index], edges[index + 1] - edges[index]
        a, b, c = _totals(season, start, season, start, remainder, start, n)
        _, seasonal, noise = _squares(season, start, season, start, remainder, start, a / n, b / n, c / n, n)
        rounding = (ROUNDING**2 + FITTING_ERROR**2 * series.variance) * (n - 1)
        if seasonal > rounding and 1 - noise / seasonal >= _STRONG_SEASON:
            found[series.row].nsdiffs = 2
