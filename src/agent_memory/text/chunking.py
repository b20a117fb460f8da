"""Splitting a document into the chunks that are searched, each with its lines and headings."""

import re
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple

from agent_memory.errors import InvalidInputError
from agent_memory.records import Span
from agent_memory.text.outline import Heading, Mark, Method, Structure, Syntax, structure_of
from agent_memory.text.safe_regex import SafeRegex

# About 170 tokens, the size of the longest note that is searched whole.
CHUNK_BYTES = 600
# Boundaries: a piece ends where one of these matches ends.
_BLANK_LINE = re.compile(r"\n[ \t\n]*\n")
# An indented line, as in a stack trace, continues the one above.
_RECORD = re.compile(r"\n(?=\S)")
_LINE = re.compile(r"\n")
_SENTENCE = re.compile(r"[.!?][\"'’”)\]]?+(?:[ \t]*+\n|[ \t]++)|[。！？]|\n(?=[ \t]{0,16}(?:[-*+|>]|\d+\.))")
_WORD = re.compile(r"\s++|[,;，、>]")
# A code fence stays whole up to this many times the chunk size. A longer one would fill a reply.
FENCE_CHUNKS = 4
# Four times what the largest document gives at the default size.
_MAX_CHUNKS = 500_000
# A paragraph stays whole up to the chunk size, but short ones are combined only up to this fraction of it: each extra
# topic in a chunk blurs its vector. `python -m benchmarks documents` shows the effect.
_PROSE_FILL = 0.6
_PROSE_SYNTAXES = ("markdown", "pages", "plain")
_LINES = (_RECORD, _LINE, _SENTENCE, _WORD)
_PROSE = (_BLANK_LINE, _SENTENCE, _LINE, _WORD)
_CODE = (_BLANK_LINE, *_LINES)
_VISIBLE = re.compile(r"\S")
_Range = tuple[int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class ChunkingOptions:
    syntax: Syntax
    chunking: Method
    chunk_size: int = CHUNK_BYTES
    # With "regex": a chunk starts at each match.
    pattern: str | None = None


class _Piece(NamedTuple):
    start: int
    end: int
    # In bytes.
    size: int


@dataclass(frozen=True, slots=True)
class Chunks:
    # In order. Together they cover every character except white space.
    spans: list[Span]
    outline: list[Heading]


def split_text(text: str, options: ChunkingOptions) -> Chunks:
    structure = structure_of(text, options.syntax)
    spans = _bounded(_to_spans(text, _ranges(text, options, structure), structure.marks))
    return Chunks(spans, list(_outline(text, structure.marks)))


def split_parts(parts: Sequence[str], options: ChunkingOptions) -> Chunks:
    """Split a text that is given in parts of whole lines. A log is split part by part, which takes less memory."""
    if (options.syntax, options.chunking) != ("plain", "lines"):
        return split_text("".join(parts), options)
    return Chunks(_bounded(_spans_of_parts(parts, options)), [])


def _byte_size(text: str, start: int, end: int) -> int:
    return end - start if text.isascii() else len(text[start:end].encode(errors="replace"))


def _split(text: str, start: int, end: int, limit: int, boundaries: Sequence[re.Pattern[str]]) -> Iterator[_Piece]:
    """Pieces that cover the range, each split at the first kind of boundary that makes it fit."""
    if end - start <= limit and (size := _byte_size(text, start, end)) <= limit:
        if size:
            yield _Piece(start, end, size)
    elif boundaries:
        for match in boundaries[0].finditer(text, start, end):
            yield from _split(text, start, match.end(), limit, boundaries[1:])
            start = match.end()
        yield from _split(text, start, end, limit, boundaries[1:])
    else:
        while start < end:
            stop = start + _chars_that_fit(text, start, end, limit)
            yield _Piece(start, stop, _byte_size(text, start, stop))
            start = stop


def _chars_that_fit(text: str, start: int, end: int, limit: int) -> int:
    """How many characters from `start` fit in `limit` bytes."""
    room = text[start : min(end, start + limit)].encode(errors="replace")[:limit]
    return max(1, len(room.decode(errors="ignore")))


def _pack(text: str, parts: Iterable[_Piece], limit: int) -> Iterator[_Range]:
    """Combine pieces into ranges within the limit. A larger piece is a range by itself.

    The cuts are content-defined, so after an edit they return to their old positions, and the chunks that follow keep
    their vectors.
    """
    run: list[_Piece] = []
    size = 0
    for part in parts:
        while run and size + part.size > limit:
            count = _best_cut(text, run, limit)
            yield run[0].start, run[count - 1].end
            size -= sum(piece.size for piece in run[:count])
            del run[:count]
        run.append(part)
        size += part.size
    if run:
        yield run[0].start, run[-1].end


def _best_cut(text: str, run: list[_Piece], limit: int) -> int:
    """Of the cuts that leave a chunk at least half full, the one after the piece with the highest hash."""
    best, count, size = -1, len(run), 0
    for index, piece in enumerate(run, 1):
        size += piece.size
        if 2 * size >= limit and (crc := zlib.crc32(text[piece.start : piece.end].encode(errors="replace"))) >= best:
            best, count = crc, index
    return count


def _spans_of_parts(parts: Sequence[str], options: ChunkingOptions) -> Iterator[Span]:
    offset = lines = 0
    for part in parts:
        for span in split_text(part, options).spans:
            first, last = (span.first_line or 1) + lines, (span.last_line or 1) + lines
            yield Span(span.start + offset, span.end + offset, first, last)
        offset, lines = offset + len(part), lines + part.count("\n")


def _bounded(spans: Iterator[Span]) -> list[Span]:
    if len(found := list(islice(spans, _MAX_CHUNKS + 1))) > _MAX_CHUNKS:
        raise InvalidInputError(f"That gives over {_MAX_CHUNKS:,} chunks. Choose another chunking or larger chunks.")
    return found


def _ranges(text: str, options: ChunkingOptions, structure: Structure) -> Iterator[_Range]:
    limit = options.chunk_size
    packed = int(limit * _PROSE_FILL) if options.syntax in _PROSE_SYNTAXES else limit
    match options.chunking:
        case "chars":
            yield from _windows(text, limit)
        case "lines":
            yield from _pack(text, _split(text, 0, len(text), limit, _LINES), limit)
        case "regex":
            starts = SafeRegex(options.pattern or "").starts(text)
            for start, end in pairwise(chain([0], starts, [len(text)])):
                yield from _pack(text, _split(text, start, end, limit, _CODE), limit)
        case "paragraphs":
            yield from _pack(text, chain.from_iterable(_sections(text, options, structure)), packed)
        case "headings":
            for section in _sections(text, options, structure):
                yield from _pack(text, section, packed)


def _windows(text: str, limit: int) -> Iterator[_Range]:
    """Fixed-size ranges, shortened where a word would be split."""
    start = 0
    while start < len(text):
        end = start + _chars_that_fit(text, start, len(text), limit)
        if end < len(text):
            near = end - (end - start) // 5
            end = max(text.rfind(" ", near, end + 1), text.rfind("\n", near, end + 1), 0) or end
        yield start, end
        start = end


def _sections(text: str, options: ChunkingOptions, structure: Structure) -> Iterator[Iterator[_Piece]]:
    """The pieces under each heading, the first of them joined to it. A heading with no text joins the next."""
    boundaries = _PROSE if options.syntax in _PROSE_SYNTAXES else _CODE
    start = body = 0
    for mark in [*structure.marks, None]:
        end = mark.start if mark else len(text)
        if mark is None or _VISIBLE.search(text, body, end) or mark.end - start > options.chunk_size // 2:
            if _byte_size(text, start, body) > options.chunk_size:
                body = start
            parts = _blocks(text, body, end, options.chunk_size, boundaries, structure.fences)
            yield _under_heading(text, _Piece(start, body, _byte_size(text, start, body)), parts, options.chunk_size)
            start = end
        body = mark.end if mark else end


def _under_heading(text: str, heading: _Piece, parts: Iterator[_Piece], limit: int) -> Iterator[_Piece]:
    for part in parts:
        heading = _joined(heading, part)
        if _VISIBLE.search(text, part.start, part.end) or heading.size > limit:
            break
    yield heading
    yield from parts


def _blocks(
    text: str, start: int, end: int, limit: int, boundaries: Sequence[re.Pattern[str]], fences: Sequence[_Range]
) -> Iterator[_Piece]:
    """Paragraphs and code fences. A fence is joined to the text that introduces it."""
    for index in range(bisect_left(fences, (start, start)), bisect_left(fences, (end, end))):
        fence_start, fence_end = fences[index]
        lead = _Piece(start, start, 0)
        for part in _split(text, start, fence_start, limit, boundaries):
            if _VISIBLE.search(text, part.start, part.end) or lead.size + part.size > limit:
                yield lead
                lead = part
            else:
                lead = _joined(lead, part)
        max_fence = limit * FENCE_CHUNKS
        fits = fence_end - fence_start <= max_fence and _byte_size(text, fence_start, fence_end) <= max_fence
        code = _split(text, fence_start, fence_end, max_fence if fits else limit, _CODE)
        yield _joined(lead, next(code))
        yield from code
        start = fence_end
    yield from _split(text, start, end, limit, boundaries)


def _joined(first: _Piece, second: _Piece) -> _Piece:
    return _Piece(first.start, second.end, first.size + second.size)


def _to_spans(text: str, ranges: Iterable[_Range], marks: Sequence[Mark]) -> Iterator[Span]:
    line, counted = 1, 0
    path: list[Mark] = []
    heading, upcoming = None, 0
    for begin, end in ranges:
        if not (visible := _VISIBLE.search(text, begin, end)):
            continue
        # The first line keeps its indentation.
        start = max(begin, text.rfind("\n", begin, visible.start()) + 1)
        end = start + len(text[start:end].rstrip())
        # Headings at the start of a chunk belong to it.
        cursor = visible.start()
        while upcoming < len(marks) and (mark := marks[upcoming]).start < end:
            if mark.start > cursor and _VISIBLE.search(text, cursor, mark.start):
                break
            path, cursor, upcoming = _push_heading(path, mark), max(cursor, mark.end), upcoming + 1
            heading = " > ".join(item.title for item in path) or None
        line, counted = line + text.count("\n", counted, start), start
        yield Span(start, end, line, line + text.count("\n", start, end), heading)


def _outline(text: str, marks: Sequence[Mark]) -> Iterator[Heading]:
    line, counted = 1, 0
    path: list[Mark] = []
    for mark in marks:
        path = _push_heading(path, mark)
        line, counted = line + text.count("\n", counted, mark.start), mark.start
        if mark.title:
            yield Heading(line, len(path), mark.title)


def _push_heading(path: list[Mark], mark: Mark) -> list[Mark]:
    above = [item for item in path if item.level < mark.level]
    return [*above, mark] if mark.title else above
