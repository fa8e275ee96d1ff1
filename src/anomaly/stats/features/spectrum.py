"""The entropy of the spectrum of an autoregression."""

import math

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats
from anomaly.stats.features.batch import Batch, Records
from anomaly.stats.lanes.formulas import fill, recentre, rotate
from anomaly.stats.lanes.powers import log2
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.lanes.vectors import filled, fused, load, store

_UNIFORM_SHARE = 0.001
_EXACT_FIT = 1e-14
_BLOCK = 32
_MOST_ORDERS = 128
_SINE = [(-1) ** term / math.factorial(2 * term + 1) for term in range(10, -1, -1)]
# In the room: the partial correlations, the filter, the filter reversed, and two rows of errors or of the spectrum.
_FILTER, _REVERSED, _AHEAD = _MOST_ORDERS, 3 * _MOST_ORDERS, 4 * _MOST_ORDERS


def measure_spectrum(batch: Batch) -> None:
    _measure_entropy(batch.centred, batch.outlines, np.zeros(_AHEAD + 2 * (batch.longest + _BLOCK)), batch.found)


@summed(2)
def _agreement(ahead: Span, behind: Span) -> tuple[Lanes, Lanes]:
    return ahead * behind, ahead.fused(ahead, behind.squared())


@summed(0)
def _write_cosines(out: Span, step: Lanes) -> None:
    half = out.place * (step / 2)
    out.write(1 - 2 * (half * half.squared().polynomial(*_SINE)).at_most(1).squared())


def _mirrored(x: Span, term: Lanes) -> Lanes:
    """All but the first point stand for their mirror images too."""
    return (x.place > 0).choose(2 * term, term)


@summed(1)
def _whole_power(power: Span) -> Lanes:
    return _mirrored(power, power)


@summed(1)
def _information(power: Span, scale: Lanes, uniform: Lanes) -> Lanes:
    share = power.fused(scale, uniform)
    return _mirrored(power, share * log2(share))


@kernel
def _measure_entropy(x: Floats, outlines: Records, room: Floats, found: Records) -> None:
    for series in outlines:
        if not series.variance > 0:
            continue
        n, behind = series.n, _AHEAD + series.n + _BLOCK
        recentre(room, _AHEAD, x, series.start, 0.0, n)
        recentre(room, behind, x, series.start, 0.0, n)
        # Burg's method, for the order with the least AIC.
        unexplained, least, best = 1.0, 0.0, 0
        for order in range(1, min(int(10 * math.log10(n)), n - 1) + 1):
            products, squares = _agreement(room, _AHEAD + order, room, behind, n - order)
            if not squares > 0 or unexplained <= _EXACT_FIT:
                break
            room[order] = partial = 2 * products / squares
            rotate(room, _AHEAD + order, room, behind, partial, n - order)
            unexplained = max(unexplained * (1 - partial * partial), _EXACT_FIT)
            criterion = n * math.log(unexplained) + 2 * order
            if criterion < least:
                least, best = criterion, order
        fill(room, _FILTER, 0.0, best + 1)
        fill(room, _REVERSED - best, 0.0, best)
        room[_FILTER] = room[_REVERSED] = 1.0
        for order in range(1, best + 1):
            rotate(room, _FILTER, room, _REVERSED - order, room[order], order + 1)

        # 1 / |filter|^2 round the upper half of the unit circle, by Clenshaw's recurrence.
        count = (n + 1 >> 1) + 1
        _write_cosines(room, _AHEAD, math.pi / (count - 1), count)
        for block in range(_AHEAD, _AHEAD + count, _BLOCK):
            cosine = load(room, block, _BLOCK)
            last = earlier = filled(cosine, 0.0)
            for lag in range(best):
                last, earlier = fused(2.0 * cosine, last, room[_FILTER + best - lag] - earlier), last
            real = fused(last, cosine, 1.0 - earlier)
            store(room, block, 1.0 / (real * real + last * last * ((1.0 - cosine) * (1.0 + cosine)) + 1e-60))
        scale = (1 - _UNIFORM_SHARE) / _whole_power(room, _AHEAD, count)
        bits = -_information(room, _AHEAD, scale, _UNIFORM_SHARE / (2 * count - 1), count)
        found[series.row].spectral_entropy = min(bits * math.log(2) / math.log(n), 1.0)
