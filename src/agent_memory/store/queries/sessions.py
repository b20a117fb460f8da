"""Which sessions were active on which day, for the dashboard."""

from collections.abc import Iterator
from datetime import date, datetime, time, tzinfo
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select, union_all

from agent_memory.store.backend import Tx
from agent_memory.store.filters import Filters, unindexed, visible_memories
from agent_memory.store.tables import captures, memories, recalls


class SessionKey(NamedTuple):
    project: str
    session: str


def by_day(
    tx: Tx, project: str | None, until: datetime | None, zone: tzinfo | None
) -> Iterator[tuple[date, SessionKey]]:
    """Each session once for each day with a turn or a recall, the latest first. No zone means the machine's."""
    events = [one.where(one.selected_columns.at <= until) if until else one for one in _events(tx, project)]
    earlier = events
    while last := _last_time(tx, earlier):
        day = last.astimezone(zone).date()
        start = datetime.combine(day, time.min, zone).astimezone(zone)
        column = union_all(*(one.where(one.selected_columns.at >= start) for one in earlier)).subquery().c
        statement = select(column.project, column.session).group_by(column.project, column.session)
        rows = tx.execute(statement.order_by(func.max(column.at).desc(), column.session)).all()
        yield from ((day, SessionKey(*row)) for row in rows)
        earlier = [one.where(one.selected_columns.at < start) for one in events]


def count_turns(tx: Tx, start: datetime, end: datetime) -> int:
    kept = (captures.c.session.is_not(None), captures.c.memory_id.is_not(None))
    statement = select(func.count()).where(captures.c.at >= start, captures.c.at < end, *kept)
    return int(tx.execute(statement).scalar_one())


def last_captured(tx: Tx, project: str | None) -> datetime | None:
    """When the last turn began that capture dealt with, even if it did not keep it."""
    statement = select(captures.c.at).where(captures.c.session.is_not(None))
    return _last_time(tx, [statement if project is None else statement.where(captures.c.project == project)])


def _events(tx: Tx, project: str | None) -> list[Select[*tuple[Any, ...]]]:
    """Episodes, the later turns that joined one, and recalls."""
    column = memories.c
    is_episode = visible_memories(tx.access, Filters(roles=("activity",), kind="episode"))
    found: list[Select[*tuple[Any, ...]]] = [
        select(column.project, column.session, column.occurred_at.label("at")).where(unindexed(is_episode)),
        select(captures.c.project, column.session, captures.c.at)
        .join_from(captures, memories)
        .where(unindexed(is_episode)),
        select(recalls.c.project, recalls.c.session, recalls.c.at),
    ]
    found = [one.where(unindexed(one.selected_columns.session.is_not(None))) for one in found]
    return [one.where(unindexed(one.selected_columns.project == project)) if project else one for one in found]


def _last_time(tx: Tx, events: list[Select[*tuple[Any, ...]]]) -> datetime | None:
    last = None
    for one in events:
        at = one.selected_columns.at
        later = one.where(at > last) if last else one
        last = tx.execute(later.with_only_columns(at).order_by(at.desc()).limit(1)).scalar() or last
    return last
