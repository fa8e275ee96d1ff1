"""The range of an axis. A value so far out that it would flatten the rest is drawn at the edge instead."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats

LARGEST = 1e300
"""Plotly's arithmetic on a range overflows beyond this."""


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
        if not len(usable := _usable(np.sort(companions))):
            return self
        span, last = self.high - self.low or np.inf, len(usable) - 1
        low, high = float(usable[round(0.01 * last)]), float(usable[round(0.99 * last)])
        return Scale(min(self.low, max(low, self.low - span)), max(self.high, min(high, self.high + span)))


def scale_of(values: Floats, *, reach: float = 12.0) -> Scale:
    """Spans the values within about `reach` times the bulk's distance from the median.

    >>> scale_of(np.array([3.0, 1.0, 2.0, 9.0, 1e200]))
    Scale(low=1.0, high=9.0)
    """
    return scale_of_sorted(np.sort(values), reach)


def scale_of_sorted(ranked: Floats, reach: float) -> Scale:
    if not len(usable := _usable(ranked)):
        return Scale(0.0, 1.0)
    middle = usable[(len(usable) - 1) // 2]
    below, above = usable[: usable.searchsorted(middle)], usable[usable.searchsorted(middle, "right") :]
    if not (others := len(below) + len(above)):
        return Scale(float(middle), float(middle))
    beyond = others - int(0.98 * (others - 1))  # the bulk ends at the nearest of so many farthest values
    bulk = np.sort(np.concatenate([middle - below[:beyond], above[-beyond:] - middle]))[-beyond]

    def within(distance: float) -> Scale:
        first = bisect_left(usable, -distance, key=lambda value: value - middle)
        last = bisect_right(usable, distance, key=lambda value: value - middle) - 1
        return Scale(float(usable[first]), float(usable[last]))

    low, high = within(reach * bulk)
    return within(2 * max(middle - low, high - middle))  # a value just past the limit is better drawn where it is


def _usable(ranked: Floats) -> Floats:
    return ranked[ranked.searchsorted(-LARGEST, "right") : ranked.searchsorted(LARGEST)]
