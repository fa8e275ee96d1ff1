"""Isolation trees as flat arrays, and how they are grown."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.arrays import read_only
from anomaly.detectors.isolation.nodes import NODE, Floats, Nodes, Rows, or_typical, unbuilt_lengths
from anomaly.detectors.isolation.sweep import nearby_float32_edge
from anomaly.detectors.random_bits import as_fraction, as_index, next_bits, stream_start
from anomaly.errors import InputError, SettingError
from anomaly.jit import inlined, kernel
from anomaly.stats.lanes.aligned import CACHE_LINE
from anomaly.stats.lanes.hints import prefetch

_TYPICAL_SAMPLE = 255
_USUAL_NODES = 168  # room for a tree of 256 rows, on average
# A tree's rows are fetched ahead when the matrix is too large to stay in a cache, and its sample is not.
_CACHED_MATRIX_BYTES, _CACHED_SAMPLE_BYTES = 4 << 20, 1 << 18
_ONE = np.uint64(1)


class Trees(NamedTuple):
    """A forest. Tree t is `nodes[starts[t]:starts[t + 1]]`, root first."""

    nodes: Nodes
    starts: NDArray[np.uint32]
    typical: Floats
    """The lower median of each feature, over a sample. It stands in for a missing value."""
    depth: int
    """No leaf lies deeper."""
    usual_length: float
    """The path length that scores 0.5."""

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes + self.starts.nbytes + self.typical.nbytes


def grow_trees(rows: Rows, n_trees: int, max_samples: int, seed: int) -> Trees:
    """Grow each tree on its own sample of `rows` ([n, d], NaN for missing). Meeting an infinity is an error.

    Tree t depends on the seed, t and the rows alone, so a smaller forest is a prefix of a larger one.
    """
    if rows.ndim != 2 or rows.size == 0:
        raise InputError(f"trees need at least one row and one column, got shape {rows.shape}")
    if n_trees < 1 or max_samples < 1:
        raise SettingError(f"n_trees and max_samples must be at least 1, got {n_trees} and {max_samples}")
    rows = read_only(rows)
    sample_size = int(min(max_samples, len(rows)))
    depth = max(sample_size - 1, 1).bit_length()
    lengths = unbuilt_lengths(sample_size)
    typical = _typical_values(rows)
    starts = np.zeros(n_trees + 1, np.uint32)
    nodes = np.empty(n_trees * min(sample_size, _USUAL_NODES) + 2 * sample_size, NODE)
    seed_bits = np.uint64(int(seed) % 2**64)
    grown = 0
    while (grown := _grow(rows, typical, lengths, depth, seed_bits, nodes, starts, grown)) < n_trees:
        nodes.resize(2 * (len(nodes) + sample_size), refcheck=False)
    nodes.resize(int(starts[-1]), refcheck=False)
    return Trees(nodes, starts, typical, depth, float(lengths[-1]))


def _typical_values(rows: Rows) -> Floats:
    """The lower median of each feature over a bounded sample; 0 where the sample has no value."""
    columns = rows.take(_typical_sample(len(rows)), axis=0).T.astype(np.float64, order="C")
    columns.sort()
    present = columns.shape[1] - np.isnan(columns).sum(axis=1)
    medians = columns[np.arange(len(columns)), (present - 1) // 2]
    return np.where(present > 0, medians + 0.0, 0.0)


@lru_cache(maxsize=64)
def _typical_sample(n_rows: int) -> NDArray[np.int64]:
    """One row from each stretch, at an uneven offset: an even stride could lock on to a cycle in the data."""
    count = min(n_rows, _TYPICAL_SAMPLE)
    edges = np.arange(count + 1, dtype=np.int64) * n_rows // count
    return edges[:-1] + edges[:-1] * 40_503 % 65_521 % np.diff(edges)


@inlined
def _draw_sample(
    state: np.uint64, n_rows: int, width: int, taken: NDArray[np.uint8], sample: NDArray[np.uint64]
) -> np.uint64:
    """Floyd's sampling without replacement. Fills `sample` with the offsets of rows in the flat matrix."""
    for i in range(len(sample)):
        last = np.uint64(n_rows - len(sample) + i)
        state, bits = next_bits(state)
        row = as_index(bits, last + _ONE)
        row = last if taken[row] else row
        taken[row] = 1
        sample[i] = row
    for i in range(len(sample)):
        taken[sample[i]] = 0
        sample[i] *= np.uint64(width)
    return state


@inlined
def _prefetch_rows(cells: Rows, sample: NDArray[np.uint64], width: int) -> None:
    for offset in sample:
        for column in range(0, width, CACHE_LINE // cells.itemsize):
            prefetch(cells, np.int64(offset) + column)
        prefetch(cells, np.int64(offset) + width - 1)


@inlined
def _place_cut(low: float, high: float, fraction: float) -> float:
    """The point in [low, high) that lies `fraction` of the way along, give or take 0.4% of the way."""
    half_range = 0.5 * high - 0.5 * low  # high - low could overflow
    cut = low + fraction * half_range + fraction * half_range
    edge = nearby_float32_edge(cut)
    if abs(edge - cut) < half_range / 128 and low <= edge < high:
        return edge
    return cut if cut < high else low


@kernel
def _grow(
    rows: Rows,
    typical: Floats,
    lengths: Floats,
    max_depth: int,
    seed: np.uint64,
    nodes: Nodes,
    starts: NDArray[np.uint32],
    first_tree: int,
) -> int:
    """Grow trees from `first_tree` on, while `nodes` has room. Returns how many there then are."""
    n_rows, width = rows.shape
    cells = rows.reshape(-1)
    sample_size = len(lengths) - 1
    taken = np.zeros(n_rows, np.uint8)
    sample = np.empty(sample_size, np.uint64)
    values = np.empty(sample_size, np.float64)
    features = np.empty(width, np.uint64)
    waiting = np.empty((max_depth, 4), np.uint64)  # right children: node, end, depth, constants

    for tree in range(first_tree, len(starts) - 1):
        node = np.uint64(starts[tree])
        if starts[tree] + 2 * sample_size > len(nodes):
            return tree
        state = _draw_sample(stream_start(seed, tree), n_rows, width, taken, sample)
        if cells.nbytes > _CACHED_MATRIX_BYTES and sample_size * width * cells.itemsize < _CACHED_SAMPLE_BYTES:
            _prefetch_rows(cells, sample, width)
        for i in range(width):
            features[i] = i
        free = node + _ONE
        # The node owns sample[begin:end], on which features[:constants] are known to be constant.
        begin = depth = constants = n_waiting = np.uint64(0)
        end = np.uint64(sample_size)
        while True:
            low = high = 0.0
            feature = np.uint64(0)
            while end - begin > _ONE and depth < np.uint64(max_depth) and constants < np.uint64(width):
                state, bits = next_bits(state)
                drawn = constants + as_index(bits, np.uint64(width) - constants)
                feature = features[drawn]
                low = other_low = np.inf
                high = other_high = -np.inf
                usual = typical[feature]
                for at in range(begin, end):
                    value = or_typical(cells[sample[at] + feature], usual)
                    values[at] = value
                    # Two running extremes take turns, so that no comparison waits for the one before.
                    low, other_low = other_low, low if low < value else value
                    high, other_high = other_high, high if high > value else value
                low, high = min(low, other_low), max(high, other_high)
                if low == -np.inf or high == np.inf:
                    raise InputError("a sampled row holds an infinite value")
                if low < high:
                    break
                features[drawn] = features[constants]
                features[constants] = feature
                constants += _ONE

            if low < high:
                state, bits = next_bits(state)
                cut = _place_cut(low, high, as_fraction(bits))
                middle = begin
                for at in range(begin, end):
                    if depth + _ONE < np.uint64(max_depth):  # leaves need a size, but not their rows
                        sample[at], sample[middle] = sample[middle], sample[at]
                    middle += np.uint64(values[at] <= cut)
                nodes[node]["cut"], nodes[node]["feature"], nodes[node]["left"] = cut, feature, free
                depth += _ONE
                waiting[n_waiting, 0], waiting[n_waiting, 1] = free + _ONE, end
                waiting[n_waiting, 2], waiting[n_waiting, 3] = depth, constants
                n_waiting += _ONE
                node, end = free, middle
                free += np.uint64(2)
            else:
                length = depth + lengths[end - begin]
                nodes[node]["cut"], nodes[node]["feature"], nodes[node]["left"] = length, width, node
                if not n_waiting:
                    break
                n_waiting -= _ONE
                node, begin, end = waiting[n_waiting, 0], end, waiting[n_waiting, 1]
                depth, constants = waiting[n_waiting, 2], waiting[n_waiting, 3]
        starts[tree + 1] = free
    return len(starts) - 1
