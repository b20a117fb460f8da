"""What each event does, and the context that it adds."""

from collections.abc import Callable

from agent_memory import operations
from agent_memory.capture.digest import Cleaner
from agent_memory.capture.turns import private_words
from agent_memory.checkout.renames import earlier_names
from agent_memory.clients.additions import typed_part
from agent_memory.hooks import capturing, reminders
from agent_memory.hooks.event import Event
from agent_memory.hooks.hook import Hook
from agent_memory.hooks.session import Seen, remove_expired_sessions
from agent_memory.hooks.watching import watch
from agent_memory.names import SERVER_NAME
from agent_memory.schemas.recall import BRIEF_TOKENS
from agent_memory.text.private import without_private

_PROMPT_TOKENS, _FILE_TOKENS, _FAILURE_TOKENS = 600, 300, 400
# The start and the end of a long prompt hold the request; the middle is usually something pasted.
_PROMPT_END_CHARS = 4900
_PATH_CHARS = 500
# Of one patch.
_MAX_FILES = 3


def own_tool(event: Event) -> str | None:
    """The name of the tool, if the event is about to call one of ours."""
    _, is_ours, tool = str(event.payload.get("tool_name")).rpartition(f"{SERVER_NAME}__")
    return tool if is_ours and event.name == "PreToolUse" and tool in operations.SERVED else None


def _session_start(hook: Hook) -> str:
    event, source = hook.event, hook.event.payload.get("source")
    is_continued = source in ("resume", "fork")
    if not is_continued:
        # Whatever was shown before is no longer in the model's context.
        hook.session.seen[f"{event.scope} "] = Seen()
    if source == "startup":
        remove_expired_sessions()
    capturing.catch_up(hook)
    if source == "compact":
        work = capturing.recent_work(event)
        brief = hook.recall(operations.RECALL_AT_START, "compaction", BRIEF_TOKENS, recap="own", **work)
        return "\n\n".join(filter(None, (brief, reminders.after_compaction(hook))))
    root = event.checkout.root if event.checkout and not event.options.is_remote else None
    recap = None if is_continued else "last"
    return hook.recall(operations.RECALL_AT_START, "start", BRIEF_TOKENS, root=root, recap=recap)


def _user_prompt_submit(hook: Hook) -> str:
    hook.session.in_turn = True
    watch(hook.event)
    prompt = without_private(typed_part(str(hook.event.payload.get("prompt") or ""))).replace("\0", " ")
    prompt = prompt.encode(errors="replace").decode().strip()
    if hook.event.options.is_remote:
        prompt = _private_removed(hook.event, Cleaner().text(prompt, 2 * _PROMPT_END_CHARS))
    elif len(prompt) > 2 * _PROMPT_END_CHARS:
        prompt = f"{prompt[:_PROMPT_END_CHARS]}\n{prompt[-_PROMPT_END_CHARS:]}"
    return prompt and hook.recall(operations.RECALL_FOR_PROMPT, "prompt", _PROMPT_TOKENS, prompt=prompt)


def _tool_use(hook: Hook) -> str:
    event = hook.event
    if not isinstance(event.payload.get("tool_input"), dict):
        return ""
    if tool := own_tool(event):
        _complete_arguments(hook, tool)
        return ""
    if event.name != "PreToolUse" and (failure := event.client.failure(event.payload)):
        command, error = Cleaner().command(failure[0]), Cleaner().error(failure[1])
        if event.options.is_remote:
            command, error = _private_removed(event, command), _private_removed(event, error)
        if not command or not error:
            return ""
        return hook.recall(operations.RECALL_FOR_FAILURE, "failure", _FAILURE_TOKENS, command=command, error=error)
    files = event.client.opened_files(event.payload)[:_MAX_FILES]
    return "\n".join(filter(None, (_about_file(hook, file) for file in files)))


def _complete_arguments(hook: Hook, tool: str) -> None:
    """An entry that serves all repositories cannot name the project. And the agent may repeat a private word."""
    event, given = hook.event, hook.event.payload["tool_input"]
    arguments = dict(given)
    if operations.SERVED[tool].effect != "reads":
        private = private_words(event.client, event.transcript, event.folder)
        arguments |= {name: private.removed_from(given[name]) for name in given.keys() & operations.STORED_ARGUMENTS}
    if event.repository and not given.get("project"):
        arguments["project"] = event.project.name
    hook.output.updated_input = arguments if arguments != given else None


def _private_removed(event: Event, text: str) -> str:
    return private_words(event.client, event.transcript, event.folder).removed_from(text)


def _about_file(hook: Hook, file: str) -> str:
    event, seen = hook.event, hook.session.seen_by(hook.event)
    path = event.repository and event.repository.relative_path(str(event.cwd / file))
    if not event.checkout or not path or len(path) > _PATH_CHARS or not path.isprintable() or seen.has_opened(path):
        return ""
    earlier = earlier_names(event.checkout, path)
    context = hook.recall(operations.RECALL_FOR_FILE, "file", _FILE_TOKENS, path=path, earlier_paths=earlier)
    seen.add_opened(path)
    return context


def _pre_compact(hook: Hook) -> str:
    return "" if capturing.hand_over(hook) else reminders.before_compaction(hook)


def _stop(hook: Hook) -> str:
    hook.session.in_turn = False
    answer = hook.event.payload.get("last_assistant_message") or hook.event.payload.get("prompt_response")
    is_captured = capturing.hand_over(hook, answer if isinstance(answer, str) else "")
    return reminders.after_turn(hook, is_captured=is_captured) if hook.event.client.takes_reminders else ""


def _session_end(hook: Hook) -> str:
    capturing.hand_over(hook)
    return ""


HANDLERS: dict[str, Callable[[Hook], str]] = {
    "SessionStart": _session_start,
    "UserPromptSubmit": _user_prompt_submit,
    "PreToolUse": _tool_use,
    "PostToolUse": _tool_use,
    "PostToolUseFailure": _tool_use,
    "PreCompact": _pre_compact,
    "Stop": _stop,
    "SessionEnd": _session_end,
}
