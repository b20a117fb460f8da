"""Deriving insights from related memories, when asked and on a schedule."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from agent_memory.agents import Evidence, Insight, ModelError
from agent_memory.agents.llm import errors
from agent_memory.embedding import sentence_vector
from agent_memory.memory.context import Context
from agent_memory.memory.curate import distil
from agent_memory.memory.write import indexing
from agent_memory.memory.write.derived import save_derived
from agent_memory.memory.write.enrich import lease
from agent_memory.records import Edge, Memory, Passage, now
from agent_memory.schemas.base import local_day
from agent_memory.schemas.consolidate import ConsolidateReply, ConsolidateRequest
from agent_memory.store import Tx
from agent_memory.store.queries import graph, index, insights, memories, meta
from agent_memory.store.queries.insights import Eligibility
from agent_memory.text.terms import query_terms

log = logging.getLogger(__name__)

LAST_ROUND = "consolidation.last_round"
# Bounds what a round costs after a large import, on a paid provider too.
_MAX_ROUND_BATCHES = 20
# A note that was in more failed batches than this is left to `consolidate_memories`.
_MAX_SCHEDULED_FAILURES = 3
# How soon a round that yielded to a caller, or to another server, is retried.
_YIELD_SECONDS = 10.0
# As strong as a link that the texts themselves show.
_MODEL_EDGE_WEIGHT = 0.8
# Six notes get about 450 tokens each of a 4,096-token context, and two sentences can still summarise them all.
BATCH_NOTES = 6
# Notes at the head of the queue that are searched for related ones before unrelated ones are batched together.
_SEEDS = 20
_CANDIDATES = 30
# One pair in a hundred of the notes in benchmarks/data is this close. Below it, pairs share little but a word.
_RELATED_COSINE = 0.4
# Without vectors: the share of the shorter note's terms that the other has too.
_RELATED_OVERLAP = 0.3
_QUERY_CHARS = 1000
_NO_MODEL = (
    "No model is in use, so nothing was consolidated. Every memory is kept and found without one. "
    "To add insights and rules, choose one with `agent-memory model`."
)


@dataclass(frozen=True, slots=True)
class _Batch:
    """Notes of one project, oldest first."""

    notes: tuple[Memory, ...]
    # False for leftovers, which are read together only so that they leave the queue.
    related: bool
    # An earlier batch with one of these notes failed.
    again: bool


@dataclass(frozen=True, slots=True)
class _Claim:
    batch: _Batch
    token: str


def consolidate(ctx: Context, request: ConsolidateRequest, *, by_an_agent: bool = True) -> ConsolidateReply:
    """One batch of notes, or else of captured turns, and so one model call. An agent reads what no model can."""
    project = request.project
    if request.notes is not None:
        return distil.take_notes(ctx, project, request.notes)
    with ctx.read() as tx:
        has_notes = bool(insights.projects_with_work(tx, project, Eligibility(now())))
        if not has_notes and not distil.count_unread(ctx, tx, project):
            return _nothing_to_do(tx, project)
    try:
        if ctx.models.choice().provider == "none":
            raise errors.disabled()
        claim = _claim(ctx, project, Eligibility(now()), background=False) if has_notes else None
        reply = _run(ctx, claim, background=False) if claim else distil.read_with_model(ctx, project, background=False)
        if reply:
            return _with_remaining(ctx, reply, project) if reply.consolidated else reply
        why = distil.why_unable(ctx)
        note = why and f"Captured turns wait to be read for rules. {why}"
    except ModelError as error:
        if error.cause != "disabled":
            return ConsolidateReply(consolidated=0, failed=True, note=f"The memories stay unconsolidated. {error}")
        note = _NO_MODEL
    if by_an_agent and (batch := distil.hand_to_caller(ctx, project)):
        return batch
    with ctx.read() as tx:
        return ConsolidateReply(consolidated=0, note=note) if note else _nothing_to_do(tx, project)


def consolidate_on_schedule(ctx: Context) -> float | None:
    """One round an interval for the whole store, however many servers share it and however often they restart."""
    if not ctx.settings.consolidate_minutes:
        return None
    interval = ctx.settings.consolidate_minutes * 60
    if ctx.models.choice().provider == "none":
        return min(interval, 60)
    with ctx.store.backend.try_lock("consolidate") as locked:
        if not locked:
            return min(interval, _YIELD_SECONDS)
        with ctx.read() as tx:
            last = meta.get(tx, LAST_ROUND)
        if last:
            since = (now() - datetime.fromisoformat(last)).total_seconds()
            # A clock that was set back must not postpone the next round.
            if 0 <= since < interval:
                return interval - since
            if not _run_round(ctx):
                return min(interval, _YIELD_SECONDS)
        with ctx.write() as tx:
            meta.put(tx, LAST_ROUND, now().isoformat())
    return interval


def _run_round(ctx: Context) -> bool:
    """False if it yielded before it was done."""
    eligible = Eligibility(now(), _MAX_SCHEDULED_FAILURES)

    def one_insight() -> ConsolidateReply | None:
        claim = _claim(ctx, None, eligible, background=True)
        return _run(ctx, claim, background=True) if claim else None

    return _repeat(ctx, lambda: distil.read_with_model(ctx, None, background=True)) and _repeat(ctx, one_insight)


def _repeat(ctx: Context, one_batch: Callable[[], ConsolidateReply | None]) -> bool:
    for _ in range(_MAX_ROUND_BATCHES):
        if ctx.models.has_callers() or ctx.wakeups.stopping.is_set():
            return False
        try:
            if (reply := one_batch()) is None or not reply.consolidated:
                break
        except ModelError as error:
            if error.cause == "interrupted":
                return False
            log.info("Scheduled consolidation: %s", error)
            if error.cause != "nonsense":
                break
    return True


def _claim(ctx: Context, project: str | None, eligible: Eligibility, *, background: bool) -> _Claim | None:
    """Choosing a batch is slow and happens outside the write, so another call may lease it first. Then choose again."""
    while not ctx.wakeups.stopping.is_set():
        with ctx.read() as tx:
            batch = _next_batch(tx, project, eligible, ctx.embedder.name, leftovers=not background)
        if batch is None:
            return None
        with ctx.write() as tx:
            if token := insights.lease_batch(tx, batch.notes, eligible, lease(ctx, background=background)):
                return _Claim(batch, token)
    raise errors.interrupted("the memory is closing")


def _run(ctx: Context, claim: _Claim, *, background: bool) -> ConsolidateReply:
    notes = claim.batch.notes
    evidence = [Evidence(note.id, note.text, local_day(note.occurred_at)) for note in notes]
    try:
        ctx.progress(f"Asking the model about {len(notes)} memories")
        return _commit(ctx, claim, ctx.models.consolidate(evidence, background=background, again=claim.batch.again))
    except BaseException as error:
        failed = isinstance(error, ModelError) and not error.is_outage
        with ctx.write() as tx:
            insights.release_batch(tx, [note.id for note in notes], claim.token, failed=failed)
        raise


def _commit(ctx: Context, claim: _Claim, proposal: Insight) -> ConsolidateReply:
    notes = claim.batch.notes
    # A small model will join any notes with "and", so an insight from unrelated notes needs a stated connection.
    text = proposal.text if claim.batch.related or proposal.connections else None
    passages = indexing.prepare(ctx, [indexing.Wording(text)])[0] if text else ()
    with ctx.write() as tx:
        if not insights.finish_batch(tx, notes, claim.token):
            raise errors.interrupted("a memory changed while the model read it. Call again")
        graph.put_edges(tx, _edges(proposal))
        count = sum(note.consolidated_at is None for note in notes)
        if not text:
            return ConsolidateReply(consolidated=count, note="The model found nothing in common, so added no insight.")
        insight = save_derived(tx, text, passages, notes)
    return ConsolidateReply(consolidated=count, insights=(insight.id,))


def _edges(proposal: Insight) -> list[Edge]:
    return [
        Edge(
            source_id=link.source_id,
            target_id=link.target_id,
            kind=link.kind,
            origin="model",
            weight=_MODEL_EDGE_WEIGHT,
            touched_at=now(),
        )
        for link in proposal.connections
    ]


def _nothing_to_do(tx: Tx, project: str | None) -> ConsolidateReply:
    if insights.any_leased(tx, project):
        why = "another call is consolidating the memories that waited"
    elif project is None:
        why = "no project has two unconsolidated memories that still hold"
    else:
        why = f"{project!r} has fewer than two unconsolidated memories of its own that still hold"
    return ConsolidateReply(consolidated=0, note=f"Nothing to consolidate: {why}.")


def _with_remaining(ctx: Context, reply: ConsolidateReply, project: str | None) -> ConsolidateReply:
    with ctx.read() as tx:
        has_notes = insights.projects_with_work(tx, project, Eligibility(now()))
        notes = insights.count_waiting(tx, project) if has_notes else 0
    return reply.model_copy(update={"remaining": notes + distil.count_for_model(ctx, project) or None})


def _next_batch(tx: Tx, project: str | None, eligible: Eligibility, embedder: str, *, leftovers: bool) -> _Batch | None:
    """The note that has waited longest, with the most similar ones. Without `leftovers`, a few unrelated ones wait."""
    for name in insights.projects_with_work(tx, project, eligible):
        if batch := _project_batch(tx, name, eligible, embedder, leftovers):
            return batch
    return None


def _project_batch(tx: Tx, project: str, eligible: Eligibility, embedder: str, leftovers: bool) -> _Batch | None:
    failures = insights.next_in_queue(tx, project, eligible, _SEEDS)
    seeds = memories.by_ids(tx, failures)
    unrelated: list[Memory] = []
    for seed_id, failed in failures.items():
        # A note that makes the model fail is not batched with notes that have failed less often.
        similar = _similar_notes(tx, seeds[seed_id], replace(eligible, max_failures=failed), embedder)
        if not similar:
            unrelated.append(seeds[seed_id])
        elif failed and leftovers and len(unrelated) >= 2:
            break
        else:
            # Each retry starts with another partner, in case the closest is the one at fault.
            shift = max(failed - 1, 0) % len(similar)
            return _batch([seeds[seed_id], *similar[shift:], *similar[:shift]], failed, related=True)
    if len(unrelated) < (2 if leftovers else _SEEDS):
        return None
    first, *others = unrelated
    return _batch([first, *sorted(others, key=lambda note: failures[note.id])], failures[first.id], related=False)


def _batch(notes: list[Memory], failures: int, *, related: bool) -> _Batch:
    """Each failure halves a batch, which narrows down the note at fault."""
    taken = notes[: max(2, BATCH_NOTES >> failures)]
    return _Batch(tuple(sorted(taken, key=lambda note: (note.occurred_at, note.id))), related, again=failures > 0)


def _similar_notes(tx: Tx, seed: Memory, eligible: Eligibility, embedder: str) -> list[Memory]:
    """The seed's possible partners that are close enough, closest first."""
    if (own := index.first_passage(tx, seed)) is None:
        return []
    where = insights.partners(seed.project, eligible)
    if embedding := index.embeddings(tx, [own.id], embedder).get(own.id):
        vector = sentence_vector(embedding.sentence)
        found = index.by_ids(tx, tx.backend.nearest(tx.connection, vector, embedder, where, _CANDIDATES))
        vectors = index.embeddings(tx, [passage.id for passage in found], embedder)
        scores = {id_: float(sentence_vector(item.sentence) @ vector) for id_, item in vectors.items()}
        cutoff = _RELATED_COSINE
    else:
        terms = query_terms(seed.text[:_QUERY_CHARS])
        found = index.by_ids(tx, tx.backend.match_words(tx.connection, terms, where, _CANDIDATES)) if terms else []
        scores = {passage.id: _overlap(set(terms), passage) for passage in found}
        cutoff = _RELATED_OVERLAP
    close = sorted((item for item in found if scores.get(item.id, 0) >= cutoff), key=lambda item: -scores[item.id])
    ids = list(dict.fromkeys(passage.memory_id for passage in close if passage.memory_id != seed.id))[:BATCH_NOTES]
    known = memories.by_ids(tx, ids)
    return [known[id_] for id_ in ids]


def _overlap(terms: set[str], other: Passage) -> float:
    return len(terms.intersection(other.terms)) / max(1, min(len(terms), len(set(other.terms))))
