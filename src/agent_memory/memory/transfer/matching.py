"""Finding which of a file's memories the store already has, even if they were edited, archived or purged since."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from agent_memory.formats.entries import Record
from agent_memory.memory.transfer.report import ImportReport
from agent_memory.records import Memory, Version, now
from agent_memory.store import Tx
from agent_memory.store.queries import history, memories
from agent_memory.store.queries.purges import Purged

_IMMUTABLE_FIELDS = ("role", "project", "source", "created_at")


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
