"""What the hooks remember of one Claude Code session: ids and counts, in a small file outside any repository."""

# ruff: noqa: PTH103, PTH108, PTH113, PTH118, PTH120, PTH123, PTH202
import json
import os
import re
import sys
import time
import zlib

from agent_memory.atomic import atomic_write
from agent_memory.checkout.repository import state_folder

_MAX_AGE_SECONDS = 30 * 24 * 3600
_MAX_SHOWN = 2000
# Only the end of a transcript can be read within a hook's time.
_TRANSCRIPT_BYTES = 8 * 2**20
# A tool's definition has its name too, but no input.
_WRITE_CALL = (
    rb'"(?:name": ?"mcp__[\w-]+__(?:ingest|update)_memory", ?"input"|command": ?"[^"]{0,200}agent-memory add )'
)


class Session:
    """The public attributes are saved under their own names."""

    def __init__(self, session_id: object, scope: str) -> None:
        self.shown: list[object] = []
        # Checksums of the paths that were asked about.
        self.files: list[int] = []
        # Turns that have ended since the last write, and the reminders that they drew.
        self.turns = 0
        self.reminders = 0
        self.in_turn = False
        self.compacted_unsaved = False
        self.transcript_read = 0
        self.newest_id: object = 0
        self.asked_before = False
        blank = dict(vars(self))
        name = "".join(filter(str.isalnum, str(session_id)))[:64]
        self._path = os.path.join(
            state_folder("sessions"), f"{name}-{zlib.crc32(ascii((session_id, scope)).encode()):08x}.json"
        )
        self._names = list(blank)
        self._lock = _lock(f"{self._path}.lock")
        try:
            with open(self._path, "rb") as file:
                stored = json.load(file)
            vars(self).update({key: stored[key] for key in blank if type(stored.get(key)) is type(blank[key])})
        except (OSError, ValueError, AttributeError):
            pass
        self._saved = self._as_json()

    def record_shown(self, ids: object) -> None:
        if isinstance(ids, list):
            self.shown = [*self.shown, *ids][-_MAX_SHOWN:]

    def has_opened(self, path: str) -> bool:
        return zlib.crc32(path.encode()) in self.files

    def record_opened(self, path: str) -> None:
        self.files = [*self.files, zlib.crc32(path.encode())][-_MAX_SHOWN:]

    def record_writes(self, transcript: object, newest_id: object) -> None:
        """The transcript tells this session's writes from its neighbours'. Without one, any write counts."""
        wrote = self._transcript_shows_a_write(str(transcript))
        if wrote is None:
            wrote = self.asked_before and newest_id != self.newest_id
        self.newest_id, self.asked_before = newest_id, True
        if wrote:
            self.turns = self.reminders = 0

    def _transcript_shows_a_write(self, path: str) -> bool | None:
        if not os.path.isfile(path) or not (size := os.path.getsize(path)):
            return None
        start = max(self.transcript_read if self.transcript_read <= size else 0, size - _TRANSCRIPT_BYTES)
        with open(path, "rb") as file:
            file.seek(start)
            added = file.read(size - start)
        # The last line may be half written, so it is left for the next time.
        end = added.rfind(b"\n") + 1
        self.transcript_read = start + end
        mentioned = b'_memory"' in added or b"agent-memory add " in added
        return mentioned and re.search(_WRITE_CALL, added[:end]) is not None

    def save(self) -> bool:
        content = self._as_json()
        if content != self._saved:
            try:
                os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
                with atomic_write(self._path, private=True, durable=False) as file:
                    file.write(content.encode())
            except OSError:
                return False
            self._saved = content
        return True

    def close(self) -> None:
        self.save()
        if self._lock is not None:
            os.close(self._lock)

    def remove_expired(self) -> None:
        try:
            for entry in os.scandir(state_folder("sessions")):
                if entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                    os.unlink(entry)
        except OSError:
            pass

    def _as_json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in self._names})


def _lock(path: str) -> int | None:
    """Files are read in parallel, and each hook must see what the one before it showed. Windows goes without."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(handle, fcntl.LOCK_EX)
    except OSError:
        return None
    return handle
