"""One probability for several detectors that watch the same stream."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, Integers, NamedArrays
from anomaly.stats.averaged_tail import AveragedTail, blank_table, tail_probability
from anomaly.stats.recent_scores import EXTREME, RecentScores

_SEED_POINTS = 64
_LONG_WINDOW = 128
_SHORT_WINDOW = 13
_SHORT_RANK = 4  # so a level is taken up once nine scores have reached it
_NORMAL_Q999_SPREADS = 2.7
_RESOLUTION = 0.35
_WIDEST_STEP = 2.0  # one count, at the least spread of a distance
_GOLDEN = (5**0.5 - 1) / 2
_LIMIT, _LEVEL, _USUAL, _CENTRE, _SPREAD, _REACH, _UNBOUNDED = range(7)

_OUTLYING = 6.0
_EVENT_GAP = 10
_LONGEST_EVENT = 100
_EVENTS_EXCUSED = 8
_POINTS_PER_EXCUSE = 500


class ScoreUnit(NamedTuple):
    """How one detector's scores are put on the common scale."""

    least_spread: float
    """The smallest rise that can count as one unit."""
    bounded: bool = False
    """Whether the score has a ceiling, at which a rare value and an absurd one look alike."""


class Weighed(NamedTuple):
    standardised: Floats
    """By point and detector."""
    probability: Floats
    """Of each point's largest."""
    rises: NDArray[np.float32]
    """Of the last point, over each detector's level."""

    @classmethod
    def blank(cls, n_points: int, n_detectors: int) -> "Weighed":
        return cls(np.empty((n_points, n_detectors)), np.empty(n_points), np.empty(n_detectors, np.float32))


# Bounded scores bunch under their ceiling. At full weight they blur the tail that the others give.
_BOUNDED_DISCOUNT = 1.5
# In a stream that mostly rests, a forest scores any move near its ceiling of 0.5, but only once it has been trained on
# one. Its past scores give no warning of that, so it has the spread that such moves will give it.
_BOUNDED_SPREAD_AT_REST = _BOUNDED_DISCOUNT * 0.5 / _NORMAL_Q999_SPREADS
# There the first few moves say little of the next, and a tail of little but ties would flag one a little larger.
_WIDER_AT_REST = 1.6


class _Events:
    """Tells which extreme scores to keep out of the tail, where they would hide the next anomaly.

    Eight events are excused, and one more for every 500 points. Events that come more often than that,
    or go on for long, are how this stream behaves, and are learned.
    """

    __slots__ = ("calm", "debt", "length")

    def __init__(self, length: int = 0, calm: int = 0, debt: int = 0) -> None:
        self.length, self.calm, self.debt = length, calm, debt

    def excuses(self, extreme: bool, outlying: bool) -> bool:
        self.debt -= self.debt > 0
        if not extreme:
            self.calm += 1
            self.length = self.length + 1 if self.length and self.calm < _EVENT_GAP else 0
            return False
        if self.length:
            self.length, self.calm = self.length + 1, 0
            return self.length <= _LONGEST_EVENT
        if not outlying or self.debt > (_EVENTS_EXCUSED - 1) * _POINTS_PER_EXCUSE:
            return False
        self.length, self.calm, self.debt = 1, 0, self.debt + _POINTS_PER_EXCUSE
        return True


class JointTail:
    """Puts each detector's scores on one scale, takes the largest, and calibrates that once.

    A score counts by its rise over that detector's level: its usual score, or the one that it has lately
    kept to if that is higher. So a lasting change stops being strange even to a detector that learns slowly.
    Scores under 0 count as 0.
    """

    def __init__(
        self, units: Sequence[ScoreUnit], latest: Floats, usual: Floats, rises: RecentScores, events: _Events
    ) -> None:
        if latest.shape[1:] != (len(units),) or len(latest) < _SHORT_WINDOW:
            raise ValueError("the latest scores do not fit the detectors")
        self._units = units
        self._long, self._n_long = latest[np.arange(_LONG_WINDOW) % len(latest)], np.array([len(latest)], np.int64)
        self._scales = np.zeros((_UNBOUNDED + 1, len(units)))
        self._scales[_USUAL], self._scales[_UNBOUNDED] = usual, [not unit.bounded for unit in units]
        self._rises, self._table = rises, blank_table(max(rises.window, len(rises.fitted)))
        self._events = events
        self._alpha: float | None = None
        self._fit()

    @classmethod
    def start(cls, units: Sequence[ScoreUnit], held_out: Floats, window: int) -> Self:
        """Begin from scores, one row per point, that were given to points before learning them."""
        held_out, later = held_out[:_SEED_POINTS], held_out[_SEED_POINTS:]
        usual = np.median(held_out, axis=0)
        latest = np.vstack([np.tile(usual, (_SHORT_WINDOW, 1)), held_out])
        rises = held_out - usual
        rough_spreads = np.maximum(2 * np.quantile(rises, 0.75, axis=0), [unit.least_spread for unit in units])
        outlying = ((rises > _OUTLYING * rough_spreads) & np.array([not unit.bounded for unit in units], bool)).any(
            axis=1
        )
        excused = outlying & (outlying.cumsum() <= len(rises) // 3)
        tail = cls(units, latest, usual, RecentScores(rises[~excused].astype(np.float32), None, window), _Events())
        weighed = Weighed.blank(1, len(units))
        for scores in later:
            tail.step(scores[:, None].copy(), weighed).run(True)
            tail.learn(weighed, weighed.probability.item())
        return tail

    @classmethod
    def restore(cls, units: Sequence[ScoreUnit], arrays: NamedArrays, window: int) -> Self:
        n_fitted, *events = arrays["counts"].tolist()
        rises = RecentScores(arrays["rises"], n_fitted, window)
        return cls(units, arrays["latest"], arrays["usual"], rises, _Events(*events))

    @property
    def nbytes(self) -> int:
        return self._long.nbytes + self._rises.nbytes + self._table.nbytes

    def arrays(self) -> NamedArrays:
        events, n_long = self._events, self._n_long.item()
        return {
            "latest": np.roll(self._long[:n_long], -n_long, axis=0),
            "usual": self._scales[_USUAL],
            "rises": self._rises.rows(),
            "counts": np.array([len(self._rises.fitted), events.length, events.calm, events.debt]),
        }

    @property
    def limits(self) -> Floats:
        """For each detector, the score beyond which it alone takes the probability under alpha. Kept up to date."""
        limits: Floats = self._scales[_LIMIT]
        return limits

    def set_alpha(self, alpha: float | None) -> None:
        self._alpha = alpha
        self._scales[_REACH] = self._tail.critical(alpha) * self._scales[_SPREAD] if alpha else np.inf
        _update_levels(self._scales, self._long, self._n_long)

    def step(self, scores: Floats, weighed: Weighed) -> Step:
        """Weighs `scores`, by detector and point. Run with `learn` on a single point, `learn` must follow it."""
        return Step(_weigh, self._scales, self._long, self._n_long, self._table, scores, LEARN, *weighed)

    def probability(self, standardised: float) -> float:
        return self._tail.probability(standardised)

    def learn(self, weighed: Weighed, probability: float) -> None:
        extreme = probability < EXTREME
        outlying = extreme and bool((weighed.standardised[0] > _OUTLYING) @ self._scales[_UNBOUNDED])
        if not self._events.excuses(extreme, outlying) and self._rises.add(weighed.rises, probability):
            ordered = np.sort(self._long[: self._n_long.item()], axis=0)
            self._scales[_USUAL] = (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
            self._fit()

    def _fit(self) -> None:
        rises = self._rises.fitted.T.copy()  # by detector, which halves the time of the passes below
        ranks = [int(level * rises.shape[1]) for level in (0.5, 0.9, 0.999)]
        centres, high, higher = np.sort(rises)[:, ranks].T.astype(float)
        bounded = self._scales[_UNBOUNDED] == 0
        bounded_spreads = _BOUNDED_DISCOUNT * np.maximum(high - centres, (higher - centres) / _NORMAL_Q999_SPREADS)
        spreads = np.maximum(np.where(bounded, bounded_spreads, high - centres), [u.least_spread for u in self._units])
        if (high == centres).all():
            spreads[bounded] = np.maximum(spreads[bounded], _BOUNDED_SPREAD_AT_REST)
            spreads[~bounded] *= _WIDER_AT_REST
        self._scales[_CENTRE], self._scales[_SPREAD] = centres, spreads
        largest = ((rises - centres[:, None]) / spreads[:, None]).max(axis=0, initial=-1e9)
        largest.sort()
        _untie(largest)
        self._tail = AveragedTail(largest, _RESOLUTION, self._table)
        self.set_alpha(self._alpha)


@kernel
def _untie(ordered: Floats) -> None:
    """Spreads scores that come in steps, as those of counts do, over the step above each, thinning out as a tail does.

    A fit takes a heap of ties for the end of the tail. Spread upwards, as many scores reach each step as before.
    The step is the widest gap in the tail that lies under three equal scores.
    """
    first, gap, step = max(len(ordered) - int(5 * math.sqrt(len(ordered))) - 3, 0), 0.0, 0.0
    for at in range(first + 2, len(ordered)):
        gap = max(gap, ordered[at - 1] - ordered[at - 2])
        if ordered[at] == ordered[at - 2]:
            step = min(gap, _WIDEST_STEP)
    for at in range(len(ordered) if step else 0):
        ordered[at] += step * (at * _GOLDEN % 1) ** 2


@kernel
def _weigh(
    scales: Floats,
    long: Floats,
    n_long: Integers,
    table: Floats,
    scores: Floats,
    learn: bool,
    standardised: Floats,
    probability: Floats,
    rises: NDArray[np.float32],
) -> None:
    for point in range(len(probability)):
        top = -np.inf
        for at in range(len(scores)):
            # A forest finds nothing strange below 0, and there its scores jump from one training to the next.
            score = scores[at, point] if scores[at, point] > 0 else 0.0
            rises[at] = score - scales[_LEVEL, at]  # rounded as the kept ones are, so that ties stay ties
            standardised[point, at] = (rises[at] - scales[_CENTRE, at]) / scales[_SPREAD, at]
            top = max(top, standardised[point, at])
            if learn:
                long[n_long[0] % _LONG_WINDOW, at] = score
        probability[point] = tail_probability(table, top) if len(scores) else 1.0
        if learn:
            n_long[0] += 1
            _update_levels(scales, long, n_long)


@kernel
def _update_levels(scales: Floats, long: Floats, n_long: Integers) -> None:
    short = np.empty(_SHORT_WINDOW)
    for at in range(long.shape[1]):
        for back in range(_SHORT_WINDOW):
            short[back] = long[(n_long[0] - 1 - back) % _LONG_WINDOW, at]
        level = scales[_USUAL, at]
        for score in short:
            lower = 0
            for other in range(_SHORT_WINDOW):
                lower += short[other] < score
            level = max(level, score if lower <= _SHORT_RANK else level)
        scales[_LEVEL, at], scales[_LIMIT, at] = level, level + scales[_CENTRE, at] + scales[_REACH, at]
