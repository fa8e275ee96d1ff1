"""What a job's other runs say of each: how large and how long it may be, and whether one is missing."""

from typing import NamedTuple

import numpy as np

from anomaly.detectors.leaps import Runs
from anomaly.detectors.schedules import WEEK, Schedule, runs_at
from anomaly.stats.arrays import Floats, Integers

SLACK = 3  # rows
_OTHER_CYCLES = (-2, -1, 1, 2)
_SPREADS, _SPREADS_BY_FEW, _TRIMMED = 4.5, 8.0, 0.1
_LARGER, _LONGER, _FULL, _RATIO_BY_FEW, _UNLIKE = 1.1, 1.5, 1.5, 3.0, 3.5
_CAME, _MOST_MISSED, _WEEKEND = 0.4, 0.15, 2  # of the usual size; of the runs; cycles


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
    came: bool = True


def with_limits(runs: Runs, peers: Integers, schedule: Schedule, cycles: tuple[int, ...]) -> list[Run]:
    """Those that have `peers`. The runs that are longer `cycles` away count too, as one in a week may be a full one."""
    own, longer = np.flatnonzero((peers >= 0).any(axis=0)), [cycle for cycle in cycles if cycle > schedule.cycle]
    further = runs_at(runs, runs.starts[own] + np.outer(longer, _OTHER_CYCLES).reshape(-1, 1), schedule.reach)
    usual, limits = _usual_and_limit(runs.sizes, own, peers[:, own], further, _LARGER)
    _, longest = _usual_and_limit((runs.stops - runs.starts).astype(float), own, peers[:, own], further, _LONGER)
    overdue = runs.starts[own] + np.minimum(longest, runs.stops[-1]).astype(np.int64) + SLACK
    return list(map(Run, *(field.tolist() for field in (runs.starts[own], runs.stops[own], usual, limits, overdue))))


def _usual_and_limit(
    measures: Floats, own: Integers, peers: Integers, further: Integers, least: float
) -> tuple[Floats, Floats]:
    """The limit is the further, the more the runs vary and the fewer they are. It lies past what two peers reach."""
    logs, count = np.append(np.log(measures), np.nan), len(own)
    descending, known, run = -np.sort(-logs[peers], axis=0), (peers >= 0).sum(axis=0), np.arange(count)
    usual = (descending[(known - 1) // 2, run] + descending[known // 2, run]) / 2
    full = np.fmax.reduce(logs[further], initial=-np.inf)
    gaps = np.abs(logs[own] - np.where(np.minimum(full, logs[own]) > usual + np.log(_FULL), full, usual))
    spread = np.sqrt(np.sort(gaps**2)[: max(int((1 - _TRIMMED) * count), 1)].mean())
    reach = np.clip((_SPREADS + _SPREADS_BY_FEW / count) * spread, *np.log([least + _RATIO_BY_FEW / count, _UNLIKE]))
    seen = np.maximum(descending[1], full)
    with np.errstate(over="ignore"):
        return np.exp(usual), np.exp(np.maximum(usual + reach, seen + reach / 2))


def unmatched(runs: list[Run], schedule: Schedule, heights: Floats) -> tuple[list[Run], list[Run]]:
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
    missed = [one for one in missed if not _is_day_off(one.start, came, schedule, len(heights))]
    return unclear, missed if len(missed) <= max(_MOST_MISSED * len(runs), 1) else []


def _swell(slots: Integers, heights: Floats) -> float:
    """How far they stray from a straight line."""
    return float(np.ptp(heights - np.interp(slots, slots[[0, -1]], heights[[0, -1]])))


def _is_day_off(due: int, came: Integers, schedule: Schedule, length: int) -> bool:
    """By the weeks before and after or, with none to go by, if it could be a Saturday."""

    def ran(cycles: int) -> bool:
        return bool((np.abs(came - due - cycles * schedule.cycle) <= schedule.reach).any())

    def seen(cycles: int) -> bool:
        return bool(0 <= due + cycles * schedule.cycle < length)

    if seen(-WEEK) or seen(WEEK):
        return not (ran(-WEEK) or ran(WEEK))
    return seen(1) and not ran(1) and (ran(_WEEKEND) or not seen(_WEEKEND))
