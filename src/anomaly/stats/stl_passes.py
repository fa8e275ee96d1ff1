"""The loops of STL: passes that part season from trend, inside passes that weigh outliers down."""

import math
from typing import NamedTuple

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.formulas import add, copy, fill, known, subtract
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.loess import ONE, ZERO, bridge, smooth, smooth_strands
from anomaly.stats.means import moving_means
from anomaly.stats.selection import median, middle_and_reach

SEASONAL, TREND, LOW_PASS = range(3)
_ROUNDS = 2
_ROUNDING = 1e-12
_STILL_SHRINKING = 0.9
# Holes let the trend leak into the first seasons, and each pass takes most of it back.
_PASSES_FOR_HOLES = 2


class Plan(NamedTuple):
    periods: Integers
    """Ascending."""
    smoothers: Integers
    """[period, SEASONAL | TREND | LOW_PASS] is (window, degree, jump, guarded). One more row serves no season."""
    inner_passes: int
    robust_passes: int
    tolerance: float
    absurd_spreads: float
    """A value that is this many spreads from the median starts with no weight. 0 for no such rule."""


@kernel
def decompose_each(values: Floats, edges: Integers, plan: Plan, trends: Floats, seasons: Floats) -> None:
    """Fill `trends` and `seasons[period]`, which start as 0."""
    longest = 0
    for series in range(len(edges) - 1):
        longest = max(longest, edges[series + 1] - edges[series])
    # Twice as long: a season is extended by a period at both ends.
    room = aligned_rows(6 * ONE, 2 * (longest + LANES))
    adjusted, weights = room[4], room[5]
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        n = stop - start
        y, trend = values[start:stop], trends[start:stop]
        observed, count = int(_start(y, 0, adjusted, 0, weights, 0, n)), 0
        fill(weights, n, 0.0, LANES)
        if not observed:
            fill(trend, 0, np.nan, n)
            continue
        while count < len(plan.periods) and 2 * plan.periods[count] <= n:
            count += 1
        even = not plan.robust_passes
        if plan.absurd_spreads and may_huddle(y, 1 / plan.absurd_spreads):
            # One fit with an absurd value in it would spoil all later ones.
            centre, spread, _, differing = middle_and_reach(y, 0.5)
            even &= not _drop(y, 0, weights, 0, centre, plan.absurd_spreads * spread * (differing > 2), n)
        # Bandara's form is a whole STL for each season in turn. A robust fit instead takes all seasons in each pass.
        in_turn = count > 1 and not plan.robust_passes
        inner_passes = plan.inner_passes + (_PASSES_FOR_HOLES if observed < n else 0)
        earlier_cutoff = np.inf
        for stage in range(_ROUNDS * count if in_turn else plan.robust_passes + 1):
            first, last = (stage % count, stage % count) if in_turn else (0, count - 1)
            if in_turn:
                fill(trend, 0, 0.0, n)
            elif stage:
                inner_passes = plan.inner_passes
                change, cutoff = _reweigh(y, adjusted, trend, weights, room[0])
                # Weights also hold still while all residuals shrink together, on the way to an exact fit.
                if change < plan.tolerance and cutoff >= _STILL_SHRINKING * earlier_cutoff:
                    break
                earlier_cutoff = cutoff
            for _ in range(inner_passes if count else 1):
                for which in range(first, last + 1):
                    season = seasons[which][start:stop]
                    if count > 1:
                        add(adjusted, 0, season, 0, n)
                    else:
                        copy(y, 0, adjusted, 0, n)
                    _take_season(adjusted, trend, weights, plan.periods[which], plan.smoothers[which], season, room)
                smooth(adjusted, weights, even, plan.smoothers[last, TREND], trend, room[0])


@kernel
def may_huddle(values: Floats, share: float) -> bool:
    """False if no value has four fifths of them within `share` of their range. Far cheaper than their median."""
    top, bottom = _both_ways(values, 0, len(values))
    leaps, observed = _leaps(values, 0, values, 1, 2 * share * (top + bottom), len(values) - 1)
    # Each leap has an end outside the huddle, and each such value ends two at most.
    return bool(leaps <= 0.4 * observed + 4)


@largest(2)
def _both_ways(values: Span) -> tuple[Lanes, ...]:
    return values, -values


@summed(2)
def _leaps(values: Span, later: Span, reach: Lanes) -> tuple[Lanes, ...]:
    return (abs(later - values) > reach).choose(), known(values).choose()


@inlined
def _take_season(
    adjusted: Floats, trend: Floats, weights: Floats, period: int, smoothers: Integers, season: Floats, room: Floats
) -> None:
    """Smooth each phase across the cycles, drop what varies slowly from that, and take the result from `adjusted`."""
    n = len(trend)
    first, cycles, second, windows = room[0], room[1], room[2], room[3]
    subtract(adjusted, 0, trend, 0, first, 0, n)
    full, longer = n // period, n % period
    empty = False
    for strands in ((ZERO, longer, period, full + 1), (longer, period, period, full)):
        if strands[0] < strands[1]:
            empty |= smooth_strands(first, weights, strands, smoothers[SEASONAL], cycles, windows)
    if empty:
        bridge(cycles, (ZERO, ONE, ONE, n + 2 * period))
    moving_means(cycles, period, first[: n + period + 1])
    moving_means(first, period, second[: n + 2])
    _mean_of_three(second, 0, second, 1, second, 2, first, 0, n)
    smooth(first, weights, n > 0, smoothers[LOW_PASS], second[:n], windows)  # a literal True would compile it anew
    _move_season(cycles, period, second, 0, season, 0, adjusted, 0, n)


@kernel
def _reweigh(y: Floats, adjusted: Floats, trend: Floats, weights: Floats, spare: Floats) -> tuple[float, float]:
    """Set bisquare weights. Gives their root mean square change, and the residual at which they reach 0."""
    observed = 0
    for index in range(len(y)):
        spare[np.uint64(observed)] = abs(adjusted[index] - trend[index])
        observed += not math.isnan(y[index])
    cutoff = 6 * median(spare[:observed])
    change = _bisquare(y, 0, adjusted, 0, trend, 0, weights, 0, cutoff, len(y))
    return math.sqrt(change / observed), cutoff


@summed(1)
def _start(y: Span, adjusted: Span, weights: Span) -> Lanes:
    return weights.write(known(adjusted.write(y)).choose())


@summed(1)
def _drop(y: Span, weights: Span, centre: Lanes, reach: Lanes) -> Lanes:
    absurd = abs(y - centre) > reach
    weights.write(absurd.choose(0.0, weights))
    return absurd.choose()


@summed(0)
def _mean_of_three(first: Span, second: Span, third: Span, out: Span) -> None:
    out.write((first + second + third) * (1 / 3))


@summed(0)
def _move_season(cycles: Span, slow: Span, season: Span, adjusted: Span) -> None:
    adjusted.write(adjusted - season.write(cycles - slow))


@summed(1)
def _bisquare(y: Span, adjusted: Span, trend: Span, weights: Span, cutoff: Lanes) -> Lanes:
    # In an exact fit the residuals are rounding, which says nothing about outliers.
    residual, reach = abs(adjusted - trend), (_ROUNDING * abs(y)).at_least(cutoff)
    height = (residual <= 0.999 * reach).choose(1 - (residual / reach).squared())
    return (weights.write((residual <= 0.001 * reach).choose(1.0, height.squared())) - weights).squared()
