"""The forest versions of one training: each sees its own window of the ring."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.isolation.cpu import score_row, walk_row
from anomaly.detectors.isolation.nodes import Nodes
from anomaly.detectors.isolation.scores import score_rows
from anomaly.detectors.isolation.trees import grow_trees
from anomaly.jit import kernel
from anomaly.live.columns import Column
from anomaly.live.features import forest_layout, sample_of
from anomaly.live.history import Span, spread_sample
from anomaly.live.settings import Settings, VersionSettings
from anomaly.live.versions import Finding
from anomaly.program import Step
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.joint_tail import ScoreUnit

SEED = 42
UNIT = ScoreUnit(least_spread=0.04, bounded=True)
_FOLDS = 5
_BULK_ROWS = 16_384
_REMEMBERED, _FAMILIAR = 1000, 8


class _Grove:
    """Trees grown on one set of rows. Versions with that window each use as many as they are set to."""

    def __init__(
        self,
        columns: list[Column],
        ring: Floats,
        places: Integers,
        versions: dict[int, VersionSettings],
        circular: bool,
    ) -> None:
        """`versions` are by their number among the model's forests."""
        rows, self._profile, has_holes = sample_of(ring, places, len(columns))
        if has_holes:
            _fill_from_neighbours(rows)
        self._columns = columns
        self.layout = forest_layout(columns, rows, circular)
        counts, max_samples = (
            sorted({each.n_estimators for each in versions.values()}),
            versions[min(versions)].max_samples,
        )
        self.trees = grow_trees(self.layout.apply(rows), counts[-1], max_samples, SEED)
        self._usual = _usual_values(columns, rows, self._profile.typical)
        self.offsets = {number: self._offset(rows, version) for number, version in versions.items()}
        self._counts = np.array(counts, np.int64)
        self._seats = np.array(
            [(at, counts.index(each.n_estimators), self.offsets[at]) for at, each in versions.items()]
        )

    def steps(self, rows: Floats, strangeness: Floats) -> list[Step]:
        features, steps = self.layout.steps(rows)
        nodes, starts, typical, *shape = self.trees
        walk = Step(
            _walk, nodes, starts, typical, np.array(shape, float), self._counts, self._seats, features, strangeness
        )
        return [*steps, walk]

    def score_many(self, rows: Floats, n_trees: int) -> Floats:
        parts = np.split(rows, range(_BULK_ROWS, len(rows), _BULK_ROWS))
        return np.concatenate([score_rows(self.trees, self.layout.apply(part), n_trees) for part in parts])

    def explain(self, rows: Floats, n_trees: int) -> list[Finding]:
        """The columns whose absence would do most to make the point ordinary."""
        counts = np.array([n_trees])
        features, places = self.layout.apply(rows)[0], self.layout.places
        whole, relief = score_row(self.trees, features, counts)[0], {}
        for place in np.flatnonzero(~np.isnan(rows[0, : len(self._columns)])).tolist():
            relief[place] = whole - score_row(self.trees, np.where(places == place, np.nan, features), counts)[0]
        most = max(relief.values(), default=0.0)
        return [
            Finding(place, self._usual[place], self._profile.lower[place], self._profile.upper[place])
            for place in sorted(relief, key=lambda place: -relief[place])
            if relief[place] >= min(most, most / 2) and not np.isnan(self._usual[place])
        ]

    def _offset(self, rows: Floats, version: VersionSettings) -> float:
        if version.contamination == "auto":
            return 0.5
        return float(np.quantile(self.score_many(rows, version.n_estimators), 1 - version.contamination))


class Forests:
    """A forest's strangeness is minus scikit-learn's decision value. The same points give the same bits."""

    def __init__(self, settings: Settings, columns: list[Column], ring: Span, in_order: bool = False) -> None:
        """`in_order` says that the times ascend, which saves a pass over them and changes no result."""
        self._versions = forest_versions(settings)
        windows: dict[tuple[int, ...], tuple[Integers, dict[int, VersionSettings]]] = {}
        newest = float(ring.times[-1] if in_order or not self._versions else ring.times.max())
        for number, version in enumerate(self._versions.values()):
            first, count, sample = _window(ring.times, newest, version, settings.min_points, in_order)
            windows.setdefault((first, count, version.max_samples), (sample, {}))[1][number] = version
        circular = settings.calendar == "circular"
        self._groves = [_Grove(columns, ring.rows, sample, versions, circular) for sample, versions in windows.values()]
        self._width = len(columns)
        self._prints = _fingerprints(ring.rows[-_REMEMBERED:, : self._width]) if self._groves else np.empty(0)
        self.nbytes = sum(grove.trees.nbytes for grove in self._groves) + self._prints.nbytes

    def is_familiar(self, row: Floats) -> bool:
        """Whether this very row came many times among the newest."""
        return bool(np.count_nonzero(self._prints == _fingerprints(row[None, : self._width])) >= _FAMILIAR)

    def steps(self, rows: Floats, strangeness: Floats) -> list[Step]:
        """For a few rows. The steps fill `strangeness`, by version and row."""
        return [step for grove in self._groves for step in grove.steps(rows, strangeness)]

    def strangeness_of_rows(self, rows: Floats) -> Floats:
        """By row and version, for many rows, on all cores."""
        strangeness, versions = np.empty((len(rows), len(self._versions))), list(self._versions.values())
        for grove in self._groves:
            for number, offset in grove.offsets.items():
                strangeness[:, number] = grove.score_many(rows, versions[number].n_estimators) - offset
        return strangeness

    def explain(self, name: str, row: Floats) -> list[Finding]:
        number = list(self._versions).index(name)
        [grove] = (grove for grove in self._groves if number in grove.offsets)
        return grove.explain(row, self._versions[name].n_estimators)


def forest_versions(settings: Settings) -> dict[str, VersionSettings]:
    return {name: version for name, version in settings.enabled_versions.items() if version.kind == "forest"}


def held_out_strangeness(settings: Settings, columns: list[Column], points: Span) -> Floats:
    """Each point's strangeness by forests that were grown without it."""
    folds = np.arange(len(points.times)) % _FOLDS
    strangeness = np.empty((len(folds), len(forest_versions(settings))))
    for fold in np.unique(folds):
        others = folds != fold if len(folds) > 1 else folds == fold
        forests = Forests(settings, columns, Span(points.times[others], points.rows[others]))
        rows = points.rows[folds == fold]
        of_fold = np.empty((strangeness.shape[1], len(rows)))
        for step in forests.steps(rows, of_fold):
            step.run(False)
        strangeness[folds == fold] = of_fold.T
    return strangeness


@kernel
def _walk(
    nodes: Nodes,
    starts: NDArray[np.uint32],
    typical: Floats,
    shape: Floats,
    counts: Integers,
    seats: Floats,
    features: Floats,
    strangeness: Floats,
) -> None:
    """`shape` is the depth and the usual length. A seat is a version's number, place in `counts`, and offset."""
    scores = np.empty(len(counts))
    for row in range(len(features)):
        walk_row(nodes, starts, typical, int(shape[0]), shape[1], features[row], counts, scores)
        for seat in range(len(seats)):
            strangeness[int(seats[seat, 0]), row] = scores[int(seats[seat, 1])] - seats[seat, 2]


def _fingerprints(rows: Floats) -> NDArray[np.uint64]:
    """Round numbers differ only in their highest bits, which a product would lose, so those are swapped down."""
    weights = np.full(rows.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()
    prints: NDArray[np.uint64] = rows.view(np.uint64).byteswap() @ weights
    return prints


def _window(
    times: Floats, newest: float, version: VersionSettings, fewest: int, in_order: bool
) -> tuple[int, int, Integers]:
    """The first place and the size of a version's window, and a sample of its places."""
    first = max(len(times) - version.window_points, 0) if version.window_points else 0
    count = len(times) - first
    earliest = newest - 60.0 * version.window_minutes
    if version.window_minutes and in_order:
        count -= int(times[first:].searchsorted(earliest))
    elif version.window_minutes:
        inside = times[first:] >= earliest
        count, skipped = int(np.count_nonzero(inside)), int(inside.argmax())
        if fewest < count < len(inside) - skipped:  # late points lie in between
            return first + skipped, count, first + np.flatnonzero(inside)[spread_sample(count)]
    count = min(max(count, fewest), len(times))
    return len(times) - count, count, len(times) - count + spread_sample(count)


def _fill_from_neighbours(rows: Floats) -> None:
    """Holes take values that their column really had. One fixed filler would make all real values look rare."""
    missing = np.isnan(rows)
    for place in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
        holes, known = np.flatnonzero(missing[:, place]), np.flatnonzero(~missing[:, place])
        rows[holes, place] = rows[known[(known.searchsorted(holes) + np.arange(len(holes))) % len(known)], place]


def _usual_values(columns: list[Column], rows: Floats, medians: Floats) -> Floats:
    """Each column's median, or its most common category."""
    usual = medians.copy()
    for place, column in enumerate(columns):
        if column.type == "categorical":
            codes = rows[rows[:, place] >= 0, place].astype(np.int64)
            usual[place] = np.bincount(codes).argmax() if len(codes) else np.nan
    return usual
