"""Handing the server the turns that are new in a transcript, as far as the hook's time allows."""

import os
import time
import zlib

from agent_memory.capture import cursors
from agent_memory.capture.cursors import Cursor
from agent_memory.checkout.repository import GLOBAL_NAME, Repository, find_repository
from agent_memory.clients import CLIENTS
from agent_memory.clients.transcript import size_of
from agent_memory.hooks import CAPTURE_METHOD, CAPTURE_VARIABLE, RefusedError
from agent_memory.hooks.context import Hook, is_off
from agent_memory.hooks.transport import Server
from agent_memory.state import state_folder

_BATCH = 40
# Of the time that is left. The rest is for the server, and for the brief.
_READING_SHARE = 0.3
_RECENT_BYTES = 8 * 2**20


def is_allowed(server: Server) -> bool:
    """A repository's settings may name a team's server, but each person decides what they send there."""
    return not server.is_a_teams or os.path.exists(consent_file(server.address))  # noqa: PTH110


def consent_file(address: str) -> str:
    name = "".join(filter(str.isalnum, address))[:100]
    return os.path.join(state_folder("capture-to"), f"{name}-{zlib.crc32(ascii(address).encode()):08x}")  # noqa: PTH118


def watch(hook: Hook) -> Cursor | None:
    """Note the session's transcript, so that it is caught up with whatever becomes of the client or the server."""
    if "--capture" not in hook.options or not hook.transcript:
        return None
    if is_off(CAPTURE_VARIABLE):
        cursors.exclude(hook.transcript)
    # Every project would see a global episode.
    if is_off(CAPTURE_VARIABLE) or hook.project.casefold() == GLOBAL_NAME or not is_allowed(hook.server):
        return None
    cursors.include_from_now(hook.transcript)
    cursor, checkout = Cursor.of(hook.scope, hook.transcript), hook.checkout
    cursor.client, cursor.path, cursor.folder = hook.client.name, hook.transcript, os.path.realpath(hook.folder)
    cursor.branch = (checkout and checkout.branch) or ""
    cursor.save()
    return cursor


def hand_over(hook: Hook, late_answer: str = "") -> bool:
    """Whether the session is being captured. `late_answer` ends the last turn, if the transcript does not yet."""
    if (cursor := watch(hook)) and (cursor.is_behind or (late_answer and size_of(cursor.path))):
        _send(hook, cursor, _reading_deadline(hook), late_answer)
    return cursor is not None


def catch_up(hook: Hook) -> None:
    """With this project's sessions that ended while the server was down, or whose client was killed."""
    if watch(hook):
        deadline = _reading_deadline(hook)
        try:
            for cursor in cursors.behind(hook.scope):
                if cursor.client in CLIENTS and time.monotonic() < deadline:
                    _send(hook, cursor, deadline)
        except RefusedError as refusal:
            # The brief may still be had.
            hook.problem = refusal


def recent_work(hook: Hook) -> dict[str, list[str]]:
    """The files and the working commands at the end of the transcript. A compaction may come before the turn ends."""
    if not (size := size_of(hook.transcript)):
        return {}
    from agent_memory.capture.digest import changed_files, working_commands
    from agent_memory.capture.reading import Reading

    reading = Reading(hook.client, hook.transcript, hook.folder)
    turns = [*reading.ended_turns(max(size - _RECENT_BYTES, 0), "the first"), reading.last_turn]
    files = [path for turn in reversed(turns) for path in changed_files(turn, _root(hook.folder).relative_path)]
    return {"files": list(dict.fromkeys(files))[:_BATCH], "commands": working_commands(turns)}


def _send(hook: Hook, cursor: Cursor, deadline: float, late_answer: str = "") -> None:
    while not _send_batch(hook, cursor, deadline, late_answer) and time.monotonic() < deadline:
        pass


def _send_batch(hook: Hook, cursor: Cursor, deadline: float, late_answer: str) -> bool:
    """True once the end is reached. The cursor moves only after the server has stored the turns."""
    from agent_memory.capture.digest import digest
    from agent_memory.capture.reading import Reading
    from agent_memory.clients.turns import Turn

    size, floor = size_of(cursor.path), cursors.first_capturable(cursor.path)
    start, part = (cursor.start, cursor.part) if floor <= cursor.start <= size else (floor, "")
    reading = Reading(CLIENTS[cursor.client], cursor.path, cursor.folder, cursor.branch or None)
    locate, turns, sent = _root(cursor.folder).relative_path, [], cursor.sent

    def add(turn: Turn) -> None:
        nonlocal sent
        if (version := f"{turn.key} {turn.steps}") != cursor.sent and (kept := digest(turn, locate)):
            turns.append(kept)
            sent = version

    for turn in reading.ended_turns(start, part, lambda: len(turns) >= _BATCH or time.monotonic() > deadline):
        add(turn)
    last = reading.last_turn
    if reading.is_complete and last.key:
        if late_answer.strip() and not last.answer:
            last.latest["late"] = late_answer
        if last.answer:
            add(last)
    if turns:
        hook.server.ask(CAPTURE_METHOD, project=hook.project, turns=turns)
    cursor.start, cursor.part, cursor.sent = last.start, "" if last.prompts else last.key, sent
    cursor.size = size if reading.is_complete else 0
    cursor.save()
    return reading.is_complete


def _reading_deadline(hook: Hook) -> float:
    return time.monotonic() + min(hook.server.time_left(), 10) * _READING_SHARE


def _root(folder: str) -> Repository:
    return (find_repository(folder) or Repository(os.path.realpath(folder))).outermost
