"""A fit without far spells, jobs, refills or a first weekend, which would echo in the season and fatten the tail."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.times_methods.fit import Adjusted, Fit, Series
from anomaly.detectors.changes.change import Change, Kind
from anomaly.detectors.habits.usual_runs import Run
from anomaly.detectors.levels.counters import as_totals, counter_rates
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of

_TO_THE_LIMIT, _ORDINARY = 3.0, 2.5  # deviations
_MOST_BEND = 0.25  # of a run's size
_FEWEST_FOR_A_CHANGE, _STRENGTH = 3, 2.0


class Lift(NamedTuple):
    """Added from a place on, it makes a weekend a working day, or a sawtooth a line."""

    start: int
    heights: Floats
    doubts: Floats | float = 0.0
    """How far they may be off."""


class SecondFit:
    """Mends the first one in place. What is left out becomes outlying, with no level."""

    def __init__(self, series: Series, fit: Callable[[Series], Fit], first: Fit) -> None:
        self._series, self._fit, n = series, fit, len(series.values)
        self._gaps, self._far = np.zeros((2, n), np.bool_)
        self._stand_ins, self._most_bend = np.full(n, np.nan), np.full(n, np.inf)
        self._lift, self._least_scale, self._scale = np.zeros((3, n))  # of a counter's growth
        self.adjusted = Adjusted._make((*(field.copy() for field in cast(Adjusted, first.adjusted)[:-1]), self._lift))
        counters = counter_rates(series.values, series.edges) if self.adjusted.counted.any() else None
        self._spans = counters[1] if counters else np.zeros(n)
        self.fitted = first._replace(adjusted=self.adjusted, far=self._far)

    def allow_for(self, runs: Sequence[Run], lifts: Sequence[Lift]) -> None:
        """The runs are left out, and the values are fitted with the `lifts` added."""
        for run in runs:
            own = slice(run.start, run.stop)
            # One run that was overlooked would be the season of all.
            self._gaps[own], self._stand_ins[own], self._most_bend[own] = True, run.rest, _MOST_BEND * abs(run.usual)
        for start, heights, doubts in lifts:
            own = slice(start, start + len(heights))
            self._lift[own], self._least_scale[own] = heights, doubts / _TO_THE_LIMIT
        lifted = np.flatnonzero((self._lift != 0) & ~np.isnan(self.adjusted.values))
        self._refit(np.append(lifted, [one.start for one in runs]))

    def leave_out(self, spells: Sequence[Change]) -> None:
        for start, stop, *_ in spells:
            self._gaps[start:stop] = self._far[start:stop] = True
        self._refit([one.start for one in spells])

    def _refit(self, places: Sequence[int] | Integers) -> None:
        """The series that hold these."""
        edges, adjusted = self._series.edges, self.adjusted
        chosen = np.zeros(len(edges) - 1, np.bool_)
        chosen[edges.searchsorted(places, "right") - 1] = True
        own, rows = self._series._replace(values=adjusted.values).only(chosen)
        np.copyto(own.values, self._stand_ins[rows], where=self._gaps[rows])
        again = self._fit(own._replace(values=own.values + self._lift[rows]))
        gaps, most_bend = np.isnan(own.values) & self._gaps[rows], self._most_bend[rows]
        for start, stop in pairwise(own.edges.tolist()):
            _fill(again, slice(start, stop), gaps[start:stop], most_bend[start:stop])
        for name in ("level", "season", "unit", "outlying"):
            getattr(adjusted, name)[rows] = getattr(again.adjusted, name)
        adjusted.outlying[self._gaps], adjusted.expected[rows] = True, again.expected - self._lift[rows]
        self._scale[rows] = np.maximum(again.scale, self._least_scale[rows])
        self._expect(rows, adjusted.expected[rows], self._scale[rows])

    def expect_runs(self, runs: list[Run]) -> list[tuple[Change, float]]:
        """Gives the odd ones, but for mere spikes, each with its usual value."""
        starts, stops, usual, limit, overdue, _, came, _ = map(np.array, zip(*runs, strict=True))
        run = np.arange(len(runs)).repeat(stops - starts)
        rows = np.arange(len(run)) + (stops - (stops - starts).cumsum())[run]
        rest, noise, usual, limit = self.adjusted.expected[rows], self._scale[rows], usual[run], limit[run]
        height, late = self.adjusted.values[rows] - rest, came[run] & (rows >= overdue[run])
        astray = np.fmax(np.sqrt(stops - starts) / 2, 1.0)  # the level is only a guess so far from known values
        with np.errstate(over="ignore"):
            share = height / usual
        odd = ~came[run] | np.where(late, share > 1 / 4, np.abs(height) > np.abs(limit))
        due = np.where(~came[run] | late | (share > 1 / 2), usual * ~late, usual * share.clip(0, None))
        spread = np.where(due == usual, np.fmax(np.abs(limit - usual) / _TO_THE_LIMIT, noise), noise)
        spread = np.where(share > 0, np.fmax(np.abs(height - due) / _ORDINARY, spread), noise * astray[run])
        expected = np.where(np.isnan(height), rest, rest + due)
        self._expect(rows, expected, np.where(odd, noise, spread))
        changes = []
        for one in np.flatnonzero((np.bincount(run, odd) >= _FEWEST_FOR_A_CHANGE) | ~came).tolist():
            first, last = np.flatnonzero(odd & (run == one))[[0, -1]].tolist()
            kind: Kind = "level" if came[one] or starts[one] in stops else "missed"
            change = Change(int(rows[first]), int(rows[last]) + 1, kind, _STRENGTH, _FEWEST_FOR_A_CHANGE)
            self._far[change.start : change.stop] = True
            changes.append((change, median_of(expected[first : last + 1])))
        return changes

    def _expect(self, rows: Integers, usual: Floats, scale: Floats) -> None:
        totals = as_totals(self._series.values[rows], self.adjusted.values[rows], self._spans[rows], usual, scale)
        self.fitted.expected[rows], self.fitted.scale[rows] = totals


def _fill(fitted: Fit, own: slice, gaps: NDArray[np.bool_], most_bend: Floats) -> None:
    """Across the `gaps` in one series, a straight line that is bent by the season."""
    adjusted, places = cast(Adjusted, fitted.adjusted), own.start + np.flatnonzero(gaps)
    if not len(places):
        return
    known = own.start + np.flatnonzero(~np.isnan(fitted.expected[own] + fitted.scale[own]))
    fields = fitted.expected, fitted.scale, adjusted.season, adjusted.unit
    line, fitted.scale[places], season, unit = (np.interp(places, known, field[known]) for field in fields)
    bend = np.nan_to_num((adjusted.season[places] - season) * unit)
    expected = line + bend * (np.abs(bend) <= most_bend[gaps])
    expected = expected.clip(fitted.expected[known].min(), fitted.expected[known].max())
    fitted.expected[places] = adjusted.expected[places] = expected
