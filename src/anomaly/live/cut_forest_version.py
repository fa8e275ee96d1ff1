"""A random cut forest as a live version."""

import numpy as np

from anomaly.detectors.cut_forest import RandomCutForest
from anomaly.live.columns import Column
from anomaly.live.distance_version import DistanceVersion
from anomaly.live.history import Span
from anomaly.live.settings import CUT_FOREST_COLUMNS, Settings, VersionSettings
from anomaly.live.versions import Finding
from anomaly.stats.arrays import Floats, NamedArrays
from anomaly.stats.joint_tail import ScoreUnit

_FEWEST_ROWS = 24
_FOREST = "forest "


class CutForestVersion:
    """Watches the numeric columns' signed distances from their levels, which puts them on one scale.

    A point is charged only its own part of its shingle's score, so a spike does not flag the points after it.
    """

    unit = ScoreUnit(least_spread=0.1, bounded=True)

    def __init__(self, settings: Settings, version: VersionSettings, arrays: NamedArrays | None) -> None:
        self._version = version
        self._distance = DistanceVersion(settings, version, arrays)
        saved = {
            name.removeprefix(_FOREST): array for name, array in (arrays or {}).items() if name.startswith(_FOREST)
        }
        self._forest = self._new_forest().restore(saved)

    @property
    def nbytes(self) -> int:
        version = self._version
        per_sample = 24 * (version.shingle_size * self._forest.n_features_in_ + 4)
        return self._distance.nbytes + version.n_estimators * version.max_samples * per_sample

    def set_columns(self, columns: list[Column]) -> None:
        self._distance.set_columns(columns)
        if min(len(self._distance.numeric), CUT_FOREST_COLUMNS) != self._forest.n_features_in_:
            self._forest = self._new_forest()

    def strangeness(self, points: Span) -> Floats:
        return np.array([self._shares(row).sum() for row in self._features(points, learn=False)])

    def learn(self, points: Span) -> Floats:
        strangeness = np.zeros(len(points.times))
        for at, row in enumerate(self._features(points, learn=True)):
            strangeness[at] = self._shares(row).sum()
            if len(row):
                self._forest.partial_fit(row[None])
        return strangeness

    def start(self, points: Span) -> Floats:
        strangeness = self.learn(points)
        later = strangeness[_FEWEST_ROWS:]
        return np.resize(later[::-1], len(strangeness))[::-1] if len(later) else strangeness

    def explain(self, point: Span, limit: float) -> list[Finding]:
        shares = self._shares(self._features(point, learn=False)[0])
        worst = [at for at in np.argsort(-shares).tolist() if shares[at] > shares.max() / 2]
        return self._distance.findings(point, worst, reach=3.0)

    def arrays(self) -> NamedArrays:
        return self._distance.arrays() | {_FOREST + name: array for name, array in self._forest.arrays().items()}

    def _new_forest(self) -> RandomCutForest:
        return RandomCutForest(self._version.n_estimators, self._version.max_samples, self._version.shingle_size)

    def _features(self, points: Span, *, learn: bool) -> Floats:
        return np.ascontiguousarray(self._distance.signed(points, learn=learn)[:, :CUT_FOREST_COLUMNS])

    def _shares(self, row: Floats) -> Floats:
        """Each column's part in the score of `row` as the next one."""
        if self._forest.n_samples_seen_ < _FEWEST_ROWS:
            return np.zeros(len(row))
        return np.asarray(self._forest.attribution(row[None], by_lag=True)[0, -1])
