"""Robust estimates of the level and the noise about each point, for many series end to end."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.hampel import NORMAL_MAD, Windows, rolling_median
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.selection import median, select

_OUTLYING_STEPS = 3.0
_STEP_WINDOW = 25
_SLOPE_NOISE = 0.3  # in steps: about twice the error of a median step
_TIE = 1e-9  # steps this nearly equal differ by rounding alone
_SCALE_WINDOW = 30
_CLIP = 4.0  # in median residuals: 2.7 deviations of a normal
_NORMAL_CLIPPED_MEAN = 0.7957
_SCALE_ERRORS = 2.5
_BEND_POINTS = 60
_NOISE_BEND = 1.5  # in steps: noise alone has a median bend of 1.17
_MISS_PER_BEND = 0.25  # the error, per bend, at which the ends of waves are flagged no more than their middles


class Screened(NamedTuple):
    level: Floats
    step_size: Floats
    """The deviation of an ordinary step from the local slope."""
    tied: NDArray[np.bool_]
    """Where most steps are equal, so that `step_size` comes from the few others in the series."""
    outlying: NDArray[np.bool_]


def screen(
    values: Floats, edges: Integers, *, window: int = 5, sloped: bool = False, least_step: Floats | float = 0.0
) -> Screened:
    """A running median, which marks as outlying a burst of up to `window` values but not a level shift.

    It is taken about the local slope: on a steep trend a plain one is the value itself, and shows no noise.
    `sloped` also follows the last few values at each end, and so may take a burst there for a trend.
    """
    steps, trend, tied = _steps(values, edges), np.empty(len(values)), np.empty(len(values), np.bool_)
    slope, step_size = rolling_median(steps, edges, _STEP_WINDOW, sloped=False)
    step_size /= NORMAL_MAD
    _follow(steps, slope, edges, step_size, trend, tied)
    level = rolling_median(np.subtract(values, trend, out=steps), edges, window, sloped=sloped, with_mad=False)[0]
    level += trend
    if isinstance(least_step, np.ndarray) or least_step:
        np.maximum(step_size, least_step, out=step_size)
    gaps = np.abs(np.subtract(values, level, out=steps), out=steps)
    return Screened(level, step_size, tied, gaps > np.multiply(step_size, _OUTLYING_STEPS, out=trend))


def steady_scale(residuals: Floats, edges: Integers) -> Floats:
    """The standard deviation of the residuals: that of the whole series, unless those nearby clearly differ."""
    windows = Windows(residuals, edges, _SCALE_WINDOW, sloped=False)
    sizes = windows.stream[: windows.stops[-1] if len(residuals) else 0]
    np.abs(sizes, out=sizes)
    scales = windows.slide(with_mad=False)[0]
    _shrunk_means(windows.stream, windows.halves, windows.stops, scales)
    return windows.spread(scales, windows.stream)


@kernel
def widen_ends(scale: Floats, values: Floats, step_size: Floats, edges: Integers, window: int) -> None:
    """Add how far a line carried through the first or last `window` values may stray, by how the series bends there.

    A bend is the second difference over `window` values. Their median ignores a spike or a burst at the end.
    """
    rows, bends = np.empty(max(4 * window, _BEND_POINTS + 2 * window), np.int64), np.empty(_BEND_POINTS)
    for end in range(2 * len(edges) - 2):
        start, stop, n = edges[end // 2], edges[end // 2 + 1], 0
        row, inwards = (stop - 1, -1) if end % 2 else (start, 1)
        while start <= row < stop and n < len(rows):
            rows[np.uint64(n)] = row
            row, n = row + inwards, n + (not math.isnan(values[np.uint64(row)]))
        half = min(window, n // 4)
        count = min(_BEND_POINTS, n - 2 * half) if half > 1 else 0
        for at in range(count):
            before, after = values[np.uint64(rows[at])], values[np.uint64(rows[np.uint64(at + 2 * half)])]
            before, after = (after, before) if end % 2 else (before, after)
            bends[at] = abs(before - 2 * values[np.uint64(rows[np.uint64(at + half)])] + after)
        bend, noise = median(bends[:count]), _NOISE_BEND * step_size[rows[0]] if count else 0.0
        for at in range(half if bend > noise else 0):
            if scale[rows[at]] > 0:
                error = _MISS_PER_BEND * math.sqrt(bend - noise) * math.sqrt(bend + noise)
                scale[rows[at]] = math.hypot(scale[rows[at]], error * (1 - at / half) ** 2)


@kernel
def _steps(values: Floats, edges: Integers) -> Floats:
    """The change per row since the last observed value."""
    steps = np.empty(len(values))
    for series in range(len(edges) - 1):
        start, stop, last = edges[series], edges[series + 1], -1
        whole = not _differ(steps, start + 1, values, start + 1, values, start, stop - start - 1)
        for row in range(start, min(start + 1, stop) if whole else stop):
            steps[row] = (values[row] - values[last]) / (row - last) if last >= 0 else np.nan
            last = last if math.isnan(values[row]) else row
    return steps


@summed(1)
def _differ(steps: Span, later: Span, earlier: Span) -> Lanes:
    """Counts the steps at a hole."""
    return (abs(steps.write(later - earlier)) >= 0).choose(0.0, 1.0)


@kernel
def _follow(
    steps: Floats, slope: Floats, edges: Integers, step_size: Floats, trend: Floats, tied: NDArray[np.bool_]
) -> None:
    """At every row, the running sum of the significant slopes; and where steps are tied, another size for them."""
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        total, rate, size, tied_size, is_tied = 0.0, 0.0, 0.0, -1.0, False
        for after in range(stop, start, -1):  # backwards, since a step describes the rows before it
            row = np.uint64(after - 1)
            trend[row] = total
            if not math.isnan(slope[row]):
                rate, size = slope[row], step_size[row]
                is_tied = size <= _TIE * abs(rate)
                if is_tied:
                    if tied_size < 0:
                        tied_size = _tied_step_size(steps[start:stop], slope[start:stop])
                    size = max(tied_size, 100 * _TIE * abs(rate))
            step_size[row], tied[row] = size, is_tied
            if abs(rate) > _SLOPE_NOISE * size:
                total -= rate - (_SLOPE_NOISE * size) ** 2 / rate


@kernel
def _tied_step_size(steps: Floats, slope: Floats) -> float:
    """Where most steps are equal their MAD is 0: take a small one of the others, times their share."""
    sizes, n, observed = np.empty(len(steps)), 0, 0
    for row in range(len(steps)):
        sizes[n] = abs(steps[row] - slope[row])
        observed += not np.isnan(sizes[n])
        n += sizes[n] > _TIE * abs(slope[row])
    return float(select(sizes[:n], n // 4) * n / observed) if n else 0.0


@kernel
def _shrunk_means(sizes: Floats, halves: Integers, stops: Integers, scales: Floats) -> None:
    """From windows' medians to their clipped means, drawn to the geometric mean as far as chance explains the gap."""
    for series in range(len(halves)):
        start, stop, half = stops[series - 1] if series else 0, stops[series], halves[series]
        if not half:
            continue
        width, count = min(2 * _SCALE_WINDOW + 1, stop - start), stop - start - 2 * half
        _clip(sizes, start + half, scales, start, count)
        _clip_at(sizes, start, scales[start], half)
        _clip_at(sizes, stop - half, scales[start + count - 1], half)
        # Windows are summed afresh, from sums of 1, 2, 4... values: a running sum never recovers from a huge stretch.
        full, span = stop - start - width + 1, 1
        _clip_at(scales, start, 0.0, full)  # clears them
        while span <= width:
            if width & span:
                _add(scales, start, sizes, start + (width & (span - 1)), full)
            _add(sizes, start, sizes, start + span, stop - start - 2 * span + 1)
            span *= 2
        logs, positive = 0.0, 0
        for at in range(start, start + full, 4):
            if scales[np.uint64(at)] > 0:
                logs, positive = logs + math.log(scales[np.uint64(at)]), positive + 1
        usual, chance = math.exp(logs / max(positive, 1)), math.exp(_SCALE_ERRORS / math.sqrt(width))
        for at in range(np.uint64(start), np.uint64(start + full)):
            if 0 < usual / chance <= scales[at] <= usual * chance:
                scales[at] = usual
            elif scales[at] > 0:
                log = math.log(scales[at] / usual)
                scales[at] = usual * math.exp(log * (1 - (_SCALE_ERRORS**2 / width / log**2) ** 2))
        _as_deviation(scales, start, width, full)
        scales[start + count - 1] = scales[start + full - 1]  # a short series of even length has two medians, one mean


@summed(0)
def _clip(sizes: Span, typical: Span) -> None:
    sizes.write(sizes.at_most(typical * _CLIP))


@summed(0)
def _clip_at(sizes: Span, typical: Lanes) -> None:
    sizes.write(sizes.at_most(typical * _CLIP))


@summed(0)
def _add(sums: Span, more: Span) -> None:
    sums.write(sums + more)


@summed(0)
def _as_deviation(sums: Span, width: Lanes) -> None:
    sums.write(sums / (width * _NORMAL_CLIPPED_MEAN))
