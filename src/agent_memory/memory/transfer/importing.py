"""Importing a file in batches. Each is one transaction, and what is there is skipped, so a rerun carries on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from agent_memory.errors import AgentMemoryError, NoStoreError
from agent_memory.formats.entries import Entry, Note, Origin, ReadOptions, Record, Rejected, Remark
from agent_memory.formats.imports.detection import parse_file
from agent_memory.memory.context import Context
from agent_memory.memory.transfer.matching import KnownTexts
from agent_memory.memory.transfer.redaction import clean_descriptions
from agent_memory.memory.transfer.report import ImportReport
from agent_memory.memory.transfer.restoring import RecordImport
from agent_memory.memory.write import indexing, save
from agent_memory.memory.write.save import Draft
from agent_memory.records import Memory
from agent_memory.schemas.transfer import ImportReply, ImportRequest
from agent_memory.store.queries import jobs
from agent_memory.text.secrets import Redactor

_REPORT_EVERY = 2_500

# Other writers wait for one batch at most, which is about a fifth of a second.
BATCH = 256
_BATCH_CHARS = 200_000


def import_file(ctx: Context, request: ImportRequest) -> ImportReply:
    ctx.store.refuse_own_file(request.path)
    options = ReadOptions(
        project=request.project,
        text_column=request.text_column,
        date_order=request.date_order,
        keep_trust=not request.untrusted,
    )
    reading, tally = parse_file(request.path, options), ImportReport()
    reported = 0
    with ThreadPoolExecutor(1, "import") as embedding:
        steps = _steps(ctx, request, batches_of(reading.entries, tally), tally, embedding)
        for commit in _one_ahead(steps):
            commit()
            if tally.seen >= reported + _REPORT_EVERY:
                reported = tally.seen
                ctx.progress(f"{tally.seen:,} so far")
    if (tally.stored or tally.updated) and not request.dry_run:
        _hand_over(ctx, tally)
    return tally.reply(reading.format, dry_run=request.dry_run)


class Batch(NamedTuple):
    notes: list[Note]
    records: list[Record]
    origin: Origin


def _steps(
    ctx: Context, request: ImportRequest, batches: Iterable[Batch], tally: ImportReport, embedding: Executor
) -> Iterator[Callable[[], None]]:
    """Asking for a step starts its embedding, and calling it commits."""
    notes = NoteImport(ctx, tally, enrich=request.enrich)
    for origin, own in groupby(batches, lambda batch: batch.origin):
        records = RecordImport(ctx, origin, tally, enrich=request.enrich)
        for batch in own:
            if batch.notes:
                yield partial(notes.rehearse, batch.notes) if request.dry_run else notes.start(batch.notes, embedding)
            else:
                yield (
                    partial(records.rehearse, batch.records)
                    if request.dry_run
                    else records.start(batch.records, embedding)
                )
        if origin.last_id and not request.dry_run:
            yield partial(_finish, ctx, records)


def _finish(ctx: Context, records: RecordImport) -> None:
    with ctx.write() as tx:
        records.finish(tx)


def _one_ahead(steps: Iterator[Callable[[], None]]) -> Iterator[Callable[[], None]]:
    """So that the next batch is embedded while this one is written."""
    if waiting := next(steps, None):
        for step in steps:
            yield waiting
            waiting = step
        yield waiting


def _hand_over(ctx: Context, tally: ImportReport) -> None:
    ctx.wakeups.wake("enrich")
    with ctx.read() as tx:
        if jobs.any_left(tx, "embed"):
            ctx.wakeups.wake("embed")
            cause = f" {ctx.embedder.problem}" if ctx.embedder.problem else ""
            tally.remark(
                f"Some texts are found by keyword only until the server or `agent-memory reindex` embeds them.{cause}"
            )


def batches_of(entries: Iterable[Entry], tally: ImportReport) -> Iterator[Batch]:
    """Runs of notes, or of one store's records. A document is a batch by itself."""
    batch, chars = Batch([], [], Origin()), 0
    ids: set[int] = set()
    for entry in entries:
        if isinstance(entry, Rejected):
            tally.reject(entry.place, entry.reason)
        elif isinstance(entry, Remark):
            tally.remark(entry.text)
        else:
            # An id that comes again belongs to another store, as in lines picked from several exports.
            repeated = isinstance(entry, Record) and entry.memory.id in ids
            origin = entry if isinstance(entry, Origin) else Origin() if repeated else batch.origin
            if origin is not batch.origin or chars > _BATCH_CHARS or not _has_room(batch, entry):
                if batch.notes or batch.records:
                    yield batch
                ids = ids if origin is batch.origin else set()
                batch, chars = Batch([], [], origin), 0
            if isinstance(entry, Note):
                batch.notes.append(entry)
                chars += len(entry.request.text)
            elif isinstance(entry, Record):
                batch.records.append(entry)
                ids.add(entry.memory.id)
                chars += len(entry.memory.text)
    if batch.notes or batch.records:
        yield batch


def _has_room(batch: Batch, entry: Entry) -> bool:
    if not isinstance(entry, Record):
        return not batch.records and len(batch.notes) < BATCH
    has_document = entry.document or (batch.records and batch.records[0].document)
    return not batch.notes and not has_document and len(batch.records) < BATCH


class NoteImport:
    def __init__(self, ctx: Context, tally: ImportReport, *, enrich: bool) -> None:
        self._ctx, self._tally, self._enrich = ctx, tally, enrich
        self._known = KnownTexts()
        self._rehearsed: set[int] = set()

    def start(self, notes: Sequence[Note], embedding: Executor) -> Callable[[], None]:
        """Begin to embed the new ones. Calling the result commits them."""
        new = self._new(notes)
        passages = embedding.submit(indexing.prepare, self._ctx, [draft.memory.text for _, draft in new])
        return lambda: self._commit(new, passages.result())

    def rehearse(self, notes: Sequence[Note]) -> None:
        for _, draft in self._new(notes):
            if (identity := hash((draft.memory.project, draft.memory.text))) in self._rehearsed:
                self._tally.already_there += 1
            else:
                self._rehearsed.add(identity)
                self._tally.add(draft.memory)

    def _new(self, notes: Sequence[Note]) -> list[tuple[Note, Draft]]:
        drafts = [self._draft(note) for note in notes]
        holders: Mapping[str, list[Memory]] = {}
        with suppress(NoStoreError), self._ctx.read() as tx:
            holders = self._known.holders(tx, {draft.memory.text for draft in drafts})
        new = []
        for note, draft in zip(notes, drafts, strict=True):
            if any(_covers(memory, note, draft) for memory in holders.get(draft.memory.text, ())):
                self._tally.already_there += 1
            else:
                new.append((note, draft))
        return new

    def _draft(self, note: Note) -> Draft:
        draft, secrets = save.draft(note.request, self._ctx.access, "imported"), Redactor()
        if note.created_at or note.summary or note.entities or note.topics:
            described = replace(
                draft.memory,
                created_at=note.created_at or draft.memory.created_at,
                updated_at=note.updated_at or draft.memory.updated_at,
                summary=note.summary,
                entities=note.entities,
                topics=note.topics,
            )
            draft = replace(draft, memory=clean_descriptions(described, secrets))
        self._tally.note_secrets((*draft.redacted, *secrets.kinds))
        return draft

    def _commit(self, new: Sequence[tuple[Note, Draft]], passages: Sequence[indexing.Prepared]) -> None:
        if not new:
            return
        drafts = [replace(draft, passages=own) for (_, draft), own in zip(new, passages, strict=True)]
        with self._ctx.write() as tx:
            outcomes = save.commit_many(tx, drafts, confirm=False)
            for (note, _), outcome in zip(new, outcomes, strict=True):
                if isinstance(outcome, AgentMemoryError):
                    self._tally.reject(note.place, str(outcome))
                elif outcome.duplicate:
                    self._tally.already_there += 1
                else:
                    self._tally.add(outcome.memory)
                    if self._enrich and outcome.memory.summary is None:
                        jobs.add(tx, "enrich", outcome.memory)


def _covers(stored: Memory, note: Note, draft: Draft) -> bool:
    """Whether the note has nothing to add. What was edited or forgotten here is not brought back."""
    new = draft.memory
    if stored.role != "note" or stored.project != new.project:
        return False
    if stored.text != new.text or stored.state == "forgotten":
        return True
    # Said again on a later date, a fact that was corrected meanwhile holds again.
    said_again = note.dated and new.occurred_at > stored.occurred_at
    return not (said_again or draft.supersedes)
