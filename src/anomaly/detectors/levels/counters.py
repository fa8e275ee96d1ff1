"""Counters: totals that only grow, but for a reset now and then."""

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import quantile_of

_FEWEST_STEPS = 20
_MOST_RESETS = 0.05
_LEAST_GROWING, _RISES_PER_RUN = 0.3, 8
# Steps between noisy readings of a steep trend undo each other, with a correlation of -0.5. A counter's do not.
_MOST_UNDOING = -0.25


def counter_rates(values: Floats, edges: Integers) -> tuple[Floats, Floats] | None:
    """`values` with each counter replaced by its growth per step, and how many steps each growth spans.

    The span is 0 outside counters, and NaN, like the growth, at a counter's first value and at its resets.
    None if no series is a counter.
    """
    if not len(candidates := np.flatnonzero(may_count(values, edges))):
        return None
    rates, spans, found = values.copy(), np.zeros(len(values)), False
    for series in candidates.tolist():
        rows = edges[series] + np.flatnonzero(~np.isnan(values[edges[series] : edges[series + 1]]))
        seen, gaps = values[rows], rows[1:] - rows[:-1]
        growth = (seen[1:] - seen[:-1]) / gaps
        if len(growth) >= _FEWEST_STEPS and _counts_up(seen, growth):
            rates[rows] = np.append(np.nan, np.where(growth < 0, np.nan, growth))
            spans[rows], found = np.append(np.nan, np.where(growth < 0, np.nan, gaps)), True
    return (rates, spans) if found else None


def may_count(values: Floats, edges: Integers) -> NDArray[np.bool_]:
    """For each series, whether it is long enough to tell, and never falls but to under half."""
    falls = np.flatnonzero((values[1:] < values[:-1]) & (values[1:] > values[:-1] / 2))
    steady = falls.searchsorted(edges[:-1]) == falls.searchsorted(edges[1:] - 1)
    return np.asarray(steady & (edges[1:] - edges[:-1] > _FEWEST_STEPS))


def as_totals(values: Floats, rates: Floats, spans: Floats, usual: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """What is expected of the `values`, and its scale, from those of their `rates`."""
    counted = spans != 0
    expected = np.where(counted, values - np.nan_to_num((rates - usual) * spans), usual)
    return expected, np.where(counted, np.nan_to_num(scale * np.sqrt(spans)), scale)


def _counts_up(seen: Floats, growth: Floats) -> bool:
    growing, rises = growth[growth >= 0], np.count_nonzero(growth > 0)
    resets = len(growth) - len(growing)
    if seen.min() < 0 or resets > _MOST_RESETS * len(growth):
        return False
    if rises < _LEAST_GROWING * len(growth):  # a count of rare events
        return bool(rises >= _RISES_PER_RUN * (1 + resets) and not _dips(seen, growth, 0.0))
    low, high = (quantile_of(growing, share) for share in (0.05, 0.95))
    if high - low <= 1e-9 * high:
        return resets > 0
    if resets and _dips(seen, growth, high):
        return False
    centred = (growing.clip(low, high) - low) / (high - low)
    centred -= centred.sum() / len(centred)
    return bool((centred[1:] * centred[:-1]).sum() > _MOST_UNDOING * (centred * centred).sum())


def _dips(seen: Floats, growth: Floats, high: float) -> bool:
    """A fall that comes straight back, by far more than a `high` growth, is a spike and no reset."""
    return bool(((growth[:-1] < 0) & (seen[2:] >= seen[:-2]) & (growth[1:] > 5 * high)).any())
