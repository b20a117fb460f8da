"""Reading, writing and deleting rows of `memories`."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, delete, or_, select, update

from agent_memory.errors import AccessError, NotFoundError
from agent_memory.records import WRITTEN_ROLES, Access, Memory, now
from agent_memory.store.backend import Tx, batched
from agent_memory.store.filters import ID_LIST, TERM_LIST, in_scope, list_parameter, permitted
from agent_memory.store.queries import index
from agent_memory.store.queries.meta import cues_key, drop_caches
from agent_memory.store.tables import file_names, memories, meta, passages, tags
from agent_memory.text.paths import base_name

_FIELDS = tuple(field.name for field in fields(Memory))
_SELECT = select(*(memories.c[name] for name in _FIELDS))
_BY_IDS = _SELECT.where(memories.c.id.in_(ID_LIST))
_BY_DIGESTS = _SELECT.where(memories.c.digest.in_(TERM_LIST)).order_by(memories.c.id)
_INSERT = memories.insert().returning(memories.c.id)
UNSAVED = 0
NEWEST_FIRST = (memories.c.occurred_at.desc(), memories.c.id.desc())


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def insert(tx: Tx, memory: Memory) -> Memory:
    return insert_many(tx, [memory])[0]


def insert_many(tx: Tx, new: Sequence[Memory]) -> list[Memory]:
    """Store memories. Those whose id is UNSAVED get the next ids, in order."""
    rows = [_row(tx.access, memory) for memory in new]
    if with_ids := [row for row in rows if "id" in row]:
        tx.execute(memories.insert(), with_ids)
    without_ids = [row for row in rows if "id" not in row]
    # Ids rise in the order of the rows, though RETURNING may list them in any.
    ids = iter(sorted(id_ for (id_,) in tx.run(_INSERT, *without_ids)) if without_ids else ())
    stored = [replace(memory, id=next(ids)) if memory.id == UNSAVED else memory for memory in new]
    _index_labels(tx, stored)
    return stored


def change(tx: Tx, memory: Memory, **changes: Any) -> Memory:
    """Set fields of a memory that this transaction has read."""
    changed = replace(memory, **changes)
    if "text" in changes:
        changes["digest"] = digest(changed.text)
    tx.execute(update(memories).where(memories.c.id == memory.id).values(changes))
    if (changed.tags, changed.files) != (memory.tags, memory.files):
        reindex_labels(tx, changed)
    index.change_role(tx, memory, changed)
    if (changed.project, changed.role) != (memory.project, memory.role):
        drop_caches(tx)
    return changed


def reindex_labels(tx: Tx, memory: Memory) -> None:
    """Write its rows in the indexes of tags and of files again."""
    for table in (tags, file_names):
        tx.execute(delete(table).where(table.c.memory_id == memory.id))
    _index_labels(tx, [memory])


def by_ids(tx: Tx, ids: Collection[int]) -> dict[int, Memory]:
    """The memories that exist and that this caller may see, in any state."""
    found = map(_memory, tx.run(_BY_IDS, list_parameter(ids)) if ids else ())
    return {memory.id: memory for memory in found if tx.access.allows(memory.project)}


def require(tx: Tx, memory_id: int) -> Memory:
    """A memory that the caller may not access gets the same error as one that does not exist."""
    if memory := by_ids(tx, [memory_id]).get(memory_id):
        return memory
    raise NotFoundError(f"There is no memory {memory_id}. Find its id with a search.")


def matching(
    tx: Tx,
    *conditions: ColumnElement[bool],
    order: Collection[ColumnElement[Any]] = (memories.c.id,),
    limit: int | None = None,
    offset: int | None = None,
) -> list[Memory]:
    """The base of every other query for whole memories."""
    statement = select_whole(tx.access, *conditions).order_by(*order).limit(limit).offset(offset)
    return list(map(_memory, tx.execute(statement)))


def select_whole(access: Access, *conditions: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return _SELECT.where(permitted(access), *conditions)


def run_whole(tx: Tx, statement: Select[*tuple[Any, ...]], parameters: Mapping[str, Any]) -> list[Memory]:
    """A faster `matching`, for a statement from `select_whole` that is built once."""
    return list(map(_memory, tx.run(statement, parameters)))


def ids_in(tx: Tx, project: str | None) -> list[int]:
    """The ids of one project's memories, or of all, in any state."""
    statement = select(memories.c.id).where(in_scope(tx.access, project, only_project=True))
    return list(tx.execute(statement.order_by(memories.c.id)).scalars())


def with_digests(tx: Tx, digests: Collection[str]) -> list[Memory]:
    found = map(_memory, tx.run(_BY_DIGESTS, list_parameter(digests)))
    return [memory for memory in found if tx.access.allows(memory.project)]


def existing(tx: Tx, ids: Collection[int]) -> set[int]:
    statements = (select(memories.c.id).where(memories.c.id.in_(batch)) for batch in batched(ids))
    return {id_ for statement in statements for id_ in tx.execute(statement).scalars()}


def require_access(access: Access, project: str) -> None:
    if not access.allows(project):
        allowed = ", ".join(sorted(access.projects or ()))
        raise AccessError(f"This token cannot write to {project!r}. Pass `project`: {allowed}.")


def delete_rows(tx: Tx, ids: Collection[int]) -> None:
    """Versions, vectors, jobs, edges and a document's parts go by cascade."""
    index.remove(tx, passages.c.memory_id.in_(ids))
    tx.execute(delete(memories).where(memories.c.id.in_(ids)))
    tx.execute(delete(meta).where(meta.c.key.in_(list(map(cues_key, ids)))))


def touch(tx: Tx, ids: Collection[int], column: Literal["used_at", "seen_at"]) -> set[int]:
    """Set that time to now. Returns the ids that still exist."""
    statement = update(memories).where(memories.c.id.in_(ID_LIST)).values({column: now()})
    return set(tx.execute(statement.returning(memories.c.id), list_parameter(ids)).scalars())


def unused(tx: Tx, scope: ColumnElement[bool], since: datetime, importance_threshold: float) -> list[Memory]:
    column = memories.c
    idle = (column.occurred_at < since, _not_since(column.used_at, since), _not_since(column.seen_at, since))
    return matching(tx, scope, column.state == "current", *idle, *_expendable(importance_threshold))


def expired(tx: Tx, scope: ColumnElement[bool], before: datetime, importance_threshold: float) -> list[Memory]:
    long_ago = (memories.c.ended_at < before, _not_since(memories.c.seen_at, before))
    return matching(tx, scope, memories.c.state == "expired", *long_ago, *_expendable(importance_threshold))


def _not_since(column: ColumnElement[datetime], moment: datetime) -> ColumnElement[bool]:
    return or_(column.is_(None), column < moment)


def _memory(row: Sequence[Any]) -> Memory:
    return Memory(**dict(zip(_FIELDS, row, strict=True)))


def _row(access: Access, memory: Memory) -> dict[str, Any]:
    require_access(access, memory.project)
    row = {name: getattr(memory, name) for name in _FIELDS} | {"digest": digest(memory.text)}
    # What is imported or learnt is often old already, and retention must not archive it on arrival.
    row["seen_at"] = now() if memory.trust == "imported" or memory.role == "activity" else None
    if memory.id == UNSAVED:
        del row["id"]
    return row


def _index_labels(tx: Tx, stored: Sequence[Memory]) -> None:
    if rows := [{"memory_id": memory.id, "tag": name} for memory in stored for name in memory.tags]:
        tx.execute(tags.insert(), rows)
    if rows := [{"memory_id": one.id, "name": name} for one in stored for name in set(map(base_name, one.files))]:
        tx.execute(file_names.insert(), rows)


def _expendable(importance_threshold: float) -> tuple[ColumnElement[bool], ...]:
    column = memories.c
    unimportant = column.importance < importance_threshold
    return column.role.in_(WRITTEN_ROLES), ~column.pinned, unimportant, column.trust != "user"
