"""A model's running versions together: points are prepared once, and read by each."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from anomaly.detectors.preparation import BASE, STRETCH, Preparation
from anomaly.detectors.running import Reading
from anomaly.detectors.running_rates import COUNTER, GAUGE, UNDECIDED
from anomaly.live.columns import Column
from anomaly.live.history import Span
from anomaly.live.settings import Settings
from anomaly.live.versions import RUNNING_KINDS, Finding, Inputs, running_version
from anomaly.stats.arrays import Floats, NamedArrays

_DECLARED_KINDS = {"counter": COUNTER, "gauge": GAUGE}
_WIDEST = 1e307
_QUARTER_HOUR = 900  # no zone changes its clock between these
_NOTHING = np.empty((0, 0))


class Readings(NamedTuple):
    points: Inputs
    by_version: dict[str, Reading]
    """Without the versions that have no column to read."""
    rows: Floats


class RunningVersions:
    def __init__(self, settings: Settings, columns: list[Column], saved: dict[str, NamedArrays]) -> None:
        self._types, self._zone = settings.column_types, settings.timezone
        self._preparation = Preparation(saved["preparation"] if saved else None)
        self.versions = {
            name: running_version(version, saved[f"version {name}"] if saved else None)
            for kind in RUNNING_KINDS
            for name, version in settings.enabled_versions.items()
            if version.kind == kind
        }
        self.set_columns(columns)

    @property
    def nbytes(self) -> int:
        return self._preparation.nbytes + sum(version.nbytes for version in self.versions.values())

    def arrays(self) -> dict[str, NamedArrays]:
        of_versions = {f"version {name}": version.arrays() for name, version in self.versions.items()}
        return {"preparation": self._preparation.arrays(), **of_versions}

    def set_columns(self, columns: list[Column]) -> None:
        self._numeric = [place for place, column in enumerate(columns) if column.type == "numeric"]
        self._categorical = [place for place, column in enumerate(columns) if column.type == "categorical"]
        kinds = [_DECLARED_KINDS.get(self._types.get(columns[at].name, ""), UNDECIDED) for at in self._numeric]
        self._declared = np.array(kinds if self.versions else [], np.int64)
        self._reading = [
            (name, version)
            for name, version in self.versions.items()
            if (self._categorical if version.categorical else self._numeric)
        ]

    def read(self, span: Span, learn: bool) -> Readings:
        prepared = self._preparation.run(span.times, self._values(span.rows), self._declared, learn)
        points = self._inputs(span, prepared)
        by_version = {name: version.read(points, learn) for name, version in self._reading}
        return Readings(points, by_version, span.rows)

    def start(self, span: Span) -> Readings:
        points = self._inputs(span, self._preparation.start(span.times, self._values(span.rows), self._declared))
        by_version = {name: version.start(points) for name, version in self._reading}
        return Readings(points, by_version, span.rows)

    def pass_over(self, point: Span) -> None:
        """For a point that is not learned, though counters go on from it."""
        self._preparation.pass_over(point.times.item(), self._values(point.rows)[0])

    def findings(self, name: str, readings: Readings, row: int, limit: float) -> list[Finding]:
        """The columns that take a version's strangeness past `limit`, worst first."""
        if name not in readings.by_version:
            return []
        version = self.versions[name]
        expected, scale, strangeness = readings.by_version[name].columns[:, row].tolist()
        limit = min(limit, max(strangeness))
        places = self._categorical if version.categorical else self._numeric
        findings = []
        for at in sorted(range(len(places)), key=lambda at: -strangeness[at]):
            if strangeness[at] > 0 and strangeness[at] >= limit:
                base, stretch = (0.0, 1.0) if version.as_given else readings.points.prepared[[BASE, STRETCH], row, at]
                middle = float(base + expected[at] * stretch)
                width = min((limit if version.reach is None else version.reach) * scale[at] * float(stretch), _WIDEST)
                findings.append(Finding(places[at], middle, middle - width, middle + width))
        return findings

    def _values(self, rows: Floats) -> Floats:
        if rows.shape[1] == len(self._declared):
            return rows
        return np.take(rows, self._numeric[: len(self._declared)], axis=1) if self.versions else rows[:, :0].copy()

    def _inputs(self, span: Span, prepared: Floats) -> Inputs:
        clock = span.times
        if self._zone != "UTC":
            clock = np.array([time + _utc_offset(self._zone, time // _QUARTER_HOUR) for time in clock.tolist()])
        return Inputs(clock, prepared, np.take(span.rows, self._categorical, axis=1) if self._categorical else _NOTHING)


@lru_cache(maxsize=256)
def _utc_offset(zone: str, quarter_hours: float) -> float:
    offset = datetime.fromtimestamp(quarter_hours * _QUARTER_HOUR, UTC).astimezone(ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
