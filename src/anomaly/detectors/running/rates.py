"""Telling a counter from a gauge as its values arrive, and taking its rate. The state is one row, zeros at first.

A column that has only ever risen, but for falls to under half, is a counter. It is a gauge for good at its first
other fall or, once it is a counter, at its third. One that rose briefly and has long been still is undecided again.
"""

import math

import numpy as np

from anomaly.detectors.running.detector import AFRESH
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats

UNDECIDED, COUNTER, GAUGE = range(3)
KIND, _SEEN, _LAST, _BEFORE_LAST, _TIME, _RISES, _RISING, _FALLS, _STILL = range(9)
_INTERVAL, _RISE, _RATE, _RISE_ERROR, _RATE_ERROR, RATES_SIZE = range(9, 15)
LARGEST_VALUE = 1e300

_RISES_OF_WHOLE, _RISES_OF_OTHER, _MOST_FALLS, _STILL_PER_RISING = 8, 24, 2, 4
_FIRST_INTERVALS, _ERROR_MEMORY = 8, 64
_ROUNDING, _A_GAP = 1e-14, 2.0


@inlined
def pass_over(state: Floats, time: float, value: float) -> None:
    """Have the next rise count from this value, and learn nothing else of it."""
    state[_BEFORE_LAST], state[_LAST], state[_TIME] = value, value, time


@kernel
def rate_or_value(state: Floats, time: float, value: float, declared: int) -> tuple[float, float, float]:
    """What to judge, then a base and a stretch: `value` is the base plus that times the stretch."""
    if declared != UNDECIDED:
        state[KIND] = declared
    if state[KIND] == GAUGE:
        return value, 0.0, 1.0
    last, before_last, elapsed = state[_LAST], state[_BEFORE_LAST], time - state[_TIME]
    seen, was_counter = state[_SEEN], state[KIND] == COUNTER
    state[_SEEN], state[_LAST], state[_BEFORE_LAST], state[_TIME] = seen + 1, value, last, time
    rate, stretch = math.nan, 1.0
    if seen == 0:
        state[_BEFORE_LAST] = value
    elif was_counter and (elapsed < 0 or last < before_last <= value or before_last <= value < last):
        pass  # late, or back from one bad reading
    elif value < last:
        reset = 0 <= value < last / 2
        state[_FALLS] += not reset or (was_counter and state[_RISES] < _RISES_OF_WHOLE)
        state[_RISES] = 0 if reset else state[_RISES]
        if declared == UNDECIDED and state[_FALLS] > (_MOST_FALLS if was_counter else 0):
            state[KIND] = GAUGE
        elif declared == UNDECIDED and not reset:
            rate = value - last
    else:
        rise = state[_RISE] if abs(value - last - state[_RISE]) < _ROUNDING * abs(value) else value - last
        state[_RISES] += rise > 0
        if rise > 0:  # the points from the first rise to the last
            state[_RISING] += state[_STILL] + 1 if state[_RISING] else 1
        state[_STILL] = 0 if rise > 0 else state[_STILL] + 1
        stretch = _stretch(state, rise, elapsed, seen)
        rate, whole = min(rise / stretch, LARGEST_VALUE), value == math.floor(value)
        # Jitter in the times would blur the steps of small counts, and a tail takes a blurred step for its end.
        if whole and rise == np.rint(rise) and rise > 0 and stretch < _A_GAP:
            rate = np.rint(rate)
            stretch = rise / rate
        enough = _RISES_OF_WHOLE if whole else _RISES_OF_OTHER
        if declared == UNDECIDED and state[_STILL] > _STILL_PER_RISING * state[_RISING]:
            state[KIND], state[_RISES] = UNDECIDED, 0
        elif value >= 0 and state[_RISES] >= enough:
            state[KIND] = COUNTER
    if was_counter != (state[KIND] == COUNTER):
        return AFRESH, 0.0, 1.0
    return (rate, last, stretch) if was_counter else (value, 0.0, 1.0)


@kernel
def _stretch(state: Floats, rise: float, elapsed: float, seen: float) -> float:
    """How many usual intervals have passed; 1 if rises are steadier than rates, as where times are only arrivals."""
    if seen <= _FIRST_INTERVALS:
        state[_INTERVAL] += (max(elapsed, 0.0) - state[_INTERVAL]) / seen
    stretch = elapsed / state[_INTERVAL] if elapsed > 0 and state[_INTERVAL] > 0 else 1.0
    rate, timed = min(rise / stretch, LARGEST_VALUE), state[_RATE_ERROR] <= 1.2 * state[_RISE_ERROR]
    if seen > _FIRST_INTERVALS:
        for last, error, new in ((_RISE, _RISE_ERROR, rise), (_RATE, _RATE_ERROR, rate)):
            change = abs(new - state[last]) / max(new, state[last], 1e-300)
            state[error] += (change - state[error]) / _ERROR_MEMORY
    state[_RISE], state[_RATE] = rise, rate
    return stretch if timed else 1.0
