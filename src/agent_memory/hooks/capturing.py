"""Storing the turns that are new in a transcript. What a hook has no time to wait for goes on behind it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from agent_memory import limits, operations
from agent_memory.capture import cursors, uncaptured
from agent_memory.capture.cursors import Cursor
from agent_memory.capture.digest import Locate, changed_files, working_commands
from agent_memory.capture.reading import Reading
from agent_memory.capture.turns import new_turns, private_words
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.clients import CLIENTS
from agent_memory.clients.transcript import size_of
from agent_memory.errors import AgentMemoryError
from agent_memory.hooks.event import Event
from agent_memory.hooks.hook import Hook
from agent_memory.hooks.watching import watch
from agent_memory.logs import describe_bug
from agent_memory.state import locked
from agent_memory.threads import in_background

log = logging.getLogger(__name__)

_BATCH = 40
# Of the time that is left. The rest is for the brief, or for a reminder.
_CATCH_UP_SHARE, _HAND_OVER_SHARE = 0.4, 0.8
_RECENT_BYTES = 8 * 2**20
_LOCK_SECONDS = 600


def hand_over(hook: Hook, late_answer: str = "") -> bool:
    """Whether the session is being captured. `late_answer` ends the last turn, if the transcript does not yet."""
    event = hook.event
    if not (cursor := watch(event)):
        _wait_for(hook, _HAND_OVER_SHARE, lambda: uncaptured.remember_turns(event.client, event.transcript))
    elif cursor.is_behind or (late_answer and size_of(cursor.path)):
        _wait_for(hook, _HAND_OVER_SHARE, lambda: _store_new_turns(hook, cursor, late_answer))
    return cursor is not None


def catch_up(hook: Hook) -> None:
    """With this project's sessions that ended while the server was down, or whose client was killed."""

    def store_all(store: str) -> None:
        for cursor in cursors.behind(hook.event.scope):
            if cursor.client in CLIENTS and cursor.store in (store, ""):
                _store_new_turns(hook, cursor)

    if own := watch(hook.event):
        # The brief may still be had, and the next hand-over reports the failure.
        with suppress(AgentMemoryError):
            _wait_for(hook, _CATCH_UP_SHARE, lambda: store_all(own.store))


def recent_work(event: Event) -> dict[str, list[str]]:
    """The files and the working commands at the end of the transcript. A compaction may come before the turn ends."""
    if not (size := size_of(event.transcript)):
        return {}
    reading = Reading(event.client, event.transcript, event.folder)
    turns = [*reading.ended_turns(max(size - _RECENT_BYTES, 0), "the first"), reading.last_turn]
    files = dict.fromkeys(path for turn in reversed(turns) for path in changed_files(turn, _locator(event.folder)))
    work = {"files": list(files)[: limits.LIST_ITEMS], "commands": working_commands(turns)}
    private = private_words(event.client, event.transcript, event.folder)
    return {name: [one for one in items if not private.occur_in(one)] for name, items in work.items()}


def _store_new_turns(hook: Hook, known: Cursor, late_answer: str = "") -> None:
    """The cursor is saved only after the turns are stored."""
    with locked(known.file, _LOCK_SECONDS):
        # Another thread may have moved it meanwhile. One that cannot be saved is read from the start.
        cursor = saved if (saved := Cursor.load(known.file)).path else known
        if not cursor.size:
            uncaptured.remember_turns_beside(CLIENTS[cursor.client], cursor.path)
        turns = new_turns(cursor, _locator(cursor.folder), late_answer)
        while batch := list(islice(turns, _BATCH)):
            hook.run(operations.CAPTURE, turns=batch)
            cursor.save()
        cursor.save()


def _wait_for(hook: Hook, share: float, work: Callable[[], object]) -> None:
    def logged() -> None:
        try:
            work()
        except Exception as error:
            cause = error if isinstance(error, AgentMemoryError | OSError) else describe_bug(error)
            log.warning("A session was not captured, and will be tried again: %s", cause)
            raise

    with suppress(TimeoutError):
        in_background(logged, "capture").result(hook.deadline.time_left() * share)


def _locator(folder: str) -> Locate:
    return (find_repository(folder) or Repository(folder)).outermost.relative_path
