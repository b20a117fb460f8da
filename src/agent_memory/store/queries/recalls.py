"""The log of which memories were shown to which session, and how many tokens they took. It holds no text.

Only the dashboard reads it, as the store's owner, so no query here checks a token's projects.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import groupby
from typing import Literal, NamedTuple

from sqlalchemy import delete, func, select

from agent_memory.records import now
from agent_memory.store.backend import Tx
from agent_memory.store.queries.listing import day_number, day_of
from agent_memory.store.tables import memories, recalls

# A "title" is a note of which a brief gave only the first words. It costs tokens, but the dashboard does not count it.
Moment = Literal["start", "compaction", "title", "prompt", "file", "edit", "command", "failure", "search"]
MAX_ROWS = 50_000
MAX_AGE = timedelta(days=90)
_COLUMN = recalls.c
_IS_USE = _COLUMN.moment != "title"


@dataclass(frozen=True, slots=True, kw_only=True)
class Recall:
    """The memories of one reply."""

    project: str
    # A tool call does not say which session it is from.
    session: str | None = None
    at: datetime = field(default_factory=now)
    moment: Moment
    # By memory id, in the order in which they were shown.
    tokens: Mapping[int, int]


class DailyUse(NamedTuple):
    day: date
    moment: Moment
    recalled: int
    tokens: int


def add(tx: Tx, new: Iterable[Recall], existing: Collection[int]) -> None:
    """Leaves out the memories that have been purged since."""
    if rows := [
        {"project": one.project, "session": one.session, "at": one.at, "moment": one.moment}
        | {"memory_id": memory_id, "tokens": tokens}
        for one in new
        for memory_id, tokens in one.tokens.items()
        if memory_id in existing
    ]:
        tx.execute(recalls.insert(), rows)


def trim(tx: Tx) -> None:
    newest = tx.execute(select(func.max(_COLUMN.id))).scalar() or 0
    for too_old in (_COLUMN.id <= newest - MAX_ROWS, _COLUMN.at < now() - MAX_AGE):
        tx.execute(delete(recalls).where(too_old))


def in_session(tx: Tx, project: str, session: str) -> list[Recall]:
    """Oldest first."""
    statement = select(recalls).where(_COLUMN.session == session, _COLUMN.project == project)
    rows = tx.execute(statement.order_by(_COLUMN.at, _COLUMN.id))
    return [
        Recall(project=project, session=session, at=at, moment=moment, tokens={r.memory_id: r.tokens for r in own})
        for (at, moment), own in groupby(rows, lambda row: (row.at, row.moment))
    ]


def of_memory(tx: Tx, memory_id: int, limit: int, offset: int) -> list[Recall]:
    """Newest first, and without the other memories of each reply."""
    statement = select(recalls).where(_COLUMN.memory_id == memory_id, _IS_USE)
    return [
        Recall(project=row.project, session=row.session, at=row.at, moment=row.moment, tokens={memory_id: row.tokens})
        for row in tx.execute(statement.order_by(_COLUMN.at.desc(), _COLUMN.id).limit(limit).offset(offset))
    ]


def by_day(tx: Tx, since: datetime) -> list[DailyUse]:
    groups = (day_number(_COLUMN.at), _COLUMN.moment)
    statement = select(*groups, func.count(), func.sum(_COLUMN.tokens)).where(_COLUMN.at >= since)
    return [DailyUse(day_of(day), *rest) for day, *rest in tx.execute(statement.group_by(*groups))]


def count_sessions(tx: Tx, since: datetime) -> int:
    statement = select(func.count(_COLUMN.session.distinct())).where(_COLUMN.at >= since)
    return int(tx.execute(statement).scalar_one())


def most_used(tx: Tx, since: datetime, limit: int) -> dict[int, int]:
    """How often each of the most recalled current memories was, by id."""
    times = func.count().label("times")
    used = select(_COLUMN.memory_id, times).where(_COLUMN.at >= since, _IS_USE).group_by(_COLUMN.memory_id).subquery()
    statement = select(used).join(memories, memories.c.id == used.c.memory_id)
    statement = statement.where(memories.c.state == "current")
    return dict(tx.execute(statement.order_by(used.c.times.desc(), used.c.memory_id.desc()).limit(limit)).all())
