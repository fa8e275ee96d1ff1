"""Knowing a sawtooth, such as memory between collections, as values arrive. The state is one row, zeros at first."""

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats

_SEEN, _LAST, _USUAL_MOVE, _FROM, _TO, _SINCE, _MEAN, _REPEATED, TEETH_SIZE = range(9)
_FIRST_MOVES, _MOVE_MEMORY, _JUMP = 4, 64, 6.0
_ALIKE, _OFF_MIDDLE = 0.25, 0.15
_STAYING, _SHORTEST, _LANDING = 3, 10, 40


@kernel
def points_since_tooth(state: Floats, value: float) -> float:
    """From 0, for a tooth and the values that stay near where it landed; -1 for all others.

    A tooth is a jump from and to about the same levels as the jump before, which was undone at an even pace.
    Spikes and steps are undone by another jump, or mostly at one end of the wait.
    """
    seen, last = state[_SEEN], state[_LAST]
    move, most = abs(value - last), _JUMP * state[_USUAL_MOVE]
    moved = seen == 0 or move > 0  # one step of a coarse gauge is no jump, however long it stood still
    state[_SEEN], state[_LAST] = seen + moved, value
    size = abs(state[_FROM] - state[_TO])
    landed = abs(value - state[_TO]) < _ALIKE * size
    if seen > _FIRST_MOVES and move > most:
        even = abs(state[_MEAN] - state[_FROM] / 2 - state[_TO] / 2) < _OFF_MIDDLE * size
        state[_REPEATED] = landed and even and state[_SINCE] >= _SHORTEST and abs(last - state[_FROM]) < _ALIKE * size
        state[_FROM], state[_TO], state[_SINCE] = last, value, 0
        move = most if most > 0 else move
    elif not landed or state[_SINCE] > _LANDING:
        state[_REPEATED] = 0
    if seen and moved:
        state[_USUAL_MOVE] += (move - state[_USUAL_MOVE]) / min(seen, _MOVE_MEMORY)
    state[_SINCE] += 1
    state[_MEAN] += (value - state[_MEAN]) / state[_SINCE]
    if state[_SINCE] == _STAYING and abs(state[_MEAN] - state[_TO]) > _ALIKE * size:
        state[_FROM] = state[_TO]  # noise that swung from one side to the other is no precedent
    return state[_SINCE] - 1 if state[_REPEATED] else -1.0
