"""The season at each place, estimated from earlier cycles only."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers

_CYCLES = 8
# An estimate within this many of its variances of 0 is taken for noise.
_DOUBT = 2.0
_CLEAR_RISE = 3.0  # in standard errors
_OPENING_SLOTS = 3


def past_season(values: Floats, edges: Integers, period: int, noise: Floats, shorter: Floats) -> Floats:
    """A trimmed mean of the same slot in the last 8 cycles, each less its moving average; 0 in the first cycle.

    A forecaster's level has followed the season until then, so the second cycle starts from 0 and not with a jump:
    it lacks the season of its opening slots, less and less as it goes on.

    `noise` is the standard deviation of a value about its season, as known before each place. The result is what
    this season adds to the `shorter` ones, each place of which is first read a period later.

    >>> past_season(np.tile([1.0, 5.0, 3.0], 4), np.array([0, 12]), 3, *np.zeros((2, 12)))[6:].tolist()
    [-2.0, 2.0, 0.0, -2.0, 2.0, 0.0]
    """
    season = np.zeros(len(values))
    _estimate(values, edges, period, noise, shorter, season)
    return season


@kernel
def _estimate(values: Floats, edges: Integers, period: int, noise: Floats, shorter: Floats, season: Floats) -> None:
    detrended = np.empty(len(values))
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        while start < stop and math.isnan(values[start] - shorter[start]):
            start += 1
        total, count, end, risen, pairs = 0.0, 0, start, 0.0, 0
        estimate, opening, seen = 0.0, 0.0, 0
        for place in range(start + period, stop):
            newest = place - period
            while end < max(newest + period // 2 + 1, start + period):
                if not math.isnan(values[end]):
                    total, count = total + values[end], count + 1
                if end - period >= start and not math.isnan(values[end - period]):
                    total, count = total - values[end - period], count - 1
                end += 1
            detrended[newest] = values[newest] - shorter[newest] - total / count
            # The first half cycle lies before the middle of its average, so some trend is left in it. The rise from
            # one cycle to the next shows how much, from the second slot on.
            early = start + (period - 1) / 2 - newest
            if early > 0:
                if newest == start:
                    detrended[newest] = math.nan
                else:
                    rise = values[place - 1] - shorter[place - 1] - (values[newest - 1] - shorter[newest - 1])
                    if not math.isnan(rise):
                        risen, pairs = risen + rise, pairs + 1
                if risen**2 > _CLEAR_RISE**2 * 2 * pairs * noise[place] ** 2:
                    detrended[newest] += risen / pairs * early / period
            summed, least, most, cycles = 0.0, math.inf, -math.inf, 0
            for earlier in range(newest, max(start - 1, newest - _CYCLES * period), -period):
                one = detrended[earlier]
                if not math.isnan(one):
                    summed, least, most, cycles = summed + one, min(least, one), max(most, one), cycles + 1
            if cycles:
                mean = (summed - least - most) / (cycles - 2) if cycles > 2 else summed / cycles
                doubt = _DOUBT * noise[place] ** 2 / cycles
                estimate = mean - doubt / mean if mean * mean > doubt else 0.0
                seen += 1
                # The least of a few, since one may hold a sharp event.
                if seen == 1 or (seen <= _OPENING_SLOTS and abs(estimate) < abs(opening)):
                    opening = estimate
            season[place] = estimate - opening * max(start + period - newest, 0) / (period - 1)
