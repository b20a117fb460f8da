"""Storing a note or a conversation's turns: the words first, and then whatever the model can add."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from agent_memory.checkout.projects import projects_named
from agent_memory.errors import AgentMemoryError, InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.write import code_check, enrich, save
from agent_memory.memory.write.rivals import current_rivals
from agent_memory.records import GLOBAL, Job, Memory
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.write import HOW_TO_SETTLE, IngestReply, IngestRequest
from agent_memory.store import Tx, batched
from agent_memory.store.queries import history, jobs

# Keeps each transaction short, as other writers wait for it.
_BATCH_SIZE = 64


def ingest(ctx: Context, request: IngestRequest) -> IngestReply:
    [draft] = save.prepare(ctx, [_with_project_of_source(ctx, request)])
    draft = replace(draft, memory=code_check.with_absent(ctx, draft.memory))
    # No save waits for a client's own model, which reads notes in batches.
    choice = ctx.models.choice()
    outage = ctx.models.known_outage(choice) if request.wait else None
    waits = request.wait and not choice.is_client and not outage
    lease = enrich.lease(ctx) if waits else None
    with ctx.write() as tx:
        saved = save.commit(tx, draft)
        is_new_note = saved.memory.role == "note" and not saved.duplicate
        # Claimed from the start, or the background worker would ask the model a second time.
        job = jobs.add(tx, "enrich", saved.memory, claim_for=lease) if is_new_note else None
        rivals = current_rivals(tx, saved.memory) if is_new_note else ()
    enrich_note = enrich.failure_note(choice, outage) if job and outage else _enrich(ctx, saved, job, wait=waits)
    return IngestReply(
        id=saved.memory.id,
        status="duplicate" if saved.duplicate else "stored",
        enriched=enrich_note is None,
        project=None if saved.memory.project == GLOBAL else saved.memory.project,
        note=join_sentences(*saved.notes, enrich_note) or None,
        similar=saved.similar or None,
        rivals=rivals or None,
        hint=HOW_TO_SETTLE if rivals else None,
        superseded=saved.superseded or None,
        redacted=draft.redacted or None,
    )


def save_turns(ctx: Context, turns: Sequence[IngestRequest]) -> None:
    """A turn that is already stored costs no embedding, and revives nothing that was forgotten after it."""
    for batch in batched(turns, _BATCH_SIZE):
        with ctx.read() as tx:
            known = history.with_texts(tx, {turn.text for turn in batch})
        fresh = [
            turn for turn in batch if _is_new(known.get(("note", turn.project or GLOBAL, turn.text)), turn.occurred_at)
        ]
        if fresh:
            drafts = save.prepare(ctx, fresh)
            with ctx.write() as tx:
                _commit_turns(tx, drafts)
            ctx.wakeups.wake("enrich")


def _with_project_of_source(ctx: Context, request: IngestRequest) -> IngestRequest:
    """An agent names a repository by its folder, a worktree's, its owner and name, or its URL."""
    if request.project is not None or "@" not in request.source.lstrip("@"):
        return request
    repository, _, branch = request.source.rpartition("@")
    known = projects_named(repository, branch.strip()) if repository.strip() and ctx.access.projects is None else []
    if len(known) > 1:
        raise InvalidInputError(
            f"Nothing was saved: {repository!r} names several repositories here ({', '.join(known)}). "
            "Send it again with the repository's full path in source, as in /path/to/repo@branch."
        )
    as_written = save.project_for_write(ctx.access, None, request.source)
    project = ctx.resolve_alias(known[0] if known else as_written)
    return request if project == as_written else request.model_copy(update={"project": project})


def _enrich(ctx: Context, saved: save.Saved, job: Job | None, *, wait: bool) -> str | None:
    """None where the note has its summary, else what to tell the caller."""
    if job:
        return enrich.enrich_now(ctx, job, saved.memory) if wait else enrich.enrich_later(ctx)
    if saved.memory.summary is not None:
        return None
    if saved.memory.role == "activity":
        return "Kept verbatim: episodes and commits are not summarised."
    ctx.wakeups.wake("enrich")
    return "" if saved.recalled else "Kept verbatim: no model has summarised it yet."


def _commit_turns(tx: Tx, drafts: Sequence[save.Draft]) -> None:
    for draft, outcome in zip(drafts, save.commit_many(tx, drafts, confirm=False), strict=True):
        if isinstance(outcome, InvalidInputError) and draft.echo:
            # The turn was nothing but recalled text.
            continue
        if isinstance(outcome, AgentMemoryError):
            raise outcome
        if not outcome.duplicate:
            jobs.add(tx, "enrich", outcome.memory)
        elif outcome.memory.state != "current" and _is_new(outcome.memory, draft.memory.occurred_at):
            save.commit(tx, draft)


def _is_new(stored: Memory | None, said_at: datetime | None) -> bool:
    if stored is None:
        return True
    lapsed = stored.ended_at is not None or stored.outdated_by is not None
    return lapsed and (said_at is None or said_at > (stored.ended_at or stored.occurred_at))
