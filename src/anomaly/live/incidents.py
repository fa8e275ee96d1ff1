"""Incidents as users see them: what is wrong, since when, and why."""

from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from anomaly.errors import IncidentNotFoundError, SettingError
from anomaly.live.parameters import Time, Whole, converted
from anomaly.live.verdict import Reason
from anomaly.store import incidents as stored_incidents
from anomaly.store.incidents import TOLD, TOLD_CLOSED, StoredIncident

Kind: TypeAlias = Literal["anomaly", "silence", "fleet"]
Mark: TypeAlias = Literal["expected", "confirmed"]

_EXAMPLES, _LONGEST_VALUE = 5, 80
_REASONS = msgspec.msgpack.Decoder(list[Reason])


class Incident(Struct):
    """A run of one model's flags, a model's silence, or many of those at once. Times are Unix seconds."""

    id: int
    kind: Kind
    state: Literal["open", "closed"]
    model: str | None
    """None for a fleet incident."""
    labels: dict[str, str]
    summary: str
    opened: float
    updated: float
    """The time of its last flag, or when a model last joined it."""
    closed: float | None
    size: int
    """Its flags or, for a fleet incident, its models."""
    probability: float | None
    """Of its worst point, or of so many models at once. A silence has none."""
    reasons: list[dict[str, object]]
    """Of its worst point, as in a verdict."""
    mark: Mark | None
    fleet: int | None
    """The fleet incident that it is part of."""
    notified: bool


class IncidentPage(Struct):
    total: int
    """How many match, on all pages."""
    incidents: list[Incident]


class IncidentQuery(Struct, forbid_unknown_fields=True, omit_defaults=True):
    state: Literal["open", "closed"] | None = None
    kind: Kind | None = None
    model: str | None = None
    search: str | None = None
    """Text in the model's name or labels, or `label=value`, whatever the case of its ASCII letters."""
    mark: Literal["expected", "confirmed", "none"] | None = None
    since: Time | None = None
    until: Time | None = None
    fleet: Whole | None = None
    """Only the members of this fleet incident."""
    grouped: bool | None = None
    """Leave out those that a fleet incident stands for."""
    notified: bool | None = None
    order: Literal["worst", "newest"] = "worst"
    limit: Annotated[int, Meta(ge=0, le=1000)] = 100
    offset: Whole = 0


class Notice(Struct):
    """What is sent out about an incident, with the incident as it then was."""

    id: int
    event: Literal["opened", "closed"]
    time: float
    incident: Incident


def find_incidents(connection: Connection, given: dict[str, object]) -> IncidentPage:
    query = converted(given, IncidentQuery)
    try:
        msgspec.json.encode(query)
    except ValueError as error:
        raise SettingError(f"model and search must be valid Unicode ({error})") from None
    filters = {name: value for name, value in msgspec.structs.asdict(query).items() if value is not None}
    order, limit, offset = (filters.pop(name) for name in ("order", "limit", "offset"))
    found = stored_incidents.find(connection, filters, order, limit, offset)
    return IncidentPage(stored_incidents.count(connection, filters), [as_incident(connection, each) for each in found])


def one_incident(connection: Connection, number: int) -> Incident:
    is_id = isinstance(number, int) and 0 <= number < 2**63
    if not (found := is_id and stored_incidents.find(connection, {"id": number}, "worst", 1, 0)):
        raise IncidentNotFoundError(f"Incident {number} not found")
    return as_incident(connection, found[0])


def read_notices(connection: Connection, after: int, limit: int) -> list[Notice]:
    return [
        msgspec.convert({"id": id, "event": event, "time": time, "incident": msgspec.json.decode(incident)}, Notice)
        for id, event, time, incident in stored_incidents.notices(connection, after, limit)
    ]


def told_and_open(connection: Connection) -> list[Incident]:
    """Those whose opening has had a notice, and whose closing will."""
    return [as_incident(connection, each) for each in stored_incidents.told_and_open(connection)]


def as_incident(connection: Connection, stored: StoredIncident) -> Incident:
    reasons = _REASONS.decode(stored.reasons) if stored.reasons else []
    if stored.kind == "fleet":
        worst = stored_incidents.find(connection, {"fleet": stored.id}, "worst", _EXAMPLES, 0)
        what = "stopped reporting" if {each.kind for each in worst} == {"silence"} else "became unusual"
        names = ", ".join(dict.fromkeys(each.name or "" for each in worst))
        summary = f"{stored.size:,} models {what} together" + (f", such as {names}" if names else "")
    elif stored.kind == "silence":
        summary = f"no point since {datetime.fromtimestamp(stored.opened, UTC):%Y-%m-%d %H:%M:%S} UTC"
    else:
        summary = "; ".join(map(reason_text, reasons)) or "an unusual combination of values"
    shown = stored._asdict() | {
        "state": "open" if stored.closed is None else "closed",
        "model": stored.name,
        "labels": msgspec.json.decode(stored.labels or "{}"),
        "summary": summary,
        "reasons": [msgspec.structs.asdict(reason) for reason in reasons],
        "notified": stored.told in (TOLD, TOLD_CLOSED),
    }
    return msgspec.convert(shown, Incident)


def reason_text(reason: Reason) -> str:
    if reason.lower is None or reason.upper is None or not isinstance(reason.expected, float):
        usual = "" if reason.expected is None else f" (usually {str(reason.expected)[:_LONGEST_VALUE]})"
        return f"{reason.column} is {str(reason.value)[:_LONGEST_VALUE]}{usual}"
    # Enough digits to tell the value from its range, as for a counter's large totals.
    size = max(abs(reason.value), abs(reason.expected)) / (reason.upper - reason.lower or float("inf"))
    digits = min(max(len(f"{min(size, 1e15):.0f}") + 2, 4), 15)
    value, lower, upper = (
        f"{float(f'{each:.{digits}g}'):,.15g}" for each in (reason.value, reason.lower, reason.upper)
    )
    match reason.version:
        case "frozen":
            return f"{reason.column} has stopped changing or cycling, at {value}"
        case "novelty":
            return f"{reason.column} is {value}, and its recent course is unlike its past"
        case "time_of_day":
            return f"{reason.column} is {value}, where {lower} to {upper} is usual at this time of day"
        case "relations":
            return f"{reason.column} is {value}, where the other columns suggest {lower} to {upper}"
    if reason.lower < reason.value < reason.upper:  # a forest weighs its columns together
        return f"{reason.column} is {value}, within the usual {lower} to {upper}, but adds to the score"
    return f"{reason.column} is {value}, outside the expected {lower} to {upper}"
