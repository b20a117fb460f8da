"""Translating SQLite's and the system's errors into one line that names the cause and the fix."""

import errno
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from agent_memory.errors import StoreError
from agent_memory.store.backend import DamagedStoreError

_RESTORE = "`agent-memory restore` lists the backups"
# A backup, a purge and an upgrade each need room for a second copy of the store, and the WAL needs this much.
_SPARE_BYTES = 64 * 2**20


class DamagedError(DamagedStoreError):
    def __init__(self, path: Path, finding: str) -> None:
        super().__init__(f"{path} is damaged, or is not a database ({finding}), and was left untouched. {_RESTORE}.")
        self.finding = finding


class UnwritableError(StoreError):
    """The disk cannot be written, but can still be read."""


class PermissionDeniedError(StoreError):
    """A file may not be opened or written."""


def missing(path: Path) -> StoreError:
    return StoreError(
        f"The store {path} was deleted or moved while in use. Put it back, restore it ({_RESTORE}), "
        "or restart the server to begin with an empty one."
    )


def busy(path: Path, seconds: float) -> StoreError:
    return StoreError(
        f"Another writer has locked {path} for {seconds:g} s, and nothing was saved. "
        "Let it finish, or end it if it is stuck, and try again."
    )


def low_disk(path: Path, size: int) -> str | None:
    free, needed = shutil.disk_usage(path.parent).free, size + _SPARE_BYTES
    if free >= needed:
        return None
    return f"The disk of {path} has {free >> 20:,} MB free, and a backup needs {needed >> 20:,} MB. Free some space."


@contextmanager
def translated(path: Path) -> Iterator[None]:
    """For code that touches only this database and its WAL, journal and lock files."""
    try:
        yield
    except (DBAPIError, sqlite3.Error, OSError) as error:
        raise translate(path, error) from None


def translate(path: Path, error: BaseException) -> StoreError:
    if isinstance(error, DBAPIError) and error.orig:
        error = error.orig
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            return _disk_full(path, error.strerror)
        return _permission_denied(path, error.strerror)
    code = getattr(error, "sqlite_errorname", "")
    # Some messages go on to quote a value, which may be a memory's text.
    detail = str(error).partition("'")[0].partition('"')[0].strip()
    if code == "SQLITE_CORRUPT_VTAB":
        return StoreError(f"The word index of {path} is damaged. Run `agent-memory verify --repair`.")
    if detail.startswith("Could not decode"):
        return StoreError(f"A memory in {path} is damaged, and is no longer text. `agent-memory verify` names it.")
    if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return DamagedError(path, detail)
    if code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN"):
        return _disk_full(path, detail)
    if code.startswith("SQLITE_IOERR"):
        return UnwritableError(f"The disk failed while {path} was in use ({code}). Check the disk and its free space.")
    if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return _permission_denied(path, detail)
    if code.startswith("SQLITE_BUSY"):
        return StoreError(f"Another program has {path} open in a transaction. Close that program, and try again.")
    return StoreError(f"The store {path} cannot be used: {detail}. Run `agent-memory verify`.")


def _disk_full(path: Path, detail: str | None) -> StoreError:
    try:
        free_space = f"; {shutil.disk_usage(path.parent).free >> 20:,} MB free"
    except OSError:
        free_space = ""
    return UnwritableError(
        f"{path} cannot be written: the disk is full, or a quota is reached ({detail}{free_space}). "
        "Free some space and try again."
    )


def _permission_denied(path: Path, detail: str | None) -> StoreError:
    return PermissionDeniedError(
        f"{path} cannot be opened for writing ({detail}). Check that it is a file, and that neither it nor "
        "its folder is read-only for this user, or choose another path."
    )
