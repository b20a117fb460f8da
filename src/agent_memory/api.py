"""The Python API: each tool as a method, run in this process on the store itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any, Literal, Self, TypedDict, Unpack

from agent_memory import operations
from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.errors import StoreError
from agent_memory.memory.context import Context
from agent_memory.operations import Operation, ReplyT
from agent_memory.records import EdgeKind, Kind, Trust
from agent_memory.schemas.admin import StatsReply, StatsRequest
from agent_memory.schemas.consolidate import ConsolidateReply
from agent_memory.schemas.curate import Action, ForgetReply, MaintainReply
from agent_memory.schemas.documents import Chunking, LoadReply, ReadReply
from agent_memory.schemas.memories import GetReply
from agent_memory.schemas.recall import BriefReply, QueryReply, RelatedReply
from agent_memory.schemas.rules import RulesReply
from agent_memory.schemas.search import SearchMode, SearchReply
from agent_memory.schemas.write import IngestReply, UpdateReply

StrPath = str | os.PathLike[str]
When = datetime | date | str


# The keyword arguments, for type checkers. The requests in `schemas` validate them.
class ProjectOptions(TypedDict, total=False):
    project: str | None


class LabelOptions(TypedDict, total=False):
    kind: Kind | None
    tags: Sequence[str] | None
    files: Sequence[str] | None
    recall_when: Sequence[str] | None
    importance: float | Literal["low", "medium", "high", "critical"] | None
    pinned: bool | None
    occurred_at: When | None


class BudgetOptions(ProjectOptions, total=False):
    max_tokens: int | None


class ForgetOptions(ProjectOptions, total=False):
    document: str | None
    session: str | None
    undo: bool


class MaintainOptions(ProjectOptions, total=False):
    ids: Sequence[int]
    apply: bool


class LoadOptions(ProjectOptions, total=False):
    text: str | None
    chunking: Chunking
    pattern: str | None
    chunk_size: int | None
    source: str
    tags: Sequence[str] | None
    library: str | None
    version: str | None


class ReadDocumentOptions(BudgetOptions, total=False):
    lines: str | tuple[int, int] | None
    chunk: int | None
    pattern: str | None
    invert: bool
    context: int
    offset: int


class QueryOptions(BudgetOptions, total=False):
    files: Sequence[str] | None
    as_of: When | None


class RelatedOptions(ProjectOptions, total=False):
    entity: str | None
    edge: EdgeKind | None
    depth: int
    limit: int


class SearchOptions(QueryOptions, total=False):
    limit: int
    mode: SearchMode
    kind: Kind | None
    tags: Sequence[str] | None
    source: str | None
    session: str | None
    since: When | None
    until: When | None
    min_trust: Trust | None
    pinned: bool | None
    library: str | None
    version: str | None
    include_inactive: bool
    explain: bool


class IngestOptions(ProjectOptions, LabelOptions, total=False):
    source: str
    session: str | None
    supersedes: Sequence[int]
    wait: bool


class UpdateOptions(ProjectOptions, LabelOptions, total=False):
    text: str | None
    old: str | None
    new: str | None
    feedback: Literal["helpful", "misleading"] | None


class OpenStore:
    """A store that stays open until `close`, or the end of a `with` block."""

    def __init__(self, db: StrPath | None, settings: Mapping[str, str] | None, background: bool) -> None:
        chosen = {} if db is None else {"MEMORY_DB": os.fspath(db)}
        self._app = App(load_settings({**os.environ, **(settings or {}), **chosen}))
        self._closed = False
        if background:
            self._app.start_background()

    @property
    def _context(self) -> Context:
        if self._closed:
            raise StoreError(f"This {type(self).__name__} was closed. Make a new one.")
        return self._app.context

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._app.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AgentMemory(OpenStore):
    """Safe to share between threads, and beside a running server. Failures are `AgentMemoryError`s.

    `db` is a path or a postgresql:// URL, and `settings` holds variables such as MEMORY_PROVIDER; both override the
    environment. `project` is the default for calls that name none. `background` runs the server's background tasks.
    """

    def __init__(
        self,
        db: StrPath | None = None,
        *,
        project: str | None = None,
        settings: Mapping[str, str] | None = None,
        background: bool = False,
    ) -> None:
        # Reject an invalid project name now, rather than on every call.
        self._project = StatsRequest.of(project=project).project
        super().__init__(db, settings, background)

    def ingest_memory(self, text: str, **options: Unpack[IngestOptions]) -> IngestReply:
        """Store a text, and then let the model summarise it."""
        return self._run(operations.INGEST, text=text, **options)

    def search_memories(self, query: str = "", **options: Unpack[SearchOptions]) -> SearchReply:
        """Find memories and passages with no LLM. An empty query lists the newest."""
        return self._run(operations.SEARCH, query=query, **options)

    def query_memory(self, question: str, **options: Unpack[QueryOptions]) -> QueryReply:
        """Answer from the store, with citations."""
        return self._run(operations.QUERY, question=question, **options)

    def get_memories(
        self, ids: int | Sequence[int], *, history: bool = False, offset: int = 0, **options: Unpack[BudgetOptions]
    ) -> GetReply:
        """Fetch whole memories, exactly as stored."""
        return self._run(operations.GET, ids=ids, history=history, offset=offset, **options)

    def update_memory(self, id: int, **options: Unpack[UpdateOptions]) -> UpdateReply:
        """Change a memory's text or labels, keeping its earlier versions."""
        return self._run(operations.UPDATE, id=id, **options)

    def forget_memory(self, id: int | None = None, **options: Unpack[ForgetOptions]) -> ForgetReply:
        """Archive a memory, a document or a session, or with `undo` restore it."""
        return self._run(operations.FORGET, id=id, **options)

    def related_memories(self, id: int | None = None, **options: Unpack[RelatedOptions]) -> RelatedReply:
        """Walk the graph from a memory or an entity."""
        return self._run(operations.RELATED, id=id, **options)

    def maintain_memory(self, action: Action, **options: Unpack[MaintainOptions]) -> MaintainReply:
        """Preview a clean-up, or with `apply` carry it out."""
        return self._run(operations.MAINTAIN, action=action, **options)

    def consolidate_memories(
        self, *, notes: Sequence[Mapping[str, Any]] | None = None, **options: Unpack[ProjectOptions]
    ) -> ConsolidateReply:
        """Let the model read one batch of notes or captured turns. `notes` answers a batch that no model could read."""
        return self._run(operations.CONSOLIDATE, notes=notes, **options)

    def rules(self, **options: Unpack[ProjectOptions]) -> RulesReply:
        """The standing preferences, lessons and decisions, with the words that they rest on."""
        return self._run(operations.RULES, **options)

    def memory_stats(self, **options: Unpack[ProjectOptions]) -> StatsReply:
        """Count memories, insights and pending jobs."""
        return self._run(operations.STATS, **options)

    def load_document(
        self, name: str | None = None, *, path: StrPath | None = None, **options: Unpack[LoadOptions]
    ) -> LoadReply:
        """Store a large `text`, or a file inside MEMORY_ALLOWED_DIRS, under a name."""
        return self._run(operations.LOAD, name=name, path=path and os.fspath(path), **options)

    def read_document(self, name: str | None = None, **options: Unpack[ReadDocumentOptions]) -> ReadReply:
        """Read part of a document. A name alone gives its outline, and no name the list of documents."""
        return self._run(operations.READ, name=name, **options)

    def brief(self, **options: Unpack[BudgetOptions]) -> BriefReply:
        """Pinned memories, open todos and recent decisions, fenced for a prompt."""
        return self._run(operations.BRIEF, **options)

    def _run(self, operation: Operation[Any, ReplyT], /, **arguments: Any) -> ReplyT:
        return operations.run(operation, replace(self._context, project=self._project), arguments)
