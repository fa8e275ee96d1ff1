"""What cut trees say of a point. Each answer is an exact expectation over where insertion would put it."""

import math

import numpy as np

from anomaly.detectors.cut_boxes import gap, outside
from anomaly.detectors.cut_trees import NONE, Records, box_of
from anomaly.detectors.cut_views import borrowed
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers

DEPTH, DISPLACEMENT, ATTRIBUTION = range(3)


@inlined
def trace(root: int, nodes: Records, corners: Floats, point: Floats, path: Integers, gaps: Floats) -> tuple[int, int]:
    """Fill `path` down to the point's leaf, and `gaps` with its distance to the boxes that do not hold it.

    Returns the levels of the first such box and of the leaf. A missing value follows the heavier child.
    """
    capacity, size = len(nodes) // 2, len(point)
    node, depth = root, 0
    while node < capacity:
        branch = nodes[np.uint64(node)]
        path[np.uint64(depth)], depth = node, depth + 1
        left, right, value = branch["left"], branch["right"], point[np.uint64(branch["axis"])]
        node = right + (left - right) * (value <= branch["cut"])
        if math.isnan(value) and nodes[left]["mass"] >= nodes[right]["mass"]:
            node = left
    path[depth] = node
    level = depth
    while level >= 0:  # upwards: once a box holds the point, so do all above it
        low, high = box_of(path[np.uint64(level)], capacity, size)
        distance = gap(corners, low, high, point, 0, size)
        if distance == 0:
            break
        gaps[np.uint64(level)], level = distance, level - 1
    return level + 1, depth


@inlined
def _worth(depth: int) -> float:
    """The score of a point that is set apart below `depth` cuts, before scaling."""
    return 1 / (depth + 1)


@inlined
def _worth_of_copy(depth: int, copies: int, total: int) -> float:
    """The same for a point that the tree holds: copies count as the levels that they would fill."""
    return (1 - copies / (2 * total)) / (depth + math.log2(copies + 1))


@inlined
def depth_score(nodes: Records, path: Integers, gaps: Floats, first: int, depth: int) -> float:
    """The expected inverse depth, scaled to about 1 for the depth of a balanced tree."""
    total = nodes[path[0]]["mass"]
    score = _worth_of_copy(depth, nodes[path[depth]]["mass"], total) if first > depth else 0.0
    for level in range(depth, first - 1, -1):
        distance = gaps[np.uint64(level)]
        chance = distance / (distance + nodes[np.uint64(path[np.uint64(level)])]["span"])
        score = chance * _worth(level) + (1 - chance) * score
    return score * math.log2(total + 1)


@inlined
def _displacement(nodes: Records, path: Integers, gaps: Floats, first: int, depth: int) -> float:
    """The expectation of the largest ratio, over the point's ancestors, of a sibling's mass to their own."""
    score, reach, largest = 0.0, 1.0, 0.0
    for level in range(depth + 1):
        node = nodes[path[level]]
        if level > 0:
            largest = max(largest, (nodes[path[level - 1]]["mass"] - node["mass"]) / (node["mass"] + 1))
        if level >= first:
            chance = gaps[level] / (gaps[level] + node["span"])
            score += reach * chance * max(largest, node["mass"])
            reach *= 1 - chance
    return score + reach * largest


@kernel
def _attribute(
    nodes: Records, corners: Floats, point: Floats, path: Integers, gaps: Floats, first: int, depth: int, out: Floats
) -> None:
    """Add to `out` each axis's part of `depth_score`: the part earned by cuts on that axis."""
    size, total = len(point), nodes[path[0]]["mass"]
    reach = math.log2(total + 1)
    for level in range(first, depth + 1):
        extent = gaps[level] + nodes[path[level]]["span"]
        low, high = box_of(path[level], len(nodes) // 2, size)
        worth = reach * _worth(level)
        for axis in range(size):
            length = outside(corners[np.uint64(low + axis)], corners[np.uint64(high + axis)], point[axis])
            out[axis] += worth * (length / extent)
        reach *= 1 - gaps[level] / extent
    if first <= depth:
        return
    # No cut parts a point from its copies. The last one that parted them from the rest takes the credit.
    worth = reach * _worth_of_copy(depth, nodes[path[depth]]["mass"], total)
    for level in range(depth - 1, -1, -1):
        if not math.isnan(point[nodes[path[level]]["axis"]]):
            out[nodes[path[level]]["axis"]] += worth
            return
    for axis in range(size):
        out[axis] += worth / size


@kernel
def score_stream(
    heads: Records,
    nodes: Records,
    corners: Floats,
    stream: Floats,
    width: int,
    size: int,
    answer: int,
    path: Integers,
    gaps: Floats,
    out: Floats,
) -> None:
    """Add each tree's answer to `out`, for the runs of `size` values that start at the multiples of `width`."""
    nodes, corners, stream = borrowed(nodes), borrowed(corners), borrowed(stream)
    path, gaps, out = borrowed(path), borrowed(gaps), borrowed(out)
    for tree in range(len(heads)):  # tree by tree, so that each stays in the cache
        root, own_nodes, own_corners = heads[tree]["root"], nodes[tree], corners[tree]
        for row in range(0 if root == NONE else len(out)):
            point = stream[row * width : row * width + size]
            first, depth = trace(root, own_nodes, own_corners, point, path, gaps)
            if answer == DEPTH:
                out[row, 0] += depth_score(own_nodes, path, gaps, first, depth)
            elif answer == DISPLACEMENT:
                out[row, 0] += _displacement(own_nodes, path, gaps, first, depth)
            else:
                _attribute(own_nodes, own_corners, point, path, gaps, first, depth, out[row])
