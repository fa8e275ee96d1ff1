"""Series that cycle on and off. Each state is taken out as a series of its own, and the switching is judged apart."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.deviations import bounded
from anomaly.analysis.search import plain_vote
from anomaly.analysis.stretch import Stretch
from anomaly.analysis.times_methods.fit import Adjusted, Fit, Series
from anomaly.detectors.changes.change import Change
from anomaly.detectors.levels.counters import as_totals, counter_rates, may_count
from anomaly.detectors.machines.closures import keeps_cycling
from anomaly.detectors.machines.course import State, at_rims, states_of
from anomaly.detectors.machines.lengths import odd_spells
from anomaly.detectors.machines.states import Spells, cycling, have_two_states
from anomaly.detectors.windows.votes import Vote
from anomaly.stats.arrays import Floats, Integers, for_kernels
from anomaly.stats.quantiles import median_of

_STRAY_ROWS = 2


class _Machine(NamedTuple):
    spells: Spells
    states: tuple[State, State]


class Machines:
    """Places here are those of the series that was given."""

    def __init__(
        self, machines: list[_Machine], values: Floats, spans: Floats, places: Integers, calendar: tuple[int, ...]
    ) -> None:
        """Of a counter, the `values` are its growth over these `spans`. `places` are all that the machines have."""
        self.values, self.places = values, places
        self._machines, self._spans, self._calendar = machines, spans, calendar
        steady = [spells.places[state.steady] for spells, states in machines for state in states]
        self._course = np.concatenate([state.course for _, states in machines for state in states])
        self.steady: Integers = np.concatenate(steady)
        self.states = Series(values[self.steady] - self._course, np.cumsum([0, *map(len, steady)]))

    def expect(self, given: Floats, of_states: Fit, fitted: Fit) -> Integers:
        """Fills their part of `fitted`. Gives the places that are no sample of the noise."""
        values, expected, scale = self.values, fitted.expected, fitted.scale
        exact = of_states.expected == self.states.values
        expected[self.steady] = np.where(exact, values[self.steady], of_states.expected + self._course)
        scale[self.steady] = of_states.scale
        for (places, edges, _), states in self._machines:
            steady = [places[state.steady] for state in states]
            for state, own in zip(states, steady, strict=True):
                rims = places[state.rims]
                low, high = (np.interp(rims, each, expected[each]) for each in steady)
                spell = edges.searchsorted(state.rims, "right")
                expected[rims], scale[rims] = at_rims(values[rims], low, high, np.interp(rims, own, scale[own]), spell)
        silent = np.zeros(len(values), np.bool_)
        silent[self.places], silent[self.steady] = True, of_states.scale == 0
        silent &= expected == values
        own = self.places
        totals = as_totals(bounded(given[own]), values[own], self._spans[own], expected[own], scale[own])
        expected[own], scale[own] = totals
        cast(Adjusted, fitted.adjusted).counted[own] = self._spans[own] != 0
        return np.flatnonzero(silent)

    def stretches(self, of_states: list[Stretch]) -> Iterator[Stretch]:
        """Those that were found in the states, and the odd spells."""
        for one in of_states:
            change = _trimmed(one.change, self.steady).placed(self.steady)
            now = float(self.values[change.start]) if change.kind == "frozen" else one.now
            yield one._replace(change=change, now=now, counted=bool(self._spans[change.start]))
        for spells, states in self._machines:
            levels = [median_of(self.values[spells.places[state.steady]]) for state in states]
            for change, on in odd_spells(spells, self._calendar):
                own, other = median_of(self.values[change.start : change.stop]), levels[not on]
                now, usual = (other, levels[on]) if change.kind == "brief" else (own, other)
                yield Stretch(0, change, now, usual, bool(self._spans[change.start]), far=True)

    def votes(self, of_states: Mapping[int, Vote], in_baseline: NDArray[np.bool_]) -> Iterator[tuple[int, Vote]]:
        """Each with the place where it starts. A state's runs on through the other's spells, and the rhythm has one."""
        for at, ((places, *_), states) in enumerate(self._machines):
            whole = np.arange(places[0], places[-1] + 1)
            if rhythm := plain_vote(self.values[whole], int(in_baseline[whole].sum())):
                yield int(places[0]), rhythm
            for number, state in enumerate(states, 2 * at):
                if vote := of_states.get(number):
                    yield int(places[0]), vote._replace(squares=np.interp(whole, places[state.steady], vote.squares))


def _trimmed(change: Change, steady: Integers) -> Change:
    """Without a row or two in the spell before or after, for which the whole spell in between would be flagged."""
    cuts = change.start + 1 + np.flatnonzero(np.diff(steady[change.start : change.stop]) > 1)
    start = int(cuts[cuts <= change.start + _STRAY_ROWS].max(initial=change.start))
    stop = int(cuts[cuts >= change.stop - _STRAY_ROWS].min(initial=change.stop))
    return change._replace(start=start, stop=stop) if stop - start > _STRAY_ROWS else change


def find_machines(series: Series, calendar: tuple[int, ...]) -> Machines | None:
    rates, spans = _growths(series) or (series.values, None)
    cycles = cycling(rates, series.edges, series.periods, calendar)
    if not (found := [spells for spells in cycles if keeps_cycling(spells, calendar)]):
        return None
    rates = bounded(rates, copy=False)
    if not (machines := [_Machine(spells, states) for spells in found if (states := states_of(rates, spells))]):
        return None
    chosen = np.zeros(len(series.edges) - 1, np.bool_)
    chosen[series.edges.searchsorted([spells.places[0] for spells, _ in machines], "right") - 1] = True
    own, rows = series.only(chosen)
    places = rows[~np.isnan(own.values)]
    return Machines(machines, rates, np.zeros(len(rates)) if spans is None else spans, places, calendar)


def _growths(series: Series) -> tuple[Floats, Floats] | None:
    """As `counter_rates` gives them, but only for the counters that may be a machine's meter."""
    if not (growing := may_count(series.values, series.edges)).any():
        return None
    values, edges = bounded(series.values, copy=False), for_kernels(series.edges, np.int64)
    steps = np.diff(values, append=np.nan)
    steps[edges[1:] - 1] = np.nan  # these lead into the next series
    meters = (growing & have_two_states(steps, edges)).repeat(np.diff(edges))
    if not meters.any() or not (found := counter_rates(values, edges)):
        return None
    return np.where(meters, found[0], values), np.where(meters, found[1], 0.0)
