"""Values as the running detectors need them: counters as rates, and absurd values tamed."""

import math

import numpy as np

from anomaly.detectors.running import AFRESH, RunningDetector
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers, NamedArrays
from anomaly.stats.selection import median

VALUE, BASE, TAMED, ORIGIN, STEP = range(5)
"""The layers of prepared values. VALUE is what to judge, and BASE + VALUE is what came. TAMED is about
VALUE - ORIGIN, within bounds, and NaN until STEP, the usual size of a move, is known."""
UNDECIDED, COUNTER, GAUGE = range(3)

_LARGEST_VALUE = 1e300
_RISES_OF_WHOLE, _RISES_OF_OTHER, _MOST_FALLS = 8, 24, 2
_KIND, _SEEN, _LAST, _BEFORE_LAST, _TIME, _RISES, _FALLS, _INTERVAL, _RISE, _RATE, _RISE_ERROR, _RATE_ERROR = range(12)
_FIRST_INTERVALS, _ERROR_MEMORY = 8, 64

_SETTLING = 12
_COUNT, _ORIGIN, _PREVIOUS, _LOG_STEP, _MOVES, _REACH, _FAR = range(_SETTLING, _SETTLING + 7)
_ABSURD_STEPS, _ABSURD_REACH, _LASTING = 1e4, 10.0, 4
_STEP_MEMORY, _REACH_MEMORY = 500, 2000
_ROUNDING, _SINGLE_ROUNDING, _LARGEST_TAMED = 1e-12, 1e-6, 1e30


class Preparation(RunningDetector):
    """A column that has only ever risen, but for falls to under half, is a counter, and is judged by its rate.

    It is a gauge for good at its first other fall or, once it is a counter, at its third.
    """

    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((12,), float), ((_FAR + 1,), float))

    def run(self, times: Floats, values: Floats, declared: Integers, learn: bool) -> Floats:
        """The layers by row and column. `declared` gives each column's kind, or UNDECIDED."""
        prepared = np.empty((5, *values.shape))
        counting, taming = self._state_for(values.shape[1])
        _prepare(counting, taming, times, values, declared, learn, prepared)
        return prepared

    def start(self, times: Floats, values: Floats, declared: Integers) -> Floats:
        """As `run`, but the kind that the rows end in holds from the first."""
        trial = Preparation()
        trial.run(times, values, declared, True)
        self._state_for(values.shape[1])[0][:, _KIND] = trial._state[0][:, _KIND]
        return self.run(times, values, declared, True)


@kernel
def _prepare(
    counting: Floats, taming: Floats, times: Floats, values: Floats, declared: Integers, learn: bool, out: Floats
) -> None:
    for column in range(values.shape[1]):
        for row in range(len(values)):
            counts, tames = (
                (counting[column], taming[column]) if learn else (counting[column].copy(), taming[column].copy())
            )
            value, base, tamed, origin, step = values[row, column], 0.0, math.nan, 0.0, 0.0
            if not math.isnan(value):
                value = min(max(value, -_LARGEST_VALUE), _LARGEST_VALUE)
                if declared[column] != UNDECIDED:
                    counts[_KIND] = declared[column]
                if counts[_KIND] != GAUGE:
                    value, base = _count(counts, times[row], value, declared[column] == COUNTER)
            if value == AFRESH:
                tames[:], tamed = 0.0, AFRESH
            elif not math.isnan(value):
                tamed, origin, step = _tame(tames, value)
            out[VALUE, row, column], out[BASE, row, column], out[TAMED, row, column] = value, base, tamed
            out[ORIGIN, row, column], out[STEP, row, column] = origin, step


@kernel
def _count(state: Floats, time: float, value: float, declared: bool) -> tuple[float, float]:
    """The value to judge, and its base."""
    last, before_last, elapsed = state[_LAST], state[_BEFORE_LAST], time - state[_TIME]
    seen, was_counter = state[_SEEN], state[_KIND] == COUNTER
    state[_SEEN], state[_LAST], state[_BEFORE_LAST], state[_TIME] = seen + 1, value, last, time
    rise = value - last
    if seen == 0:
        rise, state[_BEFORE_LAST] = math.nan, value
    elif rise < 0:
        back_from_spike = was_counter and value >= before_last
        reset = 0 <= value < last / 2 and (was_counter or state[_RISES] >= _RISES_OF_WHOLE / 2)
        if declared or back_from_spike or reset:
            rise = math.nan
        state[_FALLS] += not (declared or back_from_spike) and (not reset or state[_RISES] < _RISES_OF_WHOLE)
        state[_RISES] = 0 if reset else state[_RISES]
        if state[_FALLS] > (_MOST_FALLS if was_counter else 0):
            state[_KIND] = GAUGE
            return AFRESH if was_counter else value, 0.0
    elif last < before_last <= value and was_counter:  # back from one low reading, which was no reset
        rise = math.nan
    else:
        state[_RISES] += rise > 0
        rise = _steadier_of_rise_and_rate(state, rise, elapsed, seen)
    if was_counter:
        return rise, last
    if value >= 0 and state[_RISES] >= (_RISES_OF_WHOLE if value == math.floor(value) else _RISES_OF_OTHER):
        state[_KIND] = COUNTER
        return AFRESH, 0.0
    return value, 0.0


@kernel
def _steadier_of_rise_and_rate(state: Floats, rise: float, elapsed: float, seen: float) -> float:
    """A rate is the rise per usual interval. It is the less steady where times only say when points arrived."""
    if seen <= _FIRST_INTERVALS:
        state[_INTERVAL] += (max(elapsed, 0.0) - state[_INTERVAL]) / seen
    if elapsed <= 0 or state[_INTERVAL] <= 0:
        return rise
    rate = min(rise * (state[_INTERVAL] / elapsed), _LARGEST_VALUE)
    chosen = rate if state[_RATE_ERROR] <= 1.2 * state[_RISE_ERROR] else rise
    if seen > _FIRST_INTERVALS:
        for last, error, new in ((_RISE, _RISE_ERROR, rise), (_RATE, _RATE_ERROR, rate)):
            change = abs(new - state[last]) / max(new, state[last], 1e-300)
            state[error] += (change - state[error]) / _ERROR_MEMORY
    state[_RISE], state[_RATE] = rise, rate
    return chosen


@kernel
def _settle(state: Floats) -> None:
    """Begin from the medians of the first values, which one absurd value cannot move."""
    moves = np.empty(_SETTLING - 1)
    for at in range(len(moves)):
        moves[at] = abs(state[at + 1] - state[at])
    usual_move = median(moves)
    if usual_move > 0:
        state[_LOG_STEP], state[_MOVES] = math.log(usual_move), len(moves) // 2
    state[_ORIGIN] = median(state[:_SETTLING])


@kernel
def _tame(state: Floats, value: float) -> tuple[float, float, float]:
    """The tamed value, its origin and the usual step. An absurd level that lasts is taken for a large one."""
    count = int(state[_COUNT])
    state[_COUNT] += 1
    if count < _SETTLING:
        state[count] = value
        if count == _SETTLING - 1:
            _settle(state)
        return math.nan, 0.0, 0.0
    step = math.exp(state[_LOG_STEP]) if state[_MOVES] else 0.0
    limit = min(max(_ABSURD_STEPS * step, _ABSURD_REACH * state[_REACH]) if step else math.inf, _LARGEST_TAMED)
    previous, tamed = state[_PREVIOUS], value - state[_ORIGIN]
    move = abs(tamed - previous)
    if move > limit:
        move, tamed = limit, previous + math.copysign(limit, tamed - previous)
        state[_FAR] += 1
        if state[_FAR] < _LASTING:
            return tamed, state[_ORIGIN], step
        state[_ORIGIN] = value - tamed
    rounding = _ROUNDING * abs(value) + _SINGLE_ROUNDING * abs(tamed)
    if move > rounding:
        state[_MOVES] += 1
        state[_LOG_STEP] += (math.log(move) - state[_LOG_STEP]) / min(state[_MOVES], _STEP_MEMORY)
    state[_PREVIOUS], state[_FAR] = tamed, 0
    state[_REACH] = max(move, state[_REACH] * (1 - 1 / _REACH_MEMORY))
    return tamed, state[_ORIGIN], max(step, rounding) if step else 0.0
