"""Sorting an import's memories into new, known and purged ones, and keeping the totals."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agent_memory.formats.entries import Record
from agent_memory.records import Memory, Version, now
from agent_memory.schemas.base import local_day
from agent_memory.schemas.transfer import ImportReply, Problem
from agent_memory.store import Tx
from agent_memory.store.queries import history, memories
from agent_memory.store.queries.purges import Purged

_PREVIEWED = 5
_PREVIEW_CHARS = 160
_IMMUTABLE_FIELDS = ("role", "project", "source", "created_at")


@dataclass(slots=True)
class ImportReport:
    stored: int = 0
    updated: int = 0
    superseded: int = 0
    already_there: int = 0
    purged: int = 0
    rejected: list[Problem] = field(default_factory=list)
    redacted: dict[str, None] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)
    by_project: Counter[str] = field(default_factory=Counter)
    first_stored: list[Memory] = field(default_factory=list)

    @property
    def seen(self) -> int:
        return self.stored + self.updated + self.already_there + self.purged + len(self.rejected)

    def add(self, memory: Memory) -> None:
        self.stored += 1
        self.by_project[memory.project] += 1
        if len(self.first_stored) < _PREVIEWED:
            self.first_stored.append(memory)

    def reject(self, place: str, reason: str) -> None:
        self.rejected.append(Problem(place=place, reason=reason))

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def add_redacted(self, kinds: Iterable[str]) -> None:
        self.redacted.update(dict.fromkeys(kinds))

    def reply(self, format_name: str, *, dry_run: bool) -> ImportReply:
        return ImportReply(
            format=format_name,
            dry_run=dry_run or None,
            stored=self.stored,
            updated=self.updated,
            superseded=self.superseded or None,
            already_there=self.already_there,
            purged=self.purged or None,
            rejected=tuple(sorted(self.rejected, key=_line)),
            redacted=tuple(self.redacted) or None,
            notes=tuple(self.remarks) or None,
            preview=tuple(map(_previewed, self.first_stored)) if dry_run and self.stored else None,
        )


def _line(problem: Problem) -> float:
    """The sort key: the store may reject a line after the reader has rejected later ones."""
    found = re.match(r"line (\d+)", problem.place)
    return int(found[1]) if found else math.inf


def _previewed(memory: Memory) -> str:
    words = " ".join(memory.text.split())
    labels = ", ".join((local_day(memory.occurred_at), memory.project, memory.kind, *memory.tags))
    return f"  ({labels}) {words[:_PREVIEW_CHARS]}{'...' * (len(words) > _PREVIEW_CHARS)}"


@dataclass(frozen=True, slots=True)
class Match:
    """The stored memory that corresponds to an exported record."""

    memory: Memory
    history: tuple[Version, ...]
    # False if the two merely have the same text, and were written separately.
    same_origin: bool

    def is_behind(self, record: Record) -> bool:
        """Whether the record is a later version of this memory."""
        ours, theirs = self.memory, record.memory
        continues = ours.version <= theirs.version and texts_of(record).get(ours.revision) == ours.text
        return self.same_origin and continues and ours.updated_at < theirs.updated_at

    def ever_had_text(self, text: str) -> bool:
        return text == self.memory.text or any(old.text == text for old in self.history)


class KnownTexts:
    def __init__(self) -> None:
        self._past: dict[str, set[int]] | None = None

    def with_texts(self, tx: Tx, texts: Collection[str]) -> Mapping[str, list[Memory]]:
        """For each text, the memories that have it or had it once."""
        if self._past is None:
            self._past = history.past_digests(tx)
        by_digest = {memories.digest(text): text for text in texts}
        found: defaultdict[str, list[Memory]] = defaultdict(list)
        for memory in memories.with_digests(tx, by_digest):
            found[memory.text].append(memory)
        for digest in by_digest.keys() & self._past.keys():
            found[by_digest[digest]] += memories.by_ids(tx, self._past[digest]).values()
        return found

    def matches(self, tx: Tx, records: Sequence[Record], taken: Collection[int]) -> dict[int, Match]:
        """By the record's id. A memory matches at most one record, since an export may have the same text twice."""
        by_text = self.with_texts(tx, {text for record in records for text in texts_of(record).values()})
        chosen: dict[int, tuple[Memory, bool]] = {}
        used: set[int] = set()
        for fits in (_is_original, _is_duplicate):
            for record in (record for record in records if record.memory.id not in chosen):
                candidates = (memory for text in texts_of(record).values() for memory in by_text[text])
                free = (memory for memory in candidates if memory.id not in taken and memory.id not in used)
                if match := next((memory for memory in free if fits(record, memory)), None):
                    chosen[record.memory.id] = match, fits is _is_original
                    used.add(match.id)
        histories = history.histories(tx, used)
        return {id_: Match(match, histories.get(match.id, ()), same) for id_, (match, same) in chosen.items()}


class PurgeFilter:
    """Keeps what was purged out of an import, unless the user asks for it."""

    def __init__(self, purged: Purged, report: ImportReport, *, include: bool = False) -> None:
        self._purged, self._report, self._include = purged, report, include
        # The file's ids of the records that were left out.
        self._left_out: set[int] = set()

    def note(self, memory: Memory) -> Memory | None:
        """In any project, since a file's notes go to the project of the folder where the import runs."""
        return self._decide(memory) if self._purged.projects_of(memory.text) else memory

    def record(self, record: Record) -> Record | None:
        is_purged = self._purged.has_memory(record.memory, texts_of(record).values())
        if not is_purged and self._left_out.isdisjoint(record.sources):
            return record
        if memory := self._decide(record.memory):
            return replace(record, memory=memory)
        self._left_out.add(record.memory.id)
        return None

    def _decide(self, memory: Memory) -> Memory | None:
        if self._include:
            # Later than the purge, or it would be erased from future backups.
            return replace(memory, updated_at=now())
        self._report.purged += 1
        return None


def texts_of(record: Record) -> dict[int, str]:
    """By revision, oldest first."""
    return {old.revision: old.text for old in record.versions} | {record.memory.revision: record.memory.text}


def _is_original(record: Record, memory: Memory) -> bool:
    """Compares the fields that no edit changes."""
    return all(getattr(record.memory, name) == getattr(memory, name) for name in _IMMUTABLE_FIELDS)


def _is_duplicate(record: Record, memory: Memory) -> bool:
    equal = all(getattr(record.memory, name) == getattr(memory, name) for name in ("role", "project", "text", "state"))
    return equal and memory.state == "current" and not record.versions
