"""The rules, and the queue of captured turns that nothing has read yet."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import and_, exists, func, literal_column, or_, select

from agent_memory.records import RULE_KINDS, RULE_TAG, Memory, State
from agent_memory.store.backend import Tx
from agent_memory.store.filters import Condition, in_scope
from agent_memory.store.queries.insights import Eligibility
from agent_memory.store.queries.memories import NEWEST_FIRST, matching
from agent_memory.store.tables import captures, memories, tags
from agent_memory.store.tables import consolidation_leases as leases

_COLUMN = memories.c
_IS_RULE = and_(
    _COLUMN.role == "insight",
    _COLUMN.kind.in_(RULE_KINDS),
    exists().where(tags.c.memory_id == _COLUMN.id, tags.c.tag == RULE_TAG),
)
_TURN = and_(_COLUMN.role == literal_column("'activity'"), _COLUMN.state == "current", _COLUMN.kind == "episode")
_UNREAD = and_(_TURN, _COLUMN.consolidated_at.is_(None), _COLUMN.session.is_not(None))
_MOST_CONFIRMED = (_COLUMN.confirmations.desc(), _COLUMN.kind == "decision", *NEWEST_FIRST)


class Queue(NamedTuple):
    """One person's unread turns in one project."""

    project: str
    author: str | None
    size: int
    newest: datetime


def listed(
    tx: Tx, project: str | None, author: str | None, limit: int, states: tuple[State, ...] = ("current",)
) -> list[Memory]:
    """The most confirmed first, without other people's preferences."""
    conditions = (in_scope(tx.access, project), _IS_RULE, _applies_to(author), _COLUMN.state.in_(states))
    return matching(tx, *conditions, order=_MOST_CONFIRMED, limit=limit)


def saved(tx: Tx, project: str | None, author: str | None, kinds: Collection[str], limit: int) -> list[Memory]:
    """The notes that do a rule's job, though a caller wrote them."""
    current = (_COLUMN.role == "note", _COLUMN.state == "current", _COLUMN.kind.in_(kinds))
    conditions = (in_scope(tx.access, project), *current, _applies_to(author))
    return matching(tx, *conditions, order=_MOST_CONFIRMED, limit=limit)


def queues(tx: Tx, project: str | None, eligible: Eligibility) -> list[Queue]:
    """Those that the caller may read, the one that was last active first. A token reads its own turns only."""
    newest = func.max(_COLUMN.occurred_at)
    statement = select(_COLUMN.project, _COLUMN.author, func.count(), newest).where(_readable(tx, project), _UNREAD)
    statement = statement.where(eligible.condition()).group_by(_COLUMN.project, _COLUMN.author)
    return [Queue(*row) for row in tx.execute(statement.order_by(newest.desc(), _COLUMN.project))]


def next_turns(tx: Tx, queue: Queue, eligible: Eligibility, limit: int) -> dict[int, int]:
    """The oldest of a queue, each with its number of failed batches."""
    statement = select(_COLUMN.id, func.coalesce(leases.c.failures, 0)).outerjoin(leases)
    own = (_COLUMN.project == queue.project, _COLUMN.author.is_not_distinct_from(queue.author))
    statement = statement.where(*own, _UNREAD, eligible.condition()).order_by(_COLUMN.occurred_at, _COLUMN.id)
    return dict(tx.execute(statement.limit(limit)).all())


def turns(tx: Tx, project: str | None, ids: Collection[int]) -> list[Memory]:
    """Those of the ids that are turns which the caller may read, oldest first."""
    wanted = (_readable(tx, project), _TURN, _COLUMN.id.in_(list(ids)))
    return matching(tx, *wanted, order=(_COLUMN.occurred_at, _COLUMN.id))


def leased_to(tx: Tx, project: str | None, token: str) -> list[Memory]:
    held = _COLUMN.id.in_(select(leases.c.memory_id).where(leases.c.lease == token))
    return matching(tx, _readable(tx, project), _TURN, held)


def session_lengths(tx: Tx, ids: Collection[int]) -> dict[int, int]:
    """For each of the episodes that was captured from a transcript, how many turns its session has."""
    other = captures.alias()
    length = select(func.count()).where(other.c.session == captures.c.session).scalar_subquery()
    statement = select(captures.c.memory_id, length).where(captures.c.memory_id.in_(list(ids)))
    return dict(tx.execute(statement).all())


def _readable(tx: Tx, project: str | None) -> Condition:
    scope = in_scope(tx.access, project, only_project=True)
    return scope if tx.access.author is None else and_(scope, _COLUMN.author == tx.access.author)


def _applies_to(author: str | None) -> Condition:
    return or_(_COLUMN.kind != "preference", _COLUMN.author.is_(None), _COLUMN.author == (author or ""))
