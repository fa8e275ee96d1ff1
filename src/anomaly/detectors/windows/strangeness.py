"""How unlike the rest of a series the windows about each point are, in several views and at several widths."""

from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.windows.axes import FEATURES, Features, whitened
from anomaly.detectors.windows.nearest import nearest_distances
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.folds import greatest_of, least_of, sum_of
from anomaly.stats.lanes.powers import lane_log
from anomaly.stats.lanes.vectors import filled, greater, lesser, load, singles, size_of, store, where
from anomaly.stats.selection import SLACK, quantile
from anomaly.threads import in_threads

WIDTHS = (16, 64, 256)
_FEWEST_WINDOWS, _FEWEST_STARTS = 4, 16
_VIEWS = ("values", "outline", "shape", "baseline", "summary")
_VALUES, _OUTLINE, _SHAPE, _BASELINE, _SUMMARY = range(len(_VIEWS))
PLAIN_VIEWS, CALM_VIEWS = (_OUTLINE, _BASELINE, _VALUES), (_SHAPE,)
"""For a series as it is, and without its spikes. The baseline view brings the summary."""
_SINGLE_VALUES = FEATURES, _VALUES  # are judged elsewhere
_FLOORS = (1.0, 0.01, 0.1, 0.05, 0.05)  # see `whitened`
_MOST_REFERENCES = 100_000
_CELLS_FOR_THREADS = 4_000
_LANES = 8
_LANE_NUMBERS = np.arange(_LANES, dtype=float)
_FLAT = 0.05  # of the series' deviation: smaller wiggles are not blown up into shapes
_LARGEST_VALUE = 20.0  # in ranges of the middle 98%


class Scores(NamedTuple):
    """For windows of one width in one view, the distance to the closest others."""

    view: str
    width: int
    starts: Integers
    distances: Floats
    """[series, starts]. NaN where a window has many more holes than most, or too few are left."""
    lengths: Integers
    """Of the series. A window that would pass the end of one is moved back to it, and those after that are NaN."""


class _Windows(NamedTuple):
    """Of one width."""

    starts: Integers
    asked: Integers
    known: Integers
    """Which of them are scored, and which serve as matches."""


def window_scores(
    values: Floats, holes: NDArray[np.bool_], lengths: Integers, baselines: Integers, views: tuple[int, ...]
) -> list[Scores]:
    """A batch `of_like_lengths`, each row bridged over its `holes`. Its first `baselines` values are normal."""
    count, n = values.shape
    (scaled, sums), missing = _standardised(values, lengths), np.zeros((count, n + 1 if holes.any() else 0))
    if missing.size:
        holes.cumsum(axis=1, out=missing[:, 1:])

    def score(task: tuple[int, int]) -> list[Scores]:
        width, view = task
        windows, source = _windows(n, width), scaled if view == _BASELINE else sums
        found = np.empty((1 + (view == _BASELINE), count, len(windows.asked)))
        room = np.empty((len(windows.starts), FEATURES), np.float32)
        _distances(source, missing, lengths, baselines, *windows, width, view, room, found)
        starts = windows.starts[windows.asked]
        return [Scores(_VIEWS[view + at], width, starts, found[at], lengths) for at in range(len(found))]

    tasks = [task for task in product(WIDTHS, views) if _FEWEST_WINDOWS * task[0] <= n and task != _SINGLE_VALUES]
    return list(chain(*in_threads(score, tasks, worthwhile=values.size >= _CELLS_FOR_THREADS)))


@kernel
def _distances(
    source: Floats,
    missing: Floats,
    lengths: Integers,
    baselines: Integers,
    all_starts: Integers,
    all_asked: Integers,
    all_known: Integers,
    width: int,
    view: int,
    room: Features,
    found: Floats,
) -> None:
    """`missing` counts the holes before each row, if there are any."""
    for series in range(len(source)):
        starts, own_missing = _ending_at(all_starts, lengths[series] - width), missing[series][: lengths[series] + 1]
        wanted = _ending_at(all_asked, len(starts) - 1)
        asked = _without_holes(starts, wanted, own_missing, width)
        known = _without_holes(starts, _ending_at(all_known, len(starts) - 1), own_missing, width)
        places, rows, size, features, summaries, normal = starts, asked, FEATURES, room[: len(starts)], room, 0
        if view == _BASELINE:
            places, rows, size, features = (
                np.empty(len(asked), np.int64),
                np.arange(len(asked)),
                size // 2,
                room[: len(asked)],
            )
            for at in range(len(asked)):
                places[at] = starts[asked[at]]
                normal += places[at] + width <= baselines[series]
            summaries = _summaries(source[series], places, width)
        for plane in range(len(found)):
            if view == _BASELINE:
                _spread_out(summaries, plane > 0, features)
                count = normal if not plane and normal > _FEWEST_STARTS // 2 else len(places)
                known = np.arange(0, count, 2 * count // _MOST_REFERENCES + 1)
            else:
                _parts(source[series], starts, width, view, features)
            points = whitened(features, size, rows, _FLOORS[view + plane])
            distances, done = nearest_distances(points, places, rows, known, width), 0
            for at in range(len(all_asked)):
                scored = done < len(asked) >= _FEWEST_STARTS and asked[done] == wanted[at]
                found[plane, series, at], done = distances[done] if scored else np.nan, done + scored


@kernel
def _standardised(values: Floats, lengths: Integers) -> tuple[Floats, Floats]:
    """Each row with two more at the end, which vectors may reach; and its running sums, from 0."""
    count, longest = values.shape
    all_scaled, sums, spare = np.zeros((count, longest + 2)), np.zeros((count, longest + 1)), np.empty(longest + SLACK)
    for series in range(count):
        n = lengths[series]
        own, scaled, total, squares = values[series][:n], all_scaled[series], 0.0, 0.0
        middle, reach = quantile(own, 0.5, spare), quantile(own, 0.99, spare) - quantile(own, 0.01, spare)
        if not reach:
            moved = 0
            for row in range(n):
                scaled[moved] = abs(own[row] - middle)
                moved += own[row] != middle
            reach = quantile(scaled[:moved], 0.5, spare) if moved else 1.0
        for row in range(n):
            scaled[row] = min(max(own[row] - middle, -_LARGEST_VALUE * reach), _LARGEST_VALUE * reach) / reach
        for row in range(n):
            total, squares = total + scaled[row], squares + scaled[row] * scaled[row]
        variance, total = squares / n - (total / n) ** 2, 0.0
        share = 1 / np.sqrt(variance) if variance > 0 else 1.0
        for row in range(n):
            scaled[row] *= share
            sums[series, row + 1] = total = total + scaled[row]
    return all_scaled, sums


@lru_cache(maxsize=len(WIDTHS))
def _windows(length: int, width: int) -> _Windows:
    """Both kinds are evenly spaced, and include the last."""
    asked, known = np.zeros((2, length - width + 1), np.bool_)
    asked[:: width // 8] = known[:: max(width // 64, length // _MOST_REFERENCES, 1)] = asked[-1] = known[-1] = True
    starts = np.flatnonzero(asked | known)
    return _Windows(starts, np.flatnonzero(asked[starts]), np.flatnonzero(known[starts]))


@kernel
def _ending_at(ascending: Integers, last: int) -> Integers:
    """Those under `last`, and `last`."""
    if ascending[-1] == last:
        return ascending
    kept, count = np.empty(len(ascending), np.int64), 0
    while ascending[count] < last:
        kept[count], count = ascending[count], count + 1
    kept[count] = last
    return kept[: count + 1]


@kernel
def _without_holes(starts: Integers, rows: Integers, missing: Floats, width: int) -> Integers:
    """Those whose windows have not many more holes than most."""
    if not len(missing) or not missing[-1]:
        return rows
    holes, kept, count = np.empty(len(rows)), np.empty(len(rows), np.int64), 0
    for at in range(len(rows)):
        holes[at] = missing[starts[rows[at]] + width] - missing[starts[rows[at]]]
    most = quantile(holes, 0.75, np.empty(len(rows) + SLACK)) + width / 16
    for at in range(len(rows)):
        kept[count], count = rows[at], count + (holes[at] <= most)
    return kept[:count]


@kernel
def _parts(sums: Floats, starts: Integers, width: int, view: int, parts: Features) -> None:
    """The means of each window's parts: as they are, about their own mean, or also scaled to one size."""
    part, shift = width // FEATURES, int(np.log2(width // FEATURES))  # widths are powers of 2
    length = (len(sums) >> shift) + 1
    by_phase = np.empty(length * part)
    for row in range(len(sums)):  # so that the bounds of a window's parts are adjacent
        by_phase[np.uint64((row & (part - 1)) * length + (row >> shift))] = sums[row]
    for at in range(len(starts)):
        first = np.uint64((starts[at] & (part - 1)) * length + (starts[at] >> shift))
        mean = (by_phase[first + np.uint64(FEATURES)] - by_phase[first]) * (1 / width) if view != _VALUES else 0.0
        means = singles((load(by_phase, first + 1, FEATURES) - load(by_phase, first, FEATURES)) * (1 / part) - mean)
        if view == _SHAPE:
            means = means / (np.sqrt(sum_of(means * means) / np.float32(FEATURES)) + np.float32(_FLAT))
        store(parts, at * FEATURES, means)


@kernel
def _summaries(values: Floats, starts: Integers, width: int) -> Features:
    """Each window's mean, slope, least and greatest value; its deviation; its mean and largest step; its mean bend."""
    summaries, numbers, share = np.empty((len(starts), 8), np.float32), load(_LANE_NUMBERS, 0, _LANES), 1 / width
    for at in range(len(starts)):
        start, out = starts[at], summaries[at]
        total = squares = slope = steps = largest = bends = filled(numbers, 0.0)
        least = greatest = load(values, start, _LANES)
        for row in range(0, width, _LANES):
            here, following = load(values, start + row, _LANES), load(values, start + row + 1, _LANES)
            rise, step, rows = here - values[start], following - here, numbers + row
            total, squares, slope = total + rise, squares + rise * rise, slope + rise * (rows - (width - 1) / 2)
            least, greatest = lesser(least, here), greater(greatest, here)
            bend = load(values, start + row + 2, _LANES) - following - step
            step, bend = where(rows < width - 1, size_of(step), 0.0), where(rows < width - 2, size_of(bend), 0.0)
            steps, largest, bends = steps + step, greater(largest, step), bends + bend
        mean = sum_of(total) * share
        out[0], out[1] = values[start] + mean, sum_of(slope) * share * share
        out[2], out[3] = least_of(least), greatest_of(greatest)
        out[4] = np.sqrt(max(sum_of(squares) * share - mean * mean, 0.0))
        out[5], out[6], out[7] = sum_of(steps) * share, greatest_of(largest), sum_of(bends) * share
    return summaries


@kernel
def _spread_out(summaries: Features, logged: bool, features: Features) -> None:
    """With the last four in logarithms, a stretch may be strangely quiet too."""
    nothing = filled(load(summaries, 0, 8), 0.0)
    for at in range(len(summaries)):
        store(features, at * FEATURES, load(summaries, at * 8, 8))
        store(features, at * FEATURES + 8, nothing)
    column = np.empty(len(summaries))
    for feature in range(4, 8 if logged else 0):
        total = 0.0
        for at in range(len(column)):
            column[at] = summaries[at, feature]
            total += column[at]
        for at in range(len(column)):
            column[at] = lane_log(column[at] + 0.1 * total / len(column) + 1e-9)
        for at in range(len(column)):
            features[at, feature] = column[at]
