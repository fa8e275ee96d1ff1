"""Whether the days after a Sunday morning repeat those before it an hour earlier or later, and from which hour.

Series lie end to end, and their `hours` ascend. A move of 1 puts the clocks forward, so that days come earlier.
"""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers

_WEEK = 7 * 24
_EARLIEST_TURN = 10  # in hours before the one given; the latest is 13 after it
_REACH = _WEEK + _EARLIEST_TURN + 1
_AT_ONCE, _NEVER = np.array([0, 24])  # not literals, for each of which Numba would compile afresh
_FEWEST_HOURS = 4
_LEAST_MISFIT = 0.05  # of the other's, so that no one day decides
_BETTER_TURN = 0.9


@kernel
def moved_days(values: Floats, hours: Floats, edges: Integers, sundays: Floats, moves: Integers) -> Floats:
    """For each series, the evidence that it follows the clocks, and that it moves the other way.

    That is the mean logarithm of how much better like days then match, times the root of the number of days.
    """
    evidence, means = np.zeros((len(edges) - 1, 2)), np.empty(2 * _REACH)
    for series in range(len(evidence)):
        days = 0
        for change in range(len(sundays)):
            if _hourly_means(values, hours, edges[series], edges[series + 1], sundays[change], means):
                for first, last in ((0, 1), (1, 6), (6, 7)):  # Sunday, the working days and Saturday
                    follows, opposes, count = _gains(means, first, last, moves[change])
                    evidence[series, 0] += follows
                    evidence[series, 1] += opposes
                    days += count
        for way in range(2):
            evidence[series, way] /= math.sqrt(max(days, 1))
    return evidence


@kernel
def turning_hours(values: Floats, hours: Floats, edges: Integers, sundays: Floats, moves: Integers) -> Floats:
    """[series, changes]: when each moves. Zones that share a date change hours apart, and times may be in any zone."""
    turns, means, later = np.empty((len(edges) - 1, len(sundays))), np.empty(2 * _REACH), _REACH - _EARLIEST_TURN
    for series in range(len(turns)):
        for change in range(len(sundays)):
            turns[series, change], move = sundays[change], moves[change]
            if _hourly_means(values, hours, edges[series], edges[series + 1], sundays[change], means):
                earlier = later - (24 if math.isnan(means[_REACH - _WEEK]) else _WEEK)
                least = _BETTER_TURN * _misfit(means, later, earlier, move, _AT_ONCE + _EARLIEST_TURN)[0]
                for turn in range(24):
                    misfit = _misfit(means, later, earlier, move, turn)[0]
                    if misfit < least:
                        least, turns[series, change] = misfit, sundays[change] + turn - _EARLIEST_TURN
    return turns


@kernel
def _hourly_means(values: Floats, hours: Floats, start: int, stop: int, middle: float, means: Floats) -> bool:
    """Fills `means` for the hours about the `middle`, unless these rows are all on one side of it."""
    if start == stop or not hours[start] < middle <= hours[stop - 1]:
        return False
    row = start + np.searchsorted(hours[start:stop], middle - _REACH)
    for hour in range(len(means)):
        total, count = 0.0, 0
        while row < stop and hours[row] < middle - _REACH + hour + 1:
            if not math.isnan(values[row]):
                total, count = total + values[row], count + 1
            row += 1
        means[hour] = total / count if count else math.nan
    return True


@kernel
def _gains(means: Floats, first: int, last: int, move: int) -> tuple[float, float, int]:
    """Each of these days after the change meets each before it. Sums their means, and counts those that met any."""
    follows, opposes, days = 0.0, 0.0, 0
    for later in range(_REACH + 24 * first, _REACH + 24 * last, 24):
        along, against, pairs = 0.0, 0.0, 0
        for earlier in range(_REACH - _WEEK + 24 * first, _REACH - _WEEK + 24 * last, 24):
            still, compared = _misfit(means, later, earlier, move, _NEVER)
            if compared >= _FEWEST_HOURS:
                weight = math.sqrt(compared / 24)
                along += weight * _log_ratio(still, _misfit(means, later, earlier, move, _AT_ONCE)[0])
                against += weight * _log_ratio(still, _misfit(means, later, earlier, -move, _AT_ONCE)[0])
                pairs += 1
        if pairs:
            follows, opposes, days = follows + along / pairs, opposes + against / pairs, days + 1
    return follows, opposes, days


@kernel
def _misfit(means: Floats, later: int, earlier: int, move: int, turn: int) -> tuple[float, int]:
    """Of two days but for their levels, with a move from the hour `turn`; and the hours that any move can compare."""
    level, count, total = 0.0, 0, 0.0
    for measuring in (False, True):
        for hour in range(24):
            at = earlier + hour
            gap = means[later + hour] - means[at + move * (hour >= turn)]
            if not math.isnan(gap + means[at - 1] + means[at] + means[at + 1]):
                if measuring:
                    total += abs(gap - level / count)
                else:
                    level, count = level + gap, count + 1
    return total, count


@kernel
def _log_ratio(one: float, other: float) -> float:
    least = _LEAST_MISFIT * max(one, other)
    return math.log(max(one, least) / max(other, least)) if least > 0 else 0.0
