"""How far each transcript has been handed over. The transcript is the queue, and a cursor holds none of its text."""

# ruff: noqa: PTH108, PTH118
import os
import sys
import time
import zlib
from contextlib import suppress

from agent_memory.clients.transcript import size_of
from agent_memory.state import SavedAttributes, read_state, state_folder, write_state

# Clients delete a transcript after 30 days.
_MAX_AGE_SECONDS = 35 * 24 * 3600
_CLOSED = sys.maxsize


class Cursor(SavedAttributes):
    def __init__(self, file: str) -> None:
        self.client = self.path = self.folder = self.branch = ""
        # Where the last turn starts, and its key if that is in the middle of a very long one.
        self.start, self.part = 0, ""
        # The transcript's size when all of it had been read.
        self.size = 0
        # The last turn that was handed over, and how much of it.
        self.sent = ""
        super().__init__(file)

    @classmethod
    def of(cls, scope: str, transcript: str) -> "Cursor":
        return cls(os.path.join(_folder(scope), _file_name(transcript)))

    @property
    def is_behind(self) -> bool:
        return size_of(self.path) not in (0, self.size) and first_capturable(self.path) != _CLOSED


def behind(scope: str) -> list[Cursor]:
    """Those whose transcripts have more to hand over, the latest first. Cursors that have expired are removed."""
    found = []
    with suppress(OSError):
        for entry in sorted(os.scandir(_folder(scope)), key=lambda entry: -entry.stat().st_mtime):
            if entry.name.endswith(".json") and (cursor := Cursor(entry.path)).is_behind:
                found.append(cursor)
            elif entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                os.unlink(entry)
    return found


def first_capturable(transcript: str) -> int:
    """What was said while capture was switched off is not captured later either, nor learnt."""
    offset = read_state(_exclusion(transcript)).get("before")
    return offset if isinstance(offset, int) else 0


def exclude(transcript: str) -> None:
    if first_capturable(transcript) != _CLOSED:
        write_state(_exclusion(transcript), {"before": _CLOSED})


def include_from_now(transcript: str) -> None:
    if first_capturable(transcript) == _CLOSED:
        write_state(_exclusion(transcript), {"before": size_of(transcript)})


def _folder(scope: str) -> str:
    return os.path.join(state_folder("cursors"), f"{zlib.crc32(ascii(scope).encode()):08x}")


def _exclusion(transcript: str) -> str:
    return os.path.join(state_folder("uncaptured"), _file_name(transcript))


def _file_name(transcript: str) -> str:
    path = os.path.realpath(transcript)
    return f"{''.join(filter(str.isalnum, path))[-40:]}-{zlib.crc32(ascii(path).encode()):08x}.json"
