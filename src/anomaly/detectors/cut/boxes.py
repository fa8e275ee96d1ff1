"""Arithmetic on the boxes of a cut tree. A coordinate that is NaN on either side counts for nothing."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic

from anomaly.jit import inlined
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.code import LANES, address, chosen
from anomaly.stats.lanes.folds import sum_of
from anomaly.stats.lanes.runs import load_until, zeros
from anomaly.stats.lanes.vectors import Vector, greater, lesser, load, store


def _block(context: Any, builder: Any, signature: Any, arguments: Any, array: int, start: int, block: Any) -> Any:
    """The address of a block of columns. `array` and `start` are positions among the arguments."""
    offset = builder.add(arguments[start], builder.mul(block, block.type(LANES), flags=["nsw"]), flags=["nsw"])
    return address(context, builder, signature.args[array], arguments[array], offset)


@intrinsic  # type: ignore[untyped-decorator]
def _set_blocks(_: Any, corners: Any, target: Any, left: Any, right: Any, blocks: Any, lower: Any) -> Any:
    """`set_corner` over whole blocks of columns."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        changed = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(ir.IntType(1), LANES), None))
        with cgutils.for_range(builder, arguments[4]) as loop:
            places = [_block(context, builder, signature, arguments, 0, start, loop.index) for start in (1, 2, 3)]
            old, left, right = (builder.load(place, align=8) for place in places)
            least, most = (chosen(sign, builder, left, right) for sign in "<>")
            new = builder.select(arguments[5], least, most)
            builder.store(new, places[0], align=8)
            builder.store(builder.or_(builder.load(changed), builder.fcmp_ordered("!=", new, old)), changed)
        return cgutils.is_true(builder, builder.bitcast(builder.load(changed), ir.IntType(LANES)))

    return numba.boolean(corners, numba.int64, numba.int64, numba.int64, numba.int64, numba.boolean), build


@inlined
def set_corner(corners: Floats, target: int, left: int, right: int, size: int, lower: bool) -> bool:
    """Set the corner at `target` to the lower, or else the higher, of two on each axis. True if it moved."""
    changed: bool = _set_blocks(corners, target, left, right, size // LANES, lower)
    for axis in range(size - size % LANES, size):
        one, other = corners[left + axis], corners[right + axis]
        new = min(one, other) if lower else max(one, other)
        changed |= new != corners[target + axis]
        corners[target + axis] = new
    return changed


@inlined
def set_box(box: Floats, stream: Floats, starts: Integers, order: Integers, first: int, last: int) -> None:
    """Set both corners about the points that start at `starts[order[first:last]]`."""
    size, one = len(box) // 2, starts[np.uint64(order[np.uint64(first)])]
    for axis in range(0, size - LANES + 1, LANES):
        lows = highs = load(stream, one + axis, LANES)
        for index in range(first + 1, last):
            values = load(stream, starts[np.uint64(order[np.uint64(index)])] + axis, LANES)
            lows, highs = lesser(values, lows), greater(values, highs)
        store(box, axis, lows)
        store(box, size + axis, highs)
    for axis in range(size - size % LANES, size):
        low = high = stream[one + axis]
        for index in range(first + 1, last):
            value = stream[np.uint64(starts[np.uint64(order[np.uint64(index)])] + axis)]
            low, high = min(low, value), max(high, value)
        box[axis], box[size + axis] = low, high


@inlined
def copy_corner(corners: Floats, target: int, values: Floats, start: int, size: int) -> None:
    for axis in range(0, size - LANES + 1, LANES):
        store(corners, target + axis, load(values, start + axis, LANES))
    for axis in range(size - size % LANES, size):
        corners[target + axis] = values[start + axis]


@inlined
def outside(low: float, high: float, value: float) -> float:
    """How far `value` lies from [low, high]."""
    distance = max(low - value, value - high)
    return distance if distance > 0 else 0.0


@inlined
def outside_by_lane(corners: Floats, low: int, high: int, values: Floats, start: int, left: int) -> Vector:
    """`outside` for a block of axes, of which `left` remain."""
    point = load_until(values, start, start + left)
    below, above = load_until(corners, low, low + left) - point, point - load_until(corners, high, high + left)
    return greater(greater(below, above), 0.0)


@inlined
def gap(corners: Floats, low: int, high: int, values: Floats, start: int, size: int) -> float:
    """The city-block distance from the point at `values[start]` to the box at `corners[low]` and `corners[high]`."""
    sums = zeros()  # the order of additions is fixed, so any processor gives this sum
    for axis in range(0, size, LANES):
        sums = sums + outside_by_lane(corners, low + axis, high + axis, values, start + axis, size - axis)
    distance: float = sum_of(sums)
    return distance


@inlined
def span(corners: Floats, low: int, high: int, size: int) -> float:
    """The sum of a box's sides, which is the distance between its corners."""
    return gap(corners, high, high, corners, low, size)
