"""Transactions on a PostgreSQL database that any number of servers share."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Table
from sqlalchemy.dialects import postgresql

from agent_memory.errors import NoStoreError, StoreError
from agent_memory.records import Embedding
from agent_memory.store import migrations
from agent_memory.store.backend import Mode
from agent_memory.store.postgres import fts, locks, maintenance, schema, vectors
from agent_memory.store.postgres.connections import Address, Pool, driver

log = logging.getLogger(__name__)

_FORMAT = f"SELECT value FROM meta WHERE key = '{migrations.FORMAT_KEY}'"


class PostgresBackend:
    shared = True
    path = None
    files = ()
    backups = None

    def __init__(
        self,
        url: str,
        *,
        read_only: bool = False,
        steps: Sequence[migrations.Step] = migrations.STEPS,
        stalled_seconds: float = locks.STALLED_SECONDS,
    ) -> None:
        address = Address(url)
        self.location = address.shown
        self._connections = Pool(address, stalled_seconds)
        self._read_only, self._steps, self._stalled_seconds = read_only, steps, stalled_seconds
        self._prepared = False
        self._writer = threading.Lock()

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Connection]:
        if self._read_only and mode != "read":
            raise StoreError(f"{self.location} was opened for reading only. Make the change through the server.")
        self._prepare()
        with self._turn() if mode == "write" else nullcontext(), self._connections.begun(mode, _FORMAT) as begun:
            connection, version = begun
            # Another replica may have upgraded the store, or someone restored an older one.
            if migrations.known_version(version, self.location, self._steps) <= len(self._steps):
                self._prepared = False
                raise StoreError(f"{self.location} has gone back to format {version}. Try again, which upgrades it.")
            yield connection
            if mode != "read":
                self._connections.commit(connection)

    @contextmanager
    def try_lock(self, task: str) -> Iterator[bool]:
        with self.transaction("read"):
            pass
        with ExitStack() as held:
            connection, _ = held.enter_context(self._connections.begun("claim"))
            yield held.enter_context(locks.try_alone(driver(connection), task, self._stalled_seconds))

    def upsert(self, table: Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def claim_id(self, connection: Connection, wanted: int) -> bool:
        return schema.claim_id(connection, wanted)

    def match_words(
        self, connection: Connection, terms: Sequence[str], where: ColumnElement[bool], limit: int
    ) -> list[int]:
        return fts.match(connection, terms, where, limit)

    def nearest(
        self, connection: Connection, vector: NDArray[np.float32], model: str, where: ColumnElement[bool], limit: int
    ) -> list[int]:
        return vectors.nearest(connection, vector, model, where, limit)

    def vectors_added(self, connection: Connection, embeddings: Mapping[int, Embedding]) -> None:
        vectors.add(connection, embeddings)

    def scrub(self) -> None:
        with self._connections.outside_transaction() as connection:
            maintenance.scrub(connection, self.location)

    def size(self, connection: Connection) -> int:
        return int(connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar_one())

    def disk_warning(self, size: int) -> None:
        return None

    def check_health(self) -> None:
        with self.transaction("read" if self._read_only else "claim") as connection:
            if not self._read_only:
                # Changes nothing, but fails on a standby and for a role that may only read.
                connection.exec_driver_sql("DELETE FROM meta WHERE false")

    def find_damage(self, connection: Connection) -> list[str]:
        return maintenance.find_damage(connection)

    def word_index_agrees(self, connection: Connection) -> bool:
        return maintenance.word_index_agrees(connection)

    def rebuild_indexes(self, connection: Connection) -> None:
        maintenance.rebuild_indexes(connection)

    def close(self) -> None:
        self._connections.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """This process's writers queue here, so that they hold one connection between them and not one each."""
        if not self._writer.acquire(timeout=locks.WAIT_SECONDS):
            raise locks.busy()
        try:
            yield
        finally:
            self._writer.release()

    def _prepare(self) -> None:
        """Once only: a store that vanishes later may be in the middle of a restore, and is not made again."""
        if self._prepared:
            return
        with self._connections.begun("read") as (connection, _):
            version = schema.stored_version(connection, self.location, self._steps)
        if version is None and self._read_only:
            raise NoStoreError(f"There is no store in {self.location} yet. Start the server, which creates it.")
        if version is None or version <= len(self._steps):
            if self._read_only:
                raise StoreError(f"{self.location} has the older format {version}. Run `agent-memory migrate`.")
            self._create_or_upgrade()
        self._prepared = True

    def _create_or_upgrade(self) -> None:
        with self._turn(), self._connections.begun("write") as (connection, _):
            # Another replica may have been first to the lock.
            version = schema.stored_version(connection, self.location, self._steps)
            if version is None:
                schema.create(connection, self.location, self._steps)
            else:
                migrations.upgrade(connection, version, self._steps)
                schema.follow_given_ids(connection)
            self._connections.commit(connection)
        if version is not None and version <= len(self._steps):
            log.warning("Upgraded %s from format %d to %d.", self.location, version, len(self._steps) + 1)
