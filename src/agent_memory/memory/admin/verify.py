"""Checking a whole store, and rebuilding its indexes and other derived data. The text itself is never changed."""

import enum
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace

from pydantic import TypeAdapter, ValidationError

from agent_memory.errors import NoStoreError, StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.documents import storage
from agent_memory.memory.write import indexing, linking
from agent_memory.records import Memory, Version
from agent_memory.schemas.admin import Finding, VerifyReply
from agent_memory.schemas.base import join_sentences, pluralize
from agent_memory.store import Tx
from agent_memory.store.backend import DamagedStoreError
from agent_memory.store.queries import documents, index, integrity, jobs, memories, meta
from agent_memory.store.queries.integrity import StoredMemory
from agent_memory.text.paths import base_name

# Each batch is its own transaction, so that a long check does not block checkpoints.
_BATCH_SIZE = 200
_IDS_SHOWN = 20
_REPAIR = "`agent-memory verify --repair` rebuilds what is derived from the text."
_RESTORE = (
    "Damaged text cannot be rebuilt. Go back to a backup with `agent-memory restore`, "
    "or write those memories again and load those documents again."
)
_MEMORY, _VERSION = TypeAdapter(Memory), TypeAdapter(Version)


@dataclass(slots=True)
class _Report:
    checked: int = 0
    findings: list[Finding] = field(default_factory=list)
    to_repair: set[int] = field(default_factory=set)

    def add(self, check: str, detail: str, ids: Sequence[int] = (), *, repairable: bool = True) -> None:
        shown = tuple(ids[:_IDS_SHOWN]) or None
        self.findings.append(Finding(check=check, detail=detail, memories=shown, repairable=repairable))


class _Defect(enum.Enum):
    UNREADABLE = "a value is invalid"
    TEXT = "the checksum fails"
    PASSAGES = "the indexed passages differ from the text"
    LABELS = "the index of tags, files, entities and summaries is wrong"

    @property
    def repairable(self) -> bool:
        return self in (_Defect.PASSAGES, _Defect.LABELS)


def verify(ctx: Context, *, repair: bool = False) -> VerifyReply:
    if (path := ctx.store.backend.path) and not path.exists():
        raise NoStoreError(f"There is no store at {path}. Check MEMORY_DB; `agent-memory restore` lists the backups.")
    report = _check_store(ctx)
    if not repair:
        return VerifyReply(checked=report.checked, problems=tuple(report.findings), note=_advice(report, _REPAIR))
    repaired: list[Finding] = []
    # A damaged index hides other problems, so what is found after one repair gets a second.
    for _ in range(2):
        if any(finding.repairable for finding in report.findings):
            _repair(ctx, report)
            before, report = report, _check_store(ctx)
            repaired += [finding for finding in before.findings if finding not in report.findings]
    return VerifyReply(
        checked=report.checked,
        problems=tuple(report.findings),
        repaired=tuple(repaired),
        note=_advice(report, _RESTORE) or _requeue(ctx),
    )


def _check_store(ctx: Context) -> _Report:
    report, backend = _Report(), ctx.store.backend
    try:
        with ctx.read() as tx:
            damage = backend.find_damage(tx.connection)
    except DamagedStoreError as error:
        damage = [error.finding]
    for line in damage:
        report.add("integrity", line, repairable="index" in line.split())
    if damage:
        return report
    _check_memories(ctx, report)
    with ctx.read() as tx:
        for column, count in integrity.count_dangling(tx).items():
            report.add("references", f"{column} refers to something that is gone in {pluralize(count, 'row')}")
        if not integrity.vocabulary_agrees(tx):
            report.add("vocabulary", "the word counts differ from the passages")
        if ids := integrity.with_broken_vectors(tx):
            report.add("vectors", f"missing or cut short in {_memories(ids)}", ids)
    with ctx.write() as tx:
        if not backend.word_index_agrees(tx.connection):
            report.add("index", "the search index differs from the passages")
    return report


def _check_memories(ctx: Context, report: _Report) -> None:
    defective: defaultdict[_Defect, list[int]] = defaultdict(list)
    for ids in _batches(ctx):
        report.checked += len(ids)
        for memory_id, defect in _check_batch(ctx, ids):
            defective[defect].append(memory_id)
    for defect, ids in defective.items():
        report.add(defect.name.lower(), f"{defect.value} in {_memories(ids)}", ids, repairable=defect.repairable)
        report.to_repair.update(ids if defect.repairable else ())


def _batches(ctx: Context) -> Iterator[list[int]]:
    last = 0
    while True:
        with ctx.read() as tx:
            ids = integrity.ids_after(tx, last, _BATCH_SIZE)
        if not ids:
            return
        yield ids
        last = ids[-1]


def _check_batch(ctx: Context, ids: list[int]) -> list[tuple[int, _Defect]]:
    try:
        with ctx.read() as tx:
            stored = integrity.stored_memories(tx, ids)
            return [(item.memory.id, defect) for item in stored for defect in _find_defects(tx, item)]
    # Flipped bytes can leave a value that is not UTF-8, not JSON, not a date, or not of its column's type.
    except (StoreError, ValueError, TypeError, OverflowError, AttributeError):
        with ctx.read():
            # An outage of the whole store is raised here, and not blamed on a row.
            pass
    if len(ids) == 1:
        return [(ids[0], _Defect.UNREADABLE)]
    return [found for memory_id in ids for found in _check_batch(ctx, [memory_id])]


def _repair(ctx: Context, report: _Report) -> None:
    # First, since removing a passage from a word index that lacks it fails.
    with ctx.write() as tx:
        tx.backend.rebuild_indexes(tx.connection)
        integrity.remove_dangling(tx)
        integrity.remove_broken_vectors(tx)
    for memory_id in sorted(report.to_repair):
        _repair_memory(ctx, memory_id)
    with ctx.write() as tx:
        integrity.rewrite_vocabulary(tx)
        for memory_id in integrity.with_broken_vectors(tx):
            jobs.add_embeddings(tx, [memories.require(tx, memory_id)])
        meta.drop_caches(tx)


def _requeue(ctx: Context) -> str | None:
    with ctx.write() as tx:
        retried = jobs.retry_parked(tx)
        unembedded = index.count_unembedded(tx, ctx.embedder.name)
    jobs_note = retried and f"{pluralize(retried, 'job')} that had been set aside will be tried again."
    vectors_note = (
        unembedded and f"The server, or `agent-memory reindex`, will embed {pluralize(unembedded, 'passage')}."
    )
    return join_sentences(jobs_note, vectors_note) or None


def _memories(ids: Sequence[int]) -> str:
    return pluralize(len(ids), "memory", "memories")


def _advice(report: _Report, if_repairable: str) -> str | None:
    advice = {if_repairable if finding.repairable else _RESTORE for finding in report.findings}
    return " ".join(sorted(advice, reverse=True)) or None


def _find_defects(tx: Tx, stored: StoredMemory) -> Iterator[_Defect]:
    """Nothing is compared with a damaged text, since its index may be the last trace of the original."""
    memory = stored.memory
    if not _is_well_formed(stored):
        yield _Defect.UNREADABLE
        return
    document = documents.by_id(tx, memory.id) if memory.role == "document" else None
    if not _texts_are_intact(stored) or (document and not storage.text_is_intact(tx, document)):
        yield _Defect.TEXT
        return
    if document and not storage.chunks_are_intact(tx, document):
        yield _Defect.PASSAGES
    if memory.role != "document" and not _passages_agree(stored):
        yield _Defect.PASSAGES
    is_indexed = (stored.tags, stored.file_names) == (set(memory.tags), set(map(base_name, memory.files)))
    if not is_indexed or (memory.role != "document" and not _labels_agree(stored)):
        yield _Defect.LABELS


def _repair_memory(ctx: Context, memory_id: int) -> None:
    """Checks again inside its own transaction, since the memory may have changed. The embed job adds the vectors."""
    with ctx.write() as tx:
        stored = next(iter(integrity.stored_memories(tx, [memory_id])), None)
        if stored is None or (found := set(_find_defects(tx, stored))) & {_Defect.TEXT, _Defect.UNREADABLE}:
            return
        memory = stored.memory
        memories.reindex_labels(tx, memory)
        if memory.role != "document":
            if _Defect.PASSAGES in found:
                _reindex(tx, stored)
            indexing.refresh_hints(tx, memory)
            linking.index_mentions(tx, memory)
    if memory.role == "document" and _Defect.PASSAGES in found:
        storage.rebuild(ctx, memory_id)


def _reindex(tx: Tx, stored: StoredMemory) -> None:
    index.remove_memory(tx, stored.memory.id)
    for revision, text in _texts(stored).items():
        indexing.attach(tx, replace(stored.memory, revision=revision), indexing.passages_of(text))
    jobs.add_embeddings(tx, [stored.memory])


def _texts(stored: StoredMemory) -> dict[int, str]:
    """Earlier texts are indexed too, for `as_of`."""
    return {item.revision: item.text for item in stored.versions} | {stored.memory.revision: stored.memory.text}


def _is_well_formed(stored: StoredMemory) -> bool:
    """SQLite accepts any value in any column, and an unknown `state` would silently hide a memory."""
    try:
        _MEMORY.validate_python(_fields(stored.memory))
        for version in stored.versions:
            _VERSION.validate_python(_fields(version))
    except ValidationError:
        return False
    # Versions of one revision differ in their labels only.
    texts = _texts(stored)
    return all(version.text == texts[version.revision] for version in stored.versions)


def _fields(record: Memory | Version) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _texts_are_intact(stored: StoredMemory) -> bool:
    """An earlier text has no checksum of its own, but each of its passages has."""
    past = {item.revision: item.text for item in stored.versions if item.revision != stored.memory.revision}
    return memories.digest(stored.memory.text) == stored.digest and all(
        memories.digest(past[item.revision][item.span.start : item.span.end]) == stored.passage_digests[item.id]
        for item in stored.passages
        if item.revision in past and item.position >= 0
    )


def _passages_agree(stored: StoredMemory) -> bool:
    memory, of_text = stored.memory, [item for item in stored.passages if item.position >= 0]
    cues = sorted(
        (item.position, item.span.heading)
        for item in stored.passages
        if item.position < 0 and item.revision == memory.revision
    )
    actual = {(item.revision, item.position): (item.span, item.terms) for item in of_text}
    expected = {
        (revision, position): (item.span, item.terms)
        for revision, text in _texts(stored).items()
        for position, item in enumerate(indexing.passages_of(text))
    }
    return actual == expected and len(actual) == len(of_text) and tuple(cue for _, cue in cues) == memory.recall_when


def _labels_agree(stored: StoredMemory) -> bool:
    memory = stored.memory
    first = [item for item in stored.passages if (item.revision, item.position) == (memory.revision, 0)]
    hints_agree = all(list(item.hints) == indexing.hint_terms(memory) for item in first)
    return hints_agree and stored.mentions == linking.mentioned(memory)
