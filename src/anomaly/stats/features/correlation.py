"""Features built on autocorrelation, with the tests for a steady level and for a unit root."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import FITTING_ERROR, ROUNDING, Batch, Records
from anomaly.stats.lanes.formulas import difference, dot, recentre, rotate
from anomaly.stats.lanes.sweeps import Lanes, Span, summed

SUMMED_LAGS, _PARTIAL_LAGS = 10, 5
_KPSS_AT_5_PERCENT = 0.463
# From each critical value to the next, the p-value falls by the third number.
_KPSS_STEPS = np.array([(0.347, _KPSS_AT_5_PERCENT, 0.574), (_KPSS_AT_5_PERCENT, 0.574, 0.739), (0.05, 0.025, 0.015)])


def measure_correlations(batch: Batch) -> None:
    room = np.empty(3 * batch.longest + 8)
    _correlate(batch.centred, batch.outlines, batch.period, room, batch.found)
    _test(batch.centred, batch.outlines, _KPSS_STEPS, room, batch.found)


@summed(1)
def _weigh_lags(covariances: Span, count: Lanes) -> Lanes:
    """Newey and West's variance in the long run, with Bartlett weights."""
    return covariances * (covariances.place > 0).choose(2 - 2 * covariances.place / count, 1)


@kernel
def _correlate(x: Floats, outlines: Records, period: int, room: Floats, found: Records) -> None:
    """Of the series, and of its first and second differences. Partial correlations are by Schur's recursion."""
    for series in outlines:
        out, ahead, behind = found[series.row], series.n, 2 * series.n
        total, _ = recentre(room, 0, x, series.start, 0.0, series.n)
        for differences in range(3):
            n = series.n - differences
            _, squares = recentre(room, 0, room, 0, total / n, n)
            if n < 2 or not squares / (n - 1) > (ROUNDING**2 if differences else 0.0):
                break
            lags, long_lags = min(max(period, SUMMED_LAGS), n - 1), int(4 * math.sqrt(math.sqrt(n / 100)))
            for lag in range(max(lags, long_lags) + 1):
                room[ahead + lag] = room[behind + lag] = dot(room, 0, room, lag, n - lag) / squares
            first, ten = room[ahead + 1], dot(room, ahead + 1, room, ahead + 1, min(SUMMED_LAGS, lags))
            walk = wander = 0.0
            for t in range(np.uint64(n if differences < 2 else 0)):
                walk += room[t]
                wander += walk * walk
            kpss = wander / n / squares / _weigh_lags(room, ahead, long_lags + 1, long_lags + 1)
            seasonal = room[ahead + period] if 0 < period < n else np.nan
            lags = min(max(period, _PARTIAL_LAGS), lags)
            five = partials = 0.0
            seasonal_partial = np.nan
            for lag in range(1, lags + 1):
                partial = room[ahead + lag] / room[behind]
                rotate(room, ahead + lag, room, behind, partial, lags + 1 - lag)
                partials += partial * partial
                if lag <= _PARTIAL_LAGS:
                    five = partials
                if lag == period:
                    seasonal_partial = partial
            if differences == 0:
                out.acf1, out.acf10, out.pacf5, out.kpss_stat = first, ten, five, kpss
                out.season_acf1, out.season_pacf, out.ndiffs = seasonal, seasonal_partial, kpss > _KPSS_AT_5_PERCENT
            elif differences == 1:
                out.diff1_acf1, out.diff1_acf10, out.diff1_pacf5 = first, ten, partials
                if kpss > _KPSS_AT_5_PERCENT:
                    out.ndiffs = 2
            else:
                out.diff2_acf1, out.diff2_acf10, out.diff2_pacf5 = first, ten, partials
            total = difference(room, 0, room, 1, room, 0, n - 1)


@summed(3)
def _regress(earlier: Span, later: Span, before: Lanes, after: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    cause, response = earlier - before, later - after
    return cause.squared(), cause * response, response.squared()


@summed(1)
def _write_errors(out: Span, earlier: Span, later: Span, before: Lanes, after: Lanes, slope: Lanes) -> Lanes:
    return out.write(later - after - slope * (earlier - before)).squared()


@summed(1)
def _steps_taken(starts: Span, stops: Span, sizes: Span, statistic: Lanes) -> Lanes:
    return sizes * ((statistic - starts) / (stops - starts)).at_least(0).at_most(1)


@kernel
def _test(x: Floats, outlines: Records, kpss_steps: Floats, room: Floats, found: Records) -> None:
    """The test of Phillips and Perron, and the p-values of the others."""
    for series in outlines:
        out, start, n, rows = found[series.row], series.start, series.n, series.n - 1
        if not series.variance > 0:
            continue
        out.kpss_pvalue = 0.1 - _steps_taken(kpss_steps, 0, kpss_steps, 3, kpss_steps, 6, out.kpss_stat, 3)
        out.bp_stat = n * out.acf1 * out.acf1
        out.lb_stat = out.bp_stat * (n + 2) / rows
        out.bp_pvalue, out.lb_pvalue = math.erfc(math.sqrt(out.bp_stat / 2)), math.erfc(math.sqrt(out.lb_stat / 2))
        # The whole series sums to 0.
        before, after = -x[start + rows] / rows, -x[start] / rows
        squares, products, responses = _regress(x, start, x, start + 1, before, after, rows)
        slope = products / squares
        short = _write_errors(room, 0, x, start, x, start + 1, before, after, slope, rows) / rows
        if rows > 2 and short > ROUNDING**2 + FITTING_ERROR**2 * series.variance and squares > rows * ROUNDING**2:
            lags = int(4 * math.sqrt(math.sqrt(rows / 100))) + 1
            for lag in range(lags):
                room[n + lag] = dot(room, 0, room, lag, rows - lag)
            long = _weigh_lags(room, n, lags, lags) / rows
            t = (slope - 1) / math.sqrt(short * rows / (rows - 2) / squares)
            out.pp_stat = math.sqrt(short / long) * t - rows * (long - short) / (2 * math.sqrt(long * responses))
            # MacKinnon's critical values at 1%, 5% and 10%, and the steps between those.
            room[0] = (-29.25 / rows - 5.999) / rows - 3.4335
            room[1] = (-8.36 / rows - 2.738) / rows - 2.8621
            room[2] = (-4.48 / rows - 1.438) / rows - 2.5671
            room[3], room[4] = 0.04, 0.05
            out.pp_pvalue = 0.01 + _steps_taken(room, 0, room, 1, room, 3, out.pp_stat, 2)
