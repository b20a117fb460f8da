"""Loading and reading documents."""

import re
from collections import Counter, defaultdict
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agent_memory import limits
from agent_memory.schemas.base import Reply, ReplyPart, join_lines, join_sentences, next_hint, pluralize
from agent_memory.schemas.fence import fenced
from agent_memory.schemas.fields import (
    Lowered,
    Name,
    NotBlank,
    Project,
    Request,
    Source,
    Tags,
    TokenBudget,
    text_within,
)

Chunking = Literal["auto", "lines", "paragraphs", "headings", "chars", "regex"]
PATTERN_CHARS = 1000
_PATH_CHARS = 4096
_LINE_RANGE = re.compile(r"L?(\d{1,12})(?:\s*(-|–|:|,|\.\.|to)\s*(?:L?(\d{1,12})|end)?)?", re.IGNORECASE)
Body = Annotated[
    str,
    text_within(limits.DOCUMENT_BYTES, f"Split it: a document is at most {limits.DOCUMENT_BYTES >> 20} MB."),
    NotBlank,
]
Pattern = Annotated[str, text_within(PATTERN_CHARS)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
# "waiting" is a media file that no model has read yet. "skipped" holds nothing to load; "failed" could not be read.
LoadStatus = Literal["loaded", "replaced", "unchanged", "waiting", "skipped", "failed"]
_FILES_SHOWN = 5


def _one_line(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", name):
        raise ValueError("has a line break or another control character. Remove it.")
    return name


DocumentName = Annotated[Name, NotBlank, AfterValidator(_one_line)]


class DocumentRequest(Request):
    """How a text is stored, wherever it comes from. A label that is left out keeps its earlier value."""

    name: DocumentName | None = None
    project: Project | None = None
    chunking: Annotated[Chunking, Lowered] = "auto"
    pattern: Pattern | None = Field(None, description="For regex: a chunk starts at each match.")
    # Below this a chunk holds no sentence; above it the embedder reads no further.
    chunk_size: Annotated[int, Field(ge=100, le=8000)] | None = Field(None, description="In bytes.")
    source: Source = ""
    tags: Tags = ()
    library: Name | None = None
    version: Name | None = None

    @model_validator(mode="after")
    def _pattern_goes_with_regex(self) -> Self:
        if self.chunking == "regex" and self.pattern is None:
            raise ValueError("Chunking by regex needs a `pattern` that matches where each chunk starts.")
        if self.pattern is not None and self.chunking not in ("auto", "regex"):
            raise ValueError(f"Chunking by {self.chunking} takes no `pattern`. Leave it out, or choose regex.")
        return self


class LoadRequest(DocumentRequest):
    text: Body | None = None
    path: Annotated[str, text_within(_PATH_CHARS)] | None = Field(None, description="A file in MEMORY_ALLOWED_DIRS.")

    @model_validator(mode="before")
    @classmethod
    def _blank_text_beside_path(cls, arguments: Any) -> Any:
        return {**arguments, "text": None} if arguments.get("path") and arguments.get("text") == "" else arguments

    @model_validator(mode="after")
    def _text_or_path(self) -> Self:
        if (self.text is None) == (self.path is None):
            raise ValueError("Pass either `text` or `path`.")
        if self.name is None and self.path is None:
            raise ValueError("`name` is required with `text`.")
        return self


class LoadReply(Reply):
    status: LoadStatus
    name: str
    project: str
    # The rest is missing for a media file that is waiting.
    id: int | None = None
    size: int | None = None
    tokens: int | None = None
    lines: int | None = None
    chunks: int | None = None
    chunking: str | None = None
    checksum: str | None = None
    library: str | None = None
    version: str | None = None
    # Chunks that were embedded now, that kept the vector of the text before, and that are still to be embedded.
    embedded: int | None = None
    reused: int | None = None
    pending: int | None = None
    outline: tuple[str, ...] | None = None
    preview: str | None = None
    redacted: tuple[str, ...] | None = None
    note: str | None = None
    notice: str | None = None

    def readable(self) -> str:
        sizes = f"{pluralize(self.lines or 0, 'line')}, {pluralize(self.chunks or 0, 'chunk')}"
        shown = "\n".join(self.outline or ()) or self.preview
        return join_lines(
            f"{self.status.capitalize()}: {self.name} ({self.project})"
            + (f", {sizes}, about {pluralize(self.tokens, 'token')}." if self.tokens else "."),
            shown and fenced(shown),
            self.redacted and f"Redacted: {', '.join(self.redacted)}.",
            self.pending and f"Searchable by keyword now; the vectors of {pluralize(self.pending, 'chunk')} follow.",
            self.note,
        )


class FileResult(ReplyPart):
    path: str
    status: LoadStatus
    name: str | None = None
    chunks: int | None = None
    # Why it was not loaded, or what to know about what was.
    reason: str | None = None
    redacted: tuple[str, ...] | None = None


class FilesReply(Reply):
    files: tuple[FileResult, ...]
    # Documents whose file is no longer in its folder: those that are still served, and those archived for it.
    orphans: tuple[str, ...] | None = None
    pruned: tuple[str, ...] | None = None
    # Chunks that are still to be embedded.
    pending: int | None = None

    @property
    def counts(self) -> Counter[LoadStatus]:
        return Counter(file.status for file in self.files)

    def readable(self, *, in_full: bool = False) -> str:
        counts = self.counts
        totals = [f"{counts['loaded'] + counts['replaced']:,} loaded"]
        totals[0] += f" ({counts['replaced']:,} replaced)" if counts["replaced"] else ""
        totals += [f"{counts['unchanged']:,} unchanged", f"{counts['skipped'] + counts['waiting']:,} skipped"]
        totals += [f"{counts['failed']:,} failed"] if counts["failed"] else []
        lines = []
        for title, names in self._groups().items():
            # A file that failed is always named.
            shown = names if in_full or title.startswith("Failed") else names[:_FILES_SHOWN]
            more = [f"and {len(names) - len(shown):,} more"] if len(shown) < len(names) else []
            lines += [title, *(f"  {name}" for name in shown + more)]
        lines.append(f"{', '.join(totals)}.")
        if self.pending:
            lines.append(
                f"All is searchable by keyword now. A running server, or `agent-memory reindex`, "
                f"embeds the remaining {pluralize(self.pending, 'chunk')}."
            )
        return "\n".join(lines)

    def _groups(self) -> dict[str, list[str]]:
        stored: defaultdict[str, list[str]] = defaultdict(list)
        remarks: defaultdict[str, list[str]] = defaultdict(list)
        for file in self.files:
            if file.status in ("loaded", "replaced", "unchanged"):
                stored[f"{file.status.capitalize()}:"].append(f"{file.name} ({pluralize(file.chunks or 0, 'chunk')})")
            if file.reason:
                word = {"failed": "Failed", "skipped": "Skipped", "waiting": "Skipped"}.get(file.status, "Warning")
                remarks[f"{word}: {file.reason}"].append(file.path)
            if file.redacted:
                remarks["Secrets were redacted in:"].append(f"{file.name} ({', '.join(file.redacted)})")
        gone = {
            "The file is gone, but its document is still served. --prune archives it:": list(self.orphans or ()),
            "Archived, as the file is gone:": list(self.pruned or ()),
        }
        return stored | remarks | {title: names for title, names in gone.items() if names}


def _line_range(value: Any) -> str:
    """In the form "10-40", or "10-" for all that follows."""
    text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not (match := _LINE_RANGE.fullmatch(text.strip().strip("[]"))):
        raise ValueError('is not a range of lines. Write it as "10-40", "10" or "10-".')
    first = int(match[1])
    last = int(match[3]) if match[3] else None if match[2] else first
    if last is not None and not max(first, 1) <= last:
        raise ValueError('must count from 1 and run upwards, as in "10-40".')
    return f"{max(first, 1)}-{last or ''}"


class ReadRequest(Request):
    name: Name | None = None
    project: Project | None = None
    lines: Annotated[str, BeforeValidator(_line_range)] | None = Field(None, description='Such as "10-40".')
    chunk: Count | None = Field(None, description="From 1.")
    pattern: Pattern | None = Field(None, description="A regular expression; (?i) ignores case.")
    invert: bool = False
    context: Annotated[int, Field(ge=0, le=100)] = Field(0, description="Lines around each match.")
    offset: Count = Field(0, description="From `next`.")
    max_tokens: TokenBudget = 2000

    @model_validator(mode="after")
    def _one_way_to_read(self) -> Self:
        given = [name for name in ("lines", "chunk", "pattern") if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"Pass one of `lines`, `chunk` and `pattern`, not `{given[0]}` with `{given[1]}`.")
        if given and self.name is None:
            raise ValueError(f"`{given[0]}` needs the document's `name`. With no arguments, the documents are listed.")
        if self.pattern is None and (self.invert or self.context):
            raise ValueError("`invert` and `context` need a `pattern`.")
        return self

    @property
    def line_range(self) -> tuple[int, int | None]:
        first, _, last = (self.lines or "1-").partition("-")
        return int(first), int(last) if last else None


class DocumentInfo(ReplyPart):
    id: int
    name: str
    project: str
    # In bytes of UTF-8.
    size: int
    tokens: int
    lines: int
    chunks: int
    library: str | None = None
    version: str | None = None
    loaded_at: datetime

    def line(self) -> str:
        labels = join_sentences(self.library, self.version)
        sizes = f"{pluralize(self.lines, 'line')}, {pluralize(self.chunks, 'chunk')}"
        tokens = pluralize(self.tokens, "token")
        return f"{self.name} ({self.project}{f'; {labels}' if labels else ''}): {sizes}, about {tokens}"


class ReadReply(Reply):
    exact = True

    # The lines, the outline or the list.
    text: str
    name: str | None = None
    project: str | None = None
    # Of the text that is shown.
    lines: str | None = None
    heading: str | None = None
    total_lines: int | None = None
    # Lines that match the pattern, from `offset` on.
    matches: int | None = None
    document: DocumentInfo | None = None
    documents: tuple[DocumentInfo, ...] | None = None
    truncated: bool | None = None
    # The arguments to change for the next page.
    next: dict[str, str | int] | None = None
    note: str | None = None
    notice: str | None = None

    def readable(self) -> str:
        return join_lines(self.title(), self.text and fenced(self.text, exact=True), self.note, next_hint(self.next))

    def title(self) -> str | None:
        if self.document:
            return self.document.line()
        if self.matches is not None:
            return f"{self.name}: {pluralize(self.matches, 'matching line')}"
        return self.lines and f"{self.name}, lines {self.lines} of {self.total_lines}"
