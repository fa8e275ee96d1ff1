"""What a job's other runs say of each: how large and how long it may be, and whether one is missing."""

from typing import NamedTuple

import numpy as np

from anomaly.detectors.changes.usual_shifts import usual_reach
from anomaly.detectors.habits.leaps import Runs
from anomaly.detectors.habits.schedules import EARLIER, WEEK, Schedule, runs_at
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of

SLACK = 3  # rows
_OTHER_CYCLES = np.array([-2.0, -1.0, 1.0, 2.0])
_KEPT = 0.9  # of the runs, for their spread
_LARGER, _LONGER, _FULL, _RATIO_BY_FEW, _UNLIKE = 1.1, 1.5, 1.5, 3.0, float(np.log(3.5))
_BESIDE = np.array([[[0], [1]], [[3], [4]]])
_TILTED, _ABOUT = 6.0, 4  # in usual gaps between the sides; in lengths of the run
_CAME, _IN_FULL, _MOST_MISSED, _WEEKEND = 0.4, 0.6, 0.15, 2  # of the usual size; of the runs; cycles


class Run(NamedTuple):
    """At slots of the grid. Sizes are from the level about it, and negative for a dip."""

    start: int
    stop: int
    usual: float
    """The size that was due."""
    limit: float
    """No ordinary run is larger."""
    overdue: int
    """The slot by which it should have ended."""
    size: float
    """Its own, with no sign."""
    came: bool = True
    rest: float = np.nan
    """The level under it, where that is not between the values on its two sides."""

    def moved(self, offset: int) -> "Run":
        return self._replace(start=self.start + offset, stop=self.stop + offset, overdue=self.overdue + offset)


def with_limits(runs: Runs, peers: Integers, schedule: Schedule, cycles: tuple[int, ...]) -> list[Run]:
    """Those that have `peers`, and what is missing of any that stop far too soon.

    The runs that are longer `cycles` away count too, as one in a week may be a full one.
    """
    own = np.flatnonzero((peers >= 0).any(axis=0))
    starts, stops, peers, lengths = runs.starts[own], runs.stops[own], peers[:, own], runs.stops - runs.starts
    further = [runs_at(runs, starts + shifts[:, None], schedule.reach) for shifts in _further(schedule, cycles)]
    usual, limits = _usual_and_limit(runs.sizes, own, peers, further, _LARGER)
    length, longest = _usual_and_limit(lengths.astype(float), own, peers, further, _LONGER)
    overdue = starts + np.minimum(longest, runs.stops[-1]).astype(np.int64) + SLACK
    found = list(map(Run, *(field.tolist() for field in (starts, stops, usual, limits, overdue, runs.sizes[own]))))
    brief = (lengths[own] + SLACK) * np.maximum(longest / length, _LONGER**2) < length
    nexts = np.append(runs.starts[1:], np.inf)[own]
    for at in np.flatnonzero(brief & (starts + length < nexts) & (own + 1 < len(runs.starts))).tolist():
        found.append(found[at]._replace(start=found[at].stop, stop=found[at].start + int(length[at]), came=False))
    return found


def _further(schedule: Schedule, cycles: tuple[int, ...]) -> list[Floats]:
    longer = [cycle for cycle in cycles if cycle > schedule.cycle] if cycles else [WEEK * schedule.cycle]
    return [cycle * _OTHER_CYCLES for cycle in longer]


def _usual_and_limit(
    measures: Floats, own: Integers, peers: Integers, further: list[Integers], least: float
) -> tuple[Floats, Floats]:
    """The limit is the further, the more the runs vary and the fewer they are. It lies past what two peers reach."""
    logs, count = np.append(np.log(measures), np.nan), len(own)
    descending, known, run = -np.sort(-logs[peers], axis=0), (peers >= 0).sum(axis=0), np.arange(count)
    usual, full = (descending[(known - 1) // 2, run] + descending[known // 2, run]) / 2, np.full(count, -np.inf)
    for others in further:
        full = np.fmax(full, np.fmin(*-np.sort(-logs[others], axis=0)[:2]))
    gaps = np.abs(logs[own] - np.where(np.minimum(full, logs[own]) > usual + np.log(_FULL), full, usual))
    reach = min(max(usual_reach(gaps, max(int(_KEPT * count), 1)), np.log(least + _RATIO_BY_FEW / count)), _UNLIKE)
    limit = np.maximum(usual + reach, np.maximum(descending[1], full) + reach / 2)
    # The later runs of a job that has grown must not excuse the first.
    earlier, later = np.fmax.reduce(logs[peers[:EARLIER]]), logs[peers[EARLIER]]
    grown = ((peers[:EARLIER] >= 0).sum(axis=0) > 1) & (later > earlier + reach / 2)
    with np.errstate(over="ignore"):
        return np.exp(np.where(grown, earlier, usual)), np.exp(np.where(grown, earlier + reach, limit))


def unmatched(
    runs: list[Run], schedule: Schedule, heights: Floats, cycles: tuple[int, ...]
) -> tuple[list[Run], list[Run]]:
    """At the times that follow a run and have none: where there is something else, and where there is nothing."""
    came, stops = np.array([one[:2] for one in runs]).T
    reach, length, unclear, missed = int(schedule.reach) + SLACK, int(np.sort(stops - came)[len(runs) // 2]), [], []
    dues = (came + schedule.cycle).astype(np.int64)
    free = stops.searchsorted(dues - reach, "right") == came.searchsorted(dues + reach + length)
    for at in np.flatnonzero(free & (dues + reach <= len(heights))).tolist():
        due, run = int(dues[at]), runs[at]
        about = heights[due - reach : due + reach]
        known = np.flatnonzero(~np.isnan(about))
        if len(known) > 1 and _swell(known, about[known]) >= _CAME * run.usual:
            stop = min(due + reach + length, len(heights))
            unclear.append(run._replace(start=due - reach, stop=stop, overdue=stop))
        elif np.diff(known, prepend=-1, append=len(about)).max() <= length:  # no hole could hide it
            missed.append(run._replace(start=due, stop=min(due + length, len(heights)), came=False))
    in_full = came[[one.size >= _IN_FULL * one.usual for one in runs]]
    missed = [one for one in missed if not _is_time_off(one.start, in_full, schedule, len(heights), cycles)]
    return unclear, missed if len(missed) <= max(_MOST_MISSED * len(runs), 1) else []


def with_rests(runs: list[Run], heights: Floats, step: float) -> list[Run]:
    """For those with an incident right beside them, which a line across the run would blur."""
    starts, stops = np.array([one[:2] for one in runs]).T
    beside = np.array([starts - 1 - _BESIDE, stops + _BESIDE])  # by side, distance, row of a pair, and run
    before, after = heights.take(beside, mode="clip").mean(axis=2)
    tilts = np.array([np.abs(each - median_of(each)) for each in after - before])
    runs = list(runs)
    for at in np.flatnonzero((tilts > _TILTED * (step / 2 + median_of(tilts.ravel()))).any(axis=0)).tolist():
        reach = _ABOUT * (stops[at] - starts[at] + SLACK)
        about = median_of(np.append(heights[: starts[at]][-reach:], heights[stops[at] :][:reach]))
        runs[at] = runs[at]._replace(rest=float(min(before[0, at], after[0, at], key=lambda side: abs(side - about))))
    return runs


def _swell(slots: Integers, heights: Floats) -> float:
    """How far they rise above a straight line, or above their start if they end up there."""
    line = np.interp(slots, slots[[0, -1]], heights[[0, -1]])
    above, below = (heights - line).max(), (line - heights).max()
    return float(max(above, min(below, heights[-1] - heights[0])))


def _is_time_off(due: int, came: Integers, schedule: Schedule, length: int, cycles: tuple[int, ...]) -> bool:
    """By that time on other days and in other weeks or, where those do not decide, if it could be a Saturday."""

    def ran(shift: float) -> bool:
        return bool((np.abs(came - due - shift) <= schedule.reach).any())

    def seen(shift: float) -> bool:
        return bool(0 <= due + shift < length)

    others = [[ran(shift) for shift in shifts.tolist() if seen(shift)] for shifts in _further(schedule, cycles)]
    day = schedule.cycle
    saturday = seen(day) and not ran(day) and (ran(_WEEKEND * day) or not seen(_WEEKEND * day))
    return any(2 * sum(each) < len(each) + saturday for each in others if each) if any(others) else saturday
