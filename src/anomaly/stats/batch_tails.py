"""The `auto` and `empirical` tails of many series at once, with no loop over the series."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.batches import like_lengths
from anomaly.stats.far_heaps import far_heaps, without_heaps
from anomaly.stats.lanes.folds import marked
from anomaly.stats.lanes.vectors import filled, load, store
from anomaly.stats.pareto_mixture import TINY, Tails, fit_tails, survival
from anomaly.threads import in_threads, run_in_slices

_CELLS_AT_ONCE = 1 << 16
_EQUAL_ANOMALIES = 5
_GLANCE = 8


class Calibrated(NamedTuple):
    probabilities: Floats
    critical: Floats
    """Per series, about the score at which the probability is alpha; NaN where the tail cannot say."""


class _Verdicts(NamedTuple):
    """A row for each series. A score finds its own through bins that mostly hold a few, which beats a second sort."""

    distinct: Floats
    """The scores, descending, and then a `_GLANCE` of minus infinity."""
    probabilities: Floats
    bins: NDArray[np.uint32]
    """Where each bin starts among the scores."""
    layouts: Floats
    """The least score, and the `bend` and `count` of `_bin`."""


def calibrate(
    scores: Floats,
    edges: Integers,
    alpha: Floats,
    *,
    empirical: bool = False,
    resolution: float = 0.0,
    baseline: NDArray[np.bool_] | None = None,
    under: int = 0,
    seek_heaps: bool = True,
) -> Calibrated:
    """Series i is `scores[edges[i]:edges[i + 1]]`: finite numbers that grow like a distance, or NaN.

    Each score is judged by the others of its series or, given the mask `baseline`, by those that it marks.
    A repeated score is at least as probable as its share. With a `resolution` (see `fit_tails`) that binds only
    past five copies, and then binds all smaller scores too. Each series has `under` more, smaller than those given.
    With `seek_heaps` a far heap is not fitted, unless it is in a baseline.
    """
    scores, new = for_kernels(scores), int(baseline is not None)
    sample = scores if baseline is None else np.where(baseline, scores, np.nan)
    probabilities, critical = np.empty(len(scores)), np.full(len(edges) - 1, np.nan)

    def calibrate_batch(series: Integers) -> None:
        starts, stops, levels = edges[series], edges[series + 1], alpha[series]
        fitted, counts = _sorted_rows(sample, starts, stops)
        counts += under
        asked = _sorted_rows(scores, starts, stops)[0] if new else fitted
        if empirical:
            tails = Tails(np.full(len(series), np.inf), levels, counts, np.empty((0, 0)))
        else:
            tails = _fitted_tails(fitted, counts, resolution, None if new else levels, seek_heaps and not new)
            share = np.maximum(tails.size + new, 1) / np.maximum(counts + new, 1)
            critical[series] = np.where(
                (levels < share) & (counts > 0), tails.score_at(np.minimum(levels / share, 1.0)), np.nan
            )
        shape, ties = (len(series), asked.shape[1] + _GLANCE), _EQUAL_ANOMALIES if resolution else 1
        table = _Verdicts(np.empty(shape), np.empty(shape), np.empty(shape, np.uint32), np.empty((len(series), 3)))
        _judge(asked, fitted, counts, tails, new, ties, table)

        def hand_out(part: slice) -> None:
            _hand_out(scores, starts + part.start, np.minimum(starts + part.stop, stops), table, probabilities)

        run_in_slices(hand_out, asked.shape[1], 2 * _CELLS_AT_ONCE, None)

    alike = like_lengths(edges[1:] - edges[:-1], _CELLS_AT_ONCE)
    in_threads(calibrate_batch, list(alike), worthwhile=len(scores) > _CELLS_AT_ONCE)
    return Calibrated(probabilities, critical)


def _fitted_tails(
    descending: Floats, counts: Integers, resolution: float, alpha: Floats | None, seek_heaps: bool
) -> Tails:
    """With no `alpha`, to a baseline."""
    if seek_heaps and (heaps := far_heaps(descending, counts, resolution)).any():
        return fit_tails(without_heaps(descending, heaps), counts - heaps, resolution, leave_out=True)
    return fit_tails(descending, counts, resolution, leave_out=alpha is not None, alpha=alpha)


def _sorted_rows(scores: Floats, starts: Integers, stops: Integers) -> tuple[Floats, Integers]:
    """A row for each series, from its largest score down to minus infinity; and how many scores each has."""
    counts = stops - starts
    width = int(counts.max())
    rows = np.empty((len(starts), width + 1))
    cells, rows[:, width] = rows[:, :width], np.inf
    if stops[-1] - starts[0] == counts.sum() == cells.size:
        np.negative(scores[starts[0] : stops[-1]].reshape(-1, width), out=cells)
    else:
        np.negative(scores.take(starts[:, None] + np.arange(width), mode="clip"), out=cells)
        cells[np.arange(width) >= counts[:, None]] = np.nan
    if (holes := np.isnan(rows)).any():  # sorting is many times slower with NaN about
        rows[holes], counts = np.inf, width - holes.sum(axis=1)
    cells.sort()
    return np.negative(rows, out=rows), counts


@kernel
def _judge(asked: Floats, fitted: Floats, counts: Integers, tails: Tails, new: int, ties: int, out: _Verdicts) -> None:
    """Judge each distinct score of the sorted rows, by its share or else by its tail."""
    top = np.empty(asked.shape[1] + _GLANCE)
    for row in range(len(asked)):
        distinct, verdicts, bins = out.distinct[row], out.probabilities[row], out.bins[row]
        total = counts[row] + new if counts[row] else np.nan
        count, reached, before, least, above = 0, 0, 0, TINY, int(np.int64(0))
        while asked[row, above] > tails.threshold[row]:
            above += 1
        survival(tails, row, asked, above, top)
        share = max(tails.size[row] + new, 1) / total
        for at in range(asked.shape[1]):
            score = asked[row, at]
            if not score > -np.inf:
                break
            reached += 1 - new
            while new and fitted[row, reached] >= score:
                reached += 1
            last, verdict = asked[row, at + 1] < score, (reached + new) / total
            if at < above:
                if reached - before > ties:
                    least = max(least, (reached - before) / total)
                verdict = max(least, share * top[at])
                before, least = reached if last else before, least if ties > 1 else TINY
            distinct[np.uint64(count)], verdicts[np.uint64(count)] = score, verdict
            count += last
        store(distinct, count, filled(load(distinct, 0, _GLANCE), -np.inf))
        low = distinct[count - 1]
        bend, first = distinct[count // 2] - low + 1e-290, np.uint32(0)
        for at in range(count + 2):
            bins[at] = 0
        for at in range(count):
            bins[_bin(distinct[at] - low, bend, count) + 1] = at + 1
        for at in range(count + 2):
            bins[at] = first = max(first, bins[at])
        out.layouts[row, 0], out.layouts[row, 1], out.layouts[row, 2] = low, bend, count


@kernel
def _hand_out(scores: Floats, starts: Integers, stops: Integers, table: _Verdicts, probabilities: Floats) -> None:
    for row in range(len(starts)):
        distinct, verdicts, bins = table.distinct[row], table.probabilities[row], table.bins[row]
        low, bend, count = table.layouts[row, 0], table.layouts[row, 1], int(table.layouts[row, 2])
        own, found = scores[starts[row] : stops[row]], probabilities[starts[row] :]
        for at in range(len(own)):
            score, held = own[at], _bin(own[at] - low, bend, count)
            place, stop = np.int64(bins[held]), np.int64(bins[held + 1])
            while stop - place > _GLANCE:
                middle = (place + stop) >> 1
                place, stop = (middle, stop) if distinct[middle] >= score else (place, middle)
            place += marked(load(distinct, place, _GLANCE) > score)
            found[at] = verdicts[np.uint64(place)] if score == score else np.nan


@inlined
def _bin(height: float, bend: float, count: int) -> np.uint32:
    """Falls from `count` as `height` rises, and is half way at `bend`, so that a heavy tail crowds no bin."""
    share = bend / (height + bend)
    return np.uint32(count * share if share > 0 else 0.0)
