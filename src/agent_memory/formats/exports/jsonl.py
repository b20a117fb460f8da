"""Our own export: JSON Lines with a first line that states its version, a line for each memory, and a last line.

Every later release must read what this writes. A new optional field keeps the version, as readers ignore fields
that they do not know. Raise the version for any change that an earlier reader would get wrong.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from agent_memory import limits
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import DocumentBody, Entry, Origin, ReadOptions, Record, Rejected, Remark
from agent_memory.records import (
    DEFAULT_IMPORTANCE,
    GLOBAL,
    Capture,
    Edge,
    Memory,
    Role,
    State,
    Version,
    now,
    upgraded_strength,
)
from agent_memory.schemas.fields import (
    Id,
    Importance,
    KindName,
    Lowered,
    NotBlank,
    Project,
    Request,
    Time,
    TrustName,
    text_within,
)
from agent_memory.text.chunking import CHUNK_BYTES, ChunkingOptions
from agent_memory.text.outline import Method, Syntax

VERSION = 1
# Of the weights of "follows" links. Exports of format 5 and earlier state none.
_SCALE = 2
_HEADER, _FOOTER = "agent-memory-export", "agent-memory-end"
# JSON allows these raw, but many tools end a line at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")

# Stored text may exceed today's limits for new input, and must still be importable.
Text = Annotated[str, text_within(limits.DOCUMENT_BYTES)]
# PostgreSQL indexes these, which it can only up to a size.
Label = Annotated[str, text_within(limits.SOURCE_CHARS)]
Tags = Annotated[tuple[Label, ...], AfterValidator(lambda tags: tuple(dict.fromkeys(tags)))]
Count = Annotated[int, Field(ge=-(2**30), le=2**30)]
Ordinal = Annotated[int, Field(ge=1, le=2**30)]


class _Model(Request):
    model_config = ConfigDict(extra="ignore")


class _Content(_Model):
    text: Annotated[Text, NotBlank]
    kind: KindName = "general"
    tags: Tags = ()
    files: tuple[Text, ...] = ()
    recall_when: tuple[Annotated[Text, NotBlank], ...] = ()
    importance: Importance = DEFAULT_IMPORTANCE
    pinned: bool = False
    trust: TrustName = "imported"
    author: Text | None = None


class _Version(_Content):
    version: Ordinal
    revision: Ordinal
    valid_from: Time
    valid_until: Time


class _Edge(_Model):
    source_id: Id
    target_id: Id
    kind: Literal["semantic", "causal", "follows"]
    origin: Literal["text", "model", "recall"]
    weight: float
    touched_at: Time
    reason: Text | None = None
    # Of the weight. It stands on each link, since a line can be imported without the header.
    scale: Literal[1, 2] = 1

    def stored(self) -> Edge:
        edge = Edge(**self.model_dump(exclude={"scale"}))
        is_old = self.kind == "follows" and self.scale != _SCALE
        return replace(edge, weight=upgraded_strength(self.weight)) if is_old else edge


class _Capture(_Model):
    key: Label
    project: Project
    session: Label | None = None
    at: Time
    position: Annotated[Count, Field(ge=0)] = 0
    steps: Count = 0
    client: Label | None = None


class _Header(_Model):
    not_kept: tuple[_Capture, ...] = ()


class _Recipe(_Model):
    syntax: Syntax = "plain"
    chunking: Method = "paragraphs"
    chunk_size: int = Field(CHUNK_BYTES, ge=100, le=8000)
    pattern: Text | None = None


class _Document(_Model):
    name: Annotated[Label, NotBlank]
    text: Text
    recipe: _Recipe = Field(default_factory=_Recipe)
    library: Text | None = None
    version: Text | None = None


class _Line(_Content):
    type: Annotated[Role, Lowered]
    id: Id
    # Exports of format 5 and earlier call an invalidated insight "stale".
    state: Annotated[State, BeforeValidator(lambda state: "invalidated" if state == "stale" else state), Lowered] = (
        "current"
    )
    source: Text = ""
    project: Project = GLOBAL
    session: Label | None = None
    importance_given: bool = False
    summary: Text | None = None
    entities: tuple[Text, ...] = ()
    topics: tuple[Text, ...] = ()
    occurred_at: Time
    ended_at: Time | None = None
    created_at: Time
    updated_at: Time
    version: Ordinal = 1
    revision: Ordinal = 1
    replaced_by: Id | None = None
    outdated_by: Id | None = None
    confirmations: Count = 0
    feedback: Count = 0
    used_at: Time | None = None
    consolidated_at: Time | None = None
    checked_at: Time | None = None
    absent: tuple[Annotated[str, Field(pattern="^[0-9a-f]{8}$")], ...] = ()
    versions: tuple[_Version, ...] = ()
    edges: tuple[_Edge, ...] = ()
    sources: tuple[Id, ...] = ()
    quotes: dict[Id, Text] = Field(default_factory=dict)
    document: _Document | None = None
    captures: tuple[_Capture, ...] = ()
    line_hashes: tuple[Annotated[int, Field(ge=0, le=limits.LARGEST_ID)], ...] = ()


_MEMORY_FIELDS = tuple(field.name for field in fields(Memory) if field.name in _Line.model_fields)


def export_lines(records: Iterable[Record], not_kept: Sequence[Capture] = ()) -> Iterator[str]:
    header = {"type": _HEADER, "version": VERSION, "exported_at": now()}
    yield _as_line(header | ({"not_kept": _capture_fields(not_kept)} if not_kept else {}))
    count = 0
    for record in records:
        count += 1
        yield _as_line(_as_dict(record))
    yield _as_line({"type": _FOOTER, "memories": count})


def type_of(value: dict[str, Any]) -> str:
    kind = value.get("type")
    return kind.strip().lower() if isinstance(kind, str) else ""


def is_export(start: bytes) -> bool:
    return _HEADER.encode() in start.partition(b"\n")[0]


def projects_in(lines: Iterable[bytes]) -> Iterator[str]:
    """The project of each memory in an export."""
    for line in lines:
        with suppress(ValueError, LookupError, TypeError):
            yield json.loads(line)["project"]


def _as_dict(record: Record) -> dict[str, Any]:
    memory = record.memory
    # An edge is written once, with the later of its two memories.
    edges = [edge for edge in record.edges if max(edge.source_id, edge.target_id) == memory.id]
    content = {"type": memory.role} | {name: getattr(memory, name) for name in _MEMORY_FIELDS}
    content |= {
        "versions": [{name: getattr(old, name) for name in _Version.model_fields} for old in record.versions],
        "edges": [asdict(edge) | ({"scale": _SCALE} if edge.kind == "follows" else {}) for edge in edges],
        "sources": record.sources,
        "quotes": record.quotes or None,
        "document": record.document and asdict(record.document),
        "captures": _capture_fields(record.captures),
        "line_hashes": record.lines,
    }
    return {name: value for name, value in content.items() if value not in (None, (), [])}


def _capture_fields(captures: Iterable[Capture]) -> list[dict[str, Any]]:
    return [{name: getattr(one, name) for name in _Capture.model_fields} for one in captures]


def _as_line(content: dict[str, Any]) -> str:
    line = json.dumps(content, ensure_ascii=False, default=datetime.isoformat)
    return _LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"


class ExportReader:
    """Reads one export, several that were joined, or lines that were picked out of one."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        # Lines read since the header. None outside an export.
        self._count: int | None = None

    @staticmethod
    def accepts(line: dict[str, Any]) -> bool:
        # Read as a plain note, a damaged line of a forgotten memory would bring it back.
        is_memory = len(line.keys() & {"type", "id", "state", "revision", "trust", "occurred_at"}) >= 5
        return is_memory or type_of(line) in (_HEADER, _FOOTER)

    def read(self, place: str, line: dict[str, Any]) -> Iterator[Entry]:
        if type_of(line) == _HEADER:
            yield from self.finish()
            yield from self._begin(place, line)
        elif type_of(line) == _FOOTER:
            if self._count is not None and isinstance(line.get("memories"), int) and self._count < line["memories"]:
                yield Remark(f"The export was written with {line['memories']:,} memories, and has {self._count:,}.")
            self._count = None
        else:
            self.count_line()
            try:
                yield self._record(place, _Line.parse(line))
            except InvalidInputError as error:
                yield Rejected(place, str(error))

    def count_line(self) -> None:
        if self._count is not None:
            self._count += 1

    def finish(self) -> Iterator[Entry]:
        if self._count is not None:
            yield Rejected("the end", "The export is cut off: its last line is missing. Copy or export it again.")

    def _begin(self, place: str, line: dict[str, Any]) -> Iterator[Entry]:
        if str(line.get("version")).removesuffix(".0") not in map(str, range(1, VERSION + 1)):
            raise InvalidInputError(
                f"The export's version ({place}) is not one that this release reads. Upgrade agent-memory."
            )
        self._count = 0
        not_kept = tuple(Capture(**dict(one)) for one in _Header.parse(line).not_kept)
        yield Origin(trusted=self._options.keep_trust, not_kept=not_kept)
        if self._options.project is not None:
            yield Remark("An export keeps its own projects, so --project was not used.")

    def _record(self, place: str, line: _Line) -> Record:
        if (line.type == "document") != (line.document is not None):
            raise InvalidInputError("`document` belongs on the line of each document, and on no other.")
        steps = [*((old.version, old.revision) for old in line.versions), (line.version, line.revision)]
        if any(earlier[0] >= later[0] or earlier[1] > later[1] for earlier, later in pairwise(steps)):
            raise InvalidInputError("`versions` must be in order, and earlier than the memory itself.")
        *earlier, revision = _revisions([*line.versions, line])
        memory = Memory(role=line.type, **{name: getattr(line, name) for name in _MEMORY_FIELDS})
        memory = replace(memory, revision=revision)
        versions = tuple(
            replace(Version(memory_id=line.id, **dict(old)), revision=own)
            for old, own in zip(line.versions, earlier, strict=True)
        )
        # Trust and pins are kept only for the lines of a whole export.
        if self._count is None or not self._options.keep_trust:
            memory = replace(memory, trust="imported", pinned=False)
            versions = tuple(replace(old, trust="imported", pinned=False) for old in versions)
        return Record(
            place=place,
            memory=memory,
            versions=versions,
            edges=tuple(edge.stored() for edge in line.edges if line.id in (edge.source_id, edge.target_id)),
            sources=line.sources if line.type == "insight" else (),
            quotes=line.quotes,
            document=_body(line.document) if line.document else None,
            captures=tuple(Capture(**dict(one)) for one in line.captures),
            lines=line.line_hashes if line.type == "activity" else (),
        )


def _revisions(states: Sequence[_Version | _Line]) -> list[int]:
    """A text that was edited in the file gets a revision of its own, as an edit in the store does."""
    steps = (max(new.revision - old.revision, new.text != old.text) for old, new in pairwise(states))
    return list(accumulate(steps, initial=states[0].revision))


def _body(document: _Document) -> DocumentBody:
    return DocumentBody(**document.model_dump(exclude={"recipe"}), recipe=ChunkingOptions(**dict(document.recipe)))
