"""Images, recordings, videos and scans: stored as Gemini's description of them.

Describing a file sends it to Google. One that was loaded under another provider is held until the user asks.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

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
from agent_memory.schemas.admin import FileProblem
from agent_memory.schemas.documents import FileResult
from agent_memory.store.queries import documents
from agent_memory.store.queries.documents import WaitingMedia
from agent_memory.text.chunking import ChunkingOptions

NEEDS_GEMINI = (
    "Only Gemini reads images, audio, video and scans. "
    "To send it to Google, run `agent-memory model gemini` and load it again, or add `--send-media` to send all."
)
_ALSO_NEEDS_GEMINI = "It needs Gemini too."
# How the text of such a document begins, so that nobody takes it for the file's own words.
DESCRIPTION_PREFIX = "A model's reading of"
QUEUED = "It is queued for Gemini."
_IDLE_SECONDS = 5
_OUTAGE_RETRY = timedelta(minutes=1)
# The wait after each failed attempt. After the last, the file is not retried.
_BACKOFFS = (timedelta(seconds=15), timedelta(minutes=2), timedelta(minutes=15))
_UNREADABLE_RETRY = timedelta(minutes=10)
_File = TypeVar("_File", FileResult, FileProblem)


def describe(ctx: Context, data: bytes, extracted: Extracted, target: Target, *, background: bool) -> SavedDocument:
    """Save the model's description as a document, or raise ModelError. A `background` call may wait longer."""
    media_type = extracted.media_type or ""
    description = ctx.models.describe_media(data, media_type, background=background)
    text = f"{DESCRIPTION_PREFIX} {target.name} ({media_type}):\n\n{sanitize_text(description)}\n"
    # A model may leave things out, so the text that a scan has of its own is kept too.
    content = clean(f"{text}\n{extracted.text}" if extracted.text else text)
    return save(ctx, target, content, ChunkingOptions(syntax="pages", chunking="headings"))


def queue(ctx: Context, target: Target, reason: str, *, replaces: bool) -> None:
    media = WaitingMedia(
        path=target.origin or "",
        project=target.project,
        digest=target.origin_digest or "",
        name=target.name,
        replaces=replaces,
        source=target.source,
        tags=target.tags,
        library=target.library,
        version=target.version,
        author=ctx.access.author,
        reason=reason,
        due_at=now(),
        may_send=reason != NEEDS_GEMINI,
    )
    with ctx.write() as tx:
        documents.add_waiting(tx, media)
    ctx.wakeups.wake("documents")


def warn_once(files: Iterable[_File]) -> Iterator[_File]:
    """In a list of files, only the first that needs Gemini says what that means."""
    warned = False
    for file in files:
        before, warning, _ = (file.reason or "").partition(NEEDS_GEMINI)
        yield file.model_copy(update={"reason": before + _ALSO_NEEDS_GEMINI}) if warning and warned else file
        warned |= bool(warning)


def describe_pending(ctx: Context) -> float:
    """Delete what interrupted loads left, and describe one queued file."""
    sweep(ctx)
    if not ctx.models.reads_media() or not _next_due(ctx):
        return _IDLE_SECONDS
    with ctx.store.backend.try_lock("media") as locked:
        return _process(ctx, media) if locked and (media := _next_due(ctx)) else _IDLE_SECONDS


def _next_due(ctx: Context) -> WaitingMedia | None:
    with ctx.read() as tx:
        return documents.next_waiting(tx)


def _process(ctx: Context, media: WaitingMedia) -> float:
    try:
        _describe_queued(replace(ctx, access=Access(author=media.author)), media)
    except ModelError as error:
        if error.is_outage:
            _postpone(ctx, replace(media, reason=str(error), due_at=now() + _outage_wait(error)))
            # The next file would fail too.
            return _outage_wait(error).total_seconds()
        due_at = now() + _BACKOFFS[media.attempts] if media.attempts < len(_BACKOFFS) else None
        _postpone(ctx, replace(media, reason=str(error), attempts=media.attempts + 1, due_at=due_at))
    except UnreadableError as error:
        # On a shared store, the file may be on another server's disk.
        if ctx.store.backend.shared or os.path.lexists(media.path):
            _postpone(ctx, replace(media, reason=str(error), due_at=now() + _UNREADABLE_RETRY))
        else:
            _drop(ctx, media)
    except InvalidInputError as error:
        _postpone(ctx, replace(media, reason=str(error), due_at=None))
    return 0


def _outage_wait(error: ModelError) -> timedelta:
    if error.cause in ("loading", "interrupted", "unsupported"):
        return timedelta(seconds=_IDLE_SECONDS)
    return timedelta(seconds=error.retry_after) if error.retry_after else _OUTAGE_RETRY


def _describe_queued(ctx: Context, media: WaitingMedia) -> None:
    data = read_bytes(Path(media.path))
    # Only the bytes that the caller was allowed to load may leave the machine.
    if hashlib.sha256(data).hexdigest() != media.digest:
        raise InvalidInputError("It has changed since it was queued. Load it again.")
    target = Target(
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
        target = target if media.replaces else named_for_file(tx, target)
        before = documents.named(tx, target.name, target.project)
    extracted = extract(media.path, data)
    # A scan's typed pages were stored when it was queued. If the user has forgotten them, do not send the rest.
    if not extracted.text or (before and before.memory.state == "current"):
        describe(ctx, data, extracted, target, background=True)
    _drop(ctx, media)


def _drop(ctx: Context, media: WaitingMedia) -> None:
    with ctx.write() as tx:
        documents.drop_waiting(tx, media.path, media.project, media.digest)


def _postpone(ctx: Context, media: WaitingMedia) -> None:
    with ctx.write() as tx:
        documents.postpone_waiting(tx, media)
