"""The tables, and the migrations that bring any older store up to them."""

import sqlite3

from anomaly.errors import StoreError

APPLICATION_ID = 0x414E4F4D  # "ANOM"

# Entry n takes a store from format n to n + 1. A released entry never changes: add another.
MIGRATIONS: list[list[str]] = [
    [
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE models (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            generation INTEGER NOT NULL DEFAULT 0,
            revision INTEGER NOT NULL DEFAULT 0,
            n_seen INTEGER NOT NULL DEFAULT 0,
            ring_start INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE TABLE descriptions (model INTEGER PRIMARY KEY, description BLOB NOT NULL)",
        """CREATE TABLE points (
            model INTEGER NOT NULL,
            position INTEGER NOT NULL,
            time REAL NOT NULL,
            arrived REAL NOT NULL,
            record BLOB NOT NULL,
            probability REAL,
            anomaly INTEGER NOT NULL,
            verdict BLOB,
            retry_key TEXT,
            UNIQUE (model, position)
        )""",
        "CREATE UNIQUE INDEX retries ON points (model, retry_key) WHERE retry_key IS NOT NULL",
        "CREATE TABLE checkpoints (model INTEGER PRIMARY KEY, arrays BLOB NOT NULL)",
        """CREATE TABLE blocks (
            model INTEGER NOT NULL,
            number INTEGER NOT NULL,
            arrays BLOB NOT NULL,
            PRIMARY KEY (model, number)
        )""",
    ],
]


def format_version(connection: sqlite3.Connection) -> int:
    """0 for an empty database. Refuses another program's, or a later release's."""
    version, application, n_tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or n_tables):
        raise StoreError("The database belongs to another program; choose another folder for the store.")
    if version > len(MIGRATIONS):
        raise StoreError(
            f"The store has format {version} and this release reads up to {len(MIGRATIONS)}; upgrade anomaly."
        )
    return int(version)


def migrate(connection: sqlite3.Connection) -> None:
    """Call inside a write transaction, so that a store is migrated wholly or not at all."""
    for statements in MIGRATIONS[format_version(connection) :]:
        for statement in statements:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
