"""What each point's neighbours expect of it: a level and slope, Kalman-filtered up to it from either side."""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers

# How far the level and the slope wander in a step, as variances over that of the noise. Widest window first.
_WANDER = np.array(
    [(1e-5, 1e-9), (1e-2, 1e-7), (0.1, 1e-6), (0.7, 1e-5), (10.0, 1e-4)]
    + [(0.0, slope) for slope in (1e-5, 3e-4, 1e-2, 0.2, 3.0, 100.0)]
)
_UNKNOWN, _KNOWN = 1e9, 1e8  # the variance of a slope not yet seen, and a bound that tells it apart
_JUMP = 5.0
_DISAGREEMENT = 4.0
_LARGEST_ERROR = 4.0
_NARROW_PENALTY = 4.0
_TRIAL_ROWS, _TRIALS = 2_000, 10


@kernel
def expect_from_neighbours(
    values: Floats, trusted: Floats, step_size: Floats, edges: Integers
) -> tuple[Floats, Floats]:
    """The expectation of each value from the other `trusted` ones, and how wide its error is.

    `trusted` is NaN at holes and outliers. `step_size` is the deviation of an ordinary step. The width is in a
    unit of the series' own, and is greater at its ends and beside its holes. Across a level shift the two sides
    disagree, and a value is held to the side that it is nearer. Both results are NaN without two trusted neighbours.
    """
    expected, width = np.full(len(values), np.nan), np.full(len(values), np.nan)
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        points, steps = trusted[start:stop], step_size[start:stop]
        before, after = np.empty((stop - start, 5)), np.empty((stop - start, 5))
        wander, noise = _choose_wander(points, steps, before)
        _filter(points, steps, wander, noise, False, before)
        _filter(points, steps, wander, noise, True, after)
        for row in range(stop - start):
            value = values[start + row]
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
def _choose_wander(points: Floats, steps: Floats, states: Floats) -> tuple[int, float]:
    """The row of `_WANDER` that predicts best, and the noise that it implies, in steps."""
    n = len(points)
    least, best, noise = np.inf, 0, 1.0
    for wander in range(len(_WANDER)):
        errors, scaled, count = 0.0, 0.0, 0
        for first in range(0, n, max(_TRIAL_ROWS, n // _TRIALS)):
            stop = min(first + _TRIAL_ROWS, n)
            _filter(points[first:stop], steps[first:stop], wander, 1.0, False, states)
            for row in range(first, stop):
                error, variance = abs(points[row] - states[row - first, 0]) / steps[row], states[row - first, 2]
                if error < np.inf and variance < _KNOWN:
                    error = min(error, _LARGEST_ERROR)
                    errors, scaled, count = errors + error**2, scaled + error / np.sqrt(1 + variance), count + 1
        loss = errors * (1 + _NARROW_PENALTY * (wander > 0) / max(count, 1))
        if count and loss < least:
            least, best, noise = loss, wander, np.sqrt(np.pi / 2) * scaled / count
    return best, noise


@kernel
def _filter(points: Floats, steps: Floats, wander: int, noise: float, backwards: bool, states: Floats) -> None:
    """Write the state before each point is seen: level, slope, level variance, covariance, slope variance."""
    level_wander, slope_wander = _WANDER[wander, 0], _WANDER[wander, 1]
    level, slope, variance, covariance, slope_variance = np.nan, 0.0, np.inf, 0.0, _UNKNOWN
    jumped = False
    for index in range(len(points)):
        row = len(points) - 1 - index if backwards else index
        level += slope
        variance += 2 * covariance + slope_variance + level_wander + slope_wander / 3
        covariance += slope_variance + slope_wander / 2
        slope_variance += slope_wander
        states[row, 0], states[row, 1], states[row, 2] = level, slope, variance
        states[row, 3], states[row, 4] = covariance, slope_variance
        if np.isnan(points[row]):
            continue
        error = points[row] - level
        jump = error**2 > (_JUMP * steps[row]) ** 2 * max(noise**2 * (1 + variance), 1.0)
        if np.isnan(level) or (jump and variance < _KNOWN):
            # One jump moves the level. A second straight after says that the slope is wrong too.
            if jumped:
                slope, slope_variance = 0.0, _UNKNOWN
            level, variance, covariance, jumped = points[row], 1.0, 0.0, jump
            continue
        jumped = False
        share = 1 / (1 + variance)
        slope_variance = max(slope_variance - covariance * covariance * share, 0.0)
        variance, covariance = variance * share, covariance * share
        level, slope = level + variance * error, slope + covariance * error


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
