"""The Hampel filter: each point against the median of its window, in units of that window's own MAD."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anomaly.detectors.arrays import training_matrix
from anomaly.errors import InputError
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.lanes.aligned import line_start
from anomaly.stats.lanes.folds import marked
from anomaly.stats.lanes.formulas import copy, fill
from anomaly.stats.lanes.runs import load_until, pack
from anomaly.stats.lanes.tables import transpose
from anomaly.stats.lanes.vectors import filled, greater, lesser, load, store, where
from anomaly.stats.settings import non_negative, whole

NORMAL_MAD = 0.6744898
"""The median absolute deviation of a standard normal, to the digits that the published filter uses."""

_FEWEST_POINTS = 3
_SLOPE_POINTS = 32
_LANES = 8
_TILE = _LANES * _LANES


class Hampel(NamedTuple):
    """One entry per value. `median` and `mad` are NaN, and `anomaly` is False, where a value cannot be judged."""

    median: Floats
    mad: Floats
    anomaly: NDArray[np.bool_]


def hampel(values: ArrayLike, window: int = 7, k: float = 3.0) -> Hampel:
    """Flag the values that are over `k` robust deviations from the median of `window` values on each side.

    NaN is skipped. The first and last values are judged too. The rule is not calibrated: it flags about 2% of
    Gaussian noise, and any departure from a window that is mostly one value.

    >>> hampel([5, 6, 4, 5, 7, 6, 4, 5, 30], window=3).anomaly.nonzero()[0].tolist()
    [8]
    """
    non_negative().check("k", k)
    whole(1).check("window (a half-width)", window)
    rows, _ = training_matrix(values)
    if rows.shape[1] != 1:
        raise InputError(f"hampel takes one series; got {rows.shape[1]} columns")
    series = np.asarray(rows[:, 0], dtype=float)
    median, mad = rolling_median(series, np.array([0, len(series)]), window)
    with np.errstate(over="ignore"):
        distance = series - median
        return Hampel(median, mad, np.abs(distance, out=distance) > k / NORMAL_MAD * mad)


def rolling_median(
    values: Floats, edges: Integers, window: int, *, sloped: bool = True, with_mad: bool = True
) -> tuple[Floats, Floats]:
    """The median and MAD of each value with the `window` observed values on each side of it.

    Series i is `values[edges[i]:edges[i + 1]]`, finite or NaN. The window shrinks to fit a short series. Near an end
    it is the nearest full window, whose far points are carried round to the missing side along their trend, if
    `sloped`. Holes, and series of under three values, get NaN. The MAD is empty unless `with_mad`.
    """
    windows = Windows(values, edges, window, sloped)
    found = windows.slide(with_mad)
    return windows.spread(found[0], windows.stream), windows.spread(found[1]) if with_mad else np.empty(0)


class Windows:
    """The observed values end to end in `stream`, where series i `stops[i]`, and has windows of these `halves`."""

    def __init__(self, values: Floats, edges: Integers, window: int, sloped: bool) -> None:
        self._given = for_kernels(values), for_kernels(edges, np.int64), int(sloped)
        window, n = min(int(window), len(values)), len(values)
        self.stream = np.empty(n + sloped * min(n, 2 * window * len(edges)) + 2 * _TILE)
        self.halves, self.stops = np.empty(len(edges) - 1, np.int64), np.empty(len(edges) - 1, np.int64)
        _line_up(*self._given, window, self.stream, self.halves, self.stops)
        for half in set(self.halves.tolist()) - {0} if sloped else ():
            ends, stride = (
                (self.stream, self.stops, (self.halves == half).nonzero()[0], half),
                1 + 2 * half // _SLOPE_POINTS,
            )
            points = 2 * half // stride + 1
            slopes = _end_slopes(*ends, points, stride)[:-_LANES].reshape(-1, points * (points - 1) // 2)
            slopes.sort()
            _carry_round(*ends, points, slopes)

    def slide(self, with_mad: bool) -> Floats:
        """A row of medians, and perhaps one of MADs. Each is at the place of its window's first value."""
        found = np.empty((1 + with_mad, len(self.stream)))
        _slide(self.stream, self.halves, self.stops, found)
        return found

    def spread(self, slid: Floats, room: Floats | None = None) -> Floats:
        """Give each observed value the result of its window, or of the nearest full one."""
        n = len(self._given[0])
        spread = np.empty(n) if room is None else room[:n]
        _spread(*self._given, self.halves, self.stops, slid, spread)
        return spread


@kernel
def _line_up(
    values: Floats, edges: Integers, sloped: int, window: int, stream: Floats, halves: Integers, stops: Integers
) -> None:
    """Lay the observed values end to end in `stream`. If `sloped`, leave half a window free at both ends of each."""
    stop = 0
    for series in range(len(halves)):
        first, last, n = edges[series], edges[series + 1], 0
        for row in range(first, last, _LANES):
            n += marked(load_until(values, row, last) > -np.inf)
        half = min(window, (n - 1) // 2) if n >= _FEWEST_POINTS else 0
        stop += sloped * half
        for row in range(first, last if half else first, _LANES):
            some = load_until(values, row, last)
            pack(stream, stop, some, some > -np.inf)
            stop += marked(some > -np.inf)
        stop += sloped * half
        halves[series], stops[series] = half, stop


@kernel
def _end_slopes(stream: Floats, stops: Integers, alike: Integers, half: int, n: int, stride: int) -> Floats:
    """For each end of these series in turn, the slopes between all pairs of `n` points of its window."""
    count = n * (n - 1) // 2
    points, slopes = np.empty(n + _LANES), np.empty(2 * len(alike) * count + _LANES)
    for end in range(2 * len(alike)):
        first, held = _end_window(stops, alike[end // 2], half, end % 2), end * count
        for at in range(n + _LANES):
            points[at] = stream[np.uint64(first + at * stride)] if at < n else 0.0
        for lag in range(1, n):
            for at in range(0, n - lag, _LANES):
                store(slopes, held + at, (load(points, at + lag, _LANES) - load(points, at, _LANES)) / (lag * stride))
            held += n - lag
    return slopes


@kernel
def _carry_round(stream: Floats, stops: Integers, alike: Integers, half: int, n: int, slopes: Floats) -> None:
    """Fill the free places with the far points, moved along their Theil-Sen slope as far as noise cannot explain it."""
    count, width = slopes.shape[1], 2 * half + 1
    # One standard error, by Sen's interval, whose ranks come from the variance of Kendall's statistic.
    rank = max(int(count - math.sqrt(n * (n - 1) * (2 * n + 5) / 18)) // 2, 0)
    for end in range(len(slopes)):
        slope = slopes[end, count // 2] if count % 2 else slopes[end, count // 2 - 1] / 2 + slopes[end, count // 2] / 2
        error, way = (slopes[end, count - 1 - rank] - slopes[end, rank]) / 2, end % 2 * 2 - 1
        rise = width * (slope * (1 - (error / slope) ** 2)) if error < abs(slope) < np.inf else 0.0
        free = _end_window(stops, alike[end // 2], half, end % 2) + (width if way > 0 else -half)
        for at in range(free, free + half):
            stream[at] = stream[at - way * width] + way * rise


@inlined
def _end_window(stops: Integers, series: int, half: int, last: int) -> int:
    """Where the first or the `last` full window of observed values starts."""
    return int(stops[series] - 3 * half - 1 if last else (stops[series - 1] if series else 0) + half)


@kernel
def _slide(stream: Floats, halves: Integers, stops: Integers, found: Floats) -> None:
    """Neighbours with one width go together. Each lane takes a stretch of them, and keeps its window sorted."""
    start = np.int64(0)
    for series in range(len(halves)):
        half = halves[series]
        if not half or (series + 1 < len(halves) and halves[series + 1] == half):
            continue
        width, each = 2 * half + 1, (stops[series] - start - 2 * half + _TILE - 1) // _TILE * _LANES
        kept_rows = 2 * _LANES
        while kept_rows < width + _LANES:
            kept_rows *= 2
        room = np.empty(2 * _TILE + (2 * kept_rows + 1) * _LANES)
        tiles = room[line_start(room) :]
        ordered, ring = tiles[2 * _TILE :], tiles[2 * _TILE + kept_rows * _LANES :]
        leaving = endless = filled(load(tiles, 0, _LANES), np.inf)
        for row in range(each + 2 * half):
            held = (row & (kept_rows - 1)) * _LANES
            if not row & (_LANES - 1):
                transpose(stream, start + row, each, ring, held, _LANES)
            if row < width:
                store(ordered, row * _LANES, endless)
                store(ordered, (row + 1) * _LANES, endless)
            entering, here, below = load(ring, held, _LANES), load(ordered, 0, _LANES), 0.0 - endless
            for place in range(min(row + 1, width)):
                above = load(ordered, (place + 1) * _LANES, _LANES)
                kept = where(here < leaving, here, above)
                store(ordered, place * _LANES, lesser(kept, greater(below, entering)))
                here, below = above, kept
            first = row - 2 * half
            if first < 0:
                continue
            middle, spread, held = load(ordered, half * _LANES, _LANES), endless, (first & (_LANES - 1)) * _LANES
            leaving = load(ring, (first & (kept_rows - 1)) * _LANES, _LANES)
            for place in range((half + 1) * (len(found) - 1)):  # the half + 1 values nearest the median are adjacent
                low, high = load(ordered, place * _LANES, _LANES), load(ordered, (place + half) * _LANES, _LANES)
                spread = lesser(spread, greater(middle - low, high - middle))
            store(tiles, held, middle)
            store(tiles, held + _TILE, spread)
            for one in range(len(found) if held == _TILE - _LANES else 0):
                transpose(tiles, one * _TILE, _LANES, found, one * found.shape[1] + start + first + 1 - _LANES, each)
        start = stops[series]


@kernel
def _spread(
    values: Floats, edges: Integers, sloped: int, halves: Integers, stops: Integers, slid: Floats, spread: Floats
) -> None:
    """Results go to the end of their series' rows, and then those before its last hole move down to their places."""
    first = 0
    for series in range(len(halves)):
        start, stop, ends = edges[series], edges[series + 1], halves[series] * (1 - sloped)
        if not halves[series]:
            fill(spread, start, np.nan, stop - start)
            continue
        count = stops[series] - first - 2 * halves[series]
        row, place = start, stop - count - 2 * ends
        fill(spread, place, slid[first], ends)
        copy(slid, first, spread, place + ends, count)
        fill(spread, stop - ends, slid[first + count - 1], ends)
        while row < place:
            if place + _LANES <= stop and marked(load(values, row, _LANES) > -np.inf) == _LANES:
                store(spread, row, load(spread, place, _LANES))
                row, place = row + _LANES, place + _LANES
            else:
                seen = values[np.uint64(row)] > -np.inf
                spread[np.uint64(row)] = spread[np.uint64(min(place, stop - 1))] if seen else np.nan
                row, place = row + 1, place + seen
        first = stops[series]
