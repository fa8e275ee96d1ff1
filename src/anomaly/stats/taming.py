"""Distances with heavy or short tails, bent until they can be compared with normal ones."""

import math

import numpy as np

from anomaly.jit import inlined, kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.lanes.code import LANES
from anomaly.stats.lanes.folds import marked
from anomaly.stats.lanes.hints import compile_small
from anomaly.stats.lanes.powers import log2
from anomaly.stats.lanes.runs import load_until, store_until, zeros
from anomaly.stats.lanes.sweeps import Lanes, lanewise
from anomaly.stats.lanes.vectors import where
from anomaly.stats.selection import SLACK, keep_between, nth_largest

_BULK, _FIRST_SHARE = 0.25, 0.02
# A knot has this many distances beyond it, so that five spikes cannot move it far.
_FEWEST_BEYOND_FIRST, _FEWEST_BEYOND_LATER = 7, 20
_CHANCE = 0.5
_SLOPE = 0.4  # about that of normal distances against the log of their share, near 1%
_RANKS = np.append([1, 3], 9 * 1.4 ** np.arange(60)).astype(np.int64)
_FEWEST_TO_STRAIGHTEN, _WIDE_GAP = 200, 2.0


@lanewise
def logarithmic(values: Lanes, knee: Lanes | float, bend: Lanes) -> Lanes:
    """`values` up to `knee`, and from there a logarithm that starts with the same slope."""
    return (values > knee).choose(log2(bend * (values - knee) + 1) * (math.log(2) / bend) + knee, values)


@inlined
def _normal_reach(share: float) -> float:
    """The distance that this share of normal values passes, within 1%, by Tukey's lambda distribution."""
    return float(4.91 * ((1 - share / 2) ** 0.14 - (share / 2) ** 0.14))


@inlined
def _bend(growth: float, normal: float) -> float:
    """The b for which log(1 + b growth) / b is `normal`, by Newton's method from above."""
    bend = 2 * math.log1p(growth / normal) / normal
    for _ in range(20):
        bend -= (math.log1p(bend * growth) - bend * normal) / (growth / (1 + bend * growth) - normal)
    return max(bend, 1e-9)


@kernel
def tame(distances: Floats, n_fitted: int) -> None:
    """Shrink in place, and in order, as far as the tail of the first `n_fitted` is heavier than a normal one.

    From one knot to the next (a quarter of the distances lie beyond the first, then 2%, 0.2% and so on) normal
    distances grow by a known factor. Where these grow by more than chance allows, all beyond the nearer knot are
    bent onto the logarithm that mends it. The knots are placed among the distances above 0, and those up to 1 stay.
    """
    top, spare, inner, outer = np.empty(n_fitted + SLACK), np.empty(n_fitted + SLACK), _BULK, _FIRST_SHARE
    count = left = keep_between(distances, n_fitted, 0.0, np.inf, top)
    while True:
        beyond = max(int(outer * count), _FEWEST_BEYOND_FIRST)
        if beyond >= inner * count or (inner < _BULK and beyond < _FEWEST_BEYOND_LATER):
            return
        # Each knot is sought only among the distances from the one before.
        knot = nth_largest(top, left, 1 + int(inner * count), spare)
        left, near = keep_between(top, left, knot * (1 - 1e-15), np.inf, top), max(knot, 1.0)
        chance = math.exp(_CHANCE / math.sqrt(beyond))
        growth = nth_largest(top, left, beyond, spare) / near / chance - 1
        normal = _normal_reach(beyond / count) / _normal_reach(inner) - 1
        if growth + 1 > (normal + 1) * chance:
            bend = _bend(growth, normal)
            for bent in (distances, top[:left]):
                for at in range(0, len(bent), LANES):
                    some = load_until(bent, at, len(bent))
                    if marked(some > near):
                        store_until(bent, at, len(bent), logarithmic(some, near, bend / near))
        inner, outer = outer, outer / 10


def straightened(distances: Floats, n_fitted: int) -> Floats:
    """In the same order, but with an exponential tail wherever theirs is shorter, or only a little longer.

    Rows that fill a bounded shape have a tail that bulges and then ends, and a fit to it flags far fewer than alpha.
    Wide gaps stay as they are, and so do all among the largest few.
    """
    if n_fitted < _FEWEST_TO_STRAIGHTEN:
        return distances
    ranks = _RANKS[: _RANKS.searchsorted(_BULK * n_fitted)][::-1]
    top = np.empty(n_fitted + SLACK)
    least = nth_largest(distances, n_fitted, int(ranks[0]), top)
    above = np.sort(top[: keep_between(distances, n_fitted, least, np.inf, top)])
    knots = np.append(least, above)[np.maximum(len(above) + 1 - ranks, 0)]
    steps, even = np.diff(knots), -_SLOPE * np.diff(np.log(ranks + 0.5))
    limit = even * np.where(ranks[1:] > _FEWEST_BEYOND_FIRST, _WIDE_GAP, 1.0)
    shifts = np.append(0.0, np.where(steps < limit, even - steps, 0.0).cumsum())
    slopes = np.append(np.diff(shifts) / np.maximum(steps, 1e-300), 0.0)
    return _shifted(distances, knots, shifts, slopes)


@kernel
def _shifted(distances: Floats, knots: Floats, shifts: Floats, slopes: Floats) -> Floats:
    """Each by the line from the last knot that it reaches. Few reach many, so a walk is quicker than a search."""
    compile_small()
    moved = np.empty(len(distances))
    for at in range(0, len(distances), LANES):
        some, shift = load_until(distances, at, len(distances)), zeros()
        for knot in range(len(knots)):
            rise = some - knots[knot]
            if not marked(rise > -1e-300):
                break
            shift = where(rise < 0.0, shift, rise * slopes[knot] + shifts[knot])
        store_until(moved, at, len(distances), some + shift)
    return moved
