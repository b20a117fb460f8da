"""The memory.db of Google's always-on-memory-agent: reading one, and turning one into our store."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.store import migrations
from agent_memory.store.sqlite import errors, search
from agent_memory.store.sqlite.connections import OpenMode, connect, driver, passive_mode, single_engine
from agent_memory.store.sqlite.copies import copy_store
from agent_memory.store.sqlite.files import StoreFiles, WriteLock


class OldMemory(NamedTuple):
    id: int
    source: object
    raw_text: object
    summary: object
    entities: object
    topics: object
    connections: object
    importance: object
    created_at: object
    consolidated: object


class OldInsight(NamedTuple):
    id: int
    source_ids: object
    summary: object
    insight: object
    created_at: object


@dataclass(frozen=True, slots=True)
class AlwaysOnStore:
    memories: list[OldMemory]
    insights: list[OldInsight]
    # The highest id that it ever assigned, even if that memory was deleted since.
    last_id: int


@dataclass(frozen=True, slots=True)
class Upgrade:
    """An open transaction in which the old tables are gone, and ours are there and empty."""

    old: AlwaysOnStore
    connection: Connection
    backup: Path


# A "fork" has the agent's tables and columns, and others of its own.
FileKind = Literal["always-on", "fork", "ours", "empty", "other"]
_TABLES = {"memories": OldMemory._fields, "consolidations": OldInsight._fields}
# The agent's list of inbox files that it has read.
_PROCESSED_FILES = "processed_files"


def detect_kind(path: Path) -> FileKind:
    """Never modifies a file that is not ours. An unreadable one is "other", and opening the store reports why."""
    files = StoreFiles(path)
    try:
        # Only a writer can roll back an interrupted upgrade. The lock file shows that the journal is ours.
        if Path(f"{files.main}-journal").exists() and files.lock("write").exists():
            return _open_and_detect(files.main, "rw")
        kind = _open_and_detect(files.main, "immutable")
        if kind != "ours" and files.wal.exists() and files.main.stat().st_size:
            return _open_and_detect(files.main, "ro")
    except (sqlite3.Error, OSError):
        return "other"
    return kind


def read_file(path: Path) -> AlwaysOnStore:
    path = path.resolve()
    try:
        with closing(connect(path, passive_mode(path))) as connection:
            connection.execute("BEGIN")
            kind = _detect(connection)
            if kind in ("always-on", "fork"):
                return _read(connection)
    except sqlite3.Error as error:
        raise InvalidInputError(f"{path} cannot be read as a database: {error}. Import a sound copy.") from None
    if kind == "ours":
        raise InvalidInputError(
            f"{path} is an agent-memory store. Run `agent-memory export` with MEMORY_DB set to it, and import that."
        )
    raise InvalidInputError(f"{path} is a database, but not always-on-memory-agent's. Export its notes as CSV or JSON.")


@contextmanager
def upgrading(path: Path) -> Iterator[Upgrade | None]:
    """One transaction, so the file is the old store or the new one. None if another process has just upgraded it."""
    files = StoreFiles(path)
    with (
        WriteLock(files).acquire(),
        errors.translated(files.main),
        single_engine(files.main, "rw").connect() as connection,
    ):
        raw = driver(connection)
        if _detect(raw) != "always-on":
            yield None
            return
        # A store is identified by its main file, so the upgrade must not sit in a WAL.
        raw.execute("PRAGMA journal_mode=DELETE")
        raw.execute("PRAGMA foreign_keys=ON")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        backup = files.backup_path("adopted")
        copy_store(files.main, backup)
        try:
            old = _read(raw)
            for table in (*_TABLES, _PROCESSED_FILES):
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
            connection.exec_driver_sql("PRAGMA user_version=0")
            migrations.create(connection)
            search.create_word_index(connection)
            yield Upgrade(old, connection, backup)
        except Exception:
            backup.unlink()
            raise
        connection.commit()


def _open_and_detect(path: Path, mode: OpenMode) -> FileKind:
    with closing(connect(path, mode)) as connection:
        return _detect(connection)


def _detect(connection: sqlite3.Connection) -> FileKind:
    listed = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    names = {name for (name,) in listed if not name.startswith("sqlite_")}
    if not names:
        return "empty"
    if _columns(connection, "meta") >= {"key", "value"}:
        recorded = connection.execute("SELECT 1 FROM meta WHERE key = ?", (migrations.FORMAT_KEY,))
        if recorded.fetchone():
            return "ours"
    columns = {table: _columns(connection, table) for table in _TABLES}
    if not all(columns[table].issuperset(wanted) for table, wanted in _TABLES.items()):
        return "other"
    extra_tables = names - {*_TABLES, _PROCESSED_FILES}
    has_more = extra_tables or any(len(columns[table]) > len(_TABLES[table]) for table in _TABLES)
    return "fork" if has_more else "always-on"


def _columns(connection: sqlite3.Connection, table: str) -> set[str]:
    return {name.lower() for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))}


def _read(connection: sqlite3.Connection) -> AlwaysOnStore:
    connection.text_factory = lambda data: data.decode(errors="replace")
    memories, insights = (
        connection.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY id").fetchall()
        for table, columns in _TABLES.items()
    )
    ids = [row[0] for row in memories]
    if not all(isinstance(id_, int) for id_ in ids) or len(set(ids)) < len(ids):
        raise sqlite3.DatabaseError("the ids of its memories are not distinct integers")
    if _columns(connection, "sqlite_sequence"):
        ids += [last for (last,) in connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'memories'")]
    last_id = max((id_ for id_ in ids if isinstance(id_, int) and 0 < id_ < limits.LARGEST_ID // 2), default=0)
    return AlwaysOnStore([OldMemory(*row) for row in memories], [OldInsight(*row) for row in insights], last_id)
