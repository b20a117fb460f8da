"""Checking a whole store, and rebuilding what is derived. The text itself is never changed."""

import enum
import uuid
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
from agent_memory.schemas.base import pluralize
from agent_memory.store import Tx
from agent_memory.store.backend import DamagedStoreError
from agent_memory.store.migrations import GENERATION_KEY
from agent_memory.store.queries import documents, index, integrity, jobs, memories, meta
from agent_memory.store.queries.integrity import StoredMemory

# Each batch is a transaction of its own, so that a long check does not keep the log from being folded in.
_BATCH = 200
_IDS_SHOWN = 20
_REPAIR = "`agent-memory verify --repair` rebuilds what is derived from the text."
_RESTORE = (
    "Damaged text cannot be rebuilt. Go back to a backup with `agent-memory restore`, "
    "or write those memories again and load those documents again."
)

_MEMORY, _VERSION = TypeAdapter(Memory), TypeAdapter(Version)


@dataclass(slots=True)
class _Survey:
    checked: int = 0
    findings: list[Finding] = field(default_factory=list)
    to_mend: set[int] = field(default_factory=set)

    def note(self, check: str, detail: str, ids: Sequence[int] = (), *, repairable: bool = True) -> None:
        shown = tuple(ids[:_IDS_SHOWN]) or None
        self.findings.append(Finding(check=check, detail=detail, memories=shown, repairable=repairable))


def verify(ctx: Context, *, repair: bool = False) -> VerifyReply:
    if (path := ctx.store.backend.path) and not path.exists():
        raise NoStoreError(f"There is no store at {path}. Check MEMORY_DB; `agent-memory restore` lists the backups.")
    survey = _survey(ctx)
    if not repair:
        return VerifyReply(checked=survey.checked, problems=tuple(survey.findings), note=_advice(survey, _REPAIR))
    repaired: list[Finding] = []
    # A damaged index hides whatever lies behind it, so what is found after one repair gets a second.
    for _ in range(2):
        if any(finding.repairable for finding in survey.findings):
            _repair(ctx, survey)
            before, survey = survey, _survey(ctx)
            repaired += [finding for finding in before.findings if finding not in survey.findings]
    return VerifyReply(
        checked=survey.checked,
        problems=tuple(survey.findings),
        repaired=tuple(repaired),
        note=_advice(survey, _RESTORE) or _requeue(ctx),
    )


def _survey(ctx: Context) -> _Survey:
    survey, backend = _Survey(), ctx.store.backend
    try:
        with ctx.read() as tx:
            damage = backend.find_damage(tx.connection)
    except DamagedStoreError as error:
        damage = [error.finding]
    for line in damage:
        survey.note("integrity", line, repairable="index" in line.split())
    if damage:
        return survey
    _survey_memories(ctx, survey)
    with ctx.read() as tx:
        for column, count in integrity.count_dangling(tx).items():
            survey.note("references", f"{column} refers to something that is gone in {pluralize(count, 'row')}")
        if not integrity.vocabulary_agrees(tx):
            survey.note("vocabulary", "the word counts differ from the passages")
        if ids := integrity.with_broken_vectors(tx):
            survey.note("vectors", f"missing or cut short in {_memories(ids)}", ids)
    with ctx.write() as tx:
        if not backend.word_index_agrees(tx.connection):
            survey.note("index", "the search index differs from the passages")
    return survey


def _survey_memories(ctx: Context, survey: _Survey) -> None:
    flawed: defaultdict[Defect, list[int]] = defaultdict(list)
    for ids in _batches(ctx):
        survey.checked += len(ids)
        for memory_id, flaw in _inspect(ctx, ids):
            flawed[flaw].append(memory_id)
    for flaw, ids in flawed.items():
        survey.note(flaw.name.lower(), f"{flaw.value} in {_memories(ids)}", ids, repairable=flaw.repairable)
        survey.to_mend.update(ids if flaw.repairable else ())


def _batches(ctx: Context) -> Iterator[list[int]]:
    last = 0
    while True:
        with ctx.read() as tx:
            ids = integrity.ids_after(tx, last, _BATCH)
        if not ids:
            return
        yield ids
        last = ids[-1]


class Defect(enum.Enum):
    UNREADABLE = "a value cannot be right"
    TEXT = "the checksum fails"
    PASSAGES = "what search holds differs from the text"
    LABELS = "the index of tags, entities and summaries is wrong"

    @property
    def repairable(self) -> bool:
        return self in (Defect.PASSAGES, Defect.LABELS)


def _inspect(ctx: Context, ids: list[int]) -> list[tuple[int, Defect]]:
    try:
        with ctx.read() as tx:
            return [
                (item.memory.id, flaw) for item in integrity.stored_memories(tx, ids) for flaw in find_defects(tx, item)
            ]
    # Flipped bytes can leave a value that is not UTF-8, not JSON, not a date, or not of its column's type.
    except (StoreError, ValueError, TypeError, OverflowError, AttributeError):
        with ctx.read():
            # An outage of the whole store is raised here, and not blamed on a row.
            pass
    if len(ids) == 1:
        return [(ids[0], Defect.UNREADABLE)]
    return [found for memory_id in ids for found in _inspect(ctx, [memory_id])]


def _repair(ctx: Context, survey: _Survey) -> None:
    # First, since removing a passage from a word index that lacks it fails.
    with ctx.write() as tx:
        tx.backend.rebuild_indexes(tx.connection)
        integrity.remove_dangling(tx)
        integrity.remove_broken_vectors(tx)
    for memory_id in sorted(survey.to_mend):
        repair_memory(ctx, memory_id)
    with ctx.write() as tx:
        integrity.rewrite_vocabulary(tx)
        for memory_id in integrity.with_broken_vectors(tx):
            jobs.add(tx, "embed", memories.require(tx, memory_id))
        meta.put(tx, GENERATION_KEY, uuid.uuid4().hex)


def _requeue(ctx: Context) -> str | None:
    with ctx.write() as tx:
        retried = jobs.retry_parked(tx)
        bare = index.count_unembedded(tx, ctx.embedder.name)
    notes = [
        retried and f"{pluralize(retried, 'job')} that had been set aside will be tried again.",
        bare and f"The server, or `agent-memory reindex`, will embed {pluralize(bare, 'passage')}.",
    ]
    return " ".join(note for note in notes if note) or None


def _memories(ids: Sequence[int]) -> str:
    return pluralize(len(ids), "memory", "memories")


def _advice(survey: _Survey, if_repairable: str) -> str | None:
    ways = {if_repairable if finding.repairable else _RESTORE for finding in survey.findings}
    return " ".join(sorted(ways, reverse=True)) or None


def find_defects(tx: Tx, dossier: StoredMemory) -> Iterator[Defect]:
    """Nothing is compared with a damaged text: its index may be the last trace of the true words."""
    memory = dossier.memory
    if not _is_well_formed(dossier):
        yield Defect.UNREADABLE
        return
    document = documents.by_id(tx, memory.id) if memory.role == "document" else None
    if not _texts_are_intact(dossier) or (document and not storage.text_is_intact(tx, document)):
        yield Defect.TEXT
        return
    if document and not storage.chunks_are_intact(tx, document):
        yield Defect.PASSAGES
    if memory.role != "document" and not _passages_agree(dossier):
        yield Defect.PASSAGES
    if dossier.tags != set(memory.tags) or (memory.role != "document" and not _labels_agree(dossier)):
        yield Defect.LABELS


def repair_memory(ctx: Context, memory_id: int) -> None:
    """Looks again inside its own transaction, since the memory may have changed. The embed job adds the vectors."""
    with ctx.write() as tx:
        dossier = next(iter(integrity.stored_memories(tx, [memory_id])), None)
        if dossier is None or (found := set(find_defects(tx, dossier))) & {Defect.TEXT, Defect.UNREADABLE}:
            return
        memory = dossier.memory
        integrity.rewrite_tags(tx, memory)
        if memory.role != "document":
            if Defect.PASSAGES in found:
                _index_again(tx, dossier)
            indexing.refresh_hints(tx, memory)
            linking.index_mentions(tx, memory)
    if memory.role == "document" and Defect.PASSAGES in found:
        storage.rebuild(ctx, memory_id)


def _index_again(tx: Tx, dossier: StoredMemory) -> None:
    index.remove_memory(tx, dossier.memory.id)
    for revision, text in _texts(dossier).items():
        index.add(tx, replace(dossier.memory, revision=revision), indexing.passages_of(text))
    jobs.add(tx, "embed", dossier.memory)


def _texts(dossier: StoredMemory) -> dict[int, str]:
    """Earlier texts are indexed too, for `as_of`."""
    return {item.revision: item.text for item in dossier.versions} | {dossier.memory.revision: dossier.memory.text}


def _is_well_formed(dossier: StoredMemory) -> bool:
    """SQLite takes any value in any column, and a `state` that is none of ours would hide a memory unnoticed."""
    try:
        _MEMORY.validate_python(_fields(dossier.memory))
        for version in dossier.versions:
            _VERSION.validate_python(_fields(version))
    except ValidationError:
        return False
    # Versions of one revision differ in their labels only.
    texts = _texts(dossier)
    return all(version.text == texts[version.revision] for version in dossier.versions)


def _fields(record: Memory | Version) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _texts_are_intact(dossier: StoredMemory) -> bool:
    """An earlier text has no checksum of its own, but each of its passages has."""
    past = {item.revision: item.text for item in dossier.versions if item.revision != dossier.memory.revision}
    return memories.digest(dossier.memory.text) == dossier.digest and all(
        memories.digest(past[item.revision][item.span.start : item.span.end]) == dossier.passage_digests[item.id]
        for item in dossier.passages
        if item.revision in past
    )


def _passages_agree(dossier: StoredMemory) -> bool:
    stored = {(item.revision, item.position): (item.span, item.terms) for item in dossier.passages}
    expected = {
        (revision, position): (item.span, item.terms)
        for revision, text in _texts(dossier).items()
        for position, item in enumerate(indexing.passages_of(text))
    }
    return stored == expected and len(stored) == len(dossier.passages)


def _labels_agree(dossier: StoredMemory) -> bool:
    memory = dossier.memory
    first = [item for item in dossier.passages if (item.revision, item.position) == (memory.revision, 0)]
    hints_agree = all(list(item.hints) == indexing.hint_terms(memory) for item in first)
    return hints_agree and dossier.mentions == linking.mentioned(memory)
