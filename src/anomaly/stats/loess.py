"""Loess on a regular grid, as STL uses it: tricube weights, degree 0 or 1, fitted at knots and interpolated.

A smoother is (window, degree, jump, guarded). A hole is NaN with weight 0, and knots with no observation nearby are
bridged. Where every weight in a window is 0, Cleveland's fit is the value itself, which swallows a spike;
a guarded one is the window's median. Inputs are read a vector past their end, where weights must be finite.
`room` holds twice the points of a series, and a vector more.
"""

import math
from typing import TypeAlias, cast

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import marked, sum_of
from anomaly.stats.lanes.runs import counting, load_until, store_until, zeros
from anomaly.stats.lanes.vectors import lane, load, size_of, store, where
from anomaly.stats.selection import median

Strands: TypeAlias = tuple[int, int, int, int]
"""(first, stop, stride, length): the interleaved series that start at `first` to `stop`, each of `length` points."""
# As plain constants, these would have what they are passed to compiled anew.
ZERO, ONE = cast(tuple[int, int], (np.int64(0), np.int64(1)))


@kernel
def smooth(values: Floats, weights: Floats, even: bool, smoother: Integers, out: Floats, room: Floats) -> None:
    """Smooth one series, as long as `out`. If `even`, every weight outside the holes is 1, and `weights` is unread."""
    n, window, jump = len(out), smoother[0], smoother[2]
    width, half, least_variance = min(window, n), window // 2, _least_variance(smoother, n)
    tabulated, previous, origin, knot, unfitted, whole_share = n, ZERO, 0.0, ZERO, False, 0.0
    while previous < n - 1 or not knot:
        left = max(min(knot - half, n - width), 0)
        if left - knot != tabulated:
            tabulated = left - knot
            whole_share = 1 / _tabulate(room, tabulated, width, window)
        if even and tabulated == -half:
            # No slope tilts a symmetric window, so the fit is a weighted mean, until a hole makes that NaN.
            while knot + half + LANES < n:
                wy = zeros()
                for at in range(0, window, LANES):
                    wy = wy + load(room, at, LANES) * load(values, left + at, LANES)
                level = sum_of(wy) * whole_share
                if math.isnan(level):
                    break
                slope = (level - origin) * (1 / jump)
                for step in range(1, jump, LANES):
                    store(out, previous + step, origin + slope * (counting() + step))
                out[np.uint64(knot)] = level
                previous, origin, knot, left = knot, level, knot + jump, left + jump
            if left > n - width:  # the window has met the end
                continue
        w = wx = wxx = wy = wxy = zeros()
        x = counting() + tabulated
        for at in range(0, width, LANES):
            y, weight = load(values, left + at, LANES), load(room, at, LANES)
            weight = where(y > -np.inf, weight, 0.0) if even else weight * load(weights, left + at, LANES)
            y, moment = where(weight > 0.0, y, 0.0), weight * x
            w, wx, wxx, wy, wxy = w + weight, wx + moment, wxx + moment * x, wy + weight * y, wxy + moment * y
            x = x + LANES
        share = 1 / sum_of(w)
        centre, level = sum_of(wx) * share, sum_of(wy) * share
        variance = sum_of(wxx) * share - centre * centre
        if variance > least_variance:
            level -= centre * (sum_of(wxy) * share - centre * level) / variance
        if math.isnan(level + values[knot]):
            serves = False
            for index in _served(knot, jump, n):
                serves |= not math.isnan(values[index])
            if serves and math.isnan(level):
                level = _unweighted(values, (ZERO, ONE, n, left, knot), smoother, room)
            level = level if serves else np.nan
            unfitted |= math.isnan(level)
        slope = (level - origin) / (knot - previous)
        for step in range(1, knot - previous, LANES):  # what overshoots is written again
            store_until(out, previous + step, n, origin + slope * (counting() + step))
        out[knot] = level
        previous, origin, knot = knot, level, max(min(knot + jump, n - 1), 1)
    if unfitted:
        bridge(out, (ZERO, ONE, ONE, n))


@kernel
def smooth_strands(
    values: Floats, weights: Floats, strands: Strands, smoother: Integers, out: Floats, room: Floats
) -> bool:
    """Smooth each strand in a lane, and extend it by a point at both ends. True if one is all holes, and left NaN."""
    (first, stop, stride, n), window, jump = strands, smoother[0], smoother[2]
    width, least_variance = min(window, n), _least_variance(smoother, n)
    knot, previous, tabulated, unfitted = -ONE, -ONE, n + 1, False
    while knot <= n:
        left = max(min(knot - window // 2, n - width), 0)
        if left - knot != tabulated:
            tabulated = left - knot
            _tabulate(room, tabulated, width, window)
        for strand in range(first, stop, LANES):
            count, start = stop - strand, strand + left * stride
            here, before = strand + (knot + 1) * stride, strand + (previous + 1) * stride
            w = wx = wxx = wy = wxy = zeros()
            for index in range(width):
                weight = room[np.uint64(index)] * load(weights, start + index * stride, LANES)
                w, wy = w + weight, wy + weight * where(weight > 0.0, load(values, start + index * stride, LANES), 0.0)
            share = 1.0 / w
            levels = wy * share
            if least_variance < np.inf:
                for index in range(width):
                    x, weight = index + tabulated, room[np.uint64(index)] * load(weights, start + index * stride, LANES)
                    y, moment = where(weight > 0.0, load(values, start + index * stride, LANES), 0.0), weight * x
                    wx, wxx, wxy = wx + moment, wxx + moment * x, wxy + moment * y
                centre = wx * share
                variance = wxx * share - centre * centre
                tilt = centre * (wxy * share - centre * levels) / variance
                levels = levels - where(variance > least_variance, tilt, 0.0)
            doubts = levels + load(values, strand + min(max(knot, 0), n - 1) * stride, LANES)
            if math.isnan(sum_of(where(counting() < count, doubts, 0.0))):
                serves = zeros()
                for index in _served(knot, jump, n):
                    serves = where(load(values, strand + index * stride, LANES) > -np.inf, 1.0, serves)
                levels = where(serves > 0.0, levels, np.nan)
                for at in range(min(count, LANES) if marked(levels == levels) < sum_of(serves) else 0):
                    if lane(serves, at) and math.isnan(lane(levels, at)):
                        level = _unweighted(values, (strand + at, stride, n, left, knot), smoother, room)
                        levels = where(counting() == at, level, levels)
                unfitted |= math.isnan(sum_of(where(counting() < count, levels, 0.0)))
            store_until(out, here, here + count, levels)
            if knot - previous > 1:
                origins = load_until(out, before, before + count)
                slopes = (levels - origins) * (1 / (knot - previous))
                for step in range(1, knot - previous):
                    between = before + step * stride
                    store_until(out, between, between + count, origins + slopes * step)
        previous = knot
        knot = min(knot + jump, n - 1) if 0 <= knot < n - 1 else knot + 1
    return unfitted and bridge(out, (first, stop, stride, n + 2))


@kernel
def bridge(values: Floats, strands: Strands) -> bool:
    """Fill NaN in each strand: straight across gaps, level at the ends. True if one holds nothing else."""
    first, stop, stride, length = strands
    empty = False
    for start in range(first, stop):
        known = -1
        for index in range(length):
            if not math.isnan(values[start + index * stride]):
                if known < 0:
                    for earlier in range(index):
                        values[start + earlier * stride] = values[start + index * stride]
                elif index - known > 1:
                    origin = values[start + known * stride]
                    slope = (values[start + index * stride] - origin) / (index - known)
                    for step in range(1, index - known):
                        values[start + (known + step) * stride] = origin + slope * step
                known = index
        for later in range(known + 1, length):
            values[start + later * stride] = values[start + max(known, 0) * stride]
        empty |= known < 0
    return empty


@inlined
def _least_variance(smoother: Integers, n: int) -> float:
    """Cleveland's floor grows with the series without bound, and so forbids any slope in a long one."""
    floor: float = 0.001 * min(n - 1, 50 * smoother[0])
    return floor * floor if smoother[1] else np.inf


@kernel
def _tabulate(room: Floats, offset: int, width: int, window: int) -> float:
    """Put the tricube weights at the start of `room`, and give their sum. The first is `offset` from the knot."""
    radius = max(-offset, offset + width - 1) + (window - width) // 2
    unit, total = 1 / max(radius, 1), zeros()
    for at in range(0, width, LANES):
        distance = size_of(counting() + (at + offset))
        ratio = distance * unit
        height = 1.0 - ratio * ratio * ratio
        height = where(distance > 0.001 * radius, height * height * height, 1.0)
        height = where((distance > 0.999 * radius) | (counting() > width - 1 - at), 0.0, height)
        store(room, at, height)
        total = total + height
    return float(sum_of(total))


@inlined
def _served(knot: int, jump: int, n: int) -> range:
    """The points that are interpolated from a knot. If all are holes, a line would be a wild guess."""
    nearest = min(max(knot, 0), n - 1)
    return range(max(nearest - jump + 1, 0), min(nearest + jump, n))


@kernel
def _unweighted(values: Floats, place: tuple[int, int, int, int, int], smoother: Integers, room: Floats) -> float:
    """The level at a knot whose window has no weight."""
    strand, stride, n, left, knot = place
    if not smoother[3]:
        return float(values[strand + knot * stride]) if 0 <= knot < n else np.nan
    spare, count = room[n + LANES :], 0
    for index in range(left, left + min(smoother[0], n)):
        spare[count] = values[strand + index * stride]
        count += not math.isnan(spare[count])
    return median(spare[:count])
