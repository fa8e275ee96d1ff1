"""Values as the running detectors need them: counters as rates, and absurd values tamed."""

import math

import numpy as np

from anomaly.detectors.running.detector import AFRESH, RunningDetector
from anomaly.detectors.running.rates import GAUGE, KIND, LARGEST_VALUE, RATES_SIZE, pass_over, rate_or_value
from anomaly.detectors.running.teeth import TEETH_SIZE, points_since_tooth
from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, Integers, NamedArrays
from anomaly.stats.selection import median

GIVEN, VALUE, BASE, STRETCH, LOOSE, LOOSE_ORIGIN, TAMED, ORIGIN, STEP, UNEXPLAINED, UNMATCHED, N_LAYERS = range(12)
"""The layers of prepared values. VALUE is what to judge, and GIVEN, what came, is BASE + VALUE * STRETCH. TAMED is
about VALUE - ORIGIN, within bounds, and NaN until STEP, the usual size of a move, is known. LOOSE is the
same within far wider bounds, for a detector that must tell one large value from another. UNEXPLAINED is 0 where
a sawtooth accounts for the value, finite at any other reset of a counter, and otherwise infinity.
UNMATCHED starts as the same."""

_SETTLING = 12
_COUNT, _ORIGIN, _PREVIOUS, _LOG_STEP, _MOVES, _REACH, _FAR = range(_SETTLING, _SETTLING + 7)
_LOOSE_STEPS, _TAMED_STEPS, _ABSURD_REACH, _LASTING = 1e4, 30.0, 10.0, 4
_FIRST_MOVES, _FAR_SMALLER = 2, 1e-3
_STEP_MEMORY, _REACH_MEMORY = 500, 2000
_ROUNDING, _SINGLE_ROUNDING, _LARGEST_TAMED = 1e-12, 1e-6, 1e30
_FLAGS = np.array([[False], [True]], np.int64)


class Preparation(RunningDetector):
    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((RATES_SIZE,), float), ((2, _FAR + 1), float), ((TEETH_SIZE,), float))

    def step(self, times: Floats, values: Floats, declared: Integers, prepared: Floats, passing: bool = False) -> Step:
        """Fills `prepared` with the layers by row and column. `declared` gives each column's kind, or UNDECIDED.

        With `passing`, counters go on from each row even though it is not learned.
        """
        state = self._state_for(values.shape[1])
        return Step(_prepare, *state, times, values, declared, _FLAGS[int(passing)], LEARN, prepared)

    def start(self, times: Floats, values: Floats, declared: Integers, prepared: Floats) -> None:
        """Learn the first rows, with the kind that they end in from the first."""
        trial = Preparation()
        trial.step(times, values, declared, prepared).run(True)
        self._state_for(values.shape[1])[0][:, KIND] = trial._state[0][:, KIND]
        self.step(times, values, declared, prepared).run(True)


@kernel
def _prepare(
    counting: Floats,
    taming: Floats,
    teeth: Floats,
    times: Floats,
    values: Floats,
    declared: Integers,
    passing: Integers,
    learn: bool,
    out: Floats,
) -> None:
    for column in range(values.shape[1]):
        for row in range(len(values)):
            counts, tames = (
                (counting[column], taming[column]) if learn else (counting[column].copy(), taming[column].copy())
            )
            given = value = values[row, column]
            base, stretch, unexplained = 0.0, 1.0, math.inf
            if not math.isnan(given):
                given = min(max(given, -LARGEST_VALUE), LARGEST_VALUE)
                value, base, stretch = rate_or_value(counts, times[row], given, declared[column])
                if passing[0]:
                    pass_over(counting[column], times[row], given)
                since = points_since_tooth(teeth[column] if learn else teeth[column].copy(), given)
                # A counter's rate is as usual after the fall itself.
                if declared[column] != GAUGE and (since == 0 or (since > 0 and value == given)):
                    unexplained = 0.0
                elif math.isnan(value):
                    unexplained = LARGEST_VALUE
            layers = out[:, row, column]
            layers[UNEXPLAINED] = layers[UNMATCHED] = unexplained
            layers[GIVEN], layers[VALUE], layers[BASE], layers[STRETCH] = given, value, base, stretch
            for at, (layer, most_steps) in enumerate(((LOOSE, _LOOSE_STEPS), (TAMED, _TAMED_STEPS))):
                tamed, origin, step = _tame(tames[at], value, most_steps) if math.isfinite(value) else (value, 0.0, 0.0)
                layers[layer], layers[layer + 1], layers[STEP] = tamed, origin, step
                if tamed == AFRESH:
                    tames[at] = 0.0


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
def _tame(state: Floats, value: float, most_steps: float) -> tuple[float, float, float]:
    """The tamed value, its origin and the usual step. An absurd level that lasts is taken for a large one."""
    count = int(state[_COUNT])
    state[_COUNT] += 1
    if count < _SETTLING:
        state[count] = value
        if count == _SETTLING - 1:
            _settle(state)
        return math.nan, 0.0, 0.0
    step = math.exp(state[_LOG_STEP]) if state[_MOVES] else 0.0
    limit = min(max(most_steps * step, _ABSURD_REACH * state[_REACH]) if step else math.inf, _LARGEST_TAMED)
    previous, tamed = state[_PREVIOUS], value - state[_ORIGIN]
    move = abs(tamed - previous)
    if move > limit:
        tamed = previous + math.copysign(limit if step else 0.0, tamed - previous)
        state[_FAR] += 1
        if state[_FAR] < _LASTING:
            return tamed, state[_ORIGIN], step
        state[_ORIGIN], move = value - tamed, abs(tamed - previous)
    rounding = _ROUNDING * abs(value) + _SINGLE_ROUNDING * abs(tamed)
    if move > rounding:
        if state[_MOVES] <= _FIRST_MOVES and move < _FAR_SMALLER * step:  # a flat start was broken by an absurd value
            return AFRESH, 0.0, 0.0
        state[_MOVES] += 1
        state[_LOG_STEP] += (math.log(move) - state[_LOG_STEP]) / min(state[_MOVES], _STEP_MEMORY)
    state[_PREVIOUS], state[_FAR] = tamed, 0
    state[_REACH] = max(move, state[_REACH] * (1 - 1 / _REACH_MEMORY))
    return tamed, state[_ORIGIN], max(step, rounding) if step else 0.0
