"""The largest change in level, variance and distribution from one sliding window to the next."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import Batch, Records
from anomaly.stats.lanes.aligned import line_start
from anomaly.stats.lanes.formulas import fill, first_reaching
from anomaly.stats.lanes.powers import exp2, log2
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed

_GRID = 100
# Rows are padded to whole vectors.
_ROW = 104
_LOG_FLOOR = -(38.0**2) / 2
# Densities are held times 2 to this power, which lifts their floor out of the subnormal numbers.
_LIFT = 432.0
_NARROWEST = 1e-100
_TIE = 1e-10
_LOG_2 = math.log(2)


def measure_shifts(batch: Batch) -> None:
    """After `measure_counts`, which finds the quartile ranges."""
    window = min(batch.period or 10, batch.longest)
    room = np.empty(8 + (3 * window + 4) * _ROW + 2 * batch.longest)
    _shift_moments(batch.scaled, batch.outlines, room, batch.found)
    _shift_densities(batch.scaled, batch.outlines, room, batch.found)


@summed(0)
def _write_moments(totals: Span, squares: Span, origin: Lanes, window: Lanes) -> None:
    count = (totals.place + 1).at_most(window)
    totals.write((count * origin + totals) / count)
    squares.write((squares - totals.squared() / count) / (count - 1))


@largest(1)
def _write_sizes(earlier: Span, later: Span) -> Lanes:
    return earlier.write(abs(later - earlier))


@largest(1)
def _write_rises(earlier: Span, later: Span, unit: Lanes) -> Lanes:
    return earlier.write((later - earlier) * unit)


@kernel
def _shift_moments(x: Floats, outlines: Records, room: Floats, found: Records) -> None:
    for series in outlines:
        out, start, n, window = found[series.row], series.start, series.n, series.window
        origin, total, squares = x[start], 0.0, 0.0
        for t in range(n):
            entering = x[np.uint64(start + t)] - origin
            leaving = x[np.uint64(start + t - window)] - origin if t >= window else 0.0
            total, squares = total + (entering - leaving), squares + (entering - leaving) * (entering + leaving)
            room[np.uint64(t)], room[np.uint64(n + t)] = total, squares
        _write_moments(room, 0, room, n, origin, window, n)
        if n > window:
            # Means of whole numbers round just as they do in R, so those are compared exactly and agree on ties.
            size = _write_sizes(room, 0, room, window, n - window)
            out.shift_level_max = size if series.variance > 0 else 0.0
            out.shift_level_index = 2 - first_reaching(room, 0, 1.0, out.shift_level_max, n - window)
        if n > window + 1:
            out.shift_var_max = size = _write_sizes(room, n, room, n + window, n - window)
            out.shift_var_index = 2 - first_reaching(room, n, 1.0, size - _TIE * size, n - window)


@summed(0)
def _write_bump(out: Span, step: Lanes, centre: Lanes, floor: Lanes) -> None:
    distance = out.place.fused(step, -centre)
    out.write(exp2(distance.fused(-distance, _LIFT).at_least(floor)))


@summed(1)
def _diverge(bump: Span, running: Span, rest: Span, density: Span, log: Span, share: Lanes) -> Lanes:
    """From the `density` of a window ago, and its `log`, to those of this window, which replace them."""
    now = density.write((running.write(running + bump) + rest) * share)
    return (bump.place < _GRID).choose(density * (log - log.write(log2(now))))


@summed(0)
def _add(out: Span, other: Span) -> None:
    out.write(out + other)


@kernel
def _shift_densities(x: Floats, outlines: Records, room: Floats, found: Records) -> None:
    """By the Kullback-Leibler divergence of each window's density from that of the next.

    Densities span hundreds of orders of magnitude, so nothing can be subtracted from a running sum. A window is
    instead the end of the last block of `window` points plus the start of this one. `room` holds three rings of rows.
    """
    for series in outlines:
        out, start, n, window = found[series.row], series.start, series.n, series.window
        if n <= window + 1 or not series.high > series.low:
            continue
        spread = math.sqrt(series.variance)
        if series.quartile_range > 0:
            spread = min(spread, series.quartile_range / 1.34)
        bandwidth = max(0.9 * spread * math.pow(n, -0.2), _NARROWEST)
        # The floor is fixed in the units of the data, as long as those are not absurd.
        floor = _LIFT + (_LOG_FLOOR + min(max(math.log(bandwidth) + series.exponent * _LOG_2, -70.0), 70.0)) / _LOG_2
        # A bump is 2 to minus the square of a distance times `scale`.
        step, scale = (series.high - series.low) / (_GRID - 1), math.sqrt(0.5 / _LOG_2) / bandwidth
        running, ring = line_start(room), window * _ROW
        bumps, densities = running + _ROW, running + 2 * _ROW + ring
        logs, divergences = densities + ring, densities + 2 * ring
        fill(room, running, 0.0, divergences - running)
        row = 0
        for t in range(n):
            bump, density, log, share = bumps + row, densities + row, logs + row, 1 / min(t + 1, window)
            _write_bump(room, bump, step * scale, (x[start + t] - series.low) * scale, floor, _ROW)
            divergence = _diverge(room, bump, room, running, room, bump + _ROW, room, density, room, log, share, _ROW)
            room[divergences + t] = divergence
            row += _ROW
            if row == ring:
                fill(room, running, 0.0, _ROW)
                while row > 0:
                    row -= _ROW
                    _add(room, bumps + row, room, bumps + row + _ROW, _ROW)
        unit, first = step / bandwidth * (_LOG_2 * 2**-_LIFT / math.sqrt(2 * math.pi)), divergences + window
        out.shift_kl_max = rise = _write_rises(room, first, room, first + 1, unit, n - window - 1)
        out.shift_kl_index = 2 - first_reaching(room, first, 1.0, rise - _TIE * abs(rise), n - window - 1)
