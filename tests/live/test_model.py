import gc
import threading
import tracemalloc

import pytest
from feeding import as_points, flagged, noise

from anomaly import ConflictError, InputError, ModelNotFoundError, NotTrainedError, SettingError, Store
from anomaly.live import state
from anomaly.live.settings import FORESTS, PRESETS


def test_ingest_many_gives_the_verdicts_of_ingest_and_stores_them_as_given(store):
    points = as_points(noise(160))
    one_by_one = [store.model("single").ingest(point) for point in points]
    assert store.model("many").ingest_many(points) == one_by_one == store.model("many").verdicts()
    assert store.model("many").points(3) == points[-3:]


def test_ingest_many_stores_nothing_if_a_point_is_refused(store):
    points, model = as_points(noise(200)), store.model("m")
    model.ingest_many(points[:60])
    with pytest.raises(InputError, match="point 101: Parameter 'c0'"):
        model.ingest_many([*points[60:160], {"c0": "bad"}])
    assert model.ingest_many(points[60:]) == store.model("twin").ingest_many(points)[60:]


def test_training_follows_the_schedule_and_slows_once_the_ring_is_full(store):
    model = store.model("m", min_points=10, max_points=100, schedule={"below_max": 20, "at_max": 70})
    verdicts = model.ingest_many(points := as_points(noise(300)))
    assert sorted({verdict.trained_at for verdict in verdicts}) == [0, 9, 10, 30, 50, 70, 90, 160, 230]
    assert [verdict.data_points for verdict in verdicts] == [min(n, 100) for n in range(1, 301)]
    assert model.points() == points[200:] and model.metadata()["n_points_seen"] == 300


def test_the_schedule_counts_from_a_forced_training(store):
    model, points = store.model("m"), as_points(noise(130))
    model.ingest_many(points[:49])
    with pytest.raises(NotTrainedError):
        model.train()
    model.ingest_many(points[49:70])
    assert model.train() == 70
    model.ingest_many(points[70:])
    assert model.metadata()["last_trained_at"] == 120


def test_windows_count_back_from_the_newest_point_and_leave_out_late_ones(store):
    model = store.model("m", preset="classic")
    model.ingest_many(as_points(noise(300, 1), step=60, first=10_000))
    model.ingest_many(as_points(noise(100, 1) + 20, step=60))
    versions = model.score({"c0": 20}).versions
    assert versions["short_term"].score < -0.15 and versions["daily"].score < -0.15
    assert versions["seasonal"].score > -0.05 and versions["timevector"].score > 0


def test_reset_forgets_the_data_and_keeps_the_settings(store):
    model, points = store.model("m", alpha=0.01, margins={"daily": 0.3}), as_points(noise(120))
    model.set_schedule(below_max=30)
    blank, first = model.metadata(), model.ingest_many(points)
    model.reset()
    assert model.metadata() == blank and model.points() == []
    assert model.ingest_many(points) == first


def test_settings_apply_at_creation_only(store):
    store.model("m", preset="light", alpha=0.01)
    settings = store.model("m", alpha=0.5).metadata()["settings"]
    assert (settings["preset"], settings["alpha"], settings["max_points"]) == ("light", 0.01, 10_000)


def test_light_has_no_forests_and_stores_only_flagged_verdicts(store):
    rows = noise(200, 1)
    rows[150] = 30
    model = store.model("m", preset="light")
    verdicts = model.ingest_many(as_points(rows))
    assert list(verdicts[-1].versions) == ["distance", "time_of_day", "burst", "novelty", "frozen", "category"]
    assert model.verdicts() == [verdict if at == 150 else None for at, verdict in enumerate(verdicts)]


def test_a_change_in_how_it_learns_relearns_the_ring(store):
    points = [point | {"code": at % 3} for at, point in enumerate(as_points(noise(260)))]
    settings = {"versions": {"weekly": False, "hour": {"window_points": 12}}, "column_types": {"code": "categorical"}}
    edited = store.model("edited")
    given = edited.ingest_many(points[:200])
    edited.configure(**settings)
    assert edited.verdicts() == given
    assert edited.ingest_many(points[200:]) == store.model("born", **settings).ingest_many(points)[200:]


def test_a_column_that_began_with_junk_can_be_declared_numeric(store):
    model = store.model("m")
    model.ingest_many([{"timestamp": 0, "c0": "booting"}, *as_points(noise(200, 1))])
    model.configure(column_types={"c0": "numeric"})
    assert model.score({"c0": 50}).anomaly and model.points()[0]["c0"] == "booting"


def test_points_that_a_smaller_ring_evicted_do_not_come_back(store):
    model, points = store.model("m"), as_points(noise(210))
    model.ingest_many(points[:200])
    model.configure(max_points=60)
    model.configure(max_points=1000)
    model.ingest_many(points[200:])
    assert model.points() == points[140:]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"alpha": 0}, "alpha"),
        ({"alpha": float("nan")}, "alpha"),
        ({"alpa": 0.1}, "unknown setting 'alpa'"),
        ({"preset": "fast"}, "preset must be one of"),
        ({"timezone": "Mars/Base"}, "timezone"),
        ({"direction": "sideways"}, "direction.*both, up or down"),
        ({"column_types": {"x": "int"}}, "column_types"),
        ({"margins": {"hourly": 0.1}}, "unknown version 'hourly'"),
        ({"margins": {"daily": float("inf")}}, "finite"),
        ({"versions": {"daily": {"n_estimators": 0}}}, "daily needs n_estimators"),
        ({"preset": "light", "versions": dict.fromkeys(PRESETS["light"].versions, False)}, "at least one"),
        ({"min_points": 500, "max_points": 100}, "exceeds max_points"),
        ({"schedule": {"below_max": 0}}, "schedule.below_max"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(store, changes, cause):
    with pytest.raises(SettingError, match=cause):
        store.model("new", **changes)
    before = store.model("m", alpha=0.01).metadata()
    with pytest.raises(SettingError, match=cause):
        store.model("m").configure(**changes)
    assert store.names() == ["m"] and store.model("m").metadata() == before


@pytest.mark.parametrize("name", ["", "..", "a/b", "a b", "a\n", "é", "x" * 256])
def test_a_bad_name_is_refused(store, name):
    with pytest.raises(SettingError, match="Invalid model name"):
        store.model(name)


def test_a_deleted_model_is_gone_and_its_name_starts_afresh(store):
    for name in ("b", "a"):
        store.model(name).ingest_many(as_points(noise(60)))
    assert store.names() == ["a", "b"]
    store.delete("a")
    for action in (lambda: store.delete("a"), lambda: store.model("a", create=False).score({})):
        with pytest.raises(ModelNotFoundError):
            action()
    assert store.model("a").ingest({"x": 1}).data_points == 1


@pytest.mark.parametrize("preset", ["default", "light"])
def test_a_retry_returns_the_first_verdict_and_stores_nothing(store, preset):
    model, points = store.model("m", preset=preset), as_points(noise(70))
    first = [model.ingest(point, idempotency_key=f"k{at}") for at, point in enumerate(points)]
    assert [model.ingest(point, idempotency_key=f"k{at}") for at, point in enumerate(points)] == first
    with pytest.raises(ConflictError, match="different point"):
        model.ingest(points[1], idempotency_key="k0")
    assert model.metadata()["n_points_seen"] == 70


def test_loaded_history_is_sorted_trained_and_calibrated(store):
    rows = noise(5000)
    rows[4500, 0] += 12
    points, model = as_points(rows), store.model("m", alpha=0.01)
    assert model.load_history(points[:3000][::-1]) == 3000
    assert model.points() == points[:3000] and model.metadata()["last_trained_at"] == 3000
    with pytest.raises(ConflictError, match="newer"):
        model.load_history(points[:10])
    found = flagged(model.ingest_many(points[3000:]))
    assert 1500 in found and 5 <= len(found) <= 40


def test_background_training_lets_points_pass_and_skips_to_the_newest_mark(monkeypatch):
    began, go_on, marks = threading.Event(), threading.Event(), []
    fit_scaler = state.fit_scaler

    def slow_fit(columns, ring):
        if threading.current_thread() is not threading.main_thread():
            marks.append(len(ring))
            began.set()
            go_on.wait(60)
        return fit_scaler(columns, ring)

    monkeypatch.setattr(state, "fit_scaler", slow_fit)
    points = as_points(noise(270))
    with Store(":memory:", background_training=True) as store:
        model = store.model("m")
        model.ingest_many(points[:100])
        assert began.wait(60)
        began.clear()
        assert {verdict.trained_at for verdict in model.ingest_many(points[100:])} == {50}
        go_on.set()
        assert began.wait(60)
    assert marks == [100, 250]


def test_a_training_that_a_reset_overtook_is_thrown_away(store, monkeypatch):
    model, fit_scaler = store.model("m"), state.fit_scaler
    model.ingest_many(as_points(noise(90)))

    def overtaken_fit(columns, ring):
        monkeypatch.undo()
        model.reset()
        model.ingest_many([{"other": 1.0}] * 60)
        return fit_scaler(columns, ring)

    monkeypatch.setattr(state, "fit_scaler", overtaken_fit)
    model.train()
    assert (model.metadata()["feature_names"], model.metadata()["last_trained_at"]) == (["other"], 50)


def test_a_light_model_takes_under_64_kb_however_long_its_ring(store):
    points = as_points(noise(10_500, 1))
    store.model("first", preset="light").ingest_many(points[:3000])  # fills the tables that all models share
    tracemalloc.start()
    try:
        for name in "ab":
            store.model(name, preset="light").load_history(points[:9000])
            store.model(name).ingest_many(points[9000:])
        gc.collect()
        # The connection keeps its last 200 cursors, however many models there are.
        lines = tracemalloc.take_snapshot().statistics("lineno")
        assert sum(line.size for line in lines if "connection.execute(" not in line.traceback.format()[-1]) / 2 < 64_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", sorted(PRESETS["default"].versions.keys() - FORESTS.keys()))
def test_each_running_version_works_alone_and_is_fine_tuned_from_the_store(store, name):
    model = store.model("m", versions={other: other == name for other in PRESETS["default"].versions})
    verdicts = model.ingest_many(point | {"mode": "auto"} for point in as_points(noise(200)))
    assert list(verdicts[-1].versions) == list(model.finetune().margins) == [name]
    assert not any(verdict.anomaly for verdict in verdicts)
