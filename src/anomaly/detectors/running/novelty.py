"""How unlike the past the newest stretch of each column is, in shape and in level, at several scales."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.running.detector import (
    AFRESH,
    EXPECTED,
    SCALE,
    STRANGENESS,
    Reading,
    RunningDetector,
    season_explains,
)
from anomaly.detectors.running.last_week import WEEK_ROWS, row_to_raise, weekly_peak
from anomaly.detectors.running.preparation import ORIGIN, STEP, TAMED
from anomaly.jit import inlined, kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.peak_tail import TAIL_SIZE, learn_lift, peak_surprisal, precedent_set

Singles = NDArray[np.float32]

_GAP, _ROOT_OF_GAP, _LEVEL = range(3)
# Each view's measure, its width in points, and the bar of its tail. Views of shape come first.
_VIEWS = np.array([[_GAP, 12, 6.7], [_ROOT_OF_GAP, 32, 6.8], [_LEVEL, 8, 8.0]])
_SHARE, _CLIP = 0.5, 20.0
_ACTIVITY, _QUICK, _SLOW = range(TAIL_SIZE, TAIL_SIZE + 3)
_PER_LOG_COLUMN, _PER_HEAVINESS = 2.5, 2.0
_SLOWER = 4
_MOST_STEPS = 2.5
_TINY = 1e-25  # keeps the means clear of denormal numbers, which are slow


class RunningNovelty(RunningDetector):
    """Each view of shape keeps, for every lag up to `memory`, a fading mean of the gap to the value that long
    ago; the least is the distance to the nearest past stretch. A view of level compares a quick mean with a slow one.

    No score exceeds 2.5 times the mean step in its window: a walk reaches new levels all the time.
    A week is mostly longer than `memory`, so a score must also be well past what this time had in both the last two.
    """

    __slots__ = ()

    def __init__(self, memory: int, saved: NamedArrays | None = None) -> None:
        n_shapes = int((_VIEWS[:, 0] != _LEVEL).sum())
        layouts = ((1 + n_shapes, memory), np.float32), ((len(_VIEWS), _SLOW + 1), float), ((1,), float)
        super().__init__(saved, *layouts, ((WEEK_ROWS, len(_VIEWS)), np.float32))

    def step(self, clock: Floats, prepared: Floats, unexplained: Floats, heaviness: Floats, reading: Reading) -> Step:
        """`clock` is in local seconds. Strangeness is minus the log of a probability."""
        state = self._state_for(prepared.shape[2])
        return Step(_run, *state, self._shared, clock, prepared, unexplained, heaviness, LEARN, *reading)


@kernel
def _run(
    all_lags: Singles,
    tails: Floats,
    counts: Floats,
    weeks: Singles,
    lift: Floats,
    clock: Floats,
    prepared: Floats,
    unexplained: Floats,
    heaviness: Floats,
    learn: bool,
    out: Floats,
    largest: Floats,
) -> None:
    memory, n_columns = all_lags.shape[2], prepared.shape[2]
    gaps, means = np.empty(memory, np.float32), np.empty(memory, np.float32)
    for row in range(prepared.shape[1]):
        for_all = lift[0] + _PER_LOG_COLUMN * math.log(n_columns)
        for column in range(n_columns):
            value, step, lags = prepared[TAMED, row, column], prepared[STEP, row, column], all_lags[column]
            if value == AFRESH and learn:
                lags[:], tails[column], counts[column], weeks[column] = 0.0, 0.0, 0.0, 0.0
            if not math.isfinite(value):
                continue
            # The ring runs backwards, so that the lags lie in order.
            seen = int(counts[column, 0])
            ring, newest, held = lags[0], -seen % memory, min(seen, memory)
            _fill_gaps(ring[newest:], np.float32(value), gaps)
            _fill_gaps(ring[:newest], np.float32(value), gaps[memory - newest :])
            expected, raised = value, for_all + _PER_HEAVINESS * heaviness[row, column]
            slot = row_to_raise(weeks[column], clock[row]) if learn else -1
            for view in range(len(_VIEWS) if seen else 0):
                measure, width, state = _VIEWS[view, 0], _VIEWS[view, 1], tails[column, view]
                rate = 1 / min(width, seen)
                activity = state[_ACTIVITY] + rate * (gaps[0] - state[_ACTIVITY])
                if measure == _LEVEL:
                    quick = state[_QUICK] + rate * (value - state[_QUICK])
                    slow = state[_SLOW] + (value - state[_SLOW]) / min(_SLOWER * width, seen)
                    score, expected = abs(quick - slow), state[_SLOW]
                    if learn:
                        state[_QUICK], state[_SLOW] = quick, slow
                else:
                    old = lags[1 + view]
                    new = old if learn else means
                    for at in range(0 if learn else held):
                        means[at] = old[at]
                    _fade(new, gaps, held, np.float32(rate), measure == _ROOT_OF_GAP)
                    score = _least(new[min(2 * int(width) - 2, held // 2) : held])
                    score = score * score if measure == _ROOT_OF_GAP else score
                    if learn and held < memory:
                        old[held] = old[held - 1]
                if learn:
                    state[_ACTIVITY] = activity
                score = min(score, _MOST_STEPS * activity)
                surprisal = peak_surprisal(
                    state, score, step / width, _VIEWS[view, 2] + raised, _SHARE, _CLIP, True, learn
                )
                if surprisal > 0 and score > weekly_peak(weeks[column], clock[row], view):
                    out[STRANGENESS, row, column] = max(out[STRANGENESS, row, column], surprisal)
                if slot >= 0:
                    weeks[column, slot, view] = max(weeks[column, slot, view], precedent_set(state))
            out[EXPECTED, row, column], out[SCALE, row, column] = prepared[ORIGIN, row, column] + expected, step
            if season_explains(unexplained[row, column], abs(value - expected), step):
                out[STRANGENESS, row, column] = 0.0
            largest[row] = max(largest[row], out[STRANGENESS, row, column])
            if learn:
                ring[(newest - 1) % memory] = value
                counts[column, 0] += 1
        if learn:
            learn_lift(lift, largest[row])


@kernel
def _fill_gaps(past: Singles, value: np.float32, gaps: Singles) -> None:
    for at in range(len(past)):
        gaps[at] = abs(value - past[at])


@kernel
def _fade(means: Singles, gaps: Singles, count: int, rate: np.float32, rooted: bool) -> None:
    """Roots make one large gap count for less than many small ones."""
    for at in range(count):
        means[at] += rate * ((np.sqrt(gaps[at]) if rooted else gaps[at]) - means[at]) + np.float32(_TINY)


@inlined
def _least(values: Singles) -> float:
    """Numbers from 0 up are in the order of their bits, and a search of integers is compiled to vector code."""
    bits = values.view(np.int32)
    least = bits[0]
    for at in range(len(bits)):
        least = min(least, bits[at])
    return float(np.int32(least).view(np.float32))
