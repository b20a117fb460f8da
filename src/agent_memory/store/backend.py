"""What a database must provide, and the transaction that queries run in."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Select, Table, TextClause, UpdateBase

from agent_memory.errors import StoreError
from agent_memory.records import Access, Embedding
from agent_memory.store.filters import Filters
from agent_memory.store.purging import CleanedCopies

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

    from agent_memory.store.sqlite.backups import Backups

    Upsert = sqlite.Insert | postgresql.Insert

# "read" sees one snapshot. "write" excludes every other writer of the store, in any process. "claim" only takes or
# releases leases, so a back end with row locks may run it concurrently with writers.
Mode = Literal["read", "write", "claim"]
Item = TypeVar("Item")
Statement = Select[*tuple[Any, ...]] | UpdateBase | TextClause

DAILY = "daily"
# Well under both back ends' limits on a statement's parameters.
_MAX_PARAMETERS = 5000


@dataclass(frozen=True, slots=True)
class Backup:
    path: Path
    # Why it was made: daily, manual, upgrade, adopted, replaced, rescued or damaged.
    reason: str
    made_at: datetime
    size: int


class DamagedStoreError(StoreError):
    """The database's own check has failed."""

    finding: str


@dataclass(frozen=True, slots=True)
class Restored:
    memories: int
    # How many of the backup's memories were left out, because they have been purged since.
    purged: int
    # Where the replaced store was saved.
    kept: Path | None


class Backend(Protocol):
    @property
    def location(self) -> str:
        """Where the store is, safe to show: never with a password."""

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
    def backups(self) -> "Backups | None":
        """None for a database server, which has its own tools."""

    def transaction(self, mode: Mode) -> AbstractContextManager[Connection]:
        """Creates or upgrades the store if needed, and turns the driver's errors into StoreError."""

    def try_lock(self, task: str) -> AbstractContextManager[bool]:
        """Try to take a scheduled task's cross-process lock, without waiting."""

    def upsert(self, table: Table) -> "Upsert":
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""

    def run(
        self, connection: Connection, statement: Statement, parameters: Sequence[Mapping[str, Any]]
    ) -> list[Sequence[Any]]:
        """See `Tx.run`. There is at least one set of parameters."""

    def claim_id(self, connection: Connection, wanted: int) -> bool:
        """Advance the memory id counter to `wanted`. False if it is there already."""

    def match_words(
        self,
        connection: Connection,
        terms: Sequence[str],
        where: ColumnElement[bool],
        limit: int,
        scope: Filters | None = None,
    ) -> list[int]:
        """The passages that best match any of the terms, of those that pass `where` when joined to their memory.

        `scope` only saves work: nothing that passes `where` may be outside its project and roles.
        """

    def nearest(
        self,
        connection: Connection,
        vector: NDArray[np.float32],
        model: str,
        where: ColumnElement[bool],
        limit: int,
        scope: Filters | None = None,
    ) -> list[int]:
        """Approximate nearest neighbours among the passages that pass `where`: `limit` of them, if there are enough."""

    def vectors_added(self, connection: Connection, embeddings: Mapping[int, Embedding]) -> None:
        """Index the vectors, by passage id, that this transaction has just written."""

    def scrub(self) -> CleanedCopies:
        """After a purge, remove what deleted rows left in indexes, logs and free space, and in our own backups."""

    def size(self, connection: Connection) -> int:
        """The bytes that the store takes on disk."""

    def disk_warning(self, size: int) -> str | None:
        """Set if the disk has no room for a backup of that many bytes."""

    def check_health(self) -> None:
        """Raise StoreError for a fault that a read would miss, such as a full disk. Cheap on a healthy store."""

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

    def exists(self, statement: Select[*tuple[Any, ...]]) -> bool:
        return self.execute(statement.limit(1)).first() is not None

    def upsert(self, table: Table, rows: Sequence[Mapping[str, Any]], update: Iterable[str] | None = None) -> None:
        """Insert rows. Where the primary key exists, set the `update` columns instead: by default, all those given."""
        if not rows:
            return
        insert, key = self.backend.upsert(table), table.primary_key.columns.keys()
        changes = {name: insert.excluded[name] for name in (rows[0] if update is None else update) if name not in key}
        if changes:
            self.execute(insert.on_conflict_do_update(index_elements=key, set_=changes), rows)
        else:
            self.execute(insert.on_conflict_do_nothing(), rows)

    def run(self, statement: Statement, *parameters: Mapping[str, Any]) -> list[Sequence[Any]]:
        """A faster `execute`, for a constant statement without list parameters. It runs once for each mapping."""
        return self.backend.run(self.connection, statement, parameters or ({},))


def batched(items: Iterable[Item], size: int = _MAX_PARAMETERS) -> Iterator[list[Item]]:
    """Split items into batches, by default of a size that fits one statement."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
