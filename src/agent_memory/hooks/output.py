"""A hook's answer, in the form that its client reads. It never blocks anything, or decides on a permission."""

from dataclasses import dataclass, field

from agent_memory.clients.base import Json
from agent_memory.hooks.event import Event, is_off
from agent_memory.hooks.session import Session

NO_ANSWER = "agent-memory is not working: its server does not answer. Run `agent-memory doctor` to see why."
REFUSED = "agent-memory is not working: its server refused a request. Run `agent-memory doctor` to see why."
# Their output reaches nobody, or is taken for plain text.
_UNHEARD_EVENTS = ("PreCompact", "SessionEnd")


@dataclass
class HookOutput:
    # For the model.
    context: str = ""
    updated_input: Json | None = None
    # For the user, who does not see what the model is given: what was recalled, and what they need to know.
    summary: str | None = None
    notices: list[str] = field(default_factory=list)
    # For standard error.
    log: list[str] = field(default_factory=list)

    def tell_once(self, notice: str, event: Event, session: Session) -> None:
        if event.name not in _UNHEARD_EVENTS and session.tell_once(notice, event):
            self.notices.append(notice)

    def text(self, event: Event) -> str:
        if event.name in _UNHEARD_EVENTS:
            return self.context
        quiet = event.options.environ.get("MEMORY_HOOK_QUIET", "").strip()
        summary = self.summary if self.context and (not quiet or is_off(quiet)) else None
        message = "\n".join(filter(None, (*self.notices, summary)))
        return event.client.hook_output(event.name, self.context, self.updated_input, message)
