"""A consistent copy of a store, which may be in use."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from anomaly.errors import ConflictError, StoreError
from anomaly.store import schema
from anomaly.store.database import PATIENCE_SECONDS, check_usable
from anomaly.store.file import BACKUP_MARK, FILE_NAME, damage

_PAGES_BETWEEN_SIGNALS = 4096


def back_up(store: str | os.PathLike[str], folder: str | os.PathLike[str]) -> int:
    """Copy the store in the folder `store`, as it is at one moment, to the new `folder`. Returns its size in bytes.

    Writers do not wait. `folder` appears only once the copy is whole, checked and on disk.
    """
    source, target = (Path(path).expanduser().absolute() for path in (store, folder))
    try:
        if not (source / FILE_NAME).is_file():
            raise StoreError(f"There is no store in {store}.")
        if os.path.lexists(target):
            raise ConflictError(f"{folder} already exists; a backup needs a new folder.")
        check_usable(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".anomaly-partial-", dir=target.parent))
        try:
            _copy(source / FILE_NAME, partial / FILE_NAME)
            _sync(partial)
            partial.rename(target)  # fails if another backup has taken the name meanwhile
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        _sync(target.parent)
        return (target / FILE_NAME).stat().st_size
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"The store in {store} cannot be copied to {folder}: {error}") from error


def _copy(source: Path, target: Path) -> None:
    target.touch(0o600)
    with (
        closing(sqlite3.connect(f"{source.as_uri()}?mode=rw", timeout=PATIENCE_SECONDS, uri=True)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        for connection in (original, copy):
            connection.execute("PRAGMA fullfsync = ON")
        original.execute("BEGIN")  # one view for all the steps, or each write would start the copy again
        if schema.format_version(original) == 0:
            raise StoreError(f"There is no store in {source.parent}.")
        original.backup(copy, pages=_PAGES_BETWEEN_SIGNALS, progress=lambda *_: None)
        original.rollback()
        if finding := damage(copy):
            raise sqlite3.DatabaseError(f"it is damaged ({finding})")
        # With no log, so that the first opening takes the mark out of the file itself.
        copy.executescript(f"PRAGMA journal_mode = DELETE; CREATE TABLE IF NOT EXISTS {BACKUP_MARK} (unused)")


def _sync(folder: Path) -> None:
    """Make its entries durable. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
