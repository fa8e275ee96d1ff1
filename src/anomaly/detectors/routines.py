"""Knowing the levels that a column keeps jumping to, as a compressor does. The state is one row, zeros at first."""

from anomaly.detectors.running import EXPLAINED_PART, FAR, season_explains
from anomaly.detectors.waits import BEAT_SIZE, late_beat, learn_beat
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats

_NOW, _N_JUMPS, _STAYING, _NOISE, _WAS_FAR, _JUMPS = range(BEAT_SIZE, BEAT_SIZE + 6)
_TIME, _LANDING, _GAP, _JUMP_SIZE = range(4)  # of each jump that is kept
_KEPT = 32
ROUTINES_SIZE = _JUMPS + _JUMP_SIZE * _KEPT
_ALIKE, _RAISE, _NEAR_MISSES = 0.33, 0.1, 5e-4
_VISITS, _APART, _LATELY, _STEADY = 8, 30, 4000, 0.65


@kernel
def beside_routine(
    state: Floats, value: float, gap: float, scale: float, unexplained: float, learn: bool
) -> tuple[float, float]:
    """The gap in scales, less what a season or the routine accounts for; and the surprisal of the wait for a jump.

    A distance that noise reaches anyway is never excused: that would thin the tail, and make the rest look rare.
    """
    distance, noise = gap / scale, FAR + state[_NOISE]
    often, steady = _visits(state, value) if distance > noise else (False, False)
    excused = 0.0 if often or steady else distance
    if excused > noise and season_explains(unexplained, gap, scale):
        excused = min(unexplained / scale, FAR * unexplained / (EXPLAINED_PART * gap))
    newest = _jump(state, state[_N_JUMPS] - 1)
    staying = state[_STAYING] > 0 and abs(value - newest[_LANDING]) < newest[_GAP] / 2
    jumped = distance > noise and not staying
    is_beat = jumped and (often or steady)
    late = 0.0 if is_beat else late_beat(state)
    if learn:
        if jumped:
            jump = _jump(state, state[_N_JUMPS])
            jump[_TIME], jump[_LANDING], jump[_GAP] = state[_NOW], value, gap
        learn_beat(state, is_beat, steady)
        near_miss = noise < excused < 2 * noise and state[_WAS_FAR] == 0
        state[_NOISE] = max(state[_NOISE] + noise * _RAISE * (near_miss - _NEAR_MISSES), 0.0)
        state[_NOW], state[_N_JUMPS] = state[_NOW] + 1, state[_N_JUMPS] + jumped
        state[_STAYING], state[_WAS_FAR] = jumped or staying, distance > FAR
    return excused, late


@kernel
def _visits(state: Floats, value: float) -> tuple[bool, bool]:
    """Whether eight jumps to about this value came lately and apart; and whether eight came at a steady pace."""
    visits = lately = in_step = 0
    last = last_wait = 0.0
    for number in range(max(int(state[_N_JUMPS]) - _KEPT, 0), int(state[_N_JUMPS])):
        jump = _jump(state, float(number))
        if abs(value - jump[_LANDING]) < _ALIKE * jump[_GAP]:
            wait, visits = jump[_TIME] - last, visits + 1
            lately += wait > _APART and state[_NOW] - jump[_TIME] < _LATELY
            in_step += visits > 2 and wait / 2 < last_wait < 2 * wait
            last, last_wait = jump[_TIME], wait
    return lately >= _VISITS, visits >= _VISITS and in_step > _STEADY * visits


@kernel
def _jump(state: Floats, number: float) -> Floats:
    return state[_JUMPS + _JUMP_SIZE * (int(number) % _KEPT) :]
