"""Checking, rebuilding and scrubbing what PostgreSQL keeps besides the rows."""

import time

from sqlalchemy import Connection, exists, select, text

from agent_memory.errors import StoreError
from agent_memory.store.postgres import fts
from agent_memory.store.postgres import vectors as vector_index
from agent_memory.store.postgres.vectors import signs
from agent_memory.store.tables import metadata, vectors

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
        WHERE datname = current_database() AND backend_type IS DISTINCT FROM 'autovacuum worker'
          AND age(backend_xmin) >= age(CAST(:moment AS xid8)::xid)
    )
""")
_NOT_INDEXED = ~exists().where(signs.c.passage_id == vectors.c.passage_id)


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
    """Outside a transaction, rewrite each table without its deleted rows, and refresh the planner's statistics."""
    moment = connection.exec_driver_sql("SELECT pg_current_xact_id()::text").scalar_one()
    deadline = time.monotonic() + _SCRUB_WAIT_SECONDS
    while connection.scalar(_OLDER_TRANSACTIONS, {"moment": moment}):
        if time.monotonic() > deadline:
            raise StoreError(f"An open transaction keeps erased text in {location}. End it, and purge again.")
        time.sleep(0.05)
    for table in metadata.sorted_tables:
        connection.exec_driver_sql(f'VACUUM (FULL, ANALYZE) "{table.name}"')
    connection.exec_driver_sql("VACUUM FULL pg_statistic")
    # Not rewritten: it holds no text, and its graph takes minutes to build.
    connection.exec_driver_sql("VACUUM (INDEX_CLEANUP ON) vector_signs")


def _usable_indexes(connection: Connection) -> set[str]:
    return set(connection.exec_driver_sql(_USABLE_INDEXES).scalars())
