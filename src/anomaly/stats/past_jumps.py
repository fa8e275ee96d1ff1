"""Jumps that are a habit of their series, such as a pump that starts or a kettle that boils.

The learned tail cannot give them their rate. It keeps gross errors out, and has no second hump for them. And they are
alike in size, not in deviations, which swing with how many of them the last fit has seen.
"""

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.error_tail import LONGEST_GROSS_EVENT, MEMORY, NEARLY

# An error is a jump if the forecast was within this share of it from the value before: the series moved, not it.
_STILL = 0.2
# Jumps are of a kind if they go the same way, and their sizes are within this factor.
_ALIKE = 2.5
# Fewer earlier occasions may be a handful of incidents, and the edge of a season that was still unknown.
_HABIT = 6


def habit_shares(values: Floats, expected: Floats, broken: Integers, edges: Integers) -> Floats:
    """At the `broken` places, the share of recent places that broke as far, if such jumps are a habit; else 0.

    The n-th of a run is compared with those that came as late in theirs, so brief spikes excuse no lasting surge.

    >>> y, broken = np.zeros(1000), np.arange(100, 1000, 100)
    >>> y[broken] = 9, 9, 9, 9, 9, 9, 9, -9, 20
    >>> habit_shares(y, np.zeros(1000), broken, np.array([0, 1000])).round(3).tolist()[5:]
    [0.0, 0.009, 0.0, 0.0]
    """
    errors = values[broken] - expected[broken]
    sizes = np.abs(errors)
    jumped = np.abs(values[broken - 1] - expected[broken]) < _STILL * sizes
    oldest = np.maximum(edges[edges.searchsorted(broken, "right") - 1], broken - MEMORY)
    shares, firsts = np.zeros(len(broken)), broken.searchsorted(oldest)
    for at in np.flatnonzero(np.arange(len(broken)) - firsts >= _HABIT).tolist():
        past = slice(firsts[at], at)
        along = errors[past] * np.sign(errors[at])
        kind = broken[past][jumped[past] & (along >= sizes[at] / _ALIKE) & (along / _ALIKE <= sizes[at])]
        if np.count_nonzero(np.diff(kind, append=broken[at]) > LONGEST_GROSS_EVENT) >= _HABIT:
            large = np.append(broken[past][sizes[past] >= NEARLY * sizes[at]], broken[at])
            depths = large - np.maximum.accumulate(np.where(np.diff(large, prepend=-2) > 1, large, 0))
            shares[at] = np.count_nonzero(depths[:-1] >= depths[-1]) / (broken[at] - oldest[at])
    return shares
