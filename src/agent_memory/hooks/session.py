"""What the hooks remember of one session: ids and counts, in a small file that outlasts the server."""

import os
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from pydantic import BaseModel

from agent_memory.hooks.event import Event, Level
from agent_memory.state import file_name, locked, state_folder
from agent_memory.state_model import StateModel

_MAX_AGE_SECONDS = 30 * 24 * 3600
_MAX_SHOWN = 2000
# Hooks for one event start together, or one after the other.
_SAME_EVENT_SECONDS = 30
_MAX_ANSWERED = 16
_MAX_KEPT = 64


class Seen(BaseModel):
    """What is in one model's context. A sub-agent has its own, and has seen nothing of its parent's."""

    keys: list[str] = []
    # Checksums of the paths that it has opened.
    files: list[int] = []
    # Of what it has been shown since its brief.
    tokens: int = 0

    def add(self, keys: tuple[str, ...]) -> None:
        self.keys = [*self.keys, *keys][-_MAX_SHOWN:]

    def has_opened(self, path: str) -> bool:
        return _checksum(path) in self.files

    def add_opened(self, path: str) -> None:
        self.files = [*self.files, _checksum(path)][-_MAX_SHOWN:]


class Session(StateModel):
    seen: dict[str, Seen] = {}
    # For each level whose command hooks have run: the options that its http hooks take over.
    levels: dict[Level, dict[str, Any]] = {}
    has_other_store: bool = False
    # Checksums of the notices that the user has had.
    told: list[int] = []
    # For each recent event: its checksum, that of the hook that answered it, and the time.
    answered: list[tuple[int, int, float]] = []

    # Turns that have ended since the last save, and the reminders that they drew.
    turns: int = 0
    reminders: int = 0
    has_task: bool = False
    in_turn: bool = False
    compacted_unsaved: bool = False
    # By transcript, for counting saves.
    read_up_to: dict[str, int] = {}
    # By transcript, how far it has been searched for a compaction.
    uncompacted_up_to: dict[str, int] = {}
    # How far the transcript has been searched for a <private> tag, and whether it has one.
    public_up_to: int = 0
    has_private: bool = False
    # Of the project's newest note. None until it has been asked for.
    newest_id: int | None = None

    def seen_by(self, event: Event) -> Seen:
        return self.seen.setdefault(f"{event.scope} {event.sub_agent}", Seen())

    def is_first_to_answer(self, event: Event) -> bool:
        """False where another of our hooks, installed in another place, has answered this very event."""
        options = event.options
        asked = _checksum((event.name, event.scope, event.payload))
        own = _checksum((options.program, options.level, options.max_tokens))
        recent = [entry for entry in self.answered if entry[2] > time.time() - _SAME_EVENT_SECONDS]
        if any(entry[0] == asked and entry[1] != own for entry in recent):
            return False
        self.answered = [*recent, (asked, own, time.time())][-_MAX_ANSWERED:]
        return True

    def was_told(self, notice: str) -> bool:
        return _checksum(notice) in self.told

    def tell_once(self, notice: str, event: Event) -> str:
        """Empty if the user has had it. Where that cannot be recorded, only the session's start tells them."""
        if self.was_told(notice) or event.sub_agent:
            return ""
        self.told.append(_checksum(notice))
        return notice if self.save() or event.name == "SessionStart" else ""


# By file: which version of it was last read or written, and the session with any changes since.
_kept: LRUCache[str, tuple[object, Session]] = LRUCache(_MAX_KEPT)
_kept_lock = threading.Lock()


def read_session(session_id: str) -> Session:
    return _read(_file(session_id))


@contextmanager
def open_session(session_id: str, wait: float, *, save: bool = True) -> Iterator[Session]:
    """Files are read in parallel, and each hook must see what the one before it showed.

    Without `save`, changes stay in this process until a later hook saves them.
    """
    with locked(file := _file(session_id), wait):
        session = _read(file)
        try:
            yield session
        finally:
            if save:
                session.save()
            with _kept_lock:
                _kept[file] = _version(file), session


def remove_expired_sessions() -> None:
    with suppress(OSError):
        for file in Path(state_folder("sessions")).iterdir():
            if file.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                file.unlink()


def _read(file: str) -> Session:
    with _kept_lock:
        version, session = _kept.get(file, (None, None))
    return session if session and version == _version(file) else Session.load(Path(file))


def _version(file: str) -> object:
    """Another process may have saved the session, which gives a new file."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _file(session_id: str) -> str:
    return state_folder(f"sessions{os.sep}{file_name(session_id)}")


def _checksum(value: object) -> int:
    return zlib.crc32(ascii(value).encode())
