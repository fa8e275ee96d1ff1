"""The running detectors as versions."""

from typing import Generic, TypeVar

import numpy as np

from anomaly.detectors.running.bursts import Bursts
from anomaly.detectors.running.clock_season import ClockSeason
from anomaly.detectors.running.detector import Reading, RunningDetector
from anomaly.detectors.running.distance import RunningDistance
from anomaly.detectors.running.distance_notes import LONE_HEAVINESS, OVERDUE
from anomaly.detectors.running.novelty import RunningNovelty
from anomaly.detectors.running.preparation import UNMATCHED, VALUE
from anomaly.detectors.running.relations import RunningRelations
from anomaly.detectors.running.waits import FrozenValues, NewCategories
from anomaly.live.settings import VersionSettings
from anomaly.live.versions import Inputs, RunningVersion
from anomaly.program import Step
from anomaly.stats.arrays import NamedArrays
from anomaly.stats.joint_tail import ScoreUnit

Detector = TypeVar("Detector", bound=RunningDetector)


class DetectorVersion(RunningVersion, Generic[Detector]):
    __slots__ = ("_detector",)
    _detector: Detector

    @property
    def nbytes(self) -> int:
        return self._detector.nbytes

    def arrays(self) -> NamedArrays:
        return self._detector.arrays()


class DistanceVersion(DetectorVersion[RunningDistance]):
    __slots__ = ()
    unit, reach = ScoreUnit(least_spread=0.5), None
    eases = True

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = RunningDistance(saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        points.distances = reading.columns
        return self._detector.step(points.prepared[VALUE], points.unexplained, reading, points.notes)

    def start(self, points: Inputs, reading: Reading) -> None:
        points.distances = reading.columns
        self._detector.start(points.prepared[VALUE], points.unexplained, reading)


class BurstVersion(DetectorVersion[Bursts]):
    """Silent in a model that has no `distance`."""

    __slots__ = ()

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = Bursts(saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        distances = np.zeros_like(reading.columns) if points.distances is None else points.distances
        values, unmatched = points.prepared[VALUE], points.prepared[UNMATCHED]
        return self._detector.step(values, unmatched, distances, points.notes, reading)


class RelationsVersion(DetectorVersion[RunningRelations]):
    __slots__ = ()
    unit, reach = ScoreUnit(least_spread=1.6), None
    defers = True

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = RunningRelations(saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        return self._detector.step(points.prepared, reading)


class TimeOfDayVersion(DetectorVersion[ClockSeason]):
    __slots__ = ()
    knows_precedent = True

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = ClockSeason(version.window_points, saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        return self._detector.step(points.clock, points.prepared, reading)


class NoveltyVersion(DetectorVersion[RunningNovelty]):
    __slots__ = ()
    knows_precedent = True

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = RunningNovelty(version.window_points, saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        heaviness = points.notes[LONE_HEAVINESS]
        return self._detector.step(points.clock, points.prepared, points.unexplained, heaviness, reading)


class FrozenVersion(DetectorVersion[FrozenValues]):
    __slots__ = ()
    knows_precedent = as_given = finds_stuck = True

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = FrozenValues(saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        return self._detector.step(points.clock, points.prepared, points.notes[OVERDUE], reading)


class CategoryVersion(DetectorVersion[NewCategories]):
    __slots__ = ()
    knows_precedent = True
    categorical = as_given = True

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._detector = NewCategories(saved)

    def step(self, points: Inputs, reading: Reading) -> Step:
        return self._detector.step(points.codes, reading)
