"""Series of like lengths as the rows of one table, so that a ragged fleet needs no call for each length."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Integers
from anomaly.stats.batches import like_lengths

_CELLS_AT_ONCE = 1 << 16


class Padded(NamedTuple):
    """Some of many series that lie end to end."""

    firsts: Integers
    lengths: Integers

    def rows(self, values: np.ndarray) -> np.ndarray:
        """As long as the longest. Past the end of a series, numbers are NaN and marks mean nothing."""
        first, stop, longest = self.firsts[0], self.firsts[-1] + self.lengths[-1], int(self.lengths.max())
        if stop - first == len(self.firsts) * longest == self.lengths.sum():
            return values[first:stop].reshape(-1, longest)
        rows = values.take(self.firsts[:, None] + np.arange(longest), mode="clip")
        if rows.dtype.kind == "f" and self.lengths.min() < longest:
            rows[np.arange(longest) >= self.lengths[:, None]] = np.nan
        return rows

    def places(self, marks: np.ndarray) -> Integers:
        rows, offsets = np.divmod(np.flatnonzero(marks), marks.shape[1])
        return np.asarray(self.firsts[rows] + offsets)


def of_like_lengths(edges: Integers, chosen: np.ndarray) -> Iterator[Padded]:
    """The `chosen` series, in batches that fit the cache."""
    lengths = (edges[1:] - edges[:-1]) * chosen
    return (Padded(edges[numbers], lengths[numbers]) for numbers in like_lengths(lengths, _CELLS_AT_ONCE))
