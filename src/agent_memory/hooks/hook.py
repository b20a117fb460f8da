"""What a handler works with: the event, its session, a way to run operations, and the answer so far."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from agent_memory import operations
from agent_memory.capture.turns import has_private_tag
from agent_memory.capture.uncaptured import first_capturable
from agent_memory.checkout.staleness import Citation, Mark, find_stale
from agent_memory.clients.transcript import size_of
from agent_memory.errors import AgentMemoryError
from agent_memory.hooks.event import Event
from agent_memory.hooks.output import HookOutput
from agent_memory.hooks.session import Session
from agent_memory.hooks.transport import Deadline
from agent_memory.hooks.watching import is_captured
from agent_memory.memory.recall import undone
from agent_memory.memory.recall.context_block import lay_out
from agent_memory.memory.recall.instructions import instructions_at, without_stated
from agent_memory.operations import Operation, ReplyT
from agent_memory.schemas.base import join_lines, join_sentences
from agent_memory.schemas.recall import Moment, RecallReply
from agent_memory.text.budget import count_tokens

# What one context is shown after its brief, until it is compacted. Earlier turns and commits stop first, which leaves
# room for notes, for the lines that an edit replaces, and for failures.
_SESSION_TOKENS, _HISTORY_TOKENS = 4000, 1600
_MIN_TOKENS = 20
# Of the time that is left.
_STALE_CHECK_SHARE = 1 / 3


class Runner(Protocol):
    """Runs an operation on this process's store, or on a team's server."""

    def __call__(self, operation: Operation[Any, ReplyT], arguments: Mapping[str, Any], /) -> ReplyT: ...


@dataclass(frozen=True)
class Hook:
    event: Event
    session: Session
    runner: Runner
    deadline: Deadline
    output: HookOutput

    def run(self, operation: Operation[Any, ReplyT], **arguments: Any) -> ReplyT:
        return self.runner(operation, {"project": self.event.project.name, **arguments})

    def recall(self, operation: Operation[Any, RecallReply], moment: Moment, tokens: int, **arguments: Any) -> str:
        """Ask for memories, check them against the working tree, and fit them into `tokens`."""
        event, seen = self.event, self.session.seen_by(self.event)
        branch, session_id = event.checkout.branch if event.checkout else None, event.session_id[:200]
        is_brief, tokens = moment in ("start", "compaction", "sub_agent"), event.options.max_tokens or tokens
        if not is_brief and (tokens := min(tokens, _SESSION_TOKENS - seen.tokens)) < _MIN_TOKENS:
            return ""
        about = {"shown": seen.keys, "session": session_id, "branch": branch}
        found = self.run(operation, **about, with_history=seen.tokens < _HISTORY_TOKENS, **arguments)
        if not (is_brief or any(found.sections.values())):
            return ""
        if is_brief and event.checkout and any(hit.is_rule for hits in found.sections.values() for hit in hits):
            found = without_stated(found, instructions_at(event.checkout.root, [event.client]))
        stale: dict[int, Mark] = {}
        if event.checkout and found.citations:
            citations = [Citation(**one) for one in found.citations]
            stale = find_stale(event.checkout, citations, self.deadline.time_left() * _STALE_CHECK_SHARE)
        found = undone.judged(found, event.checkout, self.deadline.time_left() * _STALE_CHECK_SHARE)
        block = lay_out(found, stale, tokens, seen.keys)
        reply = block.reply()
        # An answer that comes too late is never shown.
        self.deadline.time_left()
        if reply.text:
            seen.add((*reply.keys, *found.keys))
            seen.tokens += 0 if is_brief else count_tokens(reply.text)
            entries, titles = block.costs(reply.text)
            shown = {"session": session_id, "moment": moment, "entries": entries, "titles": titles}
            with suppress(AgentMemoryError, OSError):
                self.run(operations.RECORD_SHOWN, **shown, **self._words(reply.text, arguments))
        self.output.summary = join_sentences(found.for_the_user, reply.summary) or self.output.summary
        return join_lines(reply.text, found.for_the_agent)

    def _words(self, reply: str, arguments: Mapping[str, Any]) -> dict[str, str]:
        """The reply and its cause, for the record. Only of a session that is captured whole, with nothing private."""
        event, session, path = self.event, self.session, self.event.transcript
        if event.options.is_remote or not path or not is_captured(event) or first_capturable(path):
            return {}
        size = size_of(path)
        start, session.public_up_to = session.public_up_to if session.public_up_to <= size else 0, size
        session.has_private = session.has_private or has_private_tag(path, start)
        if session.has_private:
            return {}
        action = arguments.get("command") or next(iter(arguments.get("paths", ())), "")
        return {"text": reply, "action": action}
