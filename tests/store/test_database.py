import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from anomaly import Store, StoreError, back_up
from anomaly.store import database, schema
from anomaly.store.database import Database
from anomaly.store.packing import pack, unpack


@pytest.fixture
def file(tmp_path):
    with Store(tmp_path) as store:
        store.model("m").ingest_many({"x": n} for n in range(40))
    return tmp_path / "anomaly.db"


def pragma(file, text):
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute(f"PRAGMA {text}").fetchone()


def test_the_store_is_in_anomaly_home_and_syncs_each_commit(tmp_path, monkeypatch):
    monkeypatch.setenv("ANOMALY_HOME", str(tmp_path / "new" / "home"))
    with Store() as store, store.sessions.database.writing() as connection:
        assert store.folder == tmp_path / "new" / "home"
        assert connection.execute("SELECT * FROM pragma_journal_mode, pragma_synchronous").fetchone() == ("wal", 2)


def test_an_older_store_is_migrated_and_keeps_its_points(file, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ["ALTER TABLE models ADD COLUMN note TEXT"]])
    with Store(file.parent) as store:
        assert len(store.model("m").points()) == 40
    assert pragma(file, "user_version") == (len(schema.MIGRATIONS),)


def test_a_migration_that_fails_leaves_the_store_as_it_was(file, monkeypatch):
    before = file.read_bytes()
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, ["DROP TABLE points", "NOT SQL"]])
    with pytest.raises(StoreError):
        Store(file.parent)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("edit", "cause"), [("user_version = 99", "format 99"), ("application_id = 7", "another program")]
)
def test_a_store_that_is_not_ours_to_read_is_left_alone(file, edit, cause):
    pragma(file, edit)
    before = file.read_bytes()
    with pytest.raises(StoreError, match=cause):
        Store(file.parent)
    assert file.read_bytes() == before


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 30 + data[120:], lambda data: data[: len(data) // 2]])
def test_a_damaged_file_is_an_error_and_is_not_overwritten(file, damage):
    file.write_bytes(damaged := damage(file.read_bytes()))
    with pytest.raises(StoreError, match="cannot be used"), Store(file.parent) as store:
        store.model("m").ingest({"x": 1})
    assert file.read_bytes() == damaged


def test_a_file_in_the_folders_place_and_a_closed_store_are_errors(file):
    with pytest.raises(StoreError, match="cannot be used"):
        Store(file)
    with Store(file.parent) as store:
        model = store.model("m")
    with pytest.raises(StoreError, match="closed"):
        model.ingest({"x": 1})


def test_packed_arrays_come_back_and_any_flipped_byte_is_caught():
    arrays = {"floats": np.array([[1.5, np.nan]]).T, "whole": np.arange(3), "empty": np.empty((0, 4))}
    packed = pack({"group": arrays})
    for name, array in unpack(packed)["group"].items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
    for at in range(len(packed)):
        with pytest.raises(ValueError, match="checksum"):
            unpack(packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :])


@pytest.mark.parametrize("end", [0, 1, 4096, -4096, -1])
@pytest.mark.parametrize("killed", [False, True])
def test_a_file_that_was_cut_short_is_refused_and_left_with_its_log(file, tmp_path, monkeypatch, end, killed):
    monkeypatch.setattr("anomaly.store.file._LOOKS", 1)
    with Store(tmp_path) as store:
        store.model("big").ingest({"text": "t" * 50_000})
    whole = file.read_bytes()
    with Store(tmp_path) as store:
        store.model("m").ingest({"x": 1})
        log = (tmp_path / "anomaly.db-wal").read_bytes()
    left = {file: whole[:end]} | ({tmp_path / "anomaly.db-wal": log} if killed else {})
    for path, content in left.items():
        path.write_bytes(content)
    for use in (Store, lambda folder: back_up(folder, folder / "copy")):
        with pytest.raises(StoreError, match="cut short"):
            use(tmp_path)
    assert {path: path.read_bytes() for path in left} == left


@pytest.mark.parametrize("in_log", [False, True])
def test_the_lost_end_of_a_long_value_is_refused_unless_the_log_has_it(file, tmp_path, monkeypatch, in_log):
    monkeypatch.setattr("anomaly.store.file._LOOKS", 1)
    value, log_file = b"v" * 20_000, tmp_path / "anomaly.db-wal"
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute("INSERT INTO checkpoints VALUES (99, ?)", (value,))
        connection.execute("PRAGMA wal_checkpoint")
        if not in_log:  # the log starts again, over its old frames
            connection.execute("INSERT INTO deliveries VALUES ('hook', 1)")
        log = log_file.read_bytes()
    file.write_bytes(file.read_bytes()[:-4096])
    log_file.write_bytes(log)
    if in_log:
        with Store(tmp_path), closing(sqlite3.connect(file)) as connection:
            assert connection.execute("SELECT arrays FROM checkpoints WHERE model = 99").fetchone() == (value,)
    else:
        with pytest.raises(StoreError, match="cut short"):
            Store(tmp_path)


def test_a_store_that_was_deleted_while_open_takes_no_point(tmp_path):
    with Store(tmp_path / "gone") as store:
        shutil.rmtree(store.folder)
        with pytest.raises(StoreError, match="cannot be used"):
            store.model("m").ingest({"x": 1})


@pytest.mark.parametrize("name", ["anomaly.db", "anomaly.db-wal"])
@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("pause", [0, 0.05], ids=["new folder", "settled folder"])
def test_a_store_whose_file_was_deleted_or_replaced_takes_no_point(tmp_path, name, replaced, pause):
    with Store(tmp_path) as store:
        time.sleep(pause)
        store.model("m").ingest({"x": 1})
        (tmp_path / name).unlink()
        if replaced:
            (tmp_path / name).touch()
        for _ in range(2):
            with pytest.raises(StoreError, match=name):
                store.model("m").ingest({"x": 2})


def test_a_store_takes_points_again_once_its_folder_is_back_and_not_while_another_is_in_its_place(tmp_path):
    folder = tmp_path / "store"
    with Store(folder) as store:
        store.model("m").ingest({"x": 1})
        folder.rename(tmp_path / "aside")
        with Store(folder), pytest.raises(StoreError, match="replaced"):
            store.model("m").ingest({"x": 2})
        shutil.rmtree(folder)
        (tmp_path / "aside").rename(folder)
        store.model("m").ingest({"x": 3})
    with Store(folder) as store:
        assert [point["x"] for point in store.model("m").points()] == [1, 3]


def test_the_files_are_private_in_a_folder_that_is_not(tmp_path):
    tmp_path.chmod(0o755)
    with Store(tmp_path) as store:
        store.model("m").ingest({"x": 1})
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["anomaly.db", "anomaly.db-wal", "anomaly.db-shm"], 0o600)


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"SQLite 3\.35"):
        Store(":memory:")


@pytest.mark.parametrize("forget", [lambda store: store.delete("m"), lambda store: store.model("m").reset()])
def test_what_is_deleted_or_reset_is_erased_from_the_database_and_the_log(tmp_path, forget):
    def copies():
        return sum(path.read_bytes().count(b"secret") for path in tmp_path.glob("anomaly.db*"))

    with Store(tmp_path) as store:
        model = store.model("m", preset="light", max_points=100, schedule={"at_max": 50})
        for n in range(300):
            model.ingest({"x": n % 7, "text": "secret" * 50})
            store.model("other", preset="light").ingest({"x": n})
        before = copies()
        forget(store)
        # SQLite leaves scraps of rows that it has moved in the unused part of a page.
        assert copies() < 50 < before and len(store.model("other").points()) == 300


def test_the_log_is_copied_only_under_the_write_lock_and_stays_short(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_LOG_BYTES", limit := 100_000)
    opened, locked = Database(tmp_path), []
    with opened.reading() as reader:
        reader.set_trace_callback(
            lambda text: "wal_checkpoint" in text and locked.append(opened._writer.in_transaction)
        )
    for _ in range(40):
        with opened.writing() as connection:
            connection.execute("REPLACE INTO checkpoints VALUES (1, randomblob(10000))")
            assert connection.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        assert (tmp_path / "anomaly.db-wal").stat().st_size < 2 * limit
    opened.close()
    assert locked and all(locked)


def in_another_process(script, folder):
    return subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=True).stdout


def test_a_second_opening_and_a_backup_keep_the_locks_of_the_first(file, tmp_path):
    script = "import sys, anomaly; anomaly.Store(sys.argv[1]).close()"  # the last to close deletes the log
    with Store(tmp_path) as store:
        store.model("m").ingest({"x": 1})
        Store(tmp_path).close()
        back_up(tmp_path, tmp_path / "copy")
        in_another_process(script, tmp_path)
        assert (tmp_path / "anomaly.db-wal").stat().st_size


def test_a_forked_child_is_refused_the_store_that_its_parent_had_open(tmp_path):
    script = """
import os, sys, anomaly
def fork(*uses):
    if os.fork():
        return os.wait()
    for use in uses:
        try:
            print(use(), flush=True)
        except anomaly.StoreError as error:
            print("forked" in str(error), flush=True)
    os._exit(0)
with anomaly.Store(sys.argv[1]) as store:
    fork(store.names, lambda: store.retire([]), lambda: anomaly.Store(sys.argv[1]), store.close)
    print(store.names(), flush=True)
fork(lambda: anomaly.Store(sys.argv[1]).names())
"""
    assert in_another_process(script, tmp_path).split() == ["True", "True", "True", "None", "[]", "[]"]
