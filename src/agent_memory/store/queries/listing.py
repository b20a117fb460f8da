"""Lists and counts of memories, for the brief, the statistics and the dashboard."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, exists, func, literal_column, select, type_coerce

from agent_memory.records import SAVED_ROLES, WRITTEN_ROLES, Access, JobKind, Kind, Memory, Role
from agent_memory.store.backend import Tx
from agent_memory.store.filters import (
    TERM_LIST,
    Condition,
    Filters,
    in_scope,
    list_parameter,
    unindexed,
    visible_memories,
)
from agent_memory.store.queries.memories import NEWEST_FIRST, matching, run_whole, select_whole
from agent_memory.store.tables import documents, edges, file_names, insight_sources, jobs, memories

_IMPORTANT_FIRST = (memories.c.importance.desc(), *NEWEST_FIRST)
_LAST_USE = func.coalesce(memories.c.used_at, memories.c.occurred_at)
_USEFUL_AMONG = 500
_QUARTER = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Shortlist:
    first: list[Memory]
    total: int


@dataclass(frozen=True, slots=True)
class MemoryCounts:
    """Current notes and activity, unless the name says otherwise."""

    by_project: Counter[str]
    by_kind: Counter[str]
    unconsolidated: int
    insights: int
    documents: int
    inactive: int


@dataclass(frozen=True, slots=True)
class JobCounts:
    waiting: Counter[JobKind]
    parked: int


def pinned(tx: Tx, project: str | None, limit: int) -> Shortlist:
    filters = Filters(project=project, pinned=True, roles=("note", "insight", "activity"))
    return _shortlist(tx, visible_memories(tx.access, filters), limit)


def of_kind(tx: Tx, project: str | None, kind: Kind, limit: int) -> Shortlist:
    """Current, unpinned notes: the most important first, and then the newest."""
    filters = Filters(project=project, pinned=False, kind=kind, roles=("note",))
    return _shortlist(tx, visible_memories(tx.access, filters), limit)


def most_useful(tx: Tx, project: str | None, kinds: Collection[Kind], limit: int) -> list[Memory]:
    """Of the newest few hundred notes, those that were rated, repeated, marked important or recently used."""
    filters = Filters(project=project, pinned=False, roles=("note",))
    column = memories.c
    wanted = visible_memories(tx.access, filters) & column.kind.in_(kinds) & column.outdated_by.is_(None)
    recent = select(column.id).where(unindexed(wanted), column.feedback >= 0).order_by(*NEWEST_FIRST)
    order = ((column.feedback + column.confirmations).desc(), column.importance.desc(), _LAST_USE.desc(), column.id)
    return matching(tx, column.id.in_(recent.limit(_USEFUL_AMONG)), order=order, limit=limit)


def naming_files(tx: Tx, project: str | None, names: Collection[str], limit: int) -> list[Memory]:
    """The newest notes and insights that have a file or folder with one of these base names."""
    return run_whole(tx, _naming_files(tx.access, project, limit), list_parameter(names))


@lru_cache(maxsize=64)
def _naming_files(access: Access, project: str | None, limit: int) -> Select[*tuple[Any, ...]]:
    named = select(file_names.c.memory_id).where(file_names.c.name.in_(TERM_LIST))
    visible = unindexed(visible_memories(access, Filters(project=project, roles=("note", "insight"))))
    return select_whole(access, memories.c.id.in_(named), visible).order_by(*NEWEST_FIRST).limit(limit)


def has_notes(tx: Tx, project: str | None) -> bool:
    """Or documents, or insights."""
    return bool(tx.run(_any_note(tx.access, project)))


@lru_cache(maxsize=64)
def _any_note(access: Access, project: str | None) -> Select[int]:
    return select(memories.c.id).where(visible_memories(access, Filters(project=project, roles=SAVED_ROLES))).limit(1)


def newest_own_id(tx: Tx, project: str | None) -> int:
    statement = select(func.max(memories.c.id)).where(in_scope(tx.access, project), memories.c.role == "note")
    if tx.access.author is not None:
        statement = statement.where(memories.c.author == tx.access.author)
    return tx.execute(statement).scalar() or 0


def newest(tx: Tx, roles: tuple[Role, ...], project: str | None, limit: int, offset: int) -> list[Memory]:
    conditions = [unindexed(visible_memories(tx.access, Filters(project=project, only_project=True, roles=roles)))]
    if roles == ("insight",):
        # Looked up in their own table, so that a few of them are found without scanning every note.
        conditions.append(memories.c.id.in_(select(insight_sources.c.insight_id)))
    return matching(tx, *conditions, order=NEWEST_FIRST, limit=limit, offset=offset)


def memories_over_time(tx: Tx) -> dict[datetime, int]:
    """How many of the current notes, episodes and commits date from each quarter of an hour, in order.

    In every time zone, a day starts with such a quarter.
    """
    length = literal_column(str(_QUARTER // timedelta(microseconds=1)), BigInteger)
    quarter = type_coerce(memories.c.occurred_at, BigInteger) // length
    current = unindexed(visible_memories(tx.access, Filters(roles=WRITTEN_ROLES)))
    rows = tx.execute(select(quarter, func.count()).where(current).group_by(quarter).order_by(quarter))
    return {datetime.fromtimestamp(0, UTC) + int(number) * _QUARTER: count for number, count in rows}


def last_with_files(tx: Tx) -> str | None:
    """The project of the last memory that has a file."""
    statement = select(memories.c.project).join(file_names).where(unindexed(visible_memories(tx.access, Filters())))
    return tx.execute(statement.order_by(file_names.c.memory_id.desc()).limit(1)).scalar()


def files_by_memory(tx: Tx, project: str) -> dict[int, tuple[str, ...]]:
    """Of the project's current memories that have any: notes before activity, and then the newest first."""
    column = memories.c
    visible = visible_memories(tx.access, Filters(project=project, only_project=True))
    statement = select(column.id, column.files).where(visible, column.files != ())
    return dict(tx.execute(statement.order_by(column.role == "activity", *NEWEST_FIRST)).all())


def count_memories(tx: Tx, project: str | None) -> MemoryCounts:
    column = memories.c
    groups = (column.project, column.role, column.state, column.kind)
    statement = select(*groups, func.count(), func.count(column.consolidated_at)).where(in_scope(tx.access, project))
    by_project: Counter[str] = Counter()
    by_kind: Counter[str] = Counter()
    other: Counter[str] = Counter()
    for name, role, state, kind, count, consolidated in tx.execute(statement.group_by(*groups)):
        if state != "current":
            other["inactive"] += count if role in WRITTEN_ROLES else 0
        elif role not in WRITTEN_ROLES:
            other[role] += count
        else:
            by_project[name] += count
            by_kind[kind] += count
            other["unconsolidated"] += count - consolidated if role == "note" else 0
    return MemoryCounts(
        by_project, by_kind, other["unconsolidated"], other["insight"], other["document"], other["inactive"]
    )


def count_jobs(tx: Tx, project: str | None = None) -> JobCounts:
    statement = select(jobs.c.kind, func.count(), func.count(jobs.c.due_at)).group_by(jobs.c.kind)
    if project is not None or tx.access.projects is not None:
        statement = statement.join(memories).where(in_scope(tx.access, project))
    rows = tx.execute(statement).all()
    return JobCounts(
        Counter({kind: waiting for kind, _, waiting in rows}), sum(count - waiting for _, count, waiting in rows)
    )


def about_files(tx: Tx, visible: Condition) -> list[Memory]:
    """The notes that have files, and the documents that came from one. Newest first."""
    return matching(tx, visible, _cites_files(), order=NEWEST_FIRST)


def last_used_about_files(tx: Tx, visible: Condition, limit: int) -> Shortlist:
    """Those of `about_files` that were last recalled or written."""
    return _shortlist(tx, visible & _cites_files(), limit, (_LAST_USE.desc(), memories.c.id))


def count_edges(tx: Tx, project: str | None) -> dict[str, int]:
    statement = select(edges.c.kind, func.count()).where(edges.c.kind != "follows").group_by(edges.c.kind)
    if project is not None or tx.access.projects is not None:
        # Not two lists of ids: SQLite would look up every pair of them.
        for end in (edges.c.source_id, edges.c.target_id):
            statement = statement.where(exists().where(memories.c.id == end, in_scope(tx.access, project)))
    return dict(tx.execute(statement).all())


def _cites_files() -> Condition:
    has_files = exists().where(file_names.c.memory_id == memories.c.id)
    has_origin = exists().where(documents.c.memory_id == memories.c.id, documents.c.origin.is_not(None))
    return (memories.c.role != "activity") & (has_files | has_origin)


def _shortlist(
    tx: Tx, condition: Condition, limit: int, order: Collection[ColumnElement[Any]] = _IMPORTANT_FIRST
) -> Shortlist:
    first = matching(tx, condition, order=order, limit=limit)
    if len(first) < limit:
        return Shortlist(first, len(first))
    return Shortlist(first, tx.execute(select(func.count()).select_from(memories).where(condition)).scalar_one())
