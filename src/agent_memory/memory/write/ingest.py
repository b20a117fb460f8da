"""Storing a note or a conversation's turns: the words first, and then whatever the model can add."""

from collections.abc import Sequence
from datetime import datetime

from agent_memory.errors import AgentMemoryError, InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.write import enrich, save
from agent_memory.records import Job, Memory
from agent_memory.schemas.write import IngestReply, IngestRequest
from agent_memory.store import Tx
from agent_memory.store.queries import history, jobs

# Keeps each transaction short, as other writers wait for it.
_TURNS_A_TRANSACTION = 64


def ingest(ctx: Context, request: IngestRequest) -> IngestReply:
    [draft] = save.prepare(ctx, [request])
    with ctx.write() as tx:
        saved = save.commit(tx, draft)
        # Claimed from the start, or the background worker would ask the model a second time.
        lease = enrich.lease(ctx) if request.wait else None
        job = None if saved.duplicate else jobs.add(tx, "enrich", saved.memory, claim_for=lease)
    shortfall = _enrich(ctx, saved, job, wait=request.wait)
    return IngestReply(
        id=saved.memory.id,
        status="duplicate" if saved.duplicate else "stored",
        enriched=shortfall is None,
        project=saved.memory.project or None,
        note=" ".join(filter(None, (*saved.notes, shortfall))) or None,
        similar=saved.similar or None,
        superseded=saved.superseded or None,
        redacted=draft.redacted or None,
    )


def _enrich(ctx: Context, saved: save.Saved, job: Job | None, *, wait: bool) -> str | None:
    """None where the note has its summary, else what to tell the caller."""
    if job:
        return enrich.enrich_now(ctx, job, saved.memory) if wait else enrich.enrich_later(ctx)
    if saved.memory.summary is not None:
        return None
    ctx.wakeups.wake("enrich")
    return "" if saved.recalled else "Kept verbatim: no model has summarised it yet."


def save_turns(ctx: Context, turns: Sequence[IngestRequest]) -> None:
    """A turn that the store has costs no embedding, and brings back nothing that was forgotten after it."""
    for start in range(0, len(turns), _TURNS_A_TRANSACTION):
        batch = turns[start : start + _TURNS_A_TRANSACTION]
        with ctx.read() as tx:
            known = history.with_texts(tx, {turn.text for turn in batch})
        fresh = [turn for turn in batch if _is_news(known.get((turn.project or "", turn.text)), turn.occurred_at)]
        if fresh:
            drafts = save.prepare(ctx, fresh)
            with ctx.write() as tx:
                _commit_turns(tx, drafts)
            ctx.wakeups.wake("enrich")


def _commit_turns(tx: Tx, drafts: Sequence[save.Draft]) -> None:
    for draft, outcome in zip(drafts, save.commit_many(tx, drafts, confirm=False), strict=True):
        if isinstance(outcome, InvalidInputError) and draft.echo:
            # The turn was nothing but recalled text.
            continue
        if isinstance(outcome, AgentMemoryError):
            raise outcome
        if not outcome.duplicate:
            jobs.add(tx, "enrich", outcome.memory)
        elif outcome.memory.state != "current" and _is_news(outcome.memory, draft.memory.occurred_at):
            save.commit(tx, draft)


def _is_news(held: Memory | None, said_at: datetime | None) -> bool:
    if held is None:
        return True
    lapsed = held.ended_at is not None or held.outdated_by is not None
    return lapsed and (said_at is None or said_at > (held.ended_at or held.occurred_at))
