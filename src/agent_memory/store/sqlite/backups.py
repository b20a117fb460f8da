"""Making backups, and putting one in the store's place, also while servers use it."""

import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Table

from agent_memory.atomic import replace_file
from agent_memory.errors import InvalidInputError, NoStoreError, StoreError
from agent_memory.store import migrations
from agent_memory.store.backend import DAILY, Backup, Restored
from agent_memory.store.migrations import GENERATION_KEY
from agent_memory.store.queries.memories import digest
from agent_memory.store.sqlite import errors, schema
from agent_memory.store.sqlite.connections import BUSY_SECONDS, connect, passive_mode, single_engine
from agent_memory.store.sqlite.copies import (
    SELECT_PURGES,
    backups_of,
    copy_store,
    erase_from,
    store_id_of,
    temp_database,
    temp_files,
)
from agent_memory.store.sqlite.files import NO_FILE_ID, PRIVATE_FOLDER, StoreFiles, WriteLock
from agent_memory.store.tables import captures, tokens

_IDS_SHOWN = 5
# A copy that is being written is touched far more often than this.
_ABANDONED_SECONDS = 3600
_CURRENT_NOTES = "SELECT id FROM memories WHERE role = 'note' AND state = 'current'"


class Backups:
    """None of this opens the store for writing, so it also works on a damaged one."""

    def __init__(self, files: StoreFiles) -> None:
        self._files = files
        self.folder = files.backups

    def find(self, reason: str | None = None) -> list[Backup]:
        return backups_of(self._files.main, reason)

    def dailies(self, store_id: str | None) -> list[Backup]:
        """Newest first, and without those of an earlier store at this path."""
        return [backup for backup in self.find(DAILY) if store_id_of(backup.path) == store_id]

    def create(self, target: Path | None, *, force: bool) -> Path:
        """With no target, or a folder, the copy is named by its time."""
        files = self._files
        with errors.translated(files.main):
            with suppress(migrations.NewerStoreError):
                if schema.detect_format(files) is None:
                    raise NoStoreError(f"There is no store at {files.main}, so nothing was backed up. Check MEMORY_DB.")
            if target is None or target.is_dir():
                target = files.backup_path("manual", target)
        target = target.absolute()
        if not target.parent.is_dir():
            raise InvalidInputError(f"There is no folder {target.parent}. Create it, or name another file.")
        if target.exists() and not force and not _is_backup(target):
            raise InvalidInputError(f"{target} exists and is not a backup. Name another file, or pass --force.")
        copy_store(files.main, target)
        return target

    def create_daily(self, replacing: Sequence[Backup], between_steps: Callable[[], None]) -> Path:
        with errors.translated(self.folder):
            target = self._files.backup_path(DAILY)
            copy_store(self._files.main, target, between_steps)
            for old in replacing:
                old.path.unlink(missing_ok=True)
        return target

    def remove_old_temp_files(self) -> None:
        for temp in temp_files(self._files.main):
            with suppress(OSError):
                if time.time() - temp.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(temp) if temp.is_dir() else temp.unlink()

    def restore(self, source: Path, *, force: bool) -> Restored:
        """The store is changed only once a checked and upgraded copy of `source` is ready beside it."""
        files = self._files
        if not source.is_file():
            raise InvalidInputError(f"There is no file {source}. `agent-memory restore` lists the backups.")
        if StoreFiles(source).main == files.main:
            raise InvalidInputError(f"{source} is the store itself. Name a backup.")
        with errors.translated(files.main):
            files.main.parent.mkdir(parents=True, exist_ok=True, mode=PRIVATE_FOLDER)
            with temp_database(files.main) as temp:
                _prepare(source, temp, force)
                with WriteLock(files).acquire():
                    purged = _repeat_purges(files, temp)
                    count = len(_rows(temp, _CURRENT_NOTES) or ())
                    return Restored(count, purged, _replace(files, temp))


def _is_backup(path: Path) -> bool:
    return store_id_of(path) is not None and StoreFiles(path).file_id() == NO_FILE_ID


def _prepare(source: Path, temp: Path, force: bool) -> None:
    copy_store(source, temp)
    with single_engine(temp, "rw").connect() as connection:
        version = migrations.stored_version(connection, str(source))
        if version is None:
            raise InvalidInputError(f"{source} is empty, and nothing was restored. Name another backup.")
        schema.upgrade(connection, version)
    with closing(connect(temp, "rw")) as copy:
        copy.text_factory = lambda data: data.decode(errors="replace")
        rows = copy.execute("SELECT id, text, digest FROM memories")
        if (altered := [str(id_) for id_, text, kept in rows if digest(str(text)) != kept]) and not force:
            raise InvalidInputError(
                f"In {source}, the text of Memory {', '.join(altered[:_IDS_SHOWN])} does not match its checksum, and "
                "nothing was restored. Name another backup, or pass --force to take this one as it is."
            )
        copy.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (GENERATION_KEY, uuid.uuid4().hex))


def _repeat_purges(files: StoreFiles, temp: Path) -> int:
    """Erase from the restored copy what has been purged since. The backups know that too, if the store is lost."""
    sources = [backup.path for backup in backups_of(files.main) if backup.reason != "damaged"]
    # Opening an empty file would make SQLite delete the WAL beside it.
    sources += [files.main] if files.snapshot().size else []
    return erase_from(temp, list({row for source in sources for row in _rows(source, SELECT_PURGES) or ()}))


def _replace(files: StoreFiles, temp: Path) -> Path | None:
    for copy in backups_of(files.main)[:1]:
        _copy_id_counters(copy.path, temp)
    if not files.main.exists():
        _rename_into_place(files, temp)
        return None
    try:
        kept = _back_up_current(files)
    except errors.DamagedError:
        kept = _move_aside(files)
        install = _rename_into_place
    else:
        install = _write_into_place
    _copy_id_counters(kept, temp)
    _copy_tokens(kept, temp)
    _copy_excluded_turns(kept, temp)
    install(files, temp)
    return kept


def _back_up_current(files: StoreFiles) -> Path:
    # Another program's database is refused. A newer store is not: this is the way back from an upgrade.
    with errors.translated(files.main), suppress(migrations.NewerStoreError):
        if schema.detect_format(files) is None:
            raise errors.DamagedError(files.main, "it is empty")
    kept = files.backup_path("replaced")
    copy_store(files.main, kept)
    return kept


def _move_aside(files: StoreFiles) -> Path:
    kept = files.backup_path("damaged")
    try:
        files.main.rename(kept)
    except PermissionError:
        raise StoreError(f"{files.main} cannot be moved while in use or read-only. Stop its servers first.") from None
    except OSError:
        shutil.move(files.main, kept)
    if files.wal.exists():
        shutil.move(files.wal, f"{kept}-wal")
    return kept


def _copy_id_counters(later: Path, temp: Path) -> None:
    """An id that was assigned after the backup must not be reused for another memory."""
    with closing(connect(temp, "rw")) as copy:
        for name, last in _rows(later, "SELECT name, seq FROM sqlite_sequence") or ():
            if not copy.execute("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?", (last, name)).rowcount:
                copy.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (name, last))


def _copy_tokens(replaced: Path, temp: Path) -> None:
    """A restore must not revive a revoked token. Only a new store without tokens takes the backup's."""
    rows = _rows(replaced, f"SELECT {', '.join(tokens.c.keys())} FROM tokens")
    if rows is not None and (rows or store_id_of(replaced) == store_id_of(temp)):
        _insert(temp, tokens, rows, clear=True)


def _copy_excluded_turns(replaced: Path, temp: Path) -> None:
    """A turn that was purged or private must not be captured again from its transcript."""
    # An older format has no client, and a turn that is not kept needs none.
    columns = ", ".join("NULL" if column is captures.c.client else column.name for column in captures.c)
    rows = _rows(replaced, f"SELECT {columns} FROM captures WHERE memory_id IS NULL")
    _insert(temp, captures, rows or ())


def _insert(path: Path, table: Table, rows: Sequence[Sequence[Any]], *, clear: bool = False) -> None:
    names, marks = ", ".join(table.c.keys()), ", ".join("?" * len(table.c))
    with closing(connect(path, "rw")) as copy:
        copy.execute("BEGIN")
        if clear:
            copy.execute(f"DELETE FROM {table.name}")
        copy.executemany(f"INSERT OR IGNORE INTO {table.name} ({names}) VALUES ({marks})", rows)
        copy.commit()


def _rows(path: Path, query: str) -> list[tuple[Any, ...]] | None:
    """None if the file is missing, too damaged to read, or of a format without that table."""
    with suppress(sqlite3.DatabaseError), closing(connect(path, passive_mode(path))) as connection:
        return connection.execute(query).fetchall()
    return None


def _write_into_place(files: StoreFiles, temp: Path) -> None:
    """Uses SQLite's backup API, so that a running server keeps its file, and sees the old store or the new."""

    def raise_if_busy(status: int, *_: int) -> None:
        # SQLite has waited by now. Python would start the wait again, for ever.
        if status == sqlite3.SQLITE_BUSY:
            raise errors.busy(files.main, BUSY_SECONDS)

    with closing(connect(temp, "rw")) as copy, closing(connect(files.main, "rw")) as live:
        copy.execute(f"PRAGMA user_version={files.file_id() or NO_FILE_ID}")
        # A database in WAL mode cannot change its page size.
        if (size := live.execute("PRAGMA page_size").fetchone()) != copy.execute("PRAGMA page_size").fetchone():
            copy.executescript(f"PRAGMA page_size={size[0]}; VACUUM")
        copy.backup(live, progress=raise_if_busy)
        live.execute("PRAGMA busy_timeout=5000")
        # The restore is already durable in the WAL, so a failed checkpoint does not fail it.
        with suppress(sqlite3.OperationalError):
            live.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _rename_into_place(files: StoreFiles, temp: Path) -> None:
    files.move_wal_aside()
    replace_file(temp, files.main)
