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
from agent_memory.store.sqlite import errors, fts
from agent_memory.store.sqlite.connections import OpenMode, connect, driver, passive_mode, single_engine
from agent_memory.store.sqlite.copies import copy_store
from agent_memory.store.sqlite.files import StoreFiles
from agent_memory.store.sqlite.locks import WriteLock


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
    # The highest id that it ever handed out, also to a memory that was deleted since.
    last_id: int


@dataclass(frozen=True, slots=True)
class Upgrade:
    """An open transaction in which the old tables are gone, and ours are there and empty."""

    old: AlwaysOnStore
    connection: Connection
    backup: Path


# A "fork" has the agent's tables and columns, and others of its own.
Shape = Literal["always-on", "fork", "ours", "empty", "other"]
_TABLES = {"memories": OldMemory._fields, "consolidations": OldInsight._fields}
# The agent's list of inbox files that it has read.
_BOOKKEEPING = "processed_files"


def shape_of(path: Path) -> Shape:
    """Leaves no mark on a file that is not ours. Whatever cannot be read is for the store's opening to explain."""
    files = StoreFiles(path)
    try:
        # Only a writer can undo an upgrade that was killed; the lock file shows that the journal is ours.
        if Path(f"{files.main}-journal").exists() and files.lock("write").exists():
            return _shape_when_opened(files.main, "rw")
        shape = _shape_when_opened(files.main, "bare")
        if shape != "ours" and files.log.exists() and files.main.stat().st_size:
            return _shape_when_opened(files.main, "ro")
    except (sqlite3.Error, OSError):
        return "other"
    return shape


def read_file(path: Path) -> AlwaysOnStore:
    path = path.resolve()
    try:
        with closing(connect(path, passive_mode(path))) as connection:
            connection.execute("BEGIN")
            shape = _shape(connection)
            if shape in ("always-on", "fork"):
                return _read(connection)
    except sqlite3.Error as error:
        raise InvalidInputError(f"{path} cannot be read as a database: {error}. Import a sound copy.") from None
    if shape == "ours":
        raise InvalidInputError(
            f"{path} is an agent-memory store. Run `agent-memory export` with MEMORY_DB set to it, and import that."
        )
    raise InvalidInputError(f"{path} is a database, but not always-on-memory-agent's. Export its notes as CSV or JSON.")


@contextmanager
def upgrading(path: Path) -> Iterator[Upgrade | None]:
    """One transaction, so the file is the old store or the new one. None if another process has just upgraded it."""
    files = StoreFiles(path)
    with (
        WriteLock(files).take(),
        errors.explained(files.main),
        single_engine(files.main, "rw").connect() as connection,
    ):
        raw = driver(connection)
        if _shape(raw) != "always-on":
            yield None
            return
        # A store is known by its main file, so the upgrade must not stay behind in a log.
        raw.execute("PRAGMA journal_mode=DELETE")
        raw.execute("PRAGMA foreign_keys=ON")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        backup = files.name_for_copy("adopted")
        copy_store(files.main, backup)
        try:
            old = _read(raw)
            for table in (*_TABLES, _BOOKKEEPING):
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {table}")
            connection.exec_driver_sql("PRAGMA user_version=0")
            migrations.create(connection)
            fts.create(connection)
            yield Upgrade(old, connection, backup)
        except Exception:
            backup.unlink()
            raise
        connection.commit()


def _shape_when_opened(path: Path, opening: OpenMode) -> Shape:
    with closing(connect(path, opening)) as connection:
        return _shape(connection)


def _shape(connection: sqlite3.Connection) -> Shape:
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
    has_more = names - {*_TABLES, _BOOKKEEPING} or any(len(columns[table]) > len(_TABLES[table]) for table in _TABLES)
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
    if not all(isinstance(own, int) for own in ids) or len(set(ids)) < len(ids):
        raise sqlite3.DatabaseError("the ids of its memories are not distinct integers")
    if _columns(connection, "sqlite_sequence"):
        ids += [last for (last,) in connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'memories'")]
    last_id = max((own for own in ids if isinstance(own, int) and 0 < own < limits.LARGEST_ID // 2), default=0)
    return AlwaysOnStore([OldMemory(*row) for row in memories], [OldInsight(*row) for row in insights], last_id)
