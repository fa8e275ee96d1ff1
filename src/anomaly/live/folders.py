"""A model as a folder of plain files: `metadata.json`, and `data.jsonl` with one point a line."""

from pathlib import Path
from typing import Any

import msgspec

from anomaly.errors import InputError
from anomaly.live.columns import value_type
from anomaly.live.model import Model
from anomaly.live.points import parse_object
from anomaly.live.settings import PRESET_FIELDS, PRESETS, VersionSettings, check_labels

METADATA_FILE = "metadata.json"
DATA_FILE = "data.jsonl"


class _Metadata(msgspec.Struct):
    """The parts that cannot be learned again from the points. The original service wrote no `settings`."""

    column_types: dict[str, str] = {}
    categories: dict[str, list[str]] = {}
    schedule: dict[str, int] = {}
    versions: dict[str, dict[str, Any]] = {}
    labels: dict[str, str] = {}
    n_points_seen: int = 0
    settings: dict[str, Any] | None = None


def export_model(model: Model, folder: Path) -> int:
    """Write the folder, and return the number of points. An earlier export there is never overwritten."""
    metadata, points = model.metadata(), model.points()
    if taken := [name for name in (METADATA_FILE, DATA_FILE) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} already exists; choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    # The metadata comes last, so an export that was cut short cannot pass for a whole one.
    (folder / DATA_FILE).write_bytes(msgspec.json.Encoder().encode_lines(points))
    (folder / METADATA_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(metadata)) + b"\n")
    return len(points)


def import_model(model: Model, folder: Path, **settings: Any) -> int:
    """Load a folder's settings, with `settings` over them, and its points. Returns the number of points."""
    try:
        metadata = msgspec.json.decode((folder / METADATA_FILE).read_bytes(), type=_Metadata)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{folder / METADATA_FILE} cannot be read: {error}") from None
    points = []
    for number, line in enumerate((folder / DATA_FILE).read_bytes().splitlines(), 1):
        try:
            points += [parse_object(line)] if line.strip() else []
        except InputError as error:
            raise InputError(f"{folder / DATA_FILE}, line {number}: {error}") from None
    stored = _settings(metadata)
    if (preset := settings.get("preset")) in PRESETS and preset != stored.get("preset"):
        versions = stored["versions"]
        stored = {key: value for key, value in stored.items() if key not in PRESET_FIELDS}
        if metadata.settings is None:  # the original service had no presets, so its versions differ only where tuned
            stored["versions"] = {name: versions[name] for name in PRESETS[preset].versions if name in versions}
    check_labels(metadata.labels)
    if points:
        model.load_history(points, settings=stored | settings, n_lost=max(metadata.n_points_seen - len(points), 0))
    else:
        model.configure(**stored | settings)
    if metadata.labels:
        model.set_labels(metadata.labels)
    return len(points)


def _settings(metadata: _Metadata) -> dict[str, Any]:
    if metadata.settings is not None:
        removed = dict.fromkeys(PRESETS.get(metadata.settings.get("preset", ""), PRESETS["default"]).versions)
        settings = metadata.settings | {"versions": removed | metadata.versions}
        declared = metadata.column_types | settings.get("column_types", {})
        return settings | {"schedule": metadata.schedule, "column_types": declared}
    # There a first null made a column categorical for good, so only real text is believed.
    texts = [
        column
        for column, categories in metadata.categories.items()
        if any(value_type(category) == "categorical" for category in categories)
    ]
    versions = {name: _original_version(version) for name, version in metadata.versions.items()}
    return {
        "schedule": metadata.schedule,
        "versions": versions,
        "column_types": dict.fromkeys(texts, "categorical"),
    }


def _original_version(version: dict[str, Any]) -> dict[str, Any]:
    """A margin that differs from the stock one was tuned, and editing it in pins it."""
    known = {key: value for key, value in version.items() if key in VersionSettings.__struct_fields__}
    contamination = known.get("contamination")
    if isinstance(contamination, int | float) and contamination <= 0:
        known["contamination"] = "auto"
    return known
