"""What is kept of a turn. Every text is redacted before it is cut, since half a secret is not recognised."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from datetime import datetime

from agent_memory import limits
from agent_memory.capture.fixes import failures_with_fixes, only_looks
from agent_memory.capture.reading import is_private
from agent_memory.clients.turns import Turn
from agent_memory.schemas.fence import FENCE_TAG
from agent_memory.text.budget import shorten
from agent_memory.text.output import ESCAPES, error_lines
from agent_memory.text.private import split_private, without_private
from agent_memory.text.secrets import redact

# From a file's path to its path in the repository, or to None.
Locate = Callable[[str], str | None]
# Around what is kept, this much is redacted with it: more than any secret's length.
_CONTEXT_CHARS = 20_000
_RECALLED = re.compile(
    rf"(?s:<({FENCE_TAG}|hook_context|system-reminder)\b[^<>]*>.*?</\1>)"
    rf"|(?s:<{FENCE_TAG} note=.*)|(?m:^\W*\[Memory \d+\] \(\d{{4}}-.*(?:\n  .*)*\n?)"
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# What a command is given after its first line is often a file's content.
_INLINE_INPUT = re.compile(r"(?s)(<<-?\s*['\"]?\w+['\"]?[^\n]*)\n.*")
_SHORTEST_PRIVATE = 4
_WORKING_COMMANDS = 5


def digest(turn: Turn, locate: Locate) -> dict[str, object] | None:
    """The arguments of a `CapturedTurn`. None for a turn that is not to be kept."""
    files = changed_files(turn, locate)
    if turn.is_command and not files:
        return None
    known_by: dict[str, object] = {"key": key_of(turn.key), "session": _label(turn.session), "at": _seconds(turn.at)}
    if is_private(turn):
        return known_by | {"private": True}
    cleaner = Cleaner(turn.prompts)
    failures = [
        {
            "command": cleaner.command(failed.line),
            "error": cleaner.error(failed.output or ""),
            "worked": [cleaner.command(one.line) for one in worked],
        }
        for failed, worked in failures_with_fixes(turn.commands)[: limits.FAILURES]
    ]
    return known_by | {
        "branch": _label(turn.branch or ""),
        "prompt": cleaner.text("\n\n".join(turn.prompts), limits.PROMPT_CHARS),
        "answer": cleaner.text(turn.answer, limits.ANSWER_CHARS),
        "files": files,
        "failures": failures,
        "steps": turn.steps,
    }


def changed_files(turn: Turn, locate: Locate) -> list[str]:
    paths = (locate(file) for file in dict.fromkeys(turn.files) if file.isprintable())
    return [redact(path).text for path in paths if path and len(path) <= limits.PATH_CHARS // 2][: limits.LIST_ITEMS]


def working_commands(turns: Sequence[Turn]) -> list[str]:
    """Those that succeeded when they were last run, the latest first."""
    last = {one.line: (turn, one) for turn in turns if not is_private(turn) for one in turn.commands}
    worked = [(turn, one) for turn, one in last.values() if one.output is None and not only_looks(one.line)]
    return [Cleaner(turn.prompts).command(one.line) for turn, one in reversed(worked[-_WORKING_COMMANDS:])]


def key_of(name: object) -> str:
    """Says nothing of what it names, and so may outlast a purge."""
    return hashlib.sha256(ascii(name).encode()).hexdigest()[:32]


class Cleaner:
    def __init__(self, prompts: Sequence[str] = ()) -> None:
        pieces = (piece.strip() for prompt in prompts for piece in split_private(prompt)[1])
        # The agent may repeat them.
        self._private = [piece for piece in pieces if len(piece) >= _SHORTEST_PRIVATE]

    def text(self, text: str, chars: int) -> str:
        return shorten(self._clean(text), chars)

    def command(self, line: str) -> str:
        return shorten(" ".join(_INLINE_INPUT.sub(r"\1 …", self._clean(line)).split()), limits.COMMAND_CHARS)

    def error(self, output: str) -> str:
        """The first line stays whole, since failures are compared by it."""
        return "\n".join(error_lines(self._clean(output)))[: limits.ERROR_CHARS].rstrip()

    def _clean(self, text: str) -> str:
        # Colour codes would hide a secret from the patterns.
        text = _RECALLED.sub("", without_private(_UNSTORABLE.sub("", ESCAPES.sub("", text))))
        for piece in self._private:
            text = text.replace(piece, "")
        return redact(shorten(text.strip(), 2 * _CONTEXT_CHARS)).text


def _label(value: object) -> str:
    return "".join(filter(str.isprintable, str(value)))[: limits.NAME_CHARS]


def _seconds(stamp: object) -> float:
    """No later than now, so that a wrong clock cannot keep a turn the newest for ever."""
    try:
        return min(max(datetime.fromisoformat(str(stamp)).timestamp(), 0), time.time())
    except (ValueError, OverflowError, OSError):
        return time.time()
