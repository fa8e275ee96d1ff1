"""Series that are 0 until they begin, as a product's sales are before its launch.

Those zeros have no season and no noise, so a fit that took them in would miss on both sides of the launch.
"""

from typing import NamedTuple

import numpy as np

from anomaly.detectors.changes import longest_stretch
from anomaly.stats.arrays import Floats, Integers

_FEWEST_ZEROS, _FEWEST_AFTER = 12, 40
_OPENING_VALUES = 8


class Launch(NamedTuple):
    zeros: slice
    """The places before it."""
    opening: list[int]
    """The places of the first few moves to a value other than 0."""


def from_launches(values: Floats, edges: Integers) -> tuple[Floats, list[Launch]]:
    """`values`, of shape [slots] or [slots, columns], with holes for the zeros before each launch; and the launches.

    The zeros must be over twice as many as the values of any later pause, at 0 or at another value, as a switch or a
    count of rare events makes. What follows must last and be mostly not 0.

    >>> from_launches(np.r_[np.ones(60), np.zeros(20), 1:41], np.array([0, 60, 120]))[1]
    [Launch(zeros=slice(60, 80, None), opening=[80, 81, 82, 83, 84, 85, 86, 87])]
    """
    table, found = values[:, None] if values.ndim == 1 else values, list[Launch]()
    long = (edges[1:] - edges[:-1] >= _FEWEST_ZEROS + _FEWEST_AFTER).nonzero()[0]
    idle = ~(np.abs(table[edges[long, None] + np.arange(_FEWEST_ZEROS)]) > 0).any(axis=1)
    for at, column in zip(*idle.nonzero(), strict=True):
        start, stop = edges[long[at] : long[at] + 2].tolist()
        known = start + np.flatnonzero(~np.isnan(table[start:stop, column]))
        active = np.flatnonzero(table[known, column])
        if len(active) < _FEWEST_AFTER or active[0] < _FEWEST_ZEROS:
            continue
        moves = active[table[known[active], column] != table[known[active - 1], column]]
        after, longest_pause = len(known) - active[0], np.diff(moves, append=len(known)).max() - 1
        if longest_stretch(len(known)) < after < 2 * len(active) and active[0] > 2 * longest_pause:
            table, zeros = table if found else table.copy("K"), slice(start, int(known[active[0]]))
            table[zeros, column] = np.nan
            found.append(Launch(zeros, known[moves[:_OPENING_VALUES]].tolist()))
    return table.reshape(values.shape), found
