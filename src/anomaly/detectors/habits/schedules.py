"""Which runs keep a schedule."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.habits.leaps import Runs
from anomaly.stats.arrays import Floats, Integers

FEWEST_RUNS, _FEWEST_IN_MANY_CYCLES, _FEWEST_OFF_CALENDAR, _FEWEST_NEARBY = 3, 5, 16, 2
_LEAST_SHARE, _MOST_CYCLES, _NEARLY_ALL = 1 / 3, 0.7, 0.8  # of the cycles
_OVER_CHANCE, _CLUMPED = 3.0, 7.0  # the second is four deviations, as chance makes runs regular in threes
LONGEST_RUN, _BUSIEST = 0.25, 0.22  # of the cycle; of the rows
_SHORTEST_CYCLE, _MOST_JOBS = 6, 4
_JITTER, _LEAST_JITTER, _MOST_JITTER, _SLOTS_PER_JITTER, _STRAGGLER = 0.04, 3, 24, 24, 1.5
WEEK, _WEEKS_A_MONTH, _MONTH_JITTER = 7, 4.348, 0.085
_NEARBY = np.array([[-WEEK], [-3], [-2], [-1], [1], [2], [3], [WEEK]])  # cycles, of which three reach over a weekend
_CLOSE, _BESIDE, EARLIER = slice(1, -1), slice(3, 5), 4
_UNLIKE = 3.0


class Schedule(NamedTuple):
    cycle: float
    jitter: float
    """How far most runs start from the time of the others."""
    fewest: float
    """The runs that show it."""
    share: float = 0.0
    """The share of all runs as large that must keep it."""

    @property
    def reach(self) -> float:
        """How far any run may."""
        return _STRAGGLER * self.jitter


def by_cycles(cycles: tuple[int, ...], periods: tuple[int, ...], length: int) -> list[Schedule]:
    """Of the calendar's `cycles` and other `periods`, those that `length` slots could show. The shortest is first."""
    found = []
    for cycle in {*cycles, *periods}:
        fewest = min(max(_MOST_CYCLES * length / cycle, FEWEST_RUNS), _FEWEST_IN_MANY_CYCLES)
        found.append(Schedule(cycle, _jitter(cycle), max(fewest, _LEAST_SHARE * length / cycle)))
    if len(cycles) == 2:  # a day and a week, or a week and a year
        month = _WEEKS_A_MONTH * (cycles[1] if cycles[1] <= WEEK * cycles[0] else cycles[0])
        # Months differ, so chance fits them more easily.
        found.append(Schedule(month, _MONTH_JITTER * month, max(_FEWEST_IN_MANY_CYCLES, _MOST_CYCLES * length / month)))
    return sorted(one for one in found if _SHORTEST_CYCLE <= one.cycle < length / (one.fewest - 1))


def by_commonest_wait(starts: Integers) -> Schedule | None:
    if len(starts) < _FEWEST_OFF_CALENDAR:
        return None
    waits = np.sort(np.concatenate([starts[later:] - starts[:-later] for later in range(1, _MOST_JOBS + 1)]))
    ends = waits.searchsorted(waits + np.maximum(2 * _LEAST_JITTER, _JITTER / 2 * waits), "right")
    counts = ends - np.arange(len(waits))
    shortest = waits[(counts >= _MOST_CYCLES * counts.max()).argmax()]
    first = int(counts[waits < _STRAGGLER * shortest].argmax())  # and no multiple of it
    wait = int(np.median(waits[first : ends[first]]))
    jitter = max(_jitter(wait), 2 * min(wait / _SLOTS_PER_JITTER, _LEAST_JITTER))
    return Schedule(wait, jitter, max(_FEWEST_OFF_CALENDAR, _NEARLY_ALL * np.ptp(starts) / wait), _NEARLY_ALL)


def peers_on(schedule: Schedule, runs: Runs, length: int) -> Integers | None:
    """[cycles nearby, runs]: the run at that time, or -1. One that does not keep the schedule has no peers."""
    sizes, lengths, due = runs.sizes, runs.stops - runs.starts, runs.starts + schedule.cycle * _NEARBY
    if runs.plain.sum() < schedule.fewest or not (regular := _regular(schedule, runs, due[_CLOSE], length)).any():
        return None
    peers = runs_at(runs, due, schedule.reach)
    kept = (peers >= 0) & regular[peers] & (_UNLIKE * sizes > sizes[peers])
    foreseen = kept[:EARLIER].any(axis=0) | (due[_CLOSE][0] < 0)  # so the first run of a new job is news
    kept &= foreseen & (kept.sum(axis=0) >= _FEWEST_NEARBY)
    kept &= runs.plain | (lengths <= _UNLIKE * lengths[regular].max())
    return np.where(kept, peers, -1) if kept.any() else None


def _regular(schedule: Schedule, runs: Runs, due: Floats, length: int) -> NDArray[np.bool_]:
    """The runs that have their like at half of the `due` times. None if they are too few, or could be chance."""
    sizes, lengths = runs.sizes, runs.stops - runs.starts
    ascending, brief = np.sort(sizes), runs.plain & (lengths <= max(LONGEST_RUN * schedule.cycle, 1))
    rivals = ascending.searchsorted(sizes * _UNLIKE) - ascending.searchsorted(sizes / _UNLIKE) - 1
    tries, peers = ((due >= 0) & (due < length)).sum(axis=0), runs_at(runs, due, schedule.jitter)
    needed = np.maximum(tries // 2, _FEWEST_NEARBY)
    chance = _so_many(needed, tries, -np.expm1(-rivals * (2 * schedule.jitter + 1) / length))
    telling = brief & (_OVER_CHANCE * chance < 1)
    alike = (peers >= 0) & brief[peers]
    for measures in (sizes, lengths + 1):
        alike &= (_UNLIKE * measures > measures[peers]) & (measures < _UNLIKE * measures[peers])
    regular, lucky = telling & (alike.sum(axis=0) >= needed), max(chance[telling].sum(), 0.0)
    as_large = np.count_nonzero(brief & (sizes >= sizes[regular].min(initial=np.inf)))
    beyond_luck = min(lucky + _CLUMPED * np.sqrt(lucky), max(_NEARLY_ALL * as_large, _FEWEST_IN_MANY_CYCLES))
    fewest = max(schedule.fewest, schedule.share * as_large, _OVER_CHANCE * lucky, beyond_luck)
    if regular.sum() < fewest:
        return np.zeros(len(sizes), np.bool_)
    # Five working days are no weekly jobs.
    span = np.ptp(runs.starts[like := runs.plain & (_UNLIKE * sizes > sizes[regular].min())]) + schedule.cycle / 2
    few_enough = like.sum() <= (_MOST_JOBS + 0.25) * span / schedule.cycle and lengths[like].sum() <= _BUSIEST * span
    return np.asarray(regular & few_enough)


def keeps_every_cycle(peers: Integers, runs: Runs, schedule: Schedule, length: int) -> bool:
    """Whether each run that has `peers` has one in the cycles just before and after."""
    due, kept = runs.starts + schedule.cycle * _NEARBY[_BESIDE], peers >= 0
    return bool((kept[_BESIDE] | (due < 0) | (due >= length) | ~kept.any(axis=0)).all())


def runs_at(runs: Runs, due: Floats, reach: float) -> Integers:
    """The run that starts nearest to each time, or -1 if none does within `reach`."""
    nearest = ((runs.starts[1:] + runs.starts[:-1]) / 2).searchsorted(due)
    return np.where(np.abs(runs.starts[nearest] - due) <= reach, nearest, -1)


def _so_many(needed: Integers, tries: Integers, chance: Floats) -> Floats:
    """The binomial tail, where two or three are `needed`."""
    ways = np.array([tries**0, tries, tries * (tries - 1) // 2 * (needed > 2)])
    hits = np.arange(3)[:, None]
    return np.asarray(1 - (ways * chance**hits * (1 - chance) ** np.maximum(tries - hits, 0)).sum(axis=0))


def _jitter(cycle: int) -> float:
    least = max(min(cycle // _SLOTS_PER_JITTER, _LEAST_JITTER), _JITTER / 2 * cycle)
    return max(min(_JITTER * cycle, _MOST_JITTER), least)
