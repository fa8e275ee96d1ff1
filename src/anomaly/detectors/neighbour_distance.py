"""The distance to the nearest row in each of several small subsamples."""

import math
from typing import Any, ClassVar, Self

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from anomaly.detectors.arrays import Names, scoring_matrix, training_matrix
from anomaly.detectors.estimator import Estimator, State, names_state, seed_of, stored_array, stored_names
from anomaly.errors import InputError, NotTrainedError
from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_zeros
from anomaly.stats.lanes.code import address
from anomaly.stats.lanes.vectors import VectorType, filled, fused, greater, lane, lesser, where
from anomaly.stats.sampling import at_most, least, subsamples
from anomaly.stats.selection import middle_and_reach
from anomaly.stats.settings import SEED, non_negative, whole
from anomaly.threads import run_in_slices

_COUNT, _SIZE, _TRIM, _SEED = 32, 16, 0.2, 42
_POOL = 4096
_NORMAL_Q90 = 1.645
_LARGEST_VALUE, _FARTHEST = 1e150, 1e100
_BLOCK_BYTES, _TURNED_ROWS, _GAPS_FOR_A_THREAD = 256, 512, 1 << 25
_ROUNDING = 1e-5

Scaled = NDArray[np.floating[Any]]
"""Single precision takes half the time, and is enough for values that have been compressed."""


class NeighbourDistance(Estimator):
    """Ranks rows by their mean distance to the nearest row in each of several small subsamples.

    A small subsample seldom holds an anomaly, so anomalies that resemble each other cannot hide each other, and
    the cost of a row does not grow with the training data. Columns are scaled robustly, and their gaps are
    averaged. Unlike a forest's, the score keeps growing outside the range of the training data.

    Input is as for `IsolationForest`. A missing value counts as a typical gap.

    The weak spots: a cluster with under about a twentieth of the rows looks strange, fine structure such as a
    tight relation between two columns is blurred, and many irrelevant columns dilute a telling one.

    Args:
        n_estimators: The number of subsamples.
        max_samples: The rows in each, but no more than half of those that there are to draw from.
        trim: The share of the training rows, from 0 to 0.5, that a first pass finds strangest and leaves out.
        random_state: The seed, or None for a fresh one.

    Attributes:
        n_features_in_: The number of columns.

    Example:
        >>> import numpy as np
        >>> detector = NeighbourDistance().fit(np.random.default_rng(0).normal(size=(1000, 3)))
        >>> detector.anomaly_score([[0, 0, 0], [5, -5, 5], [0, 0, 30]]).round().tolist()
        [0.0, 4.0, 10.0]
    """

    _KIND = "NeighbourDistance"
    _RULES: ClassVar = {
        "n_estimators": whole(1, 10**6),
        "max_samples": whole(1),
        "trim": non_negative(0.5),
        "random_state": SEED,
    }
    _FORMAT_VERSION = 1

    _learned: State | None = None
    _names: Names = None

    def __init__(
        self,
        n_estimators: int = _COUNT,
        max_samples: int = _SIZE,
        trim: float = _TRIM,
        random_state: int | None = _SEED,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.trim = trim
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the subsamples from `X`. `y` is ignored."""
        self._check_settings()
        rows, names = training_matrix(X)
        seed = seed_of(self.random_state)
        count, size = int(self.n_estimators), int(self.max_samples)
        pool = _bounded(rows[at_most(max(_POOL, 4 * size), len(rows), seed)])
        centre, scale = np.array([_centre_and_scale(column) for column in np.ascontiguousarray(pool.T)]).T.copy()
        columns = _scaled(pool, centre, scale)
        drawn, gap = _draw(columns, count, size, float(self.trim), seed)
        learned = {"centre": centre, "scale": scale, "samples": _samples(columns, drawn), "gap": np.array(gap)}
        self._learned, self._names, self.n_features_in_ = learned, names, len(centre)
        return self

    def anomaly_score(self, X: Any) -> Floats:
        """The mean gap of a column, in robust standard deviations. Higher is stranger; under 1 is ordinary."""
        learned = self._fitted()
        rows = _bounded(scoring_matrix(X, self.n_features_in_, self._names))
        columns = _scaled(rows, learned["centre"], learned["scale"])
        return _mean_nearest(columns, learned["samples"], None, float(learned["gap"]))

    def _fitted(self) -> State:
        if self._learned is None:
            raise NotTrainedError("this NeighbourDistance has not been fitted: call fit first")
        return self._learned

    def _state(self) -> State:
        return self._fitted() | names_state(self._names)

    def _restore(self, state: State) -> None:
        dimensions = {"centre": 1, "scale": 1, "samples": 3, "gap": 0}
        learned = {name: stored_array(state, name, np.float64, ndim) for name, ndim in dimensions.items()}
        width = learned["samples"].shape[2]
        if not (learned["samples"].size and width == len(learned["centre"]) == len(learned["scale"])):
            raise InputError("the arrays do not match each other")
        in_range = all((np.abs(array) <= 2 * _LARGEST_VALUE).all() for array in learned.values())
        if not (in_range and (learned["scale"] > 0).all() and learned["gap"] >= 0):
            raise InputError("a value is out of range")
        self._learned, self._names, self.n_features_in_ = learned, stored_names(state, width, "samples"), width


def neighbour_distances(columns: Scaled, n_fitted: int) -> Floats:
    """The detector's score of rows that are already scaled, learned from the first ones. None is its own neighbour."""
    pool = at_most(_POOL, n_fitted)
    drawn, gap = _draw(columns.take(pool, axis=1), _COUNT, _SIZE, _TRIM, _SEED)
    return _mean_nearest(columns, _samples(columns, pool[drawn]), pool[drawn], gap)


def _draw(columns: Scaled, count: int, size: int, trim: float, seed: int) -> tuple[Integers, float]:
    """The rows of each subsample, by column, and the usual gap of a column."""

    def among(n_rows: int) -> Integers:
        return subsamples(n_rows, min(size, max(n_rows // 2, 2), n_rows), count, seed)

    first = among(columns.shape[1])
    holes = np.isnan(columns).mean(axis=0)
    sums = _mean_nearest(columns, _samples(columns, first), first if len(first) > 1 else None, 0.0)
    gap = float(np.sort(sums / np.maximum(1 - holes, 1e-9))[len(sums) // 2])
    kept = least(math.ceil((1 - trim) * len(sums)), sums + gap * holes)
    return kept[among(len(kept))], gap


def _samples(columns: Scaled, drawn: Integers) -> Scaled:
    """By subsample, member and column. Holes go to the centre."""
    samples = np.ascontiguousarray(columns.T[drawn.T])
    samples[np.isnan(samples)] = 0.0
    return samples


def _mean_nearest(columns: Scaled, samples: Scaled, own_rows: Integers | None, hole_gap: float) -> Floats:
    """`own_rows` says which row each member of `samples` is, as `_samples` takes them.

    Such a row is scored without itself, unless another row equals it: equal rows must tie.
    """
    owners = np.full(samples.shape[:2], -1) if own_rows is None else own_rows.T.copy()
    columns, (scores, smallest) = np.ascontiguousarray(columns), np.empty((2, columns.shape[1]))
    sums = np.ascontiguousarray(samples.transpose(2, 0, 1)).sum(axis=0)  # in the order of the kernel's sums

    def score(part: slice) -> None:
        _score(columns, part.start, part.stop, samples, sums, owners, hole_gap, scores, smallest)

    run_in_slices(score, len(scores), _GAPS_FOR_A_THREAD // samples.size, None)
    if own_rows is not None and len(close := np.flatnonzero(smallest < _ROUNDING * len(columns))):
        copied = np.unique(owners[_are_copied(columns, _without_repeats(columns, close), samples, owners)])
        scores[copied] = _mean_nearest(columns[:, copied], samples, None, hole_gap)
    return scores


@kernel
def _score(
    columns: Scaled,
    start: int,
    stop: int,
    samples: Scaled,
    sums: Scaled,
    owners: Integers,
    hole_gap: float,
    scores: Floats,
    smallest: Floats,
) -> None:
    """A block of rows at a time, one in each lane. `smallest` gets the distance to the nearest of all members.

    |a - b| is 2 max(a, b) - a - b, which takes half the time, since a and b are summed once for all pairs.
    """
    lanes = _BLOCK_BYTES // columns.itemsize
    (count, size, width), block = samples.shape, aligned_zeros(len(columns) * lanes, columns.dtype)
    # A window on this is infinite in the lane of a member's own row.
    barred = np.zeros(2 * lanes + 1, columns.dtype)
    barred[lanes] = np.inf
    zero = _load_block(barred, 0)
    for first in range(start, stop, lanes):
        rows, own, holes, holed, owned = min(lanes, stop - first), zero, zero, False, False
        for column in range(width):
            given, room = columns[column, first : first + rows], block[column * lanes :]
            for row in range(rows):
                room[row] = given[row]
                holed |= math.isnan(given[row])
            values = _load_block(block, column * lanes)
            own, holes = where(values == values, own + values, own), where(values == values, holes, holes + 1.0)
        for sample in range(count):
            for one in range(size):
                owned |= (first <= owners[sample, one]) & (owners[sample, one] < first + lanes)
        total, closest = zero, zero + np.inf
        for sample in range(count):
            nearest = zero + np.inf
            for one in range(0, size, 2):  # two sums at once keep the processor busy
                two, to_one, to_two = min(one + 1, size - 1), zero, zero
                if owned:
                    to_one = _load_block(barred, lanes - min(max(owners[sample, one] - first, -1), lanes))
                    to_two = _load_block(barred, lanes - min(max(owners[sample, two] - first, -1), lanes))
                for column in range(width):
                    values = _load_block(block, column * lanes)
                    a, b = filled(zero, samples[sample, one, column]), filled(zero, samples[sample, two, column])
                    if holed:
                        a = where(values == values, greater(values, a), a * 0.5)
                        b = where(values == values, greater(values, b), b * 0.5)
                    else:
                        a, b = greater(values, a), greater(values, b)
                    to_one, to_two = fused(a, zero + 2.0, to_one), fused(b, zero + 2.0, to_two)
                nearest = lesser(nearest, lesser(to_one - sums[sample, one], to_two - sums[sample, two]))
            nearest = greater(nearest - own, 0.0)
            total, closest = total + nearest, lesser(closest, nearest)
        for row in range(rows):
            scores[first + row] = (lane(total, row) / count + lane(holes, row) * hole_gap) / width
            smallest[first + row] = lane(closest, row)


@intrinsic  # type: ignore[untyped-decorator]
def _load_block(_: Any, array: Any, offset: Any) -> Any:
    """`load` as many lanes as `_BLOCK_BYTES` hold, so that a block of either precision stays in the nearest cache."""
    kind = VectorType(array.dtype, 8 * _BLOCK_BYTES // array.dtype.bitwidth)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = address(context, builder, array, arguments[0], arguments[1], context.get_value_type(kind))
        return builder.load(place, align=1)

    return kind(array, numba.int64), build


def _without_repeats(columns: Scaled, rows: Integers) -> Integers:
    """Of a run of equal rows, as of all zeros, two will do: one of them is not a member's own."""
    repeats = np.ones(len(rows) - 1, np.bool_)
    for column in columns:
        values = column.take(rows)
        repeats &= values[1:] == values[:-1]
        if 2 * np.count_nonzero(repeats) <= len(rows):
            return rows
    return rows[np.append([True, True], ~(repeats[1:] & repeats[:-1]))]


@kernel
def _are_copied(columns: Scaled, rows: Integers, samples: Scaled, owners: Integers) -> NDArray[np.bool_]:
    """For each member, whether one of the `rows` but its own equals it wherever that row has a value."""
    (count, size, width), copied = samples.shape, np.zeros(owners.shape, np.bool_)
    for sample in range(count):
        for member in range(size):
            for row in rows:
                column = 0
                while column < width and not abs(columns[column, row] - samples[sample, member, column]) > 0:
                    column += 1
                if column == width and row != owners[sample, member]:
                    copied[sample, member] = True
                    break
    return copied


def _bounded(rows: Any) -> Floats:
    return np.asarray(np.clip(np.asarray(rows, np.float64), -_LARGEST_VALUE, _LARGEST_VALUE))


def _centre_and_scale(column: Floats) -> tuple[float, float]:
    """A column that never varies goes by its size."""
    centre, reach, _, differing = middle_and_reach(np.ascontiguousarray(column), 0.5)
    centre = 0.0 if math.isnan(centre) else centre
    return centre, reach / _NORMAL_Q90 * (differing > 2) or 1e-3 * abs(centre) or 1.0


def _scaled(rows: Floats, centre: Floats, scale: Floats) -> Floats:
    """By column and row."""
    columns = np.empty(rows.shape[::-1])
    with np.errstate(over="ignore"):
        for start in range(0, len(rows), _TURNED_ROWS):
            columns[:, start : start + _TURNED_ROWS] = ((rows[start : start + _TURNED_ROWS] - centre) / scale).T
    return np.clip(columns, -_FARTHEST, _FARTHEST, out=columns)
