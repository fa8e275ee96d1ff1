"""What the model routes take and give, for the OpenAPI document."""

from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta, Struct

from anomaly.filters import Side
from anomaly.live.parameters import Whole
from anomaly.live.settings import ColumnType, DeclaredType, Schedule, Settings, VersionSettings
from anomaly.service.messages import Done

_FIELDS = {field.name: field.type for field in msgspec.structs.fields(Settings)}

PlainSettings = msgspec.defstruct(
    "PlainSettings", [(name, kind) for name, kind in _FIELDS.items() if name not in ("versions", "schedule")]
)
_EDITS = _FIELDS | {
    "preset": Literal["default", "classic", "light"],
    "versions": dict[str, VersionSettings | bool | None],
    "margins": dict[str, float | None],
    "column_types": dict[str, DeclaredType | None],
    "direction": Side | dict[str, Side | None],
    "min_deviation": float | dict[str, float | None],
}
SettingsEdit = msgspec.defstruct(
    "SettingsEdit", [(name, kind, msgspec.UNSET) for name, kind in _EDITS.items()], forbid_unknown_fields=True
)


class Scaler(TypedDict):
    mean: list[float]
    std: list[float]


class Metadata(TypedDict):
    name: str
    created: str
    column_types: dict[str, ColumnType]
    categories: dict[str, list[str]]
    feature_names: list[str]
    scaler: Scaler
    schedule: Schedule
    versions: dict[str, VersionSettings]
    n_points_seen: int
    last_trained_at: int
    data_points: int
    overflowed_columns: list[str]
    labels: dict[str, str]
    settings: PlainSettings  # type: ignore[valid-type]


class NamedMetadata(Metadata):
    model_name: str


class ListQuery(Struct):
    limit: Whole | None = None
    offset: Whole = 0


class ModelList(TypedDict):
    status: Literal["success"]
    models: dict[str, Metadata]
    total: int
    min_data_points: int
    max_data_points: int
    unreadable_models: list[str]


class DataQuery(Struct):
    limit: Annotated[str, Meta(description='A number, or "all". Anything else counts as 100.')] = "100"


class ModelData(TypedDict):
    status: Literal["success"]
    model_name: str
    data_points_count: int
    data: list[dict[str, Any]]


class ModelSettings(TypedDict):
    status: Literal["success"]
    model_name: str
    settings: Settings


class ScheduleEdit(TypedDict, total=False):
    below_max_retrain_frequency: int
    at_max_retrain_frequency: int


class Scheduled(Done):
    training_schedule: Schedule


class Trained(Done):
    points_used: int


class FineTuned(Done):
    adjusted_margins: dict[str, float]
    max_anomaly_scores: dict[str, float]
