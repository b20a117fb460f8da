"""Writing a document's text in short transactions, hidden until the last one, and checking a stored text."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from agent_memory.errors import AgentMemoryError, StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.documents.content import Content, measure, split
from agent_memory.memory.write import indexing
from agent_memory.records import Memory, Span
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, documents, index, jobs, memories
from agent_memory.store.queries.document_texts import BLOCK_CHARS, Block, DamagedTextError, StoredText
from agent_memory.store.queries.documents import Document
from agent_memory.store.queries.index import NewPassage
from agent_memory.text.chunking import ChunkingOptions, split_parts

# Other writers wait for one batch at most: some tens of milliseconds.
_BATCH_BLOCKS = 4
_BATCH_CHARS = _BATCH_BLOCKS * BLOCK_CHARS
# This much takes the embedder a second or two. A document with more new text is embedded in the background.
_MAX_INLINE_CHUNKS = 64
_MAX_INLINE_CHARS = 24_000


@dataclass(slots=True)
class VectorCounts:
    """How many chunks were embedded now, reused their vector, or are still to be embedded."""

    embedded: int = 0
    reused: int = 0
    pending: int = 0


def write_text(
    ctx: Context,
    content: Content,
    chunking: ChunkingOptions,
    *,
    before: Document | None,
    begin: Callable[[Tx], Memory],
    finish: Callable[[Tx, Memory], Memory],
) -> tuple[Memory, VectorCounts]:
    """`begin` finds or creates the document's memory in the first transaction; `finish` labels it in the last."""
    chunks = split_parts(content.parts, chunking)
    starts, blocks = [span.start for span in chunks.spans], _blocks(content)
    vectors = _ChunkEmbedder(ctx, before, content, chunks.spans)
    staged: StoredText | None = None
    try:
        for start in range(0, len(content), _BATCH_CHARS):
            # The slow work is done between the transactions.
            end = min(start + _BATCH_CHARS, len(content))
            first = bisect_left(starts, start)
            passages = vectors.passages(chunks.spans[first : bisect_left(starts, end)])
            batch = list(islice(blocks, _BATCH_BLOCKS))
            with ctx.write() as tx:
                text = staged or document_texts.stage(
                    tx, begin(tx), content.stats, chunking, len(chunks.spans), chunks.outline
                )
                memory = _add(tx, text, batch, passages, first)
                if end == len(content):
                    memory = finish(tx, _publish(tx, text, vectors.counts))
            staged = text
            _report_progress(ctx, end, len(content))
    except BaseException:
        if staged:
            # If even this fails, the staged text expires by itself.
            with suppress(AgentMemoryError), ctx.write() as tx:
                document_texts.abandon(tx, staged)
        raise
    if vectors.counts.pending:
        ctx.wakeups.wake("embed")
    sweep(ctx, memory.id)
    return memory, vectors.counts


def sweep(ctx: Context, memory_id: int | None = None) -> None:
    """Delete texts that were replaced, or left by an interrupted load."""
    while not ctx.wakeups.stopping.is_set():
        with ctx.read() as tx:
            if not document_texts.any_to_sweep(tx, memory_id):
                return
        with ctx.write() as tx:
            document_texts.sweep_some(tx, memory_id)


def text_is_intact(tx: Tx, document: Document) -> bool:
    try:
        return measure(document_texts.parts(tx, document.text)) == document.text.stats
    except DamagedTextError:
        return False


def chunks_are_intact(tx: Tx, document: Document) -> bool:
    """Whether every chunk is there, and was indexed from the text that is now at its offsets."""
    chunks = document_texts.chunk_digests(tx, document.text)
    pieces = document_texts.slices(tx, document.text.id, (span for span, _ in chunks))
    try:
        return len(chunks) == document.text.chunks and all(
            memories.digest(indexing.searchable(span, piece)) == digest
            for (span, digest), piece in zip(chunks, pieces, strict=True)
        )
    except DamagedTextError:
        return False


def rebuild(ctx: Context, memory_id: int) -> None:
    """Chunk and index the stored text again. Chunks that come out the same keep their vectors."""
    with ctx.read() as tx:
        document = documents.require(tx, memory_id)
        if not text_is_intact(tx, document):
            raise StoreError(f"The text of {document.name!r} is damaged. Load it again, or restore a backup.")
        content = Content(split(document_texts.full_text(tx, document.text)))

    def finish(tx: Tx, memory: Memory) -> Memory:
        if memory.occurred_at != document.memory.occurred_at:
            raise StoreError(f"{document.name!r} was loaded again meanwhile, and needs no rebuilding.")
        indexing.refresh_hints(tx, memory)
        return memory

    begin = partial(memories.require, memory_id=memory_id)
    write_text(ctx, content, document.text.options, before=document, begin=begin, finish=finish)


class _ChunkEmbedder:
    """Gives each chunk the vector that it had in the previous text, or a new one if few chunks are new."""

    def __init__(self, ctx: Context, before: Document | None, content: Content, spans: Sequence[Span]) -> None:
        self._ctx, self._content = ctx, content
        self._known: Mapping[str, int] = {}
        if before:
            with ctx.read() as tx:
                self._known = document_texts.embedded_chunks(tx, before.text, ctx.embedder.name)
        new = (span for span in spans if memories.digest(self._searchable(span)) not in self._known)
        sizes = [span.end - span.start for span in islice(new, _MAX_INLINE_CHUNKS + 1)]
        self._embeds = 0 < len(sizes) <= _MAX_INLINE_CHUNKS and sum(sizes) <= _MAX_INLINE_CHARS and ctx.can_embed()
        self.counts = VectorCounts()

    def passages(self, spans: Sequence[Span]) -> list[NewPassage]:
        passages = [indexing.analyse(span, self._content[span.start : span.end]) for span in spans]
        found = {}
        if earlier := {item.digest: self._known[item.digest] for item in passages if item.digest in self._known}:
            with self._ctx.read() as tx:
                kept = index.embeddings(tx, list(earlier.values()), self._ctx.embedder.name)
            found = {digest: kept[passage_id] for digest, passage_id in earlier.items() if passage_id in kept}
        new = [item for item in passages if item.digest not in found]
        self.counts.reused += len(passages) - len(new)
        if self._embeds:
            made = self._ctx.embedder.embed([self._searchable(item.span) for item in new])
            found |= {item.digest: embedding for item, embedding in zip(new, made, strict=True)}
            self.counts.embedded += len(new)
        else:
            self.counts.pending += len(new)
        return [replace(item, embedding=found.get(item.digest)) for item in passages]

    def _searchable(self, span: Span) -> str:
        return indexing.searchable(span, self._content[span.start : span.end])


def _blocks(content: Content) -> Iterator[Block]:
    line = 1
    for start in range(0, len(content), BLOCK_CHARS):
        piece = content[start : start + BLOCK_CHARS]
        yield Block.of(start, line, piece)
        line += piece.count("\n")


def _add(tx: Tx, text: StoredText, blocks: list[Block], passages: list[NewPassage], first_position: int) -> Memory:
    if not document_texts.renew_staged(tx, text):
        raise StoreError("The load was given up, because it stalled or the document was purged. Load it again.")
    memory = replace(memories.require(tx, text.memory_id), revision=text.revision)
    document_texts.add_blocks(tx, text, blocks)
    index.add(tx, memory, passages, first_position)
    return memory


def _publish(tx: Tx, text: StoredText, counts: VectorCounts) -> Memory:
    document_texts.publish(tx, text)
    memory = memories.change(tx, memories.require(tx, text.memory_id), revision=text.revision)
    if counts.pending:
        jobs.add(tx, "embed", memory)
    return memory


def _report_progress(ctx: Context, done: int, total: int) -> None:
    if done < total:
        if ctx.wakeups.stopping.is_set():
            raise StoreError("agent-memory is shutting down, so the document was not loaded. Load it again.")
        if 20 * done // total > 20 * (done - _BATCH_CHARS) // total and total > 10 * _BATCH_CHARS:
            ctx.progress(f"Indexing, {100 * done // total}%")
