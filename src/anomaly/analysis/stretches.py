"""What `auto` sees beyond single values: clear changes, which are flagged, and strange stretches, which rank high."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import NamedTuple, cast

import numpy as np

from anomaly.analysis.deviations import bounded
from anomaly.analysis.machines import Machines, find_machines
from anomaly.analysis.routines import Routines
from anomaly.analysis.search import CELLS_FOR_THREADS, FEWEST_FOR_CHANGES, Search, bridged, calm_values
from anomaly.analysis.stretch import Stretch, merged
from anomaly.analysis.times_methods.fit import Adjusted, Fit, Series
from anomaly.detectors.changes.broken_relations import broken_relations
from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.launches import SHORTEST_PAUSE, Pause, leave_out_pauses
from anomaly.detectors.levels.counters import counter_rates
from anomaly.detectors.windows.strangeness import CALM_VIEWS, PLAIN_VIEWS, Scores, window_scores
from anomaly.detectors.windows.votes import Vote, joint_strangeness
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.padding import Padded, of_like_lengths
from anomaly.stats.quantiles import median_of
from anomaly.threads import in_threads, side_by_side

_PAUSE_STRENGTH = 2.0


class _Seen(NamedTuple):
    stretches: Sequence[Stretch] = ()
    votes: Sequence[tuple[int, Vote]] = ()
    closed: Integers = np.empty(0, np.int64)


class Survey:
    """Takes the columns of series that lie end to end a few at a time, and keeps little of each."""

    def __init__(self, routines: Routines, width: int) -> None:
        """`width` columns will come, laid out as the `routines` have them."""
        self._routines, self._width = routines, width
        self._edges, self._baselines, self._periods = routines.edges, routines.baselines, routines.periods
        self._columns: list[Floats] = []
        self._votes: dict[int, Vote] = {}
        self._found: list[Stretch] = []
        self._closures: list[Integers] = []

    def add(self, series: Series, fit: Callable[[Series], Fit], n_columns: int, *, of_states: bool = False) -> Fit:
        """The next columns, end to end, and what fits them. Gives that fit."""
        given, pauses = series.values, list[Pause]()
        if not self._baselines.any():  # a baseline says that the zeros before a launch are what is normal
            values, pauses = leave_out_pauses(given, series.edges, series.periods)
            series = Series(values, _cut_at_empty_ends(values, series.edges), series.periods)
        if machines := None if of_states else find_machines(series, self._routines.calendar):
            series = series._replace(values=series.values.copy())
            series.values[machines.places] = np.nan
        fitting = partial(self._routines.fitted, series, fit, len(self._columns))
        alone = not machines and len(series.edges) == 2 and len(series.values) >= CELLS_FOR_THREADS
        fitted, scores = self._scored_while_fitted(series, fitting) if alone else (fitting(), [])
        adjusted, first = cast(Adjusted, fitted.adjusted), len(self._columns)
        columns = adjusted.values.copy() if machines else adjusted.values
        if machines:
            columns[machines.places] = machines.values[machines.places]
        self._columns += list(columns.reshape(n_columns, self._edges[-1]))
        jobs = [partial(self._search, adjusted, first, scores, batch) for batch in _batches(series.edges)]
        jobs += [partial(self._relations)] if len(self._columns) == self._width > 1 else []
        for found, votes, closed in in_threads(call, jobs, worthwhile=len(series.values) >= CELLS_FOR_THREADS):
            self._found += found
            self._closures.append(closed)
            for start, vote in votes:
                self._count(start, vote)
        if machines:
            fitted = self._add_machines(machines, given, fit, fitted, first)
        given = bounded(given, copy=False) if pauses else given
        for pause in pauses:
            self._add_pause(pause, given, fitted, first)
        return fitted

    def _count(self, start: int, vote: Vote) -> None:
        """It starts at that slot, and there is nothing strange in the empty ends that were cut off."""
        series = int(self._edges.searchsorted(start, "right")) - 1
        if any(ends := (start - self._edges[series], self._edges[series + 1] - start - len(vote.squares))):
            vote = vote._replace(squares=np.pad(vote.squares, ends))
        self._votes[series] = vote.plus(self._votes[series]) if series in self._votes else vote

    def _add_machines(
        self, machines: Machines, given: Floats, fit: Callable[[Series], Fit], fitted: Fit, first_column: int
    ) -> Fit:
        """Their states get a survey of their own."""
        edges, n_slots = machines.states.edges, int(self._edges[-1])
        in_baseline = self._routines.in_baseline(np.arange(len(fitted.scale)))
        survey = Survey(Routines(edges, np.add.reduceat(in_baseline[machines.steady], edges[:-1]), (), (), None), 1)
        of_states = survey.add(machines.states, fit, 1, of_states=True)
        self._closures.append(machines.expect(given, of_states, fitted) % n_slots)
        for one in machines.stretches(survey.stretches()):
            column = one.change.start // n_slots
            self._found.append(one._replace(column=first_column + column, change=one.change.moved(-column * n_slots)))
        for place, vote in machines.votes(survey._votes, in_baseline):
            self._count(place % n_slots, vote)
        if of_states.far is None:
            return fitted
        far = np.zeros(len(fitted.scale), np.bool_) if fitted.far is None else fitted.far
        far[machines.steady] = of_states.far
        return fitted._replace(far=far)

    def _add_pause(self, pause: Pause, given: Floats, fitted: Fit, first_column: int) -> None:
        """Its ends are changes. Between them all is closed and as expected, but for the strays."""
        (places, closing, strays, opening), adjusted = pause, cast(Adjusted, fitted.adjusted)
        column, first = divmod(places.start, int(self._edges[-1]))
        counted = bool(adjusted.counted[np.r_[closing, opening]].any())
        fitted.expected[places], fitted.scale[places] = given[places], 0.0
        fitted.expected[strays] = np.append(np.nanmin(given[places]), given[strays])[:-1] if counted else 0.0
        self._closures.append(first + np.flatnonzero(fitted.expected[places] == given[places]))
        rest = median_of(given[places]) if len(closing) and not counted else 0.0

        def add(place: int, now: float, usual: float) -> None:
            start = first + place - places.start
            change = Change(start, start + 1, "frozen" if rest else "level", _PAUSE_STRENGTH, 1)
            self._found.append(Stretch(first_column + column, change, now, usual, counted, at_pause=True))

        if len(closing):  # an office that closes on a Friday is first missed on Monday
            past = first - self._edges[self._edges.searchsorted(first, "right") - 1]
            cycle = max((period for period in self._periods if period <= past), default=1)
            busy = np.abs(adjusted.values[places.start - cycle : places.start]) > 0
            missed = np.resize(busy, places.stop - places.start) & ~np.isnan(given[places])
            add(places.start + int(missed.argmax()), rest, median_of(adjusted.values[closing]))
        if len(opening) and not rest:
            add(int(opening[0]), median_of(adjusted.values[opening]), 0.0)

    def _scored_while_fitted(self, series: Series, fitting: Callable[[], Fit]) -> tuple[Fit, list[Scores]]:
        """The fit of one series keeps only one core busy, and most views of its windows need not wait for it."""
        values = bounded(series.values, copy=False)
        values = (counter_rates(values, series.edges) or [values])[0][None]
        holes, (batch,) = np.isnan(values), _batches(series.edges)

        def after_fit() -> tuple[Fit, list[Scores]]:
            fitted = fitting()
            calm = calm_values(cast(Adjusted, fitted.adjusted), batch, holes)
            return fitted, window_scores(calm, holes, batch.lengths, self._baselines, CALM_VIEWS)

        plain = partial(window_scores, bridged(values, holes), holes, batch.lengths, self._baselines, PLAIN_VIEWS)
        first, others = side_by_side(after_fit, plain)
        fitted, shapes = first
        return fitted, others + shapes

    def _search(self, adjusted: Adjusted, first_column: int, scores: list[Scores], batch: Padded) -> _Seen:
        """`scores` are those of the batch's windows, if they are known."""
        holes = np.isnan(values := batch.rows(adjusted.values))
        if not (enough := holes.shape[1] - holes.sum(axis=1, dtype=np.int32) >= FEWEST_FOR_CHANGES).all():
            rest = Padded(batch.firsts[enough], batch.lengths[enough])
            return self._search(adjusted, first_column, scores, rest) if enough.any() else _Seen()
        columns, starts = np.divmod(batch.firsts, self._edges[-1])
        series = self._edges.searchsorted(starts, "right") - 1
        search = Search(adjusted, batch, values, holes, self._periods, self._routines.cycles)
        found, votes = search.run(scores, self._baselines[series])
        stretches = [
            one._replace(
                column=first_column + int(columns[one.column]), change=one.change.moved(int(starts[one.column]))
            )
            for one in found
        ]
        placed = [(int(starts[at]), vote) for at, vote in votes]
        return _Seen(stretches, placed, batch.places(search.closed) % self._edges[-1])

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
        return merged(self._routines.news(self._found), self._edges, len(self._columns))

    def _relations(self) -> _Seen:
        found = []
        for series in np.flatnonzero(np.diff(self._edges) >= FEWEST_FOR_CHANGES).tolist():
            first, last = self._edges[series : series + 2].tolist()
            table = np.stack([column[first:last] for column in self._columns])
            holes = np.isnan(table)
            columns = np.flatnonzero(2 * np.count_nonzero(holes, axis=1) < last - first)
            rows = np.flatnonzero(~holes[columns].any(axis=0))
            if len(columns) < 2 or len(rows) < FEWEST_FOR_CHANGES:
                continue
            table = table[np.ix_(columns, rows)] if holes.any() else table
            for at, change, now, usual in broken_relations(table, int(rows.searchsorted(self._baselines[series]))):
                found.append(Stretch(int(columns[at]), change.placed(rows).moved(first), now, usual))
        return _Seen(found)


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
    return of_like_lengths(edges, edges[1:] - edges[:-1] >= FEWEST_FOR_CHANGES)
