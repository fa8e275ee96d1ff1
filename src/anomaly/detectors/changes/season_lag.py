"""A step in the level often resizes the season too. The fit follows that slowly, and its lag looks like more shifts."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.changes.change import Change
from anomaly.detectors.changes.shifts import shifts
from anomaly.stats.arrays import Floats, Integers

_CYCLES = 6  # about half of those that a season is fitted to


def shifts_without_lag(
    level: Floats, calm: Floats, holes: NDArray[np.bool_], lengths: Integers, season: Floats, periods: tuple[int, ...]
) -> Iterator[tuple[int, Change]]:
    """As `shifts`, but a row with a lasting step and other shifts is searched again, less the lag at its clearest."""
    for at, found in groupby(shifts(level, calm, holes, lengths), key=lambda one: one[0]):
        changes, n = [change for _, change in found], int(lengths[at])
        levels = [change for change in changes if change.kind == "level"]
        steps, spanned = [one for one in levels if one.lasts], [period for period in periods if 2 * period <= n]
        if steps and spanned and len(levels) > 1:
            step, own = max(steps, key=lambda one: one.strength).start, np.s_[None, at, :n]
            lag = _lag(calm[at, :n], season[at, :n], step, spanned[-1])
            changes = [one for _, one in shifts(level[own] - lag, calm[own] - lag, holes[own], lengths[None, at])]
        yield from ((at, change) for change in changes)


def _lag(level: Floats, season: Floats, step: int, period: int) -> Floats:
    """What is left of the `season` in the `level`: on each side of the `step` a multiple, which fades with distance."""
    lag, reach = np.zeros(len(level)), _CYCLES * period
    for rows in (np.arange(step)[::-1][:reach], np.arange(step, len(level))[:reach]):
        wave = season[rows] * (1 - np.arange(len(rows)) / reach)
        centred = wave - wave.mean()
        if len(rows) >= period and (power := centred @ centred) > 0:
            lag[rows] = wave * ((centred / power) @ level[rows])
    return lag
