"""What a database must provide, and the transaction that queries run in."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table
from sqlalchemy.dialects import postgresql, sqlite

from agent_memory.errors import StoreError
from agent_memory.records import Access, Embedding

# "read" sees one snapshot. "write" runs alone among all writers of the store, in any process.
# "claim" only takes or returns leases, so a back end with row locks may run it beside writers.
Mode = Literal["read", "write", "claim"]

DAILY = "daily"


@dataclass(frozen=True, slots=True)
class Backup:
    path: Path
    # Why it was made: daily, manual, upgrade, replaced, rescued or damaged.
    reason: str
    made_at: datetime
    size: int


class DamagedStoreError(StoreError):
    """The database's own check has failed."""

    finding: str


@dataclass(frozen=True, slots=True)
class Restored:
    memories: int
    # Where the store that was there has gone.
    kept: Path | None


class Backups(Protocol):
    """The backups of a store that is a file. None of this opens the store for writing, so it works on a damaged one."""

    @property
    def folder(self) -> Path: ...

    def find(self, reason: str | None = None) -> list[Backup]:
        """Newest first."""

    def store_id(self, backup: Backup) -> str | None:
        """Which store it is a copy of. None if it cannot be read."""

    def create(self, target: Path | None, *, force: bool) -> Path:
        """Copy the store, whatever its format. With no target, or a folder, the copy is named by its time."""

    def create_daily(self, replacing: Sequence[Backup], between_steps: Callable[[], None]) -> Path:
        """`replacing` is deleted once the new copy is complete. `between_steps` may raise to give up."""

    def remove_drafts(self) -> None:
        """Delete what a process that was killed during a copy left behind."""

    def restore(self, source: Path, *, force: bool) -> Restored: ...

    def scratch_copy(self, source: Path) -> AbstractContextManager[Path]:
        """A temporary copy of a backup, which may be opened and upgraded."""


class Backend(Protocol):
    @property
    def location(self) -> str:
        """Where the store is, fit to be shown: never with a password."""

    @property
    def shared(self) -> bool:
        """Whether servers on other machines may use this store too."""

    @property
    def path(self) -> Path | None:
        """The store's file. None for a database server."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that hold its data on this machine, with links resolved."""

    @property
    def backups(self) -> Backups | None:
        """None for a database server, which has its own tools."""

    def transaction(self, mode: Mode) -> AbstractContextManager[Connection]:
        """Create or upgrade the store if that is due, and turn the driver's failures into StoreError."""

    def try_lock(self, task: str) -> AbstractContextManager[bool]:
        """Try, without waiting, to be the one process that does a scheduled task."""

    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""

    def claim_id(self, connection: Connection, wanted: int) -> bool:
        """If no memory id as high as `wanted` was ever handed out, count it as handed out and return True."""

    def match_words(
        self, connection: Connection, terms: Sequence[str], where: ColumnElement[bool], limit: int
    ) -> list[int]:
        """The passages that best match any of the terms, of those that pass `where` when joined to their memory."""

    def nearest(
        self, connection: Connection, vector: NDArray[np.float32], model: str, where: ColumnElement[bool], limit: int
    ) -> list[int]:
        """About the nearest passages that pass `where`, and `limit` of them if there are that many."""

    def vectors_added(self, connection: Connection, embeddings: Mapping[int, Embedding]) -> None:
        """Index the vectors, by passage id, that this transaction has just written."""

    def scrub(self) -> None:
        """After a purge, remove what deleted rows left in indexes, logs and free space."""

    def size(self, connection: Connection) -> int:
        """The bytes that the store takes on disk."""

    def disk_warning(self, size: int) -> str | None:
        """Set if the disk has no room for a backup of that many bytes."""

    def check_health(self) -> None:
        """Raise StoreError for a fault that a read would not meet, such as a full disk. Cheap while all is well."""

    def find_damage(self, connection: Connection) -> list[str]:
        """What the database's own integrity check finds."""

    def word_index_agrees(self, connection: Connection) -> bool:
        """Whether the index behind `match_words` holds just the passages' terms. Needs a write transaction."""

    def rebuild_indexes(self, connection: Connection) -> None:
        """Build the back end's own indexes again from the tables."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Tx:
    """One transaction on behalf of one caller."""

    connection: Connection
    backend: Backend
    access: Access

    def execute(
        self, statement: Executable, parameters: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    ) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)
