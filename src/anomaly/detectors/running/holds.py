"""Telling a sensor that keeps freezing from a column that holds its value by habit.

A habit returns to one value, as a cap does; keeps to the clock or to a pace; or takes up much of the time. A freeze
does none of these. The state is one row, zeros at first, with the last few holds that were far too long.
"""

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats

_N_HOLDS, _PACE, _DEBT, _HOLDS = range(4)
_BEGAN, _VALUE, _ALLOWED, _LIKES, _HOLD_SIZE = range(5)
_KEPT = 8
HOLDS_SIZE = _HOLDS + _HOLD_SIZE * _KEPT
_DAY, _MOST_DAYS, _SAME_TIME, _SAME_PACE = 86_400.0, 7, 2700.0, 0.05
_HABIT = 4
_POINTS_PER_HOLD, _PER_HELD_POINT, _MOST_DEBT = 300, 1.5, 1800


@kernel
def like_holds(state: Floats, value: float, began: float) -> tuple[float, float]:
    """The wait that earlier holds like this one allow it, and how many of them followed each other."""
    allowed = likes = 0.0
    for number in range(max(int(state[_N_HOLDS]) - _KEPT, 0), int(state[_N_HOLDS])):
        hold = _hold(state, number)
        since = began - hold[_BEGAN]
        days = round(since / _DAY)
        on_time = 1 <= days <= _MOST_DAYS and abs(since - days * _DAY) < _SAME_TIME
        on_pace = number == state[_N_HOLDS] - 1 and abs(since - state[_PACE]) < _SAME_PACE * state[_PACE]
        if value == hold[_VALUE] or on_time or on_pace:
            allowed, likes = max(allowed, hold[_ALLOWED]), max(likes, hold[_LIKES])
    return allowed, likes


@kernel
def keep_hold(state: Floats, value: float, began: float, wait: float, allowed: float, likes: float) -> bool:
    """True if holding is by now the column's habit, whatever the value and the time."""
    number = int(state[_N_HOLDS])
    state[_PACE] = began - _hold(state, number - 1)[_BEGAN] if number else 0.0
    hold = _hold(state, number)
    hold[_BEGAN], hold[_VALUE], hold[_ALLOWED], hold[_LIKES] = began, value, allowed, likes + 1
    state[_N_HOLDS] += 1
    state[_DEBT] += _POINTS_PER_HOLD + _PER_HELD_POINT * wait
    return bool(hold[_LIKES] >= _HABIT or state[_DEBT] > _MOST_DEBT)


@inlined
def learn_move(state: Floats) -> None:
    state[_DEBT] = max(state[_DEBT] - 1, 0.0)


@inlined
def _hold(state: Floats, number: int) -> Floats:
    return state[_HOLDS + _HOLD_SIZE * (number % _KEPT) :]
