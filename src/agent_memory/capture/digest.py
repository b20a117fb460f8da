"""What is kept of a turn. Every text is redacted before it is cut, since half a secret is not recognised."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice

from agent_memory import limits
from agent_memory.capture import shell
from agent_memory.capture.fixes import Outcome, failures_of, outcome
from agent_memory.capture.reading import is_private
from agent_memory.clients.additions import without_added_blocks
from agent_memory.clients.turns import Message, Turn
from agent_memory.schemas.fence import FENCE_TAG
from agent_memory.text.budget import shorten
from agent_memory.text.errors import error_lines
from agent_memory.text.lines import Trace, new_lines, old_lines
from agent_memory.text.output import ESCAPES
from agent_memory.text.private import without_private
from agent_memory.text.secrets import redact, redact_captured

# From a file's path to its path in the repository, or to None.
Locate = Callable[[str], str | None]
# Redaction reads about this much in a second. Only the start is kept of more, since a table's end needs its header.
_MAX_CHARS = 2_000_000
# What an agent repeats of a recall: a block without its end, or single memories.
_RECALLED = re.compile(rf"(?s:<{FENCE_TAG} note=.*)|(?m:^[^\w\n]{{0,20}}\[Memory \d+\] \(\d{{4}}-.*(?:\n  .*)*\n?)")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MOVES_WORK = ("commit", "rebase", "cherry-pick", "merge", "switch")
_RECURSIVE = re.compile(r"(?i)-[a-z]?r|--recursive")
_QUESTION_CHARS = 200
_WORKING_COMMANDS = 5


def digest(turn: Turn, locate: Locate, asked: str = "", *, is_kept_out: bool = False) -> dict[str, object] | None:
    """The arguments of a `CapturedTurn`. None for a turn that is not to be kept.

    `asked` is the answer before it, which may have asked for a password.
    """
    files = changed_files(turn, locate)
    if turn.is_slash_command and not (files or _has_users_words(turn)):
        return None
    known_by: dict[str, object] = {"key": key_of(turn.key), "session": _label(turn.session), "at": _seconds(turn.at)}
    known_by["continues"] = [key_of(key) for key in turn.continues[-limits.LIST_ITEMS :]]
    if is_kept_out or is_private(turn):
        return known_by | {"private": True}
    previous = turn.previous if turn.previous and not is_private(turn.previous) else None
    cleaner = Cleaner()
    failures = [
        {
            "command": cleaner.command(failed.command.line),
            "error": cleaner.error(failed.command.output),
            "worked": [cleaner.command(one.line) for one in failed.worked],
            "edited": _paths(failed.edited, locate),
        }
        for failed in failures_of(turn, previous.actions if previous else ())[: limits.FAILURES]
    ]
    return known_by | {
        "branch": _label(turn.branch or ""),
        "prompt": _prompt(turn.messages, asked),
        "answer": cleaner.text(turn.answer, limits.ANSWER_CHARS),
        "files": files,
        "lines": _traces(turn, locate),
        "failures": failures,
        "steps": turn.steps,
        "headless": turn.is_headless,
    }


def changed_files(turn: Turn, locate: Locate) -> list[str]:
    return _paths([edit.path for edit in turn.edits], locate)


def _traces(turn: Turn, locate: Locate) -> list[int]:
    """Even a hash should not be of a secret. A line that had one is not found again, which costs little."""
    inside = {path for path in {edit.path for edit in turn.edits} if path.isprintable() and locate(path)}
    hashes: dict[int, None] = {}
    texts = []
    for edit in turn.edits:
        if edit.path in inside and len(hashes) < limits.LINE_HASHES:
            texts.append((redact(edit.removed[:_MAX_CHARS]).text, redact(edit.added[:_MAX_CHARS]).text))
            hashes |= dict.fromkeys(new_lines(*texts[-1]))
    discarded = islice(_discarded(turn), limits.LIST_ITEMS)
    return list(dict.fromkeys((*discarded, *hashes, *old_lines(texts))))[: limits.LINE_HASHES]


def _discarded(turn: Turn) -> Iterator[int]:
    """The branches that its commands deleted, and the files and folders whose changes they may have thrown away."""
    calls = [call for one in turn.commands if not one.exit_code for call in shell.calls_in(one.line)]
    lines = [call.arguments or ("",) if call.program == "git" else (call.program, *call.arguments) for call in calls]
    # Clearing the whole tree is then a step of moving work between commits.
    is_moving = any(verb in _MOVES_WORK for verb, *_ in lines)
    for verb, *words in lines:
        names = ["*" if word == "." else shell.base_name(word) for word in words if not word.startswith("-")]
        if verb == "branch" and {"-d", "-D", "--delete"}.intersection(words):
            yield from (Trace.DELETED_BRANCH.of(word) for word in words if not word.startswith("-"))
            continue
        if verb == "clean" or (verb == "reset" and "--hard" in words):
            names = ["*"]
        elif verb not in ("checkout", "restore", "rm", "remove-item") or {"--ours", "--theirs"}.intersection(words):
            continue
        if verb in ("checkout", "restore") or any(map(_RECURSIVE.match, words)):
            names += [f"{name}/" for name in names]
        yield from (Trace.DISCARDED_FILE.of(name) for name in names if not (is_moving and name == "*"))


def working_commands(turns: Sequence[Turn]) -> list[str]:
    """Those that succeeded when they were last run and are safe to run again, the latest first."""
    last = {one.line: one for turn in turns if not is_private(turn) for one in turn.commands}
    worked = (
        Cleaner().command(one.line)
        for one in reversed(last.values())
        if outcome(one) is Outcome.WORKED and not shell.discards_work(one.line)
    )
    return list(islice(worked, _WORKING_COMMANDS))


def _has_users_words(turn: Turn) -> bool:
    """Whether the agent was given more than a command's name. It never sees one of the client's own, such as /model."""
    return bool(turn.answer or turn.actions) and len(" ".join(turn.prompts).split()) > 1


def _prompt(messages: Sequence[Message], asked: str) -> str:
    """Each message is cut by itself, so that a long paste cannot push out a short correction."""
    cleaner, texts = Cleaner(), list[str]()
    for message in messages:
        text = cleaner.text(message.text, limits.PROMPT_CHARS, message.question or ("" if texts else asked))
        if message.question:
            text = f"(To “{cleaner.text(message.question, _QUESTION_CHARS)}”) {text}"
        elif message.refused:
            text = f"(Refusing {_label(message.refused)}) {text}"
        texts.append(text)
    chars = limits.PROMPT_CHARS + 2 * _QUESTION_CHARS
    while chars > _QUESTION_CHARS and sum(min(len(text), chars) + 2 for text in texts) > limits.QUERY_CHARS:
        chars -= 100
    return shorten("\n\n".join(shorten(text, chars) for text in texts), limits.QUERY_CHARS)


def _paths(files: Sequence[str], locate: Locate) -> list[str]:
    paths = dict.fromkeys(locate(file) for file in dict.fromkeys(files) if file.isprintable())
    return [redact(path).text for path in paths if path and len(path) <= limits.PATH_CHARS // 2][: limits.LIST_ITEMS]


def key_of(name: object) -> str:
    """Says nothing of what it names, and so may outlast a purge."""
    return hashlib.sha256(ascii(name).encode()).hexdigest()[:32]


class Cleaner:
    def text(self, text: str, chars: int, asked: str = "") -> str:
        return shorten(self._clean(text, asked), chars)

    def command(self, line: str) -> str:
        return shorten(shell.on_one_line(self._clean(line)), limits.COMMAND_CHARS)

    def error(self, output: str) -> str:
        """The first line stays whole, since failures are compared by it."""
        return "\n".join(error_lines(self._clean(output)))[: limits.ERROR_CHARS].rstrip()

    def _clean(self, text: str, asked: str = "") -> str:
        # Colour codes would hide a secret from the patterns.
        text = without_private(_UNSTORABLE.sub("", ESCAPES.sub("", text)))
        text = _RECALLED.sub("", without_added_blocks(text))
        return redact_captured(text.strip()[:_MAX_CHARS], asked=asked).text


def _label(value: object) -> str:
    return "".join(filter(str.isprintable, str(value)))[: limits.NAME_CHARS]


def _seconds(stamp: object) -> float:
    """No later than now, so that a wrong clock cannot keep a turn the newest for ever."""
    try:
        return min(max(datetime.fromisoformat(str(stamp)).timestamp(), 0), time.time())
    except (ValueError, OverflowError, OSError):
        return time.time()
