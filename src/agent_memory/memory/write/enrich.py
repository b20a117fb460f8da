"""Adding a model's summary, labels and cues to a saved note, and marking the notes that it says are outdated."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from agent_memory.agents import Cause, Evidence, Extraction, ModelError
from agent_memory.agents.evidence import may_read
from agent_memory.agents.gateway import Note
from agent_memory.agents.ingest import rivals_to_show
from agent_memory.agents.llm.errors import disabled
from agent_memory.errors import StoreError
from agent_memory.memory import allowance
from agent_memory.memory.context import Context
from agent_memory.memory.write import corrections, indexing, linking
from agent_memory.memory.write.rivals import confirm, for_a_model
from agent_memory.records import Job, Memory, ModelChoice, now
from agent_memory.store import Tx
from agent_memory.store.queries import jobs, memories, meta, origins

log = logging.getLogger(__name__)

_NO_MODEL = "Saved verbatim: no model is chosen."
# The model that the queue's failures are from.
_FAILED_WITH = "enrich.failed_with"
# A client's own model has few calls a day, so notes wait for each other: until there are this many, or this long.
_BATCH_NOTES = 20
_GATHER_FOR = timedelta(minutes=30)
_LEASE_MARGIN_SECONDS = 15
# How soon a job from another process, a backoff that has run out or a change of model is noticed.
_POLL_SECONDS = 2.0
# How long the queue pauses after a failure that the next job would probably hit too.
_BACKOFF_SECONDS = 10.0
_BACKOFF_BY_CAUSE: dict[Cause, float] = {
    "nonsense": 0,
    "interrupted": 0,
    "loading": 0,
    "bad_key": 60,
    "rate_limited": 30,
    "would_evict": 30,
}
_MAX_BACKOFF_SECONDS = 3600.0
# For a longer rival, the model sees only the disputed sentence.
_WHOLE_RIVAL_CHARS = 600


def lease(ctx: Context, *, background: bool = False) -> timedelta:
    """Longer than a model call can take, so that only a worker that died loses its work."""
    return timedelta(seconds=ctx.models.longest_wait(background=background) + _LEASE_MARGIN_SECONDS)


def enrich_now(ctx: Context, job: Job, memory: Memory) -> str | None:
    """Run a claimed job. Returns None once the memory is enriched, else the caller's note."""
    try:
        return None if _run(ctx, [(job, memory)], background=False) else "Saved verbatim: it has changed since."
    except ModelError as error:
        return failure_note(ctx.models.choice(), error)
    except StoreError as error:
        # The text is committed, so this must not look like a failed write.
        return f"Saved verbatim: the summary could not be stored. {error}"


def failure_note(choice: ModelChoice, error: ModelError) -> str:
    if error.cause != "disabled":
        return f"Saved verbatim. {error} The summary will be tried again."
    return f"Saved verbatim. {error}" if choice.provider == "none" else _NO_MODEL


def enrich_later(ctx: Context) -> str:
    """Leave a queued job to the background, and return the caller's note."""
    if (choice := ctx.models.choice()).provider == "none":
        return _NO_MODEL
    # The worker's polls are enough to notice that a provider is back.
    if not ctx.models.was_down(choice):
        ctx.wakeups.wake("enrich")
    if choice.is_client:
        return "Saved verbatim: the summary follows in the background."
    return "Saved verbatim: wait=false leaves the summary for later."


def enrich_pending(ctx: Context) -> float | None:
    choice = ctx.models.choice()
    if choice.provider == "none" or ctx.models.has_callers():
        return _POLL_SECONDS
    with ctx.read() as tx:
        is_new, due = is_new_to_failures(tx, choice), next_call(ctx, tx, choice)
    if is_new:
        with ctx.write() as tx:
            retry(tx, choice)
        return 0
    if due is None or due > now():
        return _POLL_SECONDS
    with ctx.store.claim() as tx:
        claimed = jobs.claim(tx, "enrich", lease(ctx, background=True), _BATCH_NOTES if choice.is_client else 1)
        found = memories.by_ids(tx, [job.memory_id for job in claimed])
    try:
        _run(ctx, [(job, found.get(job.memory_id)) for job in claimed], background=True)
    except ModelError as error:
        _back_off(ctx, choice, error)
    return 0 if claimed else _POLL_SECONDS


def next_call(ctx: Context, tx: Tx, choice: ModelChoice) -> datetime | None:
    """When a server next asks for summaries, which may be past. None if nothing makes it ask."""
    if (due := jobs.next_due(tx, "enrich")) is None:
        return None
    if (
        choice.is_client
        and not jobs.any_put_back(tx, "enrich")
        and jobs.count_due(tx, "enrich", _BATCH_NOTES) < _BATCH_NOTES
    ):
        due += _GATHER_FOR
    if waiting := allowance.why_waiting(tx, ctx.settings, choice, "summaries"):
        return waiting.until and max(due, waiting.until)
    return due


def is_new_to_failures(tx: Tx, choice: ModelChoice) -> bool:
    """Whether there are jobs that another model failed on."""
    return meta.get(tx, _FAILED_WITH) != choice.name and jobs.any_failed(tx, "enrich")


def retry(tx: Tx, choice: ModelChoice) -> int:
    """Make every job that failed due now, and count them."""
    meta.put(tx, _FAILED_WITH, choice.name)
    return jobs.retry_failed(tx, "enrich")


def _run(ctx: Context, claimed: Sequence[tuple[Job, Memory | None]], *, background: bool) -> int:
    """One call, and the number of memories that it enriched. A job that failed is back in the queue, or parked."""
    # A forgotten note is never sent to a provider.
    wanted = {job: memory for job, memory in claimed if memory and _is_current(memory, job)}
    if dropped := [job for job, _ in claimed if job not in wanted]:
        with ctx.write() as tx:
            for job in dropped:
                jobs.finish(tx, job)
    if not wanted:
        return 0
    choice = ctx.models.choice()
    try:
        if choice.provider == "none":
            raise disabled()
        asked = [_prepare(ctx, memory) for memory in wanted.values()]
        outcomes = _ask(ctx, [note for note, _ in asked], background, again=any(job.attempts for job in wanted))
    except ModelError as error:
        _release(ctx, choice, list(wanted), error)
        raise
    enriched = 0
    for (job, memory), (_, rivals), outcome in zip(wanted.items(), asked, outcomes, strict=True):
        if isinstance(outcome, ModelError):
            _release(ctx, choice, [job], outcome)
            continue
        [cues] = indexing.prepare(ctx, [indexing.Wording("", outcome.recall_when, indexing.is_pooled(memory))])
        with ctx.write() as tx:
            enriched += jobs.finish(tx, job) and _apply(tx, job, outcome, cues, rivals)
    return enriched


def _is_current(memory: Memory, job: Job) -> bool:
    return memory.role == "note" and memory.state == "current" and memory.revision == job.revision


def _prepare(ctx: Context, memory: Memory) -> tuple[Note, list[Memory]]:
    """What the model is shown, and the rivals in it. One that came from a session may have to be left out."""
    # Asked first, so that a write does not search for rivals while the provider is down.
    count = rivals_to_show(ctx.models.profile())
    with ctx.read() as tx:
        rivals, wants_cues = _rivals(tx, memory, count) if count else {}, not _has_callers_cues(tx, memory)
        found = origins.of(tx, [older.id for older in rivals])
    clients = ctx.models.readable_clients() if any(found.values()) else None
    shown = [older for older in rivals if may_read(clients, found[older.id])]
    return Note(memory.text, [replace(rivals[older], origins=found[older.id]) for older in shown], wants_cues), shown


def _ask(ctx: Context, notes: Sequence[Note], background: bool, again: bool) -> Sequence[Extraction | ModelError]:
    if len(notes) > 1:
        return ctx.models.enrich_all(notes)
    [note] = notes
    return [ctx.models.enrich(note.text, note.rivals, cues=note.cues, background=background, again=again)]


def _rivals(tx: Tx, note: Memory, count: int) -> dict[Memory, Evidence]:
    """The earlier notes that it may outdate and that are not marked yet, with the text to show the model."""
    return {
        older: Evidence(older.id, older.text if len(older.text) <= _WHOLE_RIVAL_CHARS else sentence)
        for older, sentence in for_a_model(tx, note, count).items()
    }


def _apply(tx: Tx, job: Job, extraction: Extraction, cues: indexing.Prepared, shown: Sequence[Memory]) -> bool:
    memory = memories.by_ids(tx, [job.memory_id]).get(job.memory_id)
    if memory is None or memory.revision != job.revision:
        return False
    keep_importance = memory.importance_given or extraction.importance is None
    keep_cues = _has_callers_cues(tx, memory)
    enriched = memories.change(
        tx,
        memory,
        summary=extraction.summary,
        entities=extraction.entities,
        topics=extraction.topics,
        importance=memory.importance if keep_importance else extraction.importance,
        recall_when=memory.recall_when if keep_cues else extraction.recall_when,
    )
    if extraction.recall_when and not keep_cues:
        meta.put(tx, meta.cues_key(memory.id), _checksum(extraction.recall_when))
    indexing.refresh(tx, memory, enriched, cues)
    indexing.refresh_hints(tx, enriched)
    linking.index_mentions(tx, enriched)
    # A rival may have been edited, hidden or settled while the model read it.
    outdated = {older.id: older.revision for older in shown if older.id in extraction.outdates}
    for older in memories.by_ids(tx, outdated).values() if enriched.state == "current" else ():
        if (older.revision, older.state, older.outdated_by) == (outdated[older.id], "current", None):
            confirm(tx, older, enriched)
            corrections.outdate(tx, older, enriched)
    return True


def _has_callers_cues(tx: Tx, note: Memory) -> bool:
    """A caller's cues are kept, but the model's are replaced when the text changes. A checksum tells them apart."""
    return bool(note.recall_when) and meta.get(tx, meta.cues_key(note.id)) != _checksum(note.recall_when)


def _checksum(cues: Sequence[str]) -> str:
    return str(zlib.crc32("\n".join(cues).encode()))


def _release(ctx: Context, choice: ModelChoice, failed: Sequence[Job], error: ModelError) -> None:
    with ctx.store.claim() if error.is_outage else ctx.write() as tx:
        # The model may have been switched a moment ago.
        if meta.get(tx, _FAILED_WITH) != choice.name:
            retry(tx, choice)
        for job in failed:
            if error.is_outage:
                jobs.postpone(tx, job, timedelta(), str(error))
            elif jobs.fail(tx, job, str(error)):
                log.warning("The summary of Memory %d is set aside: %s", job.memory_id, error)


def _back_off(ctx: Context, choice: ModelChoice, error: ModelError) -> None:
    """Or each write would call a provider that is down. A client's own model is paused where its calls are counted."""
    seconds = max(error.retry_after or 0, _BACKOFF_BY_CAUSE.get(error.cause, _BACKOFF_SECONDS))
    if seconds and not choice.is_client:
        with ctx.store.claim() as tx:
            allowance.pause(tx, choice, timedelta(seconds=min(seconds, _MAX_BACKOFF_SECONDS)), str(error))
