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
from anomaly.stats.arrays import Floats, Integers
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
    values, calm = (np.require(each, float, ["C", "W"]) for each in (values, calm))
    holes = np.require(holes, bool, ["C", "W"])
    signals, scores, done = np.empty((2, longest)), np.empty((2, len(widths), longest)), 0
    high = np.empty(scores.shape[:2], np.bool_)
    outputs = widths, signals, scores, high, room_for_scores(longest)
    while (series := score_until_high(values, calm, holes, lengths, done, _PAIRED, *outputs)) < len(values):
        n = int(lengths[series])
        for is_level in (False, True):
            edges: list[_Edge] = []
            for at in np.flatnonzero(high[int(is_level)]).tolist():
                width = int(widths[at])
                curve = scores[int(is_level), at, : n + 1 - 2 * width]
                _add_edges(edges, _sharp_peaks(curve, width, to_the_ends=is_level and not at), holes[series, :n])
            signal = signals[int(is_level), :n]
            given, bounds = (values[series], calm[series]) if is_level else (signal, signal)
            edges = sorted(edge._replace(row=_best_split(given, bounds, edge)) for edge in edges)
            for change in _paired(edges, signal, is_level) if edges else ():
                yield series, change
        done = series + 1


def _sharp_peaks(scores: Floats, width: int, *, to_the_ends: bool) -> list[_Edge]:
    """A step's score falls away within `width` on both sides; that of a bend or a steep stretch does not.

    `to_the_ends` takes one side's word for a large step where the series ends on the other.
    """
    found = []
    for signed in (scores, -scores):
        high = np.flatnonzero(signed > _PEER)
        found.append(high[: _keep_tops(signed, high, width)])
    places = np.concatenate(found)
    sizes, sides = np.abs(scores[places]), places + np.array([[-width], [width]])
    inside = np.clip(sides, 0, len(scores) - 1)
    before, after = np.where(
        to_the_ends & (inside != sides) & (sizes > _AT_AN_END), 0.0, scores[inside] / scores[places]
    )
    places = places[(np.maximum(before, after) < 0.6) & (sizes > max(_PAIRED, peer_bar(sizes, len(scores), _PEER)))]
    return [_Edge(place + width, float(scores[place]), width) for place in places.tolist()]


@kernel
def _keep_tops(scores: Floats, places: Integers, width: int) -> int:
    """Move to the front those of `places` that are the highest within `width`, and count them. Of ties, the first."""
    count, last = 0, -2 * width
    for place in places:
        step = 1
        while step <= width and scores[place] >= max(
            scores[max(place - step, 0)], scores[min(place + step, len(scores) - 1)]
        ):
            step += 1
        if step > width:
            places[count] = place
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
    scores, single = np.abs([edge.score for edge in edges]), np.ones(len(edges), np.bool_)
    opening = np.array([_opens(first, second, signal, is_level) for first, second in pairwise(edges)], np.bool_)
    for first, last in run_bounds(opening).tolist():
        if (last - first) % 2:  # all these edges pair off in turn, however brief the calm between two stretches
            opening[first + 1 : last : 2] = False
    for at in np.diff([edge.row for edge in edges]).argsort(kind="stable").tolist():
        if opening[at] and single[at : at + 2].all():
            single[at : at + 2] = False
            strength = float(scores[at : at + 2].mean()) / _PAIRED
            yield Change(edges[at].row, edges[at + 1].row, kinds[at], strength, edges[at].width)
    for at in np.flatnonzero(single & (scores > _ALONE)).tolist():
        yield Change(edges[at].row, edges[at].row + 1, kinds[at], float(scores[at]) / _ALONE, edges[at].width)


def _opens(first: _Edge, second: _Edge, signal: Floats, is_level: bool) -> bool:
    (start, score, width), (stop, back, _) = first, second
    near = score * back < 0 < stop - start <= longest_stretch(len(signal))
    # A level may drift, so it is read close by. But a clear step lasts unless the doubtful way back does.
    close = is_level and (abs(score) > _ALONE) == (abs(back) > _ALONE)
    return near and _undone(signal, start, stop, width if close else max(width, stop - start))


def _undone(signal: Floats, start: int, stop: int, reach: int) -> bool:
    """Whether the step at `stop` is about as large as that at `start`, by the means within `reach` of each."""
    inner = min(reach, stop - start)
    rise = signal[start : start + inner].mean() - signal[max(start - reach, 0) : start].mean()
    fall = signal[stop - inner : stop].mean() - signal[stop : stop + reach].mean()
    return bool(abs(rise - fall) < max(abs(rise), abs(fall)) / 2)


def _best_split(values: Floats, calm: Floats, edge: _Edge) -> int:
    """Near the edge, where two levels fit best. A value beside a step may pass for a spike, so `calm` only bounds."""
    row, score, width = edge
    window, left = slice(row - width, row + width), np.arange(1, 2 * width)
    part = values[window].clip(calm[window].min(), calm[window].max())
    gains = -np.sign(score) * (part - part.mean()).cumsum()[:-1] / np.sqrt(left * left[::-1])
    near = slice(width // 2 - 1, width + width // 2)
    return row - width + int(left[near][gains[near].argmax()])
