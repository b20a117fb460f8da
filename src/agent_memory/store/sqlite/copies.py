"""Copying a database while others write to it, and finding the copies in the folder beside the store."""

import os
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from agent_memory.atomic import TEMP_SUFFIX, replace_file, temp_file_beside
from agent_memory.errors import InvalidInputError
from agent_memory.store.backend import Backup
from agent_memory.store.migrations import FORMAT_KEY, STORE_ID_KEY
from agent_memory.store.sqlite import errors
from agent_memory.store.sqlite.connections import connect, passive_mode, quick_check
from agent_memory.store.sqlite.files import NO_FILE_ID, TIMESTAMP_FORMAT, StoreFiles

SIDECARS = ("-wal", "-shm", "-journal")
_TIMESTAMP = r"\d{8}T\d{6}Z"
_PAGES_PER_STEP = 4096
# A copy that is being written is touched far more often than this.
_STALE_SECONDS = 3600


def copy_store(source: Path, target: Path, between_steps: Callable[[], None] = lambda: None) -> None:
    """Write one checked, owner-only file. `target` is complete or unchanged. `between_steps` may raise to cancel."""
    source = StoreFiles(source).main
    if Path(os.path.realpath(target)) in (source, *(Path(f"{source}{suffix}") for suffix in SIDECARS)):
        raise InvalidInputError(f"{target} is the store itself. Name another file.")
    with errors.translated(source), closing(connect(source, passive_mode(source))) as connection:
        copy_open(connection, source, target, between_steps)


def copy_open(
    connection: sqlite3.Connection, source: Path, target: Path, between_steps: Callable[[], None] = lambda: None
) -> None:
    # One snapshot for all steps. Without it, each write of another process would start the copy again.
    connection.execute("BEGIN")
    try:
        connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        with temp_database(target) as temp:
            with errors.translated(target), closing(connect(temp, "rw")) as copy:
                copy.execute("PRAGMA journal_mode=OFF")
                connection.backup(copy, pages=_PAGES_PER_STEP, progress=lambda *_: between_steps())
                connection.rollback()
                _finish(copy, source)
            with errors.translated(target):
                # A WAL left by an earlier file of this name would be applied to the copy.
                for suffix in SIDECARS:
                    Path(f"{target}{suffix}").unlink(missing_ok=True)
                replace_file(temp, target)
    finally:
        connection.rollback()


@contextmanager
def temp_database(target: Path) -> Iterator[Path]:
    """A temporary database beside the target, which is deleted with its WAL and journal unless it is renamed."""
    with ExitStack() as cleanup:
        with errors.translated(target):
            temp = cleanup.enter_context(temp_file_beside(target))
        for suffix in SIDECARS:
            cleanup.callback(Path(f"{temp}{suffix}").unlink, missing_ok=True)
        yield Path(temp)


def backups_of(store: Path, reason: str | None = None) -> list[Backup]:
    """Newest first. Other stores' copies, and files that we did not name, are not among them."""
    files = StoreFiles(store)
    pattern = re.compile(rf"{re.escape(files.label)}-([a-z]+)-({_TIMESTAMP})\.db")
    found = []
    for path in files.backups.glob("*.db"):
        if (name := pattern.fullmatch(path.name)) and reason in (None, name[1]):
            # Rotated away by another process meanwhile, or not a real date.
            with suppress(OSError, ValueError):
                made_at = datetime.strptime(name[2], TIMESTAMP_FORMAT).replace(tzinfo=UTC)
                found.append(Backup(path, name[1], made_at, path.stat().st_size))
    return sorted(found, key=lambda copy: copy.made_at, reverse=True)


def store_id_of(copy: Path) -> str | None:
    """Which store a file is a copy of. None for a file that is not ours, or cannot be read."""
    with suppress(sqlite3.DatabaseError), closing(connect(copy, "immutable")) as connection:
        for (store_id,) in connection.execute("SELECT value FROM meta WHERE key = ?", (STORE_ID_KEY,)):
            return str(store_id)
    return None


def temp_files(store: Path) -> list[Path]:
    """Those of this store's copies that are being written, or were interrupted."""
    files = StoreFiles(store)
    own = rf"(?:{re.escape(files.main.name)}|{re.escape(files.label)}-[a-z]+-{_TIMESTAMP}\.db)"
    pattern = re.compile(rf"\.{own}\.\w+{re.escape(TEMP_SUFFIX)}(?:{'|'.join(SIDECARS)})?")
    found = (*files.backups.glob(".*"), *files.main.parent.glob(".*"))
    return [path for path in found if pattern.fullmatch(path.name)]


def remove_stale_temp_files(store: Path) -> None:
    for temp in temp_files(store):
        with suppress(OSError):
            if time.time() - temp.stat().st_mtime > _STALE_SECONDS:
                shutil.rmtree(temp) if temp.is_dir() else temp.unlink()


@contextmanager
def scratch_backup(backup: Path, store: Path | None) -> Iterator[Path]:
    """A temporary copy of a backup, which may be opened and upgraded.

    It is made beside the store where possible, so that a purge finds it if this process is killed.
    """
    main = StoreFiles(store).main if store else None
    parent = main.parent if main and os.access(main.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(TEMP_SUFFIX, f".{(main or backup).name}.", parent) as folder:
        copy_store(backup, copy := Path(folder, backup.name))
        yield copy


def _finish(copy: sqlite3.Connection, source: Path) -> None:
    if damage := quick_check(copy):
        raise errors.DamagedError(source, damage)
    copy.execute("PRAGMA journal_mode=DELETE")
    if _is_ours(copy):
        copy.execute(f"PRAGMA user_version={NO_FILE_ID}")


def _is_ours(copy: sqlite3.Connection) -> bool:
    try:
        return copy.execute("SELECT 1 FROM meta WHERE key = ?", (FORMAT_KEY,)).fetchone() is not None
    except sqlite3.OperationalError:
        return False
