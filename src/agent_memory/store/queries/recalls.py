"""The log of which memories were shown to which session, in which words, and how many tokens they took.

Only the dashboard reads it, as the store's owner, so no query here checks a token's projects.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, Literal, NamedTuple

from sqlalchemy import Row, delete, func, select, update

from agent_memory.records import now
from agent_memory.store.backend import Tx
from agent_memory.store.tables import memories, purges, recalls

# A "title" is a note of which a brief gave only the first words.
Moment = Literal["start", "compaction", "sub_agent", "title", "prompt", "file", "edit", "command", "failure", "search"]
# A brief repeats its memories whatever the task, so it costs tokens but does not count as their use.
IN_A_BRIEF: tuple[Moment, ...] = ("start", "compaction", "sub_agent", "title")
MAX_ROWS = 50_000
MAX_AGE = timedelta(days=90)
_COLUMN = recalls.c
_IS_USE = _COLUMN.moment.not_in(IN_A_BRIEF)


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
    revisions: Mapping[int, int] = field(default_factory=dict)
    # Only for a captured session: the file or command that caused it, and each memory's part of the reply.
    action: str | None = None
    texts: Mapping[int, str] = field(default_factory=dict)


class Use(NamedTuple):
    # Without the briefs.
    recalls: dict[Moment, int]
    tokens: int
    sessions: int


def add(tx: Tx, new: Iterable[Recall], existing: Collection[int]) -> None:
    """Leaves out the memories that have been purged since, and after any purge the texts."""

    def kept(one: Recall) -> Recall:
        is_erased = one.texts and tx.exists(select(purges).where(purges.c.purged_at >= one.at))
        return replace(one, action=None, texts={}) if is_erased else one

    if rows := [
        {"project": one.project, "session": one.session, "at": one.at, "moment": one.moment}
        | {"memory_id": memory_id, "tokens": tokens, "revision": one.revisions.get(memory_id)}
        | {"action": one.action, "text": one.texts.get(memory_id)}
        for one in map(kept, new)
        for memory_id, tokens in one.tokens.items()
        if memory_id in existing
    ]:
        tx.execute(recalls.insert(), rows)


def erase_texts(tx: Tx) -> None:
    """For a purge. A reply may quote more memories than it names, as the summary of a session does."""
    tx.execute(update(recalls).where(_COLUMN.text.is_not(None)).values(text=None, action=None))


def remove_session(tx: Tx, project: str, session: str) -> None:
    tx.execute(delete(recalls).where(_COLUMN.session == session, _COLUMN.project == project))


def trim(tx: Tx) -> None:
    newest = tx.execute(select(func.max(_COLUMN.id))).scalar() or 0
    for too_old in (_COLUMN.id <= newest - MAX_ROWS, _COLUMN.at < now() - MAX_AGE):
        tx.execute(delete(recalls).where(too_old))


def in_session(tx: Tx, project: str, session: str) -> list[Recall]:
    """Oldest first."""
    statement = select(recalls).where(_COLUMN.session == session, _COLUMN.project == project)
    rows = tx.execute(statement.order_by(_COLUMN.at, _COLUMN.id))
    return [_recall(list(own)) for _, own in groupby(rows, lambda row: (row.at, row.moment))]


def of_memory(tx: Tx, memory_id: int, limit: int, offset: int) -> list[Recall]:
    """Newest first, and without the other memories of each reply."""
    statement = select(recalls).where(_COLUMN.memory_id == memory_id, _COLUMN.moment != "title")
    rows = tx.execute(statement.order_by(_COLUMN.at.desc(), _COLUMN.id).limit(limit).offset(offset))
    return [_recall([row]) for row in rows]


def use_between(tx: Tx, start: datetime, end: datetime) -> Use:
    within = (_COLUMN.at >= start, _COLUMN.at < end)
    statement = select(_COLUMN.moment, func.count(), func.sum(_COLUMN.tokens)).where(*within)
    rows = tx.execute(statement.group_by(_COLUMN.moment)).all()
    sessions = select(_COLUMN.project, _COLUMN.session).where(*within, _COLUMN.session.is_not(None)).distinct()
    return Use(
        recalls={moment: count for moment, count, _ in rows if moment not in IN_A_BRIEF},
        tokens=sum(tokens for *_, tokens in rows),
        sessions=tx.execute(select(func.count()).select_from(sessions.subquery())).scalar_one(),
    )


def whole_since(tx: Tx) -> datetime | None:
    """Where the record starts, if it is full and has lost what came before."""
    count, oldest = tx.execute(select(func.max(_COLUMN.id) - func.min(_COLUMN.id) + 1, func.min(_COLUMN.at))).one()
    return oldest if count and count >= MAX_ROWS else None


def most_used(tx: Tx, since: datetime, limit: int) -> dict[int, int]:
    """How often each of the most recalled current memories was, by id."""
    times = func.count().label("times")
    used = select(_COLUMN.memory_id, times).where(_COLUMN.at >= since, _IS_USE).group_by(_COLUMN.memory_id).subquery()
    statement = select(used).join(memories, memories.c.id == used.c.memory_id)
    statement = statement.where(memories.c.state == "current")
    return dict(tx.execute(statement.order_by(used.c.times.desc(), used.c.memory_id.desc()).limit(limit)).all())


def _recall(rows: Sequence[Row[Any]]) -> Recall:
    return Recall(
        **{name: getattr(rows[0], name) for name in ("project", "session", "at", "moment", "action")},
        tokens={row.memory_id: row.tokens for row in rows},
        revisions={row.memory_id: row.revision for row in rows if row.revision},
        texts={row.memory_id: row.text for row in rows if row.text},
    )
