"""Shifts of level that are usual at their time of the cycle, as when one day is a little busier than the next."""

import numpy as np

from anomaly.detectors.changes import Change
from anomaly.stats.arrays import Floats

_CYCLES_EACH_WAY, _FEWEST, _TRIMMED = 10, 3, 0.15
_SWING, _SLIGHT = (0.1, 0.9), 0.2  # quantiles; of their gap
_SPREADS, _SPREADS_BY_FEW = 4.5, 8.0


def is_slight(values: Floats, now: float, usual: float) -> bool:
    """Both for the level and for the swing of the series."""
    low, high = np.quantile(values[~np.isnan(values)], _SWING)
    return bool(abs(now - usual) < _SLIGHT * min(high - low, abs(usual)))


def shifts_as_other_cycles(level: Floats, change: Change, periods: tuple[int, ...]) -> bool:
    """The `level` has no seasons, and NaN where it was not fitted."""
    start, width = change.start, change.width
    length = width if change.lasts else change.stop - start
    if not (period := next((period for period in periods if period > length), 0)):
        return False
    starts = start + period * np.arange(-_CYCLES_EACH_WAY, _CYCLES_EACH_WAY + 1)
    starts = starts[(starts >= width) & (starts + length <= len(level))]
    shifts = np.abs(_means(level, starts, length) - _means(level, starts - width, width))
    others = np.sort(shifts[(starts != start) & ~np.isnan(shifts)])
    if len(others) < _FEWEST or start not in starts:
        return False
    spread = np.sqrt((others[: len(others) - int(_TRIMMED * len(others))] ** 2).mean())
    return bool(shifts[starts == start][0] < (_SPREADS + _SPREADS_BY_FEW / len(others)) * spread)


def _means(level: Floats, starts: np.ndarray, length: int) -> Floats:
    """NaN where most are unknown."""
    table = level[starts[:, None] + np.arange(length)]
    counts = np.count_nonzero(~np.isnan(table), axis=1)
    return np.asarray(np.nansum(table, axis=1) / np.where(2 * counts > length, counts, np.nan))
