"""A page of models in brief, read from the store without opening any of them."""

from sqlite3 import Connection
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from anomaly.errors import StoreError
from anomaly.live.description import read_description
from anomaly.live.parameters import Whole
from anomaly.store import browsing, queries


class ModelQuery(Struct, forbid_unknown_fields=True):
    search: Annotated[str, Meta(description="Text in the model's name or labels, or label=value.")] = ""
    order: Literal["name", "trouble"] = "name"
    limit: Annotated[int, Meta(ge=0, le=1000)] = 50
    offset: Whole = 0


class ModelSummary(Struct):
    name: str
    labels: dict[str, str]
    state: Literal["trained", "warming", "damaged"]
    open_incident: str | None
    """Its kind."""
    n_points_seen: int
    data_points: int
    last_report: float | None
    """When a live point last arrived, in Unix seconds."""
    created: str | None = None
    preset: str | None = None
    min_data_points: int | None = None
    last_trained_at: int = 0
    versions: list[str] = []
    """The enabled ones."""


class ModelPage(Struct, kw_only=True):
    status: str = "success"
    total: int
    troubled: int
    """How many of the `total` have an open incident."""
    models: list[ModelSummary]


def find_models(connection: Connection, query: ModelQuery) -> ModelPage:
    total, troubled = browsing.count_models(connection, query.search)
    rows = browsing.models(connection, query.search, query.order, query.limit, query.offset)
    return ModelPage(total=total, troubled=troubled, models=[_summary(connection, row) for row in rows])


def _summary(connection: Connection, row: browsing.ModelRow) -> ModelSummary:
    labels, in_ring = msgspec.json.decode(row.labels or "{}"), row.n_seen - row.ring_start
    summary = ModelSummary(row.name, labels, "damaged", row.trouble, row.n_seen, in_ring, row.arrived)
    try:
        description = read_description(row.name, queries.description(connection, row.id))
    except StoreError:
        return summary
    settings, training = description.settings, description.training
    return msgspec.structs.replace(
        summary,
        state="trained" if training else "warming",
        created=description.created,
        preset=settings.preset,
        min_data_points=settings.min_points,
        last_trained_at=training.stop if training else 0,
        versions=list(settings.enabled_versions),
    )
