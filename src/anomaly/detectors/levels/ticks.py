"""A coarse gauge mostly agrees with one of its neighbours, and is otherwise a whole tick off.

The usual error of a fit is then tiny, and beside it each tick would be an outlier, and hide the real ones.
"""

import numpy as np

from anomaly.jit import kernel
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.lanes.sweeps import Lanes, Span, summed

_LEAST_REPEATS, _FEWEST_TICKS = 0.2, 20
_ABOUT, _ROUNDING_ERROR = 1.5, 12**-0.5  # in ticks


@kernel
def allow_for_rounding(values: Floats, edges: Integers, expected: Floats, scale: Floats) -> None:
    """In place, for series that often repeat a value and mostly move by their least step.

    Not where the fit foresees the steps, as in a count of a job's runs: one off is news there.
    """
    for series in range(len(edges) - 1):
        start, stop = edges[series], edges[series + 1]
        repeats, moves = _repeats(values, start, values, start + 1, stop - start - 1)
        if moves < _FEWEST_TICKS or repeats < _LEAST_REPEATS * (repeats + moves):
            continue
        tick, ticks, missed, low, high = np.inf, 0, 0, np.inf, -np.inf
        for row in range(start + 1, stop):
            step = abs(values[row] - values[row - 1])
            tick = step if 0 < step < tick else tick
            low, high = values[row] if values[row] < low else low, values[row] if values[row] > high else high
        for row in range(start + 1, stop if high - low > _ABOUT * tick else 0):  # a switch is not rounded
            ticks += 0 < abs(values[row] - values[row - 1]) < _ABOUT * tick
            missed += abs(values[row] - expected[row]) > _ROUNDING_ERROR * tick
        for row in range(start, stop if ticks >= moves / 2 and min(ticks, missed) >= _FEWEST_TICKS else start):
            scale[row] = _ROUNDING_ERROR * tick if scale[row] < _ROUNDING_ERROR * tick else scale[row]


@summed(2)
def _repeats(earlier: Span, later: Span) -> tuple[Lanes, ...]:
    size = abs(later - earlier)
    return (size <= 0.0).choose(), (size > 0.0).choose()
