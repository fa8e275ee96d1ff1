"""The peaks that some scores had at this time in each of the last two weeks.

The state, zeros at first, is a ring with a row for each slot of time, and a last row for the newest slot's number.
"""

import math

import numpy as np
from numpy.typing import NDArray

from anomaly.jit import inlined

_SLOT_SECONDS, _SLOTS_A_WEEK, _WEEKS = 3 * 3600, 56, 2
_RING = _WEEKS * _SLOTS_A_WEEK + 2
WEEK_ROWS = _RING + 1


@inlined
def row_to_raise(week: NDArray[np.float32], clock: float) -> int:
    """The row of this time's slot; -1 for the point that opens it.

    So a stream with a point a day keeps no peaks. Its scores of a week ago would be those of the same event.
    """
    slot, newest = math.floor(clock / _SLOT_SECONDS), int(week[_RING, 0])
    for passed in range(max(newest, slot - _RING) + 1, slot + 1):
        week[passed % _RING] = 0.0
    week[_RING, 0] = slot if slot != newest - 1 else newest  # the clock may be put back an hour
    return slot % _RING if slot == newest else -1


@inlined
def weekly_peak(week: NDArray[np.float32], clock: float, score: int) -> float:
    """What one score reached in both weeks, over the two nearest slots. What came only once was an incident."""
    reached, newest, first = math.inf, int(week[_RING, 0]), math.floor(clock / _SLOT_SECONDS - 0.5)
    for _ in range(_WEEKS):
        peak, first = 0.0, first - _SLOTS_A_WEEK
        for slot in range(max(first, newest - _RING + 1), min(first + 1, newest) + 1):
            peak = max(peak, week[slot % _RING, score])
        reached = min(reached, peak)
    return reached
