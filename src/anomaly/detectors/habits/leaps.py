"""Runs: the values leap from their level, and soon come back to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import passed_by, quantile_of
from anomaly.stats.selection import median_of_three

_REST, RAMP, _SETTLED = 3, 3, 12  # the rows that show a level, that a leap may take, and that show a new level
_BACK, _SHARP = 0.4, 0.6  # of the leap
_USUAL_STEP, _LEAP, _RIM = 0.8, 3.0, 1.5  # the quantile; in such steps, of which each is about 1.8 deviations
_MOST_READINGS, _ABOUT = (0.1, 0.9), 1.5  # quantiles; in ticks
_CLEAR = 6.0  # in mean steps
_DWARFING, _CLIMBING, _FADING = 2.0, 2.5, 5  # in sizes; in the sharpest rise; in lengths of the run


class Runs(NamedTuple):
    starts: Integers
    stops: Integers
    """With their rims."""
    sizes: Floats
    """How far the highest value lies from the level before."""
    plain: NDArray[np.bool_]
    """Whether the leap dwarfs the steps about the run."""


def usual_step(values: Floats, lag: int = RAMP) -> float:
    """A coarse gauge mostly stands still, but its ticks are noise too. A switch has only two readings."""
    steps = np.abs(values[lag:] - values[:-lag])
    if (usual := passed_by(steps, _USUAL_STEP)) or not steps.any():
        return usual
    moves, (low, high) = steps[steps > 0], (quantile_of(values, share) for share in _MOST_READINGS)
    tick = float(moves.min())
    return tick if high - low > _ABOUT * tick and 2 * np.count_nonzero(moves > _ABOUT * tick) < len(moves) else 0.0


def leaps(heights: Floats, step: float, longest: int, least: float | None = None) -> Runs:
    """Those that rise by over `least`, or else far more than the usual `step`. There are no holes."""
    room = len(heights) // _REST + 1
    bounds, sizes, plain = np.empty((2, room), np.int64), np.empty((2, room)), np.empty(room, np.bool_)
    count = _find(heights, _LEAP * step if least is None else least, _RIM * step, longest, bounds, sizes, plain)
    return Runs(bounds[0, :count], bounds[1, :count], sizes[1, :count], plain[:count])


@kernel
def _find(
    heights: Floats, least: float, noise: float, longest: int, bounds: Integers, sizes: Floats, plain: NDArray[np.bool_]
) -> int:
    count, row, n = 0, _REST + 1, len(heights)
    while row < n:
        rest = _middle(heights, row - _REST - 1)
        stop, leap, top = _end(heights, row, rest, least, longest) if heights[row] - rest > least else (0, 0.0, 0.0)
        if stop:
            stop = _past_the_rim(heights, stop, row + min(_FADING * (stop - row), longest), rest, noise, top)
            bounds[0, count], bounds[1, count] = row - (heights[row - 1] - rest > noise), stop
            sizes[0, count], sizes[1, count] = leap, top
            count, row = count + 1, stop + _REST
        row += 1
    for run in range(count):
        early, late = bounds[1, run - 1] if run else 0, bounds[0, run + 1] if run + 1 < count else n
        plain[run] = _stands_alone(heights, early, bounds[0, run] - 1, min(bounds[1, run], n - 1), late, sizes[0, run])
    return count


@inlined
def _stands_alone(heights: Floats, early: int, before: int, after: int, late: int, leap: float) -> bool:
    """Whether both sides are calm, and one stays low for a while. The time between two outages is no run.

    The rows from `early` to `before`, and from `after` until `late`, are in no run.
    """
    back = after
    while back + 1 < min(late, after + _REST + 1) and heights[back] < heights[before] - _BACK * leap:
        back += 1  # a restart may follow at once
    for first, last in ((max(early, before + 1 - _SETTLED), before), (back, min(late, back + _SETTLED) - 1)):
        walked = 0.0
        for row in range(first, last):
            walked += abs(heights[row + 1] - heights[row])
        if _CLEAR * walked > leap * (last - first):
            return False
    half = (after - before - 1) // 2
    earlier, later = heights[max(before - half, 0)], heights[min(after + half, len(heights) - 1)]
    return bool(min(earlier - heights[before], later - heights[after]) < _SHARP * leap)


@inlined
def _end(heights: Floats, start: int, rest: float, least: float, longest: int) -> tuple[int, float, float]:
    """With the run's first leap and its size. The end is 0 if it lasts or climbs on, or is a swell ahead of a leap."""
    leap = top = sharpest = heights[start] - rest
    last = len(heights) - 1
    for row in range(start + 1, min(start + longest, last) + 1):
        high = max(heights[row], heights[min(row + 1, last)], heights[min(row + 2, last)]) - rest
        earlier = heights[max(row - RAMP, start)] - rest
        if high < _BACK * leap:
            return row, leap, top
        if earlier - high > _SHARP * leap:  # the level may have risen meanwhile
            for later in range(row, min(row + _SETTLED, last)):
                high = max(high, heights[later] - rest)
            if _SHARP * leap < earlier - high < leap / _SHARP and heights[row - 1] - rest - high > _BACK * leap:
                return row, leap, top
        rise = heights[row] - rest - earlier
        if row - start >= RAMP and rise > _DWARFING * top and top < _DWARFING * least:
            return 0, leap, top
        top = max(top, heights[row] - rest)
        leap = top if row - start < RAMP else leap
        sharpest = max(sharpest, leap, rise)
        if top > _CLIMBING * sharpest:
            return 0, leap, top
    return (last + 1) * (start + longest > last), leap, top


@inlined
def _past_the_rim(heights: Floats, stop: int, latest: int, rest: float, noise: float, top: float) -> int:
    """A run that fades goes on until it is at `rest`, if that is by the `latest` row. Any goes on while it falls."""
    if stop < len(heights) and heights[stop - 1] - heights[stop] < _BACK * top:
        for row in range(stop, min(latest, len(heights) - _REST)):
            if _middle(heights, row) < rest + noise / 2:
                stop = row
                break
    while stop + 2 * _REST <= len(heights) and heights[stop] - max(_middle(heights, stop + _REST), rest) > noise:
        stop += 1
    return stop


@inlined
def _middle(heights: Floats, first: int) -> float:
    return median_of_three(heights[first], heights[first + 1], heights[first + 2])
