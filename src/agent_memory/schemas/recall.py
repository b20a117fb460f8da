"""Answering a question, walking the graph, and what hooks add to a session's context."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agent_memory import limits
from agent_memory.records import EdgeKind
from agent_memory.schemas.base import Reply, join_lines
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import (
    BudgetOptions,
    EndTime,
    FilePath,
    Files,
    Id,
    Lowered,
    Name,
    NotBlank,
    Project,
    ProjectOptions,
    Query,
    Request,
    Source,
    TokenBudget,
    When,
    text_within,
)
from agent_memory.schemas.memories import Hit

_MAX_DEPTH = 3
_REASON_CHARS = 5000


class SessionRequest(Request):
    project: Project | None = None
    # What the session has seen already: ids, and the `keys` of earlier replies.
    shown: frozenset[Name] = Field(frozenset(), max_length=10_000)
    # The client's id of it. Its own episodes are still in its context.
    session: Name | None = None
    # The checkout's. A memory from another branch says so.
    branch: Source | None = None
    # What a hook found in its own working tree, by id. Without it, the server looks in the checkout that it knows.
    stale: dict[Id, Annotated[str, text_within(_REASON_CHARS)]] | None = Field(None, max_length=1000)
    max_tokens: TokenBudget


class QueryRequest(Request):
    question: Annotated[Query, NotBlank]
    project: Project | None = None
    files: Files = Field((), description="The files at hand.")
    as_of: EndTime | None = Field(None, description="Answer from what held at that time.")
    max_tokens: TokenBudget = Field(1500, description="Budget for the evidence.")


class QueryOptions(BudgetOptions, total=False):
    files: Sequence[str] | None
    as_of: When | None


class QueryReply(Reply):
    answer: str
    citations: tuple[int, ...]
    mode: Literal["model", "extractive", "none"]
    weak: bool | None = None
    note: str | None = None
    redacted: tuple[str, ...] | None = None
    notice: str | None = None

    def readable(self) -> str:
        answer = self.answer if self.mode == "none" else fenced(self.answer)
        redacted = self.redacted and f"Redacted from the question: {', '.join(self.redacted)}."
        return join_lines(answer, self.note, redacted)


class RelatedRequest(Request):
    id: Id | None = None
    entity: Name | None = Field(None, description="A name or identifier, in place of `id`.")
    edge: Annotated[EdgeKind, Lowered] | None = None
    depth: int = Field(1, ge=1, le=_MAX_DEPTH)
    limit: int = Field(10, ge=1, le=limits.RESULTS)
    project: Project | None = None

    @model_validator(mode="after")
    def _id_or_entity(self) -> Self:
        if (self.id is None) == (self.entity is None):
            raise ValueError("Pass either `id` or `entity`.")
        return self


class RelatedOptions(ProjectOptions, total=False):
    entity: str | None
    edge: EdgeKind | None
    depth: int
    limit: int


class Neighbour(Hit):
    # The memory that it was reached from, and how it relates to that one.
    via: int | None = None
    relation: str | None = None
    depth: int
    strength: float

    def line(self, *more_labels: str | None) -> str:
        return super().line(*more_labels) + (f"\n  {quoted(self.relation)}" if self.relation else "")


class RelatedReply(Reply):
    results: tuple[Neighbour, ...]
    reason: str | None = None
    truncated: bool | None = None
    notice: str | None = None

    def readable(self) -> str:
        if not self.results:
            return self.reason or ""
        more = "\nThere are more: raise `limit`, or name one `edge`." if self.truncated else ""
        return fenced("\n".join(hit.line() for hit in self.results)) + more


class BriefRequest(SessionRequest):
    # Some twenty short memories: under 1% of a model's context.
    max_tokens: TokenBudget = 1200
    # Open with where the last session on this branch stopped, or after a compaction with this session's own work.
    recap: Literal["last", "own"] | None = None
    # The root of the session's worktree, if the server is on its machine.
    root: Query | None = None
    # For "own": what the end of the transcript shows, which may not be captured yet.
    files: Files = ()
    commands: tuple[Query, ...] = Field((), max_length=limits.LIST_ITEMS)


class BriefReply(Reply):
    # Its text is escaped already, and its own fence must stay.
    exact = True

    # Fenced, or empty where there is nothing to say.
    text: str
    ids: tuple[int, ...]
    # What to pass as `shown` from now on, besides what was passed.
    keys: tuple[str, ...] = ()
    left_out: int | None = None
    # One line for the user.
    summary: str | None = None
    # For a hook: what the memories that are shown say of the code.
    citations: tuple[dict[str, Any], ...] | None = None

    def readable(self) -> str:
        return self.text or "There is nothing to recall."


class RecallRequest(SessionRequest):
    prompt: Annotated[Query, NotBlank]
    max_tokens: TokenBudget = 600


class FileRequest(SessionRequest):
    # From the repository's root.
    path: Annotated[FilePath, NotBlank]
    earlier_paths: Files = ()
    max_tokens: TokenBudget = 300


class LastWriteRequest(Request):
    project: Project | None = None


class LastWriteReply(Reply):
    # Of the caller's newest note, or 0.
    id: int
    can_write: bool

    def readable(self) -> str:
        return f"The last write was Memory {self.id}." if self.id else "Nothing has been written."
