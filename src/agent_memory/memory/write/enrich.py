"""Adding a model's summary, labels and cues to a saved note, and marking the notes that it says are outdated."""

import logging
import time
import zlib
from collections.abc import Sequence
from datetime import timedelta

from agent_memory.agents import Cause, Evidence, Extraction, ModelError
from agent_memory.errors import StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.write import corrections, indexing, linking
from agent_memory.memory.write.rivals import THRESHOLD
from agent_memory.records import Job, Memory, ModelChoice
from agent_memory.store import Tx
from agent_memory.store.queries import graph, jobs, memories, meta

log = logging.getLogger(__name__)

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
_MAX_RIVALS = 3
# For a longer rival, the model sees only the disputed sentence.
_WHOLE_RIVAL_CHARS = 600


def lease(ctx: Context, *, background: bool = False) -> timedelta:
    """Longer than a model call can take, so that only a worker that died loses its work."""
    return timedelta(seconds=ctx.models.longest_wait(background=background) + _LEASE_MARGIN_SECONDS)


def enrich_now(ctx: Context, job: Job, memory: Memory) -> str | None:
    """Run a claimed job. Returns None once the memory is enriched, else the caller's note."""
    try:
        return None if _run(ctx, job, memory, background=False) else "Saved verbatim: it has changed since."
    except ModelError as error:
        return f"Saved verbatim. {error}" + ("" if error.cause == "disabled" else " The summary will be tried again.")
    except StoreError as error:
        # The text is committed, so this must not look like a failed write.
        return f"Saved verbatim: the summary could not be stored. {error}"


def enrich_later(ctx: Context) -> str:
    """Leave a queued job to the background, and return the caller's note."""
    if ctx.models.choice().provider == "none":
        return "Saved verbatim: no model is chosen."
    ctx.wakeups.wake("enrich")
    return "Saved verbatim: wait=false leaves the summary for later."


def enrich_pending(ctx: Context) -> float | None:
    choice = ctx.models.choice()
    if choice.provider == "none" or ctx.models.has_callers():
        return _POLL_SECONDS
    with ctx.read() as tx:
        due = jobs.any_due(tx, "enrich")
    if not due:
        return 0 if _retry_parked(ctx, choice) else _POLL_SECONDS
    with ctx.store.claim() as tx:
        claimed = jobs.claim(tx, "enrich", lease(ctx, background=True))
        found = memories.by_ids(tx, [job.memory_id for job in claimed])
    for job in claimed:
        try:
            _run(ctx, job, found.get(job.memory_id), background=True)
        except ModelError as error:
            _back_off(ctx, choice, error)
    return 0 if claimed else _POLL_SECONDS


def _run(ctx: Context, job: Job, memory: Memory | None, *, background: bool) -> bool:
    """Whether the memory was enriched. After a ModelError the job is back in the queue, or parked."""
    # A forgotten note is never sent to a provider.
    if not (memory and memory.role == "note" and memory.state == "current" and memory.revision == job.revision):
        with ctx.write() as tx:
            jobs.finish(tx, job)
        return False
    with ctx.read() as tx:
        rivals, wants_cues = _rivals(tx, memory), not _has_callers_cues(tx, memory)
    try:
        shown = list(rivals.values())
        extraction = ctx.models.enrich(
            memory.text, shown, cues=wants_cues, background=background, again=job.attempts > 0
        )
    except ModelError as error:
        _release(ctx, job, error)
        raise
    [cues] = indexing.prepare(ctx, [indexing.Wording("", extraction.recall_when, indexing.is_pooled(memory))])
    with ctx.write() as tx:
        return jobs.finish(tx, job) and _apply(tx, job, extraction, cues, list(rivals))


def _rivals(tx: Tx, note: Memory) -> dict[Memory, Evidence]:
    """The earlier notes that it may outdate and that are not marked yet, with the text to show the model."""
    links = [link for link in graph.rivals_of(tx, note.id) if link.weight >= THRESHOLD][:_MAX_RIVALS]
    known = memories.by_ids(tx, [link.source_id for link in links]) if links else {}
    shown = {}
    for link in links:
        if (older := known[link.source_id]).state == "current" and older.outdated_by is None:
            text = older.text if len(older.text) <= _WHOLE_RIVAL_CHARS else link.reason or older.text
            shown[older] = Evidence(older.id, text)
    return shown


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
    unchanged = {(older.id, older.revision) for older in shown if older.id in extraction.outdates}
    for older in _rivals(tx, enriched) if unchanged and enriched.state == "current" else ():
        if (older.id, older.revision) in unchanged:
            corrections.outdate(tx, older, enriched)
    return True


def _has_callers_cues(tx: Tx, note: Memory) -> bool:
    """A caller's cues are kept, but the model's are replaced when the text changes. A checksum tells them apart."""
    return bool(note.recall_when) and meta.get(tx, meta.cues_key(note.id)) != _checksum(note.recall_when)


def _checksum(cues: Sequence[str]) -> str:
    return str(zlib.crc32("\n".join(cues).encode()))


def _release(ctx: Context, job: Job, error: ModelError) -> None:
    if error.is_outage:
        with ctx.store.claim() as tx:
            jobs.postpone(tx, job, timedelta(), str(error))
        return
    choice = ctx.models.choice()
    with ctx.write() as tx:
        if jobs.fail(tx, job, str(error)):
            meta.put(tx, _retried_key(choice), "yes")
            log.warning("The summary of Memory %d is set aside: %s", job.memory_id, error)


def _retry_parked(ctx: Context, choice: ModelChoice) -> bool:
    """Let each model retry, once, the jobs that another failed on. True if that queued any."""
    with ctx.read() as tx:
        if meta.get(tx, _retried_key(choice)) or not jobs.parked(tx, 1, "enrich"):
            return False
    with ctx.write() as tx:
        meta.put(tx, _retried_key(choice), "yes")
        return jobs.retry_parked(tx, "enrich") > 0


def _retried_key(choice: ModelChoice) -> str:
    return f"enrich.parked_seen_by.{choice.provider}/{choice.model}"


def _back_off(ctx: Context, choice: ModelChoice, error: ModelError) -> None:
    """Ignores wake-ups, or each write would call a provider that is down. Choosing another model ends the pause."""
    seconds = max(error.retry_after or 0, _BACKOFF_BY_CAUSE.get(error.cause, _BACKOFF_SECONDS))
    until = time.monotonic() + min(seconds, _MAX_BACKOFF_SECONDS)
    while (left := until - time.monotonic()) > 0 and ctx.models.choice() == choice:
        if ctx.wakeups.stopping.wait(min(left, _POLL_SECONDS)):
            return
