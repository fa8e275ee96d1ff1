"""How much of a series has been seen at each place, and when a choice made from it is looked at again."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from anomaly.stats.arrays import Integers

_MEMORY, _LONGEST_WAIT = 1000, 200


def count_so_far(marks: NDArray[np.bool_], edges: Integers) -> Integers:
    """Within each series, up to and including each place."""
    counts = np.r_[0, np.cumsum(marks)]
    return np.asarray(counts[1:] - np.repeat(counts[edges[:-1]], np.diff(edges)))


def series_with(marks: NDArray[np.bool_], edges: Integers) -> list[int]:
    return list(np.unique(edges.searchsorted(np.flatnonzero(marks), "right") - 1).tolist())


def reviews(length: int, warm_up: int) -> Iterator[tuple[int, int]]:
    """The bounds of the last 1,000 values: after `warm_up`, and whenever their number has grown by a third, or by 200.

    >>> list(reviews(70, 36))
    [(0, 36), (0, 48), (0, 64)]
    """
    count = warm_up
    while count <= length:
        yield max(count - _MEMORY, 0), count
        count += min(count // 3, _LONGEST_WAIT)
