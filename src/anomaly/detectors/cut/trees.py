"""One random cut tree in flat arrays: insertion, deletion and growth in bulk.

A tree for `capacity` points has 2 * capacity nodes, the branches first and then the leaves. Its corners are
3 * capacity points end to end: the low and the high corner of each branch's box, then each leaf's point.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.cut.boxes import copy_corner, gap, outside, set_box, set_corner, span
from anomaly.detectors.random_bits import as_fraction, next_bits
from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers

Records: TypeAlias = NDArray[Any]
Path: TypeAlias = NDArray[np.int32]  # nodes, from the root down

NONE = -1
# Values up to `cut` on `axis` go left. A free node holds the next free one in `left`.
NODE = np.dtype(
    {
        "names": ["children", "left", "right", "axis", "mass", "cut", "span"],  # the first overlays the next two
        "formats": ["2i4", "i4", "i4", "i4", "i4", "f8", "f8"],
        "offsets": [0, 0, 4, 8, 12, 16, 24],
    }
)
HEAD = np.dtype([(name, "i8") for name in ("root", "free_branch", "free_leaf", "held", "weakest")])


@inlined
def box_of(node: int, capacity: int, size: int) -> tuple[int, int]:
    """Where a node's low and high corners start."""
    return (node + min(node, capacity)) * size, (node + min(node + 1, capacity)) * size


@inlined
def _child_towards(branch: Any, values: Floats, start: int) -> int:
    child: int = branch["left"] if values[start + branch["axis"]] <= branch["cut"] else branch["right"]
    return child


@inlined
def _draw_cut(corners: Floats, low: int, high: int, point: Floats, distance: float) -> tuple[int, float]:
    """The axis and the cut that lie `distance` along the gaps between a point and a box, laid end to end."""
    chosen, cut = 0, 0.0
    for axis in range(len(point)):
        value = point[axis]
        length = outside(corners[low + axis], corners[high + axis], value)
        if length > 0:
            first, last = min(value, corners[high + axis]), max(value, corners[low + axis])
            # Rounding must not carry the cut onto the far end, where it would part nothing.
            chosen, cut = axis, first + distance if first + distance < last else first
            if distance < length:
                break
            distance -= length
    return chosen, cut


@kernel
def _refit_path(nodes: Records, corners: Floats, path: Path, depth: int, size: int) -> None:
    """Rebuild the boxes of path[:depth] from their children, upwards, until one has not changed."""
    capacity = len(nodes) // 2
    for level in range(depth - 1, -1, -1):
        branch = nodes[path[level]]
        low, high = box_of(path[level], capacity, size)
        left_low, left_high = box_of(branch["left"], capacity, size)
        right_low, right_high = box_of(branch["right"], capacity, size)
        changed = branch["span"] == 0  # a new branch, whose corners are left over from another
        changed |= set_corner(corners, low, left_low, right_low, size, True)
        changed |= set_corner(corners, high, left_high, right_high, size, False)
        if not changed:
            return
        branch["span"] = span(corners, low, high, size)


@inlined
def _replace(head: Any, nodes: Records, path: Path, depth: int, new: int) -> None:
    """Hang `new` where path[depth] hangs."""
    if depth == 0:
        head["root"] = new
    elif nodes[path[depth - 1]]["left"] == path[depth]:
        nodes[path[depth - 1]]["left"] = new
    else:
        nodes[path[depth - 1]]["right"] = new


@kernel
def insert(head: Any, nodes: Records, corners: Floats, point: Floats, state: np.uint64, path: Path) -> int:
    """Add `point` as if the tree had been grown with it, and return its leaf. `path` is scratch space."""
    capacity, size = len(nodes) // 2, len(point)
    node, depth, axis, cut, goes_left = head["root"], 0, 0, 0.0, False
    while node != NONE:
        path[depth] = node
        low, high = box_of(node, capacity, size)
        distance = gap(corners, low, high, point, 0, size)
        if distance > 0:
            state, bits = next_bits(state)
            drawn = as_fraction(bits) * (distance + nodes[node]["span"])
            if drawn < distance or node >= capacity:
                axis, cut = _draw_cut(corners, low, high, point, drawn)
                goes_left = point[axis] <= cut
                break
        nodes[node]["mass"] += 1
        if node >= capacity:
            return int(node)
        node = _child_towards(nodes[node], point, 0)
        depth += 1

    leaf: int = head["free_leaf"]
    head["free_leaf"], nodes[leaf]["mass"] = nodes[leaf]["left"], 1
    start = box_of(leaf, capacity, size)[0]
    for index in range(size):
        corners[start + index] = point[index]
    if node == NONE:
        head["root"] = leaf
        return leaf
    parent = head["free_branch"]
    branch = nodes[parent]
    head["free_branch"] = branch["left"]
    branch["left"] = leaf if goes_left else node
    branch["right"] = node if goes_left else leaf
    branch["axis"], branch["cut"], branch["mass"], branch["span"] = axis, cut, nodes[node]["mass"] + 1, 0.0
    _replace(head, nodes, path, depth, parent)
    path[depth] = parent
    _refit_path(nodes, corners, path, depth + 1, size)
    return leaf


@kernel
def delete(head: Any, nodes: Records, corners: Floats, leaf: int, size: int, path: Path) -> None:
    """Remove one copy of the point at `leaf`."""
    capacity = len(nodes) // 2
    start = box_of(leaf, capacity, size)[0]
    node, depth = head["root"], 0
    while node < capacity:
        path[depth] = node
        nodes[node]["mass"] -= 1
        node = _child_towards(nodes[node], corners, start)
        depth += 1
    nodes[leaf]["mass"] -= 1
    if nodes[leaf]["mass"] > 0:
        return
    nodes[leaf]["left"], head["free_leaf"] = head["free_leaf"], leaf
    if depth == 0:
        head["root"] = NONE
        return
    branch = nodes[path[depth - 1]]
    _replace(head, nodes, path, depth - 1, branch["left"] + branch["right"] - leaf)
    branch["left"], head["free_branch"] = head["free_branch"], path[depth - 1]
    _refit_path(nodes, corners, path, depth - 1, size)


@kernel
def grow(
    head: Any,
    nodes: Records,
    corners: Floats,
    stream: Floats,
    starts: Integers,
    size: int,
    state: np.uint64,
    axes: Integers,
    cuts: Floats,
    samples: Records,
) -> bool:
    """Build an empty tree from the runs of `size` values at `starts`, and note the leaf of each in `samples`.

    Cuts are taken in preorder from `axes` and `cuts`, and drawn when those run out. If one that was given
    parts nothing, the result is False and the tree unusable.
    """
    capacity, count = len(nodes) // 2, len(starts)
    order, box = np.empty(count, np.int64), np.empty(2 * size)
    for index in range(count):
        order[index] = index
    pending, waiting = np.empty((count, 3), np.int64), 0  # a range of `order`, and twice its parent plus its side
    first, last, slot, lowest = 0, count, NONE, box[:size]
    while True:
        set_box(box, stream, starts, order, first, last)
        extent = span(box, 0, size, size)
        if extent > 0:
            node = head["free_branch"]
            head["free_branch"] = nodes[node]["left"]
            if node < len(cuts):
                axis, cut = axes[node], cuts[node]
            else:
                state, bits = next_bits(state)
                axis, cut = _draw_cut(box, size, size, lowest, as_fraction(bits) * extent)
            if not (0 <= axis < size and box[axis] <= cut < box[size + axis]):
                return False
            nodes[node]["axis"], nodes[node]["cut"] = axis, cut
            middle = first
            for index in range(np.uint64(first), np.uint64(last)):
                row = order[index]
                order[index], order[np.uint64(middle)] = order[np.uint64(middle)], row
                middle += stream[np.uint64(starts[np.uint64(row)] + axis)] <= cut
        else:
            node, middle = head["free_leaf"], last
            head["free_leaf"] = nodes[node]["left"]
            for index in range(first, last):
                samples[order[index]]["leaf"] = node
        nodes[node]["mass"], nodes[node]["span"] = last - first, extent
        low, high = box_of(node, capacity, size)
        copy_corner(corners, low, box, 0, size)
        copy_corner(corners, high, box, size, size)
        if slot == NONE:
            head["root"] = node
        elif slot % 2:
            nodes[slot // 2]["right"] = node
        else:
            nodes[slot // 2]["left"] = node
        if middle < last:
            pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = middle, last, 2 * node + 1
            last, slot, waiting = middle, 2 * node, waiting + 1
        elif waiting:
            waiting -= 1
            first, last, slot = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
        else:
            return True


@kernel
def branches_in_preorder(root: int, nodes: Records) -> Integers:
    """The branches, in the order in which `grow` takes their cuts."""
    found, count, pending = np.empty(len(nodes) // 2, np.int64), 0, [np.int64(root)]
    while pending:
        node = pending.pop()
        if 0 <= node < len(found):
            found[count], count = node, count + 1
            pending.append(np.int64(nodes[node]["right"]))
            pending.append(np.int64(nodes[node]["left"]))
    return found[:count]
