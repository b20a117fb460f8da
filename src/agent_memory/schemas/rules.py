"""The standing rules: preferences, lessons and decisions that were learnt from captured turns."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agent_memory import limits
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, local_day, pluralize
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import Project, Request
from agent_memory.schemas.memories import Hit

_HEADINGS = {"preference": "Preferences", "finding": "Lessons", "decision": "Decisions"}
_PLACES = {"left_out": "not in the brief, and recalled when an action needs it", "stated": "in an instruction file"}
_QUOTES_SHOWN = 3


class RulesRequest(Request):
    project: Project | None = None


class Quotation(ReplyPart):
    """A turn that a rule rests on."""

    id: int
    session: str | None = None
    at: datetime
    # The user's own words or, for a lesson, the failure.
    quote: str | None = None


class Rule(Hit):
    # How many turns said it again, or met the failure again.
    confirmations: int
    # Oldest first. A preference that was saved as a note has none.
    quotations: tuple[Quotation, ...] = ()
    # The rules that it replaced, and the notes that it marked as outdated.
    replaces: tuple[Hit, ...] | None = None
    # "stated" means that the repository's instruction files say it already.
    brief: Literal["shown", "left_out", "stated"]

    def line(self, *more_labels: str | None) -> str:
        confirmed = f"confirmed {pluralize(self.confirmations, 'time')}" if self.confirmations else None
        quotes = [one for one in self.quotations if one.quote]
        # The first that says it, and the latest.
        del quotes[1 : max(len(quotes) - _QUOTES_SHOWN + 1, 1)]
        return join_lines(
            super().line(*more_labels, confirmed, _PLACES.get(self.brief)),
            *(f"  {local_day(one.at)}, Memory {one.id}: “{quoted(one.quote or '')}”" for one in quotes),
            self.replaces and f"  Replaces Memory {join_ids(old.id for old in self.replaces)}.",
        )


class RulesReply(Reply):
    # The most confirmed first.
    rules: tuple[Rule, ...]
    # Captured turns that nothing has read yet.
    unread: int
    note: str | None = None

    def readable(self) -> str:
        groups = {name: [rule for rule in self.rules if rule.kind == kind] for kind, name in _HEADINGS.items()}
        listed = "\n\n".join(join_lines(f"{name}:", *map(Rule.line, own)) for name, own in groups.items() if own)
        drop = "\n`agent-memory forget ID` drops one, and it is not learnt again."
        return join_lines(fenced(listed) + "\n" + drop if listed else "There are no rules yet.", self.note)


class NewsRequest(Request):
    project: Project | None = None
    # The newest rule that the user has been told of.
    after: int = Field(0, ge=0, le=limits.LARGEST_ID)


class NewsReply(Reply):
    # One line for the user, if there are new rules.
    line: str | None = None
    # The id of the newest rule, or 0.
    newest: int
    # The turns that wait for the caller, because no model will read them.
    for_the_caller: int = 0

    def readable(self) -> str:
        return self.line or "No rule is new."
