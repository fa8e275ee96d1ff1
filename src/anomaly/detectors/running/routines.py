"""Knowing the levels that a column keeps jumping to, as a compressor does. The state is one row, zeros at first."""

import math

import numpy as np

from anomaly.detectors.running.detector import EXPLAINED_PART, FAR, season_explains
from anomaly.detectors.running.waits import BEAT_SIZE, late_beat, learn_beat
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.selection import median

_NOW, _N_JUMPS, _STAYING, _NOISE, _WAS_FAR, _BEAT_GAP, _JUMPS = range(BEAT_SIZE, BEAT_SIZE + 7)
_TIME, _LANDING, _GAP, _JUMP_SIZE = range(4)  # of each jump that is kept; a gap that a season explained is negative
_KEPT = 32
ROUTINES_SIZE = _JUMPS + _JUMP_SIZE * _KEPT
_ALIKE, _RAISE, _NEAR_MISSES = 0.33, 0.1, 5e-4
_VISITS, _APART, _LATELY, _STEADY = 8, 30, 4000, 0.65
_LAPSED, _MOST_STRAYS, _LEEWAY, _MOST_DEVIATIONS = 3.0, 2, 0.05, 6.0


@kernel
def beside_routine(
    state: Floats, value: float, gap: float, scale: float, unexplained: float, learn: bool
) -> tuple[float, float, bool]:
    """The gap in scales, less what a season or the routine accounts for; the surprisal of the wait for a jump; and
    whether this is one of a steady routine.

    A distance that noise reaches anyway is never excused: that would thin the tail, and make the rest look rare.
    """
    distance, noise, newest = gap / scale, FAR + state[_NOISE], _jump(state, state[_N_JUMPS] - 1)
    staying = state[_STAYING] > 0 and abs(value - newest[_LANDING]) < abs(newest[_GAP]) / 2
    routine = steady = seasonal = False
    if distance > noise:
        visits, seasonal = _landed_near(state, value, 0.0, _ALIKE), season_explains(unexplained, gap, scale)
        steady = _are_steady(visits, state[_NOW]) or _is_within_their_spread(state, value, gap)
        routine = steady or _are_frequent(visits, state[_NOW])
        routine = routine and (seasonal or not _out_of_turn(visits, newest[_TIME] if staying else state[_NOW]))
    excused = 0.0 if routine else distance
    if seasonal and not routine:
        excused = min(unexplained / scale, FAR * unexplained / (EXPLAINED_PART * gap))
    jumped = distance > noise and not staying
    # A cycle goes on though its jumps change in size, or are no longer far beside a scale that they have raised.
    is_beat = (jumped and (routine or unexplained == 0)) or (not staying and gap > _ALIKE * state[_BEAT_GAP] > 0)
    late = 0.0 if is_beat else late_beat(state)
    if learn:
        if jumped:
            jump = _jump(state, state[_N_JUMPS])
            jump[_TIME], jump[_LANDING], jump[_GAP] = state[_NOW], value, -gap if seasonal else gap
        if jumped and routine:
            state[_BEAT_GAP] = gap
        learn_beat(state, is_beat, steady or not jumped)
        near_miss = noise < excused < 2 * noise and state[_WAS_FAR] == 0
        state[_NOISE] = max(state[_NOISE] + noise * _RAISE * (near_miss - _NEAR_MISSES), 0.0)
        state[_NOW], state[_N_JUMPS] = state[_NOW] + 1, state[_N_JUMPS] + jumped
        state[_STAYING], state[_WAS_FAR] = jumped or staying, distance > FAR
    return excused, late, steady and routine


@kernel
def _landed_near(state: Floats, value: float, gap: float, share: float) -> Floats:
    """The jumps, oldest first, that missed `value` by under this share of their own gap or of `gap`."""
    near, count = np.empty((_JUMP_SIZE, _KEPT)), 0
    for number in range(max(int(state[_N_JUMPS]) - _KEPT, 0), int(state[_N_JUMPS])):
        jump = _jump(state, float(number))
        for field in range(_JUMP_SIZE):
            near[field, count] = jump[field]
        count += abs(value - jump[_LANDING]) < share * max(abs(jump[_GAP]), gap)
    return near[:, :count]


@kernel
def _are_frequent(visits: Floats, now: float) -> bool:
    lately, last = 0, 0.0
    for time in visits[_TIME]:
        lately, last = lately + (time - last > _APART and now - time < _LATELY), time
    return lately >= _VISITS


@kernel
def _are_steady(visits: Floats, now: float) -> bool:
    """A steady spell, such as a crash loop, lapses once it has been over for three times as long as it lasted."""
    times, in_step, end = visits[_TIME], 0, 0.0
    for at in range(2, len(times)):
        wait = times[at] - times[at - 1]
        if wait / 2 < times[at - 1] - times[at - 2] < 2 * wait:
            in_step, end = in_step + 1, times[at]
    return len(times) >= _VISITS and in_step > _STEADY * len(times) and now - end <= _LAPSED * (end - times[0])


@kernel
def _is_within_their_spread(state: Floats, value: float, gap: float) -> bool:
    """Whether jumps to this side are steady, and vary enough in size to account for this one."""
    visits = _landed_near(state, value, gap, 1.0)
    if not _are_steady(visits, state[_NOW]):
        return False
    usual, reach = _usual_and_reach(visits[_LANDING].copy())
    return abs(value - usual) < reach


@kernel
def _out_of_turn(visits: Floats, now: float) -> bool:
    """Whether these jumps keep to the clock, as a nightly job's do, and none is due now."""
    waits, count, strays, last = np.empty(_KEPT), 0, 0, math.nan
    for at in range(visits.shape[1]):
        if visits[_GAP, at] < 0:
            waits[count], count, last = visits[_TIME, at] - last, count + 1, visits[_TIME, at]
        else:
            strays += at >= visits.shape[1] - _VISITS
    if strays > _MOST_STRAYS or count < _VISITS - _MOST_STRAYS:
        return False
    pace, reach = _usual_and_reach(waits[1:count])
    return min((now - last) % pace, (last - now) % pace) > 1 + _LEEWAY * pace + reach


@kernel
def _usual_and_reach(numbers: Floats) -> tuple[float, float]:
    """The median, and how far from it such numbers may lie. Overwrites them."""
    usual = median(numbers)
    for at in range(len(numbers)):
        numbers[at] = abs(numbers[at] - usual)
    return usual, _MOST_DEVIATIONS * median(numbers)


@kernel
def _jump(state: Floats, number: float) -> Floats:
    return state[_JUMPS + _JUMP_SIZE * (int(number) % _KEPT) :]
