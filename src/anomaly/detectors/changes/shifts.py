"""Shifts of level and of noise: where the window after a point differs from the one before it.

A difference is measured against the differences elsewhere in the series, so trends, walks and shifts that keep
coming do not count.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import Change, Kind, longest_stretch, peer_bar
from anomaly.detectors.changes.routine_shifts import switches_often
from anomaly.detectors.changes.shift_scores import WIDTHS, room_for_scores, score_until_high
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.means import mean_of
from anomaly.stats.runs import run_bounds

_ALONE, _PAIRED = 6.0, 4.5  # in deviations: for one edge, and for each of two that undo each other
_AT_AN_END = 7.0
_LONG_GAP, _KEPT_OF_GAP = 1 / 8, 48  # of the row; holes
_PEER = 3.5  # smaller peaks are chance


class _Edge(NamedTuple):
    row: int
    score: float
    width: int


def shifts(values: Floats, calm: Floats, holes: NDArray[np.bool_], lengths: Integers) -> Iterator[tuple[int, Change]]:
    """Of each padded row of `values`, with its number. `calm` has no spikes, and both are bridged over `holes`."""
    shortened = dict(_with_short_gaps(holes, lengths))
    yield from (found for found in _shifts(values, calm, holes, lengths) if found[0] not in shortened)
    for at, slots in shortened.items():
        own = np.s_[None, at, slots]
        for _, change in _shifts(values[own], calm[own], holes[own], np.array([len(slots)])):
            yield at, change.placed(slots)


def _with_short_gaps(holes: NDArray[np.bool_], lengths: Integers) -> Iterator[tuple[int, Integers]]:
    """The rows with long gaps, and their slots without most of those, whose calm would make the rest stand out."""
    if not holes.any():
        return
    long, count = np.maximum(_LONG_GAP * lengths, 2 * _KEPT_OF_GAP), holes.shape[1] // _KEPT_OF_GAP
    blocks = holes[:, : count * _KEPT_OF_GAP].reshape(len(holes), count, _KEPT_OF_GAP)  # a long gap holds a whole one
    empty = blocks.all(axis=2) & (np.arange(count) < lengths[:, None] // _KEPT_OF_GAP)
    for at in np.flatnonzero(empty.any(axis=1)).tolist():
        kept = np.ones(lengths[at], np.bool_)
        gaps = run_bounds(holes[at, : len(kept)])
        for start, stop in gaps[gaps[:, 1] - gaps[:, 0] > long[at]].tolist():
            kept[start:stop] = np.arange(stop - start) % ((stop - start) // _KEPT_OF_GAP) == 0
        if not kept.all():
            yield at, np.flatnonzero(kept)


def _shifts(values: Floats, calm: Floats, holes: NDArray[np.bool_], lengths: Integers) -> Iterator[tuple[int, Change]]:
    longest, widths = values.shape[1], np.array(WIDTHS)
    values, calm = (for_kernels(each) for each in (values, calm))
    holes = for_kernels(holes, bool)
    signals, scores, done = np.empty((2, longest)), np.empty((2, len(widths), longest)), 0
    high = np.empty(scores.shape[:2], np.bool_)
    outputs = widths, signals, scores, high, room_for_scores(longest)
    while (series := score_until_high(values, calm, holes, lengths, done, _PAIRED, *outputs)) < len(values):
        n = int(lengths[series])
        for is_level in (False, True):
            edges: list[_Edge] = []
            for at in high[int(is_level)].nonzero()[0].tolist():
                width = int(widths[at])
                curve = scores[int(is_level), at, : n + 1 - 2 * width]
                _add_edges(edges, _sharp_peaks(curve, width, to_the_ends=is_level and not at), holes[series, :n])
            signal = signals[int(is_level), :n]
            given, bounds = (values[series], calm[series]) if is_level else (signal, signal)
            edges = sorted(_Edge(_best_split(given, bounds, *edge), edge.score, edge.width) for edge in edges)
            for change in _paired(edges, signal, is_level) if edges else ():
                yield series, change
        done = series + 1


def _sharp_peaks(scores: Floats, width: int, *, to_the_ends: bool) -> list[_Edge]:
    """A step's score falls away within `width` on both sides; that of a bend or a steep stretch does not.

    `to_the_ends` takes one side's word for a large step where the series ends on the other.
    """
    tops, sharp = np.empty(len(scores), np.int64), np.empty(len(scores), np.bool_)
    count = _find_tops(scores, width, to_the_ends, tops, sharp)
    heights = scores[tops[:count]]
    bar = max(_PAIRED, peer_bar(np.abs(heights), len(scores), _PEER))
    found = zip(tops[:count].tolist(), heights.tolist(), sharp[:count].tolist(), strict=True)
    return [_Edge(place + width, height, width) for place, height, is_sharp in found if is_sharp and abs(height) > bar]


@kernel
def _find_tops(scores: Floats, width: int, to_the_ends: bool, tops: Integers, sharp: NDArray[np.bool_]) -> int:
    """The places that are the highest within `width`, and then the lowest; of ties, the first. Gives their number."""
    count, end = 0, len(scores) - 1
    for way in (1.0, -1.0):
        last = -2 * width
        for place in range(len(scores)):
            top, step = way * scores[place], 1
            if not top > _PEER:
                continue
            while step <= width and top >= max(
                way * scores[max(place - step, 0)], way * scores[min(place + step, end)]
            ):
                step += 1
            if step > width:
                excused = to_the_ends and top > _AT_AN_END
                before = 0.0 if excused and place < width else scores[max(place - width, 0)] / scores[place]
                after = 0.0 if excused and place + width > end else scores[min(place + width, end)] / scores[place]
                tops[count], sharp[count] = place, max(before, after) < 0.6
                count, last = count + (place - last > width), place
    return count


def _add_edges(known: list[_Edge], found: list[_Edge], holes: NDArray[np.bool_]) -> None:
    """A narrower window places an edge better, so it gives way only if it was in doubt."""
    narrower, share = list(known), np.count_nonzero(holes) / len(holes)
    for edge in found:
        if share and holes[edge.row - edge.width : edge.row + edge.width].mean() > share + 0.25:
            continue
        near = [one for one in narrower if abs(one.row - edge.row) <= edge.width]
        if all(abs(one.score) < min(_ALONE, abs(edge.score)) for one in near):
            known[:] = [*(one for one in known if one not in near), edge]


def _paired(edges: list[_Edge], signal: Floats, is_level: bool) -> Iterator[Change]:
    """An edge that the next one undoes opens a stretch, the shortest first. Any other is a change that lasts."""
    edges = [edge for edge in edges if not (is_level and switches_often(signal, edge.row))]
    kinds: list[Kind] = ["level" if is_level else "noisier" if edge.score > 0 else "quieter" for edge in edges]
    scores, single = [abs(edge.score) for edge in edges], [True] * len(edges)
    opening = np.array([_opens(first, second, signal, is_level) for first, second in pairwise(edges)], np.bool_)
    for first, last in run_bounds(opening).tolist():
        if (last - first) % 2:  # all these edges pair off in turn, however brief the calm between two stretches
            opening[first + 1 : last : 2] = False
    for at in sorted(opening.nonzero()[0].tolist(), key=lambda at: edges[at + 1].row - edges[at].row):
        if single[at] and single[at + 1]:
            single[at] = single[at + 1] = False
            strength = (scores[at] + scores[at + 1]) / 2 / _PAIRED
            yield Change(edges[at].row, edges[at + 1].row, kinds[at], strength, edges[at].width)
    for edge, kind, score, is_single in zip(edges, kinds, scores, single, strict=True):
        if is_single and score > _ALONE:
            yield Change(edge.row, edge.row + 1, kind, score / _ALONE, edge.width)


def _opens(first: _Edge, second: _Edge, signal: Floats, is_level: bool) -> bool:
    (start, score, width), (stop, back, _) = first, second
    near = score * back < 0 < stop - start <= longest_stretch(len(signal))
    # A level may drift, so it is read close by. But a clear step lasts unless the doubtful way back does.
    close = is_level and (abs(score) > _ALONE) == (abs(back) > _ALONE)
    return near and _undone(signal, start, stop, width if close else max(width, stop - start))


def _undone(signal: Floats, start: int, stop: int, reach: int) -> bool:
    """Whether the step at `stop` is about as large as that at `start`, by the means within `reach` of each."""
    inner = min(reach, stop - start)
    rise = mean_of(signal[start : start + inner]) - mean_of(signal[max(start - reach, 0) : start])
    fall = mean_of(signal[stop - inner : stop]) - mean_of(signal[stop : stop + reach])
    return abs(rise - fall) < max(abs(rise), abs(fall)) / 2


@kernel
def _best_split(values: Floats, calm: Floats, row: int, score: float, width: int) -> int:
    """Near an edge, where two levels fit best. A value beside a step may pass for a spike, so `calm` only bounds."""
    first, part, low, high = row - width, np.empty(2 * width), np.inf, -np.inf
    for at in range(first, row + width):
        low, high = min(low, calm[at]), max(high, calm[at])
    for at in range(2 * width):
        part[at] = min(max(values[first + at], low), high)
    mean, total, best = mean_of(part), 0.0, -np.inf
    for left in range(1, width + width // 2 + 1):
        total += part[left - 1] - mean
        gain = -np.sign(score) * total / np.sqrt(left * (2 * width - left))
        if left >= width // 2 and gain > best:
            row, best = first + left, gain
    return row
