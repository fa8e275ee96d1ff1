"""How unlike the rest of a series the windows about each point are, in several views and at several widths."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.nearest_windows import Features, Windows, nearest_distances, principal_axes
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers

WIDTHS = (16, 64, 256)
_FEWEST_WINDOWS, _FEWEST_STARTS = 4, 16
_PARTS = 16
_FLOORS = {"values": 1.0, "outline": 0.01, "shape": 0.1}  # see `_whitening`
_MOST_REFERENCES = 100_000
_FLAT = 0.05  # of the series' deviation: smaller wiggles are not blown up into shapes
_LARGEST_VALUE = 20.0  # in ranges of the middle 98%


class Scores(NamedTuple):
    """For windows of one width in one view, the distance to the closest others."""

    view: str
    width: int
    starts: Integers
    distances: Floats


def window_scores(values: Floats, calm: Floats, holes: NDArray[np.bool_], baseline: int) -> Iterator[Scores]:
    """`calm` is `values` without its spikes, and both are bridged over `holes`. The first `baseline` are normal."""
    values, calm = _standardised(values), _standardised(calm)
    sums, calm_sums, missing = (np.append(0.0, each.cumsum()) for each in (values, calm, holes))
    for width in WIDTHS:
        if _FEWEST_WINDOWS * width > len(values):
            break
        sparse = len(values) // _MOST_REFERENCES
        starts, places = (_starts(missing, width, step) for step in (width // 8, max(width // 64, sparse, 1)))
        if len(starts) < _FEWEST_STARTS or not len(places):
            continue
        for view, floor in _FLOORS.items():
            if view == "values" and width == _PARTS:  # single values are judged elsewhere
                continue
            asked, known = (_parts(calm_sums if view == "shape" else sums, at, width, view) for at in (starts, places))
            turn = _whitening(asked, floor)
            pair = Windows(_turned(asked, turn), starts), Windows(_turned(known, turn), places)
            yield Scores(view, width, starts, nearest_distances(*pair, width))
        summaries = _summaries(values, starts, width)
        enough = (starts + width <= baseline).sum() > _FEWEST_STARTS // 2
        yield _among("baseline", summaries, starts, width, baseline if enough else len(values))
        # In logarithms a stretch may be strangely quiet, too.
        summaries[:, 4:] = np.log(summaries[:, 4:] + 0.1 * summaries[:, 4:].mean(axis=0) + 1e-9)
        yield _among("summary", summaries, starts, width, len(values))


def over_rows(scores: Scores, n_rows: int) -> Floats:
    """At each row, the mean distance of the windows that hold it; the median distance where none does."""
    ends = np.concatenate([scores.starts, scores.starts + scores.width])
    total, count = (
        np.bincount(ends, np.concatenate([each, -each]), n_rows + 1)[:-1].cumsum()
        for each in (scores.distances, np.ones(len(scores.starts)))
    )
    return np.where(count > 0, total / np.maximum(count, 1), np.median(scores.distances))


def _standardised(values: Floats) -> Floats:
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    values = values - middle
    reach = high - low or np.median(np.abs(values[values != 0]) if values.any() else 1.0)
    values = np.clip(values, -_LARGEST_VALUE * reach, _LARGEST_VALUE * reach) / reach
    return np.asarray(values / (values.std() or 1.0))


def _starts(missing: Floats, width: int, step: int) -> Integers:
    """Of windows `step` apart, the last one included, that have not many more holes than most."""
    last = len(missing) - 1 - width
    starts = np.append(np.arange(0, last, step), last)
    holes = missing[starts + width] - missing[starts]
    return starts[holes <= np.quantile(holes, 0.75) + width / 16] if missing[-1] else starts


def _parts(sums: Floats, starts: Integers, width: int, view: str) -> Features:
    """The means of each window's parts: as they are, about their own mean, or also scaled to one size."""
    part = width // _PARTS
    means = np.lib.stride_tricks.sliding_window_view((sums[part:] - sums[:-part]) / part, width - part + 1)
    parts = means[starts, ::part]
    if view != "values":
        parts -= ((sums[starts + width] - sums[starts]) / width)[:, None]
    if view == "shape":
        parts /= np.sqrt(np.einsum("ij,ij->i", parts, parts) / _PARTS)[:, None] + _FLAT
    return np.asarray(parts, np.float32)


def _among(view: str, summaries: Features, starts: Integers, width: int, stop: int) -> Scores:
    """Against the windows that end by `stop`."""
    summaries = summaries / (summaries.std(axis=0) + np.float32(1e-4))
    windows = Windows(_turned(summaries, _whitening(summaries, 0.05)), starts)
    known = np.flatnonzero(starts + width <= stop)
    references = windows.take(known[:: 2 * len(known) // _MOST_REFERENCES + 1])
    return Scores(view, width, starts, nearest_distances(windows, references, width))


def _whitening(features: Features, floor: float) -> Features:
    """Makes the ways in which windows seldom differ count most, up to a `floor` as a share of the mean variance."""
    variances, axes = principal_axes(features)
    return np.ascontiguousarray(axes / np.sqrt(variances + floor * variances.mean() + 1e-8), np.float32)


def _turned(features: Features, turn: Features) -> Features:
    return np.ascontiguousarray(np.einsum("ij,jk->ik", features, turn))


@kernel
def _summaries(values: Floats, starts: Integers, width: int) -> Features:
    """Each window's mean, slope, least and greatest value; its deviation; its mean and largest step; its mean bend."""
    summaries = np.empty((len(starts), 8), np.float32)
    for at in range(len(starts)):
        window, out = values[starts[at] : starts[at] + width], summaries[at]
        total = squares = slope = steps = largest = bends = step = 0.0
        least = greatest = window[0]
        for row in range(1, width):
            rise, before = window[row] - window[0], step
            step = window[row] - window[row - 1]
            total, squares, slope = total + rise, squares + rise * rise, slope + rise * (row - (width - 1) / 2)
            least, greatest = min(least, window[row]), max(greatest, window[row])
            steps, largest, bends = steps + abs(step), max(largest, abs(step)), bends + abs(step - before) * (row > 1)
        out[0], out[1], out[2], out[3] = window[0] + total / width, slope / width**2, least, greatest
        out[4] = np.sqrt(max(squares / width - (total / width) ** 2, 0.0))
        out[5], out[6], out[7] = steps / width, largest, bends / width
    return summaries
