"""Whether a key parts rows at irregular times into the series of separate senders, or only describes events.

The values cannot say: they differ by a status as they do by a sensor, and parted by status an outage is ordinary.
"""

import re

import numpy as np

from anomaly.stats.arrays import Floats, Integers
from anomaly.stats.quantiles import median_of

_SENDER_NAME = re.compile(
    r"(?i)(.+[_ .-])?(sensor|device|dev|entity|host|node|machine|meter|station|probe|instance|server|room|metric"
    r"|measurement|series|signal|tag|symbol|ticker)[_ .-]?(id|name|key|no)?"
)
_OFTEN, _APART = 0.1, 5.0  # of the rows; in steps of one sender
_FEWEST_ROWS, _MOST_ROWS = 40, 30_000


def take_turns(series: Integers, by_time: Integers) -> bool:
    """Whether they often do, and most rows are in series that are long enough to judge."""
    sizes = np.bincount(series)
    return bool(
        2 * sizes[sizes >= _FEWEST_ROWS].sum() > len(series) and (np.diff(series[by_time]) != 0).mean() > _OFTEN
    )


def names_senders(key: str) -> bool:
    return _SENDER_NAME.fullmatch(key) is not None


def keep_their_levels(numbers: Floats, series: Integers, by_time: Integers) -> bool:
    """Whether the values of some column leap from one to another by far more than each one's own steps."""
    turns = by_time[:_MOST_ROWS]
    by_series = turns[series[turns].argsort(kind="stable")]
    switches, stays = np.diff(series[turns]) != 0, np.diff(series[by_series]) == 0
    return any(
        0 < _usual_step(each[by_series], stays) < _usual_step(each[turns], switches) / _APART for each in numbers.T
    )


def _usual_step(values: Floats, chosen: np.ndarray) -> float:
    """Half of it, which cannot overflow."""
    return median_of(np.abs(np.diff(values / 2))[chosen])
