"""Insights, their sources, the queue of notes that wait to be consolidated, and the leases on batches."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, delete, exists, func, or_, select, update

from agent_memory.records import Memory, now
from agent_memory.store.backend import Tx
from agent_memory.store.filters import in_scope, permitted
from agent_memory.store.queries.origins import is_turn_of
from agent_memory.store.tables import consolidation_leases as leases
from agent_memory.store.tables import insight_sources, memories, passages

_NAMED_TURNS = 5
_CURRENT_NOTE = and_(memories.c.role == "note", memories.c.state == "current")
# An insight must not repeat a fact that has since been corrected.
_USABLE = and_(_CURRENT_NOTE, memories.c.outdated_by.is_(None))
_WAITING = and_(_USABLE, memories.c.consolidated_at.is_(None))
_IN_QUEUE_SINCE = func.coalesce(leases.c.free_at, memories.c.created_at)


class Source(NamedTuple):
    id: int
    session: str | None
    at: datetime
    # For a rule: the user's words in it, or its failure.
    quote: str | None
    is_turn: bool


@dataclass(frozen=True, slots=True)
class Eligibility:
    """Which notes a round may take: those not leased or tried since `free_by`, and without too many failures."""

    free_by: datetime
    max_failures: int | None = None
    # Only the turns of these clients.
    clients: frozenset[str] | None = None

    def condition(self) -> ColumnElement[bool]:
        excluded: ColumnElement[bool] = leases.c.free_at > self.free_by
        if self.max_failures is not None:
            excluded = or_(excluded, leases.c.failures > self.max_failures)
        is_free = memories.c.id.not_in(select(leases.c.memory_id).where(excluded).correlate(None))
        return is_free if self.clients is None else and_(is_free, is_turn_of(self.clients))


def add_sources(tx: Tx, insight_id: int, quotes: Mapping[int, str | None]) -> None:
    """By source, the words of it that a rule rests on."""
    if rows := [{"insight_id": insight_id, "memory_id": id_, "quote": quote} for id_, quote in quotes.items()]:
        tx.execute(insight_sources.insert(), rows)


def sources_of(tx: Tx, insight_ids: Collection[int]) -> dict[int, list[Source]]:
    """By insight, the sources that the caller may see, oldest first."""
    found: dict[int, list[Source]] = defaultdict(list)
    if insight_ids:
        link, source = insight_sources.c, memories.c
        statement = (
            select(link.insight_id, source.id, source.session, source.occurred_at, link.quote, source.kind == "episode")
            .join(memories, source.id == link.memory_id)
            .where(link.insight_id.in_(list(insight_ids)), permitted(tx.access))
            .order_by(source.occurred_at, source.id)
        )
        for insight_id, *fields in tx.execute(statement):
            found[insight_id].append(Source(*fields))
    return found


def source_ids(tx: Tx, insight_ids: Collection[int]) -> dict[int, tuple[int, ...]]:
    """For a hit. A rule may have been confirmed in hundreds of turns, so only the first are named."""
    named = {id_: own[:_NAMED_TURNS] if own[0].is_turn else own for id_, own in sources_of(tx, insight_ids).items()}
    return {id_: tuple(sorted(source.id for source in own)) for id_, own in named.items()}


def derived_from(tx: Tx, ids: Collection[int]) -> list[int]:
    """The insights, in any state, that have one of the memories as a source."""
    statement = select(insight_sources.c.insight_id).where(insight_sources.c.memory_id.in_(list(ids))).distinct()
    return sorted(tx.execute(statement).scalars())


def cited_episodes(tx: Tx) -> set[int]:
    """The episodes that a current note was distilled from."""
    source, derived = memories.alias(), memories.alias()
    cited = insight_sources.join(source, source.c.id == insight_sources.c.memory_id)
    statement = select(source.c.id).select_from(cited.join(derived, derived.c.id == insight_sources.c.insight_id))
    return set(tx.execute(statement.where(source.c.role == "activity", derived.c.state == "current")).scalars())


def invalidate(tx: Tx, memory_id: int) -> None:
    """After a memory changed or was removed: invalidate its insights, and queue their sources again."""
    source = memories.alias("source")
    # A distilled note stays when retention archives its episode.
    aged = exists().where(source.c.id == memory_id, source.c.role == "activity", source.c.state == "expired")
    derived = select(insight_sources.c.insight_id).where(insight_sources.c.memory_id == memory_id, ~aged)
    # A rule that has ended stays as it is, so that it is not learnt again.
    is_live = or_(memories.c.state == "current", memories.c.kind == "general")
    retire = update(memories).where(memories.c.id.in_(derived), memories.c.state != "invalidated", is_live)
    retired = tx.execute(retire.values(state="invalidated", ended_at=now()).returning(memories.c.id)).scalars().all()
    if retired:
        sources = select(insight_sources.c.memory_id).where(insight_sources.c.insight_id.in_(retired))
        tx.execute(update(memories).where(memories.c.id.in_(sources)).values(consolidated_at=None))
        tx.execute(update(memories).where(memories.c.outdated_by.in_(retired)).values(outdated_by=None))
    queue_again(tx, memory_id)


def queue_again(tx: Tx, memory_id: int) -> None:
    tx.execute(update(memories).where(memories.c.id == memory_id).values(consolidated_at=None))
    # This also voids the lease of a batch that is reading the old text.
    tx.execute(delete(leases).where(leases.c.memory_id == memory_id))


def projects_with_work(tx: Tx, project: str | None, eligible: Eligibility) -> list[str]:
    """The projects with two or more notes to take, the one that has waited longest first."""
    statement = (
        select(memories.c.project)
        .outerjoin(leases)
        .where(in_scope(tx.access, project, only_project=True), _WAITING, eligible.condition())
        .group_by(memories.c.project)
        .having(func.count() >= 2)
        .order_by(func.min(_IN_QUEUE_SINCE), memories.c.project)
    )
    return list(tx.execute(statement).scalars())


def next_in_queue(tx: Tx, project: str, eligible: Eligibility, limit: int) -> dict[int, int]:
    """The ids at the head of a project's queue, in order, each with its number of failed batches."""
    statement = (
        select(memories.c.id, func.coalesce(leases.c.failures, 0).label("failures"))
        .outerjoin(leases)
        .where(memories.c.project == project, _WAITING, eligible.condition())
        .order_by(_IN_QUEUE_SINCE, memories.c.id)
    )
    return {row.id: row.failures for row in tx.execute(statement.limit(limit))}


def count_waiting(tx: Tx, project: str | None) -> int:
    statement = select(func.count()).where(in_scope(tx.access, project, only_project=True), _WAITING)
    return int(tx.execute(statement).scalar_one())


def any_leased(tx: Tx, project: str | None) -> bool:
    scope = in_scope(tx.access, project, only_project=True)
    statement = select(leases.c.memory_id).join(memories).where(scope, leases.c.free_at > now())
    return tx.exists(statement)


def partners(project: str, eligible: Eligibility) -> ColumnElement[bool]:
    """For `passages` joined to `memories`: waiting notes, and consolidated ones that are in no insight."""
    insight = memories.alias("insight")
    in_an_insight = exists().where(
        insight_sources.c.memory_id == memories.c.id,
        insight_sources.c.insight_id == insight.c.id,
        insight.c.state != "invalidated",
    )
    unused = or_(memories.c.consolidated_at.is_(None), ~in_an_insight.correlate(memories))
    present = passages.c.revision == memories.c.revision
    return and_(memories.c.project == project, _USABLE, present, unused, eligible.condition())


def lease_batch(tx: Tx, notes: Sequence[Memory], eligible: Eligibility, duration: timedelta) -> str | None:
    """Lease all of the notes, or none if one has changed or been leased since it was read."""
    return lease(tx, notes, duration) if _unchanged(tx, notes, eligible.condition()) else None


def lease(tx: Tx, batch: Sequence[Memory], duration: timedelta, token: str | None = None) -> str:
    taken = {"lease": (token := token or uuid.uuid4().hex), "free_at": now() + duration}
    tx.upsert(leases, [taken | {"memory_id": one.id, "failures": 0} for one in batch], update=taken)
    return token


def finish_leased(tx: Tx, ids: Collection[int], token: str) -> int:
    """Mark those that the token still holds as consolidated, and count them. A change to one voids its lease."""
    held = delete(leases).where(leases.c.memory_id.in_(list(ids)), leases.c.lease == token)
    done = tx.execute(held.returning(leases.c.memory_id)).scalars().all()
    tx.execute(update(memories).where(memories.c.id.in_(done)).values(consolidated_at=now()))
    return len(done)


def finish_batch(tx: Tx, notes: Sequence[Memory], token: str) -> bool:
    """Mark the notes as consolidated. False, with nothing marked, if one has changed or the lease was taken over."""
    leased = select(leases.c.memory_id).where(leases.c.lease == token)
    if not _unchanged(tx, notes, memories.c.id.in_(leased)):
        return False
    ids = [note.id for note in notes]
    # An outdated note is marked too: it will never be read, and must not count as waiting for ever.
    done = or_(memories.c.id.in_(ids), and_(_CURRENT_NOTE, memories.c.outdated_by.is_not(None)))
    waiting = and_(memories.c.project == notes[0].project, memories.c.consolidated_at.is_(None))
    tx.execute(update(memories).where(waiting, done).values(consolidated_at=now()))
    tx.execute(delete(leases).where(leases.c.memory_id.in_(ids)))
    return True


def release_batch(tx: Tx, ids: Collection[int], token: str, *, failed: bool) -> None:
    """Release the lease. After a failure the notes go to the back of the queue, so that they block no others."""
    held = and_(leases.c.memory_id.in_(ids), leases.c.lease == token)
    if not failed:
        tx.execute(delete(leases).where(held, leases.c.failures == 0))
    failures = leases.c.failures + int(failed)
    tx.execute(update(leases).where(held).values(lease=None, free_at=now(), failures=failures))


def _unchanged(tx: Tx, notes: Sequence[Memory], condition: ColumnElement[bool]) -> bool:
    state = select(memories.c.id, memories.c.revision, memories.c.consolidated_at)
    rows = tx.execute(state.where(memories.c.id.in_([note.id for note in notes]), _USABLE, condition))
    return set(map(tuple, rows)) == {(note.id, note.revision, note.consolidated_at) for note in notes}
