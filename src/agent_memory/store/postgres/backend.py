"""Transactions on a PostgreSQL database that any number of servers share."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select
from sqlalchemy.dialects import postgresql

from agent_memory.errors import NoStoreError, StoreError
from agent_memory.store import migrations, prepared
from agent_memory.store.backend import Mode, Statement
from agent_memory.store.postgres import fts, locks, schema, vectors
from agent_memory.store.postgres.bulk import clean_dumps, dump
from agent_memory.store.postgres.connections import Address, PostgresPool, driver
from agent_memory.store.purging import CleanedCopies

log = logging.getLogger(__name__)

_SELECT_FORMAT = f"SELECT value FROM meta WHERE key = '{migrations.FORMAT_KEY}'"


class PostgresBackend:
    shared = True
    path = None
    files = ()
    backups = None
    upsert = staticmethod(postgresql.insert)
    claim_id = staticmethod(schema.claim_id)
    match_words = staticmethod(fts.match)
    nearest = staticmethod(vectors.nearest)
    vectors_added = staticmethod(vectors.add)
    find_damage = staticmethod(schema.find_damage)
    word_index_agrees = staticmethod(schema.word_index_agrees)
    rebuild_indexes = staticmethod(schema.rebuild_indexes)

    def __init__(
        self,
        url: str,
        backup_folder: Path,
        *,
        read_only: bool = False,
        stalled_seconds: float = locks.STALLED_SECONDS,
    ) -> None:
        address = Address(url)
        self.location = address.shown
        self._pool = PostgresPool(address, stalled_seconds)
        self._read_only, self._stalled_seconds = read_only, stalled_seconds
        self._backup_folder = backup_folder
        self._prepared = False
        self._writer = threading.Lock()

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Connection]:
        if self._read_only and mode != "read":
            raise StoreError(f"{self.location} was opened for reading only. Make the change through the server.")
        self._prepare()
        with self._write_lock() if mode == "write" else nullcontext(), self._pool.begin(mode, _SELECT_FORMAT) as opened:
            connection, version = opened
            # Another replica may have upgraded the store, or someone restored an older one.
            if migrations.known_version(version, self.location) < migrations.latest_version():
                self._prepared = False
                raise StoreError(f"{self.location} has gone back to format {version}. Try again, which upgrades it.")
            yield connection
            if mode != "read":
                self._pool.commit(connection)

    @contextmanager
    def try_lock(self, task: str) -> Iterator[bool]:
        with self.transaction("read"):
            pass
        with ExitStack() as stack:
            connection, _ = stack.enter_context(self._pool.begin("claim"))
            yield stack.enter_context(locks.try_task_lock(driver(connection), task, self._stalled_seconds))

    def run(
        self, connection: Connection, statement: Statement, parameters: Sequence[Mapping[str, Any]]
    ) -> list[Sequence[Any]]:
        if isinstance(statement, Select):
            return prepared.run(connection, statement, parameters)
        # SQLAlchemy sends many rows in one round trip.
        result = connection.execute(statement, parameters)
        return list(result) if result.returns_rows else []

    def scrub(self) -> CleanedCopies:
        with self._pool.outside_transaction() as connection:
            schema.scrub(connection, self.location)
            purged = connection.exec_driver_sql("SELECT digest, purged_at FROM purges").all()
        return clean_dumps(self._backup_folder, purged)

    def size(self, connection: Connection) -> int:
        return int(connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar_one())

    def disk_warning(self, size: int) -> None:
        return None

    def check_health(self) -> None:
        with self.transaction("read" if self._read_only else "claim") as connection:
            if not self._read_only:
                # Changes nothing, but fails on a standby and for a role that may only read.
                connection.exec_driver_sql("DELETE FROM meta WHERE false")

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        """This process's writers queue here, so that they hold one connection between them and not one each."""
        if not self._writer.acquire(timeout=locks.WAIT_SECONDS):
            raise locks.busy()
        try:
            yield
        finally:
            self._writer.release()

    def _prepare(self) -> None:
        """Runs once: a store that vanishes later may be in the middle of a restore, and must not be recreated."""
        if self._prepared:
            return
        with self._pool.begin("read") as (connection, _):
            version = schema.stored_version(connection, self.location)
            is_older = version is not None and version < migrations.latest_version()
            if version and self._read_only:
                migrations.require_latest(version, self.location)
            # From a snapshot, and not under the write lock, which other replicas take from a writer that seems stalled.
            backup = dump(connection, self._backup_folder) if is_older else None
        if version is None and self._read_only:
            raise NoStoreError(f"There is no store in {self.location} yet. Start the server, which creates it.")
        if version is None:
            self._create()
        elif backup:
            self._upgrade(backup)
        self._prepared = True

    def _create(self) -> None:
        with self._write_lock(), self._pool.begin("write") as (connection, _):
            # Another replica may have been first to the lock.
            if schema.stored_version(connection, self.location) is None:
                schema.create(connection, self.location)
            self._pool.commit(connection)

    def _upgrade(self, backup: Path) -> None:
        # Delete the backup unless the store is upgraded. A server retries on every call, and would pile them up.
        with ExitStack() as undo:
            undo.callback(backup.unlink)
            with self._write_lock(), self._pool.begin("write") as (connection, _):
                version = schema.stored_version(connection, self.location)
                if version is None or version == migrations.latest_version():
                    return
                migrations.upgrade(connection, version, backup)
                schema.create_id_triggers(connection)
                if version < vectors.SINCE_FORMAT:
                    schema.rebuild_vector_index(connection)
                undo.pop_all()
                self._pool.commit(connection)
        log.warning("Upgraded %s from format %d. It was first dumped to %s.", self.location, version, backup)
