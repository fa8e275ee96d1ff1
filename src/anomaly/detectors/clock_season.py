"""What each column does at this time of day, from the same time on each of the last seven days."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.preparation import LOOSE, LOOSE_ORIGIN, STEP, UNEXPLAINED
from anomaly.detectors.running import AFRESH, EXPECTED, SCALE, STRANGENESS, Reading, RunningDetector
from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.peak_tail import TAIL_SIZE, learn_lift, peak_surprisal

_DAYS, _DAY_SECONDS = 7, 86_400
_LOW, _HIGH = range(2)
_STARTED, _NEWEST, _COMPARED, _MEAN, _MEAN_MISS, _BEST_MISS = range(TAIL_SIZE, TAIL_SIZE + 6)
_VISITS, _OFFSET, _MISS = range(3)
_WIDTH, _OFFSET_MEMORY, _LONG_MEMORY = 3, 32, 1000
_USEFUL, _PER_LOG_COLUMN, _LEAST_OF_STEP = 0.8, 1.5, 0.1
_MOST_STEPS = 30.0
_BAR, _SHARE, _CLIP = 7.0, 0.5, 2.0


class ClockSeason(RunningDetector):
    """Keeps the lowest and highest value in each of `slots` parts of the local day. Each past day forecasts the
    range that it had within one slot of now, moved by how far today has lately run from it.

    The score is the recent miss of the day that fits best, so that weekends are known after a week. It needs two
    days to compare, and is silent for a column that the days forecast no better than its mean does.
    """

    __slots__ = ()

    def __init__(self, slots: int, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((_DAYS * slots + 2, 2), np.float32), ((_DAYS, 3), float), ((_BEST_MISS + 1,), float))

    def step(self, clock: Floats, prepared: Floats, reading: Reading) -> Step:
        """`clock` is in local seconds. Strangeness is minus the log of a probability.

        Lowers the UNEXPLAINED layer to how far each value lies from what two of the days forecast.
        """
        state = self._state_for(prepared.shape[2])
        return Step(_run, *state, self._shared, clock, prepared, LEARN, *reading)


@kernel
def _run(
    all_ranges: NDArray[np.float32],
    all_days: Floats,
    states: Floats,
    lift: Floats,
    clock: Floats,
    prepared: Floats,
    learn: bool,
    out: Floats,
    largest: Floats,
) -> None:
    slot_seconds = _DAY_SECONDS / (all_ranges.shape[1] // _DAYS)
    for row in range(len(clock)):
        slot, bar = (
            math.floor(clock[row] / slot_seconds + 0.5),
            _BAR + lift[0] + _PER_LOG_COLUMN * math.log(len(states)),
        )
        for column in range(prepared.shape[2]):
            value, step = prepared[LOOSE, row, column], prepared[STEP, row, column]
            ranges, days, state = all_ranges[column], all_days[column], states[column]
            if value == AFRESH and learn:
                days[:], state[:] = 0.0, 0.0
            if not math.isfinite(value):
                continue
            score, expected, second = _compare(ranges, days, state, slot, value, _MOST_STEPS * step, learn)
            if second < math.inf:
                is_tooth = prepared[UNEXPLAINED, row, column] == 0
                prepared[UNEXPLAINED, row, column] = 0.0 if is_tooth else second
                # On a clean schedule the only steps are its whole swings.
                least = min(step, max(_WIDTH * state[_BEST_MISS], _LEAST_OF_STEP * step)) / _WIDTH
                surprisal = peak_surprisal(state, score, least, bar, _SHARE, _CLIP, True, learn)
                if state[_BEST_MISS] < _USEFUL * state[_MEAN_MISS] and not is_tooth:
                    out[STRANGENESS, row, column] = surprisal
                    largest[row] = max(largest[row], surprisal)
                out[EXPECTED, row, column], out[SCALE, row, column] = (
                    prepared[LOOSE_ORIGIN, row, column] + expected,
                    step,
                )
                if learn:
                    state[_COMPARED] += 1
                    rate = 1 / min(state[_COMPARED], _LONG_MEMORY)
                    most = max(_MOST_STEPS * step, _WIDTH * state[_MEAN_MISS])
                    miss = min(abs(value - expected), most)
                    state[_MEAN] += rate * min(max(value - state[_MEAN], -most), most)
                    state[_MEAN_MISS] += rate * (min(abs(value - state[_MEAN]), most) - state[_MEAN_MISS])
                    state[_BEST_MISS] += rate * (miss - state[_BEST_MISS])
            if learn:
                _keep(ranges, state, slot, value)
        if learn:
            learn_lift(lift, largest[row])


@kernel
def _compare(
    ranges: NDArray[np.float32], days: Floats, state: Floats, slot: int, value: float, most: float, learn: bool
) -> tuple[float, float, float]:
    """The least recent miss, the forecast of the day that had fitted best, and this value's second least miss."""
    score = best = nearest = second = math.inf
    expected, newest, slots = value, int(state[_NEWEST]), len(ranges) // _DAYS
    lap = newest - newest % len(ranges)
    for day in range(_DAYS if state[_STARTED] else 0):
        low, high, then = math.inf, -math.inf, slot - (day + 1) * slots
        for near in range(max(then - 1, newest - len(ranges) + 1), min(then + 1, newest) + 1):
            at = near - lap  # from -len(ranges) on, so that the ring wraps with no division
            low, high = min(low, ranges[at, _LOW]), max(high, ranges[at, _HIGH])
        if low > high:
            continue
        visits, offset, middle = days[day, _VISITS] + 1, days[day, _OFFSET], low / 2 + high / 2
        miss = max(low + offset - value, value - offset - high, 0.0)
        recent = days[day, _MISS] + (miss - days[day, _MISS]) / min(visits, _WIDTH)
        if days[day, _MISS] < best:
            best, expected = days[day, _MISS], middle + offset
        unmoved = min(miss, max(low - value, value - high, 0.0))  # a weekend leaves the offsets of weekdays wrong
        score, nearest, second = min(score, recent), min(nearest, unmoved), min(second, max(nearest, unmoved))
        if learn:
            reach = max(most, _WIDTH * days[day, _MISS])  # so that a shift moves the offset, and a spike hardly
            days[day, _VISITS], days[day, _MISS] = visits, recent
            days[day, _OFFSET] += min(max(value - middle - offset, -reach), reach) / min(visits, _OFFSET_MEMORY)
    return score, expected, second


@kernel
def _keep(ranges: NDArray[np.float32], state: Floats, slot: int, value: float) -> None:
    newest = int(state[_NEWEST])
    if not state[_STARTED] or not newest - (len(ranges) // _DAYS) < slot < newest + len(ranges):
        newest = slot - len(ranges)
    for passed in range(newest + 1, slot + 1):
        ranges[passed % len(ranges), _LOW], ranges[passed % len(ranges), _HIGH] = math.inf, -math.inf
    state[_STARTED], state[_NEWEST] = 1.0, max(newest, slot)
    kept = ranges[slot % len(ranges)]
    kept[_LOW], kept[_HIGH] = min(kept[_LOW], value), max(kept[_HIGH], value)
