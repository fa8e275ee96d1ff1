"""The version that sees how far out a value lies."""

import numpy as np

from anomaly.detectors.distance import RunningDistance
from anomaly.live.columns import Column
from anomaly.live.history import Span
from anomaly.live.settings import Settings, VersionSettings
from anomaly.live.versions import Finding
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import ScoreUnit

_BYTES_PER_COLUMN = 17_000


class DistanceVersion:
    """The largest distance of any numeric column from its recent level."""

    unit = ScoreUnit(least_spread=0.5)

    def __init__(self, settings: Settings, version: VersionSettings, arrays: NamedArrays | None) -> None:
        self._detector = RunningDistance(arrays)
        self.numeric: list[int] = []

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_COLUMN * len(self.numeric)

    def set_columns(self, columns: list[Column]) -> None:
        self.numeric = [place for place, column in enumerate(columns) if column.type == "numeric"]

    def strangeness(self, points: Span) -> Floats:
        return self._detector.judge(self._values(points)).largest

    def learn(self, points: Span) -> Floats:
        return self._detector.update(self._values(points)).largest

    def start(self, points: Span) -> Floats:
        return self._detector.start(self._values(points)).largest

    def explain(self, point: Span, limit: float) -> list[Finding]:
        distance = self._detector.judge(self._values(point)).distance[0]
        limit = min(limit, float(distance.max(initial=0.0)))
        worst = [
            at for at in np.argsort(-distance, kind="stable").tolist() if distance[at] > 0 and distance[at] >= limit
        ]
        return self.findings(point, worst, limit)

    def arrays(self) -> NamedArrays:
        return self._detector.arrays()

    def signed(self, points: Span, *, learn: bool) -> Floats:
        """Each numeric column's distance, negative below its level; 0 where it is missing."""
        values = self._values(points)
        expected, _, distance = (self._detector.update if learn else self._detector.judge)(values).columns
        return np.asarray(np.where(values < expected, -distance, distance))

    def findings(self, point: Span, columns: list[int], reach: float) -> list[Finding]:
        """For these of the numeric columns, the range within `reach` distances of the expected value."""
        expected, scale, _ = self._detector.judge(self._values(point)).columns[:, 0].tolist()
        widths = [min(reach * each, 1e307) for each in scale]
        return [
            Finding(self.numeric[at], expected[at], expected[at] - widths[at], expected[at] + widths[at])
            for at in columns
        ]

    def _values(self, points: Span) -> Floats:
        rows = points.rows
        return rows if rows.shape[1] == len(self.numeric) else np.take(rows, self.numeric, axis=1)
