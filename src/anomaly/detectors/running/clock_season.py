"""What each column does at this time of day, from the same time on each of the last seven days."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.running.detector import AFRESH, EXPECTED, SCALE, STRANGENESS, Reading, RunningDetector
from anomaly.detectors.running.preparation import LOOSE, LOOSE_ORIGIN, STEP, UNEXPLAINED, UNMATCHED
from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.peak_tail import TAIL_SIZE, learn_lift, peak_surprisal

_DAYS, _DAY_SECONDS = 7, 86_400
_LOW, _HIGH = range(2)
_STARTED, _NEWEST, _COMPARED, _MEAN, _MEAN_MISS, _BEST_MISS = range(TAIL_SIZE, TAIL_SIZE + 6)
_TYPICAL_MISS, _SPAN, _SCHEDULED_UNTIL, _SIZE = range(TAIL_SIZE + 6, TAIL_SIZE + 10)
_VISITS, _OFFSET, _MISS = range(3)
_WIDTH, _OFFSET_MEMORY, _LONG_MEMORY = 3, 32, 1000
_USEFUL, _NO_BETTER, _PER_LOG_COLUMN, _LEAST_OF_STEP = 0.8, 0.95, 1.5, 0.1
_MOST_STEPS, _TINY = 30.0, 1e-300
_BUSY, _BUSY_DAYS, _SCHEDULED_SHARE = 6.0, 5, 2 / 24
_BAR, _FOR_WANDERING, _SHARE, _CLIP = 7.0, 2.5, 0.5, 2.0


class ClockSeason(RunningDetector):
    """Keeps the lowest and highest value in each of `slots` parts of the local day. Each past day forecasts the
    range that it had within one slot of now, moved by how far today has lately run from it.

    The score is the recent miss of the day that fits best, so that weekends are known after a week; a miss
    counts for less where the range is wide. It needs two days to compare, and is silent for a column that the days
    forecast no better than its mean does, but for a gross miss soon after five had a job that was far from it.
    """

    __slots__ = ()

    def __init__(self, slots: int, saved: NamedArrays | None = None) -> None:
        super().__init__(saved, ((_DAYS * slots + 2, 2), np.float32), ((_DAYS, 3), float), ((_SIZE,), float))

    def step(self, clock: Floats, prepared: Floats, reading: Reading) -> Step:
        """`clock` is in local seconds. Strangeness is minus the log of a probability.

        Lowers the UNEXPLAINED layer to how far each value lies from what two of the days forecast, and UNMATCHED
        to how far from what two of them had.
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
            has_season = state[_BEST_MISS] < _USEFUL * state[_MEAN_MISS]
            off_schedule = _BUSY * state[_MEAN_MISS] if slot < state[_SCHEDULED_UNTIL] else math.inf
            # On a clean schedule the only steps are its whole swings.
            least = min(step, max(_WIDTH * state[_BEST_MISS], _LEAST_OF_STEP * step)) / _WIDTH
            # The best of seven days, with its offset, also follows a random walk or a pump. The mean of them does not.
            raised = bar + _FOR_WANDERING * (state[_TYPICAL_MISS] > _NO_BETTER * state[_MEAN_MISS])
            score, expected, second, unmatched, is_usual = _compare(ranges, days, state, slot, value, step, learn)
            if second < math.inf:
                is_tooth = prepared[UNEXPLAINED, row, column] == 0
                prepared[UNEXPLAINED, row, column] = 0.0 if is_tooth else second
                prepared[UNMATCHED, row, column] = 0.0 if is_tooth else unmatched
                surprisal = peak_surprisal(state, score, least, raised, _SHARE, _CLIP, True, learn)
                if (has_season or second > off_schedule) and not (is_tooth or is_usual):
                    out[STRANGENESS, row, column] = surprisal
                    largest[row] = max(largest[row], surprisal)
                out[EXPECTED, row, column], out[SCALE, row, column] = (
                    prepared[LOOSE_ORIGIN, row, column] + expected,
                    step,
                )
            if learn:
                _keep(ranges, state, slot, value)
        if learn:
            learn_lift(lift, largest[row])


@kernel
def _compare(
    ranges: NDArray[np.float32], days: Floats, state: Floats, slot: int, value: float, step: float, learn: bool
) -> tuple[float, float, float, float, bool]:
    """The least recent miss, the forecast of the day that had fitted best, this value's second least miss with the
    days' offsets and without, and whether most days had it."""
    score = best = nearest = second = closest = unmatched = math.inf
    expected, newest, slots = value, int(state[_NEWEST]), len(ranges) // _DAYS
    lap, span, total = newest - newest % len(ranges), 0.0, 0.0
    n_days = n_alike = n_busy = 0
    for day in range(_DAYS if state[_STARTED] else 0):
        low, high, then = math.inf, -math.inf, slot - (day + 1) * slots
        for near in range(max(then - 1, newest - len(ranges) + 1), min(then + 1, newest) + 1):
            at = near - lap  # from -len(ranges) on, so that the ring wraps with no division
            low, high = min(low, ranges[at, _LOW]), max(high, ranges[at, _HIGH])
        if low > high:
            continue
        visits, offset, middle = days[day, _VISITS] + 1, days[day, _OFFSET], low / 2 + high / 2
        miss = max(low + offset - value, value - offset - high, 0.0)
        noisiness = math.sqrt(max((high - low) / max(state[_SPAN], step, _TINY), 1.0))
        recent = days[day, _MISS] + (miss / noisiness - days[day, _MISS]) / min(visits, _WIDTH)
        if days[day, _MISS] < best:
            best, expected, span = days[day, _MISS], middle + offset, high - low
        outside = max(low - value, value - high, 0.0)
        closest, unmatched = min(closest, outside), min(unmatched, max(closest, outside))
        unmoved = min(miss, outside)  # a weekend leaves the offsets of weekdays wrong
        score, nearest, second = min(score, recent), min(nearest, unmoved), min(second, max(nearest, unmoved))
        n_days, n_alike, total = n_days + 1, n_alike + (low <= value <= high), total + middle
        n_busy += abs(middle - state[_MEAN]) > _BUSY * state[_MEAN_MISS]
        if learn:
            reach = max(_MOST_STEPS * step, _WIDTH * days[day, _MISS])  # a shift moves the offset, and a spike hardly
            days[day, _VISITS], days[day, _MISS] = visits, recent
            days[day, _OFFSET] += min(max(value - middle - offset, -reach), reach) / min(visits, _OFFSET_MEMORY)
    if learn and second < math.inf:
        _learn_fit(state, value, expected, total / n_days, span, step)
        if n_busy >= _BUSY_DAYS:
            state[_SCHEDULED_UNTIL] = slot + slots * _SCHEDULED_SHARE
    return score, expected, second, unmatched, 2 * n_alike > n_days


@kernel
def _learn_fit(state: Floats, value: float, expected: float, typical: float, span: float, step: float) -> None:
    state[_COMPARED] += 1
    rate, most = 1 / min(state[_COMPARED], _LONG_MEMORY), max(_MOST_STEPS * step, _WIDTH * state[_MEAN_MISS])
    state[_MEAN] += rate * min(max(value - state[_MEAN], -most), most)
    state[_MEAN_MISS] += rate * (min(abs(value - state[_MEAN]), most) - state[_MEAN_MISS])
    state[_BEST_MISS] += rate * (min(abs(value - expected), most) - state[_BEST_MISS])
    state[_TYPICAL_MISS] += rate * (min(abs(value - typical), most) - state[_TYPICAL_MISS])
    state[_SPAN] += rate * (min(span, most) - state[_SPAN])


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
