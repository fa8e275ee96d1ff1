"""Where a level jumps, although its season has been taken out."""

from collections.abc import Iterator

import numpy as np

from anomaly.detectors.habits.leaps import RAMP
from anomaly.stats.arrays import Floats, Integers

FEWEST_JUMPS, _OFTEN = 2, 0.2
_JUMP, _TRIFLE = 6.0, 1e-3  # in mean moves, which is 4.8 deviations; of the season


def with_jumps(level: Floats, season: Floats, edges: Integers) -> Iterator[tuple[int, int, Integers]]:
    """Where each series starts and stops whose `level` jumps at several times, and their rows in it."""
    moves = np.zeros(len(level) + 1)
    inner = np.subtract(level[2:], level[:-2], out=moves[1:-2])
    np.fmax(np.abs(inner, out=inner), 0.0, out=inner)
    moves[edges] = moves[edges - 1] = 0.0
    bars = _JUMP * np.add.reduceat(moves, edges)[:-1] / np.maximum(edges[1:] - edges[:-1], 1)
    for series in np.flatnonzero(np.maximum.reduceat(moves, edges)[:-1] > bars).tolist():
        first, last = edges[series : series + 2].tolist()
        rows = np.flatnonzero(moves[first:last] > bars[series])
        if np.count_nonzero(rows[1:] - rows[:-1] > RAMP) + 1 >= FEWEST_JUMPS:
            yield first, last, rows[moves[first + rows] > _TRIFLE * np.abs(season[first:last]).max()]


def often_within(jumps: Integers, bounds: Floats | Integers) -> bool:
    """Whether the season fails on the events that start and stop at these `bounds`."""
    before, within = jumps.searchsorted(bounds).T
    return bool(np.count_nonzero(within > before) >= max(FEWEST_JUMPS, _OFTEN * len(bounds)))
