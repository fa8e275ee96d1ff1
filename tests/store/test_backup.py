import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from running import PATIENCE_SECONDS, call, noise, serving

from anomaly import Store
from anomaly.errors import ConflictError, StoreError
from anomaly.store import backup
from anomaly.store.backup import back_up


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "odd? #name") as opened:
        opened.model("pump").ingest_many(noise(70))
        yield opened


def test_the_copy_of_an_open_store_gives_the_same_verdicts(store, tmp_path):
    outcome = call("backup", tmp_path / "nightly" / "copy", "-s", store.folder)
    assert (outcome.code, outcome.err) == (0, "")
    assert [path.name for path in (tmp_path / "nightly").rglob("*")] == ["copy", "anomaly.db"]
    later = noise(110)[70:]
    with Store(tmp_path / "nightly" / "copy") as copy:
        assert copy.model("pump").verdicts() == store.model("pump").verdicts()
        assert copy.model("pump").ingest_many(later) == store.model("pump").ingest_many(later)


def test_a_copy_made_during_writes_holds_whole_commits_and_all_that_was_answered(store, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "_PAGES_BETWEEN_SIGNALS", 1)
    answered, wrote, done = [], threading.Semaphore(0), threading.Event()

    def write():
        while not done.is_set():
            store.ingest_batch([(name, {"id": len(answered)}) for name in "ab"], preset="light")
            answered.append(len(answered))
            wrote.release()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            for number in range(5):
                assert wrote.acquire(timeout=PATIENCE_SECONDS)
                before = len(answered)
                back_up(store.folder, tmp_path / str(number))
                with Store(tmp_path / str(number)) as copy:
                    a, b = ([point["id"] for point in copy.model(name).points()] for name in "ab")
                assert a == b == list(range(max(len(a), before)))
        finally:
            done.set()
        writer.result()


def test_a_copy_put_beside_the_log_of_a_killed_store_is_refused_until_that_is_removed(store, tmp_path):
    back_up(store.folder, tmp_path / "copy")
    store.close()
    with serving("-s", store.folder) as killed:
        assert killed.client.post("/detect/later", json={"temp": 1}).status_code == 202
    shutil.copy(tmp_path / "copy" / "anomaly.db", store.folder)
    for _ in range(2):
        with pytest.raises(StoreError, match=r"anomaly\.db-wal is left from"):
            Store(store.folder)
    (store.folder / "anomaly.db-wal").unlink()
    with Store(store.folder) as restored:
        assert (restored.names(), len(restored.model("pump").points())) == (["pump"], 70)


def test_a_restored_copy_keeps_its_own_log_through_a_kill(store, tmp_path):
    back_up(store.folder, tmp_path / "copy")
    back_up(tmp_path / "copy", tmp_path / "second")
    with serving("-s", tmp_path / "second") as killed:
        assert killed.client.post("/detect/later", json={"temp": 1}).status_code == 202
    with Store(tmp_path / "second") as restored:
        assert restored.names() == ["later", "pump"]


def test_a_copy_restored_by_sqlite_itself_can_be_shared(store, tmp_path):
    back_up(store.folder, tmp_path / "copy")
    store.close()
    with (
        closing(sqlite3.connect(tmp_path / "copy" / "anomaly.db")) as copy,
        closing(sqlite3.connect(store.folder / "anomaly.db")) as replaced,
    ):
        copy.backup(replaced)
    with Store(store.folder) as first, Store(store.folder) as second:
        assert first.names() == second.names() == ["pump"]


def test_nothing_is_overwritten(store, tmp_path):
    (tmp_path / "empty").mkdir()
    for taken in (tmp_path / "empty", store.folder, store.folder / "anomaly.db"):
        with pytest.raises(ConflictError, match="already exists"):
            back_up(store.folder, taken)
    assert len(store.model("pump").points()) == 70


def test_a_store_that_is_not_there_is_not_created(tmp_path):
    outcome = call("backup", tmp_path / "copy", "-s", tmp_path / "absent")
    assert (outcome.code, "no store" in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


def test_another_programs_database_is_not_copied(tmp_path):
    with closing(sqlite3.connect(tmp_path / "anomaly.db")) as database:
        database.execute("CREATE TABLE theirs (a)")
    with pytest.raises(StoreError, match="another program"):
        back_up(tmp_path, tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["anomaly.db"]


def test_a_damaged_store_leaves_no_copy(store, tmp_path):
    store.close()
    file = store.folder / "anomaly.db"
    file.write_bytes(file.read_bytes()[:-8192] + b"x" * 8192)
    with pytest.raises(StoreError, match="cannot be copied"):
        back_up(store.folder, tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [store.folder]


def test_an_interrupted_backup_leaves_nothing(store, tmp_path, monkeypatch):
    def interrupt(_):
        assert not (tmp_path / "copy").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(backup, "_sync", interrupt)
    assert call("backup", tmp_path / "copy", "-s", store.folder).code == 130
    assert list(tmp_path.iterdir()) == [store.folder]
