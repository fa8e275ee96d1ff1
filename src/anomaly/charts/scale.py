"""The range of an axis. A value so far out that it would flatten the rest is drawn at the edge instead."""

from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats

LARGEST = 1e300
"""Plotly's arithmetic on a range overflows beyond this."""
MOST_SAMPLED = 20_000


class Scale(NamedTuple):
    low: float
    high: float

    @property
    def margin(self) -> float:
        return 0.07 * ((self.high - self.low) or abs(self.high) or 1.0)

    @property
    def range(self) -> tuple[float, float]:
        return self.low - 2 * self.margin, self.high + 2 * self.margin

    def place(self, values: Floats) -> Floats:
        """Where dots are drawn: those off the scale go just outside it."""
        return np.where(
            values > self.high, self.high + self.margin, np.where(values < self.low, self.low - self.margin, values)
        )

    def follow(self, values: Floats) -> Floats:
        """Where a line is drawn: it leaves the panel for a value off the scale."""
        return np.clip(values, self.low - 5 * self.margin, self.high + 5 * self.margin)

    def side(self, values: Floats) -> Floats:
        """1 above the scale, -1 below it, 0 on it."""
        return np.where(values > self.high, 1.0, np.where(values < self.low, -1.0, 0.0))

    def leaning_to(self, companions: Floats) -> "Scale":
        """Widened to take in the bulk of `companions`, by at most its own span on each side."""
        if not len(usable := companions[np.abs(companions) < LARGEST]):
            return self
        span = self.high - self.low or np.inf
        low, high = np.quantile(usable, [0.01, 0.99], method="nearest").clip(self.low - span, self.high + span)
        return Scale(min(self.low, float(low)), max(self.high, float(high)))


def scale_of(values: Floats, *, reach: float = 12.0) -> Scale:
    """Spans the values within about `reach` times the bulk's distance from the median.

    >>> scale_of(np.array([3.0, 1.0, 2.0, 9.0, 1e200]))
    Scale(low=1.0, high=9.0)
    """
    usable = values[np.abs(values) < LARGEST]
    if not len(usable):
        return Scale(0.0, 1.0)
    middle = np.quantile(usable[:: len(usable) // MOST_SAMPLED + 1], 0.5, method="lower")
    distances = np.abs(usable[usable != middle] - middle)
    limit = reach * np.quantile(distances, 0.98, method="lower") if len(distances) else LARGEST
    shown = usable[np.abs(usable - middle) <= limit]
    # A value just past the limit costs little room, and is better drawn where it is.
    shown = usable[np.abs(usable - middle) <= 2 * np.abs(shown - middle).max()]
    return Scale(float(shown.min()), float(shown.max()))
