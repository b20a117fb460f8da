"""Images, recordings, videos and scans: stored as a model's reading of them, now or once Gemini is chosen."""

import hashlib
import os
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from agent_memory.agents import ModelError
from agent_memory.decoding import sanitize_text
from agent_memory.errors import InvalidInputError
from agent_memory.formats.extraction import Extracted, extract
from agent_memory.formats.files import UnreadableError, read_bytes
from agent_memory.memory.context import Context
from agent_memory.memory.documents.content import clean
from agent_memory.memory.documents.save import SavedDocument, Target, named_for_file, save
from agent_memory.memory.documents.storage import sweep
from agent_memory.records import Access, now
from agent_memory.store.queries import documents
from agent_memory.store.queries.documents import WaitingMedia
from agent_memory.text.chunking import ChunkingOptions

NEEDS_GEMINI = (
    "Only Gemini reads images, audio, video and scans. "
    "The server takes this up after `agent-memory model gemini`, which sends it to Google."
)
# How the text of such a document begins, so that nobody takes it for the file's own words.
READING = "A model's reading of"
QUEUED = "It is queued for Gemini."
_IDLE_SECONDS = 5
_AFTER_OUTAGE = timedelta(minutes=1)
# After each failed try; then the file is given up.
_BACKOFFS = (timedelta(seconds=15), timedelta(minutes=2), timedelta(minutes=15))
_UNREADABLE = timedelta(minutes=10)


def describe(ctx: Context, data: bytes, extracted: Extracted, place: Target, *, patient: bool) -> SavedDocument:
    """Raises ModelError. A caller that is not `patient` waits for the model as long as any tool does."""
    media_type = extracted.media_type or ""
    reading = ctx.models.describe_media(data, media_type, background=patient)
    text = f"{READING} {place.name} ({media_type}):\n\n{sanitize_text(reading)}\n"
    # A model may leave things out, so the text that a scan has of its own is kept too.
    content = clean(f"{text}\n{extracted.text}" if extracted.text else text)
    return save(ctx, place, content, ChunkingOptions(syntax="pages", chunking="headings"))


def queue(ctx: Context, place: Target, reason: str, *, replaces: bool) -> None:
    media = WaitingMedia(
        path=place.origin or "",
        project=place.project,
        digest=place.origin_digest or "",
        name=place.name,
        replaces=replaces,
        source=place.source,
        tags=place.tags,
        library=place.library,
        version=place.version,
        author=ctx.access.author,
        reason=reason,
        due_at=now(),
    )
    with ctx.write() as tx:
        documents.add_waiting(tx, media)
    ctx.wakeups.wake("documents")


def describe_pending(ctx: Context) -> float:
    """Clear away what killed loads left, and have one waiting file read."""
    sweep(ctx)
    if not ctx.models.reads_media() or not _next_due(ctx):
        return _IDLE_SECONDS
    with ctx.store.backend.try_lock("media") as alone:
        return _take_up(ctx, media) if alone and (media := _next_due(ctx)) else _IDLE_SECONDS


def _next_due(ctx: Context) -> WaitingMedia | None:
    with ctx.read() as tx:
        return documents.next_waiting(tx)


def _take_up(ctx: Context, media: WaitingMedia) -> float:
    try:
        _read_and_store(replace(ctx, access=Access(author=media.author)), media)
    except ModelError as error:
        if error.is_outage:
            _put_off(ctx, replace(media, reason=str(error), due_at=now() + _outage_wait(error)))
            # The next file would meet the same.
            return _outage_wait(error).total_seconds()
        due_at = now() + _BACKOFFS[media.attempts] if media.attempts < len(_BACKOFFS) else None
        _put_off(ctx, replace(media, reason=str(error), attempts=media.attempts + 1, due_at=due_at))
    except UnreadableError as error:
        # On a shared store, the file may be on another server's disk.
        if ctx.store.backend.shared or os.path.lexists(media.path):
            _put_off(ctx, replace(media, reason=str(error), due_at=now() + _UNREADABLE))
        else:
            _drop(ctx, media)
    except InvalidInputError as error:
        _put_off(ctx, replace(media, reason=str(error), due_at=None))
    return 0


def _outage_wait(error: ModelError) -> timedelta:
    if error.cause in ("loading", "interrupted", "unsupported"):
        return timedelta(seconds=_IDLE_SECONDS)
    return timedelta(seconds=error.retry_after) if error.retry_after else _AFTER_OUTAGE


def _read_and_store(ctx: Context, media: WaitingMedia) -> None:
    data = read_bytes(Path(media.path))
    # Only the bytes that the caller was allowed to load may leave the machine.
    if hashlib.sha256(data).hexdigest() != media.digest:
        raise InvalidInputError("It has changed since it was queued. Load it again.")
    place = Target(
        name=media.name,
        project=media.project,
        source=media.source,
        tags=media.tags,
        library=media.library,
        version=media.version,
        origin=media.path,
        origin_digest=media.digest,
    )
    with ctx.read() as tx:
        place = place if media.replaces else named_for_file(tx, place)
        before = documents.named(tx, place.name, place.project)
    extracted = extract(media.path, data)
    # A scan's own text was stored when it was queued. If that has been forgotten or purged, the rest is not wanted.
    if not extracted.text or (before and before.memory.state == "current"):
        describe(ctx, data, extracted, place, patient=True)
    _drop(ctx, media)


def _drop(ctx: Context, media: WaitingMedia) -> None:
    with ctx.write() as tx:
        documents.drop_waiting(tx, media.path, media.project, media.digest)


def _put_off(ctx: Context, media: WaitingMedia) -> None:
    with ctx.write() as tx:
        documents.postpone_waiting(tx, media)
