"""A cut forest as a few plain arrays: the rows that its trees hold, each once, and the cuts.

Samples, masses and boxes follow from those. They are rebuilt on restoring, so no stored index reaches a kernel.
"""

import numpy as np

from anomaly.detectors.cut.stream import LARGEST, Forest
from anomaly.detectors.cut.trees import branches_in_preorder
from anomaly.detectors.estimator import require, stored_array
from anomaly.stats.arrays import Integers, NamedArrays


def forest_to_arrays(forest: Forest) -> NamedArrays:
    samples = forest.samples[:, : forest.heads["held"][0]]
    numbers, places = np.unique(samples["number"], return_index=True)
    trees, slots = np.unravel_index(places, samples.shape)
    points = forest.corners.reshape(len(samples), -1, forest.lags, forest.width)
    shingles = points[trees, forest.capacity + samples["leaf"][trees, slots]]
    rows = shingles[np.arange(forest.lags) >= forest.lags - _new_rows(numbers, forest.lags)[:, None]]
    roots = forest.heads["root"]
    branches = [nodes[branches_in_preorder(root, nodes)] for root, nodes in zip(roots, forest.nodes, strict=True)]
    axes = np.concatenate([nodes["axis"] for nodes in branches]).astype(_axis_type(forest))
    return {
        "shape": np.array([*_shape(forest), forest.seen, forest.seed.astype(np.int64)], np.int64),
        "decay": np.array([forest.decay]),
        "last": np.stack([forest.recent, forest.filled]).reshape(2, forest.lags, forest.width),
        "numbers": numbers,
        "rows": rows,
        "branches": np.array([len(nodes) for nodes in branches], np.int64),
        "axes": np.pad(axes, (0, -len(axes) % 8)).view("<i8").astype(np.int64),
        "cuts": np.concatenate([nodes["cut"] for nodes in branches]),
    }


def forest_from_arrays(arrays: NamedArrays, trees: int, capacity: int, lags: int, decay: float) -> Forest:
    """Raises InputError unless `arrays` hold a sound forest with these settings."""
    shape, numbers, branches, packed = (
        stored_array(arrays, name, np.int64, 1) for name in ("shape", "numbers", "branches", "axes")
    )
    rates, cuts, rows, last = (
        stored_array(arrays, name, np.float64, ndim)
        for name, ndim in (("decay", 1), ("cuts", 1), ("rows", 2), ("last", 3))
    )
    matching = len(shape) == 5 and shape[:3].tolist() == [trees, capacity, lags] and rates.tolist() == [decay]
    require(matching and len(branches) == trees, "the trees were grown with other settings")
    width, seen, seed = rows.shape[1], int(shape[3]), int(shape[4])
    require(width > 0 and last.shape == (2, lags, width), "the last rows have the wrong shape")
    count = max(seen - lags + 1, 0)
    require(0 <= seen < 2**62 and len(numbers) >= min(count, capacity), "the count of rows does not match the samples")
    in_range = np.all((numbers >= 0) & (numbers < count))
    require(in_range and np.all(numbers[1:] > numbers[:-1]), "the samples are out of order")
    ends = np.cumsum(_new_rows(numbers, lags))
    require(len(rows) == ends[-1:].sum(), "the rows do not match the samples")
    learned, unseen = np.concatenate([rows, last[1]]), np.isnan(last[1, -1])
    in_range = ~(np.any(np.abs(learned) > LARGEST) | np.any(np.abs(last) > LARGEST))
    require(in_range and np.all(np.isnan(learned) == unseen), "a stored value is out of range")

    forest = Forest(trees, capacity, width, lags, decay, seed)
    forest.seen, (forest.recent, forest.filled) = seen, last.reshape(2, -1)
    axes = packed.astype("<i8").view(_axis_type(forest)).astype(np.int64)
    in_range = np.all((branches >= 0) & (branches < capacity))
    require(in_range and branches.sum() == len(cuts) <= len(axes), "the count of cuts is wrong")
    if count:
        starts = (ends[np.searchsorted(numbers, forest.choose(numbers))] - lags) * width
        planted = forest.plant(rows.ravel(), starts, branches, axes, cuts)
        require(planted and np.all(forest.heads["free_branch"] == branches), "the cuts do not match the rows")
    return forest


def _shape(forest: Forest) -> tuple[int, int, int]:
    return len(forest.heads), forest.capacity, forest.lags


def _new_rows(numbers: Integers, lags: int) -> Integers:
    """How many rows of each shingle are not in the one before it."""
    return np.minimum(np.diff(numbers, prepend=-lags), lags)


def _axis_type(forest: Forest) -> np.dtype[np.generic]:
    """The narrowest integer for an axis; several share one stored word."""
    return np.min_scalar_type(forest.size - 1).newbyteorder("<")
