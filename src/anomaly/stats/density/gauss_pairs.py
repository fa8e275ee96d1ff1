"""Sums of Gaussians over every pair, for when a tree could skip too few to pay."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.powers import exp2
from anomaly.stats.lanes.vectors import filled, fused, greater, load, store
from anomaly.threads import run_in_slices

_BLOCK, _SHARES, _PAIRS_FOR_A_THREAD = 32, 16, 1 << 22
# Squared distances come from dot products, which lose digits far from the origin; and terms stop at 2^_FLOOR.
_MOST_SQUARE, _FLOOR, _LEAST_SUM = 1e7, -1000.0, 2.0**-930


def pair_sums(sources: Floats, targets: Floats | None) -> Floats:
    """For each target over all sources, or for each source over the others. NaN where 1e-8 is not assured."""
    mutual, lanes = targets is None, _in_blocks(sources)
    rows, count = (lanes, len(sources)) if targets is None else (_in_blocks(targets), len(targets))
    # A mutual term goes to both its points. Each share has its own sums, so that no bit depends on the threads.
    sums = np.zeros((_SHARES if mutual else 1, len(rows) * _BLOCK))

    def add_shares(part: slice) -> None:
        for share in range(_SHARES)[part]:
            _add_terms(rows, lanes, share, mutual, sums[share % len(sums)])

    run_in_slices(add_shares, _SHARES, _SHARES * _PAIRS_FOR_A_THREAD // (count * len(sources)), None)
    totals, near = sums.sum(axis=0), rows[:, -1].ravel() > -_MOST_SQUARE / rows.shape[1]
    return np.where(near & (totals > _LEAST_SUM), totals, np.nan)[:count]


def _in_blocks(points: Floats) -> Floats:
    """By block, axis and point, in units that make a term a power of 2. One more axis holds minus half the square."""
    count, width = points.shape
    padded = np.zeros((-(-count // _BLOCK) * _BLOCK, width + 1))
    scaled = np.divide(points, math.sqrt(math.log(2)), out=padded[:count, :width])
    padded[:count, width], padded[count:, width] = np.einsum("ij,ij->i", scaled, scaled) / -2, -1e300
    return padded.reshape(-1, _BLOCK, width + 1).transpose(0, 2, 1).copy()


@kernel
def _add_terms(rows: Floats, lanes: Floats, share: int, mutual: bool, sums: Floats) -> None:
    """A tile at a time: a block of `rows` against a block of `lanes`."""
    width, (powers, across) = rows.shape[1] - 1, np.zeros((2, _BLOCK, _BLOCK))
    for strip in range(share, len(rows), _SHARES):
        for block in range(strip + 1 if mutual else len(lanes)):
            first = block * (width + 1) * _BLOCK
            for row in range(0, _BLOCK, 4):  # four sums at once keep the processor busy
                halves, at = load(lanes, first + width * _BLOCK, _BLOCK), rows[strip, width]
                a, b, c, d = halves + at[row], halves + at[row + 1], halves + at[row + 2], halves + at[row + 3]
                for axis in range(width):
                    places, at = load(lanes, first + axis * _BLOCK, _BLOCK), rows[strip, axis]
                    a, b = fused(places, at[row], a), fused(places, at[row + 1], b)
                    c, d = fused(places, at[row + 2], c), fused(places, at[row + 3], d)
                store(powers, row * _BLOCK, a)
                store(powers, (row + 1) * _BLOCK, b)
                store(powers, (row + 2) * _BLOCK, c)
                store(powers, (row + 3) * _BLOCK, d)
            if mutual and block == strip:
                for row in range(_BLOCK):
                    powers[row, row] = _FLOOR
            down = filled(load(powers, 0, _BLOCK), 0.0)
            for start in range(0, powers.size, _BLOCK):
                terms = exp2(greater(load(powers, start, _BLOCK), _FLOOR))
                store(across, start, load(across, start, _BLOCK) + terms)
                down = down + terms
            if mutual and block < strip:
                store(sums, block * _BLOCK, load(sums, block * _BLOCK, _BLOCK) + down)
        for other in range(_BLOCK):
            for row in range(_BLOCK):
                sums[strip * _BLOCK + row] += across[row, other]
                across[row, other] = 0.0
