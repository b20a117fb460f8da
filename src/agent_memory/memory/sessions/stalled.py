"""Noticing that capture has stopped: a project's transcripts have finished turns that no hook has read."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from agent_memory.capture import cursors
from agent_memory.capture.turns import new_turns
from agent_memory.checkout.projects import checkouts_of, places_of
from agent_memory.memory.context import Context
from agent_memory.memory.sessions.sources import Transcript, transcripts_of
from agent_memory.store.queries import candidates, projects, sessions

# Until a transcript has been left alone this long, its last turn may still be running.
_IDLE_SECONDS = 600


def stalled_projects(ctx: Context) -> dict[str, datetime]:
    """Each with the time of its last captured turn. Turns from while capture was switched off do not count."""
    with ctx.read() as tx:
        last = {name: at for name in candidates.projects(tx) if (at := sessions.last_captured(tx, name))}
        names = {name: projects.names_of(tx, name) for name in last}
    return {
        name: at for name, at in last.items() if any(_has_missed_turn(one, at) for one in _transcripts(names[name]))
    }


def _transcripts(names: list[str]) -> Iterator[Transcript]:
    for checkout in checkouts_of(names):
        # A session that began above the repository runs none of its hooks.
        yield from (one for one in transcripts_of(places_of(checkout)) if not one.began_above)


def _has_missed_turn(transcript: Transcript, since: datetime) -> bool:
    with suppress(OSError):
        if (changed := Path(transcript.path).stat().st_mtime) > since.timestamp():
            cursor = cursors.find(transcript.path) or cursors.Cursor(
                client=transcript.client.name, path=transcript.path
            )
            missed = (one for one in new_turns(cursor, lambda path: path) if one["at"] > since.timestamp() + 1)
            answered = (one for one in missed if one.get("answer"))
            if changed > time.time() - _IDLE_SECONDS:
                next(answered, None)
            return any(answered)
    return False
