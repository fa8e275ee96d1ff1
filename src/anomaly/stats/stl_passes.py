"""The loops of STL: passes that part season from trend, inside passes that weigh outliers down."""

import math
from typing import NamedTuple

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.loess import bridge, smooth
from anomaly.stats.selection import median, select

SEASONAL, TREND, LOW_PASS = range(3)
_ABSURD_SPREADS = 20.0
_ROUNDING = 1e-12
# Holes let the trend leak into the first seasons, and each pass takes most of it back.
_PASSES_FOR_HOLES = 2


class Plan(NamedTuple):
    periods: Integers
    """Ascending."""
    smoothers: Integers
    """[period, SEASONAL | TREND | LOW_PASS] is (window, degree, jump). One more row serves series with no season."""
    inner_passes: int
    robust_passes: int
    rounds: int
    tolerance: float
    screen: bool


@kernel
def decompose_each(values: Floats, edges: Integers, plan: Plan, trends: Floats, seasons: Floats) -> None:
    """Fill `trends` and `seasons[period]`, which start as 0."""
    longest = 0
    for series in range(len(edges) - 1):
        longest = max(longest, edges[series + 1] - edges[series])
    # Twice as long: a season is extended by a period at both ends.
    room = np.empty((5, 2 * longest))
    all_weights, ones = np.empty(longest), np.empty(longest)
    for index in range(longest):
        ones[index] = 1.0
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        n = stop - start
        y, trend, weights, adjusted = values[start:stop], trends[start:stop], all_weights[:n], room[0][:n]
        observed = count = 0
        for index in range(n):
            adjusted[index] = y[index]
            weights[index] = not math.isnan(y[index])
            observed += not math.isnan(y[index])
        if not observed:
            for index in range(start, stop):
                trends[index] = np.nan
            continue
        while count < len(plan.periods) and 2 * plan.periods[count] <= n:
            count += 1
        if plan.screen:
            _screen(y, weights, room[1])
        restarts = count > 1 and not plan.robust_passes
        inner_passes = plan.inner_passes + (_PASSES_FOR_HOLES if observed < n else 0)
        for robust_pass in range(plan.robust_passes + 1):
            if not count:
                smooth(y, weights, _whole(n), plan.smoothers[-1, TREND], np.int64(0), trend, room[4])
            for turn in range(count * plan.rounds if restarts else count):
                which = turn % count
                season = seasons[which][start:stop]
                if restarts:
                    for index in range(n):
                        trend[index] = 0.0
                for _ in range(inner_passes):
                    _pass(y, weights, ones, plan.periods[which], plan.smoothers[which], trend, season, count > 1, room)
            inner_passes = plan.inner_passes
            if robust_pass < plan.robust_passes and _reweigh(y, adjusted, trend, weights, room) < plan.tolerance:
                break


@inlined
def _whole(n: int) -> tuple[int, int, int, int]:
    return np.int64(0), np.int64(1), np.int64(1), n  # type: ignore[return-value]


@kernel
def _pass(
    y: Floats,
    weights: Floats,
    ones: Floats,
    period: int,
    smoothers: Integers,
    trend: Floats,
    season: Floats,
    shared: bool,
    room: Floats,
) -> None:
    """Refit one season, then the trend. `room[0]` holds `y` less all of its seasons."""
    n = len(y)
    adjusted, first, cycles, second, windows = room[0], room[1], room[2], room[3], room[4]
    for index in range(n):
        adjusted[index] = adjusted[index] + season[index] if shared else y[index]
    for index in range(n):
        first[index] = adjusted[index] - trend[index]
    full, longer = n // period, n % period
    empty = False
    for strands in ((np.int64(0), longer, period, full + 1), (longer, period, period, full)):
        if strands[0] < strands[1]:
            empty |= smooth(first, weights, strands, smoothers[SEASONAL], np.int64(1), cycles, windows)
    if empty:
        bridge(cycles, np.int64(0), np.int64(1), n + 2 * period)
    _moving_average(cycles, period, first[: n + period + 1])
    _moving_average(first, period, second[: n + 2])
    for index in range(n):
        first[index] = (second[index] + second[index + 1] + second[index + 2]) * (1 / 3)
    smooth(first, ones, _whole(n), smoothers[LOW_PASS], np.int64(0), second, windows)
    inside = cycles[period:]
    for index in range(n):
        season[index] = inside[index] - second[index]
        adjusted[index] -= season[index]
    smooth(adjusted, weights, _whole(n), smoothers[TREND], np.int64(0), trend, windows)


@inlined
def _moving_average(values: Floats, width: int, out: Floats) -> None:
    total, share = 0.0, 1 / width
    for index in range(width):
        total += values[index]
    out[0] = total * share
    entering = values[width:]
    for index in range(len(out) - 1):
        total += entering[index] - values[index]
        out[index + 1] = total * share


@inlined
def _gather_distances(values: Floats, centre: float, out: Floats) -> Floats:
    """The distances from `centre` that are not 0 or NaN."""
    count = 0
    for value in values:
        out[count] = abs(value - centre)
        count += out[count] > 0
    return out[:count]


@kernel
def _screen(y: Floats, weights: Floats, spare: Floats) -> None:
    """Give no weight to values so far out that one fit with them would spoil all later ones."""
    observed = 0
    for value in y:
        spare[observed] = value
        observed += not math.isnan(value)
    centre = median(spare[:observed])
    distances = _gather_distances(y, centre, spare)
    # The spread is the 90th percentile of all distances, but no less than the median of those that are not 0.
    rank = max(9 * (observed - 1) // 10 - (observed - len(distances)), (len(distances) - 1) // 2)
    spread = select(distances, rank) if len(distances) > 2 else 0.0
    for index in range(len(y)):
        if abs(y[index] - centre) > _ABSURD_SPREADS * spread:
            weights[index] = 0.0


@kernel
def _reweigh(y: Floats, adjusted: Floats, trend: Floats, weights: Floats, room: Floats) -> float:
    """Set bisquare weights, which reach 0 at six median residuals, and give their root mean square change."""
    residuals, observed = room[1], 0
    for index in range(len(y)):
        residuals[np.uint64(observed)] = abs(adjusted[index] - trend[index])
        observed += not math.isnan(y[index])
    cutoff = 6 * median(residuals[:observed])
    updated = room[1]
    for index in range(len(y)):
        residual = abs(adjusted[index] - trend[index])
        # In an exact fit the residuals are rounding, which says nothing about outliers.
        reach = max(cutoff, _ROUNDING * abs(y[index]))
        height = 1 - (residual / reach) ** 2 if residual <= 0.999 * reach else 0.0
        updated[index] = 1.0 if residual <= 0.001 * reach else height * height
    change = 0.0
    for index in range(len(y)):
        change += (updated[index] - weights[index]) ** 2
        weights[index] = updated[index]
    return math.sqrt(change / observed)
