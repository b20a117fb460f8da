"""A shared memory as a Markdown file: front matter with its labels, then its text."""

import hashlib
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import yaml

from agent_memory import limits
from agent_memory.checkout.repository import Repository
from agent_memory.decoding import decode, normalize_text, strip_code_fence
from agent_memory.errors import InvalidInputError
from agent_memory.formats.entries import ReadOptions, Rejected
from agent_memory.formats.imports.fields import RowReader, match_field
from agent_memory.records import ACTIVITY_KINDS, Kind, Memory
from agent_memory.text.front_matter import front_matter_end, split_front_matter
from agent_memory.text.paths import normalize_path, with_named

# The fingerprint of a file that is not there, and of a memory that is archived.
ABSENT = ""
# What a file and its memory must agree on. The date is synced only when the text changes.
FIELDS = ("text", "kind", "tags", "files", "recall_when")
# A file cannot set its own trust, project, importance or pin.
_READ_FIELDS = {*FIELDS[1:], "category", "occurred_at"}
_KEY = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_OUTSIDE = re.compile(r"(?:~|\.\.|[A-Za-z]:)?/")
_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
# A note may quote a conflict. Its markers get one more backslash in the file.
_QUOTED_MARKER = r"(?m)^{}(?=\\*(?:<{{7}}|>{{7}}))"
# Four bytes a character, and room for the front matter.
MAX_BYTES = 5 * limits.TEXT_CHARS
_NAME_WORDS, _NAME_CHARS, _NAME_KEY_CHARS = 8, 48, 6


@dataclass(frozen=True, slots=True, kw_only=True)
class SharedNote:
    text: str
    kind: Kind = "general"
    tags: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    recall_when: tuple[str, ...] = ()
    # A file that was written by hand may have neither.
    key: str | None = None
    date: datetime | None = None

    @classmethod
    def of(cls, memory: Memory, key: str, repository: Repository) -> Self:
        """Absolute paths are made relative to the repository, or left out."""
        files = (_from_root(path, repository) for path in memory.files)
        return cls(
            text=memory.text,
            kind=memory.kind,
            tags=memory.tags,
            files=tuple(dict.fromkeys(filter(None, files))),
            recall_when=memory.recall_when,
            key=key,
            date=memory.occurred_at,
        )

    def has_text(self, text: str) -> bool:
        return _hash(_trimmed(self.text)) == _hash(_trimmed(text))

    def fingerprint(self) -> str:
        """A hash for each of FIELDS, so that changes to different fields can be merged."""
        values = (_trimmed(self.text), self.kind, *("\0".join(sorted(getattr(self, name))) for name in FIELDS[2:]))
        return ".".join(map(_hash, values))


def differing_fields(one: str, other: str) -> set[str]:
    """The fields in which two fingerprints differ."""
    if ABSENT in (one, other):
        return set() if one == other else set(FIELDS)
    return {name for name, a, b in zip(FIELDS, one.split("."), other.split("."), strict=True) if a != b}


def with_fields_of(fingerprint: str, other: str, names: Collection[str]) -> str:
    if not names:
        return fingerprint
    parts = zip(FIELDS, fingerprint.split("."), other.split("."), strict=True)
    return ".".join(theirs if name in names else own for name, own, theirs in parts)


def file_name(note: SharedNote) -> str:
    """Its first words, and enough of its key that two people's files never share a name."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", note.text[:1000]).lower())[:_NAME_WORDS]
    while len(words) > 1 and len("-".join(words)) > _NAME_CHARS:
        words.pop()
    return f"{'-'.join(words)[:_NAME_CHARS] or 'note'}-{(note.key or '')[:_NAME_KEY_CHARS]}.md"


def render(note: SharedNote, replacing: bytes | None = None) -> bytes:
    """`replacing` is the file's present content, whose fields that we do not read are kept."""
    labels = {name: list(getattr(note, name)) for name in FIELDS[2:] if getattr(note, name)}
    settings = {"key": note.key, "kind": note.kind, **labels}
    front = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False, width=limits.TEXT_CHARS)
    date = f"date: {note.date.isoformat(timespec='seconds').replace('+00:00', 'Z')}\n" if note.date else ""
    text = re.sub(_QUOTED_MARKER.format(""), r"\\", _trimmed(note.text))
    return f"---\n{front}{date}{_other_fields(replacing) if replacing else ''}---\n\n{text}\n".encode()


def parse(data: bytes) -> SharedNote:
    """Raises InvalidInputError with the cause."""
    if len(data) > MAX_BYTES:
        raise InvalidInputError(f"It is over a note's limit of {limits.TEXT_CHARS:,} characters. Split it.")
    whole = decode(data)
    if marker := _CONFLICT_MARKER.search(whole):
        line = whole.count("\n", 0, marker.start()) + 1
        raise InvalidInputError(f"It has a merge conflict. Resolve the conflict at line {line}.")
    # Strictly, since front matter that was misread would replace a memory's text or labels.
    settings, body = split_front_matter(strip_code_fence(whole), strict=True)
    body = body if settings else whole
    if not (text := re.sub(_QUOTED_MARKER.format(r"\\"), "", _trimmed(body))):
        raise InvalidInputError("It has no text. Write some, or delete the file.")
    key = str(settings.get("key", "")).strip().lower()
    if key and not _KEY.fullmatch(key):
        raise InvalidInputError("Its `key` is not one word of up to 64 letters and digits. Restore or remove it.")
    row = {name: value for name, value in settings.items() if _is_read(name)}
    entry = RowReader(ReadOptions()).read("", row | {"text": text})
    if isinstance(entry, Rejected):
        raise InvalidInputError(entry.reason)
    request = entry.request
    if request.kind in ACTIVITY_KINDS:
        raise InvalidInputError(f"Only notes are shared, and its `kind` is {request.kind}. Give it another.")
    return SharedNote(
        text=text,
        kind=request.kind or "general",
        tags=tuple(dict.fromkeys(tag.lower() for tag in request.tags)),
        files=with_named(map(normalize_path, request.files), text),
        recall_when=request.recall_when,
        key=key or None,
        date=request.occurred_at,
    )


def _other_fields(data: bytes) -> str:
    """Copied as YAML nodes and not as values, so that each keeps its spelling and its type."""
    text = strip_code_fence(decode(data))
    if not split_front_matter(text, strict=True)[0]:
        return ""
    node = next(yaml.compose_all(text[: front_matter_end(text)].lstrip(), yaml.SafeLoader))
    pairs = [pair for pair in node.value if pair[0].value.lower() != "key" and not _is_read(pair[0].value)]
    others = yaml.MappingNode(node.tag, pairs, flow_style=False)
    return str(yaml.serialize(others, allow_unicode=True, width=limits.TEXT_CHARS)) if pairs else ""


def _is_read(name: str) -> bool:
    return (match_field(name.lower()) or ("",))[0] in _READ_FIELDS


def _from_root(path: str, repository: Repository) -> str | None:
    if not _OUTSIDE.match(path):
        return path
    return repository.relative_path(path) if Path(path).is_absolute() else None


def _hash(value: str) -> str:
    return value and hashlib.blake2b(unicodedata.normalize("NFC", value).encode(), digest_size=8).hexdigest()


def _trimmed(text: str) -> str:
    """Without the blanks that editors add to the ends of lines and of files, or remove from them."""
    return "\n".join(line.rstrip() for line in normalize_text(text).split("\n")).strip("\n")
