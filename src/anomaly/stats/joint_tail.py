"""One probability for several detectors that watch the same stream."""

from array import array
from collections import deque
from collections.abc import Sequence
from operator import add, sub, truediv
from typing import NamedTuple, Self

import numpy as np

from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.averaged_tail import AveragedTail
from anomaly.stats.recent_scores import EXTREME, RecentScores

_SEED_POINTS = 64
_LONG_WINDOW = 128
_SHORT_WINDOW = 13
_SHORT_RANK = 4  # so a level is taken up once nine scores have reached it
_NORMAL_Q999_SPREADS = 2.7
_RESOLUTION = 0.35
_FITTED_BYTES = 6000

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


# Bounded scores bunch under their ceiling. At full weight they blur the tail that the others give.
_BOUNDED_DISCOUNT = 1.5


class _Events:
    """Tells which extreme scores to keep out of the tail, where they would hide the next anomaly.

    Eight events are excused, and one more for every 500 points. Events that come more often than that,
    or go on for long, are how this stream behaves, and are learned.
    """

    def __init__(self, length: int = 0, calm: int = 0, debt: int = 0) -> None:
        self.length, self.calm, self.debt = length, calm, debt

    def excuses(self, extreme: bool, outlying: bool) -> bool:
        self.debt = max(self.debt - 1, 0)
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
    """

    def __init__(
        self, units: Sequence[ScoreUnit], latest: Floats, usual: Floats, rises: RecentScores, events: _Events
    ) -> None:
        self._units = units
        self._long, self._n_long = np.resize(latest, (_LONG_WINDOW, len(units))), len(latest)
        self._short = [deque(scores, _SHORT_WINDOW) for scores in latest.T.tolist()]
        self._usual: list[float] = usual.tolist()
        self._rises = rises
        self._events = events
        self._critical: tuple[float, float] | None = None
        self._fit()
        self._update_levels()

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
        for scores in later.tolist():
            tail.learn(scores, tail.probability(tail.standardise(scores)))
        return tail

    @classmethod
    def restore(cls, units: Sequence[ScoreUnit], arrays: NamedArrays, window: int) -> Self:
        n_fitted, *events = arrays["counts"].tolist()
        rises = RecentScores(arrays["rises"], n_fitted, window)
        return cls(units, arrays["latest"], arrays["usual"], rises, _Events(*events))

    @property
    def nbytes(self) -> int:
        return self._long.nbytes + self._rises.nbytes + _FITTED_BYTES

    def arrays(self) -> NamedArrays:
        events = self._events
        return {
            "latest": np.roll(self._long[: self._n_long], -self._n_long, axis=0),
            "usual": np.array(self._usual),
            "rises": self._rises.rows(),
            "counts": np.array([len(self._rises.fitted), events.length, events.calm, events.debt]),
        }

    def standardise(self, scores: Sequence[float]) -> list[float]:
        rises = array("f", map(sub, scores, self._levels))  # rounded as the kept ones are, so that ties stay ties
        return list(map(truediv, map(sub, rises, self._centres), self._spreads))

    def probability(self, standardised: Sequence[float]) -> float:
        return self._tail.probability(max(standardised)) if standardised else 1.0

    def limits(self, alpha: float) -> list[float]:
        """For each detector, the score beyond which it alone takes the probability under `alpha`."""
        if self._critical is None or self._critical[0] != alpha:
            self._critical = alpha, self._tail.critical(alpha)
        critical = self._critical[1]
        return [origin + critical * spread for origin, spread in zip(self._origins, self._spreads, strict=True)]

    def learn(self, scores: Sequence[float], probability: float) -> None:
        extreme = probability < EXTREME
        outlying = extreme and any(
            value > _OUTLYING and not unit.bounded
            for value, unit in zip(self.standardise(scores), self._units, strict=True)
        )
        rises = list(map(sub, scores, self._levels))
        self._long[self._n_long % _LONG_WINDOW] = scores
        self._n_long += 1
        for short, score in zip(self._short, scores, strict=True):
            short.append(score)
        if not self._events.excuses(extreme, outlying) and self._rises.add(rises, probability):
            self._usual = np.median(self._long[: self._n_long], axis=0).tolist()
            self._fit()
        self._update_levels()

    def _update_levels(self) -> None:
        self._levels = [
            max(sorted(short)[_SHORT_RANK], usual) for short, usual in zip(self._short, self._usual, strict=True)
        ]
        self._origins: list[float] = list(map(add, self._levels, self._centres))

    def _fit(self) -> None:
        rises = self._rises.fitted.astype(float)
        ordered = np.sort(rises, axis=0)
        centres, high, higher = (ordered[int(level * len(rises))] for level in (0.5, 0.9, 0.999))
        bounded = np.array([unit.bounded for unit in self._units], bool)
        bounded_spreads = _BOUNDED_DISCOUNT * np.maximum(high - centres, (higher - centres) / _NORMAL_Q999_SPREADS)
        spreads = np.maximum(np.where(bounded, bounded_spreads, high - centres), [u.least_spread for u in self._units])
        self._centres: list[float] = centres.tolist()
        self._spreads: list[float] = spreads.tolist()
        self._tail = AveragedTail(((rises - centres) / spreads).max(axis=1, initial=-1e9), _RESOLUTION)
        self._critical = None
