"""Series that mostly rest at one value and otherwise take any, such as rainfall or sparse sales.

The errors at rest are tiny, and are not the noise of the other values, which beside them would all be outliers.
"""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.formulas import known
from anomaly.stats.lanes.sweeps import Lanes, Span, summed
from anomaly.stats.selection import select

_MOST_TIED = 1 / 3  # of the departures; with more they are flags or small counts
_FORESEEN = 0.4  # of a departure: with a smaller error the fit knows when they come, as with opening hours


@kernel
def judge_by_departures(values: Floats, edges: Integers, expected: Floats, scale: Floats) -> None:
    """In place: no scale is under the usual error of a departure, and a smaller error at rest is none."""
    spare = np.empty(len(values))
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        # Three different values in a row take two departures, and a departure is in three such runs at most.
        varied, seen = _varied(values, start, values, start + 1, values, start + 2, stop - start - 2)
        if 4 * varied >= 3 * (seen + 2):
            continue
        rows = range(start, stop)
        rest, lead = np.nan, 0
        for row in rows:  # Boyer and Moore's vote for a majority
            if not np.isnan(values[row]):
                rest = values[row] if lead == 0 else rest
                lead += 1 if values[row] == rest else -1
        resting = away = 0
        for row in rows:
            spare[away] = values[row]
            resting += values[row] == rest
            away += abs(values[row] - rest) > 0 and not np.isnan(expected[row])
        if not 0 < away < resting:
            continue
        middle, tied, away = select(spare[:away], away // 2), 0, 0
        for row in rows:
            spare[away] = abs(values[row] - expected[row])
            tied += values[row] == middle
            away += abs(values[row] - rest) > 0 and not np.isnan(expected[row])
        if tied >= _MOST_TIED * away:
            continue
        usual = select(spare[:away], away // 2)
        if usual < _FORESEEN * abs(middle - rest):
            continue
        for row in rows:
            if scale[row] < usual:
                scale[row] = usual
            if values[row] == rest and abs(rest - expected[row]) < usual:
                expected[row] = rest


@summed(2)
def _varied(first: Span, second: Span, third: Span) -> tuple[Lanes, ...]:
    return (abs((first - second) * (second - third) * (third - first)) > 0.0).choose(), known(first).choose()
