"""From a transcript to what may be stored of its new turns, for hooks and for `learn` alike."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from agent_memory import limits
from agent_memory.capture import uncaptured
from agent_memory.capture.cursors import Cursor
from agent_memory.capture.digest import Locate, digest, key_of
from agent_memory.capture.reading import Reading
from agent_memory.clients import CLIENTS, Client
from agent_memory.clients.transcript import lines_of, size_of
from agent_memory.clients.turns import Edit, Turn
from agent_memory.text.lines import Trace
from agent_memory.text.private import PrivateWords

# In a transcript's bytes, however the tag's case is written and its brackets are escaped.
_TAG_TRACES = (b"rivate>", b"RIVATE>", b"rivate >", b"rivate\\u003e")
_LABELS = ("key", "session", "at", "continues", "rewinds")
# A sub-agent in the background is waited for during this many later turns.
_MAX_WAITING_TURNS = 20


def new_turns(
    cursor: Cursor,
    locate: Locate,
    late_answer: str = "",
    reading: Reading | None = None,
    select: Callable[[Turn], Turn | None] = lambda turn: turn,
) -> Iterator[dict[str, Any]]:
    """The arguments of each `CapturedTurn`. The cursor moves along, to be saved once those are stored."""
    client, size = CLIENTS[cursor.client], size_of(cursor.path)
    if cursor.is_rewritten:
        # The store knows the turns that it has.
        cursor.start = cursor.stored_up_to = 0
    floor = uncaptured.first_capturable(cursor.path)
    first = max(cursor.stored_up_to, floor)
    reading = reading or Reading(client, cursor.path, cursor.folder, cursor.branch or None)
    kept_out, private, before = uncaptured.KeptOut(), PrivateWords(), Turn("", cursor.start)
    rewound = cache(lambda: _rewound(Reading(client, cursor.path, cursor.folder)))
    places: deque[tuple[int, int]] = deque(maxlen=_MAX_WAITING_TURNS)
    for turn in _with_last(reading, cursor.start, late_answer):
        # The next reading must meet the question that this turn answers, and every private word so far.
        if not private and turn.prompts:
            cursor.start = before.start
        for prompt in turn.prompts:
            private.add(prompt)
        cursor.stored_up_to, version = max(turn.start, first), f"{turn.key} {turn.steps} {bool(turn.answer)}"
        cursor.checksum = cursor.present_checksum()
        places.append((cursor.start, cursor.stored_up_to))
        if turn.previous and (turn.previous.start < floor or turn.previous in kept_out):
            turn.previous = None
        own = select(turn) if turn.key and turn.start >= first and version != cursor.sent else None
        # One that was kept out is recorded like a private one, so that a "go on" after it stays out too.
        if own and (
            kept := digest(_without_private_code(private, own), locate, before.answer, is_kept_out=turn in kept_out)
        ):
            cursor.sent = version
            if turn.rewinds is not None:
                kept["rewinds"] = rewound().get(turn.key, ())
            yield _without(private, kept) | {"client": client.name}
        before = turn if turn.prompts else before
    cursor.start, cursor.stored_up_to = next((one for one in places if one[1] in reading.unfinished), places[-1])
    cursor.size = size
    cursor.checksum = cursor.present_checksum()


def private_words(client: Client, path: str, folder: str) -> PrivateWords:
    """Those of all the session's prompts so far."""
    words = PrivateWords()
    if has_private_tag(path):
        for turn in _with_last(Reading(client, path, folder), 0):
            for prompt in turn.prompts:
                words.add(prompt)
    return words


def has_private_tag(path: str, start: int = 0) -> bool:
    return bool(size_of(path)) and any(next(lines_of(path, start, trace), None) for trace in _TAG_TRACES)


def _rewound(reading: Reading) -> dict[str, list[str]]:
    """By turn, the keys of those that were rewound before it. They may lie anywhere before the cursor."""
    turns = _with_last(reading, 0)
    return {turn.key: list(map(key_of, turn.rewinds[-limits.LIST_ITEMS :])) for turn in turns if turn.rewinds}


def _with_last(reading: Reading, start: int, late_answer: str = "") -> Iterator[Turn]:
    yield from reading.ended_turns(start)
    if late_answer.strip() and not reading.last_turn.answer:
        reading.last_turn.latest["late"] = late_answer
    yield reading.last_turn


def _without_private_code(private: PrivateWords, turn: Turn) -> Turn:
    """The hash of a line could confirm a guess at a private word in it."""
    if not private:
        return turn
    actions = [
        replace(one, added=private.removed_from(one.added), removed=private.removed_from(one.removed))
        if isinstance(one, Edit)
        else one
        for one in turn.actions
    ]
    return replace(turn, actions=actions)


def _without(private: PrivateWords, turn: dict[str, Any]) -> dict[str, Any]:
    """A name with a gap in it names nothing, so such a file or branch is left out."""
    if not private or turn.get("private"):
        return turn
    names = {
        "files": [path for path in turn["files"] if not private.occur_in(path)],
        "lines": [one for one in turn["lines"] if one < Trace.DISCARDED_FILE.of(0)],
        "branch": "" if private.occur_in(turn["branch"]) else turn["branch"],
    }
    return {name: value if name in _LABELS else private.removed_from(value) for name, value in turn.items()} | names
