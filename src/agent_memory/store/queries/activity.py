"""Episodes by session and by time, and the record of what has been captured."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, delete, func, literal_column, or_, select

from agent_memory.records import GLOBAL, Access, Capture, Kind, Memory
from agent_memory.store.backend import Tx, batched
from agent_memory.store.filters import (
    ID_LIST,
    TERM_LIST,
    Condition,
    Filters,
    in_scope,
    list_parameter,
    unindexed,
    visible_memories,
)
from agent_memory.store.queries.memories import NEWEST_FIRST, by_ids, matching
from agent_memory.store.tables import captures, file_names, memories, written_lines
from agent_memory.text.dates import Period

_COLUMN = memories.c
# A literal and not a parameter, or SQLite would not use the partial index.
_IS_ACTIVITY = _COLUMN.role == literal_column("'activity'")
# With `occurred_at`, or SQLite would scan the index of all memories' projects.
_ANY = select(_COLUMN.occurred_at).where(_IS_ACTIVITY).limit(1)
_ANY_IN_PROJECT = _ANY.where(or_(_COLUMN.project == bindparam("project"), _COLUMN.project == GLOBAL))


def with_keys(tx: Tx, keys: Collection[str], project: str | None = None) -> dict[str, Capture]:
    """A turn is captured once in the whole store, and a commit once in each project."""
    scope = [] if project is None else [captures.c.project == project]
    return {one.key: one for batch in batched(keys) for one in _captures(tx, captures.c.key.in_(batch), *scope)}


def last_before(tx: Tx, session: str, moment: datetime) -> Capture | None:
    statement = select(captures).where(captures.c.session == session, captures.c.at <= moment)
    row = tx.execute(statement.order_by(captures.c.at.desc(), captures.c.memory_id.desc()).limit(1)).first()
    return Capture(**row._mapping) if row else None


def of_memories(tx: Tx, ids: Collection[int]) -> list[Capture]:
    return _captures(tx, captures.c.memory_id.in_(list(ids)))


def not_kept(tx: Tx, project: str | None) -> list[Capture]:
    found = _captures(tx, captures.c.memory_id.is_(None))
    return [one for one in found if tx.access.allows(one.project) and project in (None, one.project)]


def put(tx: Tx, new: Iterable[Capture], *, replace: bool = True) -> None:
    rows = list({(one.key, one.project): asdict(one) for one in new}.values())
    tx.upsert(captures, rows, update=("at", "memory_id", "position", "steps", "client") if replace else ())


def remove(tx: Tx, key: str, projects: Collection[str]) -> None:
    tx.execute(delete(captures).where(captures.c.key == key, captures.c.project.in_(list(projects))))


def in_session(tx: Tx, session: str, project: str | None) -> list[Memory]:
    """The session's memories, of any kind and in any state."""
    return matching(tx, _COLUMN.session == session, in_scope(tx.access, project, only_project=True))


def newest(
    tx: Tx,
    project: str | None,
    limit: int,
    *,
    kind: Kind | None = "episode",
    session: str | None = None,
    besides_session: str | None = None,
    branches: Sequence[str] = (),
    periods: Sequence[Period] = (),
) -> list[Memory]:
    filters = Filters(project=project, only_project=True, kind=kind, session=session, besides_session=besides_session)
    conditions: list[Condition] = [_IS_ACTIVITY, visible_memories(tx.access, filters)]
    if branches:
        # A turn whose client noted no branch may have been on one of these.
        ends = (func.substr(_COLUMN.source, func.length(_COLUMN.source) - len(one)) == f"@{one}" for one in branches)
        conditions.append(or_(*ends, ~_COLUMN.source.contains("@")))
    if periods:
        conditions.append(
            or_(*((_COLUMN.occurred_at >= one.start) & (_COLUMN.occurred_at < one.end) for one in periods))
        )
    return matching(tx, *conditions, order=NEWEST_FIRST, limit=limit)


def with_failures(tx: Tx, project: str | None, limit: int) -> Sequence[Sequence[Any]]:
    """The id, session and text of the newest episodes in which a command failed. This is read before each command."""
    return tx.run(_with_failures(tx.access, project, limit), {})


@lru_cache(maxsize=64)
def _with_failures(access: Access, project: str | None, limit: int) -> Select[*tuple[Any, ...]]:
    visible = visible_memories(access, Filters(project=project, only_project=True, kind="episode"))
    failed = _COLUMN.text.contains("\nError: ")
    found = select(_COLUMN.id, _COLUMN.session, _COLUMN.text).where(_IS_ACTIVITY, visible, failed)
    return found.order_by(*NEWEST_FIRST).limit(limit)


def naming_files(tx: Tx, names: Collection[str], project: str | None, besides_session: str, limit: int) -> list[int]:
    """The newest episodes, and the newest commits, that changed a file with one of these base names."""
    given = list_parameter(names) | {"session": besides_session}
    return [id_ for (id_,) in tx.run(_naming_files(tx.access, project, limit), given)]


@lru_cache(maxsize=64)
def _naming_files(access: Access, project: str | None, limit: int) -> Select[int]:
    place = func.row_number().over(partition_by=_COLUMN.kind, order_by=NEWEST_FIRST).label("place")
    named = _COLUMN.id.in_(select(file_names.c.memory_id).where(file_names.c.name.in_(TERM_LIST)))
    visible = visible_memories(access, Filters(project=project, roles=("activity",)))
    of_others = _COLUMN.session.is_distinct_from(bindparam("session"))
    found = select(_COLUMN.id, place).where(named, unindexed(visible & of_others)).subquery()
    return select(found.c.id).where(found.c.place <= limit)


def add_lines(tx: Tx, lines: Mapping[int, Iterable[int]]) -> None:
    """By episode, the hashes of the lines that it wrote."""
    tx.upsert(written_lines, [{"hash": one, "memory_id": id_} for id_, hashes in lines.items() for one in set(hashes)])


def lines_of(tx: Tx, ids: Collection[int]) -> dict[int, tuple[int, ...]]:
    statement = select(written_lines.c.memory_id, written_lines.c.hash).where(written_lines.c.memory_id.in_(ID_LIST))
    rows = sorted(map(tuple, tx.execute(statement, list_parameter(ids))))
    return {id_: tuple(hash_ for _, hash_ in own) for id_, own in groupby(rows, key=lambda row: row[0])}


def writers(tx: Tx, hashes: Collection[int], filters: Filters) -> list[tuple[int, int]]:
    """Each hash with each episode that wrote such a line."""
    return [(hash_, id_) for hash_, id_ in tx.run(_writers(tx.access, filters), list_parameter(hashes))]


@lru_cache(maxsize=64)
def _writers(access: Access, filters: Filters) -> Select[int, int]:
    statement = select(written_lines.c.hash, written_lines.c.memory_id).join(memories)
    return statement.where(written_lines.c.hash.in_(ID_LIST), unindexed(visible_memories(access, filters)))


def with_traces_from(tx: Tx, lowest: int, project: str, limit: int) -> list[tuple[int, Memory]]:
    """The newest episodes with a trace of at least this value, each with that trace."""
    visible = unindexed(visible_memories(tx.access, Filters(project=project, only_project=True)))
    statement = select(written_lines).join(memories).where(written_lines.c.hash >= lowest, visible)
    rows = tx.execute(statement.order_by(_COLUMN.occurred_at.desc()).limit(limit)).all()
    found = by_ids(tx, {row.memory_id for row in rows})
    return [(row.hash, found[row.memory_id]) for row in rows]


def exists_in(tx: Tx, project: str | None) -> bool:
    """Cheap enough for each search."""
    statement = _ANY if project is None else _ANY_IN_PROJECT
    return bool(tx.run(statement, {"project": project}))


def _captures(tx: Tx, *conditions: ColumnElement[bool]) -> list[Capture]:
    statement = select(captures).where(*conditions).order_by(captures.c.at, captures.c.key)
    return [Capture(**row._mapping) for row in tx.execute(statement)]
