"""Scores many rows by applying every split of a tree to a whole block of them at once.

That is several times the comparisons of a walk, but all are vector operations, with no lookup by row.

Each leaf has a key: its rank from the left in the high bits, its path length in the low bits. A node has the
key of its leftmost leaf, and a row that of the node it has reached, which only a right turn changes. Counted
from the key of the split at hand, the rows at that split hold 0, and all others more than any of its leaves
(those to its left wrap around). So a right turn is an unsigned maximum, which moves no other row.

A cut on a float32 edge, the last float64 that rounds to some float32, gives the same answer after both sides
are rounded. Trees with only such cuts are swept in float32, twice as many rows to an instruction.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.isolation.keys import LANES, add_masked, all_equal, has_wide_registers, plus, raised_where_above
from anomaly.detectors.isolation.nodes import LENGTH_UNIT, Floats, Nodes, Rows, as_score, or_typical
from anomaly.jit import inlined, kernel
from anomaly.stats.lanes.aligned import CACHE_LINE, aligned_zeros
from anomaly.stats.lanes.code import LANES as _TILE
from anomaly.stats.lanes.hints import prefetch
from anomaly.stats.lanes.tables import transpose

# `turn` is what a right turn adds to a key. `shift` counts keys from the next split, or at the last from 0.
_SPLIT = np.dtype([("cut", "f8"), ("narrow_cut", "f4"), ("column", "u4"), ("turn", "u4"), ("shift", "u4")], align=True)
_LENGTH_BITS = 24
_LENGTH_MASK = (1 << _LENGTH_BITS) - 1
_MOST_NODES = 2 << (32 - _LENGTH_BITS)  # so that ranks fit in a key
_DEEPEST = 20  # so that path lengths do
_FEWEST_ROWS = 384  # repay the listing of the splits
_WIDE_REGISTERS = has_wide_registers()


def sweep_pays(n_rows: int, starts: NDArray[np.uint32], depth: int) -> bool:
    """Whether these trees can be swept, and faster than they are walked. Both give the same bits."""
    return (
        _WIDE_REGISTERS and n_rows >= _FEWEST_ROWS and depth <= _DEEPEST and bool(np.diff(starts).max() < _MOST_NODES)
    )


@inlined
def nearby_float32_edge(cut: float) -> float:
    """A float32 edge within two float32 steps of `cut`, if `cut` is in the range of float32."""
    bits = np.float64(cut).view(np.int64)
    # Half way between two float32s. A tie rounds to the even one, so the lower is made even.
    return float(np.int64(bits >> 30 << 30 | np.int64(bits < 0) << 29 | 1 << 28).view(np.float64))


@inlined
def _list_splits(
    nodes: Nodes, starts: NDArray[np.uint32]
) -> tuple[NDArray[np.void], NDArray[np.uint64], NDArray[np.bool_]]:
    """The splits, parents first; where each tree's splits end; and which trees can use float32."""
    n_nodes = np.int64(starts[-1])
    keys = np.empty(n_nodes, np.int64)
    leaves = np.empty(n_nodes, np.int64)
    for at in range(n_nodes - 1, -1, -1):
        left = nodes[at]["left"]
        keys[at] = np.int64(nodes[at]["cut"] / LENGTH_UNIT) if left == at else keys[left]
        leaves[at] = 1 if left == at else leaves[left] + leaves[left + 1]

    splits = np.empty(n_nodes // 2, _SPLIT)
    ends = np.empty(len(starts) - 1, np.uint64)
    narrow = np.empty(len(ends), np.bool_)
    n_splits = 0
    for tree in range(len(ends)):
        narrow[tree] = True
        for at in range(starts[tree], starts[tree + 1]):
            left = nodes[at]["left"]
            if left == at:
                continue
            keys[left] = keys[at]
            keys[left + 1] += ((keys[at] >> _LENGTH_BITS) + leaves[left]) << _LENGTH_BITS
            split, cut = splits[n_splits], nodes[at]["cut"]
            narrow[tree] &= np.float32(cut) < np.float32(np.nextafter(cut, np.inf))
            split["cut"], split["narrow_cut"], split["column"] = cut, cut, nodes[at]["feature"] * LANES
            split["turn"], split["shift"] = keys[left + 1] - keys[at], keys[at]
            if at > starts[tree]:
                splits[n_splits - 1]["shift"] -= keys[at]
            n_splits += 1
        ends[tree] = n_splits
    return splits, ends, narrow


@inlined
def _apply(split: np.void, keys: Any, block: Rows, cut: float) -> Any:
    turned = raised_where_above(keys, split["turn"], block, split["column"], cut)
    return plus(turned, split["shift"])


@inlined
def _fill_block(cells: Rows, first: int, typicals: Floats, staged: Floats, block: Floats) -> bool:
    """With a run of lanes for each feature, from the rows that start at the cell `first`. False if any is infinite."""
    width, finite = len(typicals) // _TILE, True
    for lane in range(0, LANES, _TILE):
        start = first + lane * width
        for cell in range(min(len(typicals), len(cells) - start)):
            staged[cell] = value = or_typical(cells[np.uint64(start + cell)], typicals[cell])
            finite &= abs(value) != np.inf
        for feature in range(0, width, _TILE):
            transpose(staged, feature, width, block, feature * LANES + lane, LANES)
    return finite


@kernel
def sweep_rows(
    nodes: Nodes, starts: NDArray[np.uint32], typical: Floats, usual_length: float, rows: Rows, scores: Floats
) -> bool:
    """Fill `scores` with the scores of `rows` by the trees that `starts` bounds. False if any value is infinite."""
    splits, ends, narrow = _list_splits(nodes, starts)
    width, cells, finite = len(typical), rows.reshape(-1), True
    wide_block = aligned_zeros((width + _TILE) * LANES, np.float64)
    narrow_block = aligned_zeros(width * LANES, np.float32)
    staged, typicals = aligned_zeros((width + 1) * _TILE, np.float64), np.empty(width * _TILE)
    for cell in range(len(typicals)):
        typicals[cell] = typical[cell % width]
    totals, line = np.empty(LANES, np.int64), CACHE_LINE // rows.itemsize
    lines_a_tree = width * LANES // line // len(ends) + 1
    for first in range(0, len(rows), LANES):
        finite &= _fill_block(cells, first * width, typicals, staged, wide_block)
        for lane in range(LANES):
            totals[lane] = 0
        for cell in range(len(narrow_block)):
            narrow_block[cell] = wide_block[cell]
        begin = np.uint64(0)
        for tree in range(len(ends)):
            for ahead in range(tree * lines_a_tree, (tree + 1) * lines_a_tree):  # the next block, while this is worked
                prefetch(cells, (first + LANES) * width + ahead * line)
            end = ends[tree]
            keys = all_equal(0 if begin < end else np.int64(nodes[starts[tree]]["cut"] / LENGTH_UNIT))
            if narrow[tree]:
                for at in range(begin, end):
                    keys = _apply(splits[at], keys, narrow_block, splits[at]["narrow_cut"])
            else:
                for at in range(begin, end):
                    keys = _apply(splits[at], keys, wide_block, splits[at]["cut"])
            add_masked(totals, keys, _LENGTH_MASK)
            begin = end
        for lane in range(min(len(rows) - first, LANES)):
            scores[first + lane] = as_score(totals[lane] * LENGTH_UNIT, len(ends), usual_length)
    return finite
