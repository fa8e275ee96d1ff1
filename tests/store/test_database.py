import sqlite3
from contextlib import closing

import numpy as np
import pytest

from anomaly import Store, StoreError
from anomaly.store import schema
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
