"""What one run of a hook works with, and the form of its output."""

import json
import os

from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.clients.base import Client, Json
from agent_memory.hooks import RefusedError
from agent_memory.hooks.session import Session
from agent_memory.hooks.transport import Server

_MAX_REQUESTS = 3
_QUIET_VARIABLE = "MEMORY_HOOK_QUIET"
_NO = ("0", "false", "no", "off", "never", "none", "disabled")
# Their output reaches nobody, or is taken for plain text.
_UNHEARD_EVENTS = ("PreCompact", "SessionEnd")


class Hook:
    def __init__(
        self,
        client: Client,
        event: str,
        payload: Json,
        folder: str,
        project: str,
        options: dict[str, str],
        server: Server,
    ) -> None:
        self.client, self.event, self.payload = client, event, payload
        self.folder = folder
        self.cwd = str(payload.get("cwd") or folder)
        self.repository = _outermost(folder)
        self.project = project
        self.options = options
        self.server = server
        self.scope = f"{server.address} {project}"
        # A sub-agent has a context of its own, and has seen nothing of its parent's.
        self.sub_agent = payload.get("agent_id") if "ToolUse" in event else None
        self.session = Session(payload.get("session_id"), f"{self.scope} {self.sub_agent or ''}")
        # For the user, who does not see what the model is given.
        self.summary: object = None
        self.problem: Exception | None = None
        self.updated_input: Json | None = None

    @property
    def checkout(self) -> Repository | None:
        """The worktree that the agent is in now, unless it has left for another repository."""
        own, current = self.repository, _outermost(self.cwd)
        return current if own and current and own.git_folder == current.git_folder else own

    @property
    def transcript(self) -> str:
        path = self.payload.get("transcript_path")
        return path if isinstance(path, str) else ""

    def recall(self, method: str, **more: object) -> str:
        checkout = self.checkout
        session = {"project": self.project, "shown": self.session.shown, "branch": checkout and checkout.branch}
        session["session"] = str(self.payload.get("session_id") or "")[:200]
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

    def output(self, context: str) -> str:
        if self.event in _UNHEARD_EVENTS:
            return context
        output: dict[str, object] = {}
        if context or self.updated_input:
            added = {"additionalContext": context} if context else {"updatedInput": self.updated_input}
            named = self.client.events.get(self.event, (self.event,))[0]
            output["hookSpecificOutput"] = {"hookEventName": named, **added}
        is_quiet = os.environ.get(_QUIET_VARIABLE, "").strip() and not is_off(_QUIET_VARIABLE)
        if message := self._warning() or (context and not is_quiet and self.summary):
            output["systemMessage"] = message
        return json.dumps(output) + "\n" if output else ""

    def _warning(self) -> str | None:
        """Once in a session, and only from the hooks that are to keep the server running."""
        if not self.problem or "--start" not in self.options or self.session.told_of_problem or self.sub_agent:
            return None
        self.session.told_of_problem = True
        if not self.session.save() and self.event != "SessionStart":
            return None
        cause = "refused a request" if isinstance(self.problem, RefusedError) else "does not answer"
        return f"agent-memory is not working: its server {cause}. Run `agent-memory doctor` to see why."


def is_off(variable: str) -> bool:
    return os.environ.get(variable, "").strip().strip("\"'").lower() in _NO


def _outermost(folder: str) -> Repository | None:
    repository = find_repository(folder)
    return repository and repository.outermost
