"""Running statistics of each feature, which can be gathered apart and merged."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from anomaly.detectors.companions.monitor import Monitor, add_to_moments, are_counts, squarable, standard_score
from anomaly.errors import InputError, LimitError, NotTrainedError
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.hints import borrowed
from anomaly.stats.quantile_sketch import LEVELS, ROWS, add_sketch, add_value, quantiles
from anomaly.stats.settings import whole

_COUNT, _MEAN, _SQUARES, _MIN, _MAX, _SKETCH = range(6)


class StatsResult(NamedTuple):
    score: Floats  # the value's z-score among the values before it
    mean: Floats  # of those values
    std: Floats


class OnlineStats(Monitor):
    """The count, mean, variance, extremes and quantiles of all the values so far. It forgets none, and never alarms.

    Each statistic has shape [d], and is NaN for a feature with too few values. All but the quantiles are exact.

    Args:
        resolution: Quantiles are exact up to this many values; after that their rank is off by about its inverse.

    Example:
        >>> here, there = OnlineStats(), OnlineStats()
        >>> here.update([1, 2, 3, None]).mean[:, 0].tolist()
        [nan, 1.0, 1.5, 2.0]
        >>> _ = there.update([4, 90])
        >>> here.merge(there).mean.tolist(), here.quantile(0.5).tolist()
        ([20.0], [3.0])
    """

    _KIND = "OnlineStats"
    _RULES: ClassVar = {"resolution": whole(16, 2**16)}

    def __init__(self, resolution: int = 1024) -> None:
        self.resolution = resolution

    def update(self, X: Any) -> StatsResult:
        """Judge each row, then learn it. Results are [n, d]; a first 1-D input is one column."""
        return self._update(_run, StatsResult, X)

    @property
    def count(self) -> Integers:
        return self._learned()[:, _COUNT].astype(np.int64)

    @property
    def mean(self) -> Floats:
        return self._statistic(_MEAN)

    @property
    def variance(self) -> Floats:
        """The sample variance, which divides by count - 1."""
        return self._statistic(_SQUARES) / np.where(self.count > 1, self.count - 1, np.nan)

    @property
    def std(self) -> Floats:
        return np.sqrt(self.variance)

    @property
    def min(self) -> Floats:
        return self._statistic(_MIN)

    @property
    def max(self) -> Floats:
        return self._statistic(_MAX)

    def quantile(self, q: ArrayLike) -> Floats:
        """Values that were seen, as by NumPy's "inverted_cdf": shape [d] for one share, and [len(q), d] for several."""
        try:
            shares = np.asarray(q, np.float64)[..., None]
        except (TypeError, ValueError):
            shares = np.array(np.nan)
        if not ((shares >= 0) & (shares <= 1)).all():
            raise InputError(f"q must be a share from 0 to 1, or several, got {q!r:.60}")
        columns = [
            quantiles(_sketch(cells), int(cells[_COUNT]), shares) if cells[_COUNT] else shares * np.nan
            for cells in self._learned()
        ]
        return np.select([shares == 0, shares == 1], [self.min, self.max], np.concatenate(columns, axis=-1))

    def merge(self, other: "OnlineStats") -> Self:
        """Add what `other` has seen, and leave it as it is. Named columns are matched by name."""
        if not isinstance(other, OnlineStats):
            raise InputError(f"only OnlineStats can be merged, got {type(other).__name__}")
        if other.resolution != self.resolution:
            raise InputError(f"cannot merge resolution {other.resolution!r} into resolution {self.resolution!r}")
        if len(other._memory) and len(self._memory):
            self._add(other._memory[self._positions_in(other)])
        elif len(other._memory):
            self._adopt(other._memory.copy(), other._names)
        return self

    def _positions_in(self, other: "OnlineStats") -> list[int]:
        if other._memory.shape != self._memory.shape:
            raise InputError(f"cannot merge {len(other._memory)} columns into {len(self._memory)}")
        if not (self._names and other._names):
            return list(range(len(self._memory)))
        if missing := [name for name in self._names if name not in other._names]:
            raise InputError(f"column {missing[0]!r} is missing from the statistics to be merged")
        return [other._names.index(name) for name in self._names]

    def _add(self, memory: Floats) -> None:
        if not are_counts(self._memory[:, _COUNT] + memory[:, _COUNT], self._capacity()):
            raise LimitError(f"a column can hold {self._capacity():,} values at this resolution")
        for ours, theirs in zip(self._memory, memory, strict=True):
            if not ours[_COUNT]:
                ours[:] = theirs
            elif theirs[_COUNT]:
                add_sketch(_sketch(ours), int(ours[_COUNT]), _sketch(theirs), int(theirs[_COUNT]))
                gap, weight = theirs[_MEAN] - ours[_MEAN], theirs[_COUNT] / (ours[_COUNT] + theirs[_COUNT])
                ours[_SQUARES] += theirs[_SQUARES] + gap * gap * ours[_COUNT] * weight
                ours[_MEAN] += gap * weight
                ours[_COUNT] += theirs[_COUNT]
                ours[_MIN], ours[_MAX] = min(ours[_MIN], theirs[_MIN]), max(ours[_MAX], theirs[_MAX])

    def _learned(self) -> Floats:
        if not len(self._memory):
            raise NotTrainedError("this OnlineStats has seen nothing: call update first")
        return self._memory

    def _statistic(self, cell: int) -> Floats:
        return np.where(self.count > 0, self._memory[:, cell], np.nan)

    def _capacity(self) -> int:
        return (int(self.resolution) << LEVELS) - 1

    def _cells(self) -> int:
        return _SKETCH + ROWS * int(self.resolution)

    def _is_sound(self, memory: Floats) -> bool:
        return are_counts(memory[:, _COUNT], self._capacity()) and bool((memory[:, _SQUARES] >= 0).all())


def _sketch(cells: Floats) -> Floats:
    return cells[_SKETCH:].reshape(ROWS, -1)


@kernel
def _run(settings: Floats, memory: Floats, rows: Floats, scores: Floats, means: Floats, stds: Floats) -> None:
    memory = borrowed(memory)
    for feature in range(len(memory)):
        cells = memory[feature]
        sketch = cells[_SKETCH:].reshape(ROWS, -1)
        for row in range(len(rows)):
            value, count = rows[row, feature], int(cells[_COUNT])
            means[row, feature] = cells[_MEAN] if count else math.nan
            stds[row, feature] = std = math.sqrt(cells[_SQUARES] / (count - 1)) if count > 1 else math.nan
            scores[row, feature] = math.nan
            if math.isnan(value):
                continue
            if count > 1:
                scores[row, feature] = standard_score(squarable(value) - cells[_MEAN], std)
            add_value(sketch, count, value)
            add_to_moments(cells, _COUNT, squarable(value))
            cells[_MIN] = min(cells[_MIN], value) if count else value
            cells[_MAX] = max(cells[_MAX], value) if count else value
