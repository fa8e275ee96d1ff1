"""Long complex convolutions, by a Fourier transform that never has to put its bins in order.

A cyclic convolution of length 8m is a product of polynomials modulo z^8m - 1. That splits into eight modulo
z^m - w, one in each lane of a vector; each of those into four, and so on, until they are short enough to multiply out.
A signal is [real | imaginary, places]. A table has m rows, each a vector of real parts and one of imaginary.
"""

from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.aligned import aligned_rows
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import sum_of
from anomaly.stats.lanes.runs import zeros
from anomaly.stats.lanes.vectors import Vector, filled, fused, load, store

Pair: TypeAlias = tuple[Vector, Vector]
Turns: TypeAlias = NDArray[np.complex128]

_LONGEST_PRODUCT = 10


class Filter(NamedTuple):
    residues: Floats
    turns: Turns
    """For each block of a level, from the left, the w of its modulus in the first lane."""
    tilts: Floats
    """For each level, the factor on that in every lane."""
    eighths: Floats
    """The powers of the eight w that the lanes start with."""


def even_filter(taps: Floats) -> Filter:
    """The filter that has the signal `taps` at lags from 0 up, and the same at those from 0 down."""
    levels = 0
    while (length := -(-2 * taps.shape[1] // (LANES << 2 * levels))) > _LONGEST_PRODUCT:
        levels += 1
    made = Filter(aligned_rows(length << 2 * levels, 2 * LANES), *_roots(levels))
    _transform(taps, made.residues, *made, False)
    return made


def room_for(by: Filter) -> Floats:
    return aligned_rows(*by.residues.shape)


def convolve(signal: Floats, by: Filter, room: Floats) -> None:
    """In place, for a signal as long as the filter's taps."""
    _transform(signal, room, *by, True)


@cache
def _roots(levels: int) -> tuple[Turns, Floats, Floats]:
    fractions, lanes = np.zeros(1), np.arange(LANES) / LANES
    for _ in range(levels):
        fractions = np.add.outer(fractions, np.arange(4)).ravel() / 4
    tilts, eighths = np.outer(0.25 ** np.arange(levels + 1), lanes), np.outer(np.arange(LANES), lanes) % 1
    return np.exp(2j * np.pi * fractions), _rotations(tilts), _rotations(eighths)


def _rotations(turns: Floats) -> Floats:
    return np.hstack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])


@kernel
def _transform(
    signal: Floats, table: Floats, factors: Floats, turns: Turns, tilts: Floats, eighths: Floats, back: bool
) -> None:
    """Split a signal into residues, multiply them and join them `back`; or only split a filter's taps."""
    n, rows, levels = signal.shape[1], len(table), len(tilts) - 1
    for row in range(rows):
        total = zeros(), zeros()
        for part in range(LANES // 2 if back else LANES):
            at = min(row + part * rows, LANES * rows - row - part * rows)
            if at < n:
                value = filled(total[0], signal[0, np.uint64(at)]), filled(total[0], signal[1, np.uint64(at)])
                total = _plus_product(total, value, _get(eighths, part))
        _put(table, row, total)
    length = rows // len(turns)
    spare = np.empty((length, 2 * LANES))
    for leaf in range(len(turns)):  # depth first, for the cache
        for level in range(levels):
            height = 2 * (levels - level)
            if leaf & ((1 << height) - 1) == 0:
                _split(
                    table, leaf * length, length << (height - 2), _root(turns, tilts, leaf >> height << 2, level + 1)
                )
        if back:
            _multiply(table, factors, leaf * length, _root(turns, tilts, leaf, levels), spare)
            level, height = levels, 2
            while level and (leaf + 1) & ((1 << height) - 1) == 0:
                start = (leaf >> height << height) * length
                _join(table, start, length << (height - 2), _root(turns, tilts, leaf >> height << 2, level))
                level, height = level - 1, height + 2
    share = 1 / (LANES * len(turns))
    for row in range(rows if back else 0):
        for part in range(LANES // 2):
            at = row + part * rows
            if at < n:
                real, imaginary = _unturned(_get(table, row), _get(eighths, part))
                signal[0, np.uint64(at)], signal[1, np.uint64(at)] = sum_of(real) * share, sum_of(imaginary) * share


@kernel
def _root(turns: Turns, tilts: Floats, block: int, level: int) -> Pair:
    tilt, turn = _get(tilts, level), turns[np.uint64(block)]
    return _product(tilt, (filled(tilt[0], turn.real), filled(tilt[0], turn.imag)))


@kernel
def _split(table: Floats, start: int, step: int, root: Pair) -> None:
    """From a residue modulo z^(4 step) - root^4, to the four modulo z^step - root i^k."""
    square = _product(root, root)
    cube = _product(square, root)
    for row in range(start, start + step):
        b, c = _product(_get(table, row + step), root), _product(_get(table, row + 2 * step), square)
        a, b, c, d = _butterfly(_get(table, row), b, c, _product(_get(table, row + 3 * step), cube))
        _put(table, row, a)
        _put(table, row + step, b)
        _put(table, row + 2 * step, c)
        _put(table, row + 3 * step, d)


@kernel
def _join(table: Floats, start: int, step: int, root: Pair) -> None:
    """The reverse of `_split`, times 4."""
    square = _product(root, root)
    cube = _product(square, root)
    for row in range(start, start + step):
        b, c = _get(table, row + step), _get(table, row + 2 * step)
        a, d, c, b = _butterfly(_get(table, row), b, c, _get(table, row + 3 * step))
        _put(table, row, a)
        _put(table, row + step, _unturned(b, root))
        _put(table, row + 2 * step, _unturned(c, square))
        _put(table, row + 3 * step, _unturned(d, cube))


@kernel
def _multiply(table: Floats, factors: Floats, start: int, root: Pair, spare: Floats) -> None:
    """Modulo z^len(spare) - root. From the highest power down, each term that is spent wraps round for the rest."""
    length = len(spare)
    for power in range(length):
        _put(spare, power, _get(table, start + power))
    for power in range(length - 1, -1, -1):
        total = zeros(), zeros()
        for term in range(length):
            other = power - term if term <= power else power - term + length
            total = _plus_product(total, _get(spare, term), _get(factors, start + other))
        _put(table, start + power, total)
        _put(spare, power, _product(_get(spare, power), root))


@kernel
def _butterfly(a: Pair, b: Pair, c: Pair, d: Pair) -> tuple[Pair, Pair, Pair, Pair]:
    """a + b x + c x^2 + d x^3 at 1, i, -1 and -i."""
    even, odd = (a[0] + c[0], a[1] + c[1]), (b[0] + d[0], b[1] + d[1])
    near, far = (a[0] - c[0], a[1] - c[1]), (d[1] - b[1], b[0] - d[0])
    return (
        (even[0] + odd[0], even[1] + odd[1]),
        (near[0] + far[0], near[1] + far[1]),
        (even[0] - odd[0], even[1] - odd[1]),
        (near[0] - far[0], near[1] - far[1]),
    )


@kernel
def _product(a: Pair, b: Pair) -> Pair:
    return fused(a[1] * -1.0, b[1], a[0] * b[0]), fused(a[1], b[0], a[0] * b[1])


@kernel
def _unturned(a: Pair, turn: Pair) -> Pair:
    return _product(a, (turn[0], turn[1] * -1.0))


@kernel
def _plus_product(total: Pair, a: Pair, b: Pair) -> Pair:
    return fused(a[1] * -1.0, b[1], fused(a[0], b[0], total[0])), fused(a[1], b[0], fused(a[0], b[1], total[1]))


@kernel
def _get(table: Floats, row: int) -> Pair:
    return load(table, 2 * LANES * row, LANES), load(table, 2 * LANES * row + LANES, LANES)


@kernel
def _put(table: Floats, row: int, pair: Pair) -> None:
    store(table, 2 * LANES * row, pair[0])
    store(table, 2 * LANES * row + LANES, pair[1])
