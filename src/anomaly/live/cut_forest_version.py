"""A random cut forest as a live version."""

import numpy as np

from anomaly.detectors.cut.forest import RandomCutForest
from anomaly.detectors.running.detector import Reading
from anomaly.detectors.running.distance import RunningDistance
from anomaly.detectors.running.preparation import VALUE
from anomaly.live.settings import CUT_FOREST_COLUMNS, VersionSettings
from anomaly.live.versions import Inputs, RunningVersion
from anomaly.program import LEARN, Step
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import ScoreUnit

_FEWEST_ROWS = 24
_FOREST = "forest "


class CutForestVersion(RunningVersion):
    """Watches the numeric columns' signed distances from their levels, which puts them on one scale.

    A point is charged only its own part of its shingle's score, so a spike does not flag the points after it.
    """

    unit = ScoreUnit(least_spread=0.1, bounded=True)

    def __init__(self, version: VersionSettings, saved: NamedArrays | None) -> None:
        self._version = version
        self._distance = RunningDistance(saved)
        trees = {name.removeprefix(_FOREST): array for name, array in (saved or {}).items() if name.startswith(_FOREST)}
        self._forest = self._new_forest().restore(trees)

    @property
    def nbytes(self) -> int:
        version = self._version
        per_sample = 24 * (version.shingle_size * self._forest.n_features_in_ + 4)
        return self._distance.nbytes + version.n_estimators * version.max_samples * per_sample

    def step(self, points: Inputs, reading: Reading) -> Step:
        return Step(self._read, points.prepared[VALUE], points.unexplained, LEARN, reading)

    def _read(self, values: Floats, unexplained: Floats, learn: bool, reading: Reading) -> None:
        self._distance.step(values, unexplained, reading).run(learn)
        expected, _, distance = reading.columns
        features = np.ascontiguousarray(np.where(values < expected, -distance, distance)[:, :CUT_FOREST_COLUMNS])
        width, reading.strangeness[:] = features.shape[1], 0.0
        if learn and width != self._forest.n_features_in_:
            self._forest = self._new_forest()
        for at, row in enumerate(features):
            if self._forest.n_samples_seen_ >= _FEWEST_ROWS and width == self._forest.n_features_in_:
                reading.strangeness[at, :width] = self._forest.attribution(row[None], by_lag=True)[0, -1]
            if learn:
                self._forest.partial_fit(row[None])
        reading.largest[:] = reading.strangeness.sum(axis=1)

    def start(self, points: Inputs, reading: Reading) -> None:
        super().start(points, reading)
        if len(later := reading.largest[_FEWEST_ROWS:]):
            reading.largest[:] = np.resize(later[::-1], len(reading.largest))[::-1]

    def arrays(self) -> NamedArrays:
        return self._distance.arrays() | {_FOREST + name: array for name, array in self._forest.arrays().items()}

    def _new_forest(self) -> RandomCutForest:
        return RandomCutForest(self._version.n_estimators, self._version.max_samples, self._version.shingle_size)
