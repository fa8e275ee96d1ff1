"""Shifts of level and of noise: where the window after a point differs from the one before it.

A difference is measured against the differences elsewhere in the series, so trends, walks and shifts that keep
coming do not count.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes import Change, Kind, longest_stretch, peer_bar
from anomaly.detectors.hampel import NORMAL_MAD
from anomaly.stats.arrays import Floats

_WIDTHS = (8, 24, 64)
_WINDOWS_FOR_LEVEL, _WINDOWS_FOR_NOISE = 8, 4
_ALONE, _PAIRED = 6.0, 4.5  # in deviations: for one edge, and for each of two that undo each other
_LEAST_ROUGHENING = 0.4  # about a doubling of the noise
_ROUGHNESS_SPREAD = 0.68  # of white noise, for each point of a window
_ROUNDING = 1e-9


class _Edge(NamedTuple):
    row: int
    score: float
    width: int


def shifts(values: Floats, calm: Floats, holes: NDArray[np.bool_]) -> Iterator[tuple[int, Change]]:
    """The shifts in each row of `values`, with its number. `calm` has no spikes, and both are bridged over `holes`."""
    n, rounding = values.shape[1], _ROUNDING * _medians(np.abs(values)) + 1e-300
    steps, calm = _step_sizes(values), calm - _medians(calm)
    roughness = _roughness(steps, holes, rounding)
    # In coarse data ordinary values can pass for spikes, so `calm` alone may show too little noise.
    steps = np.maximum(_step_sizes(calm), np.minimum(steps, _quantiles(steps, 0.85)))
    noise = np.maximum(steps.mean(axis=1, keepdims=True) * np.sqrt(np.pi) / 2, rounding)
    rough_sums, calm_sums = (np.pad(each, ((0, 0), (1, 0))).cumsum(axis=1) for each in (roughness, calm))
    edges: dict[tuple[int, bool], list[_Edge]] = defaultdict(list)
    for width in (width for width in _WIDTHS if _WINDOWS_FOR_NOISE * width <= n):
        before, after = _means_about(rough_sums, width)
        # In few windows the change itself widens the spread.
        rougher = _standardised(after - before, _ROUGHNESS_SPREAD * np.sqrt(2 / width), 1 + 6 * width / n)
        scores = {False: np.where(np.abs(after - before) < _LEAST_ROUGHENING, rougher / 2, rougher)}
        if _WINDOWS_FOR_LEVEL * width <= n:
            local = np.maximum(before, after)
            wider = np.exp(np.maximum(local - _medians(local) - 1.5 / np.sqrt(width), 0.0))
            before, after = _means_about(calm_sums, width)
            scores[True] = _standardised(after - before, noise * np.sqrt(2 / width), 1.0) / wider
        for is_level, curves in scores.items():
            for series in np.flatnonzero((np.abs(curves) > _PAIRED).any(axis=1)).tolist():
                _add_edges(edges[series, is_level], _sharp_peaks(curves[series], width), holes[series])
    for (series, is_level), found in edges.items():
        for change in _paired(found, (calm if is_level else roughness)[series], is_level):
            yield series, change


def _step_sizes(values: Floats) -> Floats:
    steps = np.diff(values, axis=1)
    return np.abs(steps - _medians(steps))


def _roughness(steps: Floats, holes: NDArray[np.bool_], rounding: Floats) -> Floats:
    """The log of each step's size, bounded so that neither a spike nor a tie counts for much. Flat for tied data."""
    usual, real = _medians(steps), ~(holes[:, 1:] | holes[:, :-1])
    logs = np.log(np.minimum(steps, 20 * usual) / np.where(usual > rounding, usual, np.inf) + 0.3)
    if not real.all():
        logs = np.where(real, logs, (logs * real).sum(axis=1, keepdims=True) / (real.sum(axis=1, keepdims=True) + 1e-9))
    return np.hstack([logs[:, :1], logs])


def _medians(values: Floats) -> Floats:
    return _quantiles(values, 0.5)


def _quantiles(values: Floats, share: float) -> Floats:
    """Of each row, from at most some thousands of its values."""
    sample = np.sort(values[:, :: (values.shape[1] // 5000) | 1], axis=1)
    return sample[:, int(share * sample.shape[1]), None]


def _means_about(sums: Floats, width: int) -> tuple[Floats, Floats]:
    """The means of the `width` values before, and from, each place that has both."""
    means = (sums[:, width:] - sums[:, :-width]) / width
    return means[:, :-width], means[:, width:]


def _standardised(differences: Floats, least_spread: Floats | float, inflation: float) -> Floats:
    differences = differences - _medians(differences)
    spread = np.maximum(_medians(np.abs(differences)) / NORMAL_MAD / inflation, least_spread)
    return np.asarray(differences / np.maximum(spread, 1e-100 * np.abs(differences)))


def _sharp_peaks(scores: Floats, width: int) -> list[_Edge]:
    """A step's score falls away within `width` on both sides; that of a bend or a steep stretch does not."""
    from scipy.ndimage import maximum_filter1d

    found = []
    for signed in (scores, -scores):
        tops = np.flatnonzero((signed > _PAIRED / 2) & (signed == maximum_filter1d(signed, 2 * width + 1)))
        found.append(tops[np.diff(tops, prepend=-2 * width) > width])
    places = np.concatenate(found)
    before, after = (
        scores[np.clip(places + offset, 0, len(scores) - 1)] / scores[places] for offset in (-width, width)
    )
    sizes = np.abs(scores[places])
    places = places[(np.maximum(before, after) < 0.6) & (sizes > max(_PAIRED, peer_bar(sizes)))]
    return [_Edge(place + width, float(scores[place]), width) for place in places.tolist()]


def _add_edges(known: list[_Edge], found: list[_Edge], holes: NDArray[np.bool_]) -> None:
    """A narrower window places an edge better, so it gives way only if it was in doubt."""
    narrower = list(known)
    for edge in found:
        if holes[edge.row - edge.width : edge.row + edge.width].mean() > holes.mean() + 0.25:
            continue
        near = [one for one in narrower if abs(one.row - edge.row) <= edge.width]
        if all(abs(one.score) < min(_ALONE, abs(edge.score)) for one in near):
            known[:] = [*(one for one in known if one not in near), edge]


def _paired(edges: list[_Edge], signal: Floats, is_level: bool) -> Iterator[Change]:
    """An edge that the next one undoes opens a stretch. Any other is a change that lasts."""
    edges = sorted(edge._replace(row=_best_split(signal, edge)) for edge in edges)
    sizes = [signal[row : row + width].mean() - signal[max(row - width, 0) : row].mean() for row, _, width in edges]
    kinds: list[Kind] = ["level" if is_level else "noisier" if edge.score > 0 else "quieter" for edge in edges]
    scores, single = np.abs([edge.score for edge in edges]), np.ones(len(edges), np.bool_)
    for at in np.argsort(-(scores[:-1] + scores[1:]), kind="stable").tolist():
        (start, _, width), stop, size, back = edges[at], edges[at + 1].row, sizes[at], sizes[at + 1]
        undone = abs(size + back) < max(abs(size), abs(back)) / 2
        if undone and single[at : at + 2].all() and 0 < stop - start <= longest_stretch(len(signal)):
            single[at : at + 2] = False
            yield Change(start, stop, kinds[at], float(scores[at : at + 2].mean()) / _PAIRED, width)
    for at in np.flatnonzero(single & (scores > _ALONE)).tolist():
        yield Change(edges[at].row, edges[at].row + 1, kinds[at], float(scores[at]) / _ALONE, edges[at].width)


def _best_split(signal: Floats, edge: _Edge) -> int:
    """Near the edge, where two levels fit best."""
    row, score, width = edge
    part, left = signal[row - width : row + width], np.arange(1, 2 * width)
    gains = -np.sign(score) * (part - part.mean()).cumsum()[:-1] / np.sqrt(left * left[::-1])
    near = slice(width // 2 - 1, width + width // 2)
    return row - width + int(left[near][gains[near].argmax()])
