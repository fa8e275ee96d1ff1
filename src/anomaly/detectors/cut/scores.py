"""What cut trees say of a point. Each answer is an exact expectation over where insertion would put it."""

import math
from functools import lru_cache
from threading import get_ident

import numpy as np

from anomaly.detectors.cut.boxes import gap, outside_by_lane
from anomaly.detectors.cut.trees import NONE, Path, Records, box_of
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import CACHE_LINE
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.hints import borrowed, prefetch
from anomaly.stats.lanes.vectors import load, store

DEPTH, DISPLACEMENT, ATTRIBUTION = range(3)
_WALKS = 112  # taken together; the default trees fit, for one row
_AHEAD = 3  # walks, whose boxes are on their way
_TREE, _ROW, _LEAF_LEVEL, _UNFINISHED = range(4)


def scratch(capacity: int) -> tuple[Integers, Path, Floats]:
    """What `score_stream` works in: a table of walks, the node of each at every level, and one walk's gaps."""
    return _scratch_of_thread(get_ident(), capacity)


@lru_cache(8)
def _scratch_of_thread(thread: int, capacity: int) -> tuple[Integers, Path, Floats]:
    return np.empty((4, _WALKS), np.int64), np.empty((capacity, _WALKS), np.int32), np.empty(capacity)


@inlined
def _descend(nodes: Records, stream: Floats, width: int, walks: Integers, count: int, paths: Path) -> None:
    """Take `count` walks from their roots, in paths[0], to their leaves. A missing value follows the heavier child.

    All take a step in turn, with no branch on the side taken, so that their waits for memory overlap.
    """
    capacity, level = nodes.shape[1] // 2, 0
    while count:
        unfinished = 0
        for place in range(count):
            walk = np.uint64(walks[_UNFINISHED, place])
            tree, start = np.uint64(walks[_TREE, walk]), walks[_ROW, walk] * width
            branch = nodes[tree, np.uint64(paths[level, walk])]
            value = stream[np.uint64(start + branch["axis"])]
            goes_right = value > branch["cut"]
            if math.isnan(value):
                goes_right = nodes[tree, branch["right"]]["mass"] > nodes[tree, branch["left"]]["mass"]
            child = branch["children"][np.uint64(goes_right)]
            prefetch(nodes, walks[_TREE, walk] * 2 * capacity + child)
            paths[level + 1, walk], walks[_LEAF_LEVEL, walk] = child, level + 1
            walks[_UNFINISHED, np.uint64(unfinished)] = walk
            unfinished += child < capacity
        count, level = unfinished, level + 1


@inlined
def _fetch_boxes(corners: Floats, capacity: int, size: int, path: Path, depth: int) -> None:
    """Ask for the lower boxes of a path, which are the ones that are needed and seldom in the cache."""
    for level in range(depth // 2, depth + 1):
        low, high = box_of(path[level], capacity, size)
        for index in range(low, high + size, CACHE_LINE // 8):
            prefetch(corners, index)


@inlined
def _measure(corners: Floats, capacity: int, point: Floats, path: Path, depth: int, gaps: Floats) -> int:
    """Fill `gaps` with the distance to each box on the path that does not hold the point; return the first level."""
    level = depth
    while level >= 0:  # upwards: once a box holds the point, so do all above it
        low, high = box_of(path[np.uint64(level)], capacity, len(point))
        distance = gap(corners, low, high, point, 0, len(point))
        if distance == 0:
            break
        gaps[np.uint64(level)], level = distance, level - 1
    return level + 1


@inlined
def _worth(depth: int) -> float:
    """The score of a point that is set apart below `depth` cuts, before scaling."""
    return 1 / (depth + 1)


@inlined
def _worth_of_copy(depth: int, copies: int, total: int) -> float:
    """The same for a point that the tree holds: copies count as the levels that they would fill."""
    return (1 - copies / (2 * total)) / (depth + math.log2(copies + 1))


@inlined
def _depth_score(nodes: Records, path: Path, gaps: Floats, first: int, depth: int) -> float:
    """The expected inverse depth, before scaling."""
    total = nodes[path[0]]["mass"]
    score = _worth_of_copy(depth, nodes[path[depth]]["mass"], total) if first > depth else 0.0
    for level in range(depth, first - 1, -1):
        distance = gaps[np.uint64(level)]
        chance = distance / (distance + nodes[np.uint64(path[np.uint64(level)])]["span"])
        score = chance * _worth(level) + (1 - chance) * score
    return score


@inlined
def _displacement(nodes: Records, path: Path, gaps: Floats, first: int, depth: int) -> float:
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
    nodes: Records,
    corners: Floats,
    point: Floats,
    path: Path,
    gaps: Floats,
    first: int,
    depth: int,
    scale: float,
    out: Floats,
) -> None:
    """Add to `out`, which fills whole vectors, each axis's part of the score: that earned by cuts on it."""
    size, total = len(point), nodes[path[0]]["mass"]
    for axis in range(0, size, LANES):
        reach, parts = scale, load(out, axis, LANES)
        for level in range(first, depth + 1):
            node, distance = path[np.uint64(level)], gaps[np.uint64(level)]
            extent = distance + nodes[np.uint64(node)]["span"]
            low, high = box_of(node, len(nodes) // 2, size)
            lengths = outside_by_lane(corners, low + axis, high + axis, point, axis, size - axis)
            parts = parts + reach * _worth(level) * (lengths / extent)
            reach *= 1 - distance / extent
        store(out, axis, parts)
    if first <= depth:
        return
    # No cut parts a point from its copies. The last one that parted them from the rest takes the credit.
    worth = scale * _worth_of_copy(depth, nodes[path[depth]]["mass"], total)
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
    walks: Integers,
    paths: Path,
    gaps: Floats,
    out: Floats,
) -> None:
    """Add each tree's answer to `out`, for the runs of `size` values that start at the multiples of `width`."""
    nodes, corners, stream = borrowed(nodes), borrowed(corners), borrowed(stream)
    walks, paths, gaps, out = borrowed(walks), borrowed(paths), borrowed(gaps), borrowed(out)
    capacity, next_tree, next_row = nodes.shape[1] // 2, 0, 0
    if heads[0]["root"] == NONE:
        return
    scale = math.log2(nodes[0, heads[0]["root"]]["mass"] + 1)  # to about 1 for a balanced tree; all hold as many
    while next_tree < len(heads):
        count = unfinished = 0
        while count < _WALKS and next_tree < len(heads):  # tree by tree, so that each stays in the cache
            walks[_TREE, count], walks[_ROW, count], walks[_LEAF_LEVEL, count] = next_tree, next_row, 0
            paths[0, count], walks[_UNFINISHED, unfinished] = heads[next_tree]["root"], count
            unfinished += paths[0, count] < capacity
            count, next_row = count + 1, next_row + 1
            if next_row == len(out):
                next_tree, next_row = next_tree + 1, 0
        _descend(nodes, stream, width, walks, unfinished, paths)
        for walk in range(count):
            tree, row, depth = walks[_TREE, walk], walks[_ROW, walk], walks[_LEAF_LEVEL, walk]
            later = walk + _AHEAD  # a corner of under a cache line comes as soon without being asked for
            if size >= LANES and later < count and walks[_TREE, later] != tree:
                _fetch_boxes(corners[walks[_TREE, later]], capacity, size, paths[:, later], walks[_LEAF_LEVEL, later])
            point, path = stream[row * width : row * width + size], paths[:, walk]
            first = _measure(corners[tree], capacity, point, path, depth, gaps)
            if answer == DEPTH:
                out[row, 0] += _depth_score(nodes[tree], path, gaps, first, depth) * scale
            elif answer == DISPLACEMENT:
                out[row, 0] += _displacement(nodes[tree], path, gaps, first, depth)
            else:
                _attribute(nodes[tree], corners[tree], point, path, gaps, first, depth, scale, out[row])
