"""How far each column lies from its recent level, in units of its usual distance."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.running.amounts import KNEE, eased, slope_of
from anomaly.detectors.running.detector import AFRESH, EXPECTED, SCALE, STRANGENESS, Reading, RunningDetector
from anomaly.detectors.running.distance_notes import EASING, IN_STEP, N_NOTES, OVERDUE
from anomaly.detectors.running.rates import LARGEST_VALUE
from anomaly.detectors.running.routines import ROUTINES_SIZE, beside_routine
from anomaly.detectors.running.waits import learn_beat
from anomaly.jit import inlined, kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, Integers, NamedArrays

Ranks = NDArray[np.uint8]

_WINDOW = 256
_SHORT_WINDOW = 7
_SETTLING_WINDOW = 21
_SHIFTED = 4.0
_FEWEST_RESIDUALS = 16
_NORMAL_Q90 = 1.645
_SMOOTH = 0.7
_TIED = 0.95
_YOUNG, _ALIKE, _SELDOM = 2000, 20.0, 200
_CALM_PER_NEWS, _MOST_NEWS = 300, 8
_ROUNDING = 1e-13
_LARGEST_DISTANCE, _SMALLEST_UNIT, _NEARLY = 1e30, 1e-9, 0.99

# Each column has a ring, and the rank of each of its slots, of: its values; their distances from the median;
# their distances from the value before; and the steps by which they left a flat stretch. They lie end to end.
_VALUES, _RESIDUALS, _JUMPS, _STEPS = np.arange(4, dtype=np.int64)  # for plain constants, kernels compile once each
_SIZES = (_WINDOW, _WINDOW, _WINDOW, 32)
_FIRST_CALM = len(_SIZES)  # kept after the rings' counts: how many values came before the first step


class RunningDistance(RunningDetector):
    """Judges each value by the median of the 256 before it, or of the last 7 when the level has moved.
    A column that moves smoothly is judged by its last value instead.

    It sees how far out a value lies, which a forest cannot. It knows nothing of seasons or of relations
    between columns, and a change that comes gradually is never far from the values before it.
    """

    __slots__ = ()

    def __init__(self, saved: NamedArrays | None = None) -> None:
        rings = ((sum(_SIZES),), float), ((sum(_SIZES),), np.uint8), ((_FIRST_CALM + 1,), np.int64)
        super().__init__(saved, *rings, ((ROUTINES_SIZE,), float))

    def step(self, rows: Floats, unexplained: Floats, reading: Reading, notes: Floats | None = None) -> Step:
        """A far value counts only by its `unexplained` part, where a season accounts for most of it, and not at all
        at a level that the column keeps jumping to. Of the `notes`, it fills OVERDUE, IN_STEP and EASING."""
        state, notes = self._state_for(rows.shape[1]), np.empty((N_NOTES, *rows.shape)) if notes is None else notes
        return Step(_run, *state, self._shared, rows, unexplained, LEARN, notes, *reading)

    def run(self, rows: Floats, learn: bool) -> Reading:
        """Judge `rows`, C-ordered with NaN for missing, knowing no season."""
        reading = Reading.blank(*rows.shape)
        self.step(rows, np.full(rows.shape, np.inf), reading).run(learn)
        return reading

    def start(self, rows: Floats, unexplained: Floats, reading: Reading) -> None:
        """Learn the first rows, and give them the distances that they get from the scales known afterwards.

        The scales that were known earlier are too noisy to stand for the ones that later rows will get.
        """
        self.step(rows, unexplained, Reading.blank(*rows.shape)).run(True)
        again = RunningDistance(self.arrays())
        again._state[2][:, _VALUES] = 0
        again.step(rows, unexplained, reading).run(True)


@kernel
def _run(
    rings: Floats,
    all_ranks: Ranks,
    counts: Integers,
    routines: Floats,
    calm: Floats,
    rows: Floats,
    unexplained: Floats,
    learn: bool,
    notes: Floats,
    out: Floats,
    largest: Floats,
) -> None:
    """Fill `out` with the expected value, scale and distance of every value in `rows`.

    `calm` counts the rows since any constant column last moved.
    """
    for row in range(len(rows)):
        constant_moved, any_noisy = False, rows.shape[1] > 1 and _any_is_noisy(rings, all_ranks, counts)
        for column in range(rows.shape[1]):
            ring, ranks, count = rings[column], all_ranks[column], counts[column]
            if rows[row, column] == AFRESH and learn:
                count[:], routines[column] = 0, 0.0
            notes[OVERDUE, row, column] = notes[IN_STEP, row, column] = notes[EASING, row, column] = 0.0
            if not math.isfinite(rows[row, column]):
                if learn and unexplained[row, column] < math.inf:  # a counter's reset, which may be a tooth
                    learn_beat(routines[column], True, unexplained[row, column] == 0)
                continue
            value = min(max(rows[row, column], -LARGEST_VALUE), LARGEST_VALUE)
            seen = count[_VALUES]
            if seen:
                last, last_but_one = (
                    ring[(seen - 1) % _WINDOW],
                    ring[max(seen - 2, 0) % _WINDOW],
                )
                # The longer a column was flat at first, the more of its steps are events and set no scale.
                steps_are_usual = count[_STEPS] >= min(max(count[_FIRST_CALM] // _CALM_PER_NEWS, 2), _MOST_NEWS)
                least = _quantile(ring, ranks, count, _STEPS, 0.5) if steps_are_usual else 0.0
                scale = max(_quantile(ring, ranks, count, _RESIDUALS, 0.9) / _NORMAL_Q90, least)
                jump_scale = max(_quantile(ring, ranks, count, _JUMPS, 0.9) / _NORMAL_Q90, least)
                expected, recent = (
                    _quantile(ring, ranks, count, _VALUES, 0.5),
                    _recent_median(ring, seen, _SHORT_WINDOW),
                )
                if abs(recent - expected) > _SHIFTED * jump_scale:  # the old level is no excuse for long
                    expected = _recent_median(ring, seen, _SETTLING_WINDOW)
                if abs(recent - expected) > 0.9 * jump_scale and abs(value - recent) < abs(value - expected):
                    expected = recent
                residual, jump, in_early_burst = _gap(value, expected), _gap(value, last), False

                if 0 <= value < expected / 2 and _is_flat_but_seldom(ring, ranks, count):  # an outage excuses no other
                    scale, constant_moved = _scale_of_constant(expected, residual, calm[0]), True
                elif 0 < jump_scale < _SMOOTH * scale:
                    expected, scale = last, jump_scale
                    if abs(last - last_but_one) > 3 * scale and abs(value - last_but_one) < jump:
                        expected, scale = last_but_one, 2 * scale  # the way back from a spike
                elif scale == 0:
                    again = _soon_repeats_first_step(ring, count, residual)
                    scale = residual if again else _scale_of_constant(expected, residual, calm[0])
                    constant_moved |= residual > 0
                    # However ragged, it is one step. As several, it would set a scale that hides the next burst.
                    in_early_burst = count[_STEPS] > 0 and seen >= _SELDOM and calm[0] < _SETTLING_WINDOW
                out[EXPECTED, row, column], out[SCALE, row, column] = expected, scale
                if count[_RESIDUALS] >= _FEWEST_RESIDUALS:
                    distance, notes[OVERDUE, row, column], notes[IN_STEP, row, column] = beside_routine(
                        routines[column], value, _gap(value, expected), scale, unexplained[row, column], learn
                    )
                    if distance > KNEE and steps_are_usual and _has_amounts(ring, ranks, count):
                        notes[EASING, row, column] = slope_of(count[_STEPS], any_noisy)
                        distance = eased(distance, notes[EASING, row, column])
                    out[STRANGENESS, row, column] = min(distance, _LARGEST_DISTANCE)
                    largest[row] = max(largest[row], out[STRANGENESS, row, column])

                # A sensor that has frozen says nothing of its noise.
                if learn and not (value == last == last_but_one and _quantile(ring, ranks, count, _JUMPS, 0.5) > 0):
                    if residual > 0 and _was_at_rest(ring, count) and not in_early_burst:
                        count[_FIRST_CALM] = count[_FIRST_CALM] or seen
                        _push(ring, ranks, count, _STEPS, residual)
                    _push(ring, ranks, count, _RESIDUALS, residual)
                    _push(ring, ranks, count, _JUMPS, jump)
            if learn:
                _push(ring, ranks, count, _VALUES, value)
        if learn:
            calm[0] = 0 if constant_moved else calm[0] + 1


@kernel
def _push(ring: Floats, ranks: Ranks, count: Integers, kind: np.int64, new: float) -> None:
    """Put `new` in a ring, in place of the oldest once it is full, and keep the ranks in step."""
    size = _SIZES[kind]
    ring, ranks = ring[kind * _WINDOW :], ranks[kind * _WINDOW :]
    slot, held = count[kind] % size, min(count[kind] + 1, size)
    dropped = ranks[slot] if count[kind] >= size else np.uint8(_WINDOW - 1)
    ring[slot], n_higher = new, 0
    for at in range(held):
        ranks[at] -= ranks[at] > dropped
    for at in range(held):
        higher = ring[at] > new
        ranks[at] += higher
        n_higher += higher
    ranks[slot] = held - 1 - n_higher
    count[kind] += 1


@kernel
def _quantile(ring: Floats, ranks: Ranks, count: Integers, kind: np.int64, level: float) -> float:
    held, ranks = min(count[kind], _SIZES[kind]), ranks[kind * _WINDOW :]
    wanted, slot = np.uint8(level * (held - 1)), np.uint8(0)
    for at in range(held):
        slot = np.uint8(slot | (np.uint8(at) if ranks[at] == wanted else np.uint8(0)))
    return float(ring[kind * _WINDOW + slot]) if held else 0.0


@kernel
def _has_amounts(ring: Floats, ranks: Ranks, count: Integers) -> bool:
    """Whether the column mostly rests, and leaves rest by steps that vary. Those of counts tie at the smallest."""
    if count[_STEPS] < 2 or _quantile(ring, ranks, count, _RESIDUALS, 0.5) > 0:
        return False
    middle = _quantile(ring, ranks, count, _STEPS, 0.5 if count[_STEPS] > 2 else 1.0)
    return _quantile(ring, ranks, count, _STEPS, 0.1) < _TIED * middle


@kernel
def _any_is_noisy(rings: Floats, all_ranks: Ranks, counts: Integers) -> bool:
    column = 0
    while column < len(rings) and _quantile(rings[column], all_ranks[column], counts[column], _RESIDUALS, 0.5) == 0:
        column += 1
    return column < len(rings)


@kernel
def _gap(value: float, other: float) -> float:
    return abs(value - other) if abs(value - other) > _ROUNDING * abs(other) else 0.0


@kernel
def _is_flat_but_seldom(ring: Floats, ranks: Ranks, count: Integers) -> bool:
    """Whether the column keeps one value, and has seldom left it."""
    return _SELDOM * count[_STEPS] <= count[_VALUES] and _quantile(ring, ranks, count, _RESIDUALS, 0.5) == 0


@kernel
def _soon_repeats_first_step(ring: Floats, count: Integers, gap: float) -> bool:
    """Two like steps are no news if they came too soon to be seldom. A step of 1, the least that a flag or a count
    can make, has longer."""
    first, soon = ring[_STEPS * _WINDOW], count[_VALUES] < (_YOUNG if gap == 1 else 2 * _SELDOM)
    return bool(soon and count[_STEPS] == 1 and _was_at_rest(ring, count) and first / _ALIKE < gap < first * _ALIKE)


@inlined
def _was_at_rest(ring: Floats, count: Integers) -> bool:
    return bool(count[_RESIDUALS] > 0 and ring[_RESIDUALS * _WINDOW + (count[_RESIDUALS] - 1) % _WINDOW] == 0)


@kernel
def _scale_of_constant(level: float, gap: float, calm: float) -> float:
    if level in (0.0, 1.0):
        # A count or a flag: a first step is the stranger, the longer no column has made one.
        # A smaller one shows that the column has some other unit, and is nearly as strange.
        unit = min(max(gap, 1e-3 * level, _SMALLEST_UNIT), 1.0) ** _NEARLY if gap else 1.0
        return unit / max(1.0, (calm - 30) / 25)
    return max(1e-3 * abs(level), 1e-300)


@kernel
def _recent_median(ring: Floats, seen: int, window: int) -> float:
    held = min(seen, window)
    median = math.inf
    for candidate in range(seen - held, seen):
        value = ring[candidate % _WINDOW]
        at_most = 0
        for other in range(seen - held, seen):
            at_most += ring[other % _WINDOW] <= value
        if 2 * at_most >= held:
            median = min(median, value)
    return median
