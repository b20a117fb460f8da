"""The Python API: each tool as a method, run in this process on the store itself."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.errors import StoreError
from agent_memory.memory.admin.status import memory_stats
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import consolidate
from agent_memory.memory.curate.forget import forget
from agent_memory.memory.curate.maintain import maintain
from agent_memory.memory.documents.load import load_document
from agent_memory.memory.documents.read import read_document
from agent_memory.memory.recall.brief import brief
from agent_memory.memory.recall.get import get_memories
from agent_memory.memory.recall.query import answer
from agent_memory.memory.recall.related import related
from agent_memory.memory.recall.search import search
from agent_memory.memory.write.ingest import ingest
from agent_memory.memory.write.update import update
from agent_memory.schemas.admin import StatsReply, StatsRequest
from agent_memory.schemas.consolidate import ConsolidateReply, ConsolidateRequest
from agent_memory.schemas.curate import (
    Action,
    ForgetOptions,
    ForgetReply,
    ForgetRequest,
    MaintainOptions,
    MaintainReply,
    MaintainRequest,
)
from agent_memory.schemas.documents import LoadOptions, LoadReply, LoadRequest, ReadOptions, ReadReply, ReadRequest
from agent_memory.schemas.fields import BudgetOptions, ProjectOptions, RequestT
from agent_memory.schemas.memories import GetReply, GetRequest
from agent_memory.schemas.recall import (
    BriefReply,
    BriefRequest,
    QueryOptions,
    QueryReply,
    QueryRequest,
    RelatedOptions,
    RelatedReply,
    RelatedRequest,
)
from agent_memory.schemas.search import SearchOptions, SearchReply, SearchRequest
from agent_memory.schemas.write import (
    IngestOptions,
    IngestReply,
    IngestRequest,
    UpdateOptions,
    UpdateReply,
    UpdateRequest,
)

ReplyT = TypeVar("ReplyT")
StrPath = str | os.PathLike[str]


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
        StatsRequest.of(project=project)
        super().__init__(db, settings, background)
        self._project = project

    def ingest_memory(self, text: str, **options: Unpack[IngestOptions]) -> IngestReply:
        """Store a text, and then let the model summarise it."""
        return self._call(ingest, IngestRequest, text=text, **options)

    def search_memories(self, query: str = "", **options: Unpack[SearchOptions]) -> SearchReply:
        """Find memories and passages with no LLM. An empty query lists the newest."""
        return self._call(search, SearchRequest, query=query, **options)

    def query_memory(self, question: str, **options: Unpack[QueryOptions]) -> QueryReply:
        """Answer from the store, with citations."""
        return self._call(answer, QueryRequest, question=question, **options)

    def get_memories(
        self, ids: int | Sequence[int], *, history: bool = False, max_tokens: int | None = None, offset: int = 0
    ) -> GetReply:
        """Fetch whole memories, exactly as stored."""
        return self._call(get_memories, GetRequest, ids=ids, history=history, max_tokens=max_tokens, offset=offset)

    def update_memory(self, id: int, **options: Unpack[UpdateOptions]) -> UpdateReply:
        """Change a memory's text or labels, keeping its earlier versions."""
        return self._call(update, UpdateRequest, id=id, **options)

    def forget_memory(self, id: int | None = None, **options: Unpack[ForgetOptions]) -> ForgetReply:
        """Archive a memory, a document or a session, or with `undo` restore it."""
        return self._call(forget, ForgetRequest, id=id, **options)

    def related_memories(self, id: int | None = None, **options: Unpack[RelatedOptions]) -> RelatedReply:
        """Walk the graph from a memory or an entity."""
        return self._call(related, RelatedRequest, id=id, **options)

    def maintain_memory(self, action: Action, **options: Unpack[MaintainOptions]) -> MaintainReply:
        """Preview a clean-up, or with `apply` carry it out."""
        return self._call(maintain, MaintainRequest, action=action, **options)

    def consolidate_memories(self, **options: Unpack[ProjectOptions]) -> ConsolidateReply:
        """Let the model derive an insight from one batch of related memories."""
        return self._call(consolidate, ConsolidateRequest, **options)

    def memory_stats(self, **options: Unpack[ProjectOptions]) -> StatsReply:
        """Count memories, insights and pending jobs."""
        return self._call(memory_stats, StatsRequest, **options)

    def load_document(
        self, name: str | None = None, *, path: StrPath | None = None, **options: Unpack[LoadOptions]
    ) -> LoadReply:
        """Store a large `text`, or a file inside MEMORY_ALLOWED_DIRS, under a name."""
        return self._call(load_document, LoadRequest, name=name, path=path and os.fspath(path), **options)

    def read_document(self, name: str | None = None, **options: Unpack[ReadOptions]) -> ReadReply:
        """Read part of a document. A name alone gives its outline, and no name the list of documents."""
        return self._call(read_document, ReadRequest, name=name, **options)

    def brief(self, **options: Unpack[BudgetOptions]) -> BriefReply:
        """Pinned memories, open todos and recent decisions, fenced for a prompt."""
        return self._call(brief, BriefRequest, **options)

    def _call(
        self, use_case: Callable[[Context, RequestT], ReplyT], request: type[RequestT], /, **arguments: Any
    ) -> ReplyT:
        if "project" in request.model_fields and not str(arguments.get("project") or "").strip():
            arguments["project"] = self._project
        return use_case(self._context, self._context.under_present_name(request.parse(arguments)))
