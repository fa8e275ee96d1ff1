"""The Euclidean minimum spanning tree, by Boruvka's rounds on a k-d tree."""

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.density.box_tree import DEEPEST, LEAF_SIZE, BoxTree, box_tree, push_children, squared_distances


def edge_lengths(points: Floats) -> Floats:
    """The n - 1 lengths, in no order. Repeated points are joined by edges of length 0."""
    tree, n = box_tree(points), len(points)
    groups, nearest = np.arange(n), np.arange(n)
    node_groups, bounds, squares = np.empty(len(tree.starts), np.int64), np.zeros(n), np.empty(n - 1)
    joined = 0
    while joined < n - 1:
        shortest, ends = np.full(n, np.inf), np.full(n, -1)
        _label_nodes(tree, groups, node_groups)
        _find_shortest_edges(tree, groups, node_groups, nearest, bounds, shortest, ends)
        joined = _join(groups, nearest, shortest, ends, squares, joined)
    return np.sqrt(squares)


@kernel
def _label_nodes(tree: BoxTree, groups: Integers, node_groups: Integers) -> None:
    """The group that holds all of a node's points, or -1."""
    for node in range(len(node_groups) - 1, 0, -1):
        if 2 * node < len(node_groups):
            group = node_groups[2 * node] if node_groups[2 * node] == node_groups[2 * node + 1] else -1
        else:
            group = groups[tree.starts[node]]
            for index in range(tree.starts[node], tree.stops[node]):
                group = group if groups[index] == group else -1
        node_groups[node] = group


@kernel
def _find_shortest_edges(
    tree: BoxTree,
    groups: Integers,
    node_groups: Integers,
    nearest: Integers,
    bounds: Floats,
    shortest: Floats,
    ends: Integers,
) -> None:
    """Each group's shortest way out leads from its point `ends[group]` to the `nearest` of that.

    No point of another group is within `bounds` of a point. That stays true as groups grow, and saves most searches.
    """
    columns, _, starts, stops, low, high = tree
    stack, gaps = np.empty(DEEPEST, np.int64), np.empty(DEEPEST)
    point, squares = np.empty(len(columns)), np.empty(LEAF_SIZE)
    for index, group in enumerate(groups):
        if groups[nearest[index]] != group and bounds[index] < shortest[group]:
            shortest[group], ends[group] = bounds[index], index
    for index, group in enumerate(groups):
        best = shortest[group]
        if bounds[index] >= best:
            continue
        for axis in range(len(point)):
            point[axis] = columns[axis, index]
        stack[0], gaps[0], top, nearest[index] = 1, 0.0, 1, index
        while top:
            top -= 1
            node = stack[top]
            if gaps[top] >= best or node_groups[node] == group:
                continue
            if 2 * node < len(starts):
                top = push_children(low, high, node, point, stack, gaps, top)
                continue
            squared_distances(columns, starts[node], stops[node], point, squares)
            for other in range(starts[node], stops[node]):
                if squares[other - starts[node]] < best and groups[other] != group:
                    best, nearest[index], ends[group] = squares[other - starts[node]], other, index
        bounds[index] = shortest[group] = best


@kernel
def _join(groups: Integers, nearest: Integers, shortest: Floats, ends: Integers, squares: Floats, joined: int) -> int:
    for group, end in enumerate(ends):
        if end >= 0:
            one, other = _root(groups, end), _root(groups, nearest[end])
            if one != other:
                groups[one], squares[joined] = other, shortest[group]
                joined += 1
    for index in range(len(groups)):
        groups[index] = _root(groups, index)
    return joined


@inlined
def _root(groups: Integers, index: int) -> int:
    while groups[index] != index:
        groups[index] = groups[groups[index]]
        index = groups[index]
    return index
