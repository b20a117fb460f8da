"""The files that make up a store, and a fair write lock on them among threads and processes."""

import glob
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from agent_memory.locks import lock_file
from agent_memory.records import now
from agent_memory.store.sqlite import errors
from agent_memory.store.sqlite.connections import connect

log = logging.getLogger(__name__)

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
TIMESTAMP_FORMAT = "%Y%m%dT%H%M%SZ"
NO_FILE_ID = 0
Identity = tuple[int, int]
# Longer than the longest writers, a purge or an upgrade of a large store on a slow disk.
_LOCK_WAIT_SECONDS = 120
# A process that was suspended at the head of the queue must not block the others for long.
_QUEUE_WAIT_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Which files are at the store's paths right now. None if there is no file."""

    main: Identity | None
    wal: Identity | None
    shm: Identity | None
    size: int
    modified: int
    wal_size: int

    @property
    def identities(self) -> tuple[Identity | None, ...]:
        return self.main, self.wal, self.shm


class StoreFiles:
    def __init__(self, path: Path) -> None:
        # SQLite puts the WAL beside the file that a symlink points to.
        self.main = Path(os.path.realpath(path))
        self.wal = Path(f"{self.main}-wal")
        self.shm = Path(f"{self.main}-shm")
        self.backups = self.main.parent / "backups"
        # The prefix of its backups' names. Two stores in one folder must not rotate away each other's backups.
        self.label = self.main.name.removesuffix(".db")

    def lock(self, name: str) -> Path:
        return Path(f"{self.main}.{name}.lock")

    def snapshot(self) -> Snapshot:
        main, wal, shm = _stat(self.main), _stat(self.wal), _stat(self.shm)
        size, modified = (main.st_size, main.st_mtime_ns) if main else (0, 0)
        return Snapshot(_identity(main), _identity(wal), _identity(shm), size, modified, wal.st_size if wal else 0)

    def file_id(self) -> int | None:
        """The random number in the main file's header, or None if there is no header.

        A store gets it before it has a WAL, and a backup has none. So a changed number means that another file was
        copied over the store, and that the WAL beside it belongs to the file that is gone.
        """
        try:
            with closing(connect(self.main, "immutable")) as connection:
                # Or SQLite refuses a file that is shorter than its header says, as it is during a checkpoint.
                connection.execute("PRAGMA writable_schema=ON")
                return int(connection.execute("PRAGMA user_version").fetchone()[0])
        except sqlite3.DatabaseError:
            return None

    def make_private(self) -> None:
        """Also gives the WAL the store's own mode, which it lacks if it was made while the store was read-only."""
        mode = self.main.stat().st_mode & PRIVATE_FILE
        for path in (self.main, self.wal, self.shm):
            # A file of another user's, or on a disk without modes: `doctor` reports it.
            with suppress(OSError):
                if path.stat().st_mode & 0o777 != mode:
                    path.chmod(mode)

    def backup_path(self, reason: str, folder: Path | None = None) -> Path:
        """An unused path, by default in the backups folder."""
        folder = folder or self.backups
        folder.mkdir(mode=PRIVATE_FOLDER, exist_ok=True)
        moment = now()
        while any(folder.glob(f"*-{reason}-{moment:{TIMESTAMP_FORMAT}}.db*")):
            moment += timedelta(seconds=1)
        return folder / f"{self.label}-{reason}-{moment:{TIMESTAMP_FORMAT}}.db"

    def orphaned_wals(self) -> list[Path]:
        """Those that `move_wal_aside` has kept."""
        return sorted(self.backups.glob(f"{glob.escape(self.label)}-orphaned-*.db-wal"))

    def move_wal_aside(self) -> None:
        """SQLite would apply a WAL to whatever file has the store's name, and so damage any file but its own."""
        if self.snapshot().wal_size:
            kept = self.wal.replace(f"{self.backup_path('orphaned')}-wal")
            log.warning("%s belonged to a store that is no longer there, and was moved to %s.", self.wal, kept)
        self.wal.unlink(missing_ok=True)
        self.shm.unlink(missing_ok=True)


class WriteLock:
    """Held for every write and checkpoint.

    SQLite's own lock is not fair: a waiter sleeps for up to 100 ms while a busy process takes the lock again and again.
    It also lets a checkpoint run during another connection's write, which can damage a store before SQLite 3.51.3.
    """

    def __init__(self, files: StoreFiles) -> None:
        self._path = files.main
        self._queue_file, self._write_file = files.lock("queue"), files.lock("write")
        self._thread_lock = threading.Lock()

    @contextmanager
    def acquire(self) -> Iterator[None]:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        if not self._thread_lock.acquire(timeout=_LOCK_WAIT_SECONDS):
            raise errors.busy(self._path, _LOCK_WAIT_SECONDS)
        with ExitStack() as stack:
            stack.callback(self._thread_lock.release)
            # A waiter holds the queue lock, so the process that has just written cannot overtake it.
            with errors.translated(self._path), lock_file(self._queue_file, _QUEUE_WAIT_SECONDS):
                if not stack.enter_context(lock_file(self._write_file, deadline - time.monotonic())):
                    raise errors.busy(self._path, _LOCK_WAIT_SECONDS)
            yield


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _identity(status: os.stat_result | None) -> Identity | None:
    return (status.st_dev, status.st_ino) if status else None
