"""Passages, their vectors, the vocabulary, and the backlog of passages to embed."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, or_, select, text, update

from agent_memory.records import Embedding, Memory, Passage, Role, Span
from agent_memory.store.backend import Tx, batched
from agent_memory.store.filters import ID_LIST, list_parameter
from agent_memory.store.tables import ALL_PASSAGES, jobs, memories, passages, vectors, vocabulary
from agent_memory.text.passages import Features

_READ = (
    "id",
    "memory_id",
    "revision",
    "position",
    "terms",
    "hints",
    "start_char",
    "end_char",
    "first_line",
    "last_line",
    "heading",
)
_SELECT = select(*(passages.c[name] for name in _READ)).order_by(passages.c.id)
_BY_IDS = _SELECT.where(passages.c.id.in_(ID_LIST))
_INSERT = passages.insert().returning(passages.c.id)
_INSERT_VECTORS = vectors.insert()
# As text, which both back ends take, because SQLAlchemy compiles its own upserts anew for each call.
_ADD_TO_COUNTS = text(
    "INSERT INTO vocabulary (term, passages, activity) "
    "SELECT key, CAST(CAST(value AS TEXT) AS BIGINT) * :all, CAST(CAST(value AS TEXT) AS BIGINT) * :activity "
    "FROM json_each(:counts) WHERE true ON CONFLICT (term) DO UPDATE "
    "SET passages = vocabulary.passages + excluded.passages, activity = vocabulary.activity + excluded.activity"
)
_IS_EMBED_JOB = jobs.c.kind == "embed"
# MIN and MAX read only the ends of the index of models, where `!=` would scan all of it.
_BACKLOG = select(
    select(func.min(vectors.c.model)).scalar_subquery(),
    select(func.max(vectors.c.model)).scalar_subquery(),
    exists().where(_IS_EMBED_JOB),
)
# Only a document's current text is searched. Any other is being written or deleted.
_IS_SEARCHED = or_(memories.c.role != "document", passages.c.revision == memories.c.revision)
_HAS_NO_VECTOR = ~exists().where(vectors.c.passage_id == passages.c.id)
_UNEMBEDDED = (
    _SELECT.join(memories)
    .where(passages.c.memory_id == bindparam("memory"), _IS_SEARCHED, _HAS_NO_VECTOR)
    .order_by(None)
    .limit(bindparam("limit"))
)


@dataclass(frozen=True, slots=True)
class NewPassage:
    span: Span
    digest: str
    terms: tuple[str, ...]
    # Or what waits for it.
    embedding: Embedding | Callable[[], Embedding] | None
    features: Features = field(default_factory=Features)


@dataclass(frozen=True, slots=True)
class Entry:
    """Passages of a memory's present revision. The hints go with the first."""

    memory: Memory
    passages: Sequence[NewPassage]
    hints: Sequence[str] = ()
    first_position: int = 0


def add(tx: Tx, memory: Memory, new: Sequence[NewPassage], first_position: int = 0) -> list[int]:
    return add_many(tx, [Entry(memory, new, first_position=first_position)])


def add_many(tx: Tx, entries: Sequence[Entry], meanwhile: Callable[[], None] = lambda: None) -> list[int]:
    """Returns the passages' ids, in order. `meanwhile` runs once their words are in, before any vector is awaited."""
    if not (new := [passage for entry in entries for passage in entry.passages]):
        return []
    # Ids rise in the order of the rows, though RETURNING may list them in any.
    ids = sorted(id_ for (id_,) in tx.run(_INSERT, *(row for entry in entries for row in _rows(entry))))
    _count(tx, [(entry.memory.role, passage.terms) for entry in entries for passage in entry.passages], 1)
    meanwhile()
    embedded = ((id_, passage.embedding) for id_, passage in zip(ids, new, strict=True) if passage.embedding)
    _insert_vectors(tx, {id_: one() if callable(one) else one for id_, one in embedded})
    return ids


def remove(tx: Tx, *conditions: ColumnElement[bool]) -> None:
    """Passages must go through here, and not by cascade, or their words would stay in the vocabulary."""
    gone = select(memories.c.role, passages.c.terms).select_from(passages.join(memories)).where(*conditions)
    _count(tx, [(role, terms.split()) for role, terms in tx.execute(gone)], -1)
    tx.execute(delete(passages).where(*conditions))


def change_role(tx: Tx, before: Memory, after: Memory) -> None:
    if step := (after.role == "activity") - (before.role == "activity"):
        own = matching(tx, passages.c.memory_id == after.id)
        _add_to_counts(tx, [passage.terms for passage in own], 0, step)


def remove_memory(tx: Tx, memory_id: int) -> None:
    remove(tx, passages.c.memory_id == memory_id)


def remove_passages(tx: Tx, ids: Collection[int]) -> None:
    remove(tx, passages.c.id.in_(list(ids)))


def remove_cues(tx: Tx, memory: Memory) -> None:
    remove(tx, passages.c.memory_id == memory.id, passages.c.revision == memory.revision, passages.c.position < 0)


def replace_vectors(tx: Tx, embeddings: Mapping[int, Embedding]) -> None:
    """By passage id. Passages that have gone in the meantime are left out."""
    existing = tx.execute(select(passages.c.id).where(passages.c.id.in_(list(embeddings)))).scalars().all()
    tx.execute(delete(vectors).where(vectors.c.passage_id.in_(existing)))
    _insert_vectors(tx, {passage_id: embeddings[passage_id] for passage_id in sorted(existing)})


def set_hints(tx: Tx, memory: Memory, hints: Sequence[str]) -> None:
    tx.execute(update(passages).where(*_first_of(memory)).values(hints=" ".join(hints)))


def first_passage(tx: Tx, memory: Memory) -> Passage | None:
    return next(iter(matching(tx, *_first_of(memory))), None)


def matching(tx: Tx, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Passage]:
    return list(map(_passage, tx.execute(_SELECT.where(*conditions).limit(limit))))


def by_ids(tx: Tx, ids: Collection[int]) -> list[Passage]:
    return list(map(_passage, tx.run(_BY_IDS, list_parameter(ids))))


def embeddings(tx: Tx, passage_ids: Collection[int], model: str) -> dict[int, Embedding]:
    # With the model in the statement, SQLite walks all of that model's vectors.
    rows = tx.execute(select(vectors).where(vectors.c.passage_id.in_(passage_ids)))
    return {row.passage_id: Embedding(model, row.sentence, row.tokens) for row in rows if row.model == model}


def embedding_backlog(tx: Tx, model: str) -> tuple[bool, bool]:
    """Whether any vectors are another model's, and whether any memory is queued. Cheap enough for each search."""
    [(first, last, queued)] = tx.run(_BACKLOG)
    return bool({first, last} - {None, model}), bool(queued)


def count_unembedded(tx: Tx, model: str) -> int:
    missing = select(func.count()).select_from(passages.join(memories)).where(_IS_SEARCHED, _HAS_NO_VECTOR)
    other_model = select(func.count()).where(_is_other_model(model))
    return sum(tx.execute(part).scalar_one() for part in (missing, other_model))


def of_another_model(tx: Tx, model: str, limit: int) -> list[Passage]:
    ids = tx.execute(select(vectors.c.passage_id).where(_is_other_model(model)).limit(limit)).scalars().all()
    return by_ids(tx, ids)


def embed_jobs(tx: Tx, limit: int) -> dict[int, int]:
    """The memory id of each embed job, by job id. Newest first, so that a note does not wait for a large document."""
    statement = select(jobs.c.id, jobs.c.memory_id).where(_IS_EMBED_JOB).order_by(jobs.c.due_at.desc()).limit(limit)
    return {row.id: row.memory_id for row in tx.execute(statement)}


def unembedded_of(tx: Tx, memory_id: int, limit: int) -> list[Passage]:
    return list(map(_passage, tx.run(_UNEMBEDDED, {"memory": memory_id, "limit": limit})))


def unembedded_without_job(tx: Tx) -> list[int]:
    """Memories with a passage that has no vectors, and no job to make them."""
    waiting = select(jobs.c.memory_id).where(_IS_EMBED_JOB)
    statement = select(memories.c.id).join(passages).where(_IS_SEARCHED, _HAS_NO_VECTOR, memories.c.id.not_in(waiting))
    return list(tx.execute(statement.distinct()).scalars())


def finish_embed_jobs(tx: Tx, job_ids: Sequence[int]) -> None:
    """A memory that was queued again in the meantime has a job with a new id, which stays."""
    tx.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))


def invalidate_vectors(tx: Tx) -> None:
    """Mark every vector as another model's, so that all are embedded again."""
    tx.execute(update(vectors).values(model=""))


def _first_of(memory: Memory) -> tuple[ColumnElement[bool], ...]:
    return passages.c.memory_id == memory.id, passages.c.revision == memory.revision, passages.c.position == 0


def _passage(row: Sequence[Any]) -> Passage:
    id_, memory_id, revision, position, terms, hints, *span = row
    words = {"terms": tuple(terms.split()), "hints": tuple(hints.split())}
    return Passage(id=id_, memory_id=memory_id, revision=revision, position=position, span=Span(*span), **words)


def _rows(entry: Entry) -> Iterator[dict[str, Any]]:
    for position, passage in enumerate(entry.passages, entry.first_position):
        yield {
            "memory_id": entry.memory.id,
            "revision": entry.memory.revision,
            "position": position,
            "start_char": passage.span.start,
            "end_char": passage.span.end,
            "first_line": passage.span.first_line,
            "last_line": passage.span.last_line,
            "heading": passage.span.heading,
            "digest": passage.digest,
            "subject": passage.features.subject,
            "asks": passage.features.asks,
            "dated": passage.features.dated,
            "terms": " ".join(passage.terms),
            "hints": "" if position else " ".join(entry.hints),
        }


def _insert_vectors(tx: Tx, embeddings: Mapping[int, Embedding]) -> None:
    if not embeddings:
        return
    rows = [
        {"passage_id": passage_id, "model": item.model, "sentence": item.sentence, "tokens": item.tokens}
        for passage_id, item in embeddings.items()
    ]
    tx.run(_INSERT_VECTORS, *rows)
    tx.backend.vectors_added(tx.connection, embeddings)


def _count(tx: Tx, of_passages: Sequence[tuple[Role, Iterable[str]]], step: int) -> None:
    _add_to_counts(tx, [terms for role, terms in of_passages if role != "activity"], step, 0)
    _add_to_counts(tx, [terms for role, terms in of_passages if role == "activity"], step, step)


def _add_to_counts(tx: Tx, of_passages: Iterable[Iterable[str]], step: int, activity_step: int) -> None:
    counts = Counter(term for terms in of_passages for term in {ALL_PASSAGES, *terms})
    if not counts:
        return
    in_order = json.dumps(counts, ensure_ascii=False, sort_keys=True)
    tx.run(_ADD_TO_COUNTS, {"counts": in_order, "all": step, "activity": activity_step})
    if step < 0:
        for terms in batched(counts):
            tx.execute(delete(vocabulary).where(vocabulary.c.term.in_(terms), vocabulary.c.passages <= 0))


def _is_other_model(model: str) -> ColumnElement[bool]:
    return or_(vectors.c.model < model, vectors.c.model > model)
