"""Logarithms of sums of exp(-distance^2 / 2), each within 1e-7, however far a point lies from the rest."""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.density.box_tree import DEEPEST, LEAF_SIZE, BoxTree, box_tree, push_children
from anomaly.stats.density.gauss_grid import MOST_AXES, crowded_sums
from anomaly.stats.density.gauss_pairs import pair_sums
from anomaly.stats.lanes.powers import lane_exp
from anomaly.stats.lanes.vectors import lane, lesser, load, store
from anomaly.threads import run_in_slices

_NEGLECTED = 1e-9
# Up to so many sources, summing every pair beats a grid, by the number of axes; and with more axes, a tree.
_FEW_FOR_GRID, _FEW_FOR_TREE = {1: 2000, 2: 8000, 3: 30_000}, 4000
# A trial walk of a few targets shows what the tree would cost: each node about as much as this many pairs.
_TRIED, _PAIRS_FOR_A_NODE = 32, 200


def log_sums(sources: Floats, targets: Floats | None = None) -> Floats:
    """For each target, over all sources. Without targets, for each source over the others."""
    few = len(sources) <= _FEW_FOR_GRID.get(sources.shape[1], _FEW_FOR_TREE)
    logs = np.log(pair_sums(sources, targets)) if few else np.full(len(sources if targets is None else targets), np.nan)
    if not np.isnan(logs).any():
        return logs
    tree, leave_out = box_tree(sources), targets is None
    columns, order = (tree.columns, tree.order) if targets is None else (np.array(targets.T, order="C"), slice(None))
    padded = tree._replace(columns=np.pad(tree.columns, ((0, 0), (0, LEAF_SIZE))))
    ordered = logs[order]
    if not few and len(columns) <= MOST_AXES:
        ordered = np.log(crowded_sums(tree, columns, leave_out))
    elif not few:
        tried = np.arange(0, len(logs), len(logs) // _TRIED + 1)
        if _sum_nearby(padded, columns, tried, leave_out, ordered) * _PAIRS_FOR_A_NODE > len(tried) * len(sources):
            ordered = np.log(pair_sums(sources, targets))[order]
    left = np.flatnonzero(np.isnan(ordered))

    def walk(part: slice) -> None:
        _sum_nearby(padded, columns, left[part], leave_out, ordered)

    run_in_slices(walk, len(left), 500, None)
    logs[order] = ordered
    return logs


@kernel
def _sum_nearby(tree: BoxTree, targets: Floats, chosen: Integers, leave_out: bool, logs: Floats) -> int:
    """Terms are kept relative to the largest so far. Those skipped come to under _NEGLECTED of it in all.

    Returns how many nodes were met.
    """
    columns, order, starts, stops, low, high = tree
    stack, gaps = np.empty(DEEPEST, np.int64), np.empty(DEEPEST)
    point, squares = np.empty(len(columns)), np.empty(LEAF_SIZE)
    # Windows on this are infinite past the end of a leaf, or in one lane.
    barred = np.zeros(4 * LEAF_SIZE)
    barred[LEAF_SIZE : 2 * LEAF_SIZE] = barred[3 * LEAF_SIZE] = np.inf
    reach, met = 2 * math.log(len(order) / _NEGLECTED), 0
    for index in chosen:
        for axis in range(len(point)):
            point[axis] = targets[axis, index]
        own, least, total = index if leave_out else -1, np.inf, 0.0
        stack[0], gaps[0], top = 1, 0.0, 1
        while top:
            top, met = top - 1, met + 1
            node = stack[top]
            if gaps[top] - least > reach:
                continue
            start, stop, repeats, alike = starts[node], stops[node], 1, True
            for axis in range(len(point)):
                if low[node, axis] < high[node, axis]:
                    alike = False
                    break
            if alike:
                stop, repeats = start + 1, stop - start - (start <= own < stop)
            elif 2 * node < len(starts):
                top = push_children(low, high, node, point, stack, gaps, top)
                continue
            sums = load(barred, LEAF_SIZE - (stop - start), LEAF_SIZE)
            if start <= own < stop and not alike:
                sums = sums + load(barred, 3 * LEAF_SIZE - (own - start), LEAF_SIZE)
            for axis in range(len(point)):
                offsets = load(columns, axis * columns.shape[1] + start, LEAF_SIZE) - point[axis]
                sums = sums + offsets * offsets
            store(squares, 0, sums)
            nearest = _least(squares)
            if nearest - least > reach or nearest == np.inf:
                continue
            if nearest < least:
                total, least = total * math.exp((nearest - least) / 2), nearest
            for other in range(LEAF_SIZE):
                excess = squares[other] - least
                squares[other] = lane_exp(-min(excess, reach) / 2, True) * (excess <= reach)
            total += repeats * _sum(squares)
        logs[index] = math.log(total) - least / 2
    return met


@inlined
def _least(leaf: Floats) -> float:
    lanes = load(leaf, 0, 4)
    for start in range(4, LEAF_SIZE, 4):
        lanes = lesser(lanes, load(leaf, start, 4))
    return float(min(min(lane(lanes, 0), lane(lanes, 1)), min(lane(lanes, 2), lane(lanes, 3))))


@inlined
def _sum(leaf: Floats) -> float:
    lanes = load(leaf, 0, 4)
    for start in range(4, LEAF_SIZE, 4):
        lanes = lanes + load(leaf, start, 4)
    return float((lane(lanes, 0) + lane(lanes, 1)) + (lane(lanes, 2) + lane(lanes, 3)))
