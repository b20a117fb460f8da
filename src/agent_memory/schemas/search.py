"""Searching memories."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agent_memory import limits
from agent_memory.schemas.base import Reply, join_lines
from agent_memory.schemas.fence import fenced
from agent_memory.schemas.fields import (
    EndTime,
    Files,
    KindName,
    Lowered,
    Name,
    Project,
    Query,
    Request,
    Source,
    TagFilter,
    Time,
    TokenBudget,
    TrustName,
)
from agent_memory.schemas.memories import Hit

SearchMode = Literal["hybrid", "keyword", "semantic"]


class SearchRequest(Request):
    query: Query = Field("", description="A question, words or an identifier. Empty lists the newest.")
    limit: int = Field(5, ge=1, le=limits.RESULTS)
    project: Project | None = None
    files: Files = Field((), description="Files at hand; no filter. `path:12-30` puts first what wrote those lines.")
    mode: Annotated[SearchMode, Lowered] = "hybrid"
    kind: KindName | None = None
    tags: TagFilter = Field((), description="All must match.")
    source: Source | None = None
    session: Name | None = None
    since: Time | None = None
    until: EndTime | None = None
    as_of: EndTime | None = Field(None, description="What held at that time.")
    min_trust: TrustName | None = None
    pinned: bool | None = None
    library: Name | None = None
    version: Name | None = Field(None, description="Of the library.")
    include_inactive: bool = Field(False, description="Also superseded and forgotten memories.")
    max_tokens: TokenBudget | None = None
    explain: bool = False


class SearchReply(Reply):
    results: tuple[Hit, ...]
    reason: str | None = None
    weak: bool | None = None
    # What is missing, and so why results may be worse than usual.
    degraded: str | None = None
    truncated: bool | None = None
    hint: str | None = None
    filtered: int | None = None
    trace: dict[str, Any] | None = None
    # DATA_NOTICE, where there are results: some clients show the model the structured content alone.
    notice: str | None = None

    def readable(self) -> str:
        return join_lines(
            self.results and fenced("\n".join(map(_hit_line, self.results))),
            self.reason,
            self.weak and "Weak: even the best hit may be off topic.",
            self.filtered and f"Matches that the filters removed: {self.filtered}.",
            self.hint,
            self.degraded and f"Degraded: {self.degraded}",
            self.trace and f"Weights: {_format_figures(self.trace['weights'])}",
            self.trace and f"Milliseconds: {_format_figures(self.trace['milliseconds'])}",
        )


def _hit_line(hit: Hit) -> str:
    return f"{hit.line()}\n  {score_line(hit)}" if hit.signals else hit.line()


def score_line(hit: Hit) -> str:
    return f"Score {hit.score}: {_format_figures(hit.signals or {})}"


def _format_figures(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {figure}" for name, figure in figures.items())
