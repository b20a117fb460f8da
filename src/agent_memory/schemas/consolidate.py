"""Consolidating memories."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from agent_memory import limits
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, join_sentences
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import Project, Request

# Each is checked by itself, so that a bad one costs no other. The reply that asks for them describes their fields.
_Note = Annotated[Any, WithJsonSchema({"type": "object"})]


class ConsolidateRequest(Request):
    project: Project | None = None
    notes: tuple[_Note, ...] | None = Field(None, max_length=limits.LIST_ITEMS, description="Your answer to `turns`.")


class Listed(ReplyPart):
    id: int
    text: str

    def line(self) -> str:
        return f"[Memory {self.id}] {quoted(self.text)}"


class ConsolidateReply(Reply):
    consolidated: int
    # New insights and rules.
    insights: tuple[int, ...] | None = None
    confirmed: tuple[int, ...] | None = None
    # Rules that were replaced or retired, and notes that were marked as outdated.
    ended: tuple[int, ...] | None = None
    # Why each note that failed a check was left out.
    refused: tuple[str, ...] | None = None
    # Memories that wait for another call.
    remaining: int | None = None
    # The model gave nothing usable, and `note` says why.
    failed: bool | None = None
    note: str | None = None
    # For the caller to read, where no model can: the current rules, and the next turns.
    rules: tuple[Listed, ...] | None = None
    turns: tuple[Listed, ...] | None = None
    redacted: tuple[str, ...] | None = None

    def then(self, later: "ConsolidateReply") -> "ConsolidateReply":
        """The result of this batch and the next one together."""
        lists = ("insights", "confirmed", "ended", "refused")
        joined = {name: (*(getattr(self, name) or ()), *(getattr(later, name) or ())) for name in lists}
        return ConsolidateReply(
            consolidated=self.consolidated + later.consolidated,
            remaining=self.remaining if later.failed else later.remaining,
            failed=later.failed,
            note=None if later.consolidated else later.note,
        ).model_copy(update={name: tuple(dict.fromkeys(items)) or None for name, items in joined.items()})

    def readable(self) -> str:
        into = f" into Memory {join_ids(self.insights)}" if self.insights else ""
        lists = {"Rules:": self.rules, "Turns:": self.turns}
        batch = join_lines(*(join_lines(name, *map(Listed.line, own)) for name, own in lists.items() if own))
        outcome = join_sentences(
            self.consolidated and f"Consolidated {self.consolidated} memories{into}.",
            self.insights and not self.consolidated and f"Added Memory {join_ids(self.insights)}.",
            self.confirmed and f"Confirmed Memory {join_ids(self.confirmed)}.",
            self.ended and f"Memory {join_ids(self.ended)} no longer holds.",
            self.note,
            self.remaining and f"{self.remaining} more wait for another call.",
        )
        return join_lines(outcome, *map(quoted, self.refused or ()), batch and fenced(batch))
