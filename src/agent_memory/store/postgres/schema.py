"""What PostgreSQL keeps besides the shared tables: creating it, checking it, rebuilding it and scrubbing it."""

import time

from psycopg.errors import InsufficientPrivilege
from sqlalchemy import Connection, Table, exists, func, select, text
from sqlalchemy.exc import DBAPIError

from agent_memory.errors import StoreError
from agent_memory.store import migrations
from agent_memory.store.postgres import fts
from agent_memory.store.postgres import vectors as vector_index
from agent_memory.store.postgres.vectors import signs
from agent_memory.store.tables import memories, metadata, passages, vectors

# The first release whose HNSW scan goes on until a filter is satisfied.
_MIN_PGVECTOR = (0, 8)
# Extensions such as PostGIS and pg_stat_statements bring relations of their own, which do not make a database foreign.
_HAS_RELATIONS = """
    SELECT EXISTS (
        SELECT FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm') AND pg_table_is_visible(oid)
          AND relnamespace <> 'pg_catalog'::regnamespace
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = pg_class.oid AND deptype = 'e')
    )
"""
_ID_TRIGGER_FUNCTION = """
    CREATE OR REPLACE FUNCTION follow_given_id() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM setval(TG_ARGV[0], NEW.id); RETURN NEW; END'
"""

# Here and not in `tables`, where naming this dialect would import it at every start.
for _index in (index for table in metadata.tables.values() for index in table.indexes):
    _index.dialect_options["postgresql"]["where"] = _index.dialect_options["sqlite"]["where"]
# Vectors do not compress, and a search reads hundreds: each should cost one page, not a TOAST lookup.
_VECTOR_STORAGE = """
    ALTER TABLE vectors SET (toast_tuple_target = 8160),
    ALTER tokens SET STORAGE EXTERNAL, ALTER sentence SET STORAGE MAIN
"""
_SCRUB_WAIT_SECONDS = 30
_BATCH_SIZE = 5000
# A graph that outgrows the build's memory is finished on disk, many times slower.
_GRAPH_BYTES = 1200
_BUILD_KIB = (64 * 1024, 2000 * 1024)
_USABLE_INDEXES = "SELECT indexrelid::regclass::text FROM pg_index WHERE indisvalid"
# A rewrite keeps deleted rows while this database has an older reader, or any of the server's has an older writer.
_OLDER_TRANSACTIONS = text("""
    SELECT pg_snapshot_xmin(pg_current_snapshot()) <= CAST(:moment AS xid8) OR EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
          AND age(backend_xmin) >= age(CAST(:moment AS xid8)::xid)
    )
""")
_SAMPLED_BUT_EMPTY = text("""
    SELECT reltuples = 0 AND EXISTS (SELECT FROM pg_stats WHERE tablename = relname)
    FROM pg_class WHERE oid = to_regclass(:table)
""")
_NOT_INDEXED = ~exists().where(signs.c.passage_id == vectors.c.passage_id)


def stored_version(connection: Connection, location: str) -> int | None:
    """The store's format, or None for an empty database."""
    if not connection.exec_driver_sql(_HAS_RELATIONS).scalar():
        return None
    return migrations.stored_version(connection, location)


def create(connection: Connection, location: str) -> None:
    _require_unicode(connection, location)
    _require_pgvector(connection, location)
    migrations.create(connection)
    fts.create(connection)
    vector_index.create(connection)
    create_id_triggers(connection)
    connection.exec_driver_sql(_VECTOR_STORAGE)


def numbered_tables() -> list[Table]:
    return [table for table in metadata.sorted_tables if table.autoincrement_column is not None]


def create_id_triggers(connection: Connection) -> None:
    """After a row is inserted with an id of its own, later rows get higher ones."""
    connection.exec_driver_sql(_ID_TRIGGER_FUNCTION)
    for table in numbered_tables():
        connection.exec_driver_sql(
            f'CREATE OR REPLACE TRIGGER follow_given_id BEFORE INSERT ON "{table.name}" FOR EACH ROW '
            f"WHEN (NEW.id > coalesce(pg_sequence_last_value('{_sequence(table)}'), 0)) "
            f"EXECUTE FUNCTION follow_given_id('{_sequence(table)}')"
        )


def claim_id(connection: Connection, wanted: int, table: Table = memories) -> bool:
    """Advance the table's id sequence to `wanted`. False if it is there already."""
    sequence = func.to_regclass(_sequence(table))
    unused = func.coalesce(func.pg_sequence_last_value(sequence), 0) < wanted
    return connection.scalar(select(func.setval(sequence, wanted)).where(unused)) is not None


def _require_unicode(connection: Connection, location: str) -> None:
    if (encoding := connection.scalar(select(func.current_setting("server_encoding")))) != "UTF8":
        raise StoreError(
            f"{location} has the encoding {encoding}, which cannot hold every text. "
            "Make a database with `createdb --encoding UTF8 --template template0`."
        )


def _require_pgvector(connection: Connection, location: str) -> None:
    found = connection.exec_driver_sql(
        "SELECT installed_version, default_version FROM pg_available_extensions WHERE name = 'vector'"
    ).first()
    if found is None:
        raise StoreError(
            f"The server of {location} lacks the `vector` extension. Install pgvector 0.8 or later on that machine."
        )
    version = found.installed_version or found.default_version
    if tuple(map(int, version.split(".")[:2])) < _MIN_PGVECTOR:
        raise StoreError(
            f"{location} has pgvector {version}. Install 0.8 or later, and run `ALTER EXTENSION vector UPDATE`."
        )
    try:
        connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
    except DBAPIError as error:
        if not isinstance(error.orig, InsufficientPrivilege):
            raise
        raise StoreError(
            f"{location} lacks the pgvector extension, and this role may not add it. "
            "Have a superuser run `CREATE EXTENSION vector` in that database."
        ) from None
    if connection.exec_driver_sql("SELECT to_regtype('vector')").scalar() is None:
        raise StoreError(
            f"{location} has pgvector in a schema that this role does not search. "
            "Add that schema with `ALTER ROLE ... SET search_path`."
        )


def _sequence(table: Table) -> str:
    return f"{table.name}_id_seq"


def find_damage(connection: Connection) -> list[str]:
    """Page checksums are the server's job. This finds indexes that are missing, or behind their tables."""
    wanted = {str(index.name) for table in metadata.sorted_tables for index in table.indexes}
    wanted |= {vector_index.index_name(key) for key in connection.scalars(select(signs.c.space).distinct())}
    findings = [f"The index {name} is missing or invalid." for name in sorted(wanted - _usable_indexes(connection))]
    if connection.scalar(select(exists(select(vectors.c.id).where(_NOT_INDEXED)))):
        findings.append("Some vectors are not in the vector index.")
    return findings


def word_index_agrees(connection: Connection) -> bool:
    """Its column is generated from the passage's terms, so it cannot fall behind them."""
    return fts.INDEX_NAME in _usable_indexes(connection)


def rebuild_indexes(connection: Connection) -> None:
    for table in metadata.sorted_tables:
        connection.exec_driver_sql(f'REINDEX TABLE "{table.name}"')
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.exec_driver_sql(fts.INDEX)
    rebuild_vector_index(connection)


def rebuild_vector_index(connection: Connection) -> None:
    """The graph is built after its rows are in, which is several times faster than row by row."""
    connection.exec_driver_sql("DROP TABLE IF EXISTS vector_signs")
    vector_index.create(connection)
    spaces, after, count = set(), 0, 0
    batch = select(vectors.c.passage_id, vectors.c.model, vectors.c.sentence).order_by(vectors.c.passage_id)
    while rows := connection.execute(batch.where(vectors.c.passage_id > after).limit(_BATCH_SIZE)).all():
        spaces |= vector_index.copy_signs(connection, rows)
        after, count = rows[-1].passage_id, count + len(rows)
    graph_kib = min(max(count * _GRAPH_BYTES // 1024, _BUILD_KIB[0]), _BUILD_KIB[1])
    # Workers would keep the graph in /dev/shm, of which a container has 64 MB.
    connection.exec_driver_sql(
        f"SET LOCAL maintenance_work_mem = {graph_kib}; SET LOCAL max_parallel_maintenance_workers = 0"
    )
    for space in spaces:
        vector_index.ensure_index(connection, space)
    connection.exec_driver_sql("ANALYZE vector_signs")


def scrub(connection: Connection, location: str) -> None:
    """Outside a transaction, rewrite each table without its deleted rows, and the planner's samples of them too."""
    _wait_for_older_transactions(connection, location)
    for table in metadata.sorted_tables:
        connection.exec_driver_sql(f'VACUUM (FULL, ANALYZE) "{table.name}"')
        _drop_samples_if_empty(connection, table)
    # The old samples are deleted rows in their turn.
    _wait_for_older_transactions(connection, location)
    connection.exec_driver_sql("VACUUM FULL pg_statistic")
    # Not rewritten: it holds no text, and its graph takes minutes to build.
    connection.exec_driver_sql("VACUUM (INDEX_CLEANUP ON) vector_signs")


def _wait_for_older_transactions(connection: Connection, location: str) -> None:
    moment = connection.exec_driver_sql("SELECT pg_current_xact_id()::text").scalar_one()
    deadline = time.monotonic() + _SCRUB_WAIT_SECONDS
    while connection.scalar(_OLDER_TRANSACTIONS, {"moment": moment}):
        if time.monotonic() > deadline:
            raise StoreError(f"An open transaction keeps erased text in {location}. End it, and purge again.")
        time.sleep(0.05)


def _drop_samples_if_empty(connection: Connection, table: Table) -> None:
    """ANALYZE keeps an empty table's old samples. Giving a column the type that it already has drops them."""
    if not connection.scalar(_SAMPLED_BUT_EMPTY, {"table": table.name}):
        return
    changes = [
        f'ALTER "{column.name}" TYPE {name}'
        for column in table.columns
        if (name := column.type.compile(connection.dialect)).startswith(("TEXT", "BYTEA"))
    ]
    if changes:
        # In one round trip, and so in one transaction.
        alter = f'ALTER TABLE "{table.name}" {", ".join(changes)}'
        if table is passages:
            alter = fts.without_column(alter)
        elif table is vectors:
            alter += f"; {_VECTOR_STORAGE}"
        connection.exec_driver_sql(alter)


def _usable_indexes(connection: Connection) -> set[str]:
    return set(connection.exec_driver_sql(_USABLE_INDEXES).scalars())
