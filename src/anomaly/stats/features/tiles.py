"""Features of blocks laid side by side: how their level and spread vary, and the power that evens out the spread."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import Batch, Records
from anomaly.stats.lanes.powers import exp2
from anomaly.stats.lanes.sweeps import Lanes, Span, summed

_LOWEST_POWER, _HIGHEST_POWER = -0.9, 2.0
_TOLERANCE = 2.0**-13
_GOLDEN = (3 - math.sqrt(5)) / 2
_UNDEFINED = 1e100
_FARTHEST = 1000.0
"""Ratios of 2 to this power are infinite, and their inverses 0."""


def measure_tiles(batch: Batch) -> None:
    room = np.empty(2 * batch.longest)
    _compare_tiles(batch.centred, batch.outlines, room, batch.found)
    _find_power(batch.scaled, batch.outlines, batch.period or 2, room, batch.found)


@summed(2)
def _moments(x: Span, origin: Lanes) -> tuple[Lanes, Lanes]:
    return x - origin, (x - origin).squared()


@kernel
def _compare_tiles(x: Floats, outlines: Records, room: Floats, found: Records) -> None:
    for series in outlines:
        out, n, tiles, full = found[series.row], series.n, 0, series.n // series.window
        means = variances = 0.0
        for first in range(series.start, series.start + n, series.window):
            width = min(series.window, series.start + n - first)
            total, squares = _moments(x, first, x[first], width)
            room[tiles], room[n + tiles] = x[first] + total / width, (squares - total * total / width) / (width - 1)
            means, variances = means + room[tiles], variances + (room[n + tiles] if tiles < full else 0.0)
            tiles += 1
        if tiles > 1:
            out.var_tiled_mean = _moments(room, 0, means / tiles, tiles)[1] / (tiles - 1) / series.variance
        if full > 1:
            unevenness = _moments(room, n, variances / full, full)[1] / (full - 1)
            out.var_tiled_var = unevenness / series.variance / series.variance


@summed(3)
def _ratios(log_means: Span, spreads: Span, log_mean: Lanes, spread: Lanes, power: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The count and moments of spread / mean^(1 - power) where that is defined, as its excess over one block's."""
    exponent = (power - 1) * (log_means - log_mean) / math.log(2)
    defined = exponent < _FARTHEST
    excess = defined.choose(spreads / spread * exp2(exponent.at_least(-_FARTHEST)) - 1)
    return defined.choose(), excess, excess.squared()


@kernel
def _find_power(x: Floats, outlines: Records, width: int, room: Floats, found: Records) -> None:
    """Guerrero's (1993) Box-Cox power. The spread of a block of zeros counts, as 0, only for powers of 1 or more."""
    for series in outlines:
        tiles, telling, zeros, log_mean, spread = series.n // width, 0, False, 0.0, 0.0
        if tiles < 2:
            continue
        for tile in range(tiles):
            first = series.start + series.n - (tiles - tile) * width
            total, squares = _moments(x, first, x[first], width)
            mean, variance = (width * x[first] + total) / width, (squares - total * total / width) / (width - 1)
            room[tile], room[tiles + tile] = math.log(mean) if variance >= 0 else np.nan, math.sqrt(variance)
            zeros |= mean == 0
            if mean > 0 and variance > 0:
                telling, log_mean, spread = telling + 1, room[tile], room[tiles + tile]
        if telling < 2:
            # All powers are as good: take the middle of those with a defined criterion.
            found[series.row].lambda_guerrero = 1.5 if telling and zeros else 1.0
            continue
        # Brent's method. The criterion may have several minima, and this finds the one that R's `optimize` does.
        low, high = _LOWEST_POWER, _HIGHEST_POWER
        trial = best = second = third = low + _GOLDEN * (high - low)
        at_best = at_second = at_third = np.nan
        step = earlier_step = 0.0
        while True:
            count, total, squares = _ratios(room, 0, room, tiles, log_mean, spread, trial, tiles)
            at_trial = math.sqrt((squares - total * total / count) / (count - 1)) / (1 + total / count)
            at_trial = at_trial if at_trial < _UNDEFINED else _UNDEFINED
            if math.isnan(at_best):
                at_best = at_second = at_third = at_trial
            elif at_trial <= at_best:
                low, high = (low, best) if trial < best else (best, high)
                third, second, best, at_third, at_second, at_best = second, best, trial, at_second, at_best, at_trial
            else:
                low, high = (trial, high) if trial < best else (low, trial)
                if at_trial <= at_second or second == best:
                    third, second, at_third, at_second = second, trial, at_second, at_trial
                elif at_trial <= at_third or third == best or third == second:  # noqa: SIM109
                    third, at_third = trial, at_trial
            middle, least = (low + high) / 2, 2.0**-26 * abs(best) + _TOLERANCE / 3
            if abs(best - middle) <= 2 * least - (high - low) / 2:
                break
            r, q = (best - second) * (at_best - at_third), (best - third) * (at_best - at_second)
            leap = ((best - second) * r - (best - third) * q) / (2 * (q - r))
            if abs(earlier_step) > least and abs(leap) < abs(earlier_step) / 2 and low < best + leap < high:
                earlier_step, step = step, leap
                if best + leap - low < 2 * least or high - best - leap < 2 * least:
                    step = least if best < middle else -least
            else:
                earlier_step = (high if best < middle else low) - best
                step = _GOLDEN * earlier_step
            trial = best + (step if abs(step) >= least else least if step > 0 else -least)
        found[series.row].lambda_guerrero = best
