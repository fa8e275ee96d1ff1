"""Where `watch` judges a running total by its growth, as decided from the values up to each place."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anomaly.detectors.levels.counters import counter_rates
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.past.counts import count_so_far, reviews, series_with

_MOST_FALLS, _FEW_RISES = 0.02, 8


class Growth(NamedTuple):
    """By place."""

    counted: NDArray[np.bool_]
    """Whether the place is judged by its growth, if at all."""
    before: Floats
    """The total one step earlier. NaN at a reset, after a hole and where the clock changed."""


def one_step_before(grid: Floats, edges: Integers, zones: Integers) -> Floats:
    """NaN at the start of a series, after a hole and where the clock changed. `zones` are offsets from UTC."""
    before = np.where(zones == np.roll(zones, 1), np.roll(grid, 1), np.nan)
    before[edges[edges < len(grid)]] = np.nan
    return before


def find_growth(totals: Floats, edges: Integers, zones: Integers, warm_up: int, resets_are_usual: bool) -> Growth:
    """Any fall but a reset is judged by its level, and so is the way straight back."""
    seen = np.flatnonzero(~np.isnan(totals))
    bounds, values = seen.searchsorted(edges), totals[seen]
    ages, last = count_so_far(np.ones(len(seen), np.bool_), bounds), np.roll(values, 1)
    fell, same_clock = (values < last) & (ages > 1), zones[seen] == np.roll(zones[seen], 1)
    reset = fell & (values >= 0) & (values <= last / 2)
    reset &= resets_are_usual | (count_so_far(reset, bounds) > 1)
    grew = ~np.isnan(one_step_before(totals, edges, zones)[seen]) & ~fell
    fell &= ~reset
    steps = count_so_far(grew, bounds)
    likely = (count_so_far(fell, bounds) <= _MOST_FALLS * ages) & (steps >= warm_up) & (2 * steps > ages)

    counter, falls = np.zeros(len(seen), np.bool_), np.r_[0, np.flatnonzero(fell)]
    for series in series_with(likely, bounds):
        (start, stop), was = bounds[series : series + 2], False
        for oldest, known in reviews(stop - start, warm_up):
            since = max(start + oldest, falls[falls.searchsorted(start + known) - 1])
            if len(recent := values[since : start + known]) >= warm_up:
                now = _counts_up(recent)
                counter[start + known : stop], was = now or was, now  # chance alone can fail one review

    by_level = same_clock & (fell | (np.roll(fell, 1) & (values >= np.roll(last, 1))))
    growth = Growth(np.zeros(len(totals), np.bool_), np.full(len(totals), np.nan))
    growth.counted[seen], growth.before[seen] = counter & likely & ~by_level, np.where(grew, last, np.nan)
    return growth


def _counts_up(values: Floats) -> bool:
    """As in `times`, but a count of rare events cannot wait for the rises that would prove it."""
    steps = np.diff(values)
    if steps.min() >= 0 and 0 < np.count_nonzero(steps) < _FEW_RISES:
        return True
    return counter_rates(values, np.array([0, len(values)])) is not None
