"""Sums of Gaussians where points are crowded, in up to three dimensions and linear time.

exp(-(x - y)^2 / 2) is in proportion to the integral of exp(-(x - g)^2) exp(-(y - g)^2) over g, which a sum over a
coarse grid gives almost exactly. So sources are spread on a grid, and targets gather from it.
"""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.density.box_tree import BoxTree
from anomaly.threads import run_in_slices

MOST_AXES = 3
TOLERANCE = 1e-7
_STEP, _NODES = 0.45, 28
_REACH = _STEP * _NODES
# Per axis, the grid's coarseness costs 2 exp(-pi^2 / (2 step^2)) of each term, and the nodes left out under 1e-17.
_RELATIVE_ERROR, _ERROR_PER_SOURCE = 2e-10, 3e-17
_BELL = np.exp(-((_STEP * np.arange(_NODES)) ** 2))
# By the number of axes: the side of a tile, and the fewest targets that repay its grid.
_TILES = {1: (2000.0, 16), 2: (100.0, 64), 3: (30.0, 256)}


def crowded_sums(sources: BoxTree, targets: Floats, leave_out: bool) -> Floats:
    """For each target the sum over the sources, less its own term if it is one. NaN where TOLERANCE is not assured.

    `targets` has one row per axis. Space is cut into tiles, and each that holds enough targets gets a grid.
    """
    side, fewest = _TILES[len(targets)]
    tiles = np.rint(targets / side)
    order = np.lexsort(tiles)
    edges = np.flatnonzero(np.r_[True, np.diff(tiles.take(order, axis=1)).any(axis=0), True])
    crowded = np.flatnonzero(np.diff(edges) >= fewest)
    sums = np.full(len(order), np.nan)

    def sum_tiles(part: slice) -> None:
        for tile in crowded[part]:
            held = order[edges[tile] : edges[tile + 1]]
            points = targets.take(held, axis=1)
            corner, sides = points.min(axis=1), np.ptp(points, axis=1)
            if sides.max() > 2 * side:  # so far out that rounding merged tiles
                continue
            shape = ((sides + 2 * _REACH) / _STEP).astype(int) + _NODES + 1
            grid = np.zeros((1,) * (MOST_AXES - len(shape)) + tuple(shape))
            _spread(_offsets_near(sources, corner, sides), grid)
            found = _gather(np.ascontiguousarray(points.T - corner), grid)
            error = _RELATIVE_ERROR * found + _ERROR_PER_SOURCE * len(sources.order)
            found -= leave_out
            sums[held] = np.where(error < TOLERANCE * found, found, np.nan)

    run_in_slices(sum_tiles, len(crowded), 4, None)
    return sums


@kernel
def _offsets_near(tree: BoxTree, corner: Floats, sides: Floats) -> Floats:
    """The points within reach of a box, measured from its corner."""
    columns, order, starts, stops, low, high = tree
    offsets, count, stack = np.empty((len(order), len(corner))), 0, [1]
    while stack:
        node, near = stack.pop(), True
        for axis in range(len(corner)):
            near &= high[node, axis] - corner[axis] > -_REACH and low[node, axis] - corner[axis] < sides[axis] + _REACH
        if near and 2 * node < len(starts):
            stack.append(2 * node + 1)
            stack.append(2 * node)
        elif near:
            for index in range(starts[node], stops[node]):
                inside = True
                for axis in range(len(corner)):
                    offsets[count, axis] = columns[axis, index] - corner[axis]
                    inside &= -_REACH < offsets[count, axis] < sides[axis] + _REACH
                count += inside
    return offsets[:count]


@inlined
def _weigh_nodes(offsets: Floats, index: int, firsts: Integers, weights: Floats) -> None:
    """Along each axis, the first node near a point and the weights from there on. Unused axes come first."""
    unused = MOST_AXES - offsets.shape[1]
    for axis in range(unused, MOST_AXES):
        place = (offsets[index, axis - unused] + _REACH) / _STEP
        firsts[axis] = int(place)
        gap = _STEP * (place - firsts[axis] + _NODES // 2 - 1)
        weight, growth = math.exp(-gap * gap), math.exp(2 * gap * _STEP)
        for node in range(_NODES):
            weights[axis, node] = weight * _BELL[node]
            weight *= growth


@kernel
def _spread(offsets: Floats, grid: Floats) -> None:
    firsts, weights = np.zeros(MOST_AXES, np.int64), np.ones((MOST_AXES, _NODES))
    for index in range(len(offsets)):
        _weigh_nodes(offsets, index, firsts, weights)
        first = np.uint64(firsts[2])
        for i in range(min(grid.shape[0], _NODES)):
            for j in range(min(grid.shape[1], _NODES)):
                weight, plane, row = weights[0, i] * weights[1, j], firsts[0] + i, firsts[1] + j
                for k in range(np.uint64(weights.shape[1])):
                    grid[plane, row, first + k] += weight * weights[2, k]


@kernel
def _gather(offsets: Floats, grid: Floats) -> Floats:
    firsts, weights = np.zeros(MOST_AXES, np.int64), np.ones((MOST_AXES, _NODES))
    sums, lanes = np.zeros(len(offsets)), np.zeros(_NODES)
    cell = (_STEP * math.sqrt(2 / math.pi)) ** offsets.shape[1]
    for index in range(len(offsets)):
        _weigh_nodes(offsets, index, firsts, weights)
        first = np.uint64(firsts[2])
        for i in range(min(grid.shape[0], _NODES)):
            for j in range(min(grid.shape[1], _NODES)):
                weight, plane, row = weights[0, i] * weights[1, j], firsts[0] + i, firsts[1] + j
                for k in range(np.uint64(len(lanes))):
                    lanes[k] += weight * grid[plane, row, first + k]
        for node in range(_NODES):
            sums[index] += cell * lanes[node] * weights[2, node]
            lanes[node] = 0.0
    return sums
