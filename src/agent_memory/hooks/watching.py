"""Deciding whether a session is captured, and noting that for its transcript."""

import zlib
from pathlib import Path

from agent_memory.capture import uncaptured
from agent_memory.capture.cursors import Cursor
from agent_memory.hooks.event import Event, is_off
from agent_memory.hooks.installed import is_capture_off_in
from agent_memory.hooks.transport import address_of
from agent_memory.names import CAPTURE_VARIABLE
from agent_memory.records import GLOBAL
from agent_memory.state import locked, state_folder


def watch(event: Event) -> Cursor | None:
    """With a cursor, the session is caught up with whatever becomes of the client or the server."""
    if not event.transcript:
        return None
    if not is_captured(event):
        uncaptured.exclude(event.transcript)
        return None
    uncaptured.include_from_now(event.transcript)
    # Every project would see a global episode. `learn` may still take the turns that worked in a repository.
    if event.project.name == GLOBAL:
        return None
    source = {
        "client": event.client.name,
        "path": event.transcript,
        "folder": str(Path(event.folder).resolve()),
        "branch": (event.checkout and event.checkout.branch) or "",
        "store": "" if event.options.is_remote else event.options.store,
    }
    cursor = Cursor.of(event.scope, event.transcript)
    if cursor.model_dump(include=set(source)) != source:
        with locked(cursor.file, wait=0.2):
            cursor = Cursor.load(cursor.file).model_copy(update=source)
            cursor.save()
    return cursor


def consent_file(url: str) -> Path:
    """A repository's settings may name a team's server, but each person decides what they send there."""
    name = "".join(filter(str.isalnum, address := address_of(url)))[:100]
    return Path(state_folder("capture-to"), f"{name}-{zlib.crc32(ascii(address).encode()):08x}")


def is_captured(event: Event) -> bool:
    options, repository = event.options, event.repository
    if not options.capture or is_off(options.environ.get(CAPTURE_VARIABLE)):
        return False
    if options.is_remote and not consent_file(options.url).exists():
        return False
    roots = (repository.root, repository.main) if repository else ()
    return not is_capture_off_in(event.client, event.folder, *roots)
