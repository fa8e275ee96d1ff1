import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
import pytest
from feeding import START, as_points, noise

from anomaly import InputError, Store, StoreError
from anomaly.store.points import RUN_POINTS


def eventful(count):
    """Spikes, a shift, holes, late points, and columns and categories that come as it goes."""
    rng, rows = np.random.default_rng(5), noise(count, 3)
    rows[rng.integers(60, count, 6), 0] += 25
    rows[count // 2 :, 1] += 30
    points = as_points(rows)
    for at, point in enumerate(points):
        point["mode"] = f"m{rng.integers(1 + at // 90)}"
        point["c2"] = None if rng.random() < 0.1 else point["c2"]
        point |= {"seen": f"2024-01-{1 + at % 28:02}T{at % 24:02}:00:00"} if at > 120 else {}
        point |= {"timestamp": START + 100 * at} if at % 41 == 40 else {}
    return points


def run_sql(folder, statement):
    with closing(sqlite3.connect(folder / "anomaly.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def reference(points, **settings):
    with Store(":memory:") as store:
        return store.model("m", **settings).ingest_many(points)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "classic"},
        {"preset": "light"},
        {"versions": {"cut_forest": True}},
        {"max_points": 130, "schedule": {"at_max": 300}},
    ],
)
def test_restarts_anywhere_change_no_verdict(tmp_path, settings):
    points, verdicts, rng = eventful(700), [], np.random.default_rng(1)
    while len(verdicts) < len(points):
        with Store(tmp_path) as store:
            some = points[len(verdicts) : len(verdicts) + rng.choice([1, 1, 7, 49])]
            verdicts += store.model("m", **settings).ingest_many(some)
    assert verdicts == reference(points, **settings)


def test_a_restart_changes_nothing_once_every_window_has_wrapped(tmp_path):
    points = eventful(5300)
    with Store(tmp_path) as store:
        store.model("m", schedule={"below_max": 1500}).ingest_many(points[:4700])
        for point in points[4700:4900]:
            store.model("m").ingest(point)
    with Store(tmp_path) as store:
        assert store.model("m").ingest_many(points[4900:]) == reference(points, schedule={"below_max": 1500})[4900:]


def test_models_in_step_take_turns_to_checkpoint_and_a_last_one_changes_no_verdict(tmp_path):
    points, names, saving = eventful(500), "abcd", []
    with Store(tmp_path) as store:
        for point in as_points(noise(450, 1)):
            store.ingest_batch([(name, point) for name in names], preset="light")
            saving.append(sum(store.sessions.cache.get(name).n_to_replay == 0 for name in names))
        assert (max(saving[50:]), sum(saving[50:])) == (1, 4)
        store.model("m", preset="light").ingest_many(points[:400])
        store.model("m").ingest_many(points[400:430])
        store.checkpoint(60)
    with Store(tmp_path) as store:
        with store.sessions.reading() as session:
            assert [session.open(name, None).n_to_replay for name in [*names, "m"]] == [0] * 5
        assert store.model("m").ingest_many(points[430:]) == reference(points, preset="light")[430:]


def test_forests_that_stay_open_checkpoint_less_often_until_they_are_opened_again(tmp_path):
    points, settings, behind = as_points(noise(2400)), {"schedule": {"below_max": 500}}, []
    with Store(tmp_path) as store:
        for start in range(0, 2300, 100):
            store.model("m", **settings).ingest_many(points[start : start + 100])
            behind.append(store.sessions.cache.get("m").n_to_replay)
    assert behind[-1] > 400 and max(behind) <= 1600
    with Store(tmp_path) as store:
        assert store.model("m").ingest_many(points[2300:]) == reference(points, **settings)[2300:]
        assert store.sessions.cache.get("m").n_to_replay == 0


def test_two_stores_on_one_folder_take_turns_like_one(tmp_path):
    points, rng = eventful(300), np.random.default_rng(2)
    with Store(tmp_path) as first, Store(tmp_path) as second:
        models = [first.model("m"), second.model("m")]
        assert [models[rng.integers(2)].ingest(point) for point in points] == reference(points)
        models[0].set_margin("daily", 0.77)
        assert models[1].score(points[0]).versions["daily"].margin == 0.77
        models[0].reset()
        assert not models[1].score(points[0]).ready
        models[1].ingest(points[0])
        first.delete("m")
        assert models[0].ingest({"new": 1}).data_points == 1 and models[1].ingest({"new": 1}).data_points == 2


@pytest.mark.parametrize("in_memory", [True, False])
def test_threads_share_a_store(tmp_path, in_memory):
    def work(thread):
        for at in range(150):
            model = store.model(f"m{at % 2}")
            model.ingest({"thread": thread, "at": at})
            model.score({"at": at})

    with Store(":memory:" if in_memory else tmp_path, background_training=True) as store, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
        stored = [(point["thread"], point["at"]) for name in store.names() for point in store.model(name).points()]
    assert sorted(stored) == [(thread, at) for thread in range(4) for at in range(150)]


def test_the_cache_keeps_to_its_budget_and_eviction_changes_no_verdict():
    points, budget = eventful(130), 2_500_000
    with Store(":memory:", cache_bytes=budget) as store:
        for start in range(0, 130, 13):
            for name in "abcdef":
                store.model(name).ingest_many(points[start : start + 13])
                assert store.sessions.cache.used_bytes <= budget
        assert store.sessions.cache.get("a") is None
        assert store.model("a").verdicts() == reference(points)


def test_the_file_stops_growing_once_the_ring_is_full(tmp_path):
    with Store(tmp_path) as store:
        model = store.model("m", preset="light", max_points=500, schedule={"at_max": 100})
        for first in range(0, 6000, 100):
            model.ingest_many(as_points(noise(100, 1), first=first))
    assert run_sql(tmp_path, "SELECT sum(stop - start) FROM runs")[0][0] < 600 + RUN_POINTS
    assert run_sql(tmp_path, "SELECT count(*) FROM blocks")[0][0] <= 4


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE checkpoints SET arrays = substr(arrays, 1, 5000)",
        "UPDATE checkpoints SET arrays = 'text'",
        "DELETE FROM checkpoints",
        "UPDATE blocks SET arrays = zeroblob(length(arrays)) WHERE number = 1",
        "DELETE FROM blocks WHERE number = 0",
    ],
)
def test_damaged_arrays_are_rebuilt_from_the_points(tmp_path, caplog, damage):
    points = as_points(noise(460))
    with Store(tmp_path) as store:
        store.model("m").ingest_many(points[:400])
    run_sql(tmp_path, damage)
    for part in (slice(400, 430), slice(430, 460)):
        with Store(tmp_path) as store:
            assert store.model("m").ingest_many(points[part]) == reference(points)[part]
    assert caplog.text.count("damaged") == 1


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE descriptions SET description = x'7b' WHERE model = 1",
        "UPDATE journal SET points = x'7b' WHERE start = 66",
        "DELETE FROM journal WHERE start = 66",
        "UPDATE runs SET points = substr(points, 1, 5000)",
        "DELETE FROM runs",
        "UPDATE runs SET points = CAST(replace(points, 'c0', 'c7') AS BLOB)",
    ],
)
def test_damage_that_cannot_be_mended_is_an_error_that_overwrites_nothing(tmp_path, damage):
    with Store(tmp_path) as store:
        for point in as_points(noise(70)):
            store.model("hurt").ingest(point)
    run_sql(tmp_path, damage)
    before = run_sql(tmp_path, "SELECT * FROM journal, descriptions, models LEFT JOIN runs")
    with Store(tmp_path) as store:
        with pytest.raises(StoreError, match="damaged"):
            store.model("hurt").ingest({"c0": 1})
        assert run_sql(tmp_path, "SELECT * FROM journal, descriptions, models LEFT JOIN runs") == before
        assert store.model("other").ingest({"x": 1}).data_points == 1


@pytest.mark.parametrize("failing", ["points.Appender.flush", "queries.save_checkpoint", "queries.save_head"])
def test_a_failed_write_leaves_memory_and_store_as_they_were(tmp_path, monkeypatch, failing):
    def no_room(*_):
        raise sqlite3.OperationalError("database or disk is full")

    points = eventful(160)
    with Store(tmp_path) as store:
        model = store.model("m")
        model.ingest_many(points[:99])
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="disk is full"):
            patch.setattr(f"anomaly.store.{failing}", no_room)
            model.ingest(points[99] | {"c0": 1e6, "never": 1})
        assert model.score(points[99]).probability == reference(points)[99].probability
        assert model.ingest_many(points[99:]) == reference(points)[99:]


def test_a_training_that_began_on_an_older_ring_is_thrown_away(tmp_path, caplog):
    points = as_points(noise(101))
    with Store(tmp_path) as store:
        model = store.model("m", max_points=60)
        model.ingest_many(points[:100])
        opened = store.sessions.cache.get("m")
        stale = opened.state.trainer(100)()
        stale = stale._replace(training=msgspec.structs.replace(stale.training, stop=101))
        model.ingest(points[100])
        model.train()
        with store.sessions.writing() as session:
            session.open("m", None).install(stale, opened.head)
    with Store(tmp_path) as store:
        assert store.model("m").score(points[0]).ready and "damaged" not in caplog.text


def test_a_retried_point_does_not_start_a_training_that_an_edit_made_due(store):
    model, points = store.model("m", preset="light"), as_points(noise(70))
    model.ingest_many(points[:69])
    model.ingest(points[69], idempotency_key="key")
    model.set_schedule(below_max=5)
    before = model.metadata()
    model.ingest(points[69], idempotency_key="key")
    assert model.metadata() == before


def test_a_restart_does_not_bring_evicted_points_back_into_the_scaler(tmp_path):
    scalers = []
    for restarts in (False, True):
        with Store(tmp_path / str(restarts)) as store, Store(store.folder) as other:
            store.model("m", preset="light", min_points=6, max_points=6).ingest_many(as_points(noise(30)))
            store.model("m").train()
            (other if restarts else store).model("m").train()
            scalers.append(store.model("m").metadata()["scaler"])
    assert scalers[0] == scalers[1]


def test_models_whose_kernels_run_together_get_the_verdicts_of_one_by_one(tmp_path):
    points, waits = eventful(300), []
    kinds = [{}, {"preset": "classic"}, {"preset": "light"}, {"max_points": 130}, {}, {}]
    excluded = {"excluded": [[points[150]["timestamp"], points[160]["timestamp"]]]}
    settings = {f"m{at}": kind for at, kind in enumerate([*kinds, excluded])}
    fed, answered = {name: [] for name in settings}, {name: [] for name in settings}
    with Store(tmp_path) as store:
        for name, kind in settings.items():
            store.model(name, **kind)
        for at, point in enumerate(points[:280]):
            arrivals = [(name, point | {"c1": point["c1"] + shift}, str(at)) for shift, name in enumerate(settings)]
            arrivals += [("m4", point)] * (at % 9 == 0)
            for (name, given, *_), verdict in zip(arrivals, store.ingest_batch(arrivals, waits.append), strict=True):
                fed[name].append(given)
                answered[name].append(verdict)
        assert waits == [False, True] * 280
        refused, *retried = store.ingest_batch([("m0", {"c0": "text"}), *arrivals[1:7]], lambda _: None)
        assert isinstance(refused, InputError) and retried[:3] == [answered[name][-1] for name in ("m1", "m2", "m3")]
    with Store(tmp_path) as store:
        for name, kind in settings.items():
            answered[name] += store.model(name).ingest_many(points[280:])
            assert answered[name] == reference(fed[name] + points[280:], **kind)


def test_a_commit_that_fails_between_the_halves_of_its_points_changes_nothing(tmp_path):
    points, names = eventful(90), "abcd"
    with Store(tmp_path) as store:
        store.ingest_batch((name, point) for point in points[:80] for name in names)
        with pytest.raises(ZeroDivisionError):
            store.ingest_batch([(name, {"c0": 99.0}) for name in names], lambda _: 1 / 0)
        for point, verdict in zip(points[80:], reference(points)[80:], strict=True):
            assert store.ingest_batch([(name, point) for name in names], lambda _: None) == [verdict] * 4
