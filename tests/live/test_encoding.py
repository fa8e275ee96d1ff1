from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum

import numpy as np
import pytest
from feeding import START, as_points, flagged, noise

from anomaly import InputError, LimitError, Store
from anomaly.live.columns import Column
from anomaly.live.features import fit_scaler, forest_layout


def test_the_first_real_value_fixes_a_columns_type(store):
    model = store.model("m", column_types={"code": "categorical"})
    model.ingest({"a": None, "b": "n/a", "flag": True, "text": "12.5", "when": "2026-03-01T12:00:00Z", "code": 404})
    model.ingest({"a": 1, "b": 2, "mode": "auto", "tags": ["x", 1]})
    assert model.metadata()["column_types"] == {
        "flag": "numeric",
        "text": "numeric",
        "when": "timestamp",
        "code": "categorical",
        "a": "numeric",
        "b": "numeric",
        "mode": "categorical",
        "tags": "categorical",
    }
    assert model.metadata()["categories"] == {"code": ["404"], "mode": ["auto"], "tags": ['["x",1]']}


@pytest.mark.parametrize("name", [np.str_("load"), StrEnum("Metric", "LOAD").LOAD])
def test_a_column_may_be_named_by_a_subclass_of_str(store, name):
    model = store.model("m")
    model.ingest_many({name: float(at % 7)} for at in range(100))
    assert model.metadata()["column_types"] == {"load": "numeric"}
    assert [reason.column for reason in model.ingest({name: 1e4}).reasons] == ["load"]


@pytest.mark.parametrize("preset", ["default", "classic", "light"])
def test_features_and_scaler_match_a_plain_twin(store, preset):
    rng = np.random.default_rng(0)
    moments = [datetime(1969, 11, 1, tzinfo=UTC) + timedelta(hours=int(n)) for n in rng.integers(0, 1_300_000, 100)]
    values, modes = rng.normal(5, 2, 100).tolist(), rng.choice(["off", "auto"], 100).tolist()
    model = store.model("m", preset=preset)
    rows = list(zip(values, modes, moments, strict=True))
    model.ingest_many({"x": x, "mode": mode, "at": at.isoformat(), "same": 0.1} for x, mode, at in rows)
    metadata = model.metadata()
    names = ["x", "mode_auto", "mode_off", "at_hour", "at_day", "at_month", "at_weekday", "same"]
    assert metadata["feature_names"] == names
    twin = np.array(
        [[x, mode == "auto", mode == "off", at.hour, at.day, at.month, at.weekday()] for x, mode, at in rows]
    )[-64 if preset == "light" else 0 :]
    assert metadata["scaler"]["mean"] == pytest.approx([*twin.mean(axis=0), 0.1])
    assert metadata["scaler"]["std"] == pytest.approx([*twin.std(axis=0), 1.0])


def test_the_feature_order_is_frozen_between_trainings(store):
    model = store.model("m")
    model.ingest_many([{"x": 1.0, "mode": "b"}] * 49)
    assert model.metadata()["feature_names"] == []
    model.ingest_many([{"x": 1.0, "mode": "b"}, {"y": 2.0, "mode": "a"}])
    assert model.metadata()["feature_names"] == ["x", "mode_b"]
    model.train()
    assert model.metadata()["feature_names"] == ["x", "mode_a", "mode_b", "y"]


def test_features_with_one_name_stay_apart(store):
    model = store.model("m")
    model.ingest_many({"a": "b", "a_b": 50 + value} for value in noise(200, 1)[:, 0])
    metadata = model.metadata()
    assert metadata["feature_names"] == ["a_b", "a_b"] and metadata["scaler"]["mean"] == pytest.approx([1, 50], abs=0.2)
    assert [reason.column for reason in model.score({"a": "b", "a_b": 1}).reasons] == ["a_b"]


def test_an_id_column_is_bounded_visible_and_harmless(store):
    rows = noise(600)
    rows[550, 0] = 15
    model = store.model("m")
    verdicts = model.ingest_many(point | {"id": f"request-{at}" * 30} for at, point in enumerate(as_points(rows)))
    metadata = model.metadata()
    assert flagged(verdicts) == [550] and metadata["overflowed_columns"] == ["id"]
    assert len(metadata["feature_names"]) == 102 and max(map(len, metadata["feature_names"])) < 130


def test_forests_see_a_cycle_only_once_it_is_spanned_twice_and_as_a_circle():
    def features(days, circular=True):
        rows = np.arange(0, days * 24 + 1)[:, None] * 3600.0
        return forest_layout([Column("at", "timestamp")], rows, circular).apply(rows)

    assert [features(days).shape[1] for days in (8, 14, 62, 730)] == [2, 4, 6, 8]
    assert np.ptp(features(1)) == 0 and features(1, circular=False).shape[1] == 4
    steps = np.linalg.norm(np.diff(features(8), axis=0), axis=1)
    assert steps == pytest.approx(steps[0])  # 23:00 is as near to midnight as 01:00 is


@pytest.mark.parametrize(
    "given",
    [START, START * 1000, str(START), "2023-11-14T22:13:20Z", "2023-11-15T00:13:20+02:00", "2023-11-14 23:13:20"],
)
def test_every_spelling_of_a_time_is_the_same_clock(store, given):
    model = store.model("m", timezone="Europe/Paris")
    assert model.ingest({"timestamp": given, "x": 1}).timestamp == START
    assert model.points() == [{"timestamp": START, "x": 1}] and list(model.metadata()["column_types"]) == ["x"]


def test_the_injected_clock_fills_in_for_a_missing_time():
    with Store(":memory:", clock=lambda: START + 0.5) as store:
        assert store.model("m").ingest({"x": 1}).timestamp == START + 0.5


def test_numpy_and_datetime_values_are_stored_as_plain_json(store):
    model = store.model("m")
    point = {"a": np.float32(1.5), "b": np.int64(2), "c": Decimal("2.5"), "d": np.str_("x")}
    model.ingest(point | {"timestamp": np.datetime64(START, "s"), "e": datetime(2026, 1, 2, tzinfo=UTC)})
    assert model.points() == [
        {"a": 1.5, "b": 2, "c": 2.5, "d": "x", "timestamp": START, "e": "2026-01-02T00:00:00+00:00"}
    ]


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("point", "cause"),
    [
        ({"x": "hot"}, "'x' must be a numeric value"),
        ({"x": [1]}, "'x' must be a numeric value"),
        ({"at": 5}, "'at' must be a valid ISO timestamp"),
        ({"x": float("nan")}, "'x' must be a finite"),
        ({"x": np.float32("inf")}, "'x' must be a finite"),
        ({"other": "-Infinity"}, "'other' must be a finite"),
        ({"x": 10**400}, "'x' must be a finite"),
        ({"timestamp": "yesterday"}, "'timestamp' must be"),
        ({"timestamp": True}, "'timestamp' must be"),
        ({"timestamp": float("nan")}, "'timestamp' must be"),
        ({"timestamp": "2999-01-01"}, "more than a day ahead"),
        ({"other": object()}, "'other' has a value of type object"),
        ({"other": "\ud800"}, "cannot be written as JSON"),
        ({"other": nested(40)}, "nested more than 32"),
        ({"other": "x" * 2**20}, "larger than the limit"),
        ({"n" * 300: 1}, "over 256 characters"),
        ({3: 1}, "names must be text"),
    ],
)
def test_a_refused_point_names_its_cause_and_changes_nothing(store, point, cause):
    good = [point | {"x": point["c0"], "at": "2026-01-01"} for point in as_points(noise(70))]
    model, twin = store.model("m"), store.model("twin")
    model.ingest_many(good[:60])
    before = model.metadata()
    with pytest.raises(InputError, match=cause):
        model.ingest({"new": "category", "c0": 99.0} | point)
    assert model.metadata() == before
    assert model.ingest_many(good[60:]) == twin.ingest_many(good)[60:]


def test_a_refused_first_point_creates_no_model(store):
    with pytest.raises(LimitError, match="limit of 500 columns"):
        store.model("typo").ingest({f"c{n}": 1 for n in range(501)})
    assert store.names() == []


def test_the_scaler_matches_numpy_with_holes_and_huge_values_and_gives_a_constant_a_deviation_of_one():
    rows = np.random.default_rng(0).normal(5, 2, (4000, 4))
    rows[::7, 0], rows[:, 2], rows[:, 3] = np.nan, 0.1, np.nan
    mean, std = np.nanmean(rows[:, :2], axis=0), np.nanstd(rows[:, :2], axis=0)
    rows[:, 1] *= 1e300
    scaler = fit_scaler([Column(name, "numeric") for name in "abcd"], rows)
    np.testing.assert_allclose(scaler.mean, [mean[0], mean[1] * 1e300, 0.1, 0], rtol=1e-13)
    np.testing.assert_allclose(scaler.std, [std[0], std[1] * 1e300, 1, 1], rtol=1e-13)
