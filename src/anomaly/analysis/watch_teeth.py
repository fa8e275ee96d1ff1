"""Where `watch` judges a sawtooth, such as memory between collections, by its growth. Nothing here looks ahead."""

import numpy as np
from numpy.typing import NDArray

from anomaly.analysis.watch_counters import Growth, one_step_before
from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.past.counts import count_so_far

# A steep fall is so many times as large as each of so many steps before it.
_STEEP, _CALM_STEPS = 3.0, 5
# A steady rise is so many times what its steps would come to in a random walk.
_STEADY = 2.5
# A tooth ends within this share of its fall from where an earlier one did. The next is awaited for so many lengths.
_NEAR, _PATIENCE = 1 / 3, 3


def find_teeth(
    grid: Floats, edges: Integers, zones: Integers, periods: tuple[int, ...], counter: NDArray[np.bool_]
) -> Growth:
    """From its second tooth on, and while more keep coming. The fall that ends a tooth has no `before`.

    A fall at a place of a `counter` is a reset, and no tooth.
    """
    seen = np.flatnonzero(~np.isnan(grid))
    bounds, values = seen.searchsorted(edges), grid[seen]
    steps = np.diff(values, prepend=0.0)
    ages = count_so_far(np.ones(len(seen), np.bool_), bounds)
    falls = np.flatnonzero((steps < 0) & (ages > _CALM_STEPS + 1) & ~counter[seen])
    for back in range(1, _CALM_STEPS + 1):
        falls = falls[-steps[falls] > _STEEP * np.abs(steps[falls - back])]

    growth = Growth(np.zeros(len(grid), np.bool_), one_step_before(grid, edges, zones))
    owners, awaited = bounds.searchsorted(falls, "right") - 1, 0
    for at in np.flatnonzero(np.diff(owners) == 0).tolist():
        last, fall, stop = falls[at], falls[at + 1], edges[owners[at] + 1]
        length, known = seen[fall] - seen[last], seen[fall] < awaited
        bottoms = values[falls[at - known : at + 1]]  # the last fall may have been no tooth
        near = np.abs(values[fall] - bottoms).min() < -_NEAR * steps[fall]
        if near and (known or _is_second_tooth(steps[last : fall + 1])):
            growth.before[seen[fall]] = np.nan
            # A tooth that keeps to a season is left to that, which knows when it is due.
            if all(length % period and period % length for period in periods):
                awaited = max(awaited, min(seen[fall] + _PATIENCE * length, stop))
                growth.counted[seen[fall] : awaited] = True
    return growth


def _is_second_tooth(steps: Floats) -> bool:
    """Whether two falls are alike, and the `steps` between them a steady rise."""
    rise = steps[1:-1]
    return bool(steps[0] < steps[-1] / 2 and rise.sum() > _STEADY * np.hypot.reduce(rise))
