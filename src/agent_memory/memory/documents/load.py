"""Loading a text or one file as a document, whether a tool, a command or the inbox asks."""

import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agent_memory.agents import ModelError
from agent_memory.agents.gateway import MEDIA_BYTES
from agent_memory.decoding import normalize_text
from agent_memory.errors import AccessError, InvalidInputError
from agent_memory.formats.extraction import Extracted, extract
from agent_memory.formats.files import NothingToLoadError, printable_path, read_bytes
from agent_memory.memory.context import Context
from agent_memory.memory.documents import media, read
from agent_memory.memory.documents.content import chunking_for, clean
from agent_memory.memory.documents.save import SavedDocument, Target, keep, named_for_file, save, target_for
from agent_memory.records import project_label
from agent_memory.schemas.base import DATA_NOTICE
from agent_memory.schemas.documents import DocumentRequest, LoadReply, LoadRequest
from agent_memory.store.queries import document_texts, documents
from agent_memory.text.outline import syntax_of

_OUTLINE_TOKENS = 300

# How long a media file may keep the caller: as long as any tool call, as long as it takes, or not at all.
MediaWait = Literal["tool", "full", "none"]
_TOO_LARGE = f"Media files are read up to {MEDIA_BYTES >> 20} MB. Shorten or compress it."


def load_document(ctx: Context, request: LoadRequest) -> LoadReply:
    if request.path is None:
        return _reply(ctx, _load_text(ctx, request))
    path = _allowed(request.path, ctx.settings.allowed_dirs)
    try:
        return _reply(ctx, load_file(ctx, path, request.name or path.name, request, "tool"))
    except InvalidInputError as error:
        raise InvalidInputError(f"{printable_path(request.path)}: {error}") from None


@dataclass(frozen=True, slots=True)
class LoadResult:
    place: Target
    # None for a media file that waits.
    saved: SavedDocument | None
    note: str | None = None
    # It is queued for a model.
    waits: bool = False


def _load_text(ctx: Context, request: LoadRequest) -> LoadResult:
    place = target_for(ctx, request, request.name or "")
    content = clean(normalize_text(request.text or ""))
    opening = content.parts[0]
    return LoadResult(place, save(ctx, place, content, chunking_for(request, syntax_of(place.name, opening), opening)))


def _allowed(given: str, folders: tuple[Path, ...]) -> Path:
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
    place, saved = outcome.place, outcome.saved
    if saved is None:
        return LoadReply(status="waiting", name=place.name, project=project_label(place.project), note=outcome.note)
    with ctx.read() as tx:
        # Another load of the name may have swept this one's text away already.
        shown = documents.require(tx, saved.document.memory.id)
        outline, preview = read.short_outline(tx, shown, _OUTLINE_TOKENS), read.preview(tx, shown)
    problem = saved.vectors.pending and not ctx.embedder.ready and ctx.embedder.problem
    return LoadReply(
        status=saved.status,
        **read.document_info(saved.document).model_dump(exclude={"loaded_at"}),
        chunking=saved.document.text.recipe.chunking,
        checksum=saved.document.text.stats.checksum,
        embedded=saved.vectors.embedded or None,
        reused=saved.vectors.reused or None,
        pending=saved.vectors.pending or None,
        outline=tuple(outline) or None,
        preview=preview,
        redacted=saved.redacted or None,
        note=" ".join(note for note in (outcome.note, problem) if note) or None,
        notice=DATA_NOTICE,
    )


def load_file(ctx: Context, path: Path, name: str, options: DocumentRequest, patience: MediaWait) -> LoadResult:
    """`path` has its links resolved. Unless the options name the document, `name` is only a proposal."""
    place = target_for(ctx, options, printable_path(name))
    _refuse_own_files(ctx, path)
    data = read_bytes(path)
    place = replace(place, origin=printable_path(path), origin_digest=hashlib.sha256(data).hexdigest())
    if options.name is None:
        with ctx.read() as tx:
            place = named_for_file(tx, place)
    if kept := _keep_if_same(ctx, place, options):
        return LoadResult(place, kept)
    extracted = extract(path.name, data)
    if extracted.media_type:
        return _load_media(ctx, data, extracted, place, options, patience)
    content, syntax, warning = clean(extracted.text), extracted.syntax, extracted.warning
    # A large file must not be held three times over.
    del data, extracted
    saved = save(ctx, place, content, chunking_for(options, syntax, content.parts[0]))
    _stop_waiting(ctx, place)
    return LoadResult(place, saved, warning)


def is_own_file(ctx: Context, path: Path) -> bool:
    """The store, and the logs and locks that are named after it."""
    store = Path(ctx.settings.db)
    is_named_so = path.name == store.name or path.name.startswith((f"{store.name}-", f"{store.name}."))
    return is_named_so and not ctx.settings.is_postgres and path.parent == store.parent.resolve()


def _refuse_own_files(ctx: Context, path: Path) -> None:
    # Closing a file that SQLite has open in this process would release its locks.
    if is_own_file(ctx, path):
        raise NothingToLoadError("It is a file of the store itself.")


def _keep_if_same(ctx: Context, place: Target, options: DocumentRequest) -> SavedDocument | None:
    """Spares parsing a PDF or asking a model a second time."""
    with ctx.read() as tx:
        before = documents.named(tx, place.name, place.project)
        if before is None or before.origin_digest != place.origin_digest:
            return None
        try:
            opening = document_texts.first_block(tx, before.text)
        except document_texts.DamagedTextError:
            return None
    recipe = before.text.recipe
    is_reading = opening.startswith(media.READING)
    return keep(ctx, before, place) if is_reading or recipe == chunking_for(options, recipe.syntax, opening) else None


def _load_media(
    ctx: Context, data: bytes, extracted: Extracted, place: Target, options: DocumentRequest, patience: MediaWait
) -> LoadResult:
    fits = len(data) <= MEDIA_BYTES
    if not fits and not extracted.text:
        raise NothingToLoadError(_TOO_LARGE)
    reason = _TOO_LARGE if not fits else media.QUEUED if ctx.models.reads_media() else media.NEEDS_GEMINI
    if reason == media.QUEUED and patience != "none":
        try:
            described = media.describe(ctx, data, extracted, place, patient=patience == "full")
        except ModelError as error:
            reason = f"{error} The server will try again."
        else:
            _stop_waiting(ctx, place)
            return LoadResult(place, described)
    saved = _save_own_text(ctx, extracted, place, options) if extracted.text else None
    if fits:
        media.queue(ctx, place, reason, replaces=options.name is not None)
    return LoadResult(place, saved, f"{extracted.warning} {reason}" if saved else reason, waits=fits)


def _save_own_text(ctx: Context, extracted: Extracted, place: Target, options: DocumentRequest) -> SavedDocument:
    content = clean(extracted.text)
    # Without the digest, the same file is not taken for unchanged once a model can read the rest.
    return save(
        ctx, replace(place, origin_digest=None), content, chunking_for(options, extracted.syntax, extracted.text)
    )


def _stop_waiting(ctx: Context, place: Target) -> None:
    with ctx.read() as tx:
        was_waiting = documents.is_waiting(tx, place.origin or "", place.project)
    if was_waiting:
        with ctx.write() as tx:
            documents.drop_waiting(tx, place.origin or "", place.project)
