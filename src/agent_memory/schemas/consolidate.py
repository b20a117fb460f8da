"""Consolidating memories."""

from agent_memory.schemas.base import Reply, join_ids, join_sentences
from agent_memory.schemas.fields import Project, Request


class ConsolidateRequest(Request):
    project: Project | None = None


class ConsolidateReply(Reply):
    consolidated: int
    insights: tuple[int, ...] | None = None
    # Memories that wait for another call.
    remaining: int | None = None
    # The model gave nothing usable, and `note` says why.
    failed: bool | None = None
    note: str | None = None

    def then(self, later: "ConsolidateReply") -> "ConsolidateReply":
        """The result of this batch and the next one together."""
        return ConsolidateReply(
            consolidated=self.consolidated + later.consolidated,
            insights=(*(self.insights or ()), *(later.insights or ())) or None,
            remaining=self.remaining if later.failed else later.remaining,
            failed=later.failed,
            note=later.note if later.failed else None,
        )

    def readable(self) -> str:
        into = f" into Memory {join_ids(self.insights)}" if self.insights else ""
        return join_sentences(
            self.consolidated and f"Consolidated {self.consolidated} memories{into}.",
            self.note,
            self.remaining and f"{self.remaining} more wait for another call.",
        )
