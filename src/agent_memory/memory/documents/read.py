"""Reading a document within a token budget: its lines, a chunk, a pattern's matches, its outline, or the list."""

import difflib
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain

from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.records import GLOBAL
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.documents import DocumentInfo, ReadReply, ReadRequest
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, documents
from agent_memory.store.queries.document_texts import StoredText
from agent_memory.store.queries.documents import Document
from agent_memory.text.budget import clip, count_tokens, tokens_in_bytes
from agent_memory.text.outline import Heading
from agent_memory.text.safe_regex import SafeRegex

# An entry of the list takes at least this many tokens.
_MIN_ENTRY_TOKENS = 40
_PREVIEW_TOKENS = 50
# Of a longer line that matches, only the part around the match is shown.
_MATCH_TOKENS = 150
# A slow but not runaway pattern stops after this much CPU time, and the reply says how far it got.
_SCAN_SECONDS = 5.0


def read_document(ctx: Context, request: ReadRequest) -> ReadReply:
    with ctx.read() as tx:
        if request.name is None:
            return _listing(tx, request)
        document = _find(tx, request.name, request.project)
        ctx.usage.record([document.memory.id])
        if request.lines is not None:
            excerpt = _read_lines(tx, document.text, request)
        elif request.chunk is not None:
            excerpt = _read_chunk(tx, document.text, request)
        elif request.pattern is not None:
            excerpt = _read_matches(tx, document.text, request)
        else:
            return _outline_reply(tx, document, request)
    about = {"name": document.name, "project": document.memory.project, "total_lines": document.text.stats.lines}
    return excerpt.model_copy(update=about | {"notice": DATA_NOTICE if excerpt.text else None})


def document_info(document: Document) -> DocumentInfo:
    stats = document.text.stats
    return DocumentInfo(
        id=document.memory.id,
        name=document.name,
        project=document.memory.project,
        size=stats.size,
        tokens=tokens_in_bytes(stats.size),
        lines=stats.lines,
        chunks=document.text.chunks,
        library=document.library,
        version=document.version,
        loaded_at=document.memory.occurred_at.replace(microsecond=0),
    )


def preview(tx: Tx, document: Document, tokens: int = _PREVIEW_TOKENS) -> str:
    start = document_texts.first_block(tx, document.text)
    shown = clip(start.strip(), min(tokens, _PREVIEW_TOKENS) - 1)
    return shown if shown == start.strip() and len(start) == document.text.stats.characters else f"{shown}…"


def short_outline(tx: Tx, document: Document, tokens: int) -> list[str]:
    """As many of the top levels of headings as fit, so that the outline covers the whole document where it can."""
    headings = document_texts.outline(tx, document.text)
    entries = _outline_entries(headings, document.text.stats.lines)
    shown: list[str] = []
    for depth in sorted({heading.depth for heading in headings}):
        level = [entry for entry, heading in zip(entries, headings, strict=True) if heading.depth <= depth]
        count = _count_fitting(level, tokens)
        # A title alone says too little.
        if count == len(level) or len(shown) < 2:
            shown = level[:count]
        if count < len(level):
            return [*shown, f"… {len(entries) - len(shown):,} more headings"]
    return shown


def _find(tx: Tx, name: str, project: str | None) -> Document:
    found = documents.find(tx, name, project)
    current = [document for document in found if document.memory.state == "current"]
    if len(current) > 1 and project is None and current[0].memory.project != GLOBAL:
        projects = ", ".join(sorted(document.memory.project for document in current))
        raise InvalidInputError(f"Several projects have a document {name!r}. Pass `project`: {projects}.")
    if current:
        return current[0]
    if found:
        raise NotFoundError(
            f"The document {name!r} is archived. Restore it with forget_memory and `undo`, or load it again."
        )
    where = f" in {project!r}" if project is not None else ""
    close = _close_names(name, documents.current_names(tx, project))
    advice = f"Did you mean {' or '.join(map(repr, close))}?" if close else "Leave out `name` to list the documents."
    raise NotFoundError(f"There is no document {name!r}{where}. {advice}")


def _close_names(name: str, names: list[str]) -> list[str]:
    wanted = name.casefold().replace("\\", "/")
    related = [known for known in names if wanted in known.casefold() or wanted.endswith(f"/{known.casefold()}")]
    return list(dict.fromkeys(sorted(related, key=len) or difflib.get_close_matches(name, names)))[:3]


def _listing(tx: Tx, request: ReadRequest) -> ReadReply:
    total = documents.count_current(tx, request.project)
    limit = request.max_tokens // _MIN_ENTRY_TOKENS + 1
    found = list(map(document_info, documents.current(tx, request.project, offset=request.offset, limit=limit)))
    if not found:
        where = f" in {request.project!r}" if request.project is not None else ""
        note = f"There are only {total:,} documents{where}." if total else f"There are no documents{where} yet."
        return ReadReply(text="", documents=(), note=note)
    # A client may show the model both the text and the structured content.
    costs = [f"{item.line()}{item.model_dump_json(exclude_none=True)}" for item in found]
    shown = found[: max(1, _count_fitting(costs, request.max_tokens))]
    has_more = (reached := request.offset + len(shown)) < total
    return ReadReply(
        text="\n".join(item.line() for item in shown),
        documents=tuple(shown),
        truncated=has_more or None,
        next={"offset": reached} if has_more else None,
        note=f"Documents {request.offset + 1:,} to {reached:,} of {total:,}." if has_more else None,
        notice=DATA_NOTICE,
    )


def _outline_reply(tx: Tx, document: Document, request: ReadRequest) -> ReadReply:
    entries = _outline_entries(document_texts.outline(tx, document.text), document.text.stats.lines)
    if not entries:
        text, count = preview(tx, document, request.max_tokens), 0
    elif request.offset >= len(entries):
        raise InvalidInputError(f"The outline has {len(entries):,} headings. Pass a smaller `offset`.")
    else:
        count = max(1, _count_fitting(entries[request.offset :], request.max_tokens))
        text = clip("\n".join(entries[request.offset : request.offset + count]), request.max_tokens)
    has_more = request.offset + count < len(entries)
    return ReadReply(
        text=text,
        document=document_info(document),
        truncated=has_more or None,
        next={"offset": request.offset + count} if has_more else None,
        note=None if entries else "It has no headings; this is how it opens. Read it by `lines`, `chunk` or `pattern`.",
        notice=DATA_NOTICE,
    )


def _outline_entries(headings: Sequence[Heading], total_lines: int) -> list[str]:
    """For each heading, the lines that it covers and its title, indented by its depth."""
    ends = [total_lines] * len(headings)
    above: list[int] = []
    for position, heading in enumerate(headings):
        while above and headings[above[-1]].depth >= heading.depth:
            ends[above.pop()] = heading.line - 1
        above.append(position)
    return [
        f"{'  ' * (heading.depth - 1)}{heading.line}-{max(end, heading.line)} {heading.title}"
        for heading, end in zip(headings, ends, strict=True)
    ]


def _count_fitting(entries: Sequence[str], tokens: int) -> int:
    """How many of the entries fit, a line each."""
    totals = accumulate(count_tokens(f"{entry}\n") for entry in entries)
    return next((count for count, total in enumerate(totals) if total > tokens), len(entries))


@dataclass(slots=True)
class _Page:
    tokens: int
    lines: list[str] = field(default_factory=list)
    size: int = -1

    def take(self, *lines: str) -> bool:
        """Add all of the lines if they fit, and otherwise none."""
        size = self.size + sum(len(line.encode()) + 1 for line in lines)
        if fits := tokens_in_bytes(size) <= self.tokens:
            self.lines += lines
            self.size = size
        return fits

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def _read_lines(tx: Tx, text: StoredText, request: ReadRequest) -> ReadReply:
    """`offset` is the number of characters to skip in the first line."""
    first, wanted_last = request.line_range
    total = text.stats.lines
    if first > total:
        raise InvalidInputError(f"The document ends at line {total:,}. Pass `lines` within 1-{total}.")
    last = min(wanted_last or total, total)
    page = _Page(request.max_tokens)
    lines = chain.from_iterable(run for _, run in document_texts.lines_from(tx, text, first))
    for number, whole in enumerate(lines, first):
        if number > last:
            break
        line = _from_offset(whole, request.offset, f"Line {first}") if number == first else whole
        if page.take(line):
            continue
        rest: dict[str, str | int] = {"lines": f"{number}-{last}"}
        if page.lines:
            rest |= {"offset": 0} if request.offset else {}
            return ReadReply(text=page.text, lines=f"{first}-{number - 1}", truncated=True, next=rest)
        shown = clip(line, request.max_tokens)
        rest["offset"] = request.offset + len(shown)
        return ReadReply(text=shown, lines=f"{first}-{first}", truncated=True, next=rest)
    return ReadReply(text=page.text, lines=f"{first}-{last}")


def _read_chunk(tx: Tx, text: StoredText, request: ReadRequest) -> ReadReply:
    """`offset` is the number of characters to skip."""
    number = request.chunk or 0
    if (span := document_texts.chunk_span(tx, text, number - 1)) is None:
        raise InvalidInputError(f"There is no chunk {number:,}. Pass `chunk` from 1 to {text.chunks}.")
    [whole] = document_texts.slices(tx, text.id, [span])
    rest = _from_offset(whole, request.offset, f"Chunk {number}")
    shown = clip(rest, request.max_tokens)
    first = (span.first_line or 1) + whole.count("\n", 0, request.offset)
    last = first + shown.count("\n")
    following: dict[str, str | int] | None = None
    if shown != rest:
        following = {"chunk": number, "offset": request.offset + len(shown)}
    elif number < text.chunks:
        following = {"chunk": number + 1, "offset": 0} if request.offset else {"chunk": number + 1}
    return ReadReply(
        text=shown, lines=f"{first}-{last}", heading=span.heading, truncated=shown != rest or None, next=following
    )


def _read_matches(tx: Tx, text: StoredText, request: ReadRequest) -> ReadReply:
    """`offset` is the number of lines to skip."""
    pattern = SafeRegex(request.pattern or "")
    total = text.stats.lines
    if request.offset >= total:
        raise InvalidInputError(f"The document ends at line {total:,}. Pass an `offset` below that.")
    matches = _Matches(request)
    deadline = time.thread_time() + _SCAN_SECONDS
    reached = request.offset
    for first, lines in document_texts.lines_from(tx, text, max(1, request.offset + 1 - request.context)):
        for number, (line, column) in enumerate(zip(lines, pattern.first_in_each(lines), strict=True), first):
            matches.feed(number, line, column)
        reached = first + len(lines) - 1
        if reached > request.offset and time.thread_time() > deadline:
            break
    resume = matches.resume if matches.resume is not None else reached if reached < total else None
    notes = [
        reached < total and f"The pattern is slow: only lines up to {reached:,} were searched.",
        matches.shortened and "A line with … was shortened; read all of it with `lines`.",
        not matches.count and reached == total and "No line matches. Letter case counts, unless it starts with (?i).",
    ]
    return ReadReply(
        text=matches.page.text,
        matches=matches.count,
        truncated=resume is not None or None,
        next=None if resume is None else {"offset": resume},
        note=join_sentences(*notes) or None,
    )


class _Matches:
    """A page of matches in grep's format: "12: " before a match, and "13- " before a line of context."""

    def __init__(self, request: ReadRequest) -> None:
        self._request = request
        self._before: deque[tuple[int, str]] = deque(maxlen=request.context)
        self._after = 0
        self.page = _Page(request.max_tokens)
        self.count = 0
        self.shortened = False
        # Once the page is full: the offset of the first match that did not fit.
        self.resume: int | None = None

    def feed(self, number: int, line: str, column: int) -> None:
        if number > self._request.offset and (column < 0) == self._request.invert:
            self.count += 1
            if self.resume is None:
                self._add_match(number, self._format(f"{number}: ", line, max(column, 0)))
        elif self.resume is not None:
            return
        elif self._after:
            self._after = self._after - 1 if self.page.take(self._format(f"{number}- ", line, 0)) else 0
        elif self._request.context:
            self._before.append((number, line))

    def _add_match(self, number: int, shown: str) -> None:
        before = [self._format(f"{earlier}- ", line, 0) for earlier, line in self._before]
        self._before.clear()
        self._after = self._request.context
        # The first match always has room, if need be without the lines before it.
        while not self.page.take(*before, shown):
            if self.page.lines or not before:
                self.resume = number - 1
                return
            del before[0]

    def _format(self, label: str, line: str, column: int) -> str:
        tokens = min(_MATCH_TOKENS, self._request.max_tokens - tokens_in_bytes(len(label)) - 2)
        if clip(line[: 4 * tokens + 1], tokens) == line:
            return label + line
        self.shortened = True
        # Start a few words before the match.
        start = max(0, column - tokens // 4)
        part = clip(line[start : start + 4 * tokens], tokens)
        return f"{label}{'…' if start else ''}{part}{'…' if start + len(part) < len(line) else ''}"


def _from_offset(text: str, offset: int, what: str) -> str:
    if offset and offset >= len(text):
        raise InvalidInputError(f"{what} has {len(text):,} characters. Pass a smaller `offset`, or leave it out.")
    return text[offset:]
