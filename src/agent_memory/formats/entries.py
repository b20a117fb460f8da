"""The options of a file's reader, and the entries that it yields. Exports are written from `Record`s too."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from agent_memory.records import Capture, Edge, Memory, Version
from agent_memory.schemas.transfer import DateOrder
from agent_memory.schemas.write import IngestRequest
from agent_memory.text.chunking import ChunkingOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    # For memories that name no project of their own.
    project: str | None = None
    text_column: str | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    # Whether the trust levels in one of our own exports are kept.
    keep_trust: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    """An imported text, which is stored like a new note."""

    place: str
    request: IngestRequest
    # False where its time is only that of its file, or is not given.
    dated: bool = False
    created_at: datetime | None = None
    updated_at: datetime | None = None
    summary: str | None = None
    entities: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    # The kinds of secrets that were taken out of its file before that was split into notes.
    redacted: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class DocumentBody:
    name: str
    text: str
    recipe: ChunkingOptions
    library: str | None = None
    version: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """A memory with all that a store knew of it. Its ids are those of that store."""

    place: str
    memory: Memory
    versions: tuple[Version, ...] = ()
    edges: tuple[Edge, ...] = ()
    sources: tuple[int, ...] = ()
    # By source, the words of it that a rule rests on.
    quotes: Mapping[int, str] = field(default_factory=dict)
    document: DocumentBody | None = None
    captures: tuple[Capture, ...] = ()
    # The hashes of the lines that an episode wrote.
    lines: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Origin:
    """The records that follow come from one store."""

    # The highest id that it is known to have used.
    last_id: int = 0
    # Whether its records may bring memories that are already here up to date.
    trusted: bool = False
    # The turns and commits that it must never capture again.
    not_kept: tuple[Capture, ...] = ()


@dataclass(frozen=True, slots=True)
class Rejected:
    place: str
    reason: str


@dataclass(frozen=True, slots=True)
class Remark:
    """Something that the user should know, though nothing failed."""

    text: str


@dataclass(frozen=True, slots=True)
class WholeFile:
    """Starts a Markdown file. The entries up to the next `WholeFile` are its whole content."""

    path: Path
    source: str
    # True for instruction and memory files, where a line that was removed supersedes its memory.
    is_tracked: bool


Entry = Note | Record | Origin | Rejected | Remark | WholeFile


@dataclass(frozen=True, slots=True)
class ParsedFile:
    """A file of a known format. Its entries are read lazily."""

    format: str
    entries: Iterator[Entry]


def short_repr(value: object) -> str:
    """A value from a file, short enough and safe to put in a message."""
    text = value if isinstance(value, str) else type(value).__name__ if isinstance(value, dict | list) else str(value)
    return repr(text if len(text) <= 40 else f"{text[:37]}...")
