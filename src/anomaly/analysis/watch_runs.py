"""Follows one scheduled job from run to run. What is said of a place depends on no later value."""

import itertools
import math
from collections import deque
from collections.abc import Iterator
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from anomaly.detectors.habits.leaps import RAMP
from anomaly.detectors.habits.schedules import WEEK
from anomaly.stats.arrays import Floats

# Until its runs show how much they vary, a job counts as having had so many that vary by this much, in logarithms.
_ASSUMED_RUNS, _ASSUMED_SPREAD = 4, 0.2
WIDEST = 50.0  # no limit lies further from the usual, in logarithms
_MEMORY, _RECENT = 28, 8  # runs
_LEARNED, _OVERDUE, _SLACK = 3.0, 4.0, 3  # in spreads; rows
_RIM, _ASTRAY = 1.5, 3.0  # in usual steps
_REST = 3  # the rows that show the level before a run
_FAINT, _CLEAR = 0.3, 0.6  # of the usual size
_LONGEST_REST, _MOST_MISSED = 4, 0.15  # cycles; of the runs


class Job(NamedTuple):
    """As its first runs show it. Heights are values times its `way`, which is -1 for dips."""

    way: int
    first: int
    """The place at which its first run was due."""
    cycle: int
    reach: float
    """No run starts further from its time."""
    size: float
    length: float
    slope: float
    """Of the heights under a run."""
    step: float
    """The usual step of the series."""


class Usual(NamedTuple):
    """The next measure is the `middle` times the exponential of a Student's t with that `spread` and `freedom`."""

    middle: float
    spread: float
    freedom: float

    def at(self, spreads: float) -> float:
        return self.middle * math.exp(min(spreads * self.spread, WIDEST))


class Stretch(NamedTuple):
    """The places that are judged by the job's other runs: a run with its rim, or the last chance of a missed one."""

    places: list[int]
    rest: list[float]
    """The values without the job, as foreseen."""
    fill: list[float]
    """The same in hindsight, so it must not reach a verdict on these places."""
    size: Usual
    missed: bool = False


class _Measures:
    def __init__(self, first: float) -> None:
        self._logs: deque[float] = deque(maxlen=_MEMORY)
        self.usual = Usual(first, _ASSUMED_SPREAD, _ASSUMED_RUNS)

    def learn(self, measure: float) -> None:
        """One far run must not excuse the next."""
        self._logs.append(math.log(min(max(measure, self.usual.at(-_LEARNED)), self.usual.at(_LEARNED))))
        middle, count = fmean(self._logs), len(self._logs)
        squares = _ASSUMED_RUNS * _ASSUMED_SPREAD**2 + sum((one - middle) ** 2 for one in self._logs)
        freedom = _ASSUMED_RUNS + count - 1
        self.usual = Usual(math.exp(middle), math.sqrt(squares / freedom * (1 + 1 / count)), freedom)


class Follower:
    """Of a `job` in the `values` of one series."""

    def __init__(self, job: Job, values: Floats) -> None:
        self._job, self._seen = job, np.flatnonzero(~np.isnan(values))
        self._places: list[int] = self._seen.tolist()
        self._heights: list[float] = (job.way * values[self._seen]).tolist()
        self._sizes, self._lengths = _Measures(job.size), _Measures(job.length)
        self._delays: deque[int] = deque(maxlen=_MEMORY)
        self._free = _REST  # the first row that no stretch has taken
        self._last_came: int | None = None

    def stretches(self, known: int) -> Iterator[Stretch]:
        """Until the job, which is `known` from that place on, has stayed away for longer than a long weekend."""
        absent: set[int] = set()
        away, misses = 0, 0
        for turn, time in enumerate(itertools.count(self._job.first, self._job.cycle)):
            early, late = self._window(time)
            if early > self._places[-1]:
                return
            first, stop = self._seen.searchsorted([early, late + 1]).tolist()
            yield from self._leaps(first, stop, time)
            if self._last_came == time:
                away = 0
            elif self._is_in_sight(first, stop, early, late):
                # A day off comes each week, and of several misses on end only the first is news.
                if turn - WEEK not in absent and (not away or turn - 1 - WEEK in absent):
                    if misses < 1 + _MOST_MISSED * turn:
                        yield from self._missed(max(stop, self._free))
                    misses += 1
                absent.add(turn)
                away += 1
                if away > _LONGEST_REST and time > known:
                    return

    def _window(self, time: int) -> tuple[int, int]:
        """Where the run may start. It narrows as the job proves punctual."""
        delays, reach = list(self._delays) or [0], self._job.reach
        due = median(delays[-_RECENT:])
        reach = min(reach, 1.5 * max(abs(one - due) for one in delays) + 1 + 2 * reach / len(delays))
        return math.ceil(time + due - reach), math.floor(time + due + reach)

    def _is_in_sight(self, first: int, stop: int, early: int, late: int) -> bool:
        """Whether no hole could hide a run."""
        gaps = np.diff([early - 1, *self._places[first:stop], late + 1])
        return bool(gaps.max() <= max(self._lengths.usual.middle, 1))

    def _rest(self, row: int) -> float:
        return median(self._heights[row - _REST : row])

    def _missed(self, row: int) -> Iterator[Stretch]:
        if row < len(self._places):
            rest, value = (self._job.way * height for height in (self._rest(row), self._heights[row]))
            yield Stretch([self._places[row]], [rest], [value], self._sizes.usual, missed=True)

    def _leaps(self, first: int, stop: int, time: int) -> Iterator[Stretch]:
        """Up to the run that is due. It may open with a small step, so whatever leaves the noise gets a few rows."""
        for row in range(first, stop):
            if row >= self._free and self._heights[row] - self._rest(row) > _RIM * self._job.step:
                yield self._run(row, time)
                if self._last_came == time:
                    return

    def _run(self, start: int, time: int) -> Stretch:
        """Up to the first row that is back. It stops short of one that is overdue or too low, as that is news."""
        job, heights, places, size = self._job, self._heights, self._places, self._sizes.usual
        rest, longest = self._rest(start), self._lengths.usual.at(_OVERDUE) + _SLACK
        faint = min(max(_FAINT * size.middle, _ASTRAY * job.step), _CLEAR * size.middle)  # or noise would pass for it
        rests: list[float] = []
        top, length, back = 0.0, 0, False
        for row in range(start, len(heights)):
            age = places[row] - places[start] + 1
            under = rest + job.slope * min(age, 2 * job.length)
            height = heights[row] - under
            high = height > _FAINT * min(top, size.middle)
            overdue = age > longest if top >= faint else row - start > RAMP
            if rests and ((high and overdue) or height < -_ASTRAY * job.step - abs(under - rest)):
                break
            rests.append(under)
            top, length = max(top, height), age if high else length
            settled = not high and heights[row] >= heights[row - 1 - (row - start) // 4]
            if back := row > start and (height <= _RIM * job.step or settled):
                break
        self._free = start + len(rests)
        own = places[start : self._free]
        fill = np.interp(own, [own[0] - 1, own[-1]], [rest, heights[self._free - 1] if back else rests[-1]])
        if top >= faint:
            self._sizes.learn(top)
            self._lengths.learn(length)
            self._delays.append(own[0] - time)
            self._last_came = time
        return Stretch(own, [job.way * one for one in rests], (job.way * fill).tolist(), size)
