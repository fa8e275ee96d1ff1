"""Series end to end, made ready for measuring: trimmed, scaled, bridged and centred."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.features.names import FEATURE_NAMES
from anomaly.stats.lanes.formulas import extremes, recentre
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.stl import decompose

Records: TypeAlias = NDArray[Any]

ROUNDING = 2.0**-50
"""A spread under this, in a series scaled to 1, is rounding."""
FITTING_ERROR = 1e-12
"""So is what a fit leaves, if it is under this share of the spread."""
_FOUND = np.dtype([(name, np.float64) for name in FEATURE_NAMES])
_OUTLINE = np.dtype(
    [(name, np.int64) for name in ("row", "start", "n", "exponent", "window")]
    + [(name, np.float64) for name in ("low", "high", "variance", "quartile_range")]
)


class Batch(NamedTuple):
    outlines: Records
    """One for each series that has a value. It was divided by 2 to its `exponent`, which is exact, to bring it under 1.
    `window` is the width of its tiles and sliding windows."""
    found: Records
    """The features by name, at the `row` of each outline."""
    edges: Integers
    period: int
    """0 for none."""
    observed: Floats
    """Scaled, with NaN in the holes."""
    scaled: Floats
    centred: Floats
    longest: int


def prepared(values: Floats, edges: Integers, period: int, matrix: Floats) -> Batch:
    """The features will be written to `matrix`, which has a row for each series."""
    observed, outlines = values[edges[0] : edges[-1]].copy(), np.empty(len(matrix), _OUTLINE)
    kept = np.zeros(len(edges), np.int64)
    count, longest, gapped = _trim_and_scale(observed, edges, period, outlines, kept)
    observed, outlines, kept = observed[: kept[count]], outlines[:count], kept[: count + 1]
    scaled, centred = _bridged(observed, outlines, period) if gapped else observed, np.empty(len(observed))
    _centre(scaled, outlines, centred)
    return Batch(outlines, np.frombuffer(matrix, _FOUND), kept, period, observed, scaled, centred, longest)


@summed(1)
def _scale(out: Span, x: Span, first: Lanes, second: Lanes) -> Lanes:
    return out.write(x * first * second)


@kernel
def _trim_and_scale(
    x: Floats, edges: Integers, period: int, outlines: Records, kept: Integers
) -> tuple[int, int, bool]:
    """In place. Gives the number of series that are left, the longest, and whether any has holes."""
    count = longest = done = 0
    gapped = False
    for row in range(len(outlines)):
        start, stop = edges[row] - edges[0], edges[row + 1] - edges[0]
        while start < stop and math.isnan(x[start]):
            start += 1
        if start == stop:
            continue
        while math.isnan(x[stop - 1]):
            stop -= 1
        series, n = outlines[count], stop - start
        high, depth = extremes(x, start, n)
        exponent = math.frexp(max(high, depth))[1]
        # In two steps, since the whole factor may be too large for a float.
        first, second = math.ldexp(1.0, -(exponent >> 1)), math.ldexp(1.0, (exponent >> 1) - exponent)
        gapped |= math.isnan(_scale(x, done, x, start, first, second, n))
        series.row, series.start, series.n, series.exponent = row, done, n, exponent
        series.window = period if period else max(min(n >> 1, 10), 2)
        series.low, series.high = -depth * first * second, high * first * second
        count, done, longest = count + 1, done + n, max(longest, n)
        kept[count] = done
    return count, longest, gapped


@kernel
def _centre(x: Floats, outlines: Records, out: Floats) -> None:
    for series in outlines:
        start, n = series.start, series.n
        # Taking off a value of the series first leaves a constant one at exactly 0.
        total, _ = recentre(out, start, x, start, x[start], n)
        series.variance = recentre(out, start, out, start, total / n, n)[1] / (n - 1)


def _bridged(values: Floats, outlines: Records, period: int) -> Floats:
    """A straight line across each hole, plus the season: without that a hole would pass for a spike."""
    is_hole, season, starts, lengths = np.isnan(values), np.zeros(len(values)), outlines["start"], outlines["n"]
    if period:
        gapped = np.logical_or.reduceat(is_hole, starts)
        inside = gapped.repeat(lengths)
        season[inside] = decompose(values[inside], [period], edges=np.append(0, lengths[gapped].cumsum())).season
    holes, known = np.flatnonzero(is_hole), np.flatnonzero(~is_hole)
    line = np.interp(holes, known, (values - season)[known])
    owners = np.searchsorted(starts, holes, side="right") - 1
    filled = values.copy()
    filled[holes] = np.clip(line + season[holes], outlines["low"][owners], outlines["high"][owners])
    return filled
