"""Indexing a text for search: splitting it into passages, and giving each its terms and vectors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from agent_memory.embedding.embedder import Baseline
from agent_memory.memory.context import Context
from agent_memory.records import Embedding, Memory, Passage, Span
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, index, jobs, memories
from agent_memory.store.queries.history import past_text
from agent_memory.store.queries.index import NewPassage
from agent_memory.text.passages import find_features, split_passages
from agent_memory.text.paths import find_paths
from agent_memory.text.terms import index_terms

Prepared = tuple[NewPassage, ...]


class Wording(NamedTuple):
    """The text and cues of one memory. The text is empty if only the cues have changed."""

    text: str
    cues: Sequence[str] = ()
    pooled: bool = False


def is_pooled(memory: Memory) -> bool:
    """Pooling token vectors saves space. It lowered recall for saved notes, but not for text that comes in bulk."""
    return memory.role not in ("note", "insight") or memory.trust == "imported"


def prepare(ctx: Context, wordings: Sequence[Wording], *, overlap: bool = False) -> list[Prepared]:
    """Split and embed. This is slow, so call it before the transaction. Without an embedder, a job adds the vectors.

    With `overlap`, the first passage is embedded on another thread, which may go on while the transaction begins.
    """
    prepared = [(*(passages_of(one.text) if one.text else ()), *map(_cue_passage, one.cues)) for one in wordings]
    spans = [(one, passage.span) for one, own in zip(wordings, prepared, strict=True) for passage in own]
    if not (spans and ctx.can_embed()):
        return prepared
    texts = [searchable(span, one.text[span.start : span.end]) for one, span in spans]
    pooled = [one.pooled for one, _ in spans]
    first = [ctx.embedder.embed_soon(texts.pop(0), pooled=pooled.pop(0))] if overlap else []
    embeddings: Iterator[Embedding | Callable[[], Embedding]] = chain(first, ctx.embedder.embed(texts, pooled=pooled))
    return [tuple(replace(passage, embedding=next(embeddings)) for passage in own) for own in prepared]


def baseline_of(ctx: Context) -> Baseline | None:
    return ctx.embedder.baseline if ctx.embedder.ready else None


def wording_of(note: Memory) -> Wording:
    return Wording(note.text, note.recall_when, is_pooled(note))


def passages_of(text: str) -> Prepared:
    """A note's passages, without vectors. The speaker of the first one applies to all."""
    first, *rest = (analyse(span, text[span.start : span.end]) for span in split_passages(text))
    return first, *(
        replace(passage, features=replace(passage.features, subject=first.features.subject)) for passage in rest
    )


def analyse(span: Span, piece: str) -> NewPassage:
    text = searchable(span, piece)
    return NewPassage(span, memories.digest(text), tuple(index_terms(text)), None, find_features(piece))


def searchable(span: Span, piece: str) -> str:
    """What is indexed and embedded: a document's chunk is also found by its headings."""
    return f"{span.heading}\n{piece}" if span.heading and piece else span.heading or piece


def attach(tx: Tx, memory: Memory, prepared: Sequence[NewPassage]) -> None:
    """Index the memory's current revision."""
    attach_many(tx, [(memory, prepared)])


def attach_many(
    tx: Tx, batch: Sequence[tuple[Memory, Sequence[NewPassage]]], meanwhile: Callable[[], None] = lambda: None
) -> None:
    """See `index.add_many`."""
    entries = []
    for memory, prepared in batch:
        of_text = [passage for passage in prepared if passage.span.end]
        entries += [index.Entry(memory, of_text, hint_terms(memory)), _cue_entry(memory, prepared)]
    _add(tx, entries, meanwhile)


def refresh(tx: Tx, before: Memory, after: Memory, prepared: Sequence[NewPassage] = ()) -> None:
    """Update the index after tags, files or cues change. Cues missing from `prepared` are embedded later."""
    if (before.tags, before.files) != (after.tags, after.files):
        refresh_hints(tx, after)
    if before.recall_when != after.recall_when:
        index.remove_cues(tx, after)
        _add(tx, [_cue_entry(after, prepared)])


def refresh_hints(tx: Tx, memory: Memory) -> None:
    """Update the search terms that come from the tags, files, summary, entities and topics."""
    index.set_hints(tx, memory, hint_terms(memory))


def hint_terms(memory: Memory) -> list[str]:
    name = memory.text.partition(": ")[2] if memory.role == "document" else ""
    named = find_paths(memory.text) if memory.files else ()
    files = [path for path in memory.files if path not in named]
    labels = " ".join((name, *memory.tags, *memory.entities, *memory.topics, memory.summary or "", *files))
    return list(dict.fromkeys(index_terms(labels)))


def _cue_passage(cue: str) -> NewPassage:
    return analyse(Span(0, 0, heading=cue), "")


def _cue_entry(memory: Memory, prepared: Sequence[NewPassage]) -> index.Entry:
    embedded = {passage.span.heading: passage for passage in prepared}
    cues = [embedded.get(cue) or _cue_passage(cue) for cue in memory.recall_when]
    return index.Entry(memory, cues, first_position=-len(cues))


def _add(tx: Tx, entries: Sequence[index.Entry], meanwhile: Callable[[], None] = lambda: None) -> None:
    index.add_many(tx, entries, meanwhile)
    jobs.add_embeddings(tx, [one.memory for one in entries if any(own.embedding is None for own in one.passages)])


def texts_of(tx: Tx, passage_ids: Sequence[int]) -> dict[int, str]:
    passages = index.by_ids(tx, passage_ids)
    return passage_texts(tx, passages, memories.by_ids(tx, {passage.memory_id for passage in passages}))


def passage_texts(tx: Tx, passages: Iterable[Passage], owners: Mapping[int, Memory]) -> dict[int, str]:
    """By passage id. A passage whose memory is not given, or whose revision's text is gone, is left out."""
    groups: defaultdict[tuple[int, int], list[Passage]] = defaultdict(list)
    for passage in sorted(passages, key=lambda passage: passage.span.start):
        if passage.memory_id in owners:
            groups[passage.memory_id, passage.revision].append(passage)
    texts: dict[int, str] = {}
    for (memory_id, revision), group in groups.items():
        memory = owners[memory_id]
        if memory.role == "document":
            if (text_id := document_texts.id_of(tx, memory_id, revision)) is not None:
                pieces = document_texts.slices(tx, text_id, (passage.span for passage in group))
                texts.update(zip((passage.id for passage in group), pieces, strict=True))
        elif (text := memory.text if revision == memory.revision else past_text(tx, memory_id, revision)) is not None:
            texts.update((passage.id, text[passage.span.start : passage.span.end]) for passage in group)
    return texts
