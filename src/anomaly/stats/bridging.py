"""Closes series into rings with no holes and no seam, which is what a Fourier transform takes them for."""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.formulas import copy, fill, known
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.means import phase_means, repeat_cycle

_LARGEST_ORDER = 24
_FEWEST_CYCLES = 5
_REFITS = 3


@kernel
def bridge_ring(values: Floats, periods: Integers, baseline: Floats, ring: Floats, room: Floats) -> float:
    """Split `values` into a `baseline` (a line and a season) and the rest, which starts the longer `ring`.

    Forecasts fill its holes and the join. Gives the unit of the ring. At least one value is known,
    and `room` has four rows, each twice as long as the ring.
    """
    n, first, period = len(values), 0, int(np.int64(1))
    for candidate in periods:
        if candidate * _FEWEST_CYCLES <= n:
            period = candidate
    while np.isnan(values[first]):
        first += 1
    unit = _fit_baseline(values, values[first], period, baseline, ring, room)
    holes = _rescale(ring, 0, unit or 1.0, n)
    # Each gap runs from one known value to the next. The last goes round, through the join.
    gaps, count, last = np.empty((int(holes) + 1, 2), np.int64), 0, first if holes else n - 1
    for row in range(last + 1, n):
        if not np.isnan(values[row]):
            if row > last + 1:
                gaps[count, 0], gaps[count, 1], count = last, row, count + 1
            last = row
    gaps[count, 0], gaps[count, 1] = last, len(ring) + first
    # The first fill repeats the nearest values. Each better one then gives a better model.
    weights = np.empty(_LARGEST_ORDER)
    for refit in range(-1 if holes else _REFITS - 1, _REFITS):
        order, weights[0] = 1 if refit < 0 else min(_LARGEST_ORDER, n // 4), 1.0
        if refit >= 0:
            _autoregression(ring[:n], weights[:order], room[0], room[1])
        for gap in range(count + 1):
            _fill_gap(ring, gaps[gap, 0], gaps[gap, 1], weights[:order], room[0], room[1])
    return unit


@kernel
def _fit_baseline(values: Floats, origin: float, period: int, baseline: Floats, rest: Floats, room: Floats) -> float:
    """Least squares: one slope, and a level for each phase. Gives the size of the largest `rest`."""
    n, levels, times, counts, places = len(values), room[0], room[1], room[2], room[3]
    _locate(values, 0, rest, 0, places, 0, origin, n)
    phase_means(rest[:n], period, levels, counts)
    phase_means(places[:n], period, times, counts)
    for phase in range(1, period):
        if not counts[phase]:  # a phase never seen takes the level of the last that was
            times[phase], levels[phase] = times[phase - 1], levels[phase - 1]
    repeat_cycle(levels, period, n)
    repeat_cycle(times, period, n)
    products, squares = _slope_sums(rest, 0, levels, 0, times, 0, n)
    slope = products / squares if squares else 0.0
    return float(_part(values, 0, levels, 0, times, 0, baseline, 0, rest, 0, origin, slope, n))


@kernel
def _autoregression(values: Floats, weights: Floats, forward: Floats, backward: Floats) -> None:
    """The weights of the lags from 1 by Burg's method, whose forecasts cannot explode."""
    n, reflection = len(values), 0.0
    copy(values, 0, forward, 0, n)
    copy(values, 0, backward, 0, n)
    fill(weights, 0, 0.0, len(weights))
    for lag in range(len(weights)):
        products, squares = _lattice(forward, 0, forward, 1, backward, 0, backward, 1, -reflection, n - lag - 1)
        if squares < 1e-20:
            break
        weights[lag] = reflection = 2 * products / squares
        for low in range((lag + 1) // 2):
            near, far = weights[low], weights[lag - 1 - low]
            weights[low], weights[lag - 1 - low] = near - reflection * far, far - reflection * near


@kernel
def _fill_gap(ring: Floats, start: int, stop: int, weights: Floats, left: Floats, right: Floats) -> None:
    """Between two places, fade the forecast from the left into the one from the right."""
    width, order, gap = len(ring), len(weights), stop - start - 1
    for lag in range(order):  # a negative index goes round too
        left[order - 1 - lag] = ring[start - lag]
        right[order - 1 - lag] = ring[stop + lag - width]
    for step in range(order, order + gap):
        from_left = from_right = 0.0
        for lag in range(order - 1, -1, -1):
            weight, earlier = weights[np.uint64(lag)], np.uint64(step - 1 - lag)
            from_left, from_right = from_left + weight * left[earlier], from_right + weight * right[earlier]
        left[step], right[step] = from_left, from_right
    for step in range(gap):
        share = (step + 1) / (gap + 1)
        share = share * share * (3 - 2 * share)
        from_left, from_right = left[order + step], right[order + gap - 1 - step]
        ring[start + 1 + step - width] = from_left + share * (from_right - from_left)


@summed(0)
def _locate(values: Span, moved: Span, places: Span, origin: Lanes) -> None:
    moved.write(values - origin)
    places.write(known(values).choose(values.place, values))


@summed(2)
def _slope_sums(values: Span, levels: Span, times: Span) -> tuple[Lanes, ...]:
    ticks = values.place - times
    return known(values).choose(ticks * (values - levels)), known(values).choose(ticks.squared())


@largest(1)
def _part(values: Span, levels: Span, times: Span, baseline: Span, rest: Span, origin: Lanes, slope: Lanes) -> Lanes:
    return abs(rest.write(values - baseline.write(origin + (levels + slope * (values.place - times)))))


@summed(1)
def _rescale(values: Span, unit: Lanes) -> Lanes:
    """Gives the number of holes."""
    return known(values.write(values / unit)).choose(0.0, 1.0)


@summed(2)
def _lattice(ahead: Span, next_ahead: Span, behind: Span, next_behind: Span, turn: Lanes) -> tuple[Lanes, ...]:
    """The errors of one more lag, with those ahead moved up so that pairs stay in line; and their sums."""
    forward, backward = ahead.write(next_behind.fused(turn, next_ahead)), behind.write(ahead.fused(turn, behind))
    return forward * backward, forward.fused(forward, backward.squared())
