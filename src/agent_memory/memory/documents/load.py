"""Loading a text, a file or whole folders as documents, for the tool, the `load` command and the inbox."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agent_memory.agents import ModelError
from agent_memory.agents.gateway import MEDIA_BYTES
from agent_memory.decoding import normalize_text
from agent_memory.errors import AccessError, InvalidInputError
from agent_memory.formats.extraction import Extracted, extract, is_media_or_pdf
from agent_memory.formats.files import NothingToLoadError, WalkEntry, printable_path, read_bytes, walk
from agent_memory.memory.context import Context
from agent_memory.memory.documents import media, read
from agent_memory.memory.documents.content import chunking_for, clean
from agent_memory.memory.documents.save import SavedDocument, Target, is_gone, named_for_file, reuse, save, target_for
from agent_memory.memory.documents.storage import sweep
from agent_memory.memory.write import lifecycle
from agent_memory.memory.write.save import project_for_write
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.documents import DocumentRequest, FileResult, FilesReply, LoadReply, LoadRequest, LoadStatus
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.store.queries import document_texts, documents, memories, purges
from agent_memory.store.queries.documents import Document
from agent_memory.text.outline import syntax_of
from agent_memory.text.safe_regex import SafeRegex

_OUTLINE_TOKENS = 300
# How long to wait for a media file's description: as long as any tool call, as long as it takes, or not at all.
MediaWait = Literal["tool", "full", "none"]
_TOO_LARGE = f"Media files are read up to {MEDIA_BYTES >> 20} MB. Shorten or compress it."


@dataclass(frozen=True, slots=True)
class LoadResult:
    target: Target
    # None for a media file that has no text until a model describes it.
    saved: SavedDocument | None
    note: str | None = None
    # It is queued for a model.
    waits: bool = False


@dataclass(frozen=True, slots=True)
class _PlannedFile:
    entry: WalkEntry
    # As the user would type it.
    shown: str
    name: str
    in_folder: bool = False


def load_document(ctx: Context, request: LoadRequest) -> LoadReply:
    if request.path is None:
        return _reply(ctx, _load_text(ctx, request))
    path = _resolve_allowed(request.path, ctx.settings.allowed_dirs)
    try:
        return _reply(ctx, load_file(ctx, path, request.name or path.name, request, "tool"))
    except InvalidInputError as error:
        raise InvalidInputError(f"{printable_path(request.path)}: {error}") from None


def load_paths(
    ctx: Context,
    request: DocumentRequest,
    paths: Sequence[Path],
    *,
    everything: bool = False,
    prune: bool = False,
    encoding: str | None = None,
    on_file: Callable[[int, int, str], None] = lambda done, total, path: None,
) -> FilesReply:
    """MEMORY_ALLOWED_DIRS does not apply. For a folder, `request.name` stands in place of the folder's name."""
    if request.name and len(paths) > 1:
        raise InvalidInputError("A name is for one file or one folder. Load them one at a time, or leave it out.")
    if request.pattern:
        # Refuse a bad pattern once, and not for each file.
        SafeRegex(request.pattern)
    plan = list({item.entry.path: item for path in paths for item in _plan(path, request, everything)}.values())
    results, pending = [], 0
    for done, item in enumerate(plan):
        on_file(done, len(plan), item.shown)
        result, unembedded = _load_planned(ctx, item, request, encoding)
        results.append(result)
        pending += unembedded
    # Without a server, nothing else deletes what an interrupted load left behind.
    sweep(ctx)
    orphans = _orphans(ctx, paths, request)
    for document in orphans if prune else ():
        with ctx.write() as tx:
            lifecycle.archive(tx, memories.require(tx, document.memory.id), "forgotten")
    names = tuple(document.name for document in orphans) or None
    return FilesReply(
        files=tuple(media.warn_once(results)),
        pending=pending or None,
        orphans=None if prune else names,
        pruned=names if prune else None,
    )


def load_file(
    ctx: Context,
    path: Path,
    name: str,
    options: DocumentRequest,
    wait: MediaWait,
    encoding: str | None = None,
    *,
    skip_purged: bool = False,
) -> LoadResult:
    """`path` has its links resolved. Unless the options name the document, `name` is only a proposal."""
    target = target_for(ctx, options, printable_path(name))
    # Closing a file that SQLite has open in this process would release its locks.
    if is_own_file(ctx, path):
        raise NothingToLoadError("It is a file of the store itself.")
    data = read_bytes(path)
    target = replace(target, origin=printable_path(path), origin_digest=hashlib.sha256(data).hexdigest())
    with ctx.read() as tx:
        if skip_purged and purges.has_file(tx, target.project, target.origin_digest or ""):
            raise NothingToLoadError("It was purged. To load it again, name the file itself with `agent-memory load`.")
        if options.name is None:
            target = named_for_file(tx, target)
    # The same bytes are another text in another encoding.
    may_reuse = encoding is None or is_media_or_pdf(path.name, data)
    if may_reuse and (kept := _reuse_if_unchanged(ctx, target, options)):
        return LoadResult(target, kept)
    extracted = extract(path.name, data, encoding)
    if extracted.media_type:
        return _load_media(ctx, data, extracted, target, options, wait)
    content, syntax, warning = clean(extracted.text), extracted.syntax, extracted.warning
    # A large file must not be held three times over.
    del data, extracted
    saved = save(ctx, target, content, chunking_for(options, syntax, content.parts[0]))
    _dequeue_media(ctx, target)
    return LoadResult(target, saved, warning)


def is_own_file(ctx: Context, path: Path) -> bool:
    """Whether it is the store, or one of the logs and locks that are named after it."""
    store = Path(ctx.settings.db)
    has_its_name = path.name == store.name or path.name.startswith((f"{store.name}-", f"{store.name}."))
    return has_its_name and not ctx.settings.is_postgres and path.parent == store.parent.resolve()


def _load_text(ctx: Context, request: LoadRequest) -> LoadResult:
    target = target_for(ctx, request, request.name or "")
    content = clean(normalize_text(request.text or ""))
    sample = content.parts[0]
    return LoadResult(target, save(ctx, target, content, chunking_for(request, syntax_of(target.name, sample), sample)))


def _resolve_allowed(given: str, folders: tuple[Path, ...]) -> Path:
    """A relative path is looked for in each folder. The refusal is the same whether or not the file exists."""
    if not folders:
        raise AccessError(
            "No `path` is read while MEMORY_ALLOWED_DIRS is unset. Pass `text`, or run `agent-memory load`."
        )
    roots = [Path(os.path.realpath(folder)) for folder in folders]
    wanted = Path.home() / given[2:] if given.startswith(("~/", "~\\")) else Path(given)
    # On Windows, merely resolving a network path would connect to its host.
    if not wanted.drive.startswith("\\\\") or any(wanted.drive == root.drive for root in roots):
        resolved = [Path(os.path.realpath(root / wanted)) for root in roots]
        inside = [path for path in resolved if any(path.is_relative_to(root) for root in roots)]
        if found := [path for path in inside if os.path.lexists(path)] or (inside if inside == resolved else []):
            return found[0]
    raise AccessError(
        "The path leads outside MEMORY_ALLOWED_DIRS. Pass `text`, or add its folder to that setting of the server."
    )


def _reply(ctx: Context, outcome: LoadResult) -> LoadReply:
    target, saved = outcome.target, outcome.saved
    if saved is None:
        return LoadReply(status="waiting", name=target.name, project=target.project, note=outcome.note)
    with ctx.read() as tx:
        # Another load of the name may have deleted this one's text already.
        shown = documents.require(tx, saved.document.memory.id)
        outline, preview = read.short_outline(tx, shown, _OUTLINE_TOKENS), read.preview(tx, shown)
    problem = saved.vectors.pending and not ctx.embedder.ready and ctx.embedder.problem
    return LoadReply(
        status=saved.status,
        **read.document_info(saved.document).model_dump(exclude={"loaded_at"}),
        chunking=saved.document.text.options.chunking,
        checksum=saved.document.text.stats.checksum,
        embedded=saved.vectors.embedded or None,
        reused=saved.vectors.reused or None,
        pending=saved.vectors.pending or None,
        outline=tuple(outline) or None,
        preview=preview,
        redacted=saved.redacted or None,
        note=join_sentences(outcome.note, problem) or None,
        notice=DATA_NOTICE,
    )


def _reuse_if_unchanged(ctx: Context, target: Target, options: DocumentRequest) -> SavedDocument | None:
    """Avoids parsing a PDF or asking a model a second time."""
    with ctx.read() as tx:
        before = documents.named(tx, target.name, target.project)
        if before is None or before.origin_digest != target.origin_digest:
            return None
        try:
            sample = document_texts.first_block(tx, before.text)
        except document_texts.DamagedTextError:
            return None
    chunking = before.text.options
    if sample.startswith(media.DESCRIPTION_PREFIX) or chunking == chunking_for(options, chunking.syntax, sample):
        return reuse(ctx, before, target)
    return None


def _load_media(
    ctx: Context, data: bytes, extracted: Extracted, target: Target, options: DocumentRequest, wait: MediaWait
) -> LoadResult:
    fits = len(data) <= MEDIA_BYTES
    if not fits and not extracted.text:
        raise NothingToLoadError(_TOO_LARGE)
    reason = _TOO_LARGE if not fits else media.QUEUED if ctx.models.reads_media() else media.NEEDS_GEMINI
    if reason == media.QUEUED and wait != "none":
        try:
            described = media.describe(ctx, data, extracted, target, background=wait == "full")
        except ModelError as error:
            reason = f"{error} The server will try again."
        else:
            _dequeue_media(ctx, target)
            return LoadResult(target, described)
    saved = None
    if extracted.text:
        chunking = chunking_for(options, extracted.syntax, extracted.text)
        # Without the digest, the same file does not count as unchanged once a model can read the rest.
        saved = save(ctx, replace(target, origin_digest=None), clean(extracted.text), chunking)
    if fits:
        media.queue(ctx, target, reason, replaces=options.name is not None)
    return LoadResult(target, saved, f"{extracted.warning} {reason}" if saved else reason, waits=fits)


def _dequeue_media(ctx: Context, target: Target) -> None:
    with ctx.read() as tx:
        was_waiting = documents.is_waiting(tx, target.origin or "", target.project)
    if was_waiting:
        with ctx.write() as tx:
            documents.drop_waiting(tx, target.origin or "", target.project)


def _orphans(ctx: Context, given: Sequence[Path], options: DocumentRequest) -> list[Document]:
    """The documents that came from these folders, and whose files are gone."""
    project = project_for_write(ctx.access, options.project, options.source)
    prefixes = [printable_path(os.path.realpath(path)) + os.sep for path in given if os.path.isdir(path)]  # noqa: PTH112
    with ctx.read() as tx:
        by_name = {item.name: item for prefix in prefixes for item in documents.from_folder(tx, prefix, project)}
    return [document for document in by_name.values() if is_gone(document.origin or "")]


def _plan(given: Path, options: DocumentRequest, everything: bool) -> Iterator[_PlannedFile]:
    root = Path(os.path.realpath(given))
    if not os.path.isdir(root):  # noqa: PTH112
        yield _PlannedFile(WalkEntry(root), printable_path(given), options.name or given.name)
        return
    prefix = options.name or ("" if root == Path.cwd().resolve() else root.name)
    for entry in walk(root, everything=everything):
        inner = entry.path.relative_to(root)
        yield _PlannedFile(entry, printable_path(given / inner), Path(prefix, inner).as_posix(), in_folder=True)


def _load_planned(
    ctx: Context, item: _PlannedFile, options: DocumentRequest, encoding: str | None
) -> tuple[FileResult, int]:
    """The file's result, and how many of its chunks are still to be embedded."""
    if item.entry.reason:
        status: LoadStatus = "failed" if item.entry.failed else "skipped"
        return FileResult(path=item.shown, status=status, reason=item.entry.reason), 0
    try:
        outcome = load_file(ctx, item.entry.path, item.name, options, "full", encoding, skip_purged=item.in_folder)
    except InvalidInputError as error:
        status = "skipped" if isinstance(error, NothingToLoadError) else "failed"
        return FileResult(path=item.shown, status=status, reason=str(error)), 0
    if (saved := outcome.saved) is None:
        return FileResult(path=item.shown, status="waiting", name=outcome.target.name, reason=outcome.note), 0
    result = FileResult(
        path=item.shown,
        status=saved.status,
        name=saved.document.name,
        chunks=saved.document.text.chunks,
        reason=outcome.note,
        redacted=saved.redacted or None,
    )
    return result, saved.vectors.pending
