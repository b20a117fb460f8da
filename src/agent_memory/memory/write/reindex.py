"""Embedding passages that have no vectors from the current model. An interruption loses at most one batch."""

import time
from collections.abc import Callable
from weakref import WeakSet

from agent_memory.embedding import Embedder
from agent_memory.errors import EmbedderError
from agent_memory.memory.context import Context
from agent_memory.memory.scheduler import Foreground
from agent_memory.memory.write.indexing import is_pooled, passage_texts, searchable
from agent_memory.records import SAVED_ROLES, Passage
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import graph, index, jobs, memories, meta

# The model that vectors are converted to. Two processes with different models would undo each other's work for ever,
# so the one that started last decides.
_TARGET_KEY = "embedding_model"
_BATCH_SIZE = 48
# Other processes queue work too, and cannot wake this one.
_POLL_SECONDS = 2.0
_LOCK_RETRY_SECONDS = 0.5
_OTHER_MODEL = (
    "Another process uses this store with another embedding model, and its memories are found by keyword only. "
    "Give all the same MEMORY_EMBEDDING_MODEL, and restart them."
)
_started: WeakSet[Embedder] = WeakSet()


def embed_pending(ctx: Context) -> float | None:
    if not ctx.embedder.wait(_POLL_SECONDS):
        return _POLL_SECONDS
    if ctx.embedder not in _started:
        _set_target_model(ctx)
        _warm_up(ctx)
        _started.add(ctx.embedder)
    return _POLL_SECONDS if _embed_batch(ctx) is None else 0


def reindex(ctx: Context, *, everything: bool = False, advance: Callable[[int, int], None] = lambda *_: None) -> int:
    """Embed the whole backlog, with or without a server. `advance` gets the passages done and their total."""
    if not ctx.can_embed():
        raise EmbedderError(f"Nothing was embedded. {ctx.embedder.problem}")
    with ctx.write() as tx:
        meta.put(tx, _TARGET_KEY, ctx.embedder.name)
        if everything:
            index.invalidate_vectors(tx)
        for memory_id in index.unembedded_without_job(tx):
            jobs.add_embeddings(tx, [memories.require(tx, memory_id)])
    total = left = _count_remaining(ctx)
    while _has_work(ctx):
        advance(max(total - left, 0), total)
        if (done := _embed_batch(ctx)) is None:
            # A server holds the lock.
            time.sleep(_LOCK_RETRY_SECONDS)
            left = _count_remaining(ctx)
        else:
            left -= done
    with ctx.read() as tx:
        if meta.get(tx, _TARGET_KEY) != ctx.embedder.name:
            raise EmbedderError(_OTHER_MODEL)
    advance(total, total)
    return total


def embed_newest(ctx: Context, seconds: float) -> int:
    """Embed for about that long, unless a server is already doing it. Returns how many passages are left."""
    if ctx.can_embed():
        deadline = time.monotonic() + seconds
        while _embed_batch(ctx) is not None and time.monotonic() < deadline:
            pass
    return _count_remaining(ctx)


def degraded_reason(tx: Tx, embedder: Embedder) -> str | None:
    """Why a search by meaning cannot see all of the store."""
    other_model, queued = index.embedding_backlog(tx, embedder.name)
    advice = "are found by keyword only until a running server, or `agent-memory reindex`, has embedded them"
    if not other_model:
        return f"Some new passages {advice}." if queued else None
    if meta.get(tx, _TARGET_KEY) in (None, embedder.name) or embedder not in _started:
        return f"The embedding model has changed to {embedder.name}. Older memories {advice} again."
    return _OTHER_MODEL


def _set_target_model(ctx: Context) -> None:
    with ctx.read() as tx:
        claimed = meta.get(tx, _TARGET_KEY) == ctx.embedder.name
    if not claimed:
        with ctx.write() as tx:
            meta.put(tx, _TARGET_KEY, ctx.embedder.name)


def _warm_up(ctx: Context) -> None:
    """So that the first search does not pay for reading the vectors."""
    vector = ctx.embedder.encode_query("warm").sentence
    with ctx.read() as tx:
        graph.neighbours_by_vector(tx, vector, ctx.embedder.name, Filters(roles=SAVED_ROLES), 1)


def _count_remaining(ctx: Context) -> int:
    with ctx.read() as tx:
        return index.count_unembedded(tx, ctx.embedder.name)


def _has_work(ctx: Context) -> bool:
    with ctx.read() as tx:
        other_model, queued = index.embedding_backlog(tx, ctx.embedder.name)
        return (other_model or queued) and meta.get(tx, _TARGET_KEY) in (None, ctx.embedder.name)


def _embed_batch(ctx: Context) -> int | None:
    """Embed one batch, and count its passages. None if there is no work, or another process is doing it."""
    if not _has_work(ctx):
        return None
    with ctx.store.backend.try_lock("embed") as locked:
        if not locked:
            return None
        with ctx.read() as tx:
            batch, finished = _next_batch(tx, ctx.embedder.name, ctx.foreground)
            owners = memories.by_ids(tx, {passage.memory_id for passage in batch})
            texts = passage_texts(tx, batch, owners)
        readable = [passage for passage in batch if passage.id in texts]
        shown = [searchable(passage.span, texts[passage.id]) for passage in readable]
        pooled = [is_pooled(owners[passage.memory_id]) for passage in readable]
        # The session's client and its tools need the other cores.
        embeddings = ctx.embedder.embed(
            shown, ctx.foreground.give_way, pooled, on_one_core=ctx.foreground.is_session_at_work
        )
        ctx.foreground.give_way()
        with ctx.write() as tx:
            index.replace_vectors(tx, {passage.id: item for passage, item in zip(readable, embeddings, strict=True)})
            # A passage whose text is gone can never be embedded, and must not come up for ever.
            if lost := [passage.id for passage in batch if passage.id not in texts]:
                index.remove_passages(tx, lost)
            index.finish_embed_jobs(tx, finished)
        return len(batch)


def _next_batch(tx: Tx, model: str, foreground: Foreground) -> tuple[list[Passage], list[int]]:
    """The passages to embed next, and the jobs that will then be finished."""
    batch: list[Passage] = []
    finished: list[int] = []
    for job_id, memory_id in index.embed_jobs(tx, _BATCH_SIZE).items():
        foreground.give_way()
        batch += index.unembedded_of(tx, memory_id, _BATCH_SIZE - len(batch))
        if len(batch) == _BATCH_SIZE:
            return batch, finished
        finished.append(job_id)
    return batch + index.of_another_model(tx, model, _BATCH_SIZE - len(batch)), finished
