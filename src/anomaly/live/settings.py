"""A model's settings, the presets, and how edits to them are checked."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta, Struct

from anomaly.errors import LimitError, SettingError
from anomaly.filters import OTHER_COLUMNS, Side
from anomaly.live.parameters import Time, Whole

ColumnType: TypeAlias = Literal["numeric", "categorical", "timestamp"]
DeclaredType: TypeAlias = Literal["numeric", "counter", "gauge", "categorical", "timestamp"]
VersionKind: TypeAlias = Literal[
    "forest", "distance", "burst", "relations", "time_of_day", "novelty", "frozen", "category", "cut_forest"
]

MAX_NAME_LENGTH = 255
MAX_VERSIONS = 32
CUT_FOREST_COLUMNS = 32
_WINDOW_POINTS = {"novelty": (64, 16_384), "time_of_day": (12, 1440)}
_PER_COLUMN = ("direction", "min_deviation")
_MOST_CUT_FOREST_VALUES = 500_000
_MOST_LABELS, _MOST_LABEL_TEXT = 64, 8192
_NAME = re.compile(r"[a-zA-Z0-9_]+")
_Interval = Annotated[int, Meta(ge=1, le=2**53)]
_Deviation = Annotated[float, Meta(ge=0, le=1e308)]


class VersionSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One detector of a model. For `novelty`, `window_points` is its memory; for `time_of_day`, its slots a day."""

    window_minutes: Whole = 0
    window_points: Whole = 0
    n_estimators: Annotated[int, Meta(ge=0, le=2000)] = 0
    max_samples: Annotated[int, Meta(ge=0, le=4096)] = 0
    contamination: Literal["auto"] | Annotated[float, Meta(gt=0, le=0.5)] = "auto"
    decision_margin: Annotated[float, Meta(ge=-1e6, le=1e6)] = 0.1
    enabled: bool = True
    kind: VersionKind = "forest"
    shingle_size: Annotated[int, Meta(ge=1, le=256)] = 1
    pinned: bool = False
    """Whether `decision_margin` decides; otherwise the margin follows from alpha."""


class Schedule(Struct, frozen=True, forbid_unknown_fields=True):
    """Points between trainings, while the ring fills and once it is full."""

    below_max: _Interval = 50
    at_max: _Interval = 1000


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    preset: str
    versions: dict[str, VersionSettings]
    alpha: Annotated[float, Meta(ge=1e-12, le=0.5)] = 1e-4
    timezone: str = "UTC"
    column_types: dict[str, DeclaredType] = {}
    direction: Side | dict[str, Side] = "both"
    min_deviation: _Deviation | dict[str, _Deviation] = 0.0
    min_points: Annotated[int, Meta(ge=2, le=100_000)] = 50
    max_points: Annotated[int, Meta(ge=2, le=10_000_000)] = 150_000
    schedule: Schedule = Schedule()
    calendar: Literal["circular", "plain"] = "circular"
    stored_verdicts: Literal["all", "flagged"] = "all"
    calibration_points: Annotated[int, Meta(ge=500, le=100_000)] = 4000
    max_columns: Annotated[int, Meta(ge=1, le=10_000)] = 500
    excluded: Annotated[list[tuple[Time, Time]], Meta(max_length=1000)] = []
    """Periods, from and to in Unix seconds, whose points are judged and stored but not learned."""

    @property
    def enabled_versions(self) -> dict[str, VersionSettings]:
        return {name: version for name, version in self.versions.items() if version.enabled}

    @property
    def distance_version(self) -> str | None:
        """The one that says what is expected of each value."""
        return next((name for name, version in self.enabled_versions.items() if version.kind == "distance"), None)

    def type_of(self, column: str, found: ColumnType) -> ColumnType:
        declared = self.column_types.get(column, found)
        return "numeric" if declared in ("counter", "gauge") else declared

    def excludes(self, time: float) -> bool:
        return bool(self.excluded) and any(start <= time <= end for start, end in self.excluded)

    def learns_like(self, other: "Settings") -> bool:
        """Whether what was learned under `other` still holds, because only thresholds and limits differ."""
        return self._learning() == other._learning()

    def _learning(self) -> object:
        versions = [
            (name, msgspec.structs.replace(version, decision_margin=0.0, pinned=False))
            for name, version in self.enabled_versions.items()
        ]
        return (
            versions,
            self.timezone,
            self.column_types,
            self.min_points,
            self.calendar,
            self.calibration_points,
            self.excluded,
        )


FORESTS = {
    "short_term": VersionSettings(180, 0, 200, 256, decision_margin=0.16),
    "daily": VersionSettings(1440, 0, 300, 256, decision_margin=0.12),
    "weekly": VersionSettings(10_080, 0, 350, 256, decision_margin=0.06),
    "seasonal": VersionSettings(129_600, 0, 400, 256, decision_margin=0.08),
    "timevector": VersionSettings(0, 100, 200, 256, decision_margin=0.10),
}
_RUNNING = {
    "distance": VersionSettings(kind="distance", decision_margin=0.25),
    "relations": VersionSettings(kind="relations", decision_margin=0.25),
    "burst": VersionSettings(kind="burst", decision_margin=0.32),
    "time_of_day": VersionSettings(0, 288, kind="time_of_day", decision_margin=0.32),
    "novelty": VersionSettings(0, 1024, kind="novelty", decision_margin=0.32),
    "frozen": VersionSettings(kind="frozen", decision_margin=0.32),
    "category": VersionSettings(kind="category", decision_margin=0.32),
}
_CHEAP = {name: version for name, version in _RUNNING.items() if name != "relations"}
for _name, _points in {"novelty": 256, "time_of_day": 144}.items():
    _CHEAP[_name] = msgspec.structs.replace(_RUNNING[_name], window_points=_points)
_KNOWN_VERSIONS = FORESTS | _RUNNING | {"cut_forest": VersionSettings(0, 0, 30, 256, kind="cut_forest", shingle_size=4)}
_PINNED_FORESTS = {name: msgspec.structs.replace(version, pinned=True) for name, version in FORESTS.items()}

PRESETS = {
    "default": Settings("default", FORESTS | _RUNNING),
    "classic": Settings("classic", _PINNED_FORESTS, calendar="plain"),
    "light": Settings("light", _CHEAP, max_points=10_000, stored_verdicts="flagged", calibration_points=2000),
}
PRESET_FIELDS = ("preset", "versions", "max_points", "calendar", "stored_verdicts", "calibration_points")


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > _MOST_LABELS or sum(map(len, labels)) + sum(map(len, labels.values())) > _MOST_LABEL_TEXT:
        raise LimitError(f"A model may have {_MOST_LABELS} labels, of {_MOST_LABEL_TEXT:,} characters in all.")


def check_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise SettingError("Invalid model name. Use only letters, numbers, and underscores.")
    if len(name) > MAX_NAME_LENGTH:
        raise SettingError(f"Invalid model name. Use at most {MAX_NAME_LENGTH} characters.")


def new_settings(changes: Mapping[str, Any]) -> Settings:
    return edited(PRESETS["default"], changes) if changes else PRESETS["default"]


def edited(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """`settings` with `changes` applied: a new preset first, then the rest. Mappings merge key by key."""
    changes = _as_builtins(changes)
    fields = msgspec.to_builtins(settings)
    if (preset := changes.pop("preset", settings.preset)) != settings.preset:
        if not isinstance(preset, str) or preset not in PRESETS:
            raise SettingError(f"preset must be one of {', '.join(PRESETS)}; got {preset!r}")
        fields |= {key: msgspec.to_builtins(getattr(PRESETS[preset], key)) for key in PRESET_FIELDS}
    _edit_versions(fields["versions"], _take_mapping(changes, "versions"))
    _edit_margins(fields["versions"], _take_mapping(changes, "margins"))
    fields["schedule"] |= _take_mapping(changes, "schedule")
    fields["column_types"] = _merged(fields["column_types"], _take_mapping(changes, "column_types"))
    for key in _PER_COLUMN:
        if isinstance(changes.get(key), dict):
            old = fields[key]
            for_all = {} if old == getattr(PRESETS["default"], key) else {OTHER_COLUMNS: old}
            fields[key] = _merged(old if isinstance(old, dict) else for_all, changes.pop(key))
    if unknown := sorted(changes.keys() - fields.keys()):
        raise SettingError(f"unknown setting {unknown[0]!r}; the settings are {', '.join(fields)}, margins")
    try:
        result = msgspec.convert(fields | changes, Settings)
    except msgspec.ValidationError as error:
        raise SettingError(_describe(error)) from None
    _check_together(result)
    return shared(result)


def shared(settings: Settings) -> Settings:
    """Thousands of models have the same settings, and can hold one copy."""
    return _decoded(msgspec.json.encode(settings))


@lru_cache(maxsize=64)
def _decoded(text: bytes) -> Settings:
    return msgspec.json.decode(text, type=Settings)


def _as_builtins(changes: Mapping[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = msgspec.to_builtins(dict(changes), enc_hook=lambda scalar: scalar.item())
        msgspec.json.encode(plain)  # refuses text that is not valid Unicode
    except (AttributeError, TypeError, ValueError, RecursionError):
        raise SettingError(f"the settings {', '.join(changes)} must be numbers, valid text or mappings") from None
    return plain


def _take_mapping(changes: dict[str, Any], key: str) -> dict[str, Any]:
    value = changes.pop(key, {})
    if not isinstance(value, dict):
        raise SettingError(f"{key} must map names to values")
    return value


def _merged(old: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {column: value for column, value in (old | changes).items() if value is not None}


def _edit_versions(versions: dict[str, Any], changes: dict[str, Any]) -> None:
    """True and False switch a version, None removes it, and a mapping edits or adds it."""
    for name, change in changes.items():
        known = versions.get(name) or msgspec.to_builtins(_KNOWN_VERSIONS.get(name))
        if change is None and name in versions:
            del versions[name]
        elif isinstance(change, bool) and known:
            versions[name] = known | {"enabled": change}
        elif isinstance(change, dict) and _NAME.fullmatch(str(name)):
            known = known or {"n_estimators": 100, "max_samples": 256}
            pins = change.get("decision_margin", known.get("decision_margin")) != known.get("decision_margin")
            versions[name] = known | ({"pinned": True} if pins else {}) | change
        else:
            raise SettingError(f"versions: {name!r} must be one of {', '.join(versions)}, or a new one's settings")


def _edit_margins(versions: dict[str, Any], margins: dict[str, Any]) -> None:
    for name, margin in margins.items():
        if name not in versions:
            raise SettingError(f"unknown version {name!r}; the versions are {', '.join(versions)}")
        if margin is not None and (type(margin) not in (int, float) or not -math.inf < margin < math.inf):
            raise SettingError(f"the margin of {name} must be a finite number, or null to unpin it")
        versions[name] |= {"pinned": False} if margin is None else {"pinned": True, "decision_margin": margin}


def _describe(error: msgspec.ValidationError) -> str:
    problem, _, place = str(error).replace("`", "").partition(" - at $.")
    choices = {"direction": "both, up or down", "column_types": "numeric, counter, gauge, categorical or timestamp"}
    place = place.removesuffix("[...]")
    hint = f"; use {choices[place]}" if place in choices else ""
    return f"{place or 'settings'}: {problem}{hint}"


def _check_together(settings: Settings) -> None:
    if settings.min_points > settings.max_points:
        raise SettingError(f"min_points ({settings.min_points}) exceeds max_points ({settings.max_points})")
    if not settings.enabled_versions or len(settings.versions) > MAX_VERSIONS:
        raise SettingError(f"versions: a model needs at least one enabled, and at most {MAX_VERSIONS}")
    for name, version in settings.versions.items():
        least, most = _WINDOW_POINTS.get(version.kind, (0, version.window_points))
        if not least <= version.window_points <= most:
            raise SettingError(f"versions: {name} needs window_points from {least} to {most:,}")
        if version.kind in ("forest", "cut_forest") and (version.n_estimators < 1 or version.max_samples < 2):
            raise SettingError(f"versions: {name} needs n_estimators of 1 or more and max_samples of 2 or more")
        values = version.n_estimators * version.max_samples * version.shingle_size
        if version.kind == "cut_forest" and values > _MOST_CUT_FOREST_VALUES:
            raise SettingError(f"versions: {name} has over {_MOST_CUT_FOREST_VALUES:,} trees x samples x shingle_size")
    if any(start > end for start, end in settings.excluded):
        raise SettingError("excluded: a period must not end before it starts")
    if "timestamp" in settings.column_types:
        raise SettingError("column_types: 'timestamp' is a point's clock, not a column")
    try:
        ZoneInfo(settings.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SettingError(f"timezone: {settings.timezone!r} is not a zone name such as Europe/Paris") from None
