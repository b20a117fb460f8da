"""Importing another store's exported records, with their history and links."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count, pairwise
from typing import Literal

from agent_memory import limits
from agent_memory.errors import InvalidInputError, NoStoreError
from agent_memory.formats.entries import DocumentBody, Origin, Record
from agent_memory.memory.context import Context
from agent_memory.memory.documents import save
from agent_memory.memory.documents.content import Content, clean
from agent_memory.memory.transfer.matching import ImportReport, KnownTexts, Match, PurgeFilter, texts_of
from agent_memory.memory.write import indexing, linking
from agent_memory.memory.write.save import clean_cues, clean_files
from agent_memory.records import WRITTEN_ROLES, Edge, Memory
from agent_memory.store import Tx
from agent_memory.store.queries import activity, documents, graph, history, index, insights, jobs, memories
from agent_memory.store.queries.documents import Document
from agent_memory.text.paths import with_named
from agent_memory.text.secrets import Redactor

_RENUMBERED = "Memories got new ids where theirs had been used in this store. Their links were carried over."
# A file must not be able to exhaust the ids. JavaScript clients lose precision a little above this.
_MAX_KEPT_ID = 2**48
Passages = Callable[[str], indexing.Prepared]


@dataclass(frozen=True, slots=True)
class _Link:
    start: int
    end: int
    kind: Literal["replaced_by", "outdated_by", "source"] | Edge
    quote: str | None = None


class RecordImporter:
    def __init__(
        self, ctx: Context, origin: Origin, report: ImportReport, purged: PurgeFilter, *, enrich: bool = False
    ) -> None:
        self._purged = purged
        self._ctx, self._origin, self._report, self._enrich = ctx, origin, report, enrich
        self._known = KnownTexts()
        self._links = _Links()
        self._not_kept = origin.not_kept
        # The store's memories that are already matched to a record.
        self._taken: set[int] = set()

    def begin(self, records: Sequence[Record], embedding: Executor, *, dry_run: bool) -> Callable[[], None]:
        """Start to embed the new ones. The result stores them. A document is always alone in its batch."""
        records = self.cleaned(records)
        if records and records[0].document:
            return lambda: self._restore_document(records[0], dry_run=dry_run)
        if dry_run:
            return lambda: self._count(records, self._matches(records))
        matches = self._matches(records)
        wanted = [record for record in records if self._needs_vectors(record, matches.get(record.memory.id))]
        pooled = {text: indexing.is_pooled(one.memory) for one in wanted for text in texts_of(one).values()}
        cues = {record.memory.text: record.memory.recall_when for record in wanted}
        wordings = [indexing.Wording(text, cues.get(text, ()), pooled[text]) for text in pooled]
        embedded = embedding.submit(indexing.prepare, self._ctx, wordings)

        def store() -> None:
            prepared = dict(zip(pooled, embedded.result(), strict=True))
            with self._ctx.write() as tx:
                self.write(tx, records, prepared)

        return store

    def cleaned(self, records: Sequence[Record]) -> list[Record]:
        """Redacted, and without what was purged."""
        redactor = Redactor()
        clean = [_clean_record(record, redactor) for record in records]
        self._report.add_redacted(redactor.kinds)
        return [kept for record in clean if (kept := self._purged.record(record))]

    def write(self, tx: Tx, records: Sequence[Record], prepared: Mapping[str, indexing.Prepared]) -> None:
        """Texts that are missing from `prepared` are embedded later, in the background."""

        def passages(text: str) -> indexing.Prepared:
            return prepared.get(text) or indexing.passages_of(text)

        # Looked up inside the write, since another import of the same file may be running.
        matches = self._known.matches(tx, records, self._taken)
        for record in records:
            if match := matches.get(record.memory.id):
                behind = self._is_behind(match, record)
                if behind:
                    _overwrite_record(tx, match.memory, record, passages)
                self._links.map_id(record, match.memory.id, relink=behind or not match.same_origin)
                # An earlier export of the same turn may have had none.
                if record.lines and match.memory.role == "activity":
                    activity.add_lines(tx, {match.memory.id: record.lines})
        new = [record for record in records if record.memory.id not in matches]
        for record, memory in zip(new, _insert_records(tx, new, passages) if new else (), strict=True):
            self._map_id(record, memory)
            if self._enrich and (memory.role, memory.state, memory.summary) == ("note", "current", None):
                jobs.add(tx, "enrich", memory)
        activity.put(tx, self._not_kept, replace=False)
        self._not_kept = ()
        self._links.write(tx, records)
        self._count(records, matches)

    def finish(self, tx: Tx) -> None:
        """The id of a memory that the other store deleted is not reused."""
        if _RENUMBERED not in self._report.remarks and 0 < self._origin.last_id <= _MAX_KEPT_ID:
            tx.backend.claim_id(tx.connection, self._origin.last_id)

    def _matches(self, records: Sequence[Record]) -> Mapping[int, Match]:
        with suppress(NoStoreError), self._ctx.read() as tx:
            return self._known.matches(tx, records, self._taken)
        return {}

    def _restore_document(self, record: Record, *, dry_run: bool) -> None:
        try:
            memory = _import_document(self._ctx, record, self._report, updates=self._origin.trusted, dry_run=dry_run)
        except InvalidInputError as error:
            self._report.reject(record.place, str(error))
        else:
            if memory and not dry_run:
                self._map_id(record, memory)
                with self._ctx.write() as tx:
                    self._links.write(tx, [record])

    def _map_id(self, record: Record, memory: Memory) -> None:
        self._taken.add(memory.id)
        self._links.map_id(record, memory.id, relink=True)
        if memory.id != record.memory.id:
            self._report.remark(_RENUMBERED)

    def _count(self, records: Sequence[Record], matches: Mapping[int, Match]) -> None:
        for record in records:
            if (match := matches.get(record.memory.id)) is None:
                self._report.add(record.memory)
                continue
            self._taken.add(match.memory.id)
            if self._is_behind(match, record):
                self._report.updated += 1
            elif match.ever_had_text(record.memory.text):
                self._report.already_there += 1
            else:
                self._report.reject(
                    record.place,
                    f"is an edit of Memory {match.memory.id} that conflicts with this store's, which was kept. "
                    "To take the file's text, use `agent-memory update`.",
                )

    def _is_behind(self, match: Match, record: Record) -> bool:
        return self._origin.trusted and match.is_behind(record)

    def _needs_vectors(self, record: Record, match: Match | None) -> bool:
        return match is None or not match.same_origin or self._is_behind(match, record)


def clean_descriptions(memory: Memory, redactor: Redactor) -> Memory:
    return replace(
        memory,
        summary=memory.summary and redactor.clean(memory.summary)[: limits.QUERY_CHARS],
        entities=tuple(map(redactor.clean, memory.entities)),
        topics=tuple(map(redactor.clean, memory.topics)),
    )


def _clean_record(record: Record, redactor: Redactor) -> Record:
    """Redact everything except a document's text, which is redacted when it is loaded."""

    def clean(text: str | None) -> str | None:
        return text and redactor.clean(text)

    memory, document = record.memory, record.document
    files = clean_files(memory.files, redactor) if memory.role in WRITTEN_ROLES else ()
    return replace(
        record,
        memory=replace(
            clean_descriptions(memory, redactor),
            text=(text := redactor.clean(memory.text)),
            # An export of format 1 has no files.
            files=with_named(files, text) if memory.role == "note" else files,
            recall_when=clean_cues(memory.recall_when, redactor) if memory.role in WRITTEN_ROLES else (),
            source=redactor.clean(memory.source)[: limits.SOURCE_CHARS],
            project=redactor.clean(memory.project, any_case=True).casefold(),
            session=clean(memory.session),
            author=clean(memory.author),
            tags=redactor.clean_tags(memory.tags),
        ),
        versions=tuple(
            replace(
                old,
                text=redactor.clean(old.text),
                tags=redactor.clean_tags(old.tags),
                files=clean_files(old.files, redactor),
                recall_when=clean_cues(old.recall_when, redactor),
                author=clean(old.author),
            )
            for old in record.versions
        ),
        edges=tuple(
            replace(edge, reason=redactor.clean(edge.reason)[: limits.SOURCE_CHARS]) if edge.reason else edge
            for edge in record.edges
        ),
        quotes={source: redactor.clean(quote)[: limits.SOURCE_CHARS] for source, quote in record.quotes.items()},
        document=document
        and replace(
            document,
            name=redactor.clean(document.name),
            library=clean(document.library),
            version=clean(document.version),
        ),
    )


def _insert_records(tx: Tx, records: Sequence[Record], passages: Passages) -> list[Memory]:
    """They keep their ids if this store has never assigned one as high."""
    keeps_ids = _claim_ids(tx, [record.memory.id for record in records])
    rows = [_unlinked(record.memory) for record in records]
    stored = memories.insert_many(tx, rows if keeps_ids else [replace(row, id=memories.UNSAVED) for row in rows])
    _index(tx, records, stored, passages)
    return stored


def _overwrite_record(tx: Tx, old: Memory, record: Record, passages: Passages) -> None:
    """Update a memory from a later export of it."""
    new = _unlinked(record.memory)
    if (new.text, new.state) != (old.text, old.state):
        insights.invalidate(tx, old.id)
    if new.text != old.text:
        graph.remove_edges(tx, old.id)
    index.remove_memory(tx, old.id)
    graph.remove_mentions(tx, old.id)
    history.drop_history(tx, old.id)
    changes = {name: value for name, value in asdict(new).items() if name != "id"}
    _index(tx, [record], [memories.change(tx, old, **changes)], passages)


def _unlinked(memory: Memory) -> Memory:
    return replace(memory, replaced_by=None, outdated_by=None)


def _claim_ids(tx: Tx, ids: Sequence[int]) -> bool:
    if not ids or ids[-1] > _MAX_KEPT_ID or any(first >= second for first, second in pairwise((0, *ids))):
        return False
    if free := tx.backend.claim_id(tx.connection, ids[0]):
        tx.backend.claim_id(tx.connection, ids[-1])
    return free


def _index(tx: Tx, records: Sequence[Record], stored: Sequence[Memory], passages: Passages) -> None:
    """Index the records, including their earlier texts, which `as_of` searches."""
    pairs = list(zip(records, stored, strict=True))
    history.add_versions(tx, [replace(old, memory_id=memory.id) for record, memory in pairs for old in record.versions])
    revisions = [
        (memory if revision == memory.revision else replace(memory, revision=revision, recall_when=()), passages(text))
        for record, memory in pairs
        for revision, text in texts_of(record).items()
    ]
    indexing.attach_many(tx, revisions)
    linking.add_mentions(tx, stored)
    memories.touch(tx, [memory.id for memory in stored], "seen_at")
    captures = (replace(one, memory_id=memory.id) for record, memory in pairs for one in record.captures)
    activity.put(tx, captures, replace=False)
    activity.add_lines(tx, {memory.id: record.lines for record, memory in pairs})


def _import_document(
    ctx: Context, record: Record, report: ImportReport, *, updates: bool, dry_run: bool
) -> Memory | None:
    """Returns the document's memory in this store, which in a dry run it may not have."""
    assert record.document
    content = clean(record.document.text)
    report.add_redacted(content.redacted)
    name, stored = _free_name(ctx, record.memory, record.document.name, content)
    if stored and not (updates and _is_earlier(stored.memory, record.memory)):
        report.already_there += 1
        return stored.memory
    if name != record.document.name:
        report.remark(f"Another document is called {record.document.name!r}, so the file's is called {name!r}.")
    memory = None if dry_run else _write_document(ctx, record, replace(record.document, name=name))
    if stored:
        report.updated += 1
    else:
        report.add(record.memory)
    return memory


def _free_name(ctx: Context, memory: Memory, wanted: str, content: Content) -> tuple[str, Document | None]:
    """The first name that is free, or that this document has already."""
    name, stored = wanted, None
    with suppress(NoStoreError), ctx.read() as tx:
        for number in count(1):
            stored = documents.named(tx, name, memory.project)
            if not stored or stored.memory.created_at == memory.created_at or stored.text.stats == content.stats:
                break
            name = f"{wanted} (imported{f' {number}' * (number > 1)})"
    return name, stored


def _is_earlier(stored: Memory, memory: Memory) -> bool:
    return stored.created_at == memory.created_at and stored.updated_at < memory.updated_at


def _write_document(ctx: Context, record: Record, body: DocumentBody) -> Memory:
    assert record.document
    row = replace(
        _unlinked(record.memory),
        id=record.memory.id if record.memory.id <= _MAX_KEPT_ID else memories.UNSAVED,
        text=record.memory.text.replace(record.document.name, body.name),
    )
    memory = save.restore(ctx, row, body.name, body.text, body.recipe, library=body.library, version=body.version)
    if record.versions:
        with ctx.write() as tx:
            history.drop_history(tx, memory.id)
            # A document's versions differ in their labels only, and its text here may be a new name.
            own = partial(replace, memory_id=memory.id, revision=memory.revision, text=memory.text)
            history.add_versions(tx, [own(old) for old in record.versions])
    return memory


class _Links:
    """A link is written in the transaction of whichever end comes last, so an interrupted import loses none."""

    def __init__(self) -> None:
        # From the file's ids to the store's.
        self._ids: dict[int, int] = {}
        self._relinked: set[int] = set()
        self._waiting: defaultdict[int, list[_Link]] = defaultdict(list)

    def map_id(self, record: Record, memory_id: int, *, relink: bool) -> None:
        """Between two memories without `relink`, the store's links stay as they are."""
        self._ids[record.memory.id] = memory_id
        if relink:
            self._relinked.add(record.memory.id)

    def write(self, tx: Tx, records: Iterable[Record]) -> None:
        """Write the links that these records complete. Call `map_id` for each of them first."""
        ready = []
        for record in records:
            for link in (*self._waiting.pop(record.memory.id, ()), *_links_of(record)):
                if (missing := next((end for end in (link.start, link.end) if end not in self._ids), None)) is not None:
                    self._waiting[missing].append(link)
                elif link.start in self._relinked or link.end in self._relinked:
                    ready.append(replace(link, start=self._ids[link.start], end=self._ids[link.end]))
        # An end may have been purged while the import ran.
        existing = memories.existing(tx, {end for link in ready for end in (link.start, link.end)})
        _store_links(tx, [link for link in ready if link.start != link.end and {link.start, link.end} <= existing])


def _links_of(record: Record) -> Iterator[_Link]:
    memory = record.memory
    if memory.replaced_by:
        yield _Link(memory.id, memory.replaced_by, "replaced_by")
    if memory.outdated_by:
        yield _Link(memory.id, memory.outdated_by, "outdated_by")
    yield from (_Link(memory.id, source, "source", record.quotes.get(source)) for source in record.sources)
    yield from (_Link(edge.source_id, edge.target_id, edge) for edge in record.edges)


def _store_links(tx: Tx, links: list[_Link]) -> None:
    history.set_successors(tx, {link.start: link.end for link in links if link.kind == "replaced_by"})
    history.mark_outdated(tx, {link.start: link.end for link in links if link.kind == "outdated_by"})
    sources: defaultdict[int, dict[int, str | None]] = defaultdict(dict)
    moved: dict[tuple[int, int, str], Edge] = {}
    for link in links:
        if link.kind == "source":
            sources[link.start][link.end] = link.quote
        elif isinstance(edge := link.kind, Edge):
            start, end = sorted((link.start, link.end)) if edge.kind == "semantic" else (link.start, link.end)
            moved[start, end, edge.kind] = replace(edge, source_id=start, target_id=end)
    graph.put_edges(tx, list(moved.values()))
    recorded = insights.sources_of(tx, sources)
    for insight_id, own in sources.items():
        new = own.keys() - {source.id for source in recorded[insight_id]}
        insights.add_sources(tx, insight_id, {id_: own[id_] for id_ in new})
