"""Telling which of a turn's commands failed, and what fixed each. A wrong fix does harm, so doubt means no fix.

A failure is fixed only when the same work is later seen to succeed. The fix is then whatever differed: the command
line, the commands that ran in between, or the files that were edited.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

from rapidfuzz.fuzz import ratio

from agent_memory.capture import shell
from agent_memory.capture.shell import Call, base_name, calls_in, working_calls
from agent_memory.clients.turns import Action, Command, Edit, Turn
from agent_memory.text.errors import (
    REFUSAL,
    error_lines,
    has_powershell_error,
    is_footer,
    reports_failure,
    reports_findings,
    signature,
)
from agent_memory.text.output import is_error

# How many later commands are searched for a new attempt, and how many may have prepared it.
_SEARCHED, _MAX_STEPS = 40, 2
_MAX_FILES = 5
# Of 100. A word that is this like the one it replaces is a correction of it.
_SIMILAR = 85
# Programs name the subcommands that set something up alike. Other commands in between are taken for diagnosis.
_SETS_UP = re.compile(
    r"install|i|ci|add|sync|update|upgrade|tidy|download|restore|(?:re)?build|compile|generate|codegen|migrate|seed|init"
    r"|setup|bootstrap|createdb|up|(?:re)?start|enable|login|trust|allow|use|fmt|format|fix|write|mkdir|chmod|chown|cp|mv"
    r"|ln|touch|venv|item|executionpolicy|unblock"
)
_SETS_UP_GIT = re.compile(r"git (?:add|commit|pull|fetch|push|rebase|merge|checkout|switch|stash|config|remote|init)\b")
# With one of these, a command gets past a check without passing it.
_EVADES = re.compile(r"--?(?:h|help|version|dry-run|no-verify|list|collect-only|(?:skip|ignore|exclude|deselect)\S*)")
_MISSING = re.compile(r"(?i)\b(?:no|not|cannot|can't|couldn't|doesn't|unable|missing|unknown|ENOENT|outside)\b")
_NO_PROGRAM = re.compile(r"(?i)not found|not recognized|no such file")
_CONFLICT = re.compile(r"(?m)^CONFLICT \(")


class Outcome(Enum):
    WORKED = auto()
    FAILED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class FailedCommand:
    command: Command
    # The commands that fixed it. The last is the attempt that succeeded.
    worked: tuple[Command, ...] = ()
    # The files whose change fixed it.
    edited: tuple[str, ...] = ()


def outcome(command: Command) -> Outcome:
    """Of the work in a command. The exit code is only that of the line's last program."""
    calls = calls_in(command.line)
    if not any(call.does_work for call in calls):
        # To find nothing is no failure, but a missing program or option will be missing next time too.
        first = command.output.strip().partition("\n")[0] if command.exit_code else ""
        return Outcome.FAILED if REFUSAL.search(first) or "command not found" in first else Outcome.UNKNOWN
    if command.exit_code:
        # Windows PowerShell fails a line for anything that a program writes to a redirected standard error.
        if "NativeCommandError" in command.output and not any(map(is_error, error_lines(command.output))):
            return Outcome.UNKNOWN
        # As when `grep` finds nothing in the output of a program that succeeded.
        is_from_a_filter = not calls[-1].does_work and not reports_failure(command.output)
        return Outcome.UNKNOWN if is_from_a_filter and shell.hides_exit_code(command.line) else Outcome.FAILED
    # A script goes on after most of PowerShell's errors, and ends with 0.
    if not shell.hides_exit_code(command.line) and not has_powershell_error(command.output):
        # Some wrappers exit with 0 whatever the program that they ran did.
        return Outcome.UNKNOWN if reports_failure("\n".join(command.output.splitlines()[-5:])) else Outcome.WORKED
    if reports_failure(command.output):
        return Outcome.UNKNOWN if _prints_files(calls) else Outcome.FAILED
    if any(call.does_work and call.then == "||" for call in calls):
        return Outcome.UNKNOWN
    return Outcome.UNKNOWN if any(_may_hide_errors(call, command.output) for call in calls[1:]) else Outcome.WORKED


def failures_of(turn: Turn, earlier: Sequence[Action] = ()) -> list[FailedCommand]:
    """Each distinct failure, those with a fix first. Those among `earlier` count only if this turn fixed them."""
    actions = [*earlier, *turn.actions]
    outcomes = [outcome(action) if isinstance(action, Command) else None for action in actions]
    found: dict[str, FailedCommand] = {}
    for index, failed in enumerate(actions):
        if isinstance(failed, Command) and outcomes[index] is Outcome.FAILED:
            failure, fixed_at = _with_fix(failed, actions, outcomes, index)
            cause = _cause(failed) or failed.line
            # A pipe may have cut off all that said what failed.
            is_new = max(index, fixed_at) >= len(earlier) and (failed.exit_code or _cause(failed))
            if is_new and (cause not in found or not found[cause].worked):
                found[cause] = failure
    return sorted(found.values(), key=lambda failure: not failure.worked)


def _with_fix(
    failed: Command, actions: Sequence[Action], outcomes: Sequence[Outcome | None], start: int
) -> tuple[FailedCommand, int]:
    """The failure with its fix, and the index of the attempt that succeeded. Without a fix, that is -1."""
    between: list[Action] = []
    searched = 0
    for index in range(start + 1, len(actions)):
        action = actions[index]
        if isinstance(action, Command) and action.agent == failed.agent and _is_attempt(failed, action):
            if outcomes[index] is Outcome.WORKED:
                fixed = _explained(failed, between, action)
                return (fixed, index) if fixed else (FailedCommand(failed), -1)
            if outcomes[index] is Outcome.FAILED and not _may_share_a_fix(failed, action):
                break
        between.append(action)
        searched += outcomes[index] in (Outcome.WORKED, Outcome.FAILED)
        if searched > _SEARCHED:
            break
    return FailedCommand(failed), -1


def _may_share_a_fix(failed: Command, again: Command) -> bool:
    """After another failure, what follows is usually that one's fix. But a setup may take a step for each error."""
    if not _cause(again):
        return True
    is_setup = not (reports_findings(failed.output) or reports_findings(again.output))
    return is_setup and _cause(again) != _cause(failed) and (again.line, again.folder) == (failed.line, failed.folder)


def _explained(failed: Command, between: Sequence[Action], attempt: Command) -> FailedCommand | None:
    """What made the attempt succeed, if that is clear."""
    commands = [*(one for one in between if isinstance(one, Command) and not shell.only_looks(one.line)), attempt]
    # A rebase that stopped at a conflict is finished by hand, and not by running it again.
    if not _cause(failed) or _cause(failed) == _cause(attempt) or _CONFLICT.search(failed.output):
        return None
    if any(_hides_changes(failed, command) for command in commands[-2:]) or shell.discards_work(attempt.line):
        return None
    edited = tuple(dict.fromkeys(one.path for one in between if isinstance(one, Edit)))
    if edited or any(call.writes_file for command in commands for call in _new_calls(failed, command)):
        return _after_edits(failed, edited, commands)
    if any(shell.discards_work(command.line) for command in commands):
        return None
    steps = _steps(failed, commands[:-1])
    if not _is_same_work(failed, attempt) or _variables(attempt) - _variables(failed):
        # The new line may be the fix, or a step before it.
        is_clear = all(_names_what_failed(failed, step) for step in steps)
    elif _cause(failed).startswith("parsererror"):
        # Nothing ran, as when Windows PowerShell meets `&&`.
        is_clear = not steps
    elif _place(failed) != _place(attempt):
        is_clear = not steps and not reports_findings(failed.output) and bool(_MISSING.search(failed.output))
        attempt = _with_folder(failed, attempt)
    else:
        # If nothing was done, it was chance.
        is_clear = bool(steps) or _sets_up(failed, attempt)
    return FailedCommand(failed, (*steps, attempt)) if is_clear and len(steps) <= _MAX_STEPS else None


def _after_edits(failed: Command, edited: tuple[str, ...], commands: Sequence[Command]) -> FailedCommand | None:
    *before, attempt = commands
    if not _is_same_work(failed, attempt) or _place(failed) != _place(attempt):
        return None
    steps = _steps(failed, before)
    if not reports_findings(failed.output):
        if any(shell.discards_work(command.line) for command in before):
            return None
        if named := [step for step in steps if _names_what_failed(failed, step)]:
            return FailedCommand(failed, (*named[-_MAX_STEPS:], attempt))
        if steps or _variables(attempt) - _variables(failed):
            return None
    # Among many files, only those that the output names are known to matter.
    named_files = tuple(path for path in edited if base_name(path) in failed.output)
    others = tuple(path for path in edited if path not in named_files) if len(edited) <= _MAX_FILES else ()
    files = (*named_files, *others)[:_MAX_FILES]
    return FailedCommand(failed, (attempt,), files) if files else None


def _is_attempt(failed: Command, later: Command) -> bool:
    """Whether it does all the work of the command that failed, since any part of that may have been the cause."""
    calls = working_calls(later.line)
    work = working_calls(failed.line)
    return bool(work) and all(any(_redoes(own, call, failed.output) for call in calls) for own in work)


def _redoes(own: Call, other: Call, output: str) -> bool:
    if own.text == other.text:
        return True
    before, after = ([call.program, *map(_without_folder, call.arguments)] for call in (own, other))
    dropped, added = [word for word in before if word not in after], [word for word in after if word not in before]
    if any(map(_EVADES.fullmatch, added)):
        return False
    if reports_findings(output):
        # Other arguments would check something else. Another runner, as in `uv run pytest`, checks the same.
        return f" {other.text}".endswith(f" {own.text}")
    error = "\n".join(error_lines(output))
    if own.text.endswith(f" {other.text}"):
        # A wrapper that refused the program.
        return _names(error, other.program) and bool(REFUSAL.search(error))
    if own.program in dropped:
        has_subject = any(not word.startswith("-") for word in before[1:])
        is_alike = has_subject or ratio(own.program, other.program) >= _SIMILAR
        return len(dropped) == 1 and is_alike and _names(error, own.program) and bool(_NO_PROGRAM.search(error))
    values = {value for flag, value in pairwise(before) if flag in dropped and flag.startswith("-")}
    return all(_is_corrected(word, added, error) for word in dropped if word.startswith("-") or word not in values)


def _is_corrected(word: str, added: Sequence[str], error: str) -> bool:
    """Whether the error blames a word that the new attempt left out or respelt. Another number is another thing."""
    if word.startswith("-"):
        return _names(error, word.partition("=")[0].lstrip("-"))
    is_respelt = any(
        ratio(word, new) >= _SIMILAR and re.findall(r"\d+", word) == re.findall(r"\d+", new) for new in added
    )
    return is_respelt and any(_names(error, part) for part in word.split(","))


def _names(text: str, word: str) -> bool:
    return 0 < len(word) <= len(text) and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _without_folder(word: str) -> str:
    return word if " " in word or "://" in word else base_name(word)


def _steps(failed: Command, commands: Sequence[Command]) -> list[Command]:
    worked = (command for command in commands if outcome(command) is Outcome.WORKED)
    return list({command.line: command for command in worked if _sets_up(failed, command)}.values())


def _sets_up(failed: Command, command: Command) -> bool:
    is_about_git = any(call.program in ("git", "gh") for call in working_calls(failed.line))
    return any(
        is_about_git and _SETS_UP_GIT.match(call.text)
        if call.program == "git"
        else any(map(_SETS_UP.fullmatch, _leading_words(call)))
        for call in _new_calls(failed, command)
        if not any(map(_EVADES.fullmatch, call.arguments))
    )


def _leading_words(call: Call) -> list[str]:
    """With the parts of a task's name, such as `db:migrate` or `db-upgrade`."""
    names = (word for word in (call.program, *call.arguments[:3]) if re.fullmatch(r"[\w:-]+", word))
    return [part for name in names for part in re.split(r"[:_-]", name)]


def _hides_changes(failed: Command, command: Command) -> bool:
    """To stash changes runs other code. It is a fix only where git asked for it."""
    return any(call.text.startswith("git stash") for call in calls_in(command.line)) and "stash" not in failed.output


def _names_what_failed(failed: Command, step: Command) -> bool:
    error = "\n".join(error_lines(failed.output))
    return any(_names(error, word) for call in _new_calls(failed, step) for word in call.words[2:] if len(word) > 2)


def _new_calls(failed: Command, command: Command) -> list[Call]:
    own = {call.text for call in working_calls(failed.line)}
    return [call for call in working_calls(command.line) if call.text not in own]


def _prints_files(calls: Sequence[Call]) -> bool:
    """Then an error in the output may be only a file's text."""
    starts = (call for before, call in zip((None, *calls), calls, strict=False) if not before or before.then != "|")
    return any(
        re.match(r"(?:cat|head|tail|sed|grep|rg|get-content|git (?:diff|show|log)) ", call.text) for call in starts
    )


def _may_hide_errors(call: Call, output: str) -> bool:
    """Whether it is a filter that could have dropped the line with an error."""
    if call.program in ("grep", "rg", "select-string", "findstr", "wc"):
        return not re.search(r"(?i)fail|error", " ".join(call.words))
    limit = re.fullmatch(r"(?i)(?:head|select-object -first) \D*(\d{1,9})", call.text)
    return len(output.splitlines()) >= int(limit[1]) if limit else False


def _is_same_work(failed: Command, attempt: Command) -> bool:
    own, others = ({(call.words[0], *call.arguments) for call in working_calls(one.line)} for one in (failed, attempt))
    return own <= others


def _variables(command: Command) -> set[str]:
    calls = calls_in(command.line)
    exported = (call.text for call in calls if call.sets_variables and call.words and call.program != "set")
    return {*(variable for call in calls if call.words for variable in call.variables), *exported}


def _place(command: Command) -> str:
    """The name of the folder that its work ran in. Shells on Windows spell one path in several ways."""
    folder = shell.first_folder(command.line)
    return base_name(command.folder if folder == "." else folder)


def _with_folder(failed: Command, attempt: Command) -> Command:
    """Says where it ran, if the line does not."""
    if attempt.folder == failed.folder or any(call.changes_folder for call in calls_in(attempt.line)):
        return attempt
    # Windows PowerShell has no `&&`.
    then = ";" if attempt.folder[1:2] == ":" else " &&"
    return replace(attempt, line=f'cd "{attempt.folder}"{then} {attempt.line}')


def _cause(command: Command) -> str:
    """Empty if the output does not say what failed."""
    return "".join(signature(line) for line in error_lines(command.output)[:1] if not is_footer(line))
