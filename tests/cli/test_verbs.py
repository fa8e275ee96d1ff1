import re

import pytest
from running import START, call, noise, pairs, run

from anomaly import Store, __version__
from anomaly.detectors.isolation.engine import describe_engine


def test_detect_prints_one_line_while_collecting():
    outcome = call("detect", "new", "temp=1", f"timestamp={START}")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.lines == [{"status": "collecting", "min_data_points": 50, "data_points": 1, "timestamp": START}]
    assert call("score", "new", "temp=1").json()["status"] == "collecting"


@pytest.mark.parametrize(("verb", "count"), [("detect", 61), ("score", 60)])
def test_an_anomalous_verdict_has_flat_margins_and_exits_0(pump, verb, count):
    outcome = call(verb, "pump", *pairs(noise(61)[-1] | {"temp": 500}))
    [verdict] = outcome.lines
    assert (outcome.code, verdict["status"], verdict["anomaly"], verdict["data_points"]) == (0, "success", True, count)
    assert verdict["versions"]["daily"].keys() == {"anomaly", "score", "margin"}
    assert not {"model", "data_point"} & verdict.keys()
    assert call("info", "pump").json()["n_points_seen"] == count


def test_values_read_as_they_would_in_json(home):
    call("detect", "new", "a=3", "b=-2.5e1", "--alpha", 0.01, "c=x=y", "d=true", "e=null", f"timestamp={START}")
    with Store(home) as store:
        assert store.model("new").points() == [{"a": 3, "b": -25, "c": "x=y", "d": True, "e": None, "timestamp": START}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["detect", "pump", "temp=warm"], "Parameter 'temp' must be a numeric value."),
        (["score", "pump", "temp=warm"], "Parameter 'temp' must be a numeric value."),
        (["detect", "new", "temp=nan"], "Parameter 'temp' must be a finite number."),
        (["detect", "..", "temp=1"], "Invalid model name."),
        (["detect", "new", "temp=1", "--preset", "heavy"], "preset must be one of"),
        (["config", "pump", "alpha=2"], "alpha"),
        (["config", "new", "colour=red"], "unknown setting 'colour'"),
        (["config", "pump", "schedule=1", "schedule.at_max=2"], "schedule is set twice"),
    ],
)
def test_a_refusal_exits_1_and_changes_nothing(pump, arguments, message):
    before = call("info", "pump")
    outcome = call(*arguments)
    assert (outcome.code, outcome.out) == (1, "")
    assert outcome.err.startswith(f"anomaly: {message}")
    assert (call("info", "pump"), call("ls").out) == (before, "pump\n")


@pytest.mark.parametrize("verb", ["score", "train", "reset", "rm", "info", "config", "export"])
def test_an_unknown_model_exits_1(verb):
    assert call(verb, "ghost") == (1, "", "anomaly: model not found: ghost\n")
    assert call("ls") == (0, "", "")


@pytest.mark.parametrize(
    "line", ["", "fly", "--bad", "ls --bad", "ls extra", "detect", "score", "detect m temp", "detect m =1", "ls -s"]
)
def test_a_usage_error_exits_2(line):
    outcome = call(*line.split())
    assert (outcome.code, outcome.out, "usage:" in outcome.err) == (2, "", True)


def test_models_are_listed_trained_reset_and_removed(pump):
    call("detect", "ant", "temp=1")
    assert call("ls") == (0, "ant\npump\n", "")
    assert call("train", "ant") == (1, "", "anomaly: not enough data to train\n")
    assert call("train", "pump") == (0, "trained on 60 points\n", "")
    assert '\n  "last_trained_at": 60,\n' in call("info", "pump").out
    assert call("reset", "pump") == (0, "reset\n", "")
    assert call("info", "pump").json()["n_points_seen"] == 0
    assert call("rm", "pump") == (0, "deleted\n", "")
    assert call("ls").out == "ant\n"


def test_the_store_is_the_flag_else_the_variable_else_in_the_home_folder(tmp_path, monkeypatch):
    call("-s", "flagged", "detect", "before", "a=1")
    call("detect", "after", "a=1", "--store=flagged")
    call("detect", "variable", "a=1")
    monkeypatch.delenv("ANOMALY_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    call("detect", "fallback", "a=1")
    listed = [call("ls", "-s", folder).out.split() for folder in ("flagged", "home", ".anomaly")]
    assert listed == [["after", "before"], ["variable"], ["fallback"]]


@pytest.mark.parametrize("line", ["ls", "incidents", "info pump", "config pump", "rm pump", "export pump"])
def test_a_mistyped_store_is_not_taken_for_an_empty_one(tmp_path, line):
    assert call(*line.split(), "-s", "typo") == (1, "", "anomaly: There is no store in typo.\n")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("folder", ["new", ":memory:"])
def test_giving_a_setting_creates_the_store(folder):
    assert call("config", "pump", "alpha=0.01", "-s", folder).json()["alpha"] == 0.01


def test_config_creates_edits_pins_and_unpins():
    call("config", "new", "--min-points", 10, "alpha=.01", "timezone=Europe/Paris", "column_types.a.b=categorical")
    settings = call("config", "new", "margins.daily=0.2", "versions.weekly=false").json()
    assert (settings["min_points"], settings["alpha"], settings["timezone"]) == (10, 0.01, "Europe/Paris")
    assert (settings["column_types"], settings["versions"]["weekly"]["enabled"]) == ({"a.b": "categorical"}, False)
    assert (settings["versions"]["daily"]["decision_margin"], settings["versions"]["daily"]["pinned"]) == (0.2, True)
    assert call("config", "new").json() == settings
    assert not call("config", "new", "margins.daily=null").json()["versions"]["daily"]["pinned"]


def test_a_flag_for_new_models_says_when_it_has_no_effect():
    assert call("detect", "new", "a=1", "--alpha", 0.01).err == ""
    assert call("detect", "new", "a=1", "--alpha", 0.01).err == ""
    assert "anomaly config new --alpha 0.02" in call("detect", "new", "a=1", "--alpha", 0.02).err
    assert call("config", "new").json()["alpha"] == 0.01


def test_the_version_is_printed():
    assert call("--version") == (0, f"anomaly {__version__}\nbulk scoring: {describe_engine()}\n", "")


@pytest.mark.parametrize("line", ["--help", "ls", "info pump"])
def test_the_light_verbs_load_neither_numba_nor_polars(pump, line):
    outcome = run(*line.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", outcome.err))
    assert (outcome.code, "anomaly" in imported) == (0, True)
    assert not imported & {"numba", "polars"}
