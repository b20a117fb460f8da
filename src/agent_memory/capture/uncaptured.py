"""What was said while capture was off. It is never captured or learnt later, not from a fork's copy either."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

from agent_memory.capture.reading import Reading
from agent_memory.clients import Client
from agent_memory.clients.transcript import size_of
from agent_memory.clients.turns import Turn
from agent_memory.state import file_name, locked, state_folder
from agent_memory.state_model import StateModel

_STILL_OFF = sys.maxsize
# A short exchange, such as "ok" and "Done.", comes up in other sessions too.
_DISTINCT_CHARS = 40


class _Mark(StateModel):
    # The offset from which the transcript may be captured.
    before: int = 0
    # The transcript's size when its turns were last added to the list, and the start of its last turn.
    listed_size: int = 0
    last_turn: int = 0


def name_for(transcript: str) -> str:
    """It stays the same when Codex compresses the file."""
    return file_name(str(Path(transcript).resolve()).removesuffix(".zst"))


def first_capturable(transcript: str) -> int:
    return _mark(transcript).before


def exclude(transcript: str) -> None:
    _mark(transcript).model_copy(update={"before": _STILL_OFF}).save()


def include_from_now(transcript: str) -> None:
    if (mark := _mark(transcript)).before == _STILL_OFF:
        mark.model_copy(update={"before": size_of(transcript)}).save()


def remember_turns(client: Client, transcript: str) -> None:
    """List the hashes of the turns that were kept out, by which their copies are known."""
    mark = _mark(transcript)
    if (size := min(size_of(transcript), mark.before)) <= mark.listed_size:
        return
    reading = Reading(client, transcript, "")
    turns = [*reading.ended_turns(mark.last_turn), reading.last_turn]
    hashes = [one for turn in turns if turn.key and turn.start < mark.before for one in _hashes(turn)]
    with locked(_list_file()), _list_file().open("a", encoding="ascii") as file:
        file.writelines(f"{one}\n" for one in hashes)
    _mark(transcript).model_copy(update={"listed_size": size, "last_turn": turns[-1].start}).save()


def remember_turns_beside(client: Client, transcript: str) -> None:
    """A fork lies beside the session that it copies, whose hooks may have had no server."""
    marked = {file.name for file in Path(state_folder("uncaptured")).glob("*.json")}
    for other in client.transcripts_beside(transcript) if marked else ():
        if name_for(str(other)) in marked:
            remember_turns(client, str(other))


class KeptOut:
    """The turns of all sessions that were not captured."""

    def __init__(self) -> None:
        self._hashes: set[str] = set()
        with suppress(FileNotFoundError, NotADirectoryError):
            self._hashes = set(_list_file().read_text("ascii").split())

    def __contains__(self, turn: Turn) -> bool:
        return bool(self._hashes) and not self._hashes.isdisjoint(_hashes(turn))


def _hashes(turn: Turn) -> list[str]:
    """By its id, and by its words, since Gemini CLI gives a turn a new id when it compacts."""
    words = [*turn.prompts, turn.answer]
    names = [turn.key.partition("+")[0], *turn.continues, *([words] if sum(map(len, words)) >= _DISTINCT_CHARS else [])]
    return [hashlib.sha256(ascii(name).encode()).hexdigest()[:16] for name in names]


def _mark(transcript: str) -> _Mark:
    return _Mark.load(Path(state_folder("uncaptured"), name_for(transcript)))


def _list_file() -> Path:
    return Path(state_folder("uncaptured"), "turns.txt")
