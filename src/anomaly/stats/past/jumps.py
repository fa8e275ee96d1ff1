"""Jumps that are a habit of their series, such as a pump that starts or a kettle that boils.

The learned tail cannot give them their rate. It keeps gross errors out, and has no second hump for them. And they are
alike in size, not in deviations, which swing with how many of them the last fit has seen.
Outages that keep coming are no habit: they are gross, seldom and brief, and keep no schedule.
"""

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.error_tail import GROSS, LONGEST_GROSS_EVENT, MEMORY, NEARLY

# An error is a jump if the forecast was within this share of it from the value before: the series moved, not it.
_STILL = 0.2
# Jumps are of a kind if they go the same way, and their sizes are within this factor.
_ALIKE = 2.5
# Fewer earlier occasions may be a handful of incidents, and the edge of a season that was still unknown.
_HABIT = 6
# Outages and surges come less often than once in so many steps, as in `times`, and most are over within so many.
_SELDOM, _BRIEF = 200, 60
# On a schedule, this share of the waits are whole beats, to within this share of one, and at most so many.
_MOST, _ON_TIME, _LONGEST_REST = 0.75, 0.1, 4


def habit_shares(values: Floats, expected: Floats, deviations: Floats, broken: Integers, edges: Integers) -> Floats:
    """At the `broken` places, the share of recent places that broke as far, if such jumps are a habit; else 0.

    The n-th of a run is compared with those that came as late in theirs, so brief spikes excuse no lasting surge.

    >>> y, broken = np.zeros(1000), np.arange(100, 1000, 100)
    >>> y[broken] = 9, 9, 9, 9, 9, 9, 9, -9, 20
    >>> habit_shares(y, np.zeros(1000), np.abs(y), broken, np.array([0, 1000])).round(3).tolist()[5:]
    [0.0, 0.009, 0.0, 0.0]
    """
    errors = values[broken] - expected[broken]
    sizes = np.abs(errors)
    jumped = np.abs(values[broken - 1] - expected[broken]) < _STILL * sizes
    oldest = np.maximum(edges[edges.searchsorted(broken, "right") - 1], broken - MEMORY)
    shares, firsts = np.zeros(len(broken)), broken.searchsorted(oldest)
    for at in np.flatnonzero(np.arange(len(broken)) - firsts >= _HABIT).tolist():
        past, place = slice(firsts[at], at), broken[at]
        along = errors[past] * np.sign(errors[at])
        kind = broken[past][jumped[past] & (along >= sizes[at] / _ALIKE) & (along / _ALIKE <= sizes[at])]
        occasions = kind[np.diff(kind, append=place) > LONGEST_GROSS_EVENT]
        if len(occasions) < _HABIT:
            continue
        # Lesser ones may be the noise's own heavy tail.
        gross = 2 * np.count_nonzero(deviations[occasions] > GROSS) > len(occasions)
        if gross and _are_incidents(occasions, values[:place], expected, place - oldest[at]):
            continue
        large = np.append(broken[past][sizes[past] >= NEARLY * sizes[at]], place)
        depths = large - np.maximum.accumulate(np.where(np.diff(large, prepend=-2) > 1, large, 0))
        shares[at] = np.count_nonzero(depths[:-1] >= depths[-1]) / (place - oldest[at])
    return shares


def _are_incidents(occasions: Integers, values: Floats, expected: Floats, span: int) -> bool:
    """Whether they are seldom within that `span`, are soon over, and keep no schedule."""
    if _SELDOM * len(occasions) > span or _keep_a_beat(np.diff(occasions, append=len(values))):
        return False
    after = values.take(occasions[:, None] + np.arange(_BRIEF), mode="clip")
    back = np.abs(after - expected[occasions, None]) < np.abs(after - after[:, :1])
    return bool(back.any(axis=1).mean() > 0.5)


def _keep_a_beat(waits: Integers) -> bool:
    """A job may rest at weekends, and the forecast foresees some of its runs, so a wait may last several beats."""
    beats = waits / waits[:, None]
    return bool((np.abs(beats - beats.round().clip(1, _LONGEST_REST)) < _ON_TIME).mean(axis=1).max() >= _MOST)
