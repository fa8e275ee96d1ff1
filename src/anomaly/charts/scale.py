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
        """Where values are drawn: those off the scale go just outside it."""
        return np.where(
            values > self.high, self.high + self.margin, np.where(values < self.low, self.low - self.margin, values)
        )

    def side(self, values: Floats) -> Floats:
        """1 above the scale, -1 below it, 0 on it."""
        return (values > self.high).astype(float) - (values < self.low)


def scale_of(values: Floats, *companions: Floats, reach: float = 15.0) -> Scale:
    """Spans the values, and their companions, that lie within `reach` times the bulk's distance from the median.

    >>> scale_of(np.array([3.0, 1.0, 2.0, 9.0, 1e200]))
    Scale(low=1.0, high=9.0)
    """
    usable = values[np.abs(values) < LARGEST]
    if not len(usable):
        return Scale(0.0, 1.0)
    middle = np.quantile(usable[:: len(usable) // MOST_SAMPLED + 1], 0.5, method="lower")
    distances = np.abs(usable[usable != middle] - middle)
    limit = reach * np.quantile(distances, 0.98, method="lower") if len(distances) else LARGEST
    low, high = max(middle - limit, -LARGEST), min(middle + limit, LARGEST)
    shown = [each[(each >= low) & (each <= high)] for each in (usable, *companions)]
    return Scale(
        float(min(each.min(initial=middle) for each in shown)), float(max(each.max(initial=middle) for each in shown))
    )
