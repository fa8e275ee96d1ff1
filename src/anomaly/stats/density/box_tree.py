"""A balanced k-d tree in flat arrays. Node 1 is the root, and node k has the children 2k and 2k + 1."""

from typing import NamedTuple

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.selection import select

LEAF_SIZE = 32
DEEPEST = 64


class BoxTree(NamedTuple):
    columns: Floats
    """The points, one row per axis, reordered so that a node holds `starts[node]:stops[node]`."""
    order: Integers
    """Where each point stood before."""
    starts: Integers
    stops: Integers
    low: Floats
    high: Floats
    """With `low`, the corners of each node's box."""


def box_tree(points: Floats) -> BoxTree:
    n, width = points.shape
    nodes = 2 << ((n - 1) // LEAF_SIZE).bit_length()
    ranges, corners = np.zeros((2, nodes), np.int64), np.zeros((2, nodes, width))
    tree = BoxTree(np.array(points.T, order="C"), np.arange(n), *ranges, *corners)
    tree.stops[1] = n
    _split_nodes(tree, np.empty(n))
    return tree


@kernel
def _split_nodes(tree: BoxTree, spare: Floats) -> None:
    """Halve each node across its widest axis."""
    columns, order, starts, stops, low, high = tree
    for node in range(1, len(starts)):
        start, stop, widest = starts[node], stops[node], 0
        for axis in range(len(columns)):
            least, most = np.inf, -np.inf
            for index in range(start, stop):
                least, most = min(least, columns[axis, index]), max(most, columns[axis, index])
            low[node, axis], high[node, axis] = least, most
            if most - least > high[node, widest] - low[node, widest]:
                widest = axis
        if 2 * node >= len(starts):
            continue
        middle = (start + stop) // 2
        starts[2 * node], stops[2 * node], starts[2 * node + 1], stops[2 * node + 1] = start, middle, middle, stop
        for index in range(start, stop):
            spare[index] = columns[widest, index]
        pivot = select(spare[start:stop], middle - start)
        index = start
        while index < stop:  # three ways, so that the values equal to the pivot span the middle
            value, other = columns[widest, index], index
            if value < pivot:
                other, start = start, start + 1
            elif value > pivot:
                other = stop = stop - 1
            order[index], order[other] = order[other], order[index]
            for axis in range(len(columns)):
                columns[axis, index], columns[axis, other] = columns[axis, other], columns[axis, index]
            index += value <= pivot


@inlined
def squared_gap(low: Floats, high: Floats, node: int, point: Floats) -> float:
    """From `point` to the node's box."""
    total = 0.0
    for axis in range(len(point)):
        gap = max(low[node, axis] - point[axis], point[axis] - high[node, axis], 0.0)
        total += gap * gap
    return total


@inlined
def push_children(low: Floats, high: Floats, node: int, point: Floats, stack: Integers, gaps: Floats, top: int) -> int:
    """Stack both children with their squared gaps, the nearer on top. Returns the new height."""
    left, right = squared_gap(low, high, 2 * node, point), squared_gap(low, high, 2 * node + 1, point)
    stack[top], gaps[top] = 2 * node + (left <= right), max(left, right)
    stack[top + 1], gaps[top + 1] = 2 * node + (left > right), min(left, right)
    return top + 2


@inlined
def squared_distances(columns: Floats, start: int, stop: int, point: Floats, squares: Floats) -> None:
    """From `point` to those of one leaf."""
    first, size = np.uint64(start), np.uint64(stop - start)
    for index in range(size):
        squares[index] = 0.0
    for axis in range(len(point)):
        place = point[axis]
        for index in range(size):
            gap = columns[axis, first + index] - place
            squares[index] += gap * gap
