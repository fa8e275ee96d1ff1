import json
from pathlib import Path

import pytest
from running import call, csv_text, json_lines, noise, pairs


@pytest.fixture
def original():
    """A store folder as the original service wrote it: one margin tuned, and a sensor that began with null."""
    points = [point | {"mode": "ab"[n % 2], "flow": n or None} for n, point in enumerate(noise(70))]
    forest = {"window_points": 0, "max_samples": 256, "contamination": "auto", "enabled": True}
    metadata = {
        "name": "pump",
        "created": "2023-11-14T22:13:20Z",
        "column_types": {"temp": "numeric", "load": "numeric", "mode": "categorical", "flow": "categorical"},
        "categories": {"mode": ["a", "b"], "flow": sorted(["null", *map(str, range(1, 70))])},
        "feature_names": ["temp", "load", "mode_a", "mode_b"],
        "scaler": {"mean": [20, 50, 0.5, 0.5], "std": [1, 5, 0.5, 0.5]},
        "schedule": {"below_max": 25, "at_max": 1000},
        "versions": {
            "short_term": forest | {"window_minutes": 180, "n_estimators": 200, "decision_margin": 0.16},
            "daily": forest | {"window_minutes": 1440, "n_estimators": 300, "decision_margin": 0.21},
        },
        "n_points_seen": 500,
        "last_trained_at": 50,
    }
    folder = Path("old/pump")
    folder.mkdir(parents=True)
    (folder / "metadata.json").write_text(json.dumps(metadata))
    (folder / "data.jsonl").write_text(json_lines(points))
    (folder / "version_daily.forest").write_bytes(b"ANOMFOR1")
    return folder


def test_a_table_is_loaded_in_order_of_time_and_trained_on():
    points = noise(80)
    Path("history.csv").write_text(csv_text(points[40:] + points[:40]))
    outcome = call("import", "pump", "history.csv", "--alpha", 0.01)
    assert (outcome.code, outcome.out) == (0, "imported 80 points; trained on 80 points\n")
    assert call("config", "pump").json()["alpha"] == 0.01
    assert call("export", "pump").out == "exported 80 points to pump\n"
    assert [json.loads(line) for line in Path("pump/data.jsonl").read_text().splitlines()] == points


def test_a_round_trip_keeps_points_settings_and_verdicts(pump):
    call("config", "pump", "alpha=0.01", "margins.daily=0.3", "versions.weekly=null", "schedule.below_max=20")
    call("train", "pump")
    call("export", "pump", "first")
    assert call("import", "copy", "first").code == 0
    call("export", "copy", "second")
    assert Path("first/data.jsonl").read_bytes() == Path("second/data.jsonl").read_bytes()
    before, after = (call("info", name).json() for name in ("pump", "copy"))
    assert after["settings"]["alpha"] == 0.01
    for key in ("schedule", "column_types", "feature_names", "scaler", "n_points_seen"):
        assert after[key] == before[key]
    assert after["versions"]["daily"] == before["versions"]["daily"]
    assert after["versions"].keys() == before["versions"].keys()
    scores = [call("score", name, *pairs(noise(61)[-1])).json()["versions"]["daily"] for name in ("pump", "copy")]
    assert scores[0] == scores[1]


def test_labels_make_the_round_trip(pump):
    call("export", "pump", "first")
    path = Path("first/metadata.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"labels": {"job": "api"}}))
    call("import", "copy", "first")
    call("export", "copy", "second")
    assert json.loads(Path("second/metadata.json").read_text())["labels"] == {"job": "api"}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"labels": {"job": "x" * 9000}}))
    assert "64 labels" in call("import", "refused", "first").err
    assert "refused" not in call("ls").out


def test_a_model_without_points_makes_the_round_trip():
    settings = call("config", "empty", "preset=light", "direction=up").json()
    call("export", "empty")
    assert call("import", "copy", "empty").out == "imported 0 points; too few to train\n"
    assert call("config", "copy").json() == settings


@pytest.mark.parametrize("path", ["old", "old/pump", "old/pump/metadata.json", "old/pump/data.jsonl"])
def test_a_folder_of_the_original_service_is_imported(original, path):
    assert call("import", "pump", path).out == "imported 70 points; trained on 70 points\n"
    metadata = call("info", "pump").json()
    assert (metadata["n_points_seen"], metadata["schedule"]["below_max"]) == (500, 25)
    assert (metadata["column_types"]["mode"], metadata["column_types"]["flow"]) == ("categorical", "numeric")
    daily, short_term = metadata["versions"]["daily"], metadata["versions"]["short_term"]
    assert (daily["pinned"], daily["decision_margin"], short_term["pinned"]) == (True, 0.21, False)


def test_a_preset_keeps_the_tuned_margins_of_the_versions_that_it_has(original):
    for preset in ("classic", "light"):
        call("import", preset, original, "--preset", preset)
    classic, light = (call("info", name).json()["versions"] for name in ("classic", "light"))
    assert (classic["daily"]["decision_margin"], classic["short_term"]["pinned"]) == (0.21, True)
    assert "distance" not in classic and "daily" not in light


@pytest.mark.parametrize(
    ("file", "added", "cause"),
    [
        ("data.jsonl", '{"temp": ', "line 71"),
        ("data.jsonl", '{"temp": "warm"}', "point 71: Parameter 'temp'"),
        ("metadata.json", "}", "metadata.json cannot be read"),
    ],
)
def test_a_damaged_folder_imports_nothing(original, file, added, cause):
    with (original / file).open("a") as stream:
        stream.write(added)
    outcome = call("import", "pump", original)
    assert (outcome.code, cause in outcome.err, call("ls").out) == (1, True, "")


def test_a_folder_without_the_model_says_where_it_looked(original):
    assert call("import", "fan", "old") == (1, "", "anomaly: neither old nor old/fan holds a metadata.json\n")


def test_neither_verb_overwrites_what_is_there(pump):
    call("export", "pump")
    again, twice = call("export", "pump"), call("import", "pump", "pump")
    assert (again.code, "already exists" in again.err) == (1, True)
    assert (twice.code, "already holds points" in twice.err) == (1, True)
    assert call("info", "pump").json()["n_points_seen"] == 60
