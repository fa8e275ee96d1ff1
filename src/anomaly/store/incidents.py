"""The queries on incidents and their notices."""

from sqlite3 import Connection
from typing import Any, NamedTuple

from anomaly.store.browsing import MATCHES, searching

WAITING, TOLD, TOLD_CLOSED, PASSED_OVER = range(4)
KEPT_PER_MODEL, KEPT_OF_FLEET, KEPT_NOTICES = 200, 1000, 10_000
HISTORY = 3600.0
"""An incident that had closed this many seconds before it was noticed comes from a replay."""

_WORST_FIRST = "mark IS 'expected', kind != 'fleet', coalesce(probability, 1e-9), incidents.id DESC"
_ORDERS = {"worst": _WORST_FIRST, "newest": "opened DESC, incidents.id DESC"}
_RECENT = f"model IS NOT NULL AND noticed > :since AND (closed IS NULL OR closed >= noticed - {HISTORY})"
_JOINED = "incidents LEFT JOIN models ON models.id = model"
_STATES = {"open": "closed IS NULL", "closed": "closed IS NOT NULL"}  # spelled out, so that the index serves
_CONDITIONS = {
    "id": "incidents.id = :id",
    "kind": "kind = :kind",
    "model": "name = :model",
    "search": f"model IN (SELECT id FROM models WHERE {MATCHES})",
    "mark": "coalesce(mark, 'none') = :mark",
    "since": "coalesce(closed, 1e300) >= :since",
    "until": "opened <= :until",
    "fleet": "fleet = :fleet",
    "grouped": "(NOT :grouped OR fleet IS NULL OR (closed IS NULL AND fleet NOT IN "
    "(SELECT id FROM incidents WHERE model IS NULL AND closed IS NULL)))",
    "notified": f"(told IN ({TOLD}, {TOLD_CLOSED})) = :notified",
}


class StoredIncident(NamedTuple):
    id: int
    kind: str
    name: str | None
    labels: str | None
    opened: float
    updated: float
    closed: float | None
    size: int
    probability: float | None
    reasons: bytes | None
    mark: str | None
    fleet: int | None
    told: int
    noticed: float


_FIELDS = ", ".join(("incidents.id", *StoredIncident._fields[1:]))


def find(connection: Connection, filters: dict[str, Any], order: str, limit: int, offset: int) -> list[StoredIncident]:
    query = f"SELECT {_FIELDS} FROM {_JOINED} {_where(filters)} ORDER BY {_ORDERS[order]} LIMIT :limit OFFSET :offset"
    rows = connection.execute(query, _parameters(filters) | {"limit": limit, "offset": offset})
    return [StoredIncident(*row) for row in rows]


def count(connection: Connection, filters: dict[str, Any]) -> int:
    query = f"SELECT count(*) FROM {_JOINED} {_where(filters)}"
    return int(connection.execute(query, _parameters(filters)).fetchone()[0])


def _parameters(filters: dict[str, Any]) -> dict[str, Any]:
    return filters | searching(filters.get("search", ""))


def _where(filters: dict[str, Any]) -> str:
    conditions = [_STATES[value] if name == "state" else _CONDITIONS[name] for name, value in filters.items()]
    return f"WHERE {' AND '.join(conditions)}" if conditions else ""


def add_flag(
    connection: Connection,
    model: int,
    position: int,
    time: float,
    now: float,
    probability: float | None,
    reasons: bytes,
) -> None:
    """Open the incident that began at `position`, or grow it, open again if need be. It keeps its worst reasons.

    One whose closing was told is news again at its 8th flag, its 16th, and so on. A lone flag that was not told
    may have been chance, so the next one starts the wait for a fleet incident again.
    """
    connection.execute(
        f"""INSERT INTO incidents (kind, model, position, opened, updated, noticed, probability, reasons)
        VALUES ('anomaly', :model, :position, :time, :time, :now, :probability, :reasons)
        ON CONFLICT (model, position) DO UPDATE SET
            size = size + 1, closed = NULL, opened = min(opened, :time), updated = max(updated, :time),
            probability = min(probability, :probability), reasons = iif(:probability < probability, :reasons, reasons),
            noticed = iif(told != {TOLD} AND fleet IS NULL AND size < 3, :now, noticed),
            told = iif(told = {PASSED_OVER} OR (told = {TOLD_CLOSED} AND size >= 7 AND size & (size + 1) = 0),
                {WAITING}, told)""",
        {
            "model": model,
            "position": position,
            "time": time,
            "now": now,
            "probability": probability,
            "reasons": reasons,
        },
    )


def close_all(connection: Connection, model: int, time: float, kind: str | None = None) -> None:
    connection.execute(
        "UPDATE incidents SET closed = max(updated, ?) WHERE model = ? AND closed IS NULL AND kind = coalesce(?, kind)",
        (time, model, kind),
    )


def drop_oldest(connection: Connection, model: int | None) -> None:
    """With no model, of the fleet's."""
    connection.execute(
        """DELETE FROM incidents WHERE id IN
        (SELECT id FROM incidents WHERE model IS ? AND closed IS NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?)""",
        (model, KEPT_PER_MODEL if model else KEPT_OF_FLEET),
    )


def delete_all(connection: Connection, model: int) -> None:
    connection.execute("DELETE FROM incidents WHERE model = ?", (model,))


def set_mark(connection: Connection, incident: int, mark: str | None) -> None:
    connection.execute("UPDATE incidents SET mark = ?1 WHERE id = ?2 OR fleet = ?2", (mark, incident))


def periods(connection: Connection, incident: int) -> list[tuple[str, float, float]]:
    """The model and the first and last flag of an incident, or of each of its members."""
    query = f"SELECT name, opened, updated FROM {_JOINED} WHERE kind = 'anomaly' AND (incidents.id = ?1 OR fleet = ?1)"
    return connection.execute(query, (incident,)).fetchall()


def close_ended_silences(connection: Connection) -> None:
    connection.execute(
        """UPDATE incidents SET closed = models.arrived FROM models
        WHERE closed IS NULL AND kind = 'silence' AND models.id = model AND models.arrived > opened"""
    )


def open_silences(connection: Connection, now: float, since: float, reports: int, gaps: float, least: float) -> None:
    """For each model of so many `reports` that has been quiet for `gaps` times its longest gap, from `since` on."""
    opened = connection.execute(
        """INSERT INTO incidents (kind, model, opened, updated, noticed, size)
        SELECT 'silence', id, arrived, arrived, :now, 0 FROM models
        WHERE reports >= :reports AND :now > max(arrived, :since) + max(:gaps * longest_gap, :least)
            AND id NOT IN (SELECT model FROM incidents WHERE closed IS NULL AND kind = 'silence')
        RETURNING model""",
        {"now": now, "since": since, "reports": reports, "gaps": gaps, "least": least},
    )
    for (model,) in opened.fetchall():
        drop_oldest(connection, model)


def activity(connection: Connection, since: float) -> tuple[int, int, int]:
    """How many models have reported or had an incident since then, how many the latter, and all points ever."""
    troubled = f"SELECT model FROM incidents WHERE {_RECENT}"
    row = connection.execute(
        f"SELECT total(arrived > :since OR id IN ({troubled})), total(id IN ({troubled})), total(n_seen) FROM models",
        {"since": since},
    ).fetchone()
    return int(row[0]), int(row[1]), int(row[2])


def cadence(connection: Connection, reports: int) -> tuple[int, float, float]:
    """Of the models with so many `reports`: their number, their median gap, and their reports a second."""
    known = "FROM models WHERE reports >= ?1 AND longest_gap > 0"
    median = f"SELECT longest_gap {known} ORDER BY longest_gap LIMIT 1 OFFSET (SELECT count(*) / 2 {known})"
    query = f"SELECT count(*), ({median}), total(1 / longest_gap) {known}"
    number, gap, rate = connection.execute(query, (reports,)).fetchone()
    return number, gap or 0.0, rate


def gather(connection: Connection, since: float, now: float, probability: float) -> None:
    """Put the incidents since then into the fleet incident that is still growing, or into a new one."""
    loose = f"fleet IS NULL AND {_RECENT}"
    if not connection.execute(f"SELECT 1 FROM incidents WHERE {loose}", {"since": since}).fetchone():
        return
    growing = "SELECT id FROM incidents WHERE model IS NULL AND closed IS NULL AND updated > ?"
    new = "INSERT INTO incidents (kind, opened, updated, noticed) VALUES ('fleet', ?1, ?1, ?1) RETURNING id"
    (fleet,) = connection.execute(growing, (since,)).fetchone() or connection.execute(new, (now,)).fetchone()
    connection.execute(
        f"""UPDATE incidents SET fleet = :fleet, mark = coalesce(mark, (SELECT mark FROM incidents WHERE id = :fleet))
        WHERE {loose}""",
        {"fleet": fleet, "since": since},
    )
    connection.execute(
        """UPDATE incidents SET updated = :now, probability = min(coalesce(probability, 1), :probability),
        (size, opened) = (SELECT count(DISTINCT model), min(noticed) FROM incidents WHERE fleet = :fleet)
        WHERE id = :fleet""",
        {"now": now, "probability": probability, "fleet": fleet},
    )
    drop_oldest(connection, None)


def drop_empty_fleets(connection: Connection) -> None:
    connection.execute(
        """DELETE FROM incidents AS whole
        WHERE model IS NULL AND NOT EXISTS (SELECT 1 FROM incidents WHERE fleet = whole.id)"""
    )


def close_fleets(connection: Connection, since: float, now: float) -> None:
    """Those that have not grown since then, and in which at most a tenth of the models are still in trouble."""
    connection.execute(
        """UPDATE incidents AS whole SET closed = ? WHERE model IS NULL AND closed IS NULL AND updated <= ?
        AND size >= 10 * (SELECT count(DISTINCT model) FROM incidents WHERE fleet = whole.id AND closed IS NULL)""",
        (now, since),
    )


def with_news(connection: Connection, noticed_by: float, fleet_noticed_by: float) -> list[StoredIncident]:
    """Those that wait to be told, and those that were told and have closed."""
    rows = connection.execute(
        f"""SELECT {_FIELDS} FROM {_JOINED} WHERE told < {TOLD_CLOSED}
        AND iif(told = {TOLD} OR fleet IS NOT NULL, closed IS NOT NULL, noticed <= iif(kind = 'fleet', ?, ?))
        ORDER BY incidents.id""",
        (fleet_noticed_by, noticed_by),
    )
    return [StoredIncident(*row) for row in rows]


def told_and_open(connection: Connection) -> list[StoredIncident]:
    query = f"SELECT {_FIELDS} FROM {_JOINED} WHERE told < {TOLD_CLOSED} AND told = {TOLD} AND closed IS NULL"
    return [StoredIncident(*row) for row in connection.execute(query)]


def set_told(connection: Connection, incident: int, told: int) -> None:
    connection.execute("UPDATE incidents SET told = ? WHERE id = ?", (told, incident))


def add_notice(connection: Connection, event: str, now: float, incident: bytes) -> None:
    query = "INSERT INTO notices (event, made, incident) VALUES (?, ?, ?)"
    newest = connection.execute(query, (event, now, incident)).lastrowid or 0
    connection.execute("DELETE FROM notices WHERE id <= ?", (newest - KEPT_NOTICES,))


def told_and_gone(connection: Connection) -> list[bytes]:
    """The incidents, as their notices hold them, that were deleted before their closing was told."""
    rows = connection.execute(
        """SELECT incident FROM notices WHERE event = 'opened' AND id IN (
            SELECT max(id) FROM (SELECT id, json_extract(CAST(incident AS TEXT), '$.id') AS number FROM notices)
            GROUP BY number HAVING number NOT IN (SELECT id FROM incidents))"""
    )
    return [incident for (incident,) in rows]


def notices(connection: Connection, after: int, limit: int) -> list[tuple[int, str, float, bytes]]:
    query = "SELECT id, event, made, incident FROM notices WHERE id > ? ORDER BY id LIMIT ?"
    return connection.execute(query, (after, limit)).fetchall()
