"""The database file, before it is opened for writing.

Only SQLite may open it: closing any other descriptor of the file would drop all of this process's locks on it.
"""

import os
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from weakref import finalize

FILE_NAME = "anomaly.db"
BACKUP_MARK = "unopened_backup"
"""An empty table that a backup has until it is first opened, and so before it has a log of its own."""
_PAGE_BYTES, _LOG_HEADER_BYTES = 4096, 32
_FRAME_BYTES = 24 + _PAGE_BYTES
_LOCK_PAGE = (1 << 30) // _PAGE_BYTES + 1  # never written
_LOOKS, _SECONDS_BETWEEN_LOOKS = 25, 0.01
_LONGEST_TICK_SECONDS = 0.02


def log_of(file: Path) -> str:
    return f"{file.resolve()}-wal"


class Log:
    """The log of an open database. It carries no locks, so it may be opened here."""

    def __init__(self, file: Path) -> None:
        self._files = {path: path.stat() for path in (file.resolve(), Path(log_of(file)))}
        self._folder = str(file.resolve().parent)
        self._folder_as_checked: tuple[int, int] | None = None
        self._descriptor = os.open(log_of(file), os.O_RDONLY)
        self.close = finalize(self, os.close, self._descriptor)
        self.close.atexit = False

    def size(self) -> int:
        """Not by `stat`, after which Linux gives the next write a new time, and its sync takes 40% longer."""
        self.check_in_place()
        return os.lseek(self._descriptor, 0, os.SEEK_END)

    def check_in_place(self) -> None:
        """SQLite would go on writing to files that were deleted or replaced. Either changes their folder."""
        folder = os.stat(self._folder)  # noqa: PTH116 - once for each commit
        if (present := (folder.st_ino, folder.st_ctime_ns)) == self._folder_as_checked:
            return
        settled = abs(time.time() - folder.st_ctime) > _LONGEST_TICK_SECONDS  # or the next change may get the same time
        for path, opened in self._files.items():
            if not os.path.samestat(path.stat(), opened):
                raise OSError(f"{path.name} was replaced while the store was open")
        self._folder_as_checked = present if settled else None


def create(file: Path) -> None:
    """It appears with its first page, and for its owner alone. So an empty file is always one that was cut short."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _size(log_of(file)) and not file.exists():
        raise sqlite3.DatabaseError(f"{file.name} is gone, and only its log is left; restore a backup")
    with tempfile.TemporaryDirectory(prefix=".anomaly-new-", dir=file.parent) as drafts:
        (draft := Path(drafts, file.name)).touch(0o600)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA journal_mode = WAL")
        with suppress(FileExistsError):  # another process was first
            os.link(draft, file)


def check_whole(file: Path, patience: float) -> None:
    """Refuse a file that has lost its end. SQLite would read zeros there, and go on writing."""
    for _ in range(_LOOKS):  # it is short for a moment while another process copies the log into it
        if _has_all_its_pages(file):
            return
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    # After a kill or a full disk in the middle of that copy, the log has the rest.
    # SQLite would delete the log of a file with no first page.
    if (n_whole := _size(file) // _PAGE_BYTES) and _log_has_the_rest(file, n_whole):
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=patience, uri=True)) as connection:
            if damage(connection) is None:
                return
    raise sqlite3.DatabaseError(f"{file.name} is cut short or damaged; restore a backup")


def check_log_is_its_own(file: Path) -> None:
    """Refuse a backup that was put beside the log of a killed store. SQLite would mix the pages of the two."""
    if not _size(log_of(file)):
        return
    marked = False
    with closing(_without_log(file)) as connection, suppress(sqlite3.DatabaseError):  # as while the log is copied in
        marked = has_backup_mark(connection)
    if marked:
        raise sqlite3.DatabaseError(
            f"{file.name} is a backup, and {file.name}-wal is left from the store that it replaced; remove that log"
        )


def has_backup_mark(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (BACKUP_MARK,)).fetchall())


def damage(connection: sqlite3.Connection, *, walk: bool = True) -> str | None:
    """The first fault in the header or, with `walk`, in any page."""
    try:
        connection.execute("PRAGMA schema_version")
        [finding] = connection.execute("PRAGMA quick_check(1)").fetchone() if walk else ["ok"]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise
        finding = str(error)
    return None if finding == "ok" else " ".join(finding.split())


def _has_all_its_pages(file: Path) -> bool:
    if (size := _size(file)) == 0 or size % _PAGE_BYTES:
        return False
    # Without the log, SQLite compares the file's size with the number of pages in its header.
    with closing(_without_log(file)) as connection:
        return damage(connection, walk=False) is None


def _without_log(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)


def _log_has_the_rest(file: Path, n_whole: int) -> bool:
    """Whether its commits hold every later page. SQLite's own check passes a lost page that ended a long value.

    The log carries no locks, so it may be read here. A frame begins with its page's number, the database's number
    of pages if it ends a commit, and the salt of the log's header unless it is left from an earlier use.
    """
    committed, pending, n_pages = {_LOCK_PAGE}, [], 0
    with suppress(FileNotFoundError), Path(log_of(file)).open("rb") as log:
        salt = log.read(_LOG_HEADER_BYTES)[16:24]
        while len(frame := log.read(_FRAME_BYTES)) == _FRAME_BYTES and frame[8:16] == salt:
            pending.append(int.from_bytes(frame[:4]))
            if size := int.from_bytes(frame[4:8]):
                committed.update(pending)
                pending, n_pages = [], size
    return n_pages > 0 and committed.issuperset(range(n_whole + 1, n_pages + 1))


def _size(path: Path | str) -> int:
    with suppress(FileNotFoundError):
        return Path(path).stat().st_size
    return 0
