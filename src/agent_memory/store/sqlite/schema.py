"""Making the file at a path fit for use: refusing what is not ours, creating a store, upgrading or repairing one."""

import logging
import os
import secrets
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, create_engine
from sqlalchemy.exc import DBAPIError

from agent_memory.atomic import sync_folder
from agent_memory.errors import NoStoreError, StoreError
from agent_memory.store import migrations
from agent_memory.store.migrations import Step
from agent_memory.store.sqlite import errors, fts
from agent_memory.store.sqlite.connections import OpenMode, connect, passive_mode, single_engine
from agent_memory.store.sqlite.copies import backups_of, copy_store
from agent_memory.store.sqlite.files import PRIVATE_FILE, PRIVATE_FOLDER, UNSEALED, StoreFiles
from agent_memory.store.sqlite.locks import WriteLock, locked

log = logging.getLogger(__name__)

# The first with RETURNING.
OLDEST_SQLITE = (3, 35)
# Held by each process that has seen its store vanish, so that no other puts an empty one in its place.
MISSED = "missed"

_OBJECTS = "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL"


def prepare_to_read(files: StoreFiles, steps: Sequence[Step]) -> None:
    version = examine(files, steps)
    if version is None:
        raise NoStoreError(f"There is no store at {files.main} yet. Start the server, which creates it.")
    if version <= len(steps):
        raise StoreError(f"{files.main} has the older format {version}. Run `agent-memory migrate`.")


def prepare_to_write(files: StoreFiles, turns: WriteLock, steps: Sequence[Step]) -> None:
    """Nothing is written, not even a lock file, before the file is known to be ours or empty."""
    if examine(files, steps) == len(steps) + 1 and files.seal() and _has_log(files):
        files.make_private()
        return
    files.main.parent.mkdir(parents=True, exist_ok=True, mode=PRIVATE_FOLDER)
    with turns.take():
        if not files.main.exists():
            _create_file(files)
        version = examine(files, steps)
        files.make_private()
        if not files.seal():
            _seal(files, is_copy=version is not None)
        if version is None:
            _create_tables(files, steps)
        _start_log(files)
        if version is not None and version <= len(steps):
            _back_up_and_upgrade(files, version, steps)


def version_of(path: Path, opening: OpenMode, steps: Sequence[Step]) -> int | None:
    with single_engine(path, opening).connect() as connection:
        connection.exec_driver_sql("BEGIN")
        return migrations.stored_version(connection, str(path), steps)


def upgrade(connection: Connection, version: int, steps: Sequence[Step]) -> None:
    # A step that rebuilds a table drops the old one, which must not cascade. This has no effect inside a transaction.
    connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    dangling = len(connection.exec_driver_sql("PRAGMA foreign_key_check").all())
    migrations.upgrade(connection, version, steps)
    if len(connection.exec_driver_sql("PRAGMA foreign_key_check").all()) > dangling:
        raise StoreError(f"The upgrade from format {version} would break references, and was undone. Please report it.")
    connection.commit()


def examine(files: StoreFiles, steps: Sequence[Step]) -> int | None:
    """The format of the store at this path, or None if there is none yet. Writes nothing."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}, and 3.35 is needed. Use a newer Python.")
    seen = files.snapshot()
    if seen.main is None:
        return None
    if not seen.size:
        # SQLite would take it for a new store, and delete the log. A store that is being made gets its header first.
        if seen.log_size and not files.snapshot().size:
            raise errors.DamagedError(files.main, "it is empty, but its log is not")
        return None
    seal = files.seal()
    # Without a seal, the main file speaks for itself: a log beside it could pass it off as the store that it replaced.
    if not seal and (version := _bare_version(files, steps, strict=seal is None or seen.log_size > 0)):
        return version
    return version_of(files.main, passive_mode(files.main), steps)


def _bare_version(files: StoreFiles, steps: Sequence[Step], *, strict: bool) -> int | None:
    try:
        return version_of(files.main, "bare", steps)
    except DBAPIError:
        if strict:
            raise
        return None


def _create_file(files: StoreFiles) -> None:
    if files.lock(MISSED).exists():
        with locked(files.lock(MISSED)) as nobody_misses_it:
            if not nobody_misses_it:
                raise errors.missing(files.main)
    files.set_log_aside()
    with suppress(FileExistsError):
        os.close(os.open(files.main, os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE_FILE))
    sync_folder(files.main.parent)
    if backups_of(files.main):
        log.warning("%s was missing, and is begun anew. `agent-memory restore` lists its backups.", files.main)


def _seal(files: StoreFiles, *, is_copy: bool) -> None:
    if is_copy and files.seal() == UNSEALED and _bare_version(files, migrations.STEPS, strict=False):
        files.set_log_aside()
    with closing(connect(files.main, "rw")) as connection:
        connection.execute(f"PRAGMA user_version={secrets.randbelow(2**31 - 1) + 1}")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _create_tables(files: StoreFiles, steps: Sequence[Step]) -> None:
    with single_engine(files.main, "rw").connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        migrations.create(connection, steps)
        fts.create(connection)
        connection.commit()


def _has_log(files: StoreFiles) -> bool:
    with closing(connect(files.main, passive_mode(files.main))) as connection:
        return bool(connection.execute("PRAGMA journal_mode").fetchone() == ("wal",))


def _start_log(files: StoreFiles) -> None:
    with closing(connect(files.main, "rw")) as connection:
        # SQLite does not fail where it cannot switch: it answers with the mode that stays.
        if connection.execute("PRAGMA journal_mode=WAL").fetchone() != ("wal",):
            raise StoreError(f"The disk of {files.main} cannot hold a write-ahead log. Put MEMORY_DB on a local disk.")


def _back_up_and_upgrade(files: StoreFiles, version: int, steps: Sequence[Step]) -> None:
    kept = files.name_for_copy("upgrade")
    copy_store(files.main, kept)
    try:
        with single_engine(files.main, "rw").connect() as connection:
            upgrade(connection, version, steps)
    except Exception:
        # The store is as it was, and a server tries again with each call.
        kept.unlink()
        raise
    log.warning(
        "Upgraded %s from format %d to %d. It was first copied to %s.", files.main, version, len(steps) + 1, kept
    )


def missing_objects(connection: Connection) -> list[str]:
    return [
        f"the {'index trigger' if kind == 'trigger' else kind} {name} is missing"
        for kind, name, _ in _absent(connection)
    ]


def add_missing_objects(connection: Connection) -> None:
    """Not tables: an empty one would hide that its rows are gone."""
    for kind, _, statement in _absent(connection):
        if kind != "table":
            connection.exec_driver_sql(statement)


def _absent(connection: Connection) -> list[tuple[str, str, str]]:
    present = {name for _, name, _ in connection.exec_driver_sql(_OBJECTS)}
    return [entry for entry in _expected() if entry[1] not in present]


@cache
def _expected() -> list[tuple[str, str, str]]:
    engine = create_engine("sqlite://")
    try:
        with engine.begin() as connection:
            migrations.create(connection)
            fts.create(connection)
            return [(kind, name, statement) for kind, name, statement in connection.exec_driver_sql(_OBJECTS)]
    finally:
        engine.dispose()
