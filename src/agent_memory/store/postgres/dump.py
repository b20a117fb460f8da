"""The backup before an upgrade: every row, as a script for psql. A server's machine need not have `pg_dump`."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection, inspect

from agent_memory.atomic import TEMP_SUFFIX, atomic_write
from agent_memory.errors import StoreError
from agent_memory.records import now
from agent_memory.store.postgres.connections import driver
from agent_memory.store.postgres.vectors import signs
from agent_memory.store.purging import CleanedCopies
from agent_memory.store.tables import metadata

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


def dump(connection: Connection, folder: Path) -> Path:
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
