"""Connections and transactions. One writer at a time, in any process; readers never wait for it."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet, finalize

from anomaly.errors import StoreError
from anomaly.store import file, schema
from anomaly.store.file import FILE_NAME

IN_MEMORY = ":memory:"
PATIENCE_SECONDS = 60.0
_POLL_SECONDS = 0.001
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_LOG_BYTES, _LONG_LOG_BYTES, _READERS_SECONDS = 4 << 20, 64 << 20, 0.5
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "wal_autocheckpoint = 0",
    "secure_delete = ON",
)
_FORKED = "The store was open when this process was forked. Close it before forking, or start processes with 'spawn'."

_open: "WeakSet[Database]" = WeakSet()
_inherited: "list[Database]" = []


def default_folder() -> Path:
    return Path(os.environ.get("ANOMALY_HOME") or "~/.anomaly")


class Database:
    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder == IN_MEMORY else Path(folder or default_folder()).expanduser().absolute()
        self._write_lock = threading.RLock()
        self._idle_readers: list[sqlite3.Connection] = []
        self._refusal: str | None = None
        self._log: file.Log | None = None
        self._next_wait_bytes = _LONG_LOG_BYTES
        self.patience_seconds = PATIENCE_SECONDS
        """How long a write waits for another process. A change applies to one that is already waiting."""
        self.seconds_writing = 0.0
        """How long this process has spent in its write transactions."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(f"The store needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}.")
        try:
            if self.folder:
                if not (self.folder / FILE_NAME).exists():
                    file.create(self.folder / FILE_NAME)
                check_usable(self.folder)
                _open.add(self)
            self._writer = self._connect(_POLL_SECONDS)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        self._disconnect = finalize(self, _disconnect, self._idle_readers, self._writer)  # for one never closed
        self._disconnect.atexit = False
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction that is on disk when the block ends, or leaves no trace."""
        self._check_open()  # first, as a lock that was held at a fork is never released
        with self._write_lock:
            began = time.monotonic()
            if self._log:
                self._keep_log_short(self._log)
            yield from self._transacting(self._writer, "BEGIN IMMEDIATE")
            self.seconds_writing += time.monotonic() - began

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A view of the store as it is at the block's first query."""
        if self.folder is None:
            with self.writing() as connection:
                yield connection
            return
        connection = self._take_reader()
        try:
            yield from self._transacting(connection, "BEGIN")
        finally:
            self._return_reader(connection)

    def fetch_one(self, query: str, parameters: tuple[Any, ...]) -> Any:
        """One row or None, at a fraction of the cost of `reading`."""
        if self.folder is None:
            with self.writing() as connection:
                return connection.execute(query, parameters).fetchone()
        connection = self._take_reader()
        try:
            return connection.execute(query, parameters).fetchone()
        except sqlite3.Error as error:
            raise self._failure(error) from error
        finally:
            self._return_reader(connection)

    def check_in_place(self) -> None:
        """That the folder still holds the files that were opened. Each write checks this too."""
        try:
            if self._log:
                self._log.check_in_place()
        except OSError as error:
            raise self._failure(error) from error

    def erase_log(self) -> None:
        """Leave no copy of what was just deleted. If the log is in use or the disk is full, later writes do that."""
        if self._log is None:
            return
        with self._write_lock, suppress(StoreError, sqlite3.Error):
            self._copy_log(_READERS_SECONDS)
            self._limit_log(0)
            try:
                with self._transaction(self._writer, "BEGIN IMMEDIATE"):
                    schema.migrate(self._writer)  # the least of writes, with which the log starts again
            finally:
                self._limit_log(_LOG_BYTES)

    def close(self) -> None:
        if self._refusal:
            return
        with self._write_lock:
            self._refusal = "The store is closed."
            _open.discard(self)
            if self._log:
                self._log.close()
            self._disconnect()

    def _connect(self, timeout: float) -> sqlite3.Connection:
        path = self.folder / FILE_NAME if self.folder else IN_MEMORY
        connection = sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain sync stops at the drive's cache
        return connection

    def _prepare(self) -> None:
        with self.reading() as connection:
            version, is_backup = schema.format_version(connection), file.has_backup_mark(connection)
        try:
            if is_backup:
                self._execute_when_free(self._writer, f"DROP TABLE IF EXISTS {file.BACKUP_MARK}")
                self._writer.execute("PRAGMA wal_checkpoint").fetchall()  # SQLite's `.restore` keeps the use of a log
            for pragma in _PRAGMAS:
                self._execute_when_free(self._writer, f"PRAGMA {pragma}")
            self._limit_log(_LOG_BYTES)
            self._execute_when_free(self._writer, "PRAGMA schema_version")  # a first read opens the log
        except sqlite3.Error as error:
            raise self._failure(error) from error
        if version < len(schema.MIGRATIONS):
            with self.writing() as connection:
                schema.migrate(connection)
        try:
            self._log = file.Log(self.folder / FILE_NAME) if self.folder else None
        except OSError as error:
            raise self._failure(error) from error

    def _limit_log(self, size: int) -> None:
        """The log's file is cut to this size whenever the log starts again."""
        self._execute_when_free(self._writer, f"PRAGMA journal_size_limit = {size}")

    def _keep_log_short(self, log: file.Log) -> None:
        self._check_open()
        try:
            size = log.size()
        except OSError as error:
            raise self._failure(error) from error
        if size <= _LOG_BYTES:
            self._next_wait_bytes = _LONG_LOG_BYTES
        elif size < self._next_wait_bytes:
            self._copy_log(0.0)
        else:  # readers that always overlap would let it grow without end
            self._next_wait_bytes = size + _LONG_LOG_BYTES
            self._copy_log(_READERS_SECONDS)

    def _copy_log(self, patience: float) -> None:
        """Copy the log into the database, so that the next commit can start it again. Readers may prevent either.

        SQLite's automatic copy runs beside other writers, which before 3.51.3 can lose commits (its "WAL-reset bug").
        So this one runs on a second connection while the first holds the write lock.
        """
        with self._transaction(self._writer, "BEGIN IMMEDIATE"), suppress(sqlite3.OperationalError):
            copier, began = self._take_reader(), time.monotonic()
            try:
                while True:
                    _, pages, copied = copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                    if pages == copied or time.monotonic() - began >= patience:
                        break
                    time.sleep(_POLL_SECONDS)
                if patience and pages == copied:  # for those who began to read meanwhile
                    time.sleep(min(2 * (time.monotonic() - began), patience))
            finally:
                self._return_reader(copier)

    def _check_open(self) -> None:
        if self._refusal:
            raise StoreError(self._refusal)

    def _take_reader(self) -> sqlite3.Connection:
        self._check_open()
        with suppress(IndexError):
            return self._idle_readers.pop()
        try:
            return self._connect(PATIENCE_SECONDS)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _return_reader(self, connection: sqlite3.Connection) -> None:
        if self._refusal:
            connection.close()
        else:
            self._idle_readers.append(connection)

    def _transacting(self, connection: sqlite3.Connection, begin: str) -> Iterator[sqlite3.Connection]:
        self._check_open()
        try:
            self._execute_when_free(connection, begin)
            try:
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
        except sqlite3.Error as error:
            raise self._failure(error) from error

    _transaction = contextmanager(_transacting)

    def _execute_when_free(self, connection: sqlite3.Connection, statement: str) -> None:
        """SQLite's own waiting backs off to 100 ms, and so starves beside a busy writer."""
        began = time.monotonic()
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() - began > self.patience_seconds:
                    raise
                time.sleep(_POLL_SECONDS)

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(f"The store in {self.folder or 'memory'} cannot be used: {error}")


def _disconnect(readers: list[sqlite3.Connection], writer: sqlite3.Connection) -> None:
    while readers:
        readers.pop().close()
    writer.close()


def check_usable(folder: Path) -> None:
    """Call before connecting to the database in this folder."""
    if any(each.folder and each.folder.resolve() == folder.resolve() for each in _inherited):
        raise StoreError(_FORKED)
    file.check_log_is_its_own(folder / FILE_NAME)
    file.check_whole(folder / FILE_NAME, PATIENCE_SECONDS)


def _disown() -> None:
    """A forked child has SQLite's notes of the parent's locks, but not the locks, even for a new connection.

    What it wrote could be lost, and closing is not safe either, so the connections are kept and never used.
    """
    for database in _open:
        database._refusal = _FORKED
        _inherited.append(database)
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
