"""agent-memory as the memory of any ADK agent: `Runner(..., memory_service=AgentMemoryService())`."""

import asyncio
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from google.adk.events import Event
from google.adk.memory.base_memory_service import BaseMemoryService, SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session
from google.genai import types

from agent_memory import limits, operations
from agent_memory.api import OpenStore, StrPath
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.memory.write.ingest import save_turns
from agent_memory.records import Access
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchReply, SearchRequest
from agent_memory.schemas.write import IngestRequest
from agent_memory.text.private import without_private

_SOURCE = "adk:"
# The keys of `custom_metadata` that mean something here.
_LABELS = ("kind", "tags", "importance", "pinned")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def project_for(app_name: str, user_id: str) -> str:
    """The project for one user's memories. The digest separates names that differ only in case or punctuation."""
    digest = hashlib.sha256(json.dumps([app_name, user_id]).encode()).hexdigest()[:20]
    app, user = (re.sub("[^a-z0-9]", "", name.lower())[:16] for name in (app_name, user_id))
    return f"adk.{app}.{user}.{digest}"


class AgentMemoryService(OpenStore, BaseMemoryService):
    """Each user of each app has a project, and sees nothing outside it, not even global memories.

    `limit` is the number of memories that a search returns. The other arguments are those of `AgentMemory`.
    """

    def __init__(
        self,
        db: StrPath | None = None,
        *,
        limit: int = 10,
        settings: Mapping[str, str] | None = None,
        background: bool = False,
    ) -> None:
        self._limit = SearchRequest.of(limit=limit).limit
        super().__init__(db, settings, background)

    async def add_session_to_memory(self, session: Session) -> None:
        await self.add_events_to_memory(
            app_name=session.app_name, user_id=session.user_id, events=session.events, session_id=session.id
        )

    async def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        ctx, project = self._as_user(app_name, user_id)
        fields = _labels(custom_metadata) | {"project": project, "session": session_id}
        turns = [
            turn
            for event in _not_rewound(events)
            if not event.partial
            for turn in _turns(event.content, event.author, datetime.fromtimestamp(event.timestamp, UTC), fields)
        ]
        await asyncio.to_thread(save_turns, ctx, turns)

    async def add_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        memories: Sequence[MemoryEntry],
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        ctx, project = self._as_user(app_name, user_id)
        turns: list[IngestRequest] = []
        for number, entry in enumerate(memories):
            fields = _labels(custom_metadata) | _labels(entry.custom_metadata) | {"project": project}
            if not (new_turns := list(_turns(entry.content, entry.author, entry.timestamp, fields))):
                raise InvalidInputError(f"memories[{number}] has no text, and only text is stored. Nothing was added.")
            turns += new_turns
        await asyncio.to_thread(save_turns, ctx, turns)

    async def search_memory(self, *, app_name: str, user_id: str, query: str) -> SearchMemoryResponse:
        ctx, project = self._as_user(app_name, user_id)
        # `preload_memory` passes the user's whole message, whatever its length.
        words = _NOT_TEXT.sub("\ufffd", query[: limits.QUERY_CHARS])
        arguments = {"query": words, "project": project, "limit": self._limit}
        found = await asyncio.to_thread(operations.run, operations.SEARCH, ctx, arguments)
        return SearchMemoryResponse(memories=[_entry(hit, found) for hit in found.results])

    async def delete_memory(self, *, app_name: str, user_id: str, memory_id: str | None = None) -> None:
        """Archives it, as `forget_memory` does."""
        if memory_id is None:
            raise InvalidInputError("`memory_id` is required. Take it from an entry that search_memory returned.")
        ctx, _ = self._as_user(app_name, user_id)
        await asyncio.to_thread(operations.run, operations.FORGET, ctx, {"id": memory_id})

    def _as_user(self, app_name: str, user_id: str) -> tuple[Context, str]:
        project = project_for(app_name, user_id)
        return replace(self._context, access=Access(projects=frozenset({project}))), project


def _not_rewound(events: Sequence[Event]) -> list[Event]:
    """A rewind discards the invocation that it names, and everything after it."""
    first_index = {event.invocation_id: index for index, event in reversed(list(enumerate(events)))}
    kept: list[int] = []
    for index, event in enumerate(events):
        if target := event.actions.rewind_before_invocation_id:
            kept = [earlier for earlier in kept if earlier < first_index.get(target, index)]
        else:
            kept.append(index)
    return [events[index] for index in kept]


def _labels(metadata: Mapping[str, object] | None) -> dict[str, object]:
    return {name: value for name, value in (metadata or {}).items() if name in _LABELS}


def _turns(
    content: types.Content | None, author: str | None, when: datetime | str | None, fields: Mapping[str, object]
) -> Iterator[IngestRequest]:
    """What was said, without thoughts and tool calls. A text past the limit becomes several memories."""
    parts = (content.parts if content else None) or ()
    said = "\n".join(part.text for part in parts if part.text and not part.thought)
    text = _NOT_TEXT.sub("\ufffd", without_private(said))
    for start in range(0, len(text), limits.TEXT_CHARS):
        if (piece := text[start : start + limits.TEXT_CHARS]).strip():
            yield IngestRequest.of(text=piece, source=_SOURCE + (author or ""), occurred_at=when, **fields)


def _entry(hit: Hit, found: SearchReply) -> MemoryEntry:
    author = hit.source.removeprefix(_SOURCE) if hit.source.startswith(_SOURCE) else None
    fields = hit.structured() | {"weak": found.weak, "degraded": found.degraded}
    return MemoryEntry(
        id=str(hit.id),
        content=types.Content(role="user" if author == "user" else "model", parts=[types.Part(text=hit.text)]),
        author=author or None,
        timestamp=hit.occurred_at.isoformat(),
        custom_metadata={
            name: fields[name]
            for name in (*_LABELS, "outdated_by", "newer", "partial", "weak", "degraded")
            if fields.get(name)
        },
    )
