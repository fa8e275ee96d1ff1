"""What each point's neighbours expect of it: a level and slope, Kalman-filtered up to it from either side."""

from typing import cast

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.vectors import filled, greater, lane, lesser, load, root, size_of, store, where

# How far the level and the slope wander in a step, as variances over that of the noise. Widest window first.
_WANDER = np.array(
    [(1e-5, 1e-9), (1e-2, 1e-7), (0.1, 1e-6), (0.7, 1e-5), (10.0, 1e-4)]
    + [(0.0, slope) for slope in (1e-5, 3e-4, 1e-2, 0.2, 3.0, 100.0)]
)
_LANES = 16
_LANE_NUMBERS = np.arange(_LANES, dtype=np.float64)
_WANDER_BY_LANE = np.ascontiguousarray(np.resize(_WANDER, (_LANES, 2)).T)
_UNKNOWN, _KNOWN = 1e9, 1e8  # the variance of a slope not yet seen, and a bound that tells it apart
_JUMP = 5.0
_DISAGREEMENT = 4.0
_LARGEST_ERROR = 4.0
_NARROW_PENALTY = 4.0
_TRIAL_ROWS, _TRIALS = 2_000, 10
_FIRST = cast(int, np.int64(0))  # a plain 0 would have the filter compiled twice


@kernel
def expect_from_neighbours(
    values: Floats, trusted: Floats, step_size: Floats, edges: Integers
) -> tuple[Floats, Floats]:
    """The expectation of each value from the other `trusted` ones, and how wide its error is.

    `trusted` is NaN at holes and outliers. `step_size` is the deviation of an ordinary step. The width is in a
    unit of the series' own, and is greater at its ends and beside its holes. Across a level shift the two sides
    disagree, and a value is held to the side that it is nearer. Both results are NaN without two trusted neighbours.
    """
    expected, width, sums = np.empty(len(values)), np.empty(len(values)), np.empty(3 * _LANES)
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        points, steps = trusted[start:stop], step_size[start:stop]
        before, after = np.empty((stop - start, 5)), np.empty((stop - start, 5))
        wander, noise = _choose_wander(points, steps, sums, before[:0])
        _filter(points, steps, wander, noise, sums, before, after)
        for row in range(stop - start):
            value, expected[start + row], width[start + row] = values[start + row], np.nan, np.nan
            if np.isnan(value):
                continue
            level, variance = _join(before, after, row)
            left, right = before[row, 0], after[row, 0]
            if abs(left - right) > _DISAGREEMENT * noise * steps[row] * np.sqrt(before[row, 2] + after[row, 2]):
                if before[row, 2] < _KNOWN and abs(value - left) < abs(value - level):
                    level, variance = left, before[row, 2]
                if after[row, 2] < _KNOWN and abs(value - right) < abs(value - level):
                    level, variance = right, after[row, 2]
            if variance < _KNOWN:
                expected[start + row], width[start + row] = level, np.sqrt(1 + max(variance, 0.0))
    return expected, width


@inlined
def _choose_wander(points: Floats, steps: Floats, sums: Floats, no_states: Floats) -> tuple[int, float]:
    """The row of `_WANDER` that predicts best, and the noise that it implies, in steps."""
    for at in range(len(sums)):
        sums[at] = 0.0
    least, best, noise = np.inf, _FIRST, 1.0
    for first in range(0, len(points), max(_TRIAL_ROWS, len(points) // _TRIALS)):
        stop = first + _TRIAL_ROWS
        _filter(points[first:stop], steps[first:stop], best, noise, sums, no_states, no_states)
    for wander in range(len(_WANDER)):
        errors, scaled, count = sums[wander], sums[_LANES + wander], sums[2 * _LANES + wander]
        loss = errors * (1 + _NARROW_PENALTY * (wander > 0) / max(count, 1.0))
        if count and loss < least:
            least, best, noise = loss, wander, np.sqrt(np.pi / 2) * scaled / count
    return best, noise


@kernel
def _filter(
    points: Floats, steps: Floats, wander: int, noise: float, sums: Floats, before: Floats, after: Floats
) -> None:
    """Write the state before each point is seen: level, slope, level variance, covariance, slope variance.

    Lane 0 runs forwards into `before`, and lane 1 backwards into `after`. If those are empty this is a trial:
    each lane tries a wander of its own, and adds to `sums` its squared errors, its scaled ones and their count.
    """
    trial = len(before) == 0
    level_wander, slope_wander = load(_WANDER_BY_LANE, 0, _LANES), load(_WANDER_BY_LANE, _LANES, _LANES)
    if not trial:
        level_wander, slope_wander = filled(level_wander, _WANDER[wander, 0]), filled(slope_wander, _WANDER[wander, 1])
    backwards = load(_LANE_NUMBERS, 0, _LANES) == (-1.0 if trial else 1.0)
    errors, scaled, count = load(sums, 0, _LANES), load(sums, _LANES, _LANES), load(sums, 2 * _LANES, _LANES)
    level, variance, slope_variance = filled(errors, np.nan), filled(errors, np.inf), filled(errors, _UNKNOWN)
    slope = covariance = jumped = filled(errors, 0.0)
    for row in range(len(points)):
        back = np.uint64(len(points) - 1 - row)
        point, step = where(backwards, points[back], points[row]), where(backwards, steps[back], steps[row])
        level = level + slope
        variance = variance + (2.0 * covariance + slope_variance + level_wander + slope_wander / 3.0)
        covariance = covariance + (slope_variance + slope_wander / 2.0)
        slope_variance = slope_variance + slope_wander
        error, known, widened = point - level, variance < _KNOWN, 1.0 + variance
        if trial:
            size = size_of(error) / step
            counted = (size < np.inf) & known
            size = where(counted, lesser(size, _LARGEST_ERROR), 0.0)
            errors, count = errors + size * size, count + where(counted, 1.0, 0.0)
            scaled = scaled + where(counted, size / root(widened), 0.0)
        else:
            for at, state in enumerate((level, slope, variance, covariance, slope_variance)):
                before[row, at], after[back, at] = lane(state, 0), lane(state, 1)
        seen, started, reach = point == point, level == level, _JUMP * step
        jump = error * error > reach * reach * greater(noise * noise * widened, 1.0)
        # One jump moves the level. A second straight after says that the slope is wrong too.
        restart = seen & (where(started, 0.0, 1.0) > 0.0) | jump & known
        lost, share = restart & (jumped > 0.0), 1.0 / widened
        narrowed = greater(slope_variance - covariance * covariance * share, 0.0)
        slope_variance = where(restart, where(lost, _UNKNOWN, slope_variance), where(seen, narrowed, slope_variance))
        variance = where(restart, 1.0, where(seen, variance * share, variance))
        covariance = where(restart, 0.0, where(seen, covariance * share, covariance))
        level = where(restart, point, where(seen, level + variance * error, level))
        slope = where(restart, where(lost, 0.0, slope), where(seen, slope + covariance * error, slope))
        jumped = where(jump & known, 1.0, where(seen, 0.0, jumped))
    store(sums, 0, errors)
    store(sums, _LANES, scaled)
    store(sums, 2 * _LANES, count)


@inlined
def _join(before: Floats, after: Floats, row: int) -> tuple[float, float]:
    """The level that both sides imply, and its variance. The slope of `after` runs the other way."""
    if np.isnan(before[row, 0]):
        return after[row, 0], after[row, 2]
    if np.isnan(after[row, 0]):
        return before[row, 0], before[row, 2]
    variance, covariance = before[row, 2], before[row, 3]
    levels, mixed, slopes = variance + after[row, 2], covariance - after[row, 3], before[row, 4] + after[row, 4]
    determinant = levels * slopes - mixed * mixed
    by_level = (variance * slopes - covariance * mixed) / determinant
    by_slope = (covariance * levels - variance * mixed) / determinant
    shift = by_level * (after[row, 0] - before[row, 0]) - by_slope * (after[row, 1] + before[row, 1])
    return before[row, 0] + shift, variance - by_level * variance - by_slope * covariance
