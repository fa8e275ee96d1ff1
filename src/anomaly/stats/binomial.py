"""Did many series break at once? The count flagged in a period, against the rate of the periods before it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from anomaly.errors import InputError
from anomaly.stats.arrays import Floats
from anomaly.stats.pareto_mixture import TINY

LEARNING_PERIODS = 12


@dataclass
class FlagRate:
    """The test for one period at a time. Its three counts are all of its state.

    `least_rate` is the alpha of the single series. A lower rate, such as 0 before the first flag, is only luck.

    >>> rate = FlagRate(least_rate=0.001, periods=12, monitored=1200, flagged=0)
    >>> round(rate.update(monitored=100, flagged=1), 3), rate.update(monitored=100, flagged=6) < 1e-8
    (0.095, True)
    """

    least_rate: float
    periods: int = 0
    monitored: int = 0
    flagged: int = 0

    def probability(self, monitored: int, flagged: int) -> float:
        """The chance of at least this many flags, without learning them. NaN for the first 12 periods."""
        _check(monitored, flagged)
        rate = _rate(self.periods, self.monitored, self.flagged, self.least_rate)
        return float(_at_least(flagged, monitored, rate))

    def update(self, monitored: int, flagged: int) -> float:
        """Judge a period, then learn it."""
        probability = self.probability(monitored, flagged)
        self.periods += monitored > 0
        self.monitored += monitored
        self.flagged += flagged
        return probability


def period_probabilities(monitored: ArrayLike, flagged: ArrayLike, least_rate: float) -> tuple[Floats, Floats]:
    """For periods in order, what `FlagRate.update` gives, and the rate that it used."""
    _check(monitored, flagged)
    counts = np.array([np.greater(monitored, 0), monitored, flagged], np.int64)
    earlier = counts.cumsum(axis=1) - counts
    rates = _rate(earlier[0], earlier[1], earlier[2], least_rate)
    return _at_least(flagged, monitored, rates), rates


def _rate(periods: ArrayLike, monitored: ArrayLike, flagged: ArrayLike, least_rate: float) -> Floats:
    learned = np.maximum(np.divide(flagged, np.maximum(monitored, 1)), least_rate)
    return np.where(np.less(periods, LEARNING_PERIODS), np.nan, learned)


def _at_least(flagged: ArrayLike, monitored: ArrayLike, rate: Floats) -> Floats:
    from scipy.special import bdtrc

    probability = np.maximum(bdtrc(np.asarray(flagged, np.int64) - 1, np.asarray(monitored, np.int64), rate), TINY)
    return np.where(np.equal(monitored, 0), np.nan, probability)


def _check(monitored: ArrayLike, flagged: ArrayLike) -> None:
    if np.shape(monitored) != np.shape(flagged) or not np.all(np.less_equal(flagged, monitored)):
        raise InputError("each period needs a count monitored, and a count flagged that is no larger")
    if np.any(np.less(flagged, 0)):
        raise InputError("a count flagged cannot be negative")
