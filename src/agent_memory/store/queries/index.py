"""Passages, their vectors and the vocabulary."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, delete, select, text, update

from agent_memory.records import Embedding, Memory, Passage, Span
from agent_memory.store.backend import Tx
from agent_memory.store.tables import passages, vectors, vocabulary
from agent_memory.text.features import Features

ALL_PASSAGES = ""
_TERMS_AT_ONCE = 5000
_SELECT = select(passages).order_by(passages.c.id)
_BY_IDS = _SELECT.where(passages.c.id.in_(bindparam("ids", expanding=True)))
_INSERT = passages.insert().returning(passages.c.id)
_INSERT_VECTORS = vectors.insert()
# As text, which both back ends take, because SQLAlchemy compiles its own upserts anew for each call.
_COUNT = text(
    "INSERT INTO vocabulary (term, passages) "
    "SELECT key, CAST(CAST(value AS TEXT) AS BIGINT) FROM json_each(:changes) WHERE true "
    "ON CONFLICT (term) DO UPDATE SET passages = vocabulary.passages + excluded.passages"
)


@dataclass(frozen=True, slots=True)
class NewPassage:
    span: Span
    digest: str
    terms: tuple[str, ...]
    embedding: Embedding | None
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


def add_many(tx: Tx, entries: Sequence[Entry]) -> list[int]:
    """One statement for each table. Returns the passages' ids, in order."""
    if not (new := [passage for entry in entries for passage in entry.passages]):
        return []
    # Ids rise in the order of the rows, though RETURNING may list them in any.
    ids = sorted(tx.execute(_INSERT, [row for entry in entries for row in _rows(entry)]).scalars())
    _count_terms(tx, (passage.terms for passage in new), 1)
    _insert_vectors(tx, {id_: passage.embedding for id_, passage in zip(ids, new, strict=True) if passage.embedding})
    return ids


def remove(tx: Tx, *conditions: ColumnElement[bool]) -> None:
    """Passages must go through here, and not by cascade, or their words would stay in the vocabulary."""
    gone = tx.execute(delete(passages).where(*conditions).returning(passages.c.terms)).scalars()
    _count_terms(tx, (terms.split() for terms in gone), -1)


def remove_memory(tx: Tx, memory_id: int) -> None:
    remove(tx, passages.c.memory_id == memory_id)


def remove_passages(tx: Tx, ids: Collection[int]) -> None:
    remove(tx, passages.c.id.in_(list(ids)))


def replace_vectors(tx: Tx, embeddings: Mapping[int, Embedding]) -> None:
    """By passage id. Passages that have gone in the meantime are left out."""
    left = tx.execute(select(passages.c.id).where(passages.c.id.in_(list(embeddings)))).scalars().all()
    tx.execute(delete(vectors).where(vectors.c.passage_id.in_(left)))
    _insert_vectors(tx, {passage_id: embeddings[passage_id] for passage_id in sorted(left)})


def set_hints(tx: Tx, memory: Memory, hints: Sequence[str]) -> None:
    first = (passages.c.memory_id == memory.id, passages.c.revision == memory.revision, passages.c.position == 0)
    tx.execute(update(passages).where(*first).values(hints=" ".join(hints)))


def matching(tx: Tx, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Passage]:
    return list(map(_passage, tx.execute(_SELECT.where(*conditions).limit(limit))))


def by_ids(tx: Tx, ids: Collection[int]) -> list[Passage]:
    return list(map(_passage, tx.execute(_BY_IDS, {"ids": list(ids)})))


def embeddings(tx: Tx, passage_ids: Collection[int], model: str) -> dict[int, Embedding]:
    # With the model in the statement, SQLite walks all of that model's vectors.
    rows = tx.execute(select(vectors).where(vectors.c.passage_id.in_(passage_ids)))
    return {row.passage_id: Embedding(model, row.sentence, row.tokens) for row in rows if row.model == model}


def _passage(row: Row[*tuple[Any, ...]]) -> Passage:
    return Passage(
        id=row.id,
        memory_id=row.memory_id,
        revision=row.revision,
        position=row.position,
        span=Span(row.start_char, row.end_char, row.first_line, row.last_line, row.heading),
        terms=tuple(row.terms.split()),
        hints=tuple(row.hints.split()),
    )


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
    tx.execute(_INSERT_VECTORS, rows)
    tx.backend.vectors_added(tx.connection, embeddings)


def _count_terms(tx: Tx, of_passages: Iterable[Iterable[str]], step: int) -> None:
    counts = Counter(term for terms in of_passages for term in {ALL_PASSAGES, *terms})
    if not counts:
        return
    changes = {term: counts[term] * step for term in sorted(counts)}
    tx.execute(_COUNT, {"changes": json.dumps(changes, ensure_ascii=False)})
    if step < 0:
        terms = list(counts)
        for start in range(0, len(terms), _TERMS_AT_ONCE):
            named = vocabulary.c.term.in_(terms[start : start + _TERMS_AT_ONCE])
            tx.execute(delete(vocabulary).where(named, vocabulary.c.passages <= 0))
