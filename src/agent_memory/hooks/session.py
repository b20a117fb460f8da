"""What the hooks remember of one session: ids and counts, in a small file outside any repository."""

# ruff: noqa: PTH108, PTH118
import os
import time
import zlib

from agent_memory.state import Lock, SavedAttributes, state_folder

_MAX_AGE_SECONDS = 30 * 24 * 3600
_MAX_SHOWN = 2000
# Hooks for one event start together, or one after the other.
_SAME_EVENT_SECONDS = 30
_MAX_ANSWERED = 16


class Session(SavedAttributes):
    def __init__(self, session_id: object, scope: str) -> None:
        self.shown: list[object] = []
        # Checksums of the paths that were asked about.
        self.files: list[int] = []
        # Turns that have ended since the last write, and the reminders that they drew.
        self.turns = 0
        self.reminders = 0
        self.in_turn = False
        self.compacted_unsaved = False
        # By transcript, for counting saves.
        self.read_up_to: dict[str, int] = {}
        self.newest_id: object = 0
        self.asked_before = False
        self.told_of_problem = False
        # For each recent event: its checksum, that of the hook that answered it, and the time.
        self.answered: list[list[int]] = []
        name = "".join(filter(str.isalnum, str(session_id)))[:64]
        checksum = zlib.crc32(ascii((session_id, scope)).encode())
        path = os.path.join(state_folder("sessions"), f"{name}-{checksum:08x}.json")
        # Files are read in parallel, and each hook must see what the one before it showed.
        lock = Lock(f"{path}.lock")
        super().__init__(path)
        self._lock = lock

    def record_shown(self, ids: object) -> None:
        if isinstance(ids, list):
            self.shown = [*self.shown, *ids][-_MAX_SHOWN:]

    def has_opened(self, path: str) -> bool:
        return zlib.crc32(path.encode()) in self.files

    def record_opened(self, path: str) -> None:
        self.files = [*self.files, zlib.crc32(path.encode())][-_MAX_SHOWN:]

    def is_first_to_answer(self, event: str, payload: object, hook: object) -> bool:
        """False where another of our hooks, installed in another place, has answered this very event."""
        asked, own = (zlib.crc32(ascii(part).encode()) for part in ((event, payload), hook))
        recent = [entry for entry in self.answered if entry[2] > time.time() - _SAME_EVENT_SECONDS]
        if any(entry[0] == asked and entry[1] != own for entry in recent):
            return False
        self.answered = [*recent, [asked, own, int(time.time())]][-_MAX_ANSWERED:]
        return True

    def close(self) -> None:
        self.save()
        self._lock.release()

    def remove_expired(self) -> None:
        try:
            for entry in os.scandir(state_folder("sessions")):
                if entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                    os.unlink(entry)
        except OSError:
            pass
