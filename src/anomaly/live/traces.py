"""A model's ring as arrays, with what its `distance` version expected of each value.

Verdicts hold a range only for flagged points, so a copy of that version is run over the stored points. No model
is opened or locked. A trace is kept, and later takes in only the points that are new.
"""

import math
import threading
from collections import OrderedDict
from itertools import pairwise
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import numpy as np

from anomaly.detectors.running.detector import AFRESH, EXPECTED, SCALE
from anomaly.detectors.running.preparation import BASE, STRETCH, VALUE
from anomaly.live.columns import Column, Columns
from anomaly.live.history import Span
from anomaly.live.points import newest_after
from anomaly.live.records import read_record
from anomaly.live.running import Readings, RunningVersions
from anomaly.live.settings import Settings
from anomaly.stats.arrays import Floats, Integers
from anomaly.store import points as stored_points
from anomaly.store.queries import Head

MOST_POINTS = 500_000
_CHUNK, _KEPT_BYTES, _KEPT_TRACES = 8192, 96 << 20, 64
_CAME, _JUDGED, _BASE, _STRETCH, _EXPECTED, _SCALE, _LAYERS = range(7)
_LEARNED, _EXCLUDED, _LATE = range(3)
_UNSETTLED = 17  # the distance version judges nothing before it has seen so many values


class Trace(NamedTuple):
    """Points in order of arrival, from lifetime position `start`. NaN stands for none."""

    start: int
    points: Floats
    """Rows of time, probability, and 1 for a flag."""
    columns: Floats
    """Layers by column and point: the value as it came; the value as judged, which for a counter is its rise per
    usual interval; the total that a counter rose from, and in how many such intervals; the expected judged value; and
    the scale of a miss."""


class Traces:
    """The most recently used traces, within a budget of memory."""

    def __init__(self) -> None:
        self._tracers: OrderedDict[object, _Tracer] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, connection: Connection, head: Head, settings: Settings, columns: list[Column]) -> Trace:
        key, start = (head.id, head.generation, *columns), max(head.ring_start, head.n_seen - MOST_POINTS)
        with self._lock:
            tracer = self._tracers.pop(key, None)
            if tracer is None or tracer.stop < start:
                tracer = _Tracer(settings, columns, start)
            self._tracers[key] = tracer
            while len(self._tracers) > 1 and (len(self._tracers) > _KEPT_TRACES or self._nbytes() > _KEPT_BYTES):
                self._tracers.popitem(last=False)
        try:
            return tracer.trace(connection, head, start)
        except BaseException:
            with self._lock:  # it may have learned points that it did not keep
                self._tracers.pop(key, None)
            raise

    def _nbytes(self) -> int:
        return sum(tracer.nbytes for tracer in self._tracers.values())


class _Tracer:
    def __init__(self, settings: Settings, columns: list[Column], start: int) -> None:
        self._columns, self._follower = Columns(settings, columns), _Follower(settings, columns)
        self._trace = Trace(start, np.empty((3, 0)), np.empty((_LAYERS, len(columns), 0)))
        self._first, self._lock = start, threading.Lock()

    @property
    def stop(self) -> int:
        return self._trace.start + int(self._trace.points.shape[1])

    @property
    def nbytes(self) -> int:
        return self._trace.points.nbytes + self._trace.columns.nbytes

    def trace(self, connection: Connection, head: Head, start: int) -> Trace:
        with self._lock:
            if self.stop < head.n_seen:
                edges = [*range(self.stop, head.n_seen, _CHUNK), head.n_seen]
                kept = _part(self._trace, start, self.stop)
                parts = [kept, *(self._read(connection, head.id, *edge) for edge in pairwise(edges))]
                points, columns = (
                    np.hstack([each.points for each in parts]),
                    np.dstack([each.columns for each in parts]),
                )
                self._trace = Trace(kept.start, points, columns)
            # Another request may have seen a later store than this one does.
            return _part(self._trace, start, head.n_seen)

    def _read(self, connection: Connection, model: int, start: int, stop: int) -> Trace:
        facts, rows, encode = [], [], self._columns.encode
        for stored in stored_points.read(connection, model, start, stop):
            facts.append((stored.time, stored.probability, stored.anomaly, stored.arrived))
            if self._columns.all:
                rows.append(encode(read_record(stored), learn=False, strict=False).row)
        points, values = np.array(facts, float).T, np.array(rows).reshape(stop - start, len(self._columns.all))
        layers = self._follower.follow(Span(points[0].copy(), values), points[3])
        layers[_EXPECTED:, :, : max(self._first + _UNSETTLED - start, 0)] = np.nan
        return Trace(start, points[:3], layers)


class _Follower:
    """A copy of a model's `distance` version."""

    def __init__(self, settings: Settings, columns: list[Column]) -> None:
        self._version, self._excluded, self._newest = settings.distance_version, settings.excluded, -math.inf
        versions = {self._version: settings.versions[self._version]} if self._version else {}
        self._running = RunningVersions(msgspec.structs.replace(settings, versions=versions), columns, {})
        self._numeric = [place for place, column in enumerate(columns) if column.type == "numeric"]
        self._counting = np.array([settings.column_types.get(columns[at].name) == "counter" for at in self._numeric])

    def follow(self, span: Span, arrived: Floats) -> Floats:
        """The layers of the next points."""
        layers = np.full((_LAYERS, *span.rows.T.shape), np.nan)
        layers[_CAME] = span.rows.T
        if self._version and self._numeric:
            fates = self._fates(span.times, arrived)
            for first, last in pairwise([0, *(np.flatnonzero(np.diff(fates)) + 1).tolist(), len(fates)]):
                learn, passing = fates.item(first) == _LEARNED, fates.item(first) == _EXCLUDED
                readings = self._running.read(Span(span.times[first:last], span.rows[first:last]), learn, passing)
                layers[_JUDGED:, self._numeric, first:last] = self._layers(readings, self._version, learn)
        return layers

    def _layers(self, readings: Readings, version: str, learn: bool) -> Floats:
        prepared, found = readings.points.prepared, readings.by_version[version].columns
        layers = np.vstack([prepared[[VALUE, BASE, STRETCH]], found[[EXPECTED, SCALE]]])
        judged, base, _, expected, scale = layers
        # A column starts afresh when it is found to be a counter, and again if it turns out to be none.
        afresh = judged == AFRESH
        counting = self._counting ^ np.logical_xor.accumulate(afresh & learn)
        self._counting, unknown = counting[-1], scale == 0
        judged[afresh] = base[~counting] = expected[unknown] = scale[unknown] = np.nan
        return layers.transpose(0, 2, 1)

    def _fates(self, times: Floats, arrived: Floats) -> Integers:
        fates = np.full(len(times), _LEARNED, np.int64)
        for start, end in self._excluded:
            fates[(start <= times) & (times <= end)] = _EXCLUDED
        for at, (time, arrival) in enumerate(zip(times.tolist(), arrived.tolist(), strict=True)):
            if time < self._newest:
                fates[at] = _LATE
            self._newest = newest_after(self._newest, time, arrival)
        return fates


def _part(trace: Trace, start: int, stop: int) -> Trace:
    start = max(start, trace.start)
    part = slice(start - trace.start, max(stop - trace.start, 0))
    return Trace(start, trace.points[:, part], trace.columns[:, :, part])
