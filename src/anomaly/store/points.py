"""Where points are kept. A point's position counts from 0 over the lifetime of its model.

A commit appends each model's new points to one journal, so that it writes a few pages however many models it
has. Each entry names the model's previous one, as an index would take a page a model. Every so often a model's
entries are joined into a run, from which its history is read, and the journal is cut from its old end.
"""

import sys
from collections.abc import Iterator
from sqlite3 import Connection

import msgspec
from msgspec import Struct

from anomaly.errors import StoreError
from anomaly.store.checksum import sealed, unsealed

RUN_POINTS = 64
_LARGEST_ENTRY_BYTES, _LARGEST_RUN_BYTES = 8192, 65_536
_RUNS_PER_QUERY = 16
_ENTRIES_PER_CUT, _FEWEST_ENTRIES, _ENTRIES_PER_MODEL = 512, 2048, 80
# Ids can be used again once the newest entries are deleted, so a link counts only to an older entry of the model.
_CHAIN = """WITH RECURSIVE chain AS (
    SELECT journal.*, max(in_runs, :start) AS least FROM models JOIN journal ON journal.id = last_entry
    WHERE models.id = :model AND model = :model
    UNION ALL SELECT journal.*, least FROM chain JOIN journal ON journal.id = chain.previous
    WHERE chain.start > least AND journal.id < chain.id AND journal.model = :model)"""
_ADD_ENTRY = "INSERT INTO journal VALUES (NULL, ?1, (SELECT last_entry FROM models WHERE id = ?1), ?2, ?3, ?4)"

Newest = tuple[int | None, float | None]
"""A model's last entry and the time of its last point; None for what has not changed."""
_Piece = tuple[int, int, bytes]
"""The points from one position up to another, each as MessagePack, after one checksum."""


class StoredPoint(Struct, array_like=True, gc=False):
    position: int
    time: float
    arrived: float
    record: bytes
    probability: float | None = None
    anomaly: bool = False
    verdict: bytes | None = None


_ENCODER, _DECODER = msgspec.msgpack.Encoder(), msgspec.msgpack.Decoder(list[StoredPoint])


class Appender:
    """Takes a model's next points, and writes a run whenever one is full.

    It keeps the points of the run to come, since their entries lie on as many pages of the journal.
    """

    __slots__ = ("_encoded", "_flushed", "_flushed_bytes", "_start", "_stop", "_time")

    def __init__(self) -> None:
        self._time: float | None = None
        self._begin_at(0)

    @property
    def nbytes(self) -> int:
        return sys.getsizeof(self._encoded)

    def _begin_at(self, position: int) -> None:
        self._start = self._flushed = self._stop = position
        self._encoded, self._flushed_bytes = bytearray(), 0

    def add(self, connection: Connection, model: int, point: StoredPoint) -> None:
        if point.position != self._stop:
            self._begin_at(point.position)
        size = len(self._encoded)
        _ENCODER.encode_into(point, self._encoded, size)
        self._stop, self._time = point.position + 1, point.time
        too_large = (grown := len(self._encoded)) > size + _LARGEST_ENTRY_BYTES or grown > _LARGEST_RUN_BYTES
        # The id spreads the runs of a fleet that moves in step over its rounds.
        if (self._stop + model) % RUN_POINTS == 0 or too_large:
            if connection.execute("SELECT in_runs FROM models WHERE id = ?", (model,)).fetchone()[0] == self._start:
                _save_run(connection, model, (self._start, self._stop, sealed(self._encoded)))
                self._begin_at(self._stop)
            else:
                self.end_run(connection, model)

    def end_run(self, connection: Connection, model: int) -> None:
        _make_run(connection, model, *([self._take()] if self._flushed < self._stop else []))
        self._begin_at(self._stop)

    def flush(self, connection: Connection, model: int) -> Newest:
        """Write the rest to the journal. What comes back must be saved with the model's head."""
        time, self._time = self._time, None
        if self._flushed == self._stop:
            return None, time
        start, stop, points = self._take()
        entry = connection.execute(_ADD_ENTRY, (model, start, stop, bytearray(points))).lastrowid  # bytes bind slowly
        if entry and entry % _ENTRIES_PER_CUT == 0:
            _cut_journal(connection, entry)
        return entry, time

    def _take(self) -> _Piece:
        piece = self._flushed, self._stop, sealed(self._encoded[self._flushed_bytes :])
        self._flushed, self._flushed_bytes = self._stop, len(self._encoded)
        return piece


def read(connection: Connection, model: int, start: int, stop: int) -> Iterator[StoredPoint]:
    """Every point from position `start` up to `stop`, or an error."""
    position, pieces = start, _pieces(connection, model, start)
    while position < stop:
        try:
            first, end, encoded = next(pieces, (position, position, sealed(b"")))
            points = _DECODER.decode(b"\xdd" + (end - first).to_bytes(4) + unsealed(encoded))  # an array of so many
        except (msgspec.DecodeError, ValueError, OverflowError, TypeError, AttributeError) as error:
            raise StoreError(f"The store is damaged: point {position + 1} cannot be read ({error}).") from None
        wanted = points[max(position - first, 0) : max(stop - first, 0)]
        if not wanted or wanted[0].position != position or wanted[-1].position != position + len(wanted) - 1:
            raise StoreError(f"The store is damaged: point {position + 1} of a model is missing.")
        yield from wanted
        position += len(wanted)


def add_key(connection: Connection, model: int, position: int, retry_key: str) -> None:
    connection.execute("INSERT INTO retries VALUES (?, ?, ?)", (model, position, retry_key))


def position_of_key(connection: Connection, model: int, retry_key: str) -> int | None:
    row = connection.execute("SELECT position FROM retries WHERE model = ? AND key = ?", (model, retry_key)).fetchone()
    return row[0] if row else None


def delete_before(connection: Connection, model: int, position: int) -> None:
    """Whole runs only, so a few earlier points may stay."""
    connection.execute("DELETE FROM runs WHERE model = ? AND stop <= ?", (model, position))
    connection.execute("DELETE FROM retries WHERE model = ? AND position < ?", (model, position))


def delete_all(connection: Connection, model: int) -> None:
    delete_before(connection, model, 2**62)
    connection.execute("UPDATE models SET in_runs = 0, last_time = NULL WHERE id = ?", (model,))
    query = f"{_CHAIN} DELETE FROM journal WHERE id IN (SELECT id FROM chain)"
    connection.execute(query, {"model": model, "start": 0})
    connection.execute("UPDATE models SET last_entry = NULL WHERE id = ?", (model,))


def _pieces(connection: Connection, model: int, start: int) -> Iterator[_Piece]:
    # No query is left half read: it would hold its connection to the store as it then was.
    query = "SELECT start, stop, CAST(points AS BLOB) FROM runs WHERE model = ? AND stop > ? ORDER BY stop LIMIT ?"
    limit = 1
    while runs := connection.execute(query, (model, start, limit)).fetchall():
        yield from runs
        start, limit = runs[-1][1], _RUNS_PER_QUERY
    yield from _entries(connection, model, start)


def _entries(connection: Connection, model: int, start: int) -> list[_Piece]:
    """Those that are in no run yet, and reach past `start`."""
    query = f"{_CHAIN} SELECT start, stop, CAST(points AS BLOB) FROM chain WHERE stop > least"
    return sorted(connection.execute(query, {"model": model, "start": start}).fetchall())


def _make_run(connection: Connection, model: int, *new: _Piece) -> None:
    if pieces := [*_entries(connection, model, 0), *new]:
        start, stop = pieces[0][0], pieces[-1][1]
        try:
            encoded = sealed(b"".join([unsealed(piece[2]) for piece in pieces]))
        except ValueError:  # the damage stays for this model's readers to find, and stops no other model's commit
            encoded = b"".join([piece[2] for piece in pieces])
        _save_run(connection, model, (start, stop, encoded))


def _save_run(connection: Connection, model: int, run: _Piece) -> None:
    connection.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", (model, *run))
    connection.execute("UPDATE models SET in_runs = ? WHERE id = ?", (run[1], model))


def _cut_journal(connection: Connection, newest: int) -> None:
    """Keep enough for each model to fill a run. One that is slower than the others gets a short run."""
    oldest, n_models = connection.execute("SELECT min(id), (SELECT count(*) FROM models) FROM journal").fetchone()
    last = min(newest - max(_FEWEST_ENTRIES, _ENTRIES_PER_MODEL * n_models), oldest + 2 * _ENTRIES_PER_CUT)
    query = """SELECT DISTINCT model FROM journal CROSS JOIN models ON models.id = model
        WHERE journal.id <= ? AND stop > in_runs"""
    for (model,) in connection.execute(query, (last,)).fetchall():
        _make_run(connection, model)
    connection.execute("DELETE FROM journal WHERE id <= ?", (last,))
