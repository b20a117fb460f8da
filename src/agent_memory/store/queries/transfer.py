"""Queries that move whole memories out of a store and into one."""

from collections.abc import Collection, Mapping
from itertools import groupby

from sqlalchemy import bindparam, delete, select, update

from agent_memory.records import Memory, Version
from agent_memory.store.backend import Tx, batched
from agent_memory.store.filters import in_scope
from agent_memory.store.queries import history
from agent_memory.store.queries import memories as memory_rows
from agent_memory.store.tables import memories, versions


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
    return [memory for batch in batched(digests) for memory in memory_rows.matching(tx, memories.c.digest.in_(batch))]


def set_successors(tx: Tx, successors: Mapping[int, int]) -> None:
    """Set `replaced_by`, except on memories that are current in this store."""
    if successors:
        ended = update(memories).where(memories.c.id == bindparam("own"), memories.c.state != "current")
        rows = [{"own": own, "successor": successor} for own, successor in successors.items()]
        tx.execute(ended.values(replaced_by=bindparam("successor")), rows)


def existing(tx: Tx, ids: Collection[int]) -> set[int]:
    statements = (select(memories.c.id).where(memories.c.id.in_(batch)) for batch in batched(ids))
    return {id_ for statement in statements for id_ in tx.execute(statement).scalars()}
