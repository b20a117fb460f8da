"""Copying a whole store: from SQLite into an empty database, and out to a script for psql before an upgrade."""

import gzip
import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, TypeDecorator, delete, func, inspect, select, type_coerce

from agent_memory.atomic import TEMP_SUFFIX, atomic_write
from agent_memory.errors import InvalidInputError, StoreError
from agent_memory.records import now
from agent_memory.store.backend import Backend, batched
from agent_memory.store.postgres import schema
from agent_memory.store.postgres.connections import driver
from agent_memory.store.postgres.vectors import signs
from agent_memory.store.purging import CleanedCopies
from agent_memory.store.tables import memories, meta, metadata, tokens

_FETCH_ROWS = 500
# The last version that writes equal values as equal bytes, whether or not they are one object.
_MARSHAL_VERSION = 2
# One COPY of a whole table would look like a stalled writer to the other replicas.
_COPY_ROWS = 2000
# Pairs of statements that drop and recreate each index, foreign key and trigger.
_DROP_AND_RECREATE = """
    SELECT format('DROP INDEX %%s', indexrelid::regclass), pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = ANY(%(tables)s::regclass[]) AND NOT indisunique
    UNION ALL
    SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I', conrelid::regclass, conname),
           format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE conrelid = ANY(%(tables)s::regclass[]) AND contype = 'f'
    UNION ALL
    SELECT format('DROP TRIGGER %%I ON %%s', tgname, tgrelid::regclass), pg_get_triggerdef(oid) FROM pg_trigger
    WHERE tgrelid = ANY(%(tables)s::regclass[]) AND NOT tgisinternal
"""
_START = b"""\
-- Load with `gunzip -c FILE | psql URL` into a store that the earlier release has just created.
\\set ON_ERROR_STOP on
SET client_encoding = 'UTF8';
BEGIN;
DELETE FROM meta;
"""
_PREFIX = "postgres-upgrade-"
_DROPPED_TABLES = ("signatures",)
_SEQUENCES = """
    SELECT format('SELECT setval(%%L, %%s);', sequencename, last_value) FROM pg_sequences
    WHERE schemaname = current_schema() AND last_value IS NOT NULL AND sequencename = ANY(%(names)s)
"""


@dataclass(frozen=True, slots=True)
class Moved:
    rows: dict[str, int]
    # The target had tokens already, which stay as they are.
    tokens_left_behind: bool


def move(source: Backend, target: Backend, progress: Callable[[str], None]) -> Moved:
    """One transaction, which commits only if the target then holds exactly what the source holds."""
    with source.transaction("read"):
        # A source that cannot be read must not leave an empty store in the target.
        pass
    with target.transaction("write") as into:
        if _has_rows(into, memories):
            raise InvalidInputError(
                f"{target.location} already holds memories, so ids could not be kept. Name an empty database, "
                "or merge the two stores with `agent-memory export` and `import`."
            )
        keeps_tokens = _has_rows(into, tokens)
        tables = [table for table in metadata.sorted_tables if not (keeps_tokens and table is tokens)]
        target_meta = [dict(row) for row in into.execute(select(meta)).mappings()]
        with bulk_load(into), source.transaction("read") as out_of:
            left_behind = keeps_tokens and _has_rows(out_of, tokens)
            for table in tables:
                progress(f"Copying {table.name}")
                into.execute(delete(table))
                copy_rows(into, table, _rows(out_of, table))
            _copy_id_counters(out_of, into)
            progress("Building the indexes")
        progress("Comparing the two stores")
        rows = _compare(source, into, tables)
        if damage := target.find_damage(into):
            raise StoreError(f"The copy failed its check and was undone: {damage[0]} Please report it.")
        into.execute(target.upsert(meta).on_conflict_do_nothing(), target_meta)
    return Moved(rows, left_behind)


@contextmanager
def bulk_load(connection: Connection) -> Iterator[None]:
    """Inside a write transaction. Rows may come in any order; every reference is checked at the end."""
    names = [f'"{table.name}"' for table in metadata.sorted_tables]
    pairs = connection.exec_driver_sql(_DROP_AND_RECREATE, {"tables": names}).all()
    for drop, _ in pairs:
        driver(connection).execute(drop)
    yield
    connection.exec_driver_sql("SET LOCAL maintenance_work_mem = '256MB'")
    for _, recreate in pairs:
        driver(connection).execute(recreate)
    for table in schema.numbered_tables():
        schema.claim_id(connection, connection.scalar(select(func.max(table.c.id))) or 0, table)
    connection.exec_driver_sql(f"ANALYZE {', '.join(names)}")
    schema.rebuild_vector_index(connection)


def copy_rows(connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    """Each row has a value for each of the table's columns, as the database holds it."""
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    for batch in batched(rows, _COPY_ROWS):
        with driver(connection).cursor().copy(f'COPY "{table.name}" ({columns}) FROM STDIN') as copy:
            for row in batch:
                copy.write_row(row)


def _copy_id_counters(out_of: Connection, into: Connection) -> None:
    """So that the id of a purged memory is not reused."""
    counters: dict[str, int] = dict(out_of.exec_driver_sql("SELECT name, seq FROM sqlite_sequence").all())
    for table in schema.numbered_tables():
        schema.claim_id(into, counters.get(table.name, 0), table)


def _compare(source: Backend, into: Connection, tables: list[Table]) -> dict[str, int]:
    """Against the source as it is now, so that a write during the copy is noticed and not lost."""
    counts = {}
    with source.transaction("read") as out_of:
        for table in tables:
            if (found := _checksum(into, table)) != _checksum(out_of, table):
                raise StoreError(
                    f"The copy of the table {table.name!r} differs from {source.location}, so the move was undone. "
                    "Stop the server that writes to that file, and try again."
                )
            counts[table.name] = found[0]
    return counts


def _checksum(connection: Connection, table: Table) -> tuple[int, int]:
    """The number of rows and the sum of their hashes, which does not depend on a database's sort order."""
    count = total = 0
    for row in _rows(connection, table):
        count += 1
        total += int.from_bytes(hashlib.sha256(marshal.dumps(row, _MARSHAL_VERSION)).digest())
    return count, total


def _rows(connection: Connection, table: Table) -> Iterator[tuple[Any, ...]]:
    statement = select(*map(_as_stored, table.columns)).execution_options(yield_per=_FETCH_ROWS)
    with connection.execute(statement) as rows:
        yield from map(tuple, rows)


def _as_stored(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return type_coerce(column, column.type.impl_instance) if isinstance(column.type, TypeDecorator) else column


def _has_rows(connection: Connection, table: Table) -> bool:
    return connection.execute(select(table.c.id).limit(1)).first() is not None


def dump(connection: Connection, folder: Path) -> Path:
    """Uses COPY, because a server's machine may not have `pg_dump`."""
    file = folder / f"{_PREFIX}{now():%Y%m%dT%H%M%S%f}.sql.gz"
    # The tables as they are, since they have the earlier format.
    ordered = (name for name, _ in inspect(connection).get_sorted_table_and_fkc_names())
    tables = [name for name in ordered if name in (*metadata.tables, signs.name, *_DROPPED_TABLES)]
    sequences = connection.exec_driver_sql(_SEQUENCES, {"names": [f"{name}_id_seq" for name in tables]}).scalars().all()
    try:
        with atomic_write(file, private=True) as raw, gzip.open(raw, "wb", compresslevel=1) as script:
            script.write(_START)
            for table in tables:
                script.write(f'COPY "{table}" FROM stdin;\n'.encode())
                with driver(connection).cursor().copy(f'COPY "{table}" TO STDOUT') as rows:
                    script.writelines(rows)
                script.write(b"\\.\n")
            script.write("\n".join((*sequences, "COMMIT;\n")).encode())
    except OSError as error:
        raise StoreError(
            f"The store was not upgraded, since its backup cannot be written to {folder}: {error.strerror}. "
            "Make room there, or run `agent-memory migrate` on another machine."
        ) from None
    return file


def clean_dumps(folder: Path, purged: Sequence[tuple[str, int]]) -> CleanedCopies:
    """A dump does not name its columns and so cannot be edited. One that holds purged text is deleted."""
    result = CleanedCopies()
    if purged:
        result.delete_unfinished(folder.glob(f".{_PREFIX}*{TEMP_SUFFIX}"))
        for file in sorted(folder.glob(f"{_PREFIX}*.sql.gz")):
            result.delete_if_affected([file], purged)
    return result
