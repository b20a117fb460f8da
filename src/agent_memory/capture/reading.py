"""Reading the turns of a transcript, from any place where an earlier reading stopped."""

import os
from collections.abc import Iterator
from functools import partial

from agent_memory.clients import Client
from agent_memory.clients.sub_agents import sub_agent_actions
from agent_memory.clients.transcript import header_of, lines_of
from agent_memory.clients.turns import Turn, TurnLog
from agent_memory.text.private import without_private

# A turn is held in memory, so one that has grown to this is continued in a new part.
_MAX_TURN_BYTES = 16 * 2**20


class Reading:
    """The next reading starts with `last_turn`, which may not be complete yet."""

    def __init__(self, client: Client, path: str, folder: str, branch: str | None = None) -> None:
        self._client, self._path = client, path
        self._log = TurnLog(os.path.splitext(os.path.basename(path))[0], folder, branch)  # noqa: PTH119, PTH122
        self._log.read_sub_agent = partial(sub_agent_actions, client, path, folder)
        self.unreadable = 0

    @property
    def last_turn(self) -> Turn:
        return self._log.turn

    @property
    def unfinished(self) -> set[int]:
        """The starts of the turns whose sub-agents are still at work."""
        return set(self._log.running.values())

    def ended_turns(self, start: int = 0, part: str = "") -> Iterator[Turn]:
        """All but the last turn. `part` is the key of a turn that is continued at `start`."""
        log = self._log
        try:
            read = self._client.reader(log, header_of(self._path))
        except (LookupError, TypeError, AttributeError):
            read, self.unreadable = self._client.reader(log, {}), 1
        log.turn = Turn(part, start)
        log.turn.branch = log.branch
        for log.offset, record in lines_of(self._path, start):
            if log.offset - log.turn.start > _MAX_TURN_BYTES:
                is_kept = log.turn.key and not is_private(log.turn)
                log.split(f"{log.turn.key.partition('+')[0]}+{log.offset}" if is_kept else "")
            try:
                if record is None:
                    raise ValueError
                read(record)
            except (ValueError, LookupError, TypeError, AttributeError):
                self.unreadable += 1
            log.turn.session = log.turn.session or log.session
            while log.ended:
                yield log.ended.pop(0)


def is_private(turn: Turn) -> bool:
    """If a whole prompt is private, so is what was done about it."""
    return any(not without_private(prompt).strip() for prompt in turn.prompts)
