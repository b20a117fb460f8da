"""A document's text, in separately compressed blocks.

A new text is staged where no reader sees it, published in one transaction, and deleted once it is replaced.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Row, and_, delete, exists, func, select, update

from agent_memory.errors import StoreError
from agent_memory.records import Memory, Span, now
from agent_memory.store.backend import Tx
from agent_memory.store.queries import index
from agent_memory.store.tables import document_blocks, document_texts, memories, passages, vectors, versions
from agent_memory.text.chunking import ChunkingOptions
from agent_memory.text.outline import Heading

# zlib looks back 32 KiB, so larger blocks compress little better; one of these unpacks in about 0.1 ms.
BLOCK_CHARS = 32_768
_FETCH_BLOCKS = 16
# Far longer than any step of a load, and than a wait for the write lock.
_ABANDONED_AFTER = timedelta(minutes=10)
_SWEEP_BATCH_SIZE = 250


class DamagedTextError(StoreError):
    """A document's blocks cannot be unpacked, or some are missing."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TextStats:
    checksum: str
    # In bytes of UTF-8.
    size: int
    characters: int
    lines: int


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredText:
    id: int
    memory_id: int
    revision: int
    stats: TextStats
    options: ChunkingOptions
    chunks: int


@dataclass(frozen=True, slots=True)
class Block:
    start: int
    first_line: int
    data: bytes

    @classmethod
    def of(cls, start: int, first_line: int, text: str) -> "Block":
        return cls(start, first_line, zlib.compress(text.encode()))


def text_of_row(row: Row[Any]) -> StoredText:
    return StoredText(
        id=row.id,
        memory_id=row.memory_id,
        revision=row.revision,
        stats=TextStats(**{field.name: getattr(row, field.name) for field in fields(TextStats)}),
        options=ChunkingOptions(**{field.name: getattr(row, field.name) for field in fields(ChunkingOptions)}),
        chunks=row.chunks,
    )


def id_of(tx: Tx, memory_id: int, revision: int) -> int | None:
    own = (document_texts.c.memory_id == memory_id, document_texts.c.revision == revision)
    return tx.execute(select(document_texts.c.id).where(*own)).scalar()


def outline(tx: Tx, text: StoredText) -> list[Heading]:
    packed = tx.execute(select(document_texts.c.outline).where(document_texts.c.id == text.id)).scalar_one()
    return [Heading(*entry) for entry in json.loads(_decompress(packed))]


def full_text(tx: Tx, text: StoredText) -> str:
    found = "".join(parts(tx, text))
    if len(found) != text.stats.characters:
        raise _damaged()
    return found


def first_block(tx: Tx, text: StoredText) -> str:
    return next(slices(tx, text.id, [Span(0, min(text.stats.characters, BLOCK_CHARS))]))


def parts(tx: Tx, text: StoredText) -> Iterator[str]:
    return (piece for _, piece in _read_blocks(tx, text.id, 0))


def slices(tx: Tx, text_id: int, spans: Iterable[Span]) -> Iterator[str]:
    """The text of each span. Spans that come in order unpack each block once."""
    start, buffer = 0, ""
    for span in spans:
        if not start <= span.start <= span.end <= start + len(buffer):
            first = _last_block_start(tx, text_id, document_blocks.c.start_char <= span.start)
            found = list(_read_blocks(tx, text_id, first, document_blocks.c.start_char < span.end))
            start, buffer = first, "".join(piece for _, piece in found)
            if start + len(buffer) < span.end:
                raise _damaged()
        yield buffer[span.start - start : span.end - start]


def lines_from(tx: Tx, text: StoredText, first: int) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole lines from line `first` to the end, each run with the number of its first line."""
    start = _last_block_start(tx, text.id, document_blocks.c.first_line < first)
    number = 0
    unfinished: list[str] = []
    for first_line, piece in _read_blocks(tx, text.id, start):
        number = number or first_line
        *lines, rest = piece.split("\n")
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            if number + len(lines) > first:
                yield max(number, first), lines[max(0, first - number) :]
            number += len(lines)
        unfinished.append(rest)
    if last := "".join(unfinished):
        yield number, [last]
    if number + bool(last) <= text.stats.lines:
        raise _damaged()


def chunk_span(tx: Tx, text: StoredText, position: int) -> Span | None:
    found = index.matching(tx, *_passages_of(text), passages.c.position == position)
    return found[0].span if found else None


def chunk_digests(tx: Tx, text: StoredText) -> list[tuple[Span, str]]:
    """In order."""
    column = passages.c
    statement = select(column.start_char, column.end_char, column.heading, column.digest).where(*_passages_of(text))
    rows = tx.execute(statement.order_by(column.position))
    return [(Span(row.start_char, row.end_char, heading=row.heading), row.digest) for row in rows]


def embedded_chunks(tx: Tx, text: StoredText, model: str) -> dict[str, int]:
    """The passages that have a vector of this model, by their digest."""
    statement = select(passages.c.digest, passages.c.id).join(vectors).where(vectors.c.model == model)
    return {row.digest: row.id for row in tx.execute(statement.where(*_passages_of(text)))}


def count_unembedded(tx: Tx, text: StoredText, model: str) -> int:
    # Looked up for each chunk. In a join, a planner that takes the model for rare reads all its vectors for each.
    embedded_by = select(vectors.c.model).where(vectors.c.passage_id == passages.c.id).scalar_subquery()
    statement = (
        select(func.count()).select_from(passages).where(*_passages_of(text), embedded_by.is_distinct_from(model))
    )
    return int(tx.execute(statement).scalar_one())


def stage(
    tx: Tx, memory: Memory, stats: TextStats, options: ChunkingOptions, chunks: int, outline: Sequence[Heading]
) -> StoredText:
    """Create a text under a revision that readers do not see yet."""
    own = document_texts.c.memory_id == memory.id
    revision = (
        max(memory.revision, tx.execute(select(func.max(document_texts.c.revision)).where(own)).scalar() or 0) + 1
    )
    values = asdict(stats) | asdict(options) | {"memory_id": memory.id, "revision": revision, "chunks": chunks}
    values |= {"sweep_at": now() + _ABANDONED_AFTER, "outline": _compress_outline(outline)}
    text_id = tx.execute(document_texts.insert().returning(document_texts.c.id), values).scalar_one()
    return StoredText(id=text_id, memory_id=memory.id, revision=revision, stats=stats, options=options, chunks=chunks)


def renew_staged(tx: Tx, text: StoredText) -> bool:
    """Extend a staged text's lease. False if it has expired meanwhile, or its document was purged."""
    alive = update(document_texts).where(document_texts.c.id == text.id, document_texts.c.sweep_at > now())
    return tx.execute(alive.values(sweep_at=now() + _ABANDONED_AFTER)).rowcount == 1


def add_blocks(tx: Tx, text: StoredText, blocks: Sequence[Block]) -> None:
    rows = [
        {"text_id": text.id, "start_char": block.start, "first_line": block.first_line, "data": block.data}
        for block in blocks
    ]
    if rows:
        tx.execute(document_blocks.insert(), rows)


def publish(tx: Tx, text: StoredText) -> None:
    """Make this text the current one, and expire the previous one. The caller moves the memory to its revision."""
    before = and_(document_texts.c.memory_id == text.memory_id, document_texts.c.sweep_at.is_(None))
    tx.execute(update(document_texts).where(before).values(sweep_at=now()))
    tx.execute(update(document_texts).where(document_texts.c.id == text.id).values(sweep_at=None))
    # A change of tags leaves a version behind, which would point at passages that are about to go.
    tx.execute(delete(versions).where(versions.c.memory_id == text.memory_id))


def abandon(tx: Tx, text: StoredText) -> None:
    staged = and_(document_texts.c.id == text.id, document_texts.c.sweep_at.is_not(None))
    tx.execute(update(document_texts).where(staged).values(sweep_at=now()))


def any_to_sweep(tx: Tx, memory_id: int | None = None) -> bool:
    return tx.exists(select(document_texts.c.id).where(*_expired(memory_id)))


def sweep_some(tx: Tx, memory_id: int | None = None) -> None:
    """Delete one batch of a text that was replaced or abandoned."""
    columns = (document_texts.c.id, document_texts.c.memory_id, document_texts.c.revision)
    if (text := tx.execute(select(*columns).where(*_expired(memory_id)).limit(1)).first()) is None:
        return
    own = select(passages.c.id).where(passages.c.memory_id == text.memory_id, passages.c.revision == text.revision)
    if ids := tx.execute(own.limit(_SWEEP_BATCH_SIZE)).scalars().all():
        index.remove(tx, passages.c.id.in_(ids))
    if len(ids) == _SWEEP_BATCH_SIZE:
        return
    tx.execute(delete(document_texts).where(document_texts.c.id == text.id))
    # A first load that never finished leaves no memory behind.
    other_texts = exists().where(document_texts.c.memory_id == text.memory_id)
    tx.execute(delete(memories).where(memories.c.id == text.memory_id, ~other_texts))


def _passages_of(text: StoredText) -> tuple[ColumnElement[bool], ...]:
    return passages.c.memory_id == text.memory_id, passages.c.revision == text.revision


def _last_block_start(tx: Tx, text_id: int, condition: ColumnElement[bool]) -> int:
    statement = select(func.max(document_blocks.c.start_char)).where(document_blocks.c.text_id == text_id, condition)
    return tx.execute(statement).scalar() or 0


def _read_blocks(tx: Tx, text_id: int, start: int, *conditions: ColumnElement[bool]) -> Iterator[tuple[int, str]]:
    """The first line and the text of each block from `start` on."""
    column = document_blocks.c
    statement = select(column.start_char, column.first_line, column.data).where(column.text_id == text_id, *conditions)
    while True:
        page = statement.where(column.start_char >= start).order_by(column.start_char).limit(_FETCH_BLOCKS)
        rows = tx.execute(page).all()
        for row in rows:
            if row.start_char != start:
                raise _damaged()
            piece = _decompress(row.data)
            start += len(piece)
            yield row.first_line, piece
        if len(rows) < _FETCH_BLOCKS:
            return


def _decompress(data: bytes) -> str:
    try:
        return zlib.decompress(data).decode()
    except (zlib.error, UnicodeDecodeError):
        raise _damaged() from None


def _damaged() -> DamagedTextError:
    return DamagedTextError("A document's stored text is damaged. `agent-memory verify` names it; then load it again.")


def _expired(memory_id: int | None) -> list[ColumnElement[bool]]:
    due = [document_texts.c.sweep_at <= now()]
    return due if memory_id is None else [*due, document_texts.c.memory_id == memory_id]


def _compress_outline(headings: Sequence[Heading]) -> bytes:
    return zlib.compress(json.dumps([[item.line, item.depth, item.title] for item in headings]).encode())
