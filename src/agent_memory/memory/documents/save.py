"""Storing a text under a name: as a new document, replacing an earlier one, or not at all if it is unchanged."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Literal

from agent_memory import limits
from agent_memory.memory.context import Context
from agent_memory.memory.documents import storage
from agent_memory.memory.documents.content import Content, clean
from agent_memory.memory.documents.storage import VectorCounts, write_text
from agent_memory.memory.write import indexing
from agent_memory.memory.write.save import project_for_write
from agent_memory.records import Memory, State, now
from agent_memory.schemas.documents import DocumentRequest
from agent_memory.store import Tx
from agent_memory.store.queries import document_texts, documents, memories
from agent_memory.store.queries.documents import Document
from agent_memory.store.store import require_write
from agent_memory.text.chunking import ChunkingOptions
from agent_memory.text.secrets import Redactor, has_secret

# The state of a document during its first load: no read returns it, even with `include_inactive`.
_UNFINISHED: State = "invalidated"


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """Where a text is stored, and its labels. An empty label keeps the document's earlier value."""

    name: str
    project: str
    source: str = ""
    tags: tuple[str, ...] = ()
    library: str | None = None
    version: str | None = None
    # The file that it comes from, and the SHA-256 of that file's bytes.
    origin: str | None = None
    origin_digest: str | None = None


@dataclass(frozen=True, slots=True)
class SavedDocument:
    document: Document
    status: Literal["loaded", "replaced", "unchanged"]
    vectors: VectorCounts
    redacted: tuple[str, ...] = ()


def target_for(ctx: Context, options: DocumentRequest, name: str) -> Target:
    redactor = Redactor()
    source = redactor.clean(options.source)
    project = project_for_write(ctx.access, options.project, source)
    require_write(ctx.access)
    memories.require_access(ctx.access, project)
    return Target(
        name=redactor.clean(name),
        project=project,
        source=source,
        tags=redactor.clean_tags(options.tags),
        library=options.library and redactor.clean(options.library),
        version=options.version and redactor.clean(options.version),
    )


def save(ctx: Context, target: Target, content: Content, chunking: ChunkingOptions) -> SavedDocument:
    with ctx.read() as tx:
        before = documents.named(tx, target.name, target.project)
    same = before and (before.text.stats, before.text.options) == (content.stats, chunking)
    if before and same and (kept := reuse(ctx, before, target)):
        return replace(kept, redacted=content.redacted)

    def finish(tx: Tx, memory: Memory) -> Memory:
        moment = now()
        # A person may have vouched for the text before, but has not seen this one.
        fresh = {"trust": "imported", "author": ctx.access.author, "occurred_at": moment, "updated_at": moment}
        version = memory.version + (memory.state != _UNFINISHED)
        return _label(tx, memories.change(tx, memory, version=version, **fresh), target)

    begin = partial(_find_or_create, target=target)
    memory, counts = write_text(ctx, content, chunking, before=before, begin=begin, finish=finish)
    with ctx.read() as tx:
        document = documents.require(tx, memory.id)
    return SavedDocument(document, "replaced" if before else "loaded", counts, content.redacted)


def reuse(ctx: Context, document: Document, target: Target) -> SavedDocument | None:
    """Reuse a document that has not changed. None if its stored text cannot be reused after all."""
    with ctx.read() as tx:
        if not (storage.text_is_intact(tx, document) and storage.chunks_are_intact(tx, document)):
            return None
        # The rules of redaction may have improved since it was stored.
        if has_secret(document_texts.full_text(tx, document.text)):
            return None
        counts = VectorCounts(pending=document_texts.count_unembedded(tx, document.text, ctx.embedder.name))
    if _is_labelled(document, target):
        return SavedDocument(document, "unchanged", counts)
    with ctx.write() as tx:
        if (present := documents.by_id(tx, document.memory.id)) is None or present.text != document.text:
            return None
        _label(tx, present.memory, target)
        was_served = present.memory.state == "current"
        return SavedDocument(documents.require(tx, document.memory.id), "unchanged" if was_served else "loaded", counts)


def restore(
    ctx: Context, memory: Memory, name: str, text: str, chunking: ChunkingOptions, **labels: str | None
) -> Memory:
    """Store an imported document as `memory`, with the same id if that is free. `labels` are library and version."""

    def begin(tx: Tx) -> Memory:
        if owner := documents.name_owner(tx, name, memory.project):
            return memories.require(tx, owner.memory_id)
        keeps_id = memory.id != memories.UNSAVED and tx.backend.claim_id(tx.connection, memory.id)
        row = replace(memory, id=memory.id if keeps_id else memories.UNSAVED, revision=max(memory.revision, 1) - 1)
        return _insert_unfinished(tx, row, name)

    def finish(tx: Tx, stored: Memory) -> Memory:
        row = {field: value for field, value in asdict(memory).items() if field not in ("id", "role", "revision")}
        stored = memories.change(tx, stored, **row)
        documents.label(tx, stored.id, name, origin=None, origin_digest=None, **labels)
        indexing.refresh_hints(tx, stored)
        return stored

    with ctx.read() as tx:
        before = documents.named(tx, name, memory.project)
    return write_text(ctx, clean(text), chunking, before=before, begin=begin, finish=finish)[0]


def named_for_file(tx: Tx, target: Target) -> Target:
    """Use the name that the file was loaded under before. Else lengthen the proposed one until no other file has it."""
    origin = target.origin or ""
    if earlier := [document.name for document in documents.from_origin(tx, origin, target.project)]:
        return replace(target, name=target.name if target.name in earlier else earlier[0])
    for name in _longer_names(target.name, origin):
        owner = documents.name_owner(tx, name, target.project)
        # A file that is gone has moved here, or is on a teammate's machine.
        if owner is None or owner.origin is None or owner.origin == origin or is_gone(owner.origin):
            break
    return replace(target, name=name)


def is_gone(origin: str) -> bool:
    """False when in doubt: the file may be inaccessible, or `origin` may have escapes for bytes in its name."""
    try:
        Path(origin).stat()
    except (FileNotFoundError, NotADirectoryError):
        return os.sep == "\\" or "\\" not in origin
    except OSError:
        pass
    return False


def _find_or_create(tx: Tx, target: Target) -> Memory:
    if owner := documents.name_owner(tx, target.name, target.project):
        return memories.require(tx, owner.memory_id)
    moment = now()
    memory = Memory(
        id=memories.UNSAVED,
        # What lists show. The document's own text is stored in blocks.
        text=f"Document: {target.name}",
        role="document",
        project=target.project,
        revision=0,
        occurred_at=moment,
        created_at=moment,
        updated_at=moment,
    )
    return _insert_unfinished(tx, memory, target.name)


def _insert_unfinished(tx: Tx, memory: Memory, name: str) -> Memory:
    stored = memories.insert(tx, replace(memory, role="document", state=_UNFINISHED))
    documents.label(tx, stored.id, name)
    return stored


def _is_labelled(document: Document, target: Target) -> bool:
    memory = document.memory
    given = ((target.source, memory.source), (target.tags, memory.tags))
    labels = ((target.library, document.library), (target.version, document.version))
    return (
        memory.state == "current"
        and (target.origin, target.origin_digest) == (document.origin, document.origin_digest)
        and all(not new or new == old for new, old in (*given, *labels))
    )


def _label(tx: Tx, memory: Memory, target: Target) -> Memory:
    labels = {name: value for name in ("library", "version") if (value := getattr(target, name))}
    documents.label(tx, memory.id, target.name, origin=target.origin, origin_digest=target.origin_digest, **labels)
    source, tags = target.source or memory.source, target.tags or memory.tags
    memory = memories.change(tx, memory, source=source, tags=tags, state="current", ended_at=None, replaced_by=None)
    indexing.refresh_hints(tx, memory)
    return memory


def _longer_names(name: str, origin: str) -> Iterator[str]:
    yield name[-limits.NAME_CHARS :]
    parts = PurePath(origin).parts
    for count in range(name.count("/") + 2, len(parts)):
        yield "/".join(parts[-count:])[-limits.NAME_CHARS :]
    yield PurePath(origin).as_posix()[-limits.NAME_CHARS :]
