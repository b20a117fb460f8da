"""Queries that move whole memories out of a store and into one."""

from collections.abc import Collection, Mapping
from itertools import groupby

from sqlalchemy import bindparam, delete, select, update

from agent_memory.records import Memory, Version
from agent_memory.store.backend import Tx
from agent_memory.store.filters import in_scope
from agent_memory.store.queries import history
from agent_memory.store.queries import memories as memory_rows
from agent_memory.store.tables import memories, versions

# Well under both back ends' limits on a statement's parameters.
_AT_ONCE = 5000


def ids_in(tx: Tx, project: str | None) -> list[int]:
    """In any state; of one project alone, or of all."""
    statement = select(memories.c.id).where(in_scope(tx.access, project, only_project=True))
    return list(tx.execute(statement.order_by(memories.c.id)).scalars())


def histories(tx: Tx, ids: Collection[int]) -> dict[int, tuple[Version, ...]]:
    past = history.versions_of(tx, ids) if ids else []
    return {memory_id: tuple(own) for memory_id, own in groupby(past, lambda version: version.memory_id)}


def drop_history(tx: Tx, memory_id: int) -> None:
    tx.execute(delete(versions).where(versions.c.memory_id == memory_id))


def past_digests(tx: Tx) -> dict[str, set[int]]:
    """For the digest of each earlier text, the memories that had it."""
    found: dict[str, set[int]] = {}
    for row in tx.execute(select(versions.c.memory_id, versions.c.text)):
        found.setdefault(memory_rows.digest(row.text), set()).add(row.memory_id)
    return found


def with_digests(tx: Tx, digests: Collection[str]) -> list[Memory]:
    listed = list(digests)
    pieces = (listed[start : start + _AT_ONCE] for start in range(0, len(listed), _AT_ONCE))
    return [memory for piece in pieces for memory in memory_rows.matching(tx, memories.c.digest.in_(piece))]


def set_successors(tx: Tx, successors: Mapping[int, int]) -> None:
    """A memory that is current here has none, whatever became of it elsewhere."""
    if successors:
        ended = update(memories).where(memories.c.id == bindparam("own"), memories.c.state != "current")
        rows = [{"own": own, "successor": successor} for own, successor in successors.items()]
        tx.execute(ended.values(replaced_by=bindparam("successor")), rows)


def existing(tx: Tx, ids: Collection[int]) -> set[int]:
    listed = list(ids)
    pieces = (listed[start : start + _AT_ONCE] for start in range(0, len(listed), _AT_ONCE))
    return {
        own for piece in pieces for own in tx.execute(select(memories.c.id).where(memories.c.id.in_(piece))).scalars()
    }
