"""One order of rows, and one probability, from single values, changes and strange stretches.

The line is the default alpha of a series. It is used whatever alpha was asked for, so that alpha moves no probability.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.calibration import Calibration, per_series
from anomaly.analysis.options import Criteria
from anomaly.analysis.stretches import Stretch
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.pareto_mixture import TINY

_LIFT = 30.0
_BACKING = 0.4  # of the greatest strangeness in the series
_UNBACKED_LINE = 0.03  # of the line
_FEW, _SHORT = 4, 100
_STRENGTH_POWER = 8  # so that the probability of a change falls far more slowly than a normal tail
_RIMS = {"level": 1, "frozen": 0, "relation": 2}
_VAGUE_RIM = 24
_PLAIN_SPIKE = 9.0
_CLEAR, _PAST = 5.0, 6  # times the sixth largest surprisal, which five spikes cannot move
_LEAST_HIGH = 2.0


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
    tops = per_series(np.fmax, strangeness, edges, 0.0)
    kept, doubted = [], defaultdict(list)
    for span in spans:
        inside = strangeness[span.rows]
        typical = inside.max() if len(inside) <= _SHORT else np.median(inside)
        if typical >= _BACKING * tops[span.series] or span.stretch.change.kind == "frozen":
            kept.append(span)
        else:
            doubted[span.series].append(span._replace(rows=slice(span.rows.start, span.rows.start + 1)))
    for group in doubted.values():
        strengths = sorted(span.stretch.change.strength for span in group)
        bar = 2 * strengths[-_FEW - 1] if len(group) > _FEW else 0.0
        kept += [span for span in group if span.stretch.change.strength > bar]
    return kept


def routine_flips(
    values: list[Floats], deviations: list[Floats], points: Calibration, edges: Integers
) -> NDArray[np.bool_]:
    """The rows under the line for a 0/1 column alone, where there are many, and measured columns beside it."""
    lengths = np.diff(edges)
    rows = np.flatnonzero(points.probability < np.repeat(_lines(edges), lengths))
    routine = np.zeros(len(points.probability), np.bool_)
    if len(values) > 1 and len(rows) >= _FEW:
        measured = np.array([per_series(np.add, (each != 0) & (np.abs(each - 1) > 0), edges, 0) > 0 for each in values])
        series = edges.searchsorted(rows, "right") - 1
        worst = np.nan_to_num([each[rows] for each in deviations]).argmax(axis=0)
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
    lines, bounds = _lines(edges), np.ones(len(strangeness))
    for series, rows, stretch in spans:
        bound = lines[series] / 2 * stretch.change.strength**-_STRENGTH_POWER
        bounds[rows] = np.minimum(bounds[rows], max(bound, TINY))
    surprisal = points.surprisal.copy()
    probability = np.where(routine, np.repeat(lines, np.diff(edges)), points.probability)
    for series in np.flatnonzero(per_series(np.add, (strangeness > 0) | (bounds < 1) | routine, edges, 0)).tolist():
        judged = edges[series] + np.flatnonzero(~np.isnan(probability[edges[series] : edges[series + 1]]))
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
    sure = (probability < line) | (bounds < 1)
    doubted = sure & (probability > _UNBACKED_LINE * line) & (bounds == 1)
    doubted &= strangeness < _BACKING * strangeness.max(initial=0.0)
    clear = surprisal > _clear_bar(surprisal[~sure])
    doubted &= ~clear
    sure &= ~doubted | (doubted.sum() <= 2)
    probability, scores = np.minimum(probability, bounds), np.log1p(surprisal) + _LIFT * strangeness
    rest = np.flatnonzero(~sure)
    scores[clear & ~sure] = scores[rest].max(initial=0.0) + np.log1p(surprisal[clear & ~sure])
    rest = rest[scores[rest].argsort()]
    shared = np.sort(np.maximum(probability[rest], line))[::-1]
    probability[rest] = shared[scores[rest].searchsorted(scores[rest])]
    # Rounded, or adding them to the scores could make ties of unequal probabilities.
    logs = np.floor(np.log(np.maximum(probability[sure], TINY)) * 1e9) / 1e9
    absurd = np.where(probability[sure] <= TINY, scores[sure], 0.0)  # too far out for a probability to part
    scores[sure], probability[sure] = scores[rest].max(initial=0.0) - logs + absurd, np.exp(logs)
    return scores, probability


def _clear_bar(others: Floats) -> float:
    """What a spike must pass to stand clear of noise that looks normal. No spike does among ties or a heavy tail."""
    high = float(np.partition(others, -_PAST)[-_PAST]) if len(others) >= _PAST else 0.0
    return _CLEAR * high if _LEAST_HIGH < high < np.log(len(others)) + 1 else np.inf


def _lines(edges: Integers) -> Floats:
    return Criteria().alphas(np.diff(edges))
