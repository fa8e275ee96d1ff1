"""Many models' descriptions at once."""

from collections.abc import Iterator
from sqlite3 import Connection

import msgspec

# A chunk is one row: each row costs a turn of the interpreter lock, which is slow to get beside a busy writer.
_CHUNK = """SELECT json_group_array(json_array(name, hex(description), n_seen, ring_start, labels)) FROM (
    SELECT * FROM (SELECT * FROM models ORDER BY name LIMIT ? OFFSET ?) LEFT JOIN descriptions ON model = id)"""
_CHUNK_MODELS = 500


def described(connection: Connection, start: int, stop: int) -> Iterator[tuple[str, bytes, int, int, str | None]]:
    """Name, description, points seen, start of the ring and labels of those from `start` up to `stop` by name."""
    for offset in range(start, stop, _CHUNK_MODELS):
        [chunk] = connection.execute(_CHUNK, (min(_CHUNK_MODELS, stop - offset), offset)).fetchone()
        for name, description, n_seen, ring_start, labels in sorted(msgspec.json.decode(chunk)):
            yield name, bytes.fromhex(description), n_seen, ring_start, labels
