"""What each event does, and the context that it adds. Every one needs the server, and adds nothing without it."""

import os

from agent_memory.checkout.renames import earlier_names
from agent_memory.clients.base import Json
from agent_memory.hooks import (
    BRIEF_METHOD,
    FAILURE_METHOD,
    FILE_METHOD,
    RECALL_METHOD,
    SCOPED_TOOLS,
    SERVER_NAME,
    capturing,
    reminders,
)
from agent_memory.hooks.context import Hook
from agent_memory.text.private import without_private

# The start and the end of a long prompt hold the request; the middle is usually something pasted.
_PROMPT_END_CHARS = 4900
_PATH_CHARS = 500
# Of one patch.
_MAX_FILES = 3


def is_scoped_call(payload: Json) -> bool:
    _, is_ours, tool = str(payload.get("tool_name")).rpartition(f"{SERVER_NAME}__")
    return bool(is_ours) and tool in SCOPED_TOOLS


def _session_start(hook: Hook) -> str:
    source = hook.payload.get("source")
    is_continued = source in ("resume", "fork")
    if not is_continued:
        # Whatever was shown before is no longer in the model's context.
        hook.session.shown, hook.session.files = [], []
    if source == "startup":
        hook.session.remove_expired()
    capturing.catch_up(hook)
    root = hook.checkout.root if hook.checkout and not hook.server.is_a_teams else None
    if source != "compact":
        return hook.recall(BRIEF_METHOD, root=root, recap=None if is_continued else "last")
    brief = hook.recall(BRIEF_METHOD, recap="own", **capturing.recent_work(hook))
    return "\n\n".join(filter(None, (brief, reminders.after_compaction(hook))))


def _user_prompt_submit(hook: Hook) -> str:
    hook.session.in_turn = True
    capturing.watch(hook)
    prompt = without_private(str(hook.payload.get("prompt") or "")).replace("\0", " ")
    prompt = prompt.encode(errors="replace").decode().strip()
    if hook.server.is_a_teams:
        from agent_memory.capture.digest import Cleaner

        prompt = Cleaner().text(prompt, 2 * _PROMPT_END_CHARS)
    elif len(prompt) > 2 * _PROMPT_END_CHARS:
        prompt = f"{prompt[:_PROMPT_END_CHARS]}\n{prompt[-_PROMPT_END_CHARS:]}"
    return prompt and hook.recall(RECALL_METHOD, prompt=prompt)


def _tool_use(hook: Hook) -> str:
    """Only adds context. It never decides on a permission."""
    if not isinstance(hook.payload.get("tool_input"), dict):
        return ""
    if is_scoped_call(hook.payload):
        # One entry serves all of a user's repositories, so its URL cannot name the project.
        arguments = hook.payload["tool_input"]
        if hook.event == "PreToolUse" and hook.repository and not arguments.get("project"):
            hook.updated_input = arguments | {"project": hook.project}
        return ""
    if hook.event != "PreToolUse" and (failure := hook.client.failure(hook.payload)):
        from agent_memory.capture.digest import Cleaner

        command, error = Cleaner().command(failure[0]), Cleaner().error(failure[1])
        return command and error and hook.recall(FAILURE_METHOD, command=command, error=error)
    files = hook.client.opened_files(hook.payload)[:_MAX_FILES]
    return "\n".join(filter(None, (_about_file(hook, file) for file in files)))


def _about_file(hook: Hook, file: str) -> str:
    path = hook.repository and hook.repository.relative_path(os.path.join(hook.cwd, file))  # noqa: PTH118
    if not hook.repository or not path or len(path) > _PATH_CHARS or not path.isprintable():
        return ""
    if hook.session.has_opened(path):
        return ""
    context = hook.recall(FILE_METHOD, path=path, earlier_paths=earlier_names(hook.checkout or hook.repository, path))
    hook.session.record_opened(path)
    return context


def _pre_compact(hook: Hook) -> str:
    return "" if capturing.hand_over(hook) else reminders.before_compaction(hook)


def _stop(hook: Hook) -> str:
    hook.session.in_turn = False
    answer = hook.payload.get("last_assistant_message") or hook.payload.get("prompt_response")
    is_captured = capturing.hand_over(hook, answer if isinstance(answer, str) else "")
    return reminders.after_turn(hook, is_captured=is_captured) if hook.client.takes_reminders else ""


def _session_end(hook: Hook) -> str:
    capturing.hand_over(hook)
    return ""


HANDLERS = {
    "SessionStart": _session_start,
    "UserPromptSubmit": _user_prompt_submit,
    "PreToolUse": _tool_use,
    "PostToolUse": _tool_use,
    "PostToolUseFailure": _tool_use,
    "PreCompact": _pre_compact,
    "Stop": _stop,
    "SessionEnd": _session_end,
}
