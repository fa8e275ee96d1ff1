"""What a column's past distances say of its next value, for other detectors and for the filters to go by."""

import math

from anomaly.detectors.running.detector import AFRESH, EXPECTED, SCALE, STRANGENESS, RunningDetector
from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays

HEAVINESS, LONE_HEAVINESS, AWAY, RETURNING, OVERDUE, IN_STEP, EASING, N_NOTES = range(8)
"""HEAVINESS is 0 but for noise with heavy tails: about 1 for t(4), 2 or 3 for log-normal, and 4 at a large amount among
zeros. LONE_HEAVINESS passes over an amount that follows a far one, for detectors of busy spells. AWAY is the side, 1 or
-1, to which the column has left a level, or 0. RETURNING is 1 for a value that is no news beside that level.
`RunningDistance` itself fills OVERDUE, the surprisal of the wait for a routine jump; IN_STEP, 1 at a jump of a steady
routine; and EASING, the slope with which a large amount's distance was eased, or 0."""

_COUNT, _PREVIOUS, _SHOULDER, _MEAN, _RECENT, _PRODUCT, _SQUARE, _RECENT_SQUARE = range(8)
_LEVEL, _SCALE, _DEPTH, _AGE, _SETTLED, _SIZE = range(8, 14)
_MEMORY, _RECENT_MEMORY, _PRIOR = 1000, 4, 20
_FAR, _GROSS, _USUAL_SHOULDER, _PER_SHOULDER = 3.0, 6.0, 0.005, 100.0
_MOST_ERRORS = 3.0
_OF_AMOUNTS = 4.0  # their own share is diluted by the zeros
_LEAVING, _NEAR, _NEAR_OF_DEPTH, _SEASONAL = 4.0, 4.0, 0.25, 0.3
_TAKEN_UP, _LINGERING, _LONGEST_AWAY = 16, 100, 2000


class DistanceNotes(RunningDetector):
    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((_SIZE,), float))

    def step(self, values: Floats, unexplained: Floats, distances: Floats, notes: Floats) -> Step:
        """`distances` are the columns of a `RunningDistance` reading of `values`. `notes` are by row and column."""
        return Step(_run, *self._state_for(values.shape[1]), values, unexplained, distances, LEARN, notes)


@kernel
def _run(states: Floats, values: Floats, unexplained: Floats, distances: Floats, learn: bool, notes: Floats) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            state, value, found = states[column], values[row, column], distances[:, row, column]
            if value == AFRESH and learn:
                state[:] = 0.0
            heaviness, amount = _heaviness(state), notes[EASING, row, column] > 0
            notes[HEAVINESS, row, column] = _OF_AMOUNTS if amount else heaviness
            notes[LONE_HEAVINESS, row, column] = _OF_AMOUNTS if amount and state[_PREVIOUS] < _FAR else heaviness
            notes[AWAY, row, column] = math.copysign(1.0, state[_DEPTH]) if state[_DEPTH] else 0.0
            notes[RETURNING, row, column] = _returning(state, value, unexplained[row, column])
            if learn and found[SCALE] > 0:
                _learn_noise(state, found[STRANGENESS])
                _learn_level(state, found[EXPECTED], found[SCALE], found[STRANGENESS])


@kernel
def _heaviness(state: Floats) -> float:
    """The share of lone distances that are far but not gross, beyond the share in Gaussian noise.

    It counts only while distances say nothing of the next ones. Where trouble comes in spells, far values are events.
    """
    spread = math.sqrt(state[_SQUARE] * state[_RECENT_SQUARE])
    if state[_SHOULDER] <= _USUAL_SHOULDER or spread == 0:
        return 0.0
    standard_errors = abs(state[_PRODUCT]) / spread * math.sqrt(min(state[_COUNT], 2 * _MEMORY))
    independent = min(max(_MOST_ERRORS - standard_errors, 0.0), 1.0)
    return float(_PER_SHOULDER * (state[_SHOULDER] - _USUAL_SHOULDER) * independent)


@kernel
def _learn_noise(state: Floats, distance: float) -> None:
    if distance == state[_COUNT] == 0:  # the column may be too new to have any
        return
    state[_COUNT] += 1
    lone, state[_PREVIOUS] = state[_PREVIOUS] < _FAR < distance < _GROSS, distance
    state[_SHOULDER] += (lone - state[_SHOULDER]) / min(state[_COUNT] + _PRIOR, _MEMORY)
    rate, clipped = 1 / min(state[_COUNT], _MEMORY), min(distance, _FAR)
    state[_MEAN] += rate * (clipped - state[_MEAN])
    gap, recent = clipped - state[_MEAN], state[_RECENT]
    for at, new in ((_PRODUCT, gap * recent), (_SQUARE, gap * gap), (_RECENT_SQUARE, recent * recent)):
        state[at] += rate * (new - state[at])
    state[_RECENT] += (gap - recent) / _RECENT_MEMORY


@kernel
def _returning(state: Floats, value: float, unexplained: float) -> bool:
    """Back at the old level, or at what the time of day accounts for; or short of it, soon after leaving."""
    depth = abs(state[_DEPTH])
    near, short = max(_NEAR * state[_SCALE], _NEAR_OF_DEPTH * depth), (value - state[_LEVEL]) * (state[_DEPTH] / depth)
    back = short > -near and (short < near or state[_AGE] < _LINGERING)
    return bool(depth > 0 and (back or unexplained < _SEASONAL * depth))


@kernel
def _learn_level(state: Floats, expected: float, scale: float, distance: float) -> None:
    """A far value notes the level, which is forgotten once the column has settled back there, or long stayed away."""
    if state[_AGE]:
        gap = expected - state[_LEVEL]
        away = abs(gap) > max(_FAR * state[_SCALE], _NEAR_OF_DEPTH * abs(state[_DEPTH]))
        state[_AGE], state[_SETTLED] = state[_AGE] + 1, 0 if away else state[_SETTLED] + 1
        if away and abs(gap) > abs(state[_DEPTH]):
            state[_DEPTH] = gap
        if state[_SETTLED] > (_LINGERING if state[_DEPTH] else _TAKEN_UP) or state[_AGE] > _LONGEST_AWAY:
            state[_LEVEL:] = 0.0
    if distance > _LEAVING and not state[_AGE]:
        state[_LEVEL], state[_SCALE], state[_AGE], state[_SETTLED] = expected, scale, 1, 0
