"""As much of a document's lines, of a chunk or of a pattern's matches as a budget allows, and where to go on."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agent_memory.errors import InvalidInputError
from agent_memory.schemas.documents import ReadRequest
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts
from agent_memory.store.queries.document_texts import StoredText
from agent_memory.text.budget import clip, tokens_in_bytes
from agent_memory.text.safe_regex import SafeRegex

# Of a longer line that matches, only the part around the match is shown.
_MATCH_TOKENS = 150
_BEFORE_MATCH_SHARE = 4
# A pattern that is slow but not running away stops after this much processor time, and says how far it came.
_SCAN_SECONDS = 5.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Excerpt:
    text: str
    lines: str | None = None
    heading: str | None = None
    matches: int | None = None
    truncated: bool | None = None
    next: dict[str, str | int] | None = None
    note: str | None = None


@dataclass(slots=True)
class _Page:
    tokens: int
    lines: list[str] = field(default_factory=list)
    size: int = -1

    def take(self, *lines: str) -> bool:
        """All of the lines, or none."""
        size = self.size + sum(len(line.encode()) + 1 for line in lines)
        if fits := tokens_in_bytes(size) <= self.tokens:
            self.lines += lines
            self.size = size
        return fits

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def of_lines(tx: Tx, text: StoredText, request: ReadRequest) -> Excerpt:
    """`offset` is the number of characters to pass over in the first line."""
    first, wanted_last = request.line_range
    total = text.stats.lines
    if first > total:
        raise InvalidInputError(f"The document ends at line {total:,}. Pass `lines` within 1-{total}.")
    last = min(wanted_last or total, total)
    page = _Page(request.max_tokens)
    for number, whole in _numbered(document_texts.lines_from(tx, text, first)):
        if number > last:
            break
        line = _from_offset(whole, request.offset, f"Line {first}") if number == first else whole
        if page.take(line):
            continue
        rest: dict[str, str | int] = {"lines": f"{number}-{last}"}
        if page.lines:
            rest |= {"offset": 0} if request.offset else {}
            return Excerpt(text=page.text, lines=f"{first}-{number - 1}", truncated=True, next=rest)
        shown = clip(line, request.max_tokens)
        rest["offset"] = request.offset + len(shown)
        return Excerpt(text=shown, lines=f"{first}-{first}", truncated=True, next=rest)
    return Excerpt(text=page.text, lines=f"{first}-{last}")


def of_chunk(tx: Tx, text: StoredText, request: ReadRequest) -> Excerpt:
    """`offset` is the number of characters to pass over."""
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
    return Excerpt(
        text=shown, lines=f"{first}-{last}", heading=span.heading, truncated=shown != rest or None, next=following
    )


def of_matches(tx: Tx, text: StoredText, request: ReadRequest) -> Excerpt:
    """`offset` is the number of lines to pass over."""
    pattern = SafeRegex(request.pattern or "")
    total = text.stats.lines
    if request.offset >= total:
        raise InvalidInputError(f"The document ends at line {total:,}. Pass an `offset` below that.")
    matches = _Matches(request)
    deadline = time.thread_time() + _SCAN_SECONDS
    reached = request.offset
    for first, lines in document_texts.lines_from(tx, text, max(1, request.offset + 1 - request.context)):
        for number, (line, at) in enumerate(zip(lines, pattern.first_in_each(lines), strict=True), first):
            matches.see(number, line, at)
        reached = first + len(lines) - 1
        if reached > request.offset and time.thread_time() > deadline:
            break
    resume = matches.resume if matches.resume is not None else reached if reached < total else None
    notes = [
        reached < total and f"The pattern is slow: only lines up to {reached:,} were searched.",
        matches.shortened and "A line with … was shortened; read all of it with `lines`.",
        not matches.count and reached == total and "No line matches. Letter case counts, unless it starts with (?i).",
    ]
    return Excerpt(
        text=matches.page.text,
        matches=matches.count,
        truncated=resume is not None or None,
        next=None if resume is None else {"offset": resume},
        note=" ".join(note for note in notes if note) or None,
    )


class _Matches:
    """Shown as grep does: "12: " before a match, and "13- " before a line beside one."""

    def __init__(self, request: ReadRequest) -> None:
        self._request = request
        self._before: deque[tuple[int, str]] = deque(maxlen=request.context)
        self._after = 0
        self.page = _Page(request.max_tokens)
        self.count = 0
        self.shortened = False
        # Once the page is full: the lines before the first match that it lacks.
        self.resume: int | None = None

    def see(self, number: int, line: str, at: int) -> None:
        if number > self._request.offset and (at < 0) == self._request.invert:
            self.count += 1
            if self.resume is None:
                self._add_match(number, self._shown(f"{number}: ", line, max(at, 0)))
        elif self.resume is not None:
            return
        elif self._after:
            self._after = self._after - 1 if self.page.take(self._shown(f"{number}- ", line, 0)) else 0
        elif self._request.context:
            self._before.append((number, line))

    def _add_match(self, number: int, shown: str) -> None:
        before = [self._shown(f"{earlier}- ", line, 0) for earlier, line in self._before]
        self._before.clear()
        self._after = self._request.context
        # The first match always has room, if need be without the lines before it.
        while not self.page.take(*before, shown):
            if self.page.lines or not before:
                self.resume = number - 1
                return
            del before[0]

    def _shown(self, label: str, line: str, at: int) -> str:
        tokens = min(_MATCH_TOKENS, self._request.max_tokens - tokens_in_bytes(len(label)) - 2)
        if clip(line[: 4 * tokens + 1], tokens) == line:
            return label + line
        self.shortened = True
        start = max(0, at - tokens // _BEFORE_MATCH_SHARE)
        part = clip(line[start : start + 4 * tokens], tokens)
        return f"{label}{'…' if start else ''}{part}{'…' if start + len(part) < len(line) else ''}"


def _numbered(runs: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, str]]:
    for first, lines in runs:
        yield from enumerate(lines, first)


def _from_offset(text: str, offset: int, what: str) -> str:
    if offset and offset >= len(text):
        raise InvalidInputError(f"{what} has {len(text):,} characters. Pass a smaller `offset`, or leave it out.")
    return text[offset:]
