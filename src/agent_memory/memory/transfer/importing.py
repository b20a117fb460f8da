"""Importing a file, one transaction for each batch. Known texts are skipped, so running it again resumes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from agent_memory.errors import AgentMemoryError, NoStoreError
from agent_memory.formats.entries import Entry, Note, Origin, ReadOptions, Record, Rejected, Remark, WholeFile
from agent_memory.formats.imports.detection import parse_file
from agent_memory.formats.imports.markdown_reader import DECISIONS, MEMORY_FILES, RULES
from agent_memory.memory.context import Context
from agent_memory.memory.transfer.matching import ImportReport, KnownTexts, PurgeFilter
from agent_memory.memory.transfer.reimport import InstructionFiles
from agent_memory.memory.transfer.restoring import RecordImporter, clean_descriptions
from agent_memory.memory.write import save
from agent_memory.memory.write.save import Draft
from agent_memory.records import Memory
from agent_memory.schemas.fields import source_project
from agent_memory.schemas.transfer import ImportReply, ImportRequest
from agent_memory.store.queries import jobs, purges
from agent_memory.text.secrets import Redactor

_PROGRESS_EVERY = 2_500
# Other writers wait for one batch at most, which is about half a second on SQLite.
BATCH = 128
_BATCH_CHARS = 200_000


class Batch(NamedTuple):
    notes: list[Note]
    records: list[Record]
    origin: Origin


def import_file(ctx: Context, request: ImportRequest) -> ImportReply:
    ctx.store.refuse_own_file(request.path)
    options = ReadOptions(
        project=request.project,
        text_column=request.text_column,
        date_order=request.date_order,
        encoding=request.encoding,
        keep_trust=not request.untrusted,
    )
    parsed, report = parse_file(request.path, options), ImportReport()
    default = ctx.here.project if ctx.here and request.project is None else None
    entries = (_in_project(entry, default) for entry in parsed.entries) if default else parsed.entries
    files = InstructionFiles(ctx.access, request.project or default)
    _import_batches(ctx, request, batches_of(files.track(entries), report), report)
    if files:
        with suppress(NoStoreError), ctx.read() if request.dry_run else ctx.write() as tx:
            report.superseded = files.supersede_removed(tx, request.path, dry_run=request.dry_run)
    if (report.stored or report.updated) and not request.dry_run:
        _wake_background(ctx, report)
    if default and report.stored:
        counts = ", ".join(f"{project} {count:,}" for project, count in report.by_project.most_common())
        report.remark(f"By project: {counts}.")
    elif parsed.format in (RULES, MEMORY_FILES, DECISIONS) and not (request.project or default):
        report.remark("Without --project these are global, so every project sees them.")
    return report.reply(parsed.format, dry_run=request.dry_run)


def _in_project(entry: Entry, default: str) -> Entry:
    """For a note that names no project, even by its source. The records of a whole store keep theirs, global too."""
    if not isinstance(entry, Note) or entry.request.project or source_project(entry.request.source):
        return entry
    return replace(entry, request=entry.request.model_copy(update={"project": default}))


def batches_of(entries: Iterable[Entry], report: ImportReport) -> Iterator[Batch]:
    """Group the entries into batches of plain notes, or of one export's records. A document gets its own batch."""
    batch, chars = Batch([], [], Origin()), 0
    ids: set[int] = set()
    for entry in entries:
        if isinstance(entry, Rejected):
            report.reject(entry.place, entry.reason)
        elif isinstance(entry, Remark):
            report.remark(entry.text)
        elif not isinstance(entry, WholeFile):
            # A repeated id comes from another store, as when lines from several exports are joined.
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


def _import_batches(ctx: Context, request: ImportRequest, batches: Iterable[Batch], report: ImportReport) -> None:
    purged, reported = purges.Purged(), 0
    with suppress(NoStoreError), ctx.read() as tx:
        purged = purges.load(tx)
    purge_filter = PurgeFilter(purged, report, include=request.include_purged)
    notes = _NoteImporter(ctx, report, purge_filter, enrich=request.enrich)
    with ThreadPoolExecutor(1, "import") as embedding:
        for origin, group in groupby(batches, lambda batch: batch.origin):
            records = RecordImporter(ctx, origin, report, purge_filter, enrich=request.enrich)
            begun = (
                records.begin(batch.records, embedding, dry_run=request.dry_run)
                if batch.records
                else notes.begin(batch.notes, embedding, dry_run=request.dry_run)
                for batch in group
            )
            # Each batch is written while the next is being embedded.
            for finish, _ in pairwise(chain(begun, [_nothing])):
                finish()
                if report.seen >= reported + _PROGRESS_EVERY:
                    reported = report.seen
                    ctx.progress(f"{report.seen:,} so far")
            if origin.last_id and not request.dry_run:
                with ctx.write() as tx:
                    records.finish(tx)


def _nothing() -> None:
    """What follows the last batch."""


def _wake_background(ctx: Context, report: ImportReport) -> None:
    ctx.wakeups.wake("enrich")
    with ctx.read() as tx:
        if jobs.any_left(tx, "embed"):
            ctx.wakeups.wake("embed")
            cause = f" {ctx.embedder.problem}" if ctx.embedder.problem else ""
            report.remark(
                f"Some texts are found by keyword only until the server or `agent-memory reindex` embeds them.{cause}"
            )


def _has_room(batch: Batch, entry: Entry) -> bool:
    if not isinstance(entry, Record):
        return not batch.records and len(batch.notes) < BATCH
    has_document = entry.document or (batch.records and batch.records[0].document)
    return not batch.notes and not has_document and len(batch.records) < BATCH


class _NoteImporter:
    def __init__(self, ctx: Context, report: ImportReport, purged: PurgeFilter, *, enrich: bool) -> None:
        self._ctx, self._report, self._purged, self._enrich = ctx, report, purged, enrich
        self._known = KnownTexts()
        self._previewed: set[int] = set()

    def begin(self, notes: Sequence[Note], embedding: Executor, *, dry_run: bool) -> Callable[[], None]:
        """Start to embed the new ones. The result stores them."""
        new = self._new(notes)
        drafts = [draft for _, draft in new]
        if dry_run or not new:
            return lambda: self._preview(drafts)
        embedded = embedding.submit(save.embed, self._ctx, drafts)
        return lambda: self._store([note for note, _ in new], embedded.result())

    def _store(self, notes: Sequence[Note], drafts: Sequence[Draft]) -> None:
        with self._ctx.write() as tx:
            outcomes = save.commit_many(tx, drafts, confirm=False)
            for note, outcome in zip(notes, outcomes, strict=True):
                if isinstance(outcome, AgentMemoryError):
                    self._report.reject(note.place, str(outcome))
                elif outcome.duplicate:
                    self._report.already_there += 1
                else:
                    self._report.add(outcome.memory)
                    if self._enrich and outcome.memory.role == "note" and outcome.memory.summary is None:
                        jobs.add(tx, "enrich", outcome.memory)

    def _preview(self, drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            if (identity := hash((draft.memory.project, draft.memory.text))) in self._previewed:
                self._report.already_there += 1
            else:
                self._previewed.add(identity)
                self._report.add(draft.memory)

    def _new(self, notes: Sequence[Note]) -> list[tuple[Note, Draft]]:
        drafts = [self._draft(note) for note in notes]
        by_text: Mapping[str, list[Memory]] = {}
        with suppress(NoStoreError), self._ctx.read() as tx:
            by_text = self._known.with_texts(tx, {draft.memory.text for draft in drafts})
        new = []
        for note, draft in zip(notes, drafts, strict=True):
            if any(_covers(memory, note, draft) for memory in by_text.get(draft.memory.text, ())):
                self._report.already_there += 1
            elif memory := self._purged.note(draft.memory):
                new.append((note, replace(draft, memory=memory)))
        return new

    def _draft(self, note: Note) -> Draft:
        draft, redactor = save.draft(note.request, self._ctx.access, "imported"), Redactor()
        if note.created_at or note.summary or note.entities or note.topics:
            described = replace(
                draft.memory,
                created_at=note.created_at or draft.memory.created_at,
                updated_at=note.updated_at or draft.memory.updated_at,
                summary=note.summary,
                entities=note.entities,
                topics=note.topics,
            )
            draft = replace(draft, memory=clean_descriptions(described, redactor))
        self._report.add_redacted((*note.redacted, *draft.redacted, *redactor.kinds))
        return draft


def _covers(stored: Memory, note: Note, draft: Draft) -> bool:
    """Whether the stored memory makes the note redundant. Edited and forgotten memories do, and are not restored."""
    new = draft.memory
    if stored.role != new.role or stored.project != new.project:
        return False
    if stored.text != new.text or stored.state == "forgotten":
        return True
    # A fact that was corrected, and is then stated again with a later date, is true again.
    repeated_later = note.dated and new.occurred_at > stored.occurred_at
    return not (repeated_later or draft.supersedes)
