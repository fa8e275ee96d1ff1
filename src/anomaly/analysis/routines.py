"""The ways of a series that a season cannot fit: jobs, refills and a first weekend. And the far spells beside them."""

from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.second_fit import Lift, SecondFit
from anomaly.analysis.short_weeks import Weeks
from anomaly.analysis.stretch import REACH, Extent, Stretch
from anomaly.analysis.times_methods.fit import Adjusted, Fit, Series, end_to_end
from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.far_spells import FEWEST, far_spells
from anomaly.detectors.habits.jobs import scheduled_runs
from anomaly.detectors.habits.jumps import with_jumps
from anomaly.detectors.habits.refills import undoing_refills
from anomaly.detectors.habits.usual_runs import Run
from anomaly.detectors.habits.weekends import Weekend, odd_weekends
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of


class Routines:
    """Of the columns of series that lie end to end, which come a few at a time."""

    def __init__(
        self,
        edges: Integers,
        baselines: Integers,
        periods: tuple[int, ...],
        calendar: tuple[int, ...],
        weeks: Weeks | None,
    ) -> None:
        """`baselines` says how many of each series' first slots are mostly normal."""
        self.edges, self.baselines, self._weeks = edges, baselines, weeks
        self.periods, self.calendar, self.cycles = periods, calendar, tuple({*periods, *calendar})
        self._first_column = 0
        self._odd: list[Stretch] = []
        self._runs: list[Extent] = []
        self._weekends: list[tuple[Extent, float]] = []

    def news(self, changes: list[Stretch]) -> list[Stretch]:
        """The far spells and odd runs, and those of the `changes` that no routine accounts for."""
        runs, others = sorted(self._runs), (one for one in changes if not _is_of_a_weekend(one, self._weekends))
        return self._odd + [one for one in others if not _is_a_run(runs, one)]

    def fitted(self, series: Series, fit: Callable[[Series], Fit], first_column: int) -> Fit:
        """The next columns. They are fitted again if they have any routine, and once more without any far spells."""
        first, self._first_column = fit(series), first_column
        adjusted, second = cast(Adjusted, first.adjusted), cache(lambda: SecondFit(series, fit, first))
        runs, lifts = self._sought(adjusted, series.edges)
        if runs or lifts:
            second().allow_for(runs, lifts)
            adjusted = second().adjusted
        if spells := list(self._far_spells(adjusted, series.edges)):
            second().leave_out(spells)
            adjusted = second().adjusted
        if not (runs or lifts or spells):
            return first
        found = [(one, median_of(adjusted.expected[one.start : one.stop])) for one in spells]
        found += second().expect_runs(runs) if runs else []
        self._odd += [self._stretch_of(spell, usual, adjusted) for spell, usual in found]
        return second().fitted

    def _sought(self, adjusted: Adjusted, edges: Integers) -> tuple[list[Run], list[Lift]]:
        """But for the jobs and refills that a baseline lacks."""
        runs, lifts, values = list[Run](), list[Lift](), adjusted.values
        refilled = np.zeros(len(values), np.bool_)
        for first, last, jumps in with_jumps(adjusted.level, adjusted.season, edges):
            if (undoing := undoing_refills(values[first:last], jumps)) is None:
                for job in scheduled_runs(values[first:last], jumps, self.calendar, self.periods):
                    runs += [run.moved(first) for run in job if self._is_known(first + job[0].start)]
            elif self._is_known(first + int(undoing.astype(np.bool_).argmax())):
                lifts.append(Lift(first, undoing))
                refilled[first:last] = True
        weekends = [one for one in self._odd_weekends(values) if not refilled[one.start]]
        self._runs += [self._in_column(one.start, one.stop) for one in runs]
        self._weekends += [(self._in_column(one.start, one.stop), one.rest) for one in weekends if one.ordinary]
        return runs, lifts + [Lift(one.start, one.lift, one.bends) for one in weekends]

    def _is_known(self, place: int) -> bool:
        return not self.baselines.any() or bool(self.in_baseline(place))

    def _odd_weekends(self, values: Floats) -> Iterator[Weekend]:
        if self._weeks:
            count = len(values) // self.edges[-1]
            edges = end_to_end(self.edges, count)
            yield from odd_weekends(values, edges, np.tile(self._weeks.phases, count), self._weeks.day)

    def _far_spells(self, adjusted: Adjusted, edges: Integers) -> Iterator[Change]:
        """But for those that a baseline shows to be normal, and those of an ordinary weekend."""
        for spells in far_spells(adjusted.values, adjusted.level, edges, self.cycles):
            if not self.in_baseline(spells[FEWEST - 1].start):
                for spell in spells:
                    if not _is_of_a_weekend(self._stretch_of(spell, np.nan, adjusted), self._weekends):
                        yield spell

    def in_baseline(self, places: Integers | int) -> NDArray[np.bool_]:
        slots = places % self.edges[-1]
        series = self.edges.searchsorted(slots, "right") - 1
        return np.asarray(slots < self.edges[series] + self.baselines[series])

    def _in_column(self, start: int, stop: int) -> Extent:
        column, slot = divmod(start, int(self.edges[-1]))
        return self._first_column + column, slot, slot + stop - start

    def _stretch_of(self, spell: Change, usual: float, adjusted: Adjusted) -> Stretch:
        column, slot, _ = self._in_column(spell.start, spell.stop)
        now, counted = median_of(adjusted.values[spell.start : spell.stop]), bool(adjusted.counted[spell.start])
        return Stretch(column, spell.moved(slot - spell.start), now, usual, counted, far=True)


def _is_of_a_weekend(stretch: Stretch, ascending: list[tuple[Extent, float]]) -> bool:
    """Of the ordinary ones, each with the value that its nights keep. A window that nears one is odd too."""
    start, _, kind, _, width = stretch.change
    reach = 0 if kind == "level" else width // 2 if kind == "shape" else REACH
    at = bisect(ascending, (stretch.column, start + reach + 1), key=lambda one: one[0][:2])
    if not at or stretch.at_pause or kind == "relation":
        return False
    (column, _, last), rest = ascending[at - 1]
    return column == stretch.column and start < last + reach and not (kind == "frozen" and stretch.now != rest)


def _is_a_run(ascending: list[Extent], one: Stretch) -> bool:
    """Whether half of it or more lies in one, and it is a change that a run or its gap in the fit would make."""
    start, stop, kind, *_ = one.change
    if one.change.lasts or kind in ("frozen", "relation"):
        return False
    at = bisect(ascending, (one.column, stop))
    column, first, last = ascending[at - 1] if at else (-1, 0, 0)
    return column == one.column and 2 * (min(stop, last) - max(start, first)) >= stop - start
