"""Grouping flags into runs."""

import numpy as np

from anomaly.stats.arrays import Integers


def run_numbers(places: Integers, groups: Integers) -> Integers:
    """For flags at ascending `places`, the run of each from 0. A run ends with its group, or at a gap."""
    opens = np.ones(len(places), np.bool_)
    opens[1:] = (np.diff(places) > 1) | (groups[1:] != groups[:-1])
    return np.asarray(opens.cumsum(dtype=np.int64) - 1)
