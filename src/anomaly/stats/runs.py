"""Grouping flags into runs."""

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Integers


def run_bounds(marks: NDArray[np.bool_]) -> Integers:
    """A row for each run of marks: its start and its stop.

    >>> run_bounds(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    padded = np.zeros(len(marks) + 2, np.bool_)
    padded[1:-1] = marks
    return np.not_equal(padded[1:], padded[:-1]).nonzero()[0].reshape(-1, 2)


def run_numbers(places: Integers, groups: Integers) -> Integers:
    """For flags at ascending `places`, the run of each from 0. A run ends with its group, or at a gap."""
    opens = np.ones(len(places), np.bool_)
    opens[1:] = (np.diff(places) > 1) | (groups[1:] != groups[:-1])
    return np.asarray(opens.cumsum(dtype=np.int64) - 1)
