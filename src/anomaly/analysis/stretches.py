"""What `auto` sees beyond single values: clear changes, which are flagged, and strange stretches, which rank high."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from operator import call
from typing import NamedTuple, cast

import numpy as np

from anomaly.analysis.deviations import bounded
from anomaly.analysis.second_fit import fit_without
from anomaly.analysis.stretch import REACH, Stretch, described, merged, middle, named
from anomaly.analysis.times_methods.fit import Adjusted, Fit, Series
from anomaly.detectors.brief_spells import brief_spells
from anomaly.detectors.broken_relations import broken_relations
from anomaly.detectors.changes import Change, frozen, odd_shapes
from anomaly.detectors.closed_hours import closed_slots, in_open_hours
from anomaly.detectors.counters import counter_rates
from anomaly.detectors.excursions import excursions
from anomaly.detectors.far_spells import FEWEST, far_spells
from anomaly.detectors.launches import SHORTEST_PAUSE, Pause, leave_out_pauses
from anomaly.detectors.off_seasons import off_seasons
from anomaly.detectors.routine_shifts import is_routine
from anomaly.detectors.season_lag import shifts_without_lag
from anomaly.detectors.strange_windows import CALM_VIEWS, PLAIN_VIEWS, Scores, window_scores
from anomaly.detectors.usual_noise import is_usual
from anomaly.detectors.window_votes import Vote, column_votes, joint_strangeness
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.formulas import fill
from anomaly.stats.loess import ONE, bridge
from anomaly.stats.padding import Padded, of_like_lengths
from anomaly.threads import in_threads, side_by_side

_FEWEST_FOR_CHANGES, _FEWEST_FOR_WINDOWS = 40, 256  # the second is a power of 2, which no batch straddles
_PAUSE_STRENGTH = 2.0
_CELLS_FOR_THREADS = 10_000


class _Seen(NamedTuple):
    stretches: Sequence[Stretch] = ()
    votes: Sequence[tuple[int, Vote]] = ()
    closed: Integers = np.empty(0, np.int64)


class Survey:
    """Takes the columns of series that lie end to end a few at a time, and keeps little of each."""

    def __init__(
        self, edges: Integers, baselines: Integers, periods: tuple[int, ...], calendar: tuple[int, ...], width: int
    ) -> None:
        """`baselines` says how many of each series' first slots are mostly normal. `width` columns will come."""
        self._edges, self._baselines, self._periods, self._width = edges, baselines, periods, width
        self._cycles = tuple({*periods, *calendar})
        self._columns: list[Floats] = []
        self._votes: dict[int, Vote] = {}
        self._found: list[Stretch] = []
        self._closures: list[Integers] = []

    def add(self, series: Series, fit: Callable[[Series], Fit], n_columns: int) -> Fit:
        """The next columns, end to end, and what fits them. Gives that fit."""
        given, pauses = series.values, list[Pause]()
        if not self._baselines.any():  # a baseline says that the zeros before a launch are what is normal
            values, pauses = leave_out_pauses(given, series.edges, series.periods)
            series = Series(values, _cut_at_empty_ends(values, series.edges), series.periods)
        fitting = partial(self._fitted, series, fit)
        alone = len(series.edges) == 2 and len(series.values) >= _CELLS_FOR_THREADS
        fitted, scores = self._scored_while_fitted(series, fitting) if alone else (fitting(), [])
        adjusted, first = cast(Adjusted, fitted.adjusted), len(self._columns)
        self._columns += list(adjusted.values.reshape(n_columns, self._edges[-1]))
        jobs = [partial(self._search, adjusted, first, scores, batch) for batch in _batches(series.edges)]
        jobs += [partial(self._relations)] if len(self._columns) == self._width > 1 else []
        for found, votes, closed in in_threads(call, jobs, worthwhile=len(series.values) >= _CELLS_FOR_THREADS):
            self._found += found
            self._closures.append(closed)
            for number, vote in votes:
                self._votes[number] = vote.plus(self._votes[number]) if number in self._votes else vote
        given = bounded(given, copy=False) if pauses else given
        for pause in pauses:
            self._add_pause(pause, given, fitted, first)
        return fitted

    def _fitted(self, series: Series, fit: Callable[[Series], Fit]) -> Fit:
        """Without any far spells, which are changes."""
        fitted = fit(series)
        if spells := list(self._far_spells(cast(Adjusted, fitted.adjusted), series.edges)):
            fitted = fit_without(spells, series, fit, fitted)
            self._found += [self._stretch_of(spell, cast(Adjusted, fitted.adjusted)) for spell in spells]
        return fitted

    def _far_spells(self, adjusted: Adjusted, edges: Integers) -> Iterator[Change]:
        """But for those that a baseline shows to be normal."""
        for spells in far_spells(adjusted.values, adjusted.level, edges, self._cycles):
            slot = spells[FEWEST - 1].start % self._edges[-1]
            series = self._edges.searchsorted(slot, "right") - 1
            if slot >= self._edges[series] + self._baselines[series]:
                yield from spells

    def _stretch_of(self, spell: Change, adjusted: Adjusted) -> Stretch:
        column, slot = divmod(spell.start, int(self._edges[-1]))
        now, usual = (middle(field[spell.start : spell.stop]) for field in (adjusted.values, adjusted.expected))
        change, counted = spell.moved(slot - spell.start), bool(adjusted.counted[spell.start])
        return Stretch(len(self._columns) + column, change, now, usual, counted, far=True)

    def _add_pause(self, pause: Pause, given: Floats, fitted: Fit, first_column: int) -> None:
        """Its ends are changes. Between them all is closed and as expected, but for the strays."""
        (places, closing, strays, opening), adjusted = pause, cast(Adjusted, fitted.adjusted)
        column, first = divmod(places.start, int(self._edges[-1]))
        counted = bool(adjusted.counted[np.r_[closing, opening]].any())
        fitted.expected[places], fitted.scale[places] = given[places], 0.0
        fitted.expected[strays] = np.append(np.nanmin(given[places]), given[strays])[:-1] if counted else 0.0
        self._closures.append(first + np.flatnonzero(fitted.expected[places] == given[places]))
        rest = middle(given[places]) if len(closing) and not counted else 0.0

        def add(place: int, now: float, usual: float) -> None:
            start = first + place - places.start
            change = Change(start, start + 1, "frozen" if rest else "level", _PAUSE_STRENGTH, 1)
            self._found.append(Stretch(first_column + column, change, now, usual, counted, at_pause=True))

        if len(closing):  # an office that closes on a Friday is first missed on Monday
            past = first - self._edges[self._edges.searchsorted(first, "right") - 1]
            cycle = max((period for period in self._periods if period <= past), default=1)
            busy = np.abs(adjusted.values[places.start - cycle : places.start]) > 0
            missed = np.resize(busy, places.stop - places.start) & ~np.isnan(given[places])
            add(places.start + int(missed.argmax()), rest, middle(adjusted.values[closing]))
        if len(opening) and not rest:
            add(int(opening[0]), middle(adjusted.values[opening]), 0.0)

    def _scored_while_fitted(self, series: Series, fitting: Callable[[], Fit]) -> tuple[Fit, list[Scores]]:
        """The fit of one series keeps only one core busy, and most views of its windows need not wait for it."""
        values = bounded(series.values, copy=False)
        values = (counter_rates(values, series.edges) or [values])[0][None]
        holes, (batch,) = np.isnan(values), _batches(series.edges)

        def after_fit() -> tuple[Fit, list[Scores]]:
            fitted = fitting()
            calm = _calm(cast(Adjusted, fitted.adjusted), batch, holes)
            return fitted, window_scores(calm, holes, batch.lengths, self._baselines, CALM_VIEWS)

        plain = partial(window_scores, _bridged(values, holes), holes, batch.lengths, self._baselines, PLAIN_VIEWS)
        first, others = side_by_side(after_fit, plain)
        fitted, shapes = first
        return fitted, others + shapes

    def _search(self, adjusted: Adjusted, first_column: int, scores: list[Scores], batch: Padded) -> _Seen:
        """`scores` are those of the batch's windows, if they are known."""
        values = batch.rows(adjusted.values)
        holes, longest = np.isnan(values), values.shape[1]
        if not (enough := longest - holes.sum(axis=1, dtype=np.int32) >= _FEWEST_FOR_CHANGES).all():
            rest = Padded(batch.firsts[enough], batch.lengths[enough])
            return self._search(adjusted, first_column, scores, rest) if enough.any() else _Seen()
        (columns, starts), lengths = np.divmod(batch.firsts, self._edges[-1]), batch.lengths
        series = self._edges.searchsorted(starts, "right") - 1
        spikes, stretches = holes | batch.rows(adjusted.outlying), []
        votes: list[tuple[int, Vote]] = []
        given = batch.rows(adjusted.level)
        level = _bridged(given, unfitted := np.isnan(given))  # the holes, and closed hours that the fit left out
        closed = closed_slots(values, lengths, self._periods)
        if closed.any():
            closed[(~closed & ~holes).sum(axis=1) < _FEWEST_FOR_CHANGES] = False

        def by_edges() -> list[tuple[int, Change]]:
            calm, gaps = _bridged(given, spikes | unfitted), spikes & unfitted  # the holes and far spells
            found = list(shifts_without_lag(level, calm, gaps, lengths, batch.rows(adjusted.season), self._periods))
            shifted = in_open_hours(found, values, level, calm, closed, lengths)
            further = ((at, named(change, level[at, : lengths[at]])) for at, change in shifted)
            found = [*frozen(values, lengths), *brief_spells(values), *further]
            return found + _unless_known(excursions(values, spikes, lengths), found)

        def by_windows() -> list[tuple[int, Change]]:
            wholes, calms = _bridged(values, holes), _calm(adjusted, batch, holes)
            if not len(rows := np.flatnonzero(wholes.min(axis=1) < wholes.max(axis=1))):
                return []
            some = rows if len(rows) < len(values) else slice(None)
            given = holes[some], lengths[some], self._baselines[series[some]]
            if not (seen := scores):
                seen = window_scores(wholes[some], *given, PLAIN_VIEWS) + window_scores(calms[some], *given, CALM_VIEWS)
            switches = ((wholes == 0) | (wholes == 1) | holes).all(axis=1)
            own = column_votes(seen, spikes[some], switches[some])
            votes.extend(map(self._for_whole_series, series[some].tolist(), starts[some].tolist(), own))
            # In mostly tied data any move is an odd shape.
            shapes = ((int(rows[at]), change) for at, change in _shapes(seen, holes[some]))
            return [(at, change) for at, change in shapes if 2 * np.count_nonzero(np.diff(calms[at])) > lengths[at]]

        searches = [by_edges, by_windows] if longest >= _FEWEST_FOR_WINDOWS else [by_edges]
        found = chain(*in_threads(call, searches, worthwhile=values.size >= _CELLS_FOR_THREADS))
        off_season = cache(lambda at: off_seasons(values[at, : lengths[at]], self._periods))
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
            row = at, slice(lengths[at])
            own, adjusted_own = values[row], level[row]
            if is_usual(own, change, self._cycles):
                continue
            if change.kind == "level" and closed[row].any():
                own, adjusted_own = np.where(closed[row], np.nan, [own, adjusted_own])
            change, now, usual = described(own, adjusted_own, adjusted.unit[batch.firsts[at] :], change, self._periods)
            if change.kind == "level" and now == usual and _while_closed(closed[row], change, self._periods):
                usual = float(np.nanmin(values[row]))
            if change.kind == "level" and is_routine(own, change, now, usual):
                continue
            if change.kind == "level" and change.lasts:
                steps[at].append(change.start)
            counted = bool(adjusted.counted[batch.firsts[at] + change.start])
            change = change.moved(int(starts[at]))
            stretches.append(Stretch(first_column + int(columns[at]), change, now, usual, counted))
        return _Seen(stretches, votes, batch.places(closed) % self._edges[-1])

    def _for_whole_series(self, series: int, start: int, vote: Vote) -> tuple[int, Vote]:
        """With nothing strange in the empty ends that were cut off."""
        ends = start - self._edges[series], self._edges[series + 1] - start - len(vote.squares)
        return series, vote._replace(squares=np.pad(vote.squares, ends)) if any(ends) else vote

    def closed(self) -> Integers:
        """The slots at which every column rests, as it does in each cycle."""
        slots = np.concatenate([np.empty(0, np.int64), *self._closures])
        return np.flatnonzero(np.bincount(slots) == len(self._columns))

    def strangeness(self) -> Floats:
        """For each slot; 0 where its surroundings are ordinary."""
        strangeness = np.zeros(self._edges[-1])
        for series, vote in self._votes.items():
            if vote.stands_out():
                first, last = self._edges[series : series + 2]
                strangeness[first:last] = joint_strangeness(vote, int(self._baselines[series]))
        return strangeness

    def stretches(self) -> list[Stretch]:
        return merged(self._found, self._edges, len(self._columns))

    def _relations(self) -> _Seen:
        found = []
        for series in np.flatnonzero(np.diff(self._edges) >= _FEWEST_FOR_CHANGES).tolist():
            first, last = self._edges[series : series + 2].tolist()
            table = np.stack([column[first:last] for column in self._columns])
            holes = np.isnan(table)
            columns = np.flatnonzero(2 * np.count_nonzero(holes, axis=1) < last - first)
            rows = np.flatnonzero(~holes[columns].any(axis=0))
            if len(columns) < 2 or len(rows) < _FEWEST_FOR_CHANGES:
                continue
            table = table[np.ix_(columns, rows)] if holes.any() else table
            for at, change, now, usual in broken_relations(table, int(rows.searchsorted(self._baselines[series]))):
                found.append(Stretch(int(columns[at]), change.placed(rows).moved(first), now, usual))
        return _Seen(found)


def _unless_known(further: Iterator[tuple[int, Change]], known: list[tuple[int, Change]]) -> list[tuple[int, Change]]:
    starts = {(at, change.start) for at, change in known if change.kind in ("level", "frozen")}
    near = range(-REACH, REACH + 1)
    return [(at, change) for at, change in further if all((at, change.start + step) not in starts for step in near)]


def _while_closed(closed: np.ndarray, change: Change, periods: tuple[int, ...]) -> bool:
    """Whether it leaves a rest that held a cycle earlier, so that no open hour says what is usual."""
    start = change.start
    return not closed[start] and any(period <= start and closed[start - period] for period in periods)


def _shapes(scores: list[Scores], all_holes: np.ndarray) -> Iterator[tuple[int, Change]]:
    found: dict[int, list[Change]] = defaultdict(list)
    for at, change in chain(*(odd_shapes(one) for one in scores if one.view == "shape")):
        holes = all_holes[at, : scores[0].lengths[at]]
        near = slice(max(change.start - change.width, 0), change.stop + change.width)
        known = any(other.start < near.stop and near.start < other.stop for other in found[at])
        gappy = holes[near].mean() > 2 * holes.mean() or _has_run(holes[near], max(change.width // 8, 3))
        if not known and not gappy:  # the line across a hole is an odd shape of our own making
            found[at].append(change)
            yield at, change


def _cut_at_empty_ends(values: Floats, edges: Integers) -> Integers:
    """A long run of holes at either end becomes a series of its own. In the rest it would pass for calm cycles."""
    cuts, long = [], np.flatnonzero(edges[1:] - edges[:-1] > SHORTEST_PAUSE)
    for series in long[np.isnan(values[edges[long]]) | np.isnan(values[edges[long + 1] - 1])].tolist():
        start, stop = edges[series : series + 2].tolist()
        if len(known := start + np.flatnonzero(~np.isnan(values[start:stop]))):
            ends = (known[0], start), (known[-1] + 1, stop)
            cuts += [cut for cut, end in ends if abs(cut - end) >= SHORTEST_PAUSE]
    return np.sort(np.append(edges, cuts)) if cuts else edges


def _batches(edges: Integers) -> Iterator[Padded]:
    return of_like_lengths(edges, edges[1:] - edges[:-1] >= _FEWEST_FOR_CHANGES)


def _calm(adjusted: Adjusted, batch: Padded, holes: np.ndarray) -> Floats:
    """The values with what was expected in place of their spikes."""
    rows = map(batch.rows, (adjusted.outlying, adjusted.expected, adjusted.values))
    return _bridged(np.where(*rows), holes)


def _bridged(values: Floats, gaps: np.ndarray) -> Floats:
    """Each row with straight lines across its gaps."""
    if not gaps.any():
        return values
    bridged = np.where(gaps, np.nan, values)
    _bridge_rows(bridged.ravel(), values.shape[1])
    return bridged


@kernel
def _bridge_rows(values: Floats, length: int) -> None:
    for start in range(0, len(values), length):
        if bridge(values, (start, start + 1, ONE, length)):
            fill(values, start, 0.0, length)


def _has_run(marks: np.ndarray, length: int) -> bool:
    counts = np.append(0, marks.cumsum())
    return bool((counts[length:] - counts[:-length] == length).any())
