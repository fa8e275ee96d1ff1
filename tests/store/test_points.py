"""The journal and its runs, beside plain lists."""

import numpy as np
import pytest

from anomaly import Store
from anomaly.errors import ConflictError
from anomaly.live.store import Arrival
from anomaly.store import points, queries
from anomaly.store.database import Database
from anomaly.store.points import Appender, StoredPoint


def count(connection, table):
    return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_models_of_any_pace_read_back_what_was_added_while_the_journal_stays_short():
    rng, database = np.random.default_rng(0), Database(":memory:")
    with database.writing() as connection:
        held = {queries.create_model(connection, f"m{at}", None).id: [] for at in range(6)}
        of_two_processes = {model: [Appender(), Appender()] for model in held}
        for model in rng.choice(list(held), 12_000, p=[0.6, 0.3, 0.09, 0.006, 0.003, 0.001]).tolist():
            appender, kept = of_two_processes[model][rng.random() < 0.02], held[model]
            for _ in range(rng.choice([1, 3, 150], p=[0.9, 0.098, 0.002])):
                record = rng.bytes(20_000 if rng.random() < 0.002 else 9)
                kept.append(StoredPoint(len(kept), rng.random(), 0.0, record))
                appender.add(connection, model, kept[-1])
            queries.save_head(connection, queries.Head(model), appender.flush(connection, model))
            if rng.random() < 0.05:
                start = int(rng.integers(max(len(kept) - 200, 0), len(kept)))
                stop = int(rng.integers(start, len(kept) + 1))
                assert list(points.read(connection, model, start, stop)) == kept[start:stop]
            if rng.random() < 0.001:
                points.delete_all(connection, model)
                kept.clear()
                of_two_processes[model] = [Appender(), Appender()]
                assert count(connection, f"journal WHERE model = {model}") == 0
        assert {model: list(points.read(connection, model, 0, len(kept))) for model, kept in held.items()} == held
        assert count(connection, "journal") <= 2560
    database.close()


def test_a_commit_for_many_models_writes_few_pages(tmp_path):
    names, log = [f"m{at}" for at in range(100)], tmp_path / "anomaly.db-wal"
    with Store(tmp_path) as store:
        store.ingest_batch([(name, {"x": at}) for name in names for at in range(300)], preset="light", min_points=999)
    with Store(tmp_path) as store:
        store.ingest_batch([(name, {"x": 1}) for name in names])
        assert 0 < log.stat().st_size < 25 * 4096


def test_a_key_is_known_within_its_own_batch_and_from_a_run():
    with Store(":memory:") as store:
        first, again, other = store.ingest_batch([Arrival("m", {"x": value}, "key") for value in (1, 1, 2)])
        assert first == again and isinstance(other, ConflictError)
        model = store.model("m")
        model.ingest_many({"x": at} for at in range(2 * points.RUN_POINTS))
        assert model.ingest({"x": 1}, idempotency_key="key") == first
        with pytest.raises(ConflictError):
            model.ingest({"x": 2}, idempotency_key="key")
        assert len(model.points()) == 2 * points.RUN_POINTS + 1
