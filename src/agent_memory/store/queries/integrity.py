"""The queries behind `verify` and `doctor`."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import Column, ColumnElement, Executable, delete, exists, func, select, update

from agent_memory.errors import StoreError
from agent_memory.records import Memory, Passage, Span, Version, now
from agent_memory.store.backend import Tx
from agent_memory.store.queries import history, index, meta
from agent_memory.store.queries.memories import by_ids, delete_rows, insert
from agent_memory.store.tables import (
    ALL_PASSAGES,
    file_names,
    memories,
    mentions,
    metadata,
    passages,
    tags,
    vectors,
    vocabulary,
)

if TYPE_CHECKING:
    from agent_memory.store.store import Store

_MARKER_KEY = "probe:{}"
# No caller ever sees such an id, and it does not advance the id counter.
_PROBE_ID = -1


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredMemory:
    """A memory and everything derived from it, except a document's passages, which are too many."""

    memory: Memory
    digest: str
    versions: list[Version]
    passages: list[Passage]
    # The digest of each passage's text, by its id.
    passage_digests: dict[int, str]
    tags: set[str]
    file_names: set[str]
    mentions: set[str]


class _RollbackError(Exception):
    """Rolls the probe's transaction back."""


def is_empty(tx: Tx) -> bool:
    return not tx.exists(select(memories.c.id))


def ids_after(tx: Tx, last: int, limit: int) -> list[int]:
    statement = select(memories.c.id).where(memories.c.id > last).order_by(memories.c.id).limit(limit)
    return list(tx.execute(statement).scalars())


def stored_memories(tx: Tx, ids: Collection[int]) -> list[StoredMemory]:
    found = by_ids(tx, ids)
    digests = _mapping(tx, select(memories.c.id, memories.c.digest).where(memories.c.id.in_(ids)))
    past: defaultdict[int, list[Version]] = defaultdict(list)
    for version in history.versions_of(tx, ids):
        past[version.memory_id].append(version)
    own: defaultdict[int, list[Passage]] = defaultdict(list)
    note_ids = [memory.id for memory in found.values() if memory.role != "document"]
    for passage in index.matching(tx, passages.c.memory_id.in_(note_ids)):
        own[passage.memory_id].append(passage)
    text_digests = _mapping(tx, select(passages.c.id, passages.c.digest).where(passages.c.memory_id.in_(note_ids)))
    named = _by_memory(tx, file_names.c.name, ids)
    tagged, mentioned = _by_memory(tx, tags.c.tag, ids), _by_memory(tx, mentions.c.entity, ids)
    return [
        StoredMemory(
            memory=memory,
            digest=digests[id_],
            versions=past[id_],
            passages=own[id_],
            passage_digests={passage.id: text_digests[passage.id] for passage in own[id_]},
            tags=tagged[id_],
            file_names=named[id_],
            mentions=mentioned[id_],
        )
        for id_, memory in sorted(found.items())
    ]


def count_dangling(tx: Tx) -> dict[str, int]:
    """Rows that refer to a row that is gone, by column. A tool that leaves foreign keys unchecked makes them."""
    counts = {
        str(column): tx.execute(select(func.count()).select_from(column.table).where(is_dangling)).scalar_one()
        for column, is_dangling in _references()
    }
    return {name: count for name, count in counts.items() if count}


def remove_dangling(tx: Tx) -> None:
    """Apply the ON DELETE action that was skipped."""
    for column, is_dangling in _references():
        removal = update(column.table).values({column: None}) if column.nullable else delete(column.table)
        tx.execute(removal.where(is_dangling))


def vocabulary_agrees(tx: Tx) -> bool:
    return {tuple(row) for row in tx.execute(select(vocabulary))} == set(_count_terms(tx))


def rewrite_vocabulary(tx: Tx) -> None:
    rows = [dict(zip(vocabulary.c.keys(), row, strict=True)) for row in _count_terms(tx)]
    tx.execute(delete(vocabulary))
    if rows:
        tx.execute(vocabulary.insert(), rows)


def with_broken_vectors(tx: Tx) -> list[int]:
    """Memories with a truncated vector, or with a missing one and no job to make it."""
    malformed = select(passages.c.memory_id).join(vectors).where(_is_malformed(tx))
    return sorted({*tx.execute(malformed).scalars(), *index.unembedded_without_job(tx)})


def remove_broken_vectors(tx: Tx) -> None:
    tx.execute(delete(vectors).where(_is_malformed(tx)))


@contextmanager
def temporary_marker(store: "Store") -> Iterator[str]:
    """Commit a random marker for the duration. A server that sees it uses this very store, and not a copy."""
    marker = secrets.token_hex(16)
    with store.write() as tx:
        meta.put(tx, _MARKER_KEY.format(marker), "")
    try:
        with store.read() as tx:
            if not has_marker(tx, marker):
                raise StoreError(f"{store.backend.location} lost a write at once. Move the store to another disk.")
        yield marker
    finally:
        with store.write() as tx:
            meta.remove(tx, _MARKER_KEY.format(marker))


def has_marker(tx: Tx, marker: str) -> bool:
    return marker.isascii() and marker.isalnum() and meta.get(tx, _MARKER_KEY.format(marker)) is not None


def check_round_trip(store: "Store") -> None:
    """Store, find and delete a memory, in a transaction that nobody else ever sees."""
    word, moment = f"trial{secrets.token_hex(8)}", now()
    probe = Memory(id=_PROBE_ID, text=word, occurred_at=moment, created_at=moment, updated_at=moment)
    with suppress(_RollbackError), store.write() as tx:
        passage_ids = index.add(tx, insert(tx, probe), [index.NewPassage(Span(0, len(word)), "", (word,), None)])
        found = tx.backend.match_words(tx.connection, [word], memories.c.id == _PROBE_ID, 1)
        if list(found) != passage_ids or by_ids(tx, [_PROBE_ID]) != {_PROBE_ID: probe}:
            raise StoreError("A memory that was just stored cannot be found. Run `agent-memory verify --repair`.")
        delete_rows(tx, [_PROBE_ID])
        raise _RollbackError


def _is_malformed(tx: Tx) -> ColumnElement[bool]:
    """A model's sentence vectors all have one length."""
    length = func.length(vectors.c.sentence)
    commonest_last = select(vectors.c.model, length).group_by(vectors.c.model, length).order_by(func.count())
    condition = (length == 0) | (func.length(vectors.c.tokens) == 0)
    for model, usual in _mapping(tx, commonest_last).items():
        condition |= (vectors.c.model == model) & (length != usual)
    return condition


def _mapping(tx: Tx, pairs: Executable) -> dict[Any, Any]:
    return {row[0]: row[1] for row in tx.execute(pairs)}


def _by_memory(tx: Tx, column: Column[str], ids: Collection[int]) -> defaultdict[int, set[str]]:
    owner = column.table.c.memory_id
    grouped = defaultdict(set)
    for row in tx.execute(select(owner, column).where(owner.in_(ids))):
        grouped[row[0]].add(row[1])
    return grouped


def _references() -> Iterator[tuple[Column[int], ColumnElement[bool]]]:
    for table in metadata.sorted_tables:
        for key in sorted(table.foreign_keys, key=lambda key: key.parent.name):
            target = key.column.table.alias().c[key.column.name]
            yield key.parent, key.parent.is_not(None) & ~exists().where(target == key.parent)


def _count_terms(tx: Tx) -> list[tuple[str, int, int]]:
    """The rows that the vocabulary should have."""
    counts, activity = Counter[str](), Counter[str]()
    for role, terms in tx.execute(select(memories.c.role, passages.c.terms).select_from(passages.outerjoin(memories))):
        counts.update(own := {ALL_PASSAGES, *terms.split()})
        activity.update(own if role == "activity" else ())
    return [(term, counts[term], activity[term]) for term in sorted(counts)]
