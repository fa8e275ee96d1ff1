"""Scheduled jobs whose runs vary in start, size or length. A season fits only their mean, and so none of the runs."""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.habits.jumps import often_within
from anomaly.detectors.habits.leaps import RAMP, Runs, leaps, usual_step
from anomaly.detectors.habits.schedules import (
    FEWEST_RUNS,
    LONGEST_RUN,
    Schedule,
    by_commonest_wait,
    by_cycles,
    keeps_every_cycle,
    peers_on,
)
from anomaly.detectors.habits.usual_runs import SLACK, Run, unmatched, with_limits, with_rests
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import passed_by

_MOST_UNCLEAR = 0.15  # of the runs
_SMALLER, _FAINT, _FAINT_LEAP = 0.2, 0.3, 2.0  # a quantile of the runs; of that; in usual steps
_SMALLEST, _FICKLE = 0.1, 0.5  # a quantile of the runs; of their median
_LONGEST_OFF_CALENDAR = 5
_MOSTLY = 0.8  # of a run's size
_SMOOTH = 1.8  # a step over three rows against a single one; a random walk has 1.73


def scheduled_runs(
    values: Floats, jumps: Integers, cycles: tuple[int, ...], periods: tuple[int, ...] = ()
) -> Iterator[list[Run]]:
    """Of one series, in order, for each job that leaves `jumps` in its level. `cycles` are the calendar's."""
    for way, runs in _Search(values, jumps, cycles, periods).jobs():
        yield [run._replace(usual=way * run.usual, limit=way * run.limit, rest=way * run.rest) for run in sorted(runs)]


class _Search:
    """Of one series. The runs of each job are taken out before a rarer one is sought."""

    def __init__(self, values: Floats, jumps: Integers, cycles: tuple[int, ...], periods: tuple[int, ...]) -> None:
        self._values, self._jumps, self._cycles, self._periods = values, jumps, cycles, periods
        self._slots = np.flatnonzero(~np.isnan(values))
        self._known, self._taken = values[self._slots], np.zeros(len(values), np.bool_)
        self._found: dict[tuple[int, int, float | None], Runs] = {}
        single, self._step = (usual_step(self._known, lag) for lag in (1, RAMP))
        self._smooth = self._step > _SMOOTH * single  # the beats of a waveform are its shape, and no job

    def jobs(self) -> Iterator[tuple[int, list[Run]]]:
        """Each with its way: 1, or -1 for dips."""
        fixed = by_cycles(self._cycles, () if self._smooth else self._periods, len(self._values))
        longest = fixed[0].cycle * LONGEST_RUN if fixed else _LONGEST_OFF_CALENDAR
        widest = fixed[-1].cycle * LONGEST_RUN if fixed else longest
        if all(self._leaps(way, widest).plain.sum() < FEWEST_RUNS for way in (1, -1)):
            return
        runs = {way: self._leaps(way, longest) for way in (1, -1)}
        for way in sorted(runs, key=lambda way: _turn(runs[way], runs[-way])):
            other = None if self._smooth else by_commonest_wait(runs[way].starts[runs[way].plain])
            if other and all(abs(other.cycle - one.cycle) > one.jitter for one in fixed):
                yield from self._on(other, way)
            for schedule in fixed:
                yield from self._on(schedule, way)

    def _leaps(self, way: int, longest: float, least: float | None = None) -> Runs:
        """Kept until a job is taken out."""
        if (search := (way, rows := max(int(longest), 1), least)) not in self._found:
            starts, stops, sizes, plain = leaps(heights := way * self._known, self._step, rows, least)
            if self._taken.any():  # a rim must not reach back over another job's run, and so claim it
                rises = heights.take(starts + 1, mode="clip") - heights[starts]
                starts = starts + (self._taken.take(self._slots[starts] + 1, mode="clip") & (rises > _MOSTLY * sizes))
            self._found[search] = Runs(self._slots[starts], self._slots[stops - 1] + 1, sizes, plain)
        return self._found[search]

    def _on(self, schedule: Schedule, way: int) -> Iterator[tuple[int, list[Run]]]:
        """A job that is only partly made out is left to the season, and so is one that it fits."""
        if (found := self._with_peers(schedule, way)) is None:
            return
        parts = with_limits(*found, schedule, self._cycles)
        runs = [one for one in parts if one.came]
        unclear, missed = unmatched(runs, schedule, way * self._values, self._cycles)
        sizes = np.array([one.size for one in runs])
        if passed_by(sizes, _SMALLEST) <= _FICKLE * passed_by(sizes, 0.5):  # so a run may be too small to see
            missed = []
        if len(unclear) > max(_MOST_UNCLEAR * len(runs), 1):
            return
        for run in runs + unclear:
            self._taken[run.start : run.stop] = True
        self._slots = self._slots[~self._taken[self._slots]]
        self._known, self._found = self._values[self._slots], {}
        if often_within(self._jumps, np.array([(one.start - schedule.jitter, one.stop + SLACK) for one in runs])):
            yield way, with_rests(runs, way * self._values, self._step) + parts[len(runs) :] + unclear + missed

    def _with_peers(self, schedule: Schedule, way: int) -> tuple[Runs, Integers] | None:
        """Once a job is known, so is the size to look for, and a run may be longer."""
        runs = self._leaps(way, LONGEST_RUN * schedule.cycle)
        if (peers := peers_on(schedule, runs, len(self._values))) is None:
            return None
        if keeps_every_cycle(peers, runs, schedule, len(self._values)):
            return runs, peers
        least = _FAINT * passed_by(runs.sizes[peers[peers >= 0]], _SMALLER)
        again = self._leaps(way, 2 * LONGEST_RUN * schedule.cycle, max(least, _FAINT_LEAP * self._step))
        more = peers_on(schedule, again, len(self._values))
        return (runs, peers) if more is None or (more >= 0).sum() < (peers >= 0).sum() else (again, more)


def _turn(own: Runs, opposite: Runs) -> tuple[bool, float]:
    """The end of a run is a leap the other way, so the sharper way goes first.

    But runs that come straight after the opposite ones, as a restart does, have no rest until those are taken out.
    """
    firsts, lasts = (opposite.stops.searchsorted(own.starts + gap) for gap in (-1, 2))
    return bool(2 * np.count_nonzero(lasts > firsts) > len(firsts)), -(own.sizes / (own.stops - own.starts)).sum()
