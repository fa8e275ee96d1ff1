"""How far each window of a series lies from the windows most like it, in time that grows in line with their number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers

Features = NDArray[np.float32]

_LANES = 64
_LEAF = 1536
_SIDE = 0.58  # of the references go to each side of a cut, so that a query near it keeps its neighbours
_FAR = 1e30


class Windows(NamedTuple):
    features: Features
    """[windows, a multiple of 8]."""
    starts: Integers
    """Ascending."""

    def take(self, which: NDArray[np.bool_] | Integers) -> "Windows":
        return Windows(self.features[which], self.starts[which])


def nearest_distances(queries: Windows, references: Windows, width: int) -> Floats:
    """The mean distance to three close references that do not overlap the query; 0 if there is none.

    Many references are cut in two along their principal axis, again and again, so a distance may be too large.
    """
    count = len(references.starts)
    if count <= _LEAF or not len(queries.starts):
        return _search(*queries, *references, width)
    axis = principal_axes(references.features[:: count // 256])[1][:, -1].astype(np.float32)
    places = np.einsum("ij,j->i", references.features, axis)
    order, side = places.argsort(kind="stable"), int(_SIDE * count)
    low = np.einsum("ij,j->i", queries.features, axis) < places[order[count // 2]]
    distances = np.empty(len(low))
    for chosen, kept in ((low, order[:side]), (~low, order[-side:])):
        distances[chosen] = nearest_distances(queries.take(chosen), references.take(np.sort(kept)), width)
    return distances


def principal_axes(features: Features) -> tuple[Floats, Floats]:
    """Variances, ascending, and their axes as columns. `einsum` avoids BLAS, whose last bits vary with its threads."""
    centred = features - features.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(np.einsum("ij,ik->jk", centred, centred) / len(centred))
    return np.maximum(variances, 0.0), axes


@kernel
def _search(queries: Features, starts: Integers, references: Features, places: Integers, width: int) -> Floats:
    """Each lane holds references that are consecutive in time and keeps its closest, so the three tend to lie apart."""
    depth, size, far = (len(references) + _LANES - 1) // _LANES, references.shape[1], np.float32(_FAR)
    lanes, origins = np.empty((depth, size, _LANES), np.float32), np.empty((depth, _LANES), np.int32)
    for at in range(depth * _LANES):
        real = at < len(references)
        origins[at % depth, at // depth] = places[at] if real else 0
        for feature in range(size):
            lanes[at % depth, feature, at // depth] = references[at, feature] if real else 1e15
    distances, best, sums = np.empty(len(queries)), np.empty(_LANES, np.float32), np.empty(_LANES, np.float32)
    for query in range(len(queries)):
        for lane in range(_LANES):
            best[lane] = far
        start, reach = np.int32(starts[query]), np.int32(width)
        for row in range(depth):
            for lane in range(_LANES):
                sums[lane] = far if abs(origins[row, lane] - start) < reach else np.float32(0)
            for first in range(0, size, 8):
                r, q = lanes[row, first:], queries[query, first:]
                a, b, c, d, e, f, g, h = q[0], q[1], q[2], q[3], q[4], q[5], q[6], q[7]
                for i in range(_LANES):
                    half = (r[0, i] - a) ** 2 + (r[1, i] - b) ** 2 + (r[2, i] - c) ** 2 + (r[3, i] - d) ** 2
                    sums[i] += half + (
                        (r[4, i] - e) ** 2 + (r[5, i] - f) ** 2 + (r[6, i] - g) ** 2 + (r[7, i] - h) ** 2
                    )
            for lane in range(_LANES):
                best[lane] = min(best[lane], sums[lane])
        one = two = three = far
        for lane in range(_LANES):
            three, two, one = min(three, max(two, best[lane])), min(two, max(one, best[lane])), min(one, best[lane])
        total, found = 0.0, 0
        for square in (one, two, three):
            if square < far / 2:
                total, found = total + np.sqrt(square), found + 1
        distances[query] = total / max(found, 1)
    return distances
