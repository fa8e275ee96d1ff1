"""Logarithms of sums of exp(-distance^2 / 2) in single precision, each within 5e-6 x (2 + its row's square)."""

import math
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic
from numpy.typing import NDArray

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.aligned import aligned_zeros
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.vectors import Vector, filled, fused, greater, lane, lesser, load, store
from anomaly.threads import run_in_slices

_BLOCK, _PAIRS_FOR_A_THREAD = 64, 1 << 22
# Squared distances come from dot products, which lose digits far from the origin.
_MOST_SQUARE, _FARTHEST, _NO_TERM = 2048.0, 1e15, -1e38
# Adding this rounds to a whole number, and leaves in the last bits the exponent of that power of 2.
_ROUNDER, _MANTISSA_BITS = 1.5 * 2**23 + 127, 23
# 2^x for x within a half of 0, to a relative 4e-6: the polynomial through Chebyshev's nodes, from x^4 down.
_SERIES = (0.0096663685, 0.055921976, 0.24022349, 0.69312105, 1.0)

Singles = NDArray[np.float32]


def rough_log_sums(columns: Floats, whitening: Floats, sources: Integers) -> Floats:
    """For each row of `whitening @ columns`, over the rows `sources` but itself. `whitening` is lower triangular.

    Equal rows tie, and one too far out gets NaN.
    """
    logs, single = np.empty(columns.shape[1]), whitening.astype(np.float32, order="C")
    points, tops = _points(columns, np.ascontiguousarray(whitening), sources)

    def add(part: slice) -> None:
        _add_terms(columns, single, part.start, part.stop, tops, points, logs)

    run_in_slices(add, len(logs), _PAIRS_FOR_A_THREAD // len(sources), None)
    return logs


@kernel
def _points(columns: Floats, whitening: Floats, sources: Integers) -> tuple[Singles, Singles]:
    """By source and axis, in units that make a term a power of 2; one more axis holds minus half the square.

    And each row's first `top`, for `_add_terms`.
    """
    compile_small()
    width, padded = len(columns), -(-len(sources) // _BLOCK) * _BLOCK
    points, tops = np.zeros((padded, width + 1), np.float32), np.full(columns.shape[1], np.inf, np.float32)
    block = aligned_zeros((width + 1) * _BLOCK, np.float64)
    for first in range(0, padded, _BLOCK):
        rows, squares = min(_BLOCK, len(sources) - first), filled(load(block, 0, _BLOCK), 0.0)
        for axis in range(width):
            for row in range(rows):
                block[axis * _BLOCK + row] = columns[axis, np.uint64(sources[first + row])]
            places = filled(squares, 0.0)
            for other in range(axis + 1):
                places = fused(load(block, other * _BLOCK, _BLOCK), whitening[axis, other], places)
            places = greater(lesser(places, _FARTHEST), -_FARTHEST)
            squares = fused(places, places, squares)
            store(block, width * _BLOCK, places / math.log(2))
            for row in range(rows):
                points[first + row, axis] = block[width * _BLOCK + row]
        store(block, width * _BLOCK, squares / (-2 * math.log(2)))
        for row in range(_BLOCK):
            points[first + row, width] = block[width * _BLOCK + row] if row < rows else _NO_TERM
    for source in sources:
        tops[source] = _NO_TERM
    return points, tops


@kernel
def _add_terms(
    columns: Floats, whitening: Singles, start: int, stop: int, tops: Singles, points: Singles, logs: Floats
) -> None:
    """A block of rows at a time, one in each lane. Terms are kept relative to the largest so far.

    A source's own term is its largest. That one is held back in `top`, which for any other row starts infinite.
    """
    width = len(columns)
    block, powers = aligned_zeros((width + 1) * _BLOCK, np.float32), aligned_zeros(_BLOCK * _BLOCK, np.float32)
    for first in range(start, stop, _BLOCK):
        rows = min(_BLOCK, stop - first)
        for row in range(rows):
            block[width * _BLOCK + row] = tops[first + row]
        for axis in range(width):
            given, lanes = columns[axis, first : first + rows], block[axis * _BLOCK :]
            for row in range(rows):
                lanes[row] = given[row]
        top = load(block, width * _BLOCK, _BLOCK)
        total, squares, most = filled(top, 0.0), filled(top, 0.0), filled(top, _NO_TERM)
        for axis in range(width - 1, -1, -1):
            places = filled(top, 0.0)
            for other in range(axis + 1):
                places = fused(load(block, other * _BLOCK, _BLOCK), whitening[axis, other], places)
            store(block, axis * _BLOCK, places)
            squares = fused(places, places, squares)
        for tile in range(0, len(points), _BLOCK):
            before = most
            for source in range(0, _BLOCK, 4):  # four sums at once keep the processor busy
                at = points[tile + source : tile + source + 4]
                a, b = filled(top, at[0, width]), filled(top, at[1, width])
                c, d = filled(top, at[2, width]), filled(top, at[3, width])
                for axis in range(width):
                    places = load(block, axis * _BLOCK, _BLOCK)
                    a, b = fused(places, at[0, axis], a), fused(places, at[1, axis], b)
                    c, d = fused(places, at[2, axis], c), fused(places, at[3, axis], d)
                top, most = _put_aside(a, top, most, powers, source)
                top, most = _put_aside(b, top, most, powers, source + 1)
                top, most = _put_aside(c, top, most, powers, source + 2)
                top, most = _put_aside(d, top, most, powers, source + 3)
            total = _with_term(filled(top, 0.0), before - most) * total
            for place in range(0, powers.size, _BLOCK):
                total = _with_term(total, load(powers, place, _BLOCK) - most)
        for row in range(rows):
            found = math.log(lane(total, row)) + lane(most, row) * math.log(2) - lane(squares, row) / 2
            logs[first + row] = found if lane(squares, row) < _MOST_SQUARE else np.nan


@inlined
def _put_aside(power: Vector, top: Vector, most: Vector, powers: Singles, source: int) -> tuple[Vector, Vector]:
    """The lesser of `power` and `top` goes to `powers`. Gives the new `top` and `most`."""
    term = lesser(power, top)
    store(powers, source * _BLOCK, term)
    return greater(power, top), greater(term, most)


@inlined
def _with_term(total: Vector, power: Vector) -> Vector:
    """`total + 2 ** power`, for a power of 0 or less."""
    power = greater(power, -100.0)
    rounded = power + _ROUNDER
    rest, term = power - (rounded - _ROUNDER), filled(power, _SERIES[0])
    for factor in _SERIES[1:]:
        term = fused(term, rest, factor)
    return fused(term, _as_exponent(rounded), total)


@intrinsic  # type: ignore[untyped-decorator]
def _as_exponent(_: Any, rounded: Any) -> Any:
    """`2 ** (rounded - _ROUNDER)`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = ir.VectorType(ir.IntType(32), _BLOCK)
        bits = builder.shl(builder.bitcast(arguments[0], whole), whole([_MANTISSA_BITS] * _BLOCK))
        return builder.bitcast(bits, arguments[0].type)

    return rounded(rounded), build
