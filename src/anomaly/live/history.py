"""The encoded points of a model, in memory."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from anomaly.stats.arrays import Floats, Integers

SAMPLE_SIZE = 4096
# Uneven offsets keep an evenly spread sample from locking on to a cycle in the data.
_SAMPLE_OFFSETS = np.arange(SAMPLE_SIZE, dtype=np.int64) ** 2 * 40_503 % 65_521


class Span(NamedTuple):
    """Consecutive points. Rows are never overwritten, so another thread may read a span without a lock."""

    times: Floats
    rows: Floats


class History:
    """The points with lifetime positions from `start` up to `stop`."""

    def __init__(self, start: int, span: Span | None = None) -> None:
        self._times, self._rows = span or Span(np.empty(0), np.empty((0, 0)))
        self._origin = self.start = start
        self.stop = start + len(self._times)
        self._width, self._last_time = self._rows.shape[1], self._times.item(-1) if len(self._times) else -math.inf
        self.in_order_from = start + int(np.flatnonzero(np.diff(self._times) < 0).max(initial=-1)) + 1
        """From this position on, no time is earlier than the one before it."""

    @property
    def nbytes(self) -> int:
        return self._times.nbytes + self._rows.nbytes

    def append(self, time: float, row: list[float]) -> None:
        if self.stop - self._origin == len(self._times) or len(row) > self._width:
            self._make_room(len(row))
        if time < self._last_time:
            self.in_order_from = self.stop
        at = self.stop - self._origin
        self._times[at] = self._last_time = time
        self._rows[at] = row
        self.stop += 1

    def span(self, start: int, stop: int) -> Span:
        part = slice(start - self._origin, stop - self._origin)
        return Span(self._times[part], self._rows[part])

    def forget_before(self, start: int) -> None:
        if start > self.start:
            self.start = start

    def compact(self) -> None:
        """Give back the memory of forgotten points now, and not when more room is next needed."""
        self._make_room(self._width)

    def _make_room(self, width: int) -> None:
        times, rows = self.span(self.start, self.stop)
        room = len(times) + len(times) // 4 + 32
        self._times, self._rows = np.empty(room), np.empty((room, width))
        self._times[: len(times)] = times
        self._rows[: len(rows), : rows.shape[1]] = rows
        self._rows[: len(rows), rows.shape[1] :] = np.nan
        self._origin, self._width = self.start, width


@lru_cache(maxsize=16)
def spread_sample(count: int, size: int = SAMPLE_SIZE) -> Integers:
    """At most `size` of the places 0 to `count`, one from each stretch, so that no cost grows with the ring.

    Callers share the array, and must not change it.
    """
    if count <= size:
        return np.arange(count)
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + (_SAMPLE_OFFSETS[:size] * (edges[1:] - edges[:-1]) >> 16)
