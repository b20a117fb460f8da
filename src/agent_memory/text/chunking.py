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

# In bytes, like a note's passages, and as many as a note that is searched whole: about 170 tokens.
CHUNK_BYTES = 600

# A piece ends where one of these does.
BLANK_LINE = re.compile(r"\n(?:[ \t]*+\n)++")
# An indented line, as in a stack trace, goes on from the one above.
RECORD = re.compile(r"\n(?=\S)")
LINE = re.compile(r"\n")
SENTENCE = re.compile(r"[.!?][\"'’”)\]]?+(?:[ \t]*+\n|[ \t]++)|[。！？]|\n(?=[ \t]{0,16}(?:[-*+|>]|\d+\.))")
WORD = re.compile(r"\s++|[,;，、>]")

# A code fence stays whole up to this many chunks' worth; a longer one would swamp a reply.
FENCE_CHUNKS = 4
# Four times what the largest document gives at the default size.
MOST_CHUNKS = 500_000
PATH_SEPARATOR = " > "

# A paragraph stays whole up to the chunk size, but short ones are put together only up to this share of it: each
# further topic in a chunk blurs its vector. `python -m benchmarks.document_reads` shows the effect.
_PROSE_SHARE = 0.6
_PROSE_SYNTAXES = ("markdown", "pages", "plain")
_LINES = (RECORD, LINE, SENTENCE, WORD)
_PROSE = (BLANK_LINE, SENTENCE, LINE, WORD)
_CODE = (BLANK_LINE, *_LINES)
_VISIBLE = re.compile(r"\S")
_Range = tuple[int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class ChunkingOptions:
    syntax: Syntax
    chunking: Method
    chunk_size: int = CHUNK_BYTES
    # With "regex": a chunk starts at each match.
    pattern: str | None = None


class Piece(NamedTuple):
    start: int
    end: int
    # In bytes.
    size: int


def size_of(text: str, start: int, end: int) -> int:
    return end - start if text.isascii() else len(text[start:end].encode(errors="replace"))


def pieces(text: str, start: int, end: int, limit: int, boundaries: Sequence[re.Pattern[str]]) -> Iterator[Piece]:
    """Pieces that tile the range, each cut at the first kind of boundary that makes it fit."""
    if end - start <= limit and (size := size_of(text, start, end)) <= limit:
        if size:
            yield Piece(start, end, size)
    elif boundaries:
        for match in boundaries[0].finditer(text, start, end):
            yield from pieces(text, start, match.end(), limit, boundaries[1:])
            start = match.end()
        yield from pieces(text, start, end, limit, boundaries[1:])
    else:
        while start < end:
            stop = start + fitting(text, start, end, limit)
            yield Piece(start, stop, size_of(text, start, stop))
            start = stop


def fitting(text: str, start: int, end: int, limit: int) -> int:
    """How many characters from `start` fit in `limit` bytes."""
    room = text[start : min(end, start + limit)].encode(errors="replace")[:limit]
    return max(1, len(room.decode(errors="ignore")))


def pack(text: str, parts: Iterable[Piece], limit: int) -> Iterator[tuple[int, int]]:
    """Runs of pieces within the limit; a piece above it stands alone.

    Where a run ends depends on the text there, not on how full it is. After an edit the cuts therefore fall back into
    their old places, and the chunks that follow keep their vectors.
    """
    run: list[Piece] = []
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


def _best_cut(text: str, run: list[Piece], limit: int) -> int:
    """Of the cuts that leave a chunk at least half full, the one after the piece with the highest hash."""
    best, count, size = -1, len(run), 0
    for index, piece in enumerate(run, 1):
        size += piece.size
        if 2 * size >= limit and (mark := zlib.crc32(text[piece.start : piece.end].encode(errors="replace"))) >= best:
            best, count = mark, index
    return count


@dataclass(frozen=True, slots=True)
class Chunks:
    # In order, and between them they hold every character but white space.
    spans: list[Span]
    outline: list[Heading]


def split_text(text: str, recipe: ChunkingOptions) -> Chunks:
    structure = structure_of(text, recipe.syntax)
    spans = _bounded(_described(text, _ranges(text, recipe, structure), structure.marks))
    return Chunks(spans, list(_outline(text, structure.marks)))


def split_parts(parts: Sequence[str], recipe: ChunkingOptions) -> Chunks:
    """For a text in parts that end where lines do. A log has no structure that spans them, and is never joined."""
    if (recipe.syntax, recipe.chunking) != ("plain", "lines"):
        return split_text("".join(parts), recipe)
    return Chunks(_bounded(_spans_of_parts(parts, recipe)), [])


def _spans_of_parts(parts: Sequence[str], recipe: ChunkingOptions) -> Iterator[Span]:
    offset = lines = 0
    for part in parts:
        for span in split_text(part, recipe).spans:
            first, last = (span.first_line or 1) + lines, (span.last_line or 1) + lines
            yield Span(span.start + offset, span.end + offset, first, last)
        offset, lines = offset + len(part), lines + part.count("\n")


def _bounded(spans: Iterator[Span]) -> list[Span]:
    if len(found := list(islice(spans, MOST_CHUNKS + 1))) > MOST_CHUNKS:
        raise InvalidInputError(f"That gives over {MOST_CHUNKS:,} chunks. Choose another chunking or larger chunks.")
    return found


def _ranges(text: str, recipe: ChunkingOptions, structure: Structure) -> Iterator[_Range]:
    limit = recipe.chunk_size
    packed = int(limit * _PROSE_SHARE) if recipe.syntax in _PROSE_SYNTAXES else limit
    match recipe.chunking:
        case "chars":
            yield from _windows(text, limit)
        case "lines":
            yield from pack(text, pieces(text, 0, len(text), limit, _LINES), limit)
        case "regex":
            starts = SafeRegex(recipe.pattern or "").starts(text)
            for start, end in pairwise(chain([0], starts, [len(text)])):
                yield from pack(text, pieces(text, start, end, limit, _CODE), limit)
        case "paragraphs":
            yield from pack(text, chain.from_iterable(_sections(text, recipe, structure)), packed)
        case "headings":
            for section in _sections(text, recipe, structure):
                yield from pack(text, section, packed)


def _windows(text: str, limit: int) -> Iterator[_Range]:
    """Of one size, but for a word that would be cut in two."""
    start = 0
    while start < len(text):
        end = start + fitting(text, start, len(text), limit)
        if end < len(text):
            near = end - (end - start) // 5
            end = max(text.rfind(" ", near, end + 1), text.rfind("\n", near, end + 1), 0) or end
        yield start, end
        start = end


def _sections(text: str, recipe: ChunkingOptions, structure: Structure) -> Iterator[Iterator[Piece]]:
    """The pieces under each heading, the first of them joined to it. A heading with no text joins the next."""
    boundaries = _PROSE if recipe.syntax in _PROSE_SYNTAXES else _CODE
    start = body = 0
    for mark in [*structure.marks, None]:
        end = mark.start if mark else len(text)
        if mark is None or _VISIBLE.search(text, body, end) or mark.end - start > recipe.chunk_size // 2:
            if size_of(text, start, body) > recipe.chunk_size:
                body = start
            parts = _blocks(text, body, end, recipe.chunk_size, boundaries, structure.fences)
            yield _under_heading(text, Piece(start, body, size_of(text, start, body)), parts, recipe.chunk_size)
            start = end
        body = mark.end if mark else end


def _under_heading(text: str, heading: Piece, parts: Iterator[Piece], limit: int) -> Iterator[Piece]:
    for part in parts:
        heading = _joined(heading, part)
        if _VISIBLE.search(text, part.start, part.end) or heading.size > limit:
            break
    yield heading
    yield from parts


def _blocks(
    text: str, start: int, end: int, limit: int, boundaries: Sequence[re.Pattern[str]], fences: Sequence[_Range]
) -> Iterator[Piece]:
    """Paragraphs, and fences. A fence is joined to the words that lead up to it."""
    for index in range(bisect_left(fences, (start, start)), bisect_left(fences, (end, end))):
        opening, closing = fences[index]
        lead = Piece(start, start, 0)
        for part in pieces(text, start, opening, limit, boundaries):
            if _VISIBLE.search(text, part.start, part.end) or lead.size + part.size > limit:
                yield lead
                lead = part
            else:
                lead = _joined(lead, part)
        fits = closing - opening <= limit * FENCE_CHUNKS and size_of(text, opening, closing) <= limit * FENCE_CHUNKS
        code = pieces(text, opening, closing, limit * FENCE_CHUNKS if fits else limit, _CODE)
        yield _joined(lead, next(code))
        yield from code
        start = closing
    yield from pieces(text, start, end, limit, boundaries)


def _joined(first: Piece, second: Piece) -> Piece:
    return Piece(first.start, second.end, first.size + second.size)


def _described(text: str, ranges: Iterable[_Range], marks: Sequence[Mark]) -> Iterator[Span]:
    line, counted = 1, 0
    path: list[Mark] = []
    heading, upcoming = None, 0
    for begin, end in ranges:
        if not (visible := _VISIBLE.search(text, begin, end)):
            continue
        # The first line keeps its indentation.
        start = max(begin, text.rfind("\n", begin, visible.start()) + 1)
        end = start + len(text[start:end].rstrip())
        # The headings that a chunk opens with are its own.
        reach = visible.start()
        while upcoming < len(marks) and (mark := marks[upcoming]).start < end:
            if mark.start > reach and _VISIBLE.search(text, reach, mark.start):
                break
            path, reach, upcoming = _entered(path, mark), max(reach, mark.end), upcoming + 1
            heading = PATH_SEPARATOR.join(item.title for item in path) or None
        line, counted = line + text.count("\n", counted, start), start
        yield Span(start, end, line, line + text.count("\n", start, end), heading)


def _outline(text: str, marks: Sequence[Mark]) -> Iterator[Heading]:
    line, counted = 1, 0
    path: list[Mark] = []
    for mark in marks:
        path = _entered(path, mark)
        line, counted = line + text.count("\n", counted, mark.start), mark.start
        if mark.title:
            yield Heading(line, len(path), mark.title)


def _entered(path: list[Mark], mark: Mark) -> list[Mark]:
    above = [item for item in path if item.level < mark.level]
    return [*above, mark] if mark.title else above
