"""The files that make up a store, seen from the outside."""

import logging
import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from agent_memory.records import now
from agent_memory.store.sqlite.connections import connect

log = logging.getLogger(__name__)

PRIVATE_FILE = 0o600
PRIVATE_FOLDER = 0o700
STAMP = "%Y%m%dT%H%M%SZ"
UNSEALED = 0
Identity = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Which files have the store's names just now. None is a name that nothing has."""

    main: Identity | None
    log: Identity | None
    log_index: Identity | None
    size: int
    modified: int
    log_size: int

    @property
    def identities(self) -> tuple[Identity | None, ...]:
        return self.main, self.log, self.log_index


class StoreFiles:
    def __init__(self, path: Path) -> None:
        # SQLite puts the log beside the file that a link points to.
        self.main = Path(os.path.realpath(path))
        self.log = Path(f"{self.main}-wal")
        self.log_index = Path(f"{self.main}-shm")
        self.backups = self.main.parent / "backups"
        # How its copies' names begin. Two stores in one folder must not rotate away each other's backups.
        self.label = self.main.name.removesuffix(".db")

    def lock(self, name: str) -> Path:
        return Path(f"{self.main}.{name}.lock")

    def snapshot(self) -> Snapshot:
        main, wal, index = _stat(self.main), _stat(self.log), _stat(self.log_index)
        size, modified = (main.st_size, main.st_mtime_ns) if main else (0, 0)
        return Snapshot(_identity(main), _identity(wal), _identity(index), size, modified, wal.st_size if wal else 0)

    def seal(self) -> int | None:
        """The random number in the main file's header, or None if there is no header.

        A store gets it before it has a log, and a backup has none. So another number than before means that another
        file was copied over the store, and that the log beside it belongs to the file that is gone.
        """
        try:
            with closing(connect(self.main, "bare")) as connection:
                # Or SQLite refuses a file that is shorter than its header says, as it is during a checkpoint.
                connection.execute("PRAGMA writable_schema=ON")
                return int(connection.execute("PRAGMA user_version").fetchone()[0])
        except sqlite3.DatabaseError:
            return None

    def make_private(self) -> None:
        """Also gives the log the store's own mode, which it lacks if it was made while the store was read-only."""
        mode = self.main.stat().st_mode & PRIVATE_FILE
        for path in (self.main, self.log, self.log_index):
            # A file of another user's, or on a disk without modes: `doctor` reports it.
            with suppress(OSError):
                if path.stat().st_mode & 0o777 != mode:
                    path.chmod(mode)

    def name_for_copy(self, reason: str, folder: Path | None = None) -> Path:
        """A free name, by default in the backups folder."""
        folder = folder or self.backups
        folder.mkdir(mode=PRIVATE_FOLDER, exist_ok=True)
        moment = now()
        while any(folder.glob(f"*-{reason}-{moment:{STAMP}}.db*")):
            moment += timedelta(seconds=1)
        return folder / f"{self.label}-{reason}-{moment:{STAMP}}.db"

    def set_log_aside(self) -> None:
        """SQLite would apply a log to whatever file has the store's name, and so damage any file but its own."""
        if self.snapshot().log_size:
            kept = self.log.replace(f"{self.name_for_copy('orphaned')}-wal")
            log.warning("%s belonged to a store that is no longer there, and was moved to %s.", self.log, kept)
        self.log.unlink(missing_ok=True)
        self.log_index.unlink(missing_ok=True)


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _identity(status: os.stat_result | None) -> Identity | None:
    return (status.st_dev, status.st_ino) if status else None
