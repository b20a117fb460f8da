"""How far each transcript has been stored. The transcript is the queue, and a cursor holds none of its text."""

import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from agent_memory.capture import uncaptured
from agent_memory.clients.transcript import sample_before, size_of
from agent_memory.state import state_folder
from agent_memory.state_model import StateModel

# Clients delete a transcript after 30 days.
_MAX_AGE_SECONDS = 35 * 24 * 3600
# Enough to reach a line's id or its time.
_CHECKED_BYTES = 400


class Cursor(StateModel):
    client: str = ""
    path: str = ""
    folder: str = ""
    branch: str = ""
    # The session's store, since another may be served on the same port later.
    store: str = ""
    # Where the next reading starts: early enough to meet what the last turn refers to.
    start: int = 0
    # The turns that start before this are stored.
    stored_up_to: int = 0
    # The last turn that was stored, and how much of it.
    sent: str = ""
    # The transcript's size when all of it had been read.
    size: int = 0
    # A checksum of the bytes at those places, which changes if the client rewrites the file.
    checksum: int = 0

    @classmethod
    def of(cls, scope: str, transcript: str) -> Self:
        return cls.load(_folder(scope) / uncaptured.name_for(transcript))

    @property
    def is_behind(self) -> bool:
        size = size_of(self.path)
        return uncaptured.first_capturable(self.path) < size and (size != self.size or self.is_rewritten)

    @property
    def is_rewritten(self) -> bool:
        return self.checksum != self.present_checksum()

    def present_checksum(self) -> int:
        checksum = 0
        with suppress(OSError):
            for end in (min(self.stored_up_to + _CHECKED_BYTES, self.size), self.size):
                checksum = zlib.crc32(sample_before(self.path, end, _CHECKED_BYTES), checksum)
        return checksum


def behind(scope: str) -> list[Cursor]:
    """Those whose transcripts have more to store, the latest first. Cursors that have expired are removed."""
    found = []
    with suppress(OSError):
        for changed, file in sorted(
            ((one.stat().st_mtime, one) for one in _folder(scope).glob("*.json")), reverse=True
        ):
            if (cursor := Cursor.load(file)).is_behind:
                found.append(cursor)
            elif changed < time.time() - _MAX_AGE_SECONDS:
                file.unlink()
                file.with_suffix(".json.lock").unlink(missing_ok=True)
    return found


def find(transcript: str) -> Cursor | None:
    """The furthest, of whichever server and project. None if no hook has captured from it."""
    files = Path(state_folder("cursors")).glob(f"*/{uncaptured.name_for(transcript)}")
    return max(map(Cursor.load, files), key=lambda cursor: cursor.size, default=None)


def _folder(scope: str) -> Path:
    return Path(state_folder("cursors"), f"{zlib.crc32(ascii(scope).encode()):08x}")
