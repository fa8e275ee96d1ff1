"""Whether a key parts rows at irregular times into the series of separate senders, or only describes events."""

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.selection import median_of_few

_OFTEN, _APART = 0.1, 5.0  # of the rows; in steps of one sender
_MOST_ROWS = 30_000


def lie_in_blocks(series: Integers, times: Integers) -> bool:
    """Whether the table has each in turn, and time mostly starts again with it, and nowhere else."""
    changes, falls = series[1:] != series[:-1], times[1:] < times[:-1]
    count = int(series.max())
    return bool(np.count_nonzero(changes) == count <= 2 * np.count_nonzero(falls) and changes[falls].all())


def keep_their_levels(numbers: Floats, series: Integers, by_time: Integers) -> bool:
    """Whether they often take turns, and the values of some column then leap by far more than each one's own steps."""
    turns = by_time[:_MOST_ROWS]
    by_series = turns[series[turns].argsort(kind="stable")]
    switches, stays = np.diff(series[turns]) != 0, np.diff(series[by_series]) == 0
    if switches.mean() < _OFTEN:
        return False
    return any(
        0 < _APART * _usual_step(values[by_series], stays) < _usual_step(values[turns], switches)
        for values in numbers.T
    )


def _usual_step(values: Floats, chosen: np.ndarray) -> float:
    """Half of it, which cannot overflow."""
    return median_of_few(np.abs(np.diff(values / 2))[chosen])
