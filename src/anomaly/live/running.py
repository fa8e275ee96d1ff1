"""A model's running versions together: points are prepared once, and read by each."""

import math
from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from anomaly.detectors.running.amounts import uneased
from anomaly.detectors.running.detector import Reading
from anomaly.detectors.running.distance_notes import AWAY, EASING, N_NOTES, RETURNING, DistanceNotes
from anomaly.detectors.running.preparation import BASE, N_LAYERS, STRETCH, VALUE, Preparation
from anomaly.detectors.running.rates import COUNTER, GAUGE, UNDECIDED
from anomaly.jit import kernel
from anomaly.live.columns import Column
from anomaly.live.history import Span
from anomaly.live.settings import Settings
from anomaly.live.versions import RUNNING_KINDS, Finding, Inputs, running_version
from anomaly.program import Step
from anomaly.stats.arrays import Floats, Integers, NamedArrays

_DECLARED_KINDS = {"counter": COUNTER, "gauge": GAUGE}
_WIDEST = 1e307
_QUARTER_HOUR = 900  # no zone changes its clock between these


class Readings(NamedTuple):
    points: Inputs
    by_version: dict[str, Reading]
    """Without the versions that have no column to read."""
    rows: Floats


class RunningVersions:
    def __init__(self, settings: Settings, columns: list[Column], saved: dict[str, NamedArrays]) -> None:
        self._types, self._zone = settings.column_types, settings.timezone
        self._preparation = Preparation(saved["preparation"] if saved else None)
        self._notes = DistanceNotes(saved["notes"] if saved else None)
        self.versions = {
            name: running_version(version, saved[f"version {name}"] if saved else None)
            for kind in RUNNING_KINDS
            for name, version in settings.enabled_versions.items()
            if version.kind == kind
        }
        self.names = sorted(self.versions, key=lambda name: self.versions[name].unit is None)
        """Those that have a unit come first."""
        self._noted = settings.distance_version
        self.set_columns(columns)

    @property
    def nbytes(self) -> int:
        return self._preparation.nbytes + self._notes.nbytes + sum(each.nbytes for each in self.versions.values())

    def arrays(self) -> dict[str, NamedArrays]:
        of_versions = {f"version {name}": version.arrays() for name, version in self.versions.items()}
        return {"preparation": self._preparation.arrays(), "notes": self._notes.arrays(), **of_versions}

    def set_columns(self, columns: list[Column]) -> None:
        """Steps that were made before this are void."""
        kinds = [column.type for column in columns] if self.versions else []
        self._numeric = [place for place, kind in enumerate(kinds) if kind == "numeric"]
        self._categorical = [place for place, kind in enumerate(kinds) if kind == "categorical"]
        declared = [_DECLARED_KINDS.get(self._types.get(columns[at].name, ""), UNDECIDED) for at in self._numeric]
        self._declared = np.array(declared, np.int64)

    def steps(self, span: Span, strangeness: Floats, passing: bool = False) -> tuple[Readings, list[Step]]:
        """The steps that read what `span` and the readings' clock then hold. `strangeness` has a row for each name."""
        readings, values, sorting = self._blank_readings(span, strangeness)
        points, steps = readings.points, [sorting]
        if self._numeric:
            steps.append(self._preparation.step(span.times, values, self._declared, points.prepared, passing))
        for name, reading in readings.by_version.items():
            steps.append(self.versions[name].step(points, reading))
            steps += self._noting(name, points)
        return readings, steps

    def read(self, span: Span, learn: bool, passing: bool = False) -> Readings:
        """`passing` is for points that are not learned, though counters go on from them."""
        readings, steps = self.steps(span, np.empty((len(self.names), len(span.times))), passing)
        for step in steps:
            step.run(learn)
        return readings

    def start(self, span: Span) -> Readings:
        readings, values, sorting = self._blank_readings(span, np.empty((len(self.names), len(span.times))))
        sorting.run(True)
        if self._numeric:
            self._preparation.start(span.times, values, self._declared, readings.points.prepared)
        for name, reading in readings.by_version.items():
            self.versions[name].start(readings.points, reading)
            for step in self._noting(name, readings.points):
                step.run(True)
        return readings

    def pass_over(self, time: float, row: list[float]) -> None:
        """Move as `read` does with `passing`, and judge nothing."""
        values = np.array([[row[place] for place in self._numeric]], float)
        unread = np.empty((N_LAYERS, *values.shape))
        self._preparation.step(np.array([time], float), values, self._declared, unread, passing=True).run(False)

    def local_time(self, time: float) -> float:
        return time + _utc_offset(self._zone, time // _QUARTER_HOUR)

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
                easing = readings.points.notes.item(EASING, row, at) if version.eases else 0.0
                reach = uneased(limit, easing) if version.reach is None else version.reach
                width = min(reach * scale[at] * float(stretch), _WIDEST)
                findings.append(Finding(places[at], middle, middle - width, middle + width, version.finds_stuck))
        return findings

    def with_notes(self, finding: Finding, readings: Readings, row: int) -> Finding:
        at = bisect_left(self._numeric, finding.place)
        if self._numeric[at : at + 1] != [finding.place]:
            return finding
        notes = readings.points.notes[:, row, at].tolist()
        return finding._replace(away=notes[AWAY], returning=bool(notes[RETURNING]))

    def _noting(self, name: str, points: Inputs) -> list[Step]:
        """What follows this version's step: the notes, if it is the first to give distances."""
        if name != self._noted or points.distances is None:
            return []
        return [self._notes.step(points.prepared[VALUE], points.unexplained, points.distances, points.notes)]

    def _blank_readings(self, span: Span, strangeness: Floats) -> tuple[Readings, Floats, Step]:
        """Also an array for the numeric columns, and the step that deals the rows out and blanks the readings."""
        times, rows = span
        clock = times if self._zone == "UTC" else np.array([self.local_time(time) for time in times.tolist()])
        values, codes = (np.empty((len(rows), len(places))) for places in (self._numeric, self._categorical))
        shapes = {name: (codes if version.categorical else values).shape for name, version in self.versions.items()}
        found = np.empty(sum(3 * math.prod(shape) for shape in shapes.values()))
        by_version, end = {}, 0
        for name, shape in shapes.items():
            if shape[1]:
                begin, end = end, end + 3 * math.prod(shape)
                by_version[name] = Reading(found[begin:end].reshape(3, *shape), strangeness[self.names.index(name)])
        places = np.array(self._numeric + self._categorical, np.int64)
        sorting = Step(_sort_out, rows, places, values, codes, found, strangeness.reshape(-1))
        points = Inputs(clock, np.empty((N_LAYERS, *values.shape)), codes, np.zeros((N_NOTES, *values.shape)))
        return Readings(points, by_version, rows), values, sorting


@kernel
def _sort_out(rows: Floats, places: Integers, values: Floats, codes: Floats, found: Floats, largest: Floats) -> None:
    for row in range(len(rows)):
        for column in range(values.shape[1]):
            values[row, column] = rows[row, places[column]]
        for column in range(codes.shape[1]):
            codes[row, column] = rows[row, places[values.shape[1] + column]]
    for blanked in (found, largest):
        for at in range(len(blanked)):
            blanked[at] = 0.0


@lru_cache(maxsize=256)
def _utc_offset(zone: str, quarter_hours: float) -> float:
    offset = datetime.fromtimestamp(quarter_hours * _QUARTER_HOUR, UTC).astimezone(ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
