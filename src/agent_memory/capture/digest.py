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
from agent_memory.text.private import without_private
from agent_memory.text.secrets import redact, redact_captured

# From a file's path to its path in the repository, or to None.
Locate = Callable[[str], str | None]
# Redaction reads about this much in a second. Only the start is kept of more, since a table's end needs its header.
_MAX_CHARS = 2_000_000
_RECALLED = re.compile(
    rf"(?s:<({FENCE_TAG}|hook_context|system-reminder)\b[^<>]*>.*?</\1>)"
    rf"|(?s:<{FENCE_TAG} note=.*)|(?m:^\W*\[Memory \d+\] \(\d{{4}}-.*(?:\n  .*)*\n?)"
)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# What a command is given after its first line is often a file's content.
_INLINE_INPUT = re.compile(r"(?s)(<<-?\s*['\"]?\w+['\"]?[^\n]*)\n.*")
_WORKING_COMMANDS = 5


def digest(turn: Turn, locate: Locate, asked: str = "", *, is_kept_out: bool = False) -> dict[str, object] | None:
    """The arguments of a `CapturedTurn`. None for a turn that is not to be kept.

    `asked` is the answer before it, which may have asked for a password.
    """
    files = changed_files(turn, locate)
    if turn.is_command and not files:
        return None
    known_by: dict[str, object] = {"key": key_of(turn.key), "session": _label(turn.session), "at": _seconds(turn.at)}
    if is_kept_out or is_private(turn):
        return known_by | {"private": True}
    cleaner = Cleaner()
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
        "prompt": cleaner.text("\n\n".join(turn.prompts), limits.PROMPT_CHARS, asked),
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
    last = {one.line: one for turn in turns if not is_private(turn) for one in turn.commands}
    worked = [one for one in last.values() if one.output is None and not only_looks(one.line)]
    return [Cleaner().command(one.line) for one in reversed(worked[-_WORKING_COMMANDS:])]


def key_of(name: object) -> str:
    """Says nothing of what it names, and so may outlast a purge."""
    return hashlib.sha256(ascii(name).encode()).hexdigest()[:32]


class Cleaner:
    def text(self, text: str, chars: int, asked: str = "") -> str:
        return shorten(self._clean(text, asked), chars)

    def command(self, line: str) -> str:
        return shorten(" ".join(_INLINE_INPUT.sub(r"\1 …", self._clean(line)).split()), limits.COMMAND_CHARS)

    def error(self, output: str) -> str:
        """The first line stays whole, since failures are compared by it."""
        return "\n".join(error_lines(self._clean(output)))[: limits.ERROR_CHARS].rstrip()

    def _clean(self, text: str, asked: str = "") -> str:
        # Colour codes would hide a secret from the patterns.
        text = _RECALLED.sub("", without_private(_UNSTORABLE.sub("", ESCAPES.sub("", text))))
        return redact_captured(text.strip()[:_MAX_CHARS], asked=asked).text


def _label(value: object) -> str:
    return "".join(filter(str.isprintable, str(value)))[: limits.NAME_CHARS]


def _seconds(stamp: object) -> float:
    """No later than now, so that a wrong clock cannot keep a turn the newest for ever."""
    try:
        return min(max(datetime.fromisoformat(str(stamp)).timestamp(), 0), time.time())
    except (ValueError, OverflowError, OSError):
        return time.time()
