"""Answering a question, walking the graph, and what hooks add to a session's context."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agent_memory import limits
from agent_memory.records import EdgeKind
from agent_memory.schemas.base import Reply, join_lines
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import (
    EndTime,
    Files,
    Id,
    LineHashes,
    Lowered,
    Name,
    NotBlank,
    Project,
    Query,
    Request,
    Source,
    TokenBudget,
)
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.undone import PastWork

_MAX_DEPTH = 3
# Some twenty short memories: under 1% of a model's context.
BRIEF_TOKENS = 1200
TokenCount = Annotated[int, Field(ge=0, le=1_000_000)]
Moment = Literal["start", "compaction", "sub_agent", "prompt", "file", "edit", "command", "failure"]
Section = Literal[
    "rules", "last_session", "pinned", "preferences", "todos", "decisions", "failures", "writers", "matches", "others"
]


class SessionRequest(Request):
    project: Project | None = None
    # What the session has seen already: ids, and the `keys` of earlier replies.
    shown: frozenset[Name] = Field(frozenset(), max_length=10_000)
    # The client's id of it. Its own episodes are still in its context.
    session: Name | None = None
    # The checkout's. A memory from another branch says so.
    branch: Source | None = None
    # False once the session has been told enough of earlier turns and commits.
    with_history: bool = True


class QueryRequest(Request):
    question: Annotated[Query, NotBlank]
    project: Project | None = None
    files: Files = Field((), description="Files at hand, or `path:12-30`.")
    as_of: EndTime | None = Field(None, description="Answer from what held at that time.")
    max_tokens: TokenBudget = Field(1500, description="Budget for the evidence.")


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


class BriefRequest(Request):
    project: Project | None = None
    max_tokens: TokenBudget = BRIEF_TOKENS


class StartRequest(SessionRequest):
    # Open with where the last session on this branch stopped, or after a compaction with this session's own work.
    recap: Literal["last", "own"] | None = None
    # Deleted branches from which the checkout came to this one. Their sessions count as this branch's.
    left_branches: tuple[Source, ...] = Field((), max_length=limits.LIST_ITEMS)
    # Only the rules, the pinned notes and the preferences, for a sub-agent.
    rules_only: bool = False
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
    # What a session remembers of each entry, so as not to show it twice.
    keys: tuple[str, ...] = ()
    left_out: int | None = None
    # One line for the user.
    summary: str | None = None

    def readable(self) -> str:
        return self.text or "There is nothing to recall."


class RecallReply(Reply):
    """Memories that a session may be shown. Its own machine checks them against the code, and fits them in."""

    title: str
    sections: dict[Section, tuple[Hit, ...]] = {}
    # After a compaction: lines on the session's own work.
    own_work: tuple[str, ...] = ()
    # How many memories there were to choose from, where the reader should know that some are left out.
    total: int = 0
    # What the memories say of the code.
    citations: tuple[dict[str, Any], ...] = ()
    past: PastWork = Field(default_factory=PastWork)
    # To pass as `shown` from now on, if anything of this is shown.
    keys: tuple[str, ...] = ()
    for_the_agent: str | None = None
    for_the_user: str | None = None


class ShownRequest(Request):
    project: Project | None = None
    session: Name | None = None
    moment: Moment
    # By id, the tokens that each memory took: as an entry, or by its first words only.
    entries: dict[Id, TokenCount] = Field(max_length=1000)
    titles: dict[Id, TokenCount] = Field(max_length=1000)
    # Of a captured session: the reply, and the file or command that caused it.
    text: str = ""
    action: str = ""


class RecallRequest(SessionRequest):
    prompt: Annotated[Query, NotBlank]
    # The session's first that says something.
    is_first: bool = True


class ActionRequest(SessionRequest):
    # The session's last prompt that says something.
    task: Query = ""
    # A file's path from the repository's root, and then its earlier ones.
    paths: Files = ()
    # The session has not touched the file before.
    is_opened: bool = False
    # Of an edit: the lines that it takes out, and the text that it puts in.
    replaced: LineHashes = ()
    code: Query = ""
    command: Query = ""
    # Some clients tell of a command only once it has worked, which is too late for a warning.
    has_run: bool = False


class LastWriteRequest(Request):
    project: Project | None = None


class LastWriteReply(Reply):
    # Of the caller's newest note, or 0.
    id: int
    can_write: bool

    def readable(self) -> str:
        return f"The last write was Memory {self.id}." if self.id else "Nothing has been written."
