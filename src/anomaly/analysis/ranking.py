"""One order of rows, and one probability, from single values, changes and strange stretches.

The line is the default alpha of a series. It is used whatever alpha was asked for, so that alpha moves no probability.
"""

from collections import defaultdict
from collections.abc import Callable
from operator import call
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.calibration import Calibration, per_series
from anomaly.analysis.options import Criteria
from anomaly.analysis.stretch import Stretch
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.pareto_mixture import TINY
from anomaly.stats.quantiles import median_of
from anomaly.threads import in_threads

_LIFT = 30.0
_BACKING = 0.4  # of the greatest strangeness in the series
_UNBACKED_LINE = 0.03  # of the line
_FEW, _SHORT = 4, 100
_STRENGTH_POWER = 8  # so that the probability of a change falls far more slowly than a normal tail
_RIMS = {"level": 1, "missed": 0, "stuck": 0, "brief": 0, "frozen": 0, "relation": 2}
_VAGUE_RIM = 24
_PLAIN_SPIKE = 9.0
_CLEAR, _PAST = 5.0, 6  # times the sixth largest surprisal, which five spikes cannot move
_LEAST_HIGH = 2.0
_ROWS_FOR_THREADS = 50_000


class Span(NamedTuple):
    """The rows of a stretch."""

    series: int
    rows: slice
    stretch: Stretch


def spans_of(stretches: list[Stretch], slots: Integers, points: Calibration, edges: Integers) -> list[Span]:
    """Each takes in the values flagged at its rims, which are the same event."""
    if not stretches:
        return []
    spans, lines, judged = [], _lines(edges), np.flatnonzero(~np.isnan(points.probability))
    places = slots[judged]
    for stretch in stretches:
        first, last = places.searchsorted([stretch.change.start, stretch.change.stop]).tolist()
        if first == last:
            continue
        start, stop = int(judged[first]), int(judged[last - 1]) + 1
        series, rim = int(edges.searchsorted(start, "right")) - 1, _RIMS.get(stretch.change.kind, _VAGUE_RIM)
        low, high = max(start - rim, edges[series]), min(stop + rim, edges[series + 1])
        near = low + np.flatnonzero(points.probability[low:high] < lines[series])
        spans.append(Span(series, slice(int(near.min(initial=start)), int(near.max(initial=stop - 1)) + 1), stretch))
    return spans


def backed(spans: list[Span], strangeness: Floats, edges: Integers) -> list[Span]:
    """Where something far stranger goes on in a series, a change keeps only its start, and only if it is one of few."""
    if not spans:
        return []
    tops = per_series(np.fmax, strangeness, edges, 0.0)
    kept, doubted = [], defaultdict(list)
    for span in spans:
        inside = strangeness[span.rows]
        typical = inside.max() if len(inside) <= _SHORT else median_of(inside)
        if typical >= _BACKING * tops[span.series] or span.stretch.change.kind == "frozen" or span.stretch.far:
            kept.append(span)
        else:
            doubted[span.series].append(span._replace(rows=slice(span.rows.start, span.rows.start + 1)))
    for group in doubted.values():
        strengths = sorted(span.stretch.change.strength for span in group)
        bar = 2 * strengths[-_FEW - 1] if len(group) > _FEW else 0.0
        kept += [span for span in group if span.stretch.change.strength > bar]
    return kept


def routine_flips(values: Floats, deviations: Floats, points: Calibration, edges: Integers) -> NDArray[np.bool_]:
    """The rows under the line for a 0/1 column alone, where there are many, and measured columns beside it."""
    routine = np.zeros(len(points.probability), np.bool_)
    if len(values) < 2:
        return routine
    rows = np.flatnonzero(points.probability < np.repeat(_lines(edges), np.diff(edges)))
    worst = np.nan_to_num(deviations[:, rows]).argmax(axis=0)
    if np.count_nonzero((values[worst, rows] == 0) | (values[worst, rows] == 1)) >= _FEW:
        measured = np.array([per_series(np.add, (each != 0) & (np.abs(each - 1) > 0), edges, 0) > 0 for each in values])
        series = edges.searchsorted(rows, "right") - 1
        flips = ~measured[worst, series] & measured[:, series].any(axis=0)
        routine[rows] = flips & (np.bincount(series, flips)[series] >= _FEW)
    return routine


def beside_frozen(spans: list[Span], deviations: Floats, points: Calibration, edges: Integers) -> NDArray[np.bool_]:
    """The rows that are under the line only because a frozen stretch has shrunk the scale about it."""
    beside, lines = np.zeros(len(deviations), np.bool_), _lines(edges)
    for series, rows, stretch in spans:
        if stretch.change.kind == "frozen":
            near = slice(max(rows.start - _VAGUE_RIM, edges[series]), min(rows.stop + _VAGUE_RIM, edges[series + 1]))
            beside[near] = (points.probability[near] < lines[series]) & (deviations[near] < _PLAIN_SPIKE)
    return beside


def ranked(
    points: Calibration, strangeness: Floats, spans: list[Span], routine: NDArray[np.bool_], edges: Integers
) -> tuple[Floats, Floats]:
    """Surprisals and probabilities. A series with nothing but single values to go by keeps those of `points`."""
    if not (spans or routine.any() or strangeness.any()):
        return points.surprisal, points.probability
    lines, bounds = _lines(edges), np.ones(len(strangeness))
    for series, rows, stretch in spans:
        bound = lines[series] / 2 * stretch.change.strength**-_STRENGTH_POWER
        bounds[rows] = np.minimum(bounds[rows], max(bound, TINY))
    surprisal, probability = points.surprisal.copy(), points.probability.copy()
    flips = np.flatnonzero(routine)
    probability[flips] = lines[edges.searchsorted(flips, "right") - 1]
    for series in np.flatnonzero(per_series(np.maximum, (strangeness > 0) | (bounds < 1) | routine, edges, 0)).tolist():
        whole = slice(edges[series], edges[series + 1])
        unjudged = np.isnan(probability[whole])
        judged = edges[series] + np.flatnonzero(~unjudged) if unjudged.any() else whole
        surprisal[judged], probability[judged] = _rank_series(
            surprisal[judged], probability[judged], strangeness[judged], bounds[judged], lines[series]
        )
    return surprisal, probability


def _rank_series(
    surprisal: Floats, probability: Floats, strangeness: Floats, bounds: Floats, line: float
) -> tuple[Floats, Floats]:
    """Rows under the line come first, by their own probability; many just under it need strange surroundings.

    The rest go by strangeness, and share out the probabilities that they had, so any alpha flags as many as before.
    A spike that stands clear is never doubted, and leads the rest if it is not under the line.
    """
    sure = np.flatnonzero((probability < line) | (bounds < 1))
    clear = surprisal > _clear_bar(np.delete(surprisal, sure))
    doubted = (probability[sure] > _UNBACKED_LINE * line) & (bounds[sure] == 1) & ~clear[sure]
    doubted &= strangeness[sure] < _BACKING * strangeness.max(initial=0.0)
    sure = sure[~doubted] if doubted.sum() > 2 else sure
    scores, shared = np.log1p(surprisal) + _LIFT * strangeness, np.maximum(probability, line)
    own, least = scores[sure], np.minimum(probability[sure], bounds[sure])
    scores[sure], shared[sure], clear[sure] = -np.inf, np.inf, False  # so that they stay out of the way of the rest
    scores[clear] = scores.max(initial=0.0) + np.log1p(surprisal[clear])
    jobs: list[Callable[[], Any]] = [scores.argsort, shared.sort]
    order, _ = in_threads(call, jobs, worthwhile=len(scores) >= _ROWS_FOR_THREADS)
    probability = _shared_out(scores, order, shared)
    # Rounded, or adding them to the scores could make ties of unequal probabilities.
    logs = np.floor(np.log(np.maximum(least, TINY)) * 1e9) / 1e9
    absurd = np.where(least <= TINY, own, 0.0)  # too far out for a probability to part
    scores[sure], probability[sure] = scores.max(initial=0.0) - logs + absurd, np.exp(logs)
    return scores, probability


@kernel
def _shared_out(scores: Floats, order: Integers, ascending: Floats) -> Floats:
    """The greatest probability goes to the least score. Equal scores get the greatest of theirs."""
    probability, last, given = np.empty(len(scores)), np.nan, np.nan
    for rank, row in enumerate(order):
        if scores[row] != last:
            last, given = scores[row], ascending[len(order) - 1 - rank]
        probability[row] = given
    return probability


def _clear_bar(others: Floats) -> float:
    """What a spike must pass to stand clear of noise that looks normal. No spike does among ties or a heavy tail."""
    high = float(np.partition(others, -_PAST)[-_PAST]) if len(others) >= _PAST else 0.0
    return _CLEAR * high if _LEAST_HIGH < high < np.log(len(others)) + 1 else np.inf


def _lines(edges: Integers) -> Floats:
    return Criteria().alphas(np.diff(edges))
