"""Transactions on the SQLite file."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from sqlite3 import Error as DriverError

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from agent_memory.errors import StoreError
from agent_memory.locks import lock_file
from agent_memory.records import Embedding
from agent_memory.store import migrations, prepared
from agent_memory.store.backend import Mode
from agent_memory.store.filters import Filters
from agent_memory.store.purging import CleanedCopies
from agent_memory.store.sqlite import errors, schema, search
from agent_memory.store.sqlite.backups import Backups
from agent_memory.store.sqlite.connections import driver, quick_check, run_check
from agent_memory.store.sqlite.copies import SELECT_PURGES, clean_copies
from agent_memory.store.sqlite.file_monitor import FileMonitor, FileState, OpenFile
from agent_memory.store.sqlite.files import StoreFiles, WriteLock
from agent_memory.store.sqlite.search import SearchCache

# SQLite restarts its WAL at 4 MiB, but only at a moment without readers, which a busy server may never have.
_MAX_WAL_BYTES = 16 * 2**20
_CHECKPOINT_WAIT_SECONDS = 0.5
_CHECKPOINT_RETRY_SECONDS = 5
_SCRUB_WAIT_SECONDS = 30
# About what the largest note needs, so that a disk with only a few pages left does not pass as healthy.
_PROBE_BYTES = 256 * 1024
_FORMAT_AND_GENERATION = (
    f"SELECT (SELECT value FROM meta WHERE key = '{migrations.FORMAT_KEY}'),"
    f" (SELECT value FROM meta WHERE key = '{migrations.GENERATION_KEY}')"
)


class SqliteBackend:
    shared = False
    upsert = staticmethod(sqlite.insert)
    run = staticmethod(prepared.run)

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path.absolute()
        self._files = StoreFiles(self.path)
        self.files = (self._files.main, self._files.wal, self._files.shm)
        self.backups = Backups(self._files)
        self._write_lock = WriteLock(self._files)
        self._monitor = FileMonitor(self._files, self._write_lock, read_only=read_only)
        self._cache_lock = threading.Lock()
        self._cached_for: tuple[OpenFile, str | None] | None = None
        self._cache = SearchCache()
        self._write_failed = False
        self._next_checkpoint = 0.0

    @property
    def location(self) -> str:
        return str(self.path)

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Connection]:
        with self._file(writing=mode != "read") as file, file.connect() as connection:
            driver(connection).execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
            info = connection.info
            cache = info["cache"] = self._check_format(file, connection)
            try:
                with nullcontext() if mode == "read" else cache.rollback_on_error():
                    yield connection
                    driver(connection).commit()
            finally:
                info.pop("cache", None)

    @contextmanager
    def try_lock(self, task: str) -> Iterator[bool]:
        with self._monitor.use():
            pass
        with ExitStack() as stack:
            with errors.translated(self.path):
                acquired = stack.enter_context(lock_file(self._files.lock(task)))
            yield acquired

    def claim_id(self, connection: Connection, wanted: int) -> bool:
        last = connection.exec_driver_sql("SELECT seq FROM sqlite_sequence WHERE name = 'memories'").scalar()
        if last is None:
            connection.exec_driver_sql("INSERT INTO sqlite_sequence (name, seq) VALUES ('memories', ?)", (wanted,))
        elif last < wanted:
            connection.exec_driver_sql("UPDATE sqlite_sequence SET seq = ? WHERE name = 'memories'", (wanted,))
        return last is None or last < wanted

    def match_words(
        self,
        connection: Connection,
        terms: Sequence[str],
        where: ColumnElement[bool],
        limit: int,
        scope: Filters | None = None,
    ) -> list[int]:
        cache: SearchCache = connection.info["cache"]
        return search.match_words(connection, terms, where, limit, cache.in_scope(connection, scope))

    def nearest(
        self,
        connection: Connection,
        vector: NDArray[np.float32],
        model: str,
        where: ColumnElement[bool],
        limit: int,
        scope: Filters | None = None,
    ) -> list[int]:
        cache: SearchCache = connection.info["cache"]
        ranking = cache.ranking(connection, vector, model)
        return search.best_passing(connection, ranking, where, limit, cache.in_scope(connection, scope))

    def vectors_added(self, connection: Connection, embeddings: Mapping[int, Embedding]) -> None:
        """The cache reads new vectors from the table, as it must for those of other processes."""

    def scrub(self) -> CleanedCopies:
        with self.transaction("write") as connection:
            search.compact_word_index(connection)
            purges = driver(connection).execute(SELECT_PURGES).fetchall()
        with self._file(writing=True) as file, file.connect() as connection:
            # VACUUM builds a second copy of the store, which must not be in memory.
            connection.exec_driver_sql("PRAGMA temp_store=FILE")
            try:
                connection.exec_driver_sql("VACUUM")
            finally:
                connection.exec_driver_sql("PRAGMA temp_store=MEMORY")
            if not file.checkpoint(_SCRUB_WAIT_SECONDS):
                raise StoreError(f"An open reader keeps erased text in {self.path}-wal. Close it, and purge again.")
        return clean_copies(self._files, purges)

    def size(self, connection: Connection) -> int:
        snapshot = self._files.snapshot()
        return snapshot.size + snapshot.wal_size

    def disk_warning(self, size: int) -> str | None:
        return errors.low_disk(self.path, size)

    def check_health(self) -> None:
        with self._file(writing=False) as file:
            file.require_undamaged()
        if self._write_failed:
            with self.transaction("write") as connection:
                connection.exec_driver_sql(f"INSERT INTO meta VALUES ('probe', hex(zeroblob({_PROBE_BYTES // 2})))")
                connection.exec_driver_sql("DELETE FROM meta WHERE key = 'probe'")
            self._write_failed = False

    def find_damage(self, connection: Connection) -> list[str]:
        return run_check(driver(connection), "integrity_check") or schema.missing_objects(connection)

    def word_index_agrees(self, connection: Connection) -> bool:
        try:
            # Rank 1 compares the index with `passages`. Without it, the index is only checked against itself.
            connection.exec_driver_sql("INSERT INTO words(words, rank) VALUES ('integrity-check', 1)")
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_ERROR")):
                return False
            raise
        return True

    def rebuild_indexes(self, connection: Connection) -> None:
        # Writing into a file whose pages are damaged could destroy what a recovery tool would still find.
        if finding := quick_check(driver(connection)):
            raise errors.DamagedError(self.path, finding)
        schema.add_missing_objects(connection)
        connection.exec_driver_sql("REINDEX")
        connection.exec_driver_sql("INSERT INTO words(words) VALUES ('rebuild')")

    def close(self) -> None:
        self._monitor.close()

    @contextmanager
    def _file(self, *, writing: bool) -> Iterator[OpenFile]:
        with self._monitor.use() as file:
            try:
                if writing:
                    with self._writing(file):
                        yield file
                else:
                    yield file
            except (DBAPIError, DriverError) as error:
                raise self._record_failure(file, errors.translate(self.path, error), writing=writing) from None
            except errors.PermissionDeniedError as error:
                raise self._record_failure(file, error, writing=writing) from None

    @contextmanager
    def _writing(self, file: OpenFile) -> Iterator[None]:
        with self._write_lock.acquire():
            self._require_intact(file, "nothing was saved")
            file.require_undamaged()
            yield
            self._require_intact(file, "this write may be lost")
            self._checkpoint_if_large(file)

    def _require_intact(self, file: OpenFile, outcome: str) -> None:
        with errors.translated(self.path):
            if file.state() is not FileState.INTACT:
                raise StoreError(f"{self.path} was deleted or replaced just now, and {outcome}. Try again.")

    def _checkpoint_if_large(self, file: OpenFile) -> None:
        if file.last_snapshot.wal_size > _MAX_WAL_BYTES and time.monotonic() >= self._next_checkpoint:
            truncated = False
            # The write is already durable in the WAL, so a failed checkpoint does not fail it.
            with suppress(DriverError):
                truncated = file.checkpoint(_CHECKPOINT_WAIT_SECONDS)
            self._next_checkpoint = 0.0 if truncated else time.monotonic() + _CHECKPOINT_RETRY_SECONDS

    def _check_format(self, file: OpenFile, connection: Connection) -> SearchCache:
        """Another process may have upgraded or restored the store. This first read also starts the snapshot."""
        version, generation = driver(connection).execute(_FORMAT_AND_GENERATION).fetchone()
        if migrations.known_version(version, self.location) < migrations.latest_version():
            self._monitor.reopen()
            raise StoreError(f"{self.path} has gone back to format {version}. Try again, which upgrades it.")
        with self._cache_lock:
            if self._cached_for != (file, generation):
                self._cached_for, self._cache = (file, generation), SearchCache()
            return self._cache

    def _record_failure(self, file: OpenFile, failure: StoreError, *, writing: bool) -> StoreError:
        if isinstance(failure, errors.DamagedError):
            file.suspect_damage(failure)
        if writing and isinstance(failure, errors.UnwritableError | errors.PermissionDeniedError):
            self._write_failed = True
        if isinstance(failure, errors.PermissionDeniedError):
            self._monitor.reopen()
        return failure
