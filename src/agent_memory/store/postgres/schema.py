"""What a store needs on PostgreSQL beyond the tables that every back end has."""

from collections.abc import Sequence

from psycopg.errors import InsufficientPrivilege
from sqlalchemy import Connection, Table, func, select
from sqlalchemy.exc import DBAPIError

from agent_memory.errors import StoreError
from agent_memory.store import migrations
from agent_memory.store.postgres import fts, vectors
from agent_memory.store.tables import memories, metadata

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


def stored_version(connection: Connection, location: str, steps: Sequence[migrations.Step]) -> int | None:
    """The store's format, or None for an empty database."""
    if not connection.exec_driver_sql(_HAS_RELATIONS).scalar():
        return None
    return migrations.stored_version(connection, location, steps)


def create(connection: Connection, location: str, steps: Sequence[migrations.Step] = migrations.STEPS) -> None:
    _require_unicode(connection, location)
    _require_pgvector(connection, location)
    migrations.create(connection, steps)
    fts.create(connection)
    vectors.create(connection)
    create_id_triggers(connection)
    # Vectors do not compress, and a search reads hundreds: each should cost one page, not a TOAST lookup.
    connection.exec_driver_sql(
        "ALTER TABLE vectors SET (toast_tuple_target = 8160), "
        "ALTER tokens SET STORAGE EXTERNAL, ALTER sentence SET STORAGE MAIN"
    )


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
