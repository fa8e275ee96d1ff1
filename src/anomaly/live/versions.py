"""The versions that learn point by point. A new kind is one class, and one line in `RUNNING_KINDS`."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from anomaly.detectors.distance import RunningDistance
from anomaly.live.columns import Column
from anomaly.live.history import Span
from anomaly.live.settings import Settings, VersionKind
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import ScoreUnit


class Finding(NamedTuple):
    """A column that a version holds against a point, in encoded units."""

    place: int
    expected: float
    lower: float
    upper: float


class RunningVersion(Protocol):
    """Gives each point a strangeness: 0 or more, and growing like a distance.

    A `point` is a span of one. A row has a number per column, and NaN where that is missing.
    """

    unit: ScoreUnit

    def set_columns(self, columns: list[Column]) -> None:
        """Called before first use, and whenever the columns have grown."""

    def strangeness(self, points: Span) -> Floats:
        """Of each point, were it the next. Changes nothing."""

    def learn(self, points: Span) -> Floats:
        """Learn `points` in order, and return the strangeness that each had just before."""

    def start(self, points: Span) -> Floats:
        """Learn the warm-up, and return the strangeness that each of its points would have as a new one."""

    def explain(self, point: Span, limit: float) -> list[Finding]:
        """The columns that take the strangeness past `limit`, worst first."""

    def arrays(self) -> NamedArrays:
        """All that was learned, as the kind's constructor takes it back."""


class DistanceVersion:
    """The largest distance of any numeric column from its recent level."""

    unit = ScoreUnit(least_spread=0.5)

    def __init__(self, settings: Settings, arrays: NamedArrays | None) -> None:
        self._detector = RunningDistance(arrays)
        self._numeric: list[int] = []

    def set_columns(self, columns: list[Column]) -> None:
        self._numeric = [place for place, column in enumerate(columns) if column.type == "numeric"]

    def strangeness(self, points: Span) -> Floats:
        return self._detector.judge(self._values(points)).largest

    def learn(self, points: Span) -> Floats:
        return self._detector.update(self._values(points)).largest

    def start(self, points: Span) -> Floats:
        return self._detector.start(self._values(points)).largest

    def explain(self, point: Span, limit: float) -> list[Finding]:
        expected, scale, distance = (part[0].tolist() for part in self._detector.judge(self._values(point)).columns)
        worst = sorted(range(len(distance)), key=lambda column: -distance[column])
        limit = min(limit, max(distance, default=0.0))
        return [
            Finding(self._numeric[at], expected[at], expected[at] - reach, expected[at] + reach)
            for at in worst
            if distance[at] > 0 and distance[at] >= limit
            for reach in [min(limit * scale[at], 1e307)]
        ]

    def arrays(self) -> NamedArrays:
        return self._detector.arrays()

    def _values(self, points: Span) -> Floats:
        rows = points.rows
        return rows if rows.shape[1] == len(self._numeric) else np.take(rows, self._numeric, axis=1)


RUNNING_KINDS: dict[VersionKind, Callable[[Settings, NamedArrays | None], RunningVersion]] = {
    "distance": DistanceVersion,
}
