"""Scores rows on the CPU: one row, or a few, by walking the trees, and many by a sweep where that is faster."""

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.isolation.nodes import Floats, Nodes, Rows, as_score
from anomaly.detectors.isolation.sweep import sweep_pays, sweep_rows
from anomaly.detectors.isolation.trees import Trees
from anomaly.detectors.isolation.walk import pad, step
from anomaly.errors import InputError, SettingError
from anomaly.jit import inlined, kernel
from anomaly.stats.lanes.hints import prefetch
from anomaly.threads import run_in_slices

_BLOCK_ROWS = 64
_BLOCK_TREES, _COLD_BLOCK_TREES = 64, 512
_WALKS_PER_THREAD = 200_000  # fewer take less time than starting the thread


def score_on_cpu(trees: Trees, rows: Rows, threads: int | None) -> tuple[Floats, bool]:
    """And whether the rows were seen to have no infinity. A sweep sees that on its way."""
    nodes, starts, typical, depth, usual_length = trees
    scores, finite = np.empty(len(rows)), list[bool]()

    def score(part: slice) -> None:
        if sweep_pays(part.stop - part.start, starts, depth):
            finite.append(sweep_rows(nodes, starts, typical, usual_length, rows[part], scores[part]))
        else:
            _walk_rows(nodes, starts[:-1], typical, depth, usual_length, rows[part], scores[part])
            finite.append(False)

    run_in_slices(score, len(rows), _WALKS_PER_THREAD // trees.n_trees, threads)
    return scores, all(finite)


def score_row(trees: Trees, row: Floats, counts: NDArray[np.int64]) -> Floats:
    """The scores of one row ([d]) by the first `counts[i]` trees, for ascending `counts`, in one pass."""
    scores = np.empty(len(counts))
    walk_row(*trees, row, counts, scores)
    return scores


@inlined
def _total_length(nodes: Nodes, roots: NDArray[np.uint32], depth: int, padded_row: Floats, cold: bool) -> float:
    """A block of trees goes down a level at a time, so that their cache misses overlap.

    For `cold` trees, as when models take turns, the block is larger and each node is asked for a level ahead.
    That is five times as fast from memory, and a quarter slower from the cache.
    """
    block = _COLD_BLOCK_TREES if cold else _BLOCK_TREES
    at = np.empty(block, np.uint64)
    total = 0.0
    for first in range(0, len(roots), block):
        lanes = min(len(roots) - first, block)
        for lane in range(lanes):
            at[lane] = node = np.uint64(roots[np.uint64(first + lane)])
            if cold:
                prefetch(nodes, np.int64(node))
        for _ in range(depth):
            for lane in range(lanes):
                at[lane] = node = step(nodes, at[lane], padded_row)
                if cold:
                    prefetch(nodes, np.int64(node))
        for lane in range(lanes):
            total += nodes[at[lane]]["cut"]
    return total


@kernel
def walk_row(
    nodes: Nodes,
    starts: NDArray[np.uint32],
    typical: Floats,
    depth: int,
    usual_length: float,
    row: Floats,
    counts: NDArray[np.int64],
    scores: Floats,
) -> None:
    if len(row) != len(typical):
        raise InputError("the row does not have one value for each feature of the trees")
    padded_row = np.empty(len(row) + 1, np.float64)
    pad(row, typical, padded_row)
    done = 0
    total = 0.0
    for i, count in enumerate(counts):
        if not max(done, 1) <= count < len(starts):
            raise SettingError("counts must ascend, from 1 to the number of trees")
        total += _total_length(nodes, starts[done:count], depth, padded_row, True)
        scores[i] = as_score(total, count, usual_length)
        done = count


@kernel
def try_row(
    nodes: Nodes, starts: NDArray[np.uint32], typical: Floats, depth: int, usual_length: float, row: Rows
) -> float:
    """`try_row(*trees, row)` is the score by all trees, or NaN if the row has the wrong width or an infinity.

    For one row, calls cost more than the walk, so this checks and scores in a single one.
    """
    if len(row) != len(typical):
        return np.nan
    for value in row:
        if abs(value) == np.inf:
            return np.nan
    padded_row = np.empty(len(row) + 1, np.float64)
    pad(row, typical, padded_row)
    return as_score(_total_length(nodes, starts[:-1], depth, padded_row, False), len(starts) - 1, usual_length)


@kernel
def _walk_rows(
    nodes: Nodes,
    roots: NDArray[np.uint32],
    typical: Floats,
    depth: int,
    usual_length: float,
    rows: Rows,
    scores: Floats,
) -> None:
    """Walks a block of rows down each tree a level at a time."""
    block = np.empty((_BLOCK_ROWS, len(typical) + 1), np.float64)
    at = np.empty(_BLOCK_ROWS, np.uint64)
    totals = np.empty(_BLOCK_ROWS, np.float64)
    for first in range(0, len(rows), _BLOCK_ROWS):
        lanes = min(len(rows) - first, _BLOCK_ROWS)
        for lane in range(lanes):
            pad(rows[first + lane], typical, block[lane])
            totals[lane] = 0.0
        for root in roots:
            for lane in range(lanes):
                at[lane] = step(nodes, np.uint64(root), block[lane])
            for _ in range(depth - 1):
                for lane in range(lanes):
                    at[lane] = step(nodes, at[lane], block[lane])
            for lane in range(lanes):
                totals[lane] += nodes[at[lane]]["cut"]
        for lane in range(lanes):
            scores[first + lane] = as_score(totals[lane], len(roots), usual_length)
