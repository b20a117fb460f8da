"""What each event does, and the context that it adds."""

import re
import time
from collections.abc import Callable
from contextlib import suppress

from agent_memory import operations
from agent_memory.capture.turns import private_words
from agent_memory.clients.additions import typed_part
from agent_memory.clients.transcript import records_of, size_of
from agent_memory.errors import AgentMemoryError
from agent_memory.hooks import actions, capturing, reminders, rules, tasks
from agent_memory.hooks.event import Event
from agent_memory.hooks.hook import Hook
from agent_memory.hooks.session import Seen, remove_expired_sessions
from agent_memory.hooks.watching import watch
from agent_memory.names import SERVER_NAME
from agent_memory.schemas.recall import BRIEF_TOKENS
from agent_memory.text.prompts import says_little
from agent_memory.undone.history import branches_left

_PROMPT_TOKENS, _SUB_AGENT_TOKENS = 600, 600
# Of the time that is left.
_GIT_SHARE = 0.2
_OWN_TOOL = re.compile(rf"{SERVER_NAME}(?:__|_|-)(\w+)$")
_LOG_SECONDS, _POLL_SECONDS = 0.6, 0.02


def own_tool(event: Event) -> str | None:
    """The name of the tool, if the event is about to call one of ours."""
    found = _OWN_TOOL.search(str(event.payload.get("tool_name")))
    return found[1] if found and event.name == "PreToolUse" and found[1] in operations.SERVED else None


def _session_start(hook: Hook) -> str:
    source = hook.event.payload.get("source")
    return _brief(hook, "compact" if _was_compacted(hook) and source == "resume" else source)


def _brief(hook: Hook, source: object) -> str:
    event = hook.event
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
    left = branches_left(event.checkout, hook.deadline.time_left() * _GIT_SHARE) if event.checkout and recap else ()
    brief = hook.recall(operations.RECALL_AT_START, "start", BRIEF_TOKENS, root=root, recap=recap, left_branches=left)
    # The news must not cost the brief. The end of the first turn asks again, and reports a failure.
    with suppress(AgentMemoryError, OSError):
        rules.tell_news(hook)
    return brief


def _was_compacted(hook: Hook) -> bool:
    """Since the last event, in a client that has no event for it."""
    event, searched = hook.event, hook.session.uncompacted_up_to
    client, path = event.client, event.transcript
    takes_context = not own_tool(event) and (event.name != "PreToolUse" or client.recalls_before_tools)
    if not client.compaction_trace or not path or event.sub_agent or not takes_context:
        return False
    size = size_of(path)
    start, searched[path] = searched.get(path, size), size
    lines = records_of(path, start=start, containing=client.compaction_trace)
    return start < size and any(map(client.is_compaction, lines))


def _after_any_compaction(handler: Callable[[Hook], str]) -> Callable[[Hook], str]:
    def with_brief(hook: Hook) -> str:
        brief = _brief(hook, "compact") if _was_compacted(hook) else ""
        return "\n\n".join(filter(None, (brief, handler(hook))))

    return with_brief


@_after_any_compaction
def _user_prompt_submit(hook: Hook) -> str:
    hook.session.in_turn = True
    watch(hook.event)
    if not (prompt := tasks.for_server(hook.event, typed_part(str(hook.event.payload.get("prompt") or "")))):
        return ""
    is_first = not hook.session.has_task
    if not says_little(prompt):
        hook.session.has_task = True
        tasks.remember(hook.event, prompt)
    return hook.recall(operations.RECALL_FOR_PROMPT, "prompt", _PROMPT_TOKENS, prompt=prompt, is_first=is_first)


def _sub_agent_start(hook: Hook) -> str:
    return hook.recall(operations.RECALL_AT_START, "sub_agent", _SUB_AGENT_TOKENS, rules_only=True)


@_after_any_compaction
def _tool_use(hook: Hook) -> str:
    if not isinstance(hook.event.payload.get("tool_input"), dict):
        return ""
    if tool := own_tool(hook.event):
        _complete_arguments(hook, tool)
        return ""
    if hook.event.name == "PreToolUse":
        hook.output.updated_input = hook.event.client.repaired_arguments(hook.event.payload)
    return actions.on_tool_call(hook)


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


def _pre_compact(hook: Hook) -> str:
    is_captured = capturing.hand_over(hook)
    return reminders.before_compaction(hook) if hook.event.client.takes_reminders and not is_captured else ""


def _stop(hook: Hook) -> str:
    hook.session.in_turn = False
    until = time.monotonic() + _LOG_SECONDS
    while not hook.event.client.has_logged(hook.event.payload) and time.monotonic() < until:
        time.sleep(_POLL_SECONDS)
    answer = hook.event.payload.get("last_assistant_message") or hook.event.payload.get("prompt_response")
    is_captured = capturing.hand_over(hook, answer if isinstance(answer, str) else "")
    unread = rules.tell_news(hook)
    if not hook.event.client.takes_reminders:
        return ""
    return reminders.after_turn(hook, is_captured=is_captured) or rules.ask_to_read(hook, unread)


def _session_end(hook: Hook) -> str:
    capturing.hand_over(hook)
    return ""


HANDLERS: dict[str, Callable[[Hook], str]] = {
    "SessionStart": _session_start,
    "UserPromptSubmit": _user_prompt_submit,
    "PreToolUse": _tool_use,
    "PostToolUse": _tool_use,
    "PostToolUseFailure": _tool_use,
    "SubagentStart": _sub_agent_start,
    "PreCompact": _pre_compact,
    "Stop": _stop,
    "SessionEnd": _session_end,
}
