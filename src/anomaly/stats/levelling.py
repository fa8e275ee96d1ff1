"""Series made fit for the search for seasons: in their own units, without wild values, jumps or a straight trend."""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.formulas import known
from anomaly.stats.lanes.sweeps import Lanes, Span, largest, summed
from anomaly.stats.selection import SLACK, nth_largest

FEWEST_VALUES = 8


@kernel
def level(values: Floats) -> bool:
    """In place; an infinite value becomes a hole. False if too few values, or nothing but rounding, are left."""
    n, spare, sizes = len(values), np.empty(len(values) + SLACK), np.empty(len(values))
    count, middle = _finite(values, 0, n)
    if count < FEWEST_VALUES:
        return False
    _shrink(values, 0, _tame(values, int(count), spare) or 1.0, n)
    last, gap = np.nan, 1.0
    for at in range(n):
        sizes[at] = abs(values[at] - last) / gap
        last, gap = (last, gap + 1) if math.isnan(values[at]) else (values[at], 1.0)
    # One or two jumps far above all others are shifts of level, which no season makes.
    limit = 3 * nth_largest(sizes, n, int(np.int64(3)), spare)
    if _size(sizes, 0, n) > limit:
        shift = 0.0
        for at in range(n):
            shift += values[at] - last if sizes[at] > limit else 0.0
            last = last if math.isnan(values[at]) else values[at]
            values[at] -= shift
    total, product, square = _moments(values, 0, middle / count, n)
    _less_line(values, 0, middle / count, total / count, product / square, n)
    size = _tame(values, int(count), spare)
    _shrink(values, 0, size, n)
    return size > 1e-10


@kernel
def taper_surprises(values: Floats, edges: Integers, rows: NDArray[np.float32]) -> None:
    """Start each row with what the last value does not foretell in a series, tamed and under a Hann window."""
    cosines = np.empty(0)
    for series in range(len(rows)):
        start, n = edges[series], edges[series + 1] - edges[series] - 1
        fresh, spare = np.empty(n), np.empty(n + SLACK)
        product, square = _products(values, start, values, start + 1, n)
        square += 0.0 if math.isnan(values[start]) else values[start] * values[start]
        _surprise(values, start, values, start + 1, fresh, 0, max(product / (square or 1.0), 0.0), n)
        _tame(fresh, n, spare)
        if len(cosines) != n:
            cosines = turns(2 * math.pi / (n - 1), n)[0]
        for at in range(n):
            rows[series, at] = fresh[at] * (0.5 - 0.5 * cosines[at])


@kernel
def turns(step: float, count: int) -> tuple[Floats, Floats]:
    """The cosines and sines of 0, `step`, twice that and so on, to rounding."""
    cosines, sines = np.empty(count), np.empty(count)
    cosines[0], sines[0], done = 1.0, 0.0, 1
    while done < count:
        cosine, sine = math.cos(step * done), math.sin(step * done)
        _turn(cosines, 0, sines, 0, cosines, done, sines, done, cosine, sine, min(done, count - done))
        done *= 2
    return cosines, sines


@kernel
def _tame(values: Floats, count: int, spare: Floats) -> float:
    """Pull in the wildest few, and whatever lies far outside the bulk. Regular pulses survive both. Gives the size."""
    least, most = -math.inf, math.inf
    for trim, reach in ((min(max(1, count // 40), 2), 0.25), (count // 40, 1.0)):
        low = nth_largest(values, len(values), count - trim, spare)
        high = nth_largest(values, len(values), trim + 1, spare)
        margin = high * reach - low * reach
        if high > low:
            least, most = max(least, low - margin), min(most, high + margin)
    return float(_clip(values, 0, least, most, len(values)))


@summed(2)
def _finite(values: Span) -> tuple[Lanes, ...]:
    finite = abs(values) < math.inf
    values.write(finite.choose(values, math.nan))
    return finite.choose(), finite.choose(values.place)


@largest(1)
def _clip(values: Span, least: Lanes, most: Lanes) -> Lanes:
    return abs(values.write(most.at_most(least.at_least(values))))


@largest(1)
def _size(values: Span) -> Lanes:
    return values


@summed(0)
def _shrink(values: Span, size: Lanes) -> None:
    values.write(values / size)


@summed(3)
def _moments(values: Span, middle: Lanes) -> tuple[Lanes, ...]:
    filled, ticks = known(values).choose(values), known(values).choose(values.place - middle)
    return filled, filled * ticks, ticks.squared()


@summed(0)
def _less_line(values: Span, middle: Lanes, mean: Lanes, slope: Lanes) -> None:
    values.write(values - mean - (values.place - middle) * slope)


@summed(2)
def _products(earlier: Span, later: Span) -> tuple[Lanes, ...]:
    return known(earlier + later).choose(earlier * later), known(later).choose(later.squared())


@summed(0)
def _surprise(earlier: Span, later: Span, out: Span, memory: Lanes) -> None:
    out.write(known(earlier + later).choose(later - memory * earlier))


@summed(0)
def _turn(cosines: Span, sines: Span, new_cosines: Span, new_sines: Span, cosine: Lanes, sine: Lanes) -> None:
    new_cosines.write(cosines * cosine - sines * sine)
    new_sines.write(sines * cosine + cosines * sine)
