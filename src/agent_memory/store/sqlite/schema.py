"""Preparing a file for use: refusing what is not ours, and creating, upgrading or repairing a store."""

import logging
import os
import secrets
import sqlite3
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, create_engine
from sqlalchemy.exc import DBAPIError

from agent_memory.atomic import sync_folder
from agent_memory.errors import NoStoreError, StoreError
from agent_memory.locks import lock_file
from agent_memory.store import migrations
from agent_memory.store.sqlite import errors, search
from agent_memory.store.sqlite.connections import OpenMode, connect, passive_mode, single_engine
from agent_memory.store.sqlite.copies import backups_of, copy_store
from agent_memory.store.sqlite.files import NO_FILE_ID, PRIVATE_FILE, PRIVATE_FOLDER, StoreFiles, WriteLock

log = logging.getLogger(__name__)

# The first with RETURNING.
_MIN_SQLITE = (3, 35)
# The lock held by each process that has seen its store vanish, so that no other creates an empty one in its place.
MISSING_LOCK = "missed"
_OBJECTS = "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL"


def prepare_to_read(files: StoreFiles) -> None:
    version = detect_format(files)
    if version is None:
        raise NoStoreError(f"There is no store at {files.main} yet. Start the server, which creates it.")
    migrations.require_latest(version, str(files.main))


def prepare_to_write(files: StoreFiles, write_lock: WriteLock) -> None:
    """Nothing is written, not even a lock file, before the file is known to be ours or empty."""
    if detect_format(files) == migrations.latest_version() and files.file_id() and _is_wal_mode(files):
        files.make_private()
        return
    files.main.parent.mkdir(parents=True, exist_ok=True, mode=PRIVATE_FOLDER)
    with write_lock.acquire():
        if not files.main.exists():
            _create_file(files)
        version = detect_format(files)
        files.make_private()
        if not files.file_id():
            _assign_file_id(files, is_copy=version is not None)
        if version is None:
            _create_tables(files)
        _enable_wal(files)
        if version is not None and version < migrations.latest_version():
            _back_up_and_upgrade(files, version)


def version_of(path: Path, mode: OpenMode) -> int | None:
    with single_engine(path, mode).connect() as connection:
        connection.exec_driver_sql("BEGIN")
        return migrations.stored_version(connection, str(path))


def upgrade(connection: Connection, version: int) -> None:
    # A step that rebuilds a table drops the old one, which must not cascade. This has no effect inside a transaction.
    connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    dangling = len(connection.exec_driver_sql("PRAGMA foreign_key_check").all())
    migrations.upgrade(connection, version)
    if len(connection.exec_driver_sql("PRAGMA foreign_key_check").all()) > dangling:
        raise StoreError(f"The upgrade from format {version} would break references, and was undone. Please report it.")
    connection.commit()


def detect_format(files: StoreFiles) -> int | None:
    """The format of the store at this path, or None if there is none yet. Writes nothing."""
    if sqlite3.sqlite_version_info < _MIN_SQLITE:
        raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 is needed. Use a newer Python.")
    snapshot = files.snapshot()
    if snapshot.main is None:
        return None
    if not snapshot.size:
        # SQLite would take it for a new store, and delete the WAL. A store that is being created gets its header first.
        if snapshot.wal_size and not files.snapshot().size:
            raise errors.DamagedError(files.main, "it is empty, but its log is not")
        return None
    file_id = files.file_id()
    # Without a file id, read only the main file: a leftover WAL could make it look like the store that it replaced.
    if not file_id and (version := _main_file_version(files, strict=file_id is None or snapshot.wal_size > 0)):
        return version
    return version_of(files.main, passive_mode(files.main))


def missing_objects(connection: Connection) -> list[str]:
    return [
        f"the {'index trigger' if kind == 'trigger' else kind} {name} is missing"
        for kind, name, _ in _missing(connection)
    ]


def add_missing_objects(connection: Connection) -> None:
    """Not tables: an empty one would hide that its rows are gone."""
    for kind, _, statement in _missing(connection):
        if kind != "table":
            connection.exec_driver_sql(statement)


def _main_file_version(files: StoreFiles, *, strict: bool) -> int | None:
    try:
        return version_of(files.main, "immutable")
    except DBAPIError:
        if strict:
            raise
        return None


def _create_file(files: StoreFiles) -> None:
    if files.lock(MISSING_LOCK).exists():
        with lock_file(files.lock(MISSING_LOCK)) as acquired:
            if not acquired:
                raise errors.missing(files.main)
    files.move_wal_aside()
    with suppress(FileExistsError):
        os.close(os.open(files.main, os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE_FILE))
    sync_folder(files.main.parent)
    if backups_of(files.main):
        log.warning(
            "%s was missing, so an empty store was created. `agent-memory restore` lists its backups.", files.main
        )


def _assign_file_id(files: StoreFiles, *, is_copy: bool) -> None:
    if is_copy and files.file_id() == NO_FILE_ID and _main_file_version(files, strict=False):
        files.move_wal_aside()
    with closing(connect(files.main, "rw")) as connection:
        connection.execute(f"PRAGMA user_version={secrets.randbelow(2**31 - 1) + 1}")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _create_tables(files: StoreFiles) -> None:
    with single_engine(files.main, "rw").connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        migrations.create(connection)
        search.create_word_index(connection)
        connection.commit()


def _is_wal_mode(files: StoreFiles) -> bool:
    with closing(connect(files.main, passive_mode(files.main))) as connection:
        return bool(connection.execute("PRAGMA journal_mode").fetchone() == ("wal",))


def _enable_wal(files: StoreFiles) -> None:
    with closing(connect(files.main, "rw")) as connection:
        # SQLite does not fail where it cannot switch: it answers with the mode that stays.
        if connection.execute("PRAGMA journal_mode=WAL").fetchone() != ("wal",):
            raise StoreError(f"The disk of {files.main} cannot hold a write-ahead log. Put MEMORY_DB on a local disk.")


def _back_up_and_upgrade(files: StoreFiles, version: int) -> None:
    kept = files.backup_path("upgrade")
    copy_store(files.main, kept)
    try:
        with single_engine(files.main, "rw").connect() as connection:
            upgrade(connection, version)
    except Exception:
        # The store is as it was, and a server tries again with each call.
        kept.unlink()
        raise
    log.warning("Upgraded %s from format %d. It was first copied to %s.", files.main, version, kept)


def _missing(connection: Connection) -> list[tuple[str, str, str]]:
    present = {name for _, name, _ in connection.exec_driver_sql(_OBJECTS)}
    return [entry for entry in _expected_objects() if entry[1] not in present]


@cache
def _expected_objects() -> list[tuple[str, str, str]]:
    engine = create_engine("sqlite://")
    try:
        with engine.begin() as connection:
            migrations.create(connection)
            search.create_word_index(connection)
            return [(kind, name, statement) for kind, name, statement in connection.exec_driver_sql(_OBJECTS)]
    finally:
        engine.dispose()
