"""What a tool call brings up: memories for the file, the lines or the command, and help with a failure."""

import time
from datetime import UTC, datetime
from pathlib import Path

from agent_memory import limits, operations
from agent_memory.capture import shell
from agent_memory.capture.digest import Cleaner
from agent_memory.capture.fixes import Outcome, outcome
from agent_memory.checkout.git import GitError, why_unchecked
from agent_memory.checkout.renames import earlier_names
from agent_memory.checkout.repository import Repository, read_text
from agent_memory.clients.turns import Command, Edit
from agent_memory.hooks import tasks
from agent_memory.hooks.hook import Hook
from agent_memory.hooks.watching import is_captured
from agent_memory.schemas.base import join_lines, local_day
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.recall import Moment
from agent_memory.text.lines import new_lines
from agent_memory.undone.verdicts import repeated_revert

_ACTION_TOKENS, _FAILURE_TOKENS = 400, 400
_PATH_CHARS = 500
# Of one patch.
_MAX_FILES = 3
# Of new code, as a query.
_CODE_CHARS = 1500
_MAX_FILE_BYTES = 2**20
# Of the time that is left.
_GIT_SHARE = 1 / 3


def on_tool_call(hook: Hook) -> str:
    event, client = hook.event, hook.event.client
    command = client.command(event.payload)
    if event.name != "PreToolUse" and command:
        ran = Command(command, *client.result(event.payload))
        if ran.exit_code or outcome(ran) is Outcome.FAILED:
            return _about_failure(hook, command, ran.output)
    if (event.name == "PreToolUse") != client.recalls_before_tools:
        return ""
    edits = client.edits(event.payload)
    files = list(dict.fromkeys([*(edit.path for edit in edits), *client.read_files(event.payload)]))[:_MAX_FILES]
    contexts = [_about_file(hook, file, [edit for edit in edits if edit.path == file]) for file in files]
    if command and not shell.only_looks(command):
        command = tasks.for_server(event, Cleaner().command(command))
        contexts.append(_recall(hook, "command", command=command, has_run=event.name != "PreToolUse"))
    return "\n".join(filter(None, contexts))


def _about_file(hook: Hook, file: str, edits: list[Edit]) -> str:
    event, seen = hook.event, hook.session.seen_by(hook.event)
    path = event.repository and event.repository.relative_path(str(event.cwd / file))
    if not event.checkout or not path or len(path) > _PATH_CHARS or not path.isprintable():
        return ""
    before, after = _texts(hook, event.cwd / file, edits)
    # The text of an edit goes to a team's server only with the sessions themselves.
    change = _change(hook, before, after) if edits and (not event.options.is_remote or is_captured(event)) else {}
    if not (is_opened := not seen.has_opened(path)) and not edits:
        return ""
    paths = [path, *earlier_names(event.checkout, path)]
    warning = _if_reverted(hook, event.checkout, paths, before, after) if edits else ""
    if not is_opened and not any(change.values()):
        return warning
    context = _recall(hook, "edit" if edits else "file", paths=paths, is_opened=is_opened, **change)
    if is_opened:
        seen.add_opened(path)
    return join_lines(warning, context)


def _if_reverted(hook: Hook, checkout: Repository, paths: list[str], before: str, after: str) -> str:
    """Once for each revert. It needs only git, so nothing of the edit goes to a server."""
    seen = hook.session.seen_by(hook.event)
    seconds = hook.deadline.time_left() * _GIT_SHARE
    try:
        loss = repeated_revert(checkout, paths, before, after, time.time(), seconds)
    except (GitError, OSError) as error:
        if (key := "revert:unchecked") in seen.keys:
            return ""
        seen.add((key,))
        return f"agent-memory could not check whether this edit was reverted before: {why_unchecked(error)}."
    if not loss or (key := f"revert:{loss.id}") in seen.keys:
        return ""
    seen.add((key,))
    day = local_day(datetime.fromtimestamp(loss.end, UTC))
    told = f"This edit writes lines into {paths[0]} that were there before, and on {day} were {loss.reason}"
    hook.output.summary = f"agent-memory: {quoted(told)}"
    return fenced(quoted(told))


def _texts(hook: Hook, file: Path, edits: list[Edit]) -> tuple[str, str]:
    before, after = "\n".join(edit.removed for edit in edits), "\n".join(edit.added for edit in edits)
    if any(edit.is_whole_file for edit in edits) and file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES:
        before = read_text(file) if hook.event.name == "PreToolUse" else ""
    return before, after


def _change(hook: Hook, before: str, after: str) -> dict[str, object]:
    kept = set(map(str.strip, before.splitlines()))
    code = "\n".join(line for line in map(str.strip, after.splitlines()) if line not in kept)
    code = tasks.for_server(hook.event, code if hook.event.options.is_remote else code[:_CODE_CHARS])
    return {"replaced": new_lines(after, before)[: limits.LINE_HASHES], "code": code[:_CODE_CHARS]}


def _about_failure(hook: Hook, command: str, output: str) -> str:
    command, error = (
        tasks.for_server(hook.event, text) for text in (Cleaner().command(command), Cleaner().error(output))
    )
    if not command or not error:
        return ""
    return hook.recall(operations.RECALL_FOR_FAILURE, "failure", _FAILURE_TOKENS, command=command, error=error)


def _recall(hook: Hook, moment: Moment, **action: object) -> str:
    task = tasks.current(hook.event)
    return hook.recall(operations.RECALL_FOR_ACTION, moment, _ACTION_TOKENS, task=task, **action)
