"""What each event prints. Every one calls the server first, and so prints nothing while that is down."""

import json
import os

from agent_memory.checkout.renames import earlier_names
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.hooks import BRIEF_METHOD, FILE_METHOD, FILE_TOOLS, LAST_WRITE_METHOD, RECALL_METHOD
from agent_memory.hooks.session import Session
from agent_memory.hooks.transport import Server

_REMINDER_TURNS = 10
_REMINDERS = (
    "Nothing has been saved to agent-memory for {turns} turns. If they produced a decision or a finding that a later "
    "session would need, save it with ingest_memory{where}. If not, just finish.",
    "{turns} turns have passed without a save to agent-memory. Please go over them now, and save each decision, "
    "finding and open todo with ingest_memory{where} before you finish.",
    "{turns} turns of work are unsaved and will be lost with this session. Do not finish until you have saved a "
    "summary of them to agent-memory with ingest_memory{where}, or told the user why nothing is worth keeping.",
)
_COMPACTION_PROMPT = (
    'Add a section "Not yet saved to agent-memory" that lists each decision, finding and open todo of this '
    "conversation that was not passed to ingest_memory, with its exact names and figures. Leave out recalled memories."
)
_AFTER_COMPACTION = (
    "The conversation was compacted with work that is not in agent-memory. The summary is now its only record: save "
    "its unsaved decisions, findings and open todos with ingest_memory{where}, then carry on."
)
# The start and the end of a long prompt hold the request; the middle is usually something pasted.
_PROMPT_END_CHARS = 4900
_PATH_CHARS = 500
_MAX_REQUESTS = 3
_QUIET_VARIABLE = "MEMORY_HOOK_QUIET"


class Hook:
    def __init__(
        self,
        payload: dict[str, object],
        folder: str,
        project: str,
        options: dict[str, str],
        server: Server,
        session: Session,
    ) -> None:
        self.payload = payload
        self.cwd = str(payload.get("cwd") or folder)
        self.repository = find_repository(folder)
        self.project = project
        self.options = options
        self.server = server
        self.session = session
        # For the user, who does not see what the model is given.
        self.summary: object = None

    @property
    def where(self) -> str:
        return f" (project {json.dumps(self.project, ensure_ascii=False)})"

    @property
    def checkout(self) -> Repository | None:
        """The worktree that the agent is in now, unless it has left for another repository."""
        own, current = self.repository, find_repository(self.cwd)
        return current if own and current and own.git_folder == current.git_folder else own

    def recall(self, method: str, **more: object) -> str:
        checkout = self.checkout
        session = {"project": self.project, "shown": self.session.shown, "branch": checkout and checkout.branch}
        stale: dict[int, str] = {}
        checked: set[int] = set()
        # The server says what its memories cite. If the working tree disagrees, it is asked again, and told why.
        for asked in range(1, _MAX_REQUESTS + 1):
            reply = self.server.ask(method, max_tokens=self.options.get("--max-tokens"), stale=stale, **session, **more)
            cited = reply.get("citations")
            if not checkout or not isinstance(cited, list) or asked == _MAX_REQUESTS:
                break
            from agent_memory.checkout.staleness import Citation, find_stale

            new = [Citation(**citation) for citation in cited if citation["id"] not in checked]
            checked.update(citation.id for citation in new)
            if not (found := find_stale(checkout, new, self.server.time_left() / 3)):
                break
            stale |= found
        self.session.record_shown(reply.get("keys") or reply["ids"])
        self.summary = reply.get("summary")
        return str(reply["text"])

    def output(self, event: str, context: str) -> str:
        output: dict[str, object] = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}}
        if self.summary and os.environ.get(_QUIET_VARIABLE, "").strip().lower() in ("", "0", "false", "no", "off"):
            output["systemMessage"] = self.summary
        return json.dumps(output) + "\n" if context else ""

    def can_save(self) -> bool:
        """Also brings the count of unsaved turns up to date."""
        reply = self.server.ask(LAST_WRITE_METHOD, project=self.project)
        self.session.record_writes(self.payload.get("transcript_path"), reply["id"])
        return bool(reply["can_write"])


def _session_start(hook: Hook) -> str:
    source = hook.payload.get("source")
    if source not in ("resume", "fork"):
        # Whatever was shown before is no longer in the model's context.
        hook.session.shown, hook.session.files = [], []
    if source == "startup":
        hook.session.remove_expired()
    parts = [hook.recall(BRIEF_METHOD)]
    if source == "compact" and hook.session.compacted_unsaved:
        hook.session.compacted_unsaved = False
        parts.append(_AFTER_COMPACTION.format(where=hook.where))
    return hook.output("SessionStart", "\n\n".join(filter(None, parts)))


def _user_prompt_submit(hook: Hook) -> str:
    hook.session.in_turn = True
    prompt = str(hook.payload.get("prompt") or "").replace("\0", " ").encode(errors="replace").decode().strip()
    if len(prompt) > 2 * _PROMPT_END_CHARS:
        prompt = f"{prompt[:_PROMPT_END_CHARS]}\n{prompt[-_PROMPT_END_CHARS:]}"
    if not prompt:
        return ""
    return hook.output("UserPromptSubmit", hook.recall(RECALL_METHOD, prompt=prompt))


def _pre_tool_use(hook: Hook) -> str:
    """Only adds context. It never decides on a permission."""
    arguments = hook.payload.get("tool_input")
    if hook.payload.get("tool_name") not in FILE_TOOLS or not isinstance(arguments, dict) or not hook.repository:
        return ""
    file = arguments.get("file_path") or arguments.get("notebook_path")
    path = isinstance(file, str) and hook.repository.relative_path(os.path.join(hook.cwd, file))  # noqa: PTH118
    if not path or len(path) > _PATH_CHARS or not path.isprintable() or hook.session.has_opened(path):
        return ""
    context = hook.recall(FILE_METHOD, path=path, earlier_paths=earlier_names(hook.checkout or hook.repository, path))
    hook.session.record_opened(path)
    return hook.output("PreToolUse", context)


def _pre_compact(hook: Hook) -> str:
    """The model cannot act here, and to block can fail the request. Plain output goes to the summary's writer."""
    session = hook.session
    unknown = not session.asked_before
    session.compacted_unsaved = hook.can_save() and (session.turns > 0 or session.in_turn or unknown)
    return _COMPACTION_PROMPT if session.compacted_unsaved else ""


def _stop(hook: Hook) -> str:
    session = hook.session
    session.in_turn = False
    # Context from this hook continues the turn, which then stops again: that is no new turn, and gets no reminder.
    continued = bool(hook.payload.get("stop_hook_active"))
    session.turns += not continued
    if not hook.can_save() or continued or hook.payload.get("permission_mode") == "plan":
        return ""
    level = session.turns // _REMINDER_TURNS
    if level <= session.reminders:
        return ""
    session.reminders = level
    if not session.save():
        return ""
    return hook.output(
        "Stop", _REMINDERS[min(level, len(_REMINDERS)) - 1].format(turns=session.turns, where=hook.where)
    )


HANDLERS = {
    "SessionStart": _session_start,
    "UserPromptSubmit": _user_prompt_submit,
    "PreToolUse": _pre_tool_use,
    "PreCompact": _pre_compact,
    "Stop": _stop,
}
