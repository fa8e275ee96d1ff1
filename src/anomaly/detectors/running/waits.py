"""Waits far longer than any before: for a value to change, for a routine jump, and for a category that is new."""

import math

from anomaly.detectors.running.detector import EXPECTED, STRANGENESS, Reading, RunningDetector
from anomaly.detectors.running.holds import HOLDS_SIZE, keep_hold, learn_move, like_holds
from anomaly.detectors.running.preparation import GIVEN, VALUE
from anomaly.jit import inlined, kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays

_WAIT, _LONGEST, _WAITS, _LAST, _KNOWN, _CHANGED, _HELD = range(7)
_USUAL, BEAT_SIZE = _LAST, _KNOWN  # a beat keeps its usual wait in place of a value
_MOST_WAITS, _LONGEST_MEMORY = 500, 20_000
_MOST_FADING = 0.05  # of the longest wait, in points for each point: a weekend is still known a week later
_FROZEN_SLACK, _CATEGORY_SLACK = 3.0, 25.0
_TOLD = 16.0  # a surprisal after which a frozen value is the new normal
_PRIOR_WAITS, _PER_UNSTEADY = 12, 3
_FLAGGED, _SHORT_WAIT = 9.0, 0.1
_USUAL_MEMORY, _BY_CHANCE, _STEADY_POWER = 16, 4.0, 2.0


class FrozenValues(RunningDetector):
    """A column that repeats one value for far longer than it ever has. Strangeness is minus a log probability."""

    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((_HELD + 1,), float), ((HOLDS_SIZE,), float))

    def step(self, clock: Floats, prepared: Floats, overdue: Floats, reading: Reading) -> Step:
        """It also speaks for a jump that is `overdue`, as `RunningDistance` finds."""
        return Step(_run_frozen, *self._state_for(prepared.shape[2]), clock, prepared, overdue, LEARN, *reading)


class NewCategories(RunningDetector):
    """A category never seen, after a long time with none. Codes count from 0 in order of first appearance."""

    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((_KNOWN + 1,), float))

    def step(self, codes: Floats, reading: Reading) -> Step:
        return Step(_run_categories, *self._state_for(codes.shape[1]), codes, LEARN, *reading)


@kernel
def _run_frozen(
    states: Floats,
    holds: Floats,
    clock: Floats,
    prepared: Floats,
    overdue: Floats,
    learn: bool,
    out: Floats,
    largest: Floats,
) -> None:
    values = prepared[GIVEN]
    for row in range(len(values)):
        for column in range(values.shape[1]):
            state, value = states[column], values[row, column]
            if math.isnan(value):
                continue
            repeats = state[_KNOWN] > 0 and value == state[_LAST]
            held = prepared[VALUE, row, column]  # an idle counter always has one rate, whatever its total
            if repeats or overdue[row, column] > 0:
                longest = state[_LONGEST]
                if repeats and state[_WAIT] > longest:
                    longest = max(longest, like_holds(holds[column], held, state[_CHANGED])[0])
                stuck = _per_point(state, longest, 1.0) if repeats else 0.0
                surprisal = max(stuck, overdue[row, column]) - math.log(values.shape[1])
                out[EXPECTED, row, column] = value
                out[STRANGENESS, row, column] = surprisal if 0 < surprisal < _TOLD else 0.0
                largest[row] = max(largest[row], out[STRANGENESS, row, column])
            if learn:
                if repeats or state[_KNOWN] == 0:
                    _learn(state, False, _FROZEN_SLACK)
                else:
                    _learn_change(state, holds[column])
                state[_LAST], state[_HELD], state[_KNOWN] = value, held, 1.0
                state[_CHANGED] = state[_CHANGED] if repeats else clock[row]


@kernel
def _learn_change(state: Floats, holds: Floats) -> None:
    """A hold that was flagged excuses only those like it, until holding proves to be a habit."""
    wait, longest = state[_WAIT], state[_LONGEST]
    if _was_flagged(state, longest, _FROZEN_SLACK):
        allowed, likes = like_holds(holds, state[_HELD], state[_CHANGED])
        allowed = _raised(state, max(allowed, longest), _FROZEN_SLACK)
        if keep_hold(holds, state[_HELD], state[_CHANGED], wait, allowed, likes):
            state[_LONGEST] = allowed
        state[_WAIT] = 0
    else:
        _learn(state, True, _FROZEN_SLACK)
        learn_move(holds)


@kernel
def _run_categories(states: Floats, codes: Floats, learn: bool, out: Floats, largest: Floats) -> None:
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            state, code = states[column], codes[row, column]
            if not code >= 0:
                continue
            new = code >= state[_KNOWN]
            if new:
                surprisal = _surprisal(state[_WAIT] / (state[_LONGEST] + _CATEGORY_SLACK), state[_WAITS])
                out[EXPECTED, row, column] = state[_LAST]
                out[STRANGENESS, row, column] = max(surprisal - math.log(codes.shape[1]), 0.0)
                largest[row] = max(largest[row], out[STRANGENESS, row, column])
            if learn:
                state[_WAITS] = max(state[_WAITS], _PRIOR_WAITS)
                _learn(state, new, _CATEGORY_SLACK)
                state[_LAST], state[_KNOWN] = code, max(state[_KNOWN], code + 1)


@kernel
def late_beat(state: Floats) -> float:
    """The surprisal of the wait so far, for something that keeps coming.

    Where the longest wait is four usual ones or more, beats come by chance; up to half that, they are steady.
    """
    if state[_WAIT] <= state[_LONGEST]:
        return 0.0
    power = min(max(_BY_CHANCE * state[_USUAL] / max(state[_LONGEST], 1.0), 1.0), _STEADY_POWER)
    return _per_point(state, state[_LONGEST], power)


@kernel
def learn_beat(state: Floats, ended: bool, steady: bool) -> None:
    """Waits count from the first beat. A long one is learned at once, as it may be a night or a weekend."""
    wait, longest = state[_WAIT], state[_LONGEST]
    if ended or longest > 0:
        _learn(state, ended, _FROZEN_SLACK)
    if ended and wait > 0:
        state[_USUAL] += (wait - state[_USUAL]) / (_USUAL_MEMORY if state[_USUAL] else 1)
    if ended:
        state[_LONGEST] = max(wait, longest, 1.0)
        state[_WAITS] = state[_WAITS] if steady else max(state[_WAITS] - _PER_UNSTEADY, 0.0)


@kernel
def _per_point(state: Floats, longest: float, power: float) -> float:
    """A long wait holds many points, each of which would be flagged. To this `power`, waits are exponential."""
    ratio = (state[_WAIT] + 1) / (longest + _FROZEN_SLACK)
    return _surprisal(ratio**power, state[_WAITS]) - math.log(state[_WAIT] + 2)


@kernel
def _surprisal(ratio: float, waits: float) -> float:
    """Of a wait this many times the longest of so many exponential ones, whatever their rate."""
    return math.lgamma(waits + ratio + 1) - math.lgamma(waits + 1) - math.lgamma(ratio + 1)


@kernel
def _learn(state: Floats, ended: bool, slack: float) -> None:
    wait, longest = state[_WAIT], state[_LONGEST] - min(state[_LONGEST] / _LONGEST_MEMORY, _MOST_FADING)
    if ended:
        # Waits far shorter than the longest, as between the pulses of a flag, say little of it.
        weight = 1.0 if wait >= _SHORT_WAIT * (longest - slack) else _SHORT_WAIT
        longest = _raised(state, longest, slack)
        state[_WAITS] = min(state[_WAITS] + weight, _MOST_WAITS)
    state[_WAIT], state[_LONGEST] = 0 if ended else wait + 1, longest


@inlined
def _raised(state: Floats, longest: float, slack: float) -> float:
    """A wait that was flagged only doubles the longest, so that it does not hide the next."""
    wait = float(state[_WAIT])
    return min(wait, 2 * (longest + slack)) if _was_flagged(state, longest, slack) else max(wait, longest)


@inlined
def _was_flagged(state: Floats, longest: float, slack: float) -> bool:
    return bool(state[_WAIT] > longest and _surprisal(state[_WAIT] / (longest + slack), state[_WAITS]) > _FLAGGED)
