"""Spells that are usual at their time of the cycle, as when one day is a little busier than the next."""

import numpy as np

from anomaly.detectors.changes.change import Change
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import quantile_of

_CYCLES_EACH_WAY, _FEWEST = 10, 3
_SWING, _SLIGHT = (0.1, 0.9), 0.2  # quantiles; of their gap
_SPREADS, _SPREADS_BY_FEW, _TRIMMED = 4.5, 8.0, 0.15


def usual_reach(gaps: Floats, kept: int) -> float:
    """How large another such gap may be. The fewer they are, the less they say. Only the least are `kept`."""
    return float((_SPREADS + _SPREADS_BY_FEW / len(gaps)) * np.sqrt(np.sort(gaps**2)[:kept].mean()))


def is_slight(values: Floats, now: float, usual: float) -> bool:
    """Both for the level and for the swing of the series."""
    known = values[~np.isnan(values)]
    low, high = (quantile_of(known, share) for share in _SWING)
    return bool(abs(now - usual) < _SLIGHT * min(high - low, abs(usual)))


def shifts_as_other_cycles(level: Floats, spell: Change, periods: tuple[int, ...]) -> bool:
    """The `level` has no seasons, and NaN where it was not fitted."""
    start, width, length = spell.start, spell.width, spell.stop - spell.start
    if start < width or not (period := next((period for period in periods if period > length), 0)):
        return False
    starts = start + period * np.arange(-_CYCLES_EACH_WAY, _CYCLES_EACH_WAY + 1)
    starts = starts[(starts >= width) & (starts + length <= len(level))]
    shifts = _means(level, starts, length) - _means(level, starts - width, width)
    others = shifts[(starts != start) & ~np.isnan(shifts)]
    kept = len(others) - int(_TRIMMED * len(others))
    return len(others) >= _FEWEST and bool(abs(shifts[starts == start][0]) < usual_reach(others, kept))


def _means(level: Floats, starts: Integers, length: int) -> Floats:
    """NaN where most are unknown."""
    table = level[starts[:, None] + np.arange(length)]
    counts = np.count_nonzero(~np.isnan(table), axis=1)
    return np.asarray(np.nansum(table, axis=1) / np.where(2 * counts > length, counts, np.nan))
