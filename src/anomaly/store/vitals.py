"""Whether the store works, and how much it holds."""

from contextlib import suppress
from typing import NamedTuple

from anomaly.store import queries
from anomaly.store.database import Database
from anomaly.store.file import FILE_NAME

_NO_MODEL = 0
_TRIAL_BYTES = 64 << 10


class Contents(NamedTuple):
    models: int
    open_incidents: dict[str, int]
    """By kind."""
    file_bytes: int


def contents(database: Database) -> Contents:
    with database.reading() as connection:
        models = queries.count_models(connection)
        incidents = dict(connection.execute("SELECT kind, count(*) FROM incidents WHERE closed IS NULL GROUP BY kind"))
    size = 0
    for name in (FILE_NAME, f"{FILE_NAME}-wal"):
        with suppress(OSError):
            size += (database.folder / name).stat().st_size if database.folder else 0
    return Contents(models, incidents, size)


def try_reading(database: Database) -> None:
    database.check_in_place()
    database.fetch_one("SELECT generation FROM models LIMIT 1", ())


def try_writing(database: Database) -> None:
    """Commit about as much as a model's checkpoint, then take it back."""
    with database.writing() as connection:
        connection.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, randomblob(?))", (_NO_MODEL, _TRIAL_BYTES))
    with database.writing() as connection:
        connection.execute("DELETE FROM checkpoints WHERE model = ?", (_NO_MODEL,))
