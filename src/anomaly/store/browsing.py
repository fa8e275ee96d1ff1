"""The queries that page through a store's models."""

from sqlite3 import Connection
from typing import NamedTuple

_MATCHES = "(:search = '' OR instr(lower(name || ' ' || coalesce(labels, '')), lower(:search)))"
_TROUBLED = "SELECT model FROM incidents WHERE closed IS NULL AND model IS NOT NULL"
_ORDERS = {"name": "name", "trouble": f"id NOT IN ({_TROUBLED}), name"}


class ModelRow(NamedTuple):
    id: int
    name: str
    labels: str | None
    n_seen: int
    ring_start: int
    arrived: float | None
    trouble: str | None
    """The kind of its open incident; a silence before any other."""


def models(connection: Connection, search: str, order: str, limit: int, offset: int) -> list[ModelRow]:
    rows = connection.execute(
        f"""SELECT *, (SELECT max(kind) FROM incidents WHERE model = page.id AND closed IS NULL) FROM
        (SELECT id, name, labels, n_seen, ring_start, arrived FROM models WHERE {_MATCHES}
        ORDER BY {_ORDERS[order]} LIMIT :limit OFFSET :offset) AS page ORDER BY {_ORDERS[order]}""",
        {"search": search, "limit": limit, "offset": offset},
    )
    return [ModelRow(*row) for row in rows]


def count_models(connection: Connection, search: str) -> tuple[int, int]:
    """How many match, and how many of those have an open incident."""
    query = f"SELECT count(*), total(id IN ({_TROUBLED})) FROM models WHERE {_MATCHES}"
    matching, troubled = connection.execute(query, {"search": search}).fetchone()
    return matching, int(troubled)
