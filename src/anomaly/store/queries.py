"""The queries on models, and on what is saved of their state."""

from collections.abc import Collection, Iterable
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from anomaly.store.database import Database
from anomaly.store.points import Newest, delete_all

LEAST_REPORT_GAP = 0.5
"""Points that arrive within this many seconds are one report."""

_HEAD_FIELDS = "id, generation, revision, n_seen, ring_start"
_HEAD = f"SELECT {_HEAD_FIELDS} FROM models WHERE name = ?"


class Head(NamedTuple):
    """What a copy in memory is compared with, to see whether another process has moved on."""

    id: int
    generation: int = 0
    """Rises when what was learned is thrown away."""
    revision: int = 0
    """Rises with each checkpoint and each training."""
    n_seen: int = 0
    ring_start: int = 0


_HEADS = msgspec.json.Decoder(dict[str, Head])


def names(connection: Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM models ORDER BY name")]


def head(connection: Connection, name: str) -> Head | None:
    row = connection.execute(_HEAD, (name,)).fetchone()
    return Head(*row) if row else None


def heads(connection: Connection, names: Collection[str]) -> dict[str, Head]:
    """Of those that exist. They come as one row, as each row is a turn of the interpreter lock."""
    query = f"""SELECT json_group_object(name, json_array({_HEAD_FIELDS}))
        FROM (SELECT value FROM json_each(?)) CROSS JOIN models ON name = value"""
    [found] = connection.execute(query, (msgspec.json.encode(names).decode(),)).fetchone()
    return _HEADS.decode(found)


def head_is(database: Database, name: str, expected: Head | None) -> bool:
    return bool(database.fetch_one(_HEAD, (name,)) == expected)


def create_model(connection: Connection, name: str, labels: dict[str, str] | None) -> Head:
    added = connection.execute("INSERT INTO models (name, labels) VALUES (?, ?)", (name, _as_stored(labels)))
    return Head(added.lastrowid or 0)


def count_models(connection: Connection) -> int:
    return int(connection.execute("SELECT count(*) FROM models").fetchone()[0])


def set_labels(connection: Connection, model: int, labels: dict[str, str]) -> None:
    connection.execute("UPDATE models SET labels = ? WHERE id = ?", (_as_stored(labels), model))


def _as_stored(labels: dict[str, str] | None) -> str | None:
    return msgspec.json.encode(labels).decode() if labels else None


def labels(connection: Connection, model: int) -> str | None:
    """As JSON."""
    found: str | None = connection.execute("SELECT labels FROM models WHERE id = ?", (model,)).fetchone()[0]
    return found


def note_report(connection: Connection, model: int, now: float) -> None:
    """Learn how long the model goes between reports. Once that is known, an outage only doubles it."""
    connection.execute(
        """UPDATE models SET reports = reports + 1, arrived = ?1, longest_gap = iif(reports = 0, 0,
            max(0.999 * longest_gap, iif(reports < 10, ?1 - arrived, min(?1 - arrived, 2 * longest_gap))))
        WHERE id = ?2 AND (reports = 0 OR ?1 - arrived >= ?3)""",
        (now, model, LEAST_REPORT_GAP),
    )


def forget_reports(connection: Connection, model: int) -> None:
    connection.execute("UPDATE models SET reports = 0 WHERE id = ?", (model,))


def save_head(connection: Connection, new: Head, newest: Newest = (None, None)) -> None:
    connection.execute(
        """UPDATE models SET generation = ?2, revision = ?3, n_seen = ?4, ring_start = ?5,
        last_entry = coalesce(?6, last_entry), last_time = coalesce(?7, last_time) WHERE id = ?1""",
        new + newest,
    )


def description(connection: Connection, model: int) -> bytes:
    row = connection.execute("SELECT description FROM descriptions WHERE model = ?", (model,)).fetchone()
    return row[0] if row else b""


def checkpoint(connection: Connection, model: int) -> bytes:
    row = connection.execute("SELECT arrays FROM checkpoints WHERE model = ?", (model,)).fetchone()
    return row[0] if row else b""


def save_description(connection: Connection, model: int, described: bytes) -> None:
    connection.execute(
        "INSERT INTO descriptions VALUES (?, ?) ON CONFLICT (model) DO UPDATE SET description = excluded.description",
        (model, described),
    )


def save_checkpoint(connection: Connection, model: int, arrays: bytes) -> None:
    # An update in place leaves unchanged pages out of the log; a replace would write them all.
    connection.execute(
        "INSERT INTO checkpoints VALUES (?, ?) ON CONFLICT (model) DO UPDATE SET arrays = excluded.arrays",
        (model, arrays),
    )


def blocks(connection: Connection, model: int) -> list[bytes]:
    return [row[0] for row in connection.execute("SELECT arrays FROM blocks WHERE model = ? ORDER BY number", (model,))]


def save_blocks(connection: Connection, model: int, numbered: Iterable[tuple[int, bytes]]) -> None:
    connection.executemany("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", ((model, *block) for block in numbered))


def delete_blocks(connection: Connection, model: int, before: int = 2**62) -> None:
    connection.execute("DELETE FROM blocks WHERE model = ? AND number < ?", (model, before))


def delete_model(connection: Connection, model: int) -> None:
    delete_all(connection, model)
    for table in ("blocks", "checkpoints", "descriptions", "incidents"):
        connection.execute(f"DELETE FROM {table} WHERE model = ?", (model,))
    connection.execute("DELETE FROM models WHERE id = ?", (model,))
