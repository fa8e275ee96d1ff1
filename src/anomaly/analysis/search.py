"""The search of one batch of series for changes, and for how strange their windows are."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain
from operator import call

import numpy as np

from anomaly.analysis.stretch import REACH, Stretch, described, named
from anomaly.analysis.times_methods.fit import Adjusted
from anomaly.detectors.changes.brief_spells import brief_spells
from anomaly.detectors.changes.change import Change, odd_shapes
from anomaly.detectors.changes.excursions import excursions
from anomaly.detectors.changes.freezes import frozen
from anomaly.detectors.changes.lone_jumps import lone_jumps
from anomaly.detectors.changes.off_seasons import off_seasons
from anomaly.detectors.changes.rough_spells import rough_spells
from anomaly.detectors.changes.routine_shifts import is_routine
from anomaly.detectors.changes.season_lag import shifts_without_lag
from anomaly.detectors.changes.usual_noise import is_usual
from anomaly.detectors.changes.usual_shifts import is_shaped_as_another_cycle, shifts_as_other_cycles
from anomaly.detectors.levels.closed_hours import closed_slots, in_open_hours
from anomaly.detectors.windows.strangeness import CALM_VIEWS, PLAIN_VIEWS, Scores, window_scores
from anomaly.detectors.windows.votes import Vote, column_votes
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.formulas import fill
from anomaly.stats.loess import ONE, bridge
from anomaly.stats.padding import Padded
from anomaly.threads import in_threads

FEWEST_FOR_CHANGES, _FEWEST_FOR_WINDOWS = 40, 256  # the second is a power of 2, which no batch straddles
CELLS_FOR_THREADS = 10_000

_Found = list[tuple[int, Change]]


class Search:
    """Its tables have a padded row for each series, and what it finds goes by the numbers of those rows."""

    def __init__(
        self,
        adjusted: Adjusted,
        batch: Padded,
        values: Floats,
        holes: np.ndarray,
        periods: tuple[int, ...],
        cycles: tuple[int, ...],
    ) -> None:
        """`values` and `holes` are the batch's. `cycles` are the `periods` and those of the calendar."""
        self._adjusted, self._batch, self._periods, self._cycles = adjusted, batch, periods, cycles
        self._values, self._holes, self._lengths, given = values, holes, batch.lengths, batch.rows(adjusted.level)
        self._unfitted = np.isnan(given)  # the holes, closed hours and far spells
        self._level, self._spikes = bridged(given, self._unfitted), self._holes | batch.rows(adjusted.outlying)
        self._votes: list[tuple[int, Vote]] = []
        self.closed = closed_slots(self._values, self._lengths, periods)
        if self.closed.any():
            self.closed[(~self.closed & ~self._holes).sum(axis=1) < FEWEST_FOR_CHANGES] = False

    def run(self, scores: list[Scores], baselines: Integers) -> tuple[list[Stretch], list[tuple[int, Vote]]]:
        """`scores` are those of the windows, if they are known. A stretch has its row for a column."""
        searches: list[Callable[[], _Found]] = [partial(self._by_edges, baselines)]
        if self._values.shape[1] >= _FEWEST_FOR_WINDOWS:
            searches.append(partial(self._by_windows, scores, baselines))
        found = in_threads(call, searches, worthwhile=self._values.size >= CELLS_FOR_THREADS)
        return list(self._news(chain(*found))), self._votes

    def _by_edges(self, baselines: Integers) -> _Found:
        values, level, lengths, spikes = self._values, self._level, self._lengths, self._spikes
        calm, gaps = bridged(level, spikes | self._unfitted), spikes & self._unfitted  # the holes and far spells
        season = self._batch.rows(self._adjusted.season)
        found = list(shifts_without_lag(level, calm, gaps, lengths, season, self._periods))
        shifted = in_open_hours(found, values, level, calm, self.closed, lengths)
        further = ((at, named(change, level[at, : lengths[at]])) for at, change in shifted)
        found = [*frozen(values, lengths), *brief_spells(values), *further]
        found += _unless_known(excursions(values, spikes, lengths), found)
        sizes = np.abs(level[:, 1:] - level[:, :-1])
        found += rough_spells(sizes, self._unfitted, lengths, baselines, self._cycles)
        return found + _unless_known(lone_jumps(values, level, sizes, self._unfitted, lengths), found)

    def _by_windows(self, scores: list[Scores], baselines: Integers) -> _Found:
        holes, lengths = self._holes, self._lengths
        wholes, calms = bridged(self._values, holes), calm_values(self._adjusted, self._batch, holes)
        if not len(rows := np.flatnonzero(wholes.min(axis=1) < wholes.max(axis=1))):
            return []
        some = rows if len(rows) < len(wholes) else slice(None)
        given = holes[some], lengths[some], baselines[some]
        if not scores:
            scores = window_scores(wholes[some], *given, PLAIN_VIEWS) + window_scores(calms[some], *given, CALM_VIEWS)
        switches = _are_switches(wholes, holes)
        self._votes += zip(rows.tolist(), column_votes(scores, self._spikes[some], switches[some]), strict=True)
        # In mostly tied data any move is an odd shape.
        shapes = ((int(rows[at]), change) for at, change in _shapes(scores, holes[some], self._periods))
        return [(at, change) for at, change in shapes if 2 * np.count_nonzero(np.diff(calms[at])) > lengths[at]]

    def _news(self, found: Iterable[tuple[int, Change]]) -> Iterator[Stretch]:
        """The changes that are not the way of their series."""
        off_season = cache(lambda at: off_seasons(self._values[at, : self._lengths[at]], self._periods))
        steps: dict[int, list[int]] = defaultdict(list)
        for at, change in found:
            # A window across a step is odd for that alone, wherever in it the step lies.
            if change.kind == "shape" and any(
                change.stop - change.width <= step <= change.start + change.width for step in steps[at]
            ):
                continue
            # A shift of level may still be an outage, beside a spell that only recurs or ahead of a fade.
            faded, off = off_season(at)
            if faded[change.start] if change.kind == "level" else off[change.start : change.stop].any():
                continue
            if stretch := self._unless_usual(at, change):
                if stretch.change.kind == "level" and stretch.change.lasts:
                    steps[at].append(stretch.change.start)
                yield stretch

    def _unless_usual(self, at: int, change: Change) -> Stretch | None:
        row, first = (at, slice(self._lengths[at])), self._batch.firsts[at]
        values, level, closed = self._values[row], self._level[row], self.closed[row]
        if is_usual(values, change, self._cycles) or self._as_other_cycles(at, change):
            return None
        if change.kind == "level" and closed.any():
            values, level = np.where(closed, np.nan, [values, level])
        change, now, usual = described(values, level, self._adjusted.unit[first:], change, self._periods)
        if change.kind == "level" and now == usual and _while_closed(closed, change, self._periods):
            usual = float(np.nanmin(self._values[row]))
        if change.kind == "level" and is_routine(values, change, now, usual):
            return None
        return Stretch(at, change, now, usual, bool(self._adjusted.counted[first + change.start]))

    def _as_other_cycles(self, at: int, change: Change) -> bool:
        if not self._periods or change.kind not in ("level", "shape"):
            return False
        row = at, slice(self._lengths[at])
        if change.kind == "shape":
            calm = np.where(self._spikes[row], np.nan, self._values[row])
            return is_shaped_as_another_cycle(calm, change, self._periods)
        values, level = np.where(self._unfitted[row], np.nan, [self._values[row], self._level[row]])
        return shifts_as_other_cycles(values, level, change, self._periods)


def _unless_known(further: Iterator[tuple[int, Change]], known: _Found) -> _Found:
    ends = {(at, row) for at, (start, stop, kind, *_) in known if kind in ("level", "frozen") for row in (start, stop)}
    near = range(-REACH, REACH + 1)
    return [(at, change) for at, change in further if all((at, change.start + step) not in ends for step in near)]


def _while_closed(closed: np.ndarray, change: Change, periods: tuple[int, ...]) -> bool:
    """Whether it leaves a rest that held a cycle earlier, so that no open hour says what is usual."""
    start = change.start
    return not closed[start] and any(period <= start and closed[start - period] for period in periods)


def _shapes(scores: list[Scores], all_holes: np.ndarray, periods: tuple[int, ...]) -> Iterator[tuple[int, Change]]:
    found: dict[int, list[Change]] = defaultdict(list)
    for at, change in chain(*(odd_shapes(one, periods) for one in scores if one.view == "shape")):
        holes = all_holes[at, : scores[0].lengths[at]]
        near = slice(max(change.start - change.width, 0), change.stop + change.width)
        known = any(other.start < near.stop and near.start < other.stop for other in found[at])
        gappy = holes[near].mean() > 2 * holes.mean() or _has_run(holes[near], max(change.width // 8, 3))
        if not known and not gappy:  # the line across a hole is an odd shape of our own making
            found[at].append(change)
            yield at, change


def plain_vote(values: Floats, baseline: int) -> Vote | None:
    """Of the windows of one series that has no fit."""
    if len(values) < _FEWEST_FOR_WINDOWS:
        return None
    holes = np.isnan(values)[None]
    wholes = bridged(values[None], holes)
    scores = window_scores(wholes, holes, np.array([len(values)]), np.array([baseline]), PLAIN_VIEWS + CALM_VIEWS)
    return column_votes(scores, holes, _are_switches(wholes, holes))[0]


def _are_switches(wholes: Floats, holes: np.ndarray) -> np.ndarray:
    return np.asarray(((wholes == 0) | (wholes == 1) | holes).all(axis=1))


def calm_values(adjusted: Adjusted, batch: Padded, holes: np.ndarray) -> Floats:
    """The values with what was expected in place of their spikes."""
    rows = map(batch.rows, (adjusted.outlying, adjusted.expected, adjusted.values))
    calm = np.where(*rows)
    return bridged(calm if adjusted.lift is None else calm + batch.rows(adjusted.lift), holes)


def bridged(values: Floats, gaps: np.ndarray) -> Floats:
    """Each row with straight lines across its gaps."""
    if not gaps.any():
        return values
    lined = np.where(gaps, np.nan, values)
    _bridge_rows(lined.ravel(), values.shape[1])
    return lined


@kernel
def _bridge_rows(values: Floats, length: int) -> None:
    for start in range(0, len(values), length):
        if bridge(values, (start, start + 1, ONE, length)):
            fill(values, start, 0.0, length)


def _has_run(marks: np.ndarray, length: int) -> bool:
    counts = np.append(0, marks.cumsum())
    return bool((counts[length:] - counts[:-length] == length).any())
