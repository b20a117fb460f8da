"""Making a text findable: its passages, their terms and their vectors."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agent_memory.memory.context import Context
from agent_memory.records import Memory, Passage, Span
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, index, jobs, memories
from agent_memory.store.queries.history import past_text
from agent_memory.store.queries.index import NewPassage
from agent_memory.text.passages import find_features, split_passages
from agent_memory.text.terms import index_terms

Prepared = tuple[NewPassage, ...]


def prepare(ctx: Context, texts: Sequence[str], *, embed: bool = True) -> list[Prepared]:
    """The slow part, done before any transaction. Without an embedder the vectors are left for later."""
    prepared = [passages_of(text) for text in texts]
    if not (embed and texts and ctx.can_embed()):
        return prepared
    pieces = [text[one.span.start : one.span.end] for text, own in zip(texts, prepared, strict=True) for one in own]
    embeddings = iter(ctx.embedder.embed(pieces))
    return [tuple(replace(passage, embedding=next(embeddings)) for passage in own) for own in prepared]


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
    return f"{span.heading}\n{piece}" if span.heading else piece


def attach(tx: Tx, memory: Memory, prepared: Sequence[NewPassage]) -> None:
    """Index the memory's present revision."""
    attach_many(tx, [(memory, prepared)])


def attach_many(tx: Tx, batch: Sequence[tuple[Memory, Sequence[NewPassage]]]) -> None:
    index.add_many(tx, [index.Entry(memory, prepared, hint_terms(memory)) for memory, prepared in batch])
    for memory, prepared in batch:
        if any(passage.embedding is None for passage in prepared):
            jobs.add(tx, "embed", memory)


def refresh_hints(tx: Tx, memory: Memory) -> None:
    """After a change of tags, summary, entities or topics."""
    index.set_hints(tx, memory, hint_terms(memory))


def hint_terms(memory: Memory) -> list[str]:
    name = memory.text.partition(": ")[2] if memory.role == "document" else ""
    labels = " ".join((name, *memory.tags, *memory.entities, *memory.topics, memory.summary or ""))
    return list(dict.fromkeys(index_terms(labels)))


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
