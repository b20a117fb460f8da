"""The QueryAgent's tools, and the limits on their use."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from agent_memory.agents.evidence import Evidence, escape, fence, fit_all
from agent_memory.errors import AgentMemoryError

MAX_LOOKUPS = 3
TOOL_NAMES = frozenset({"search_memories", "related_memories", "read_document"})
# The rest of the time is kept for a round that is under way, and for the one that answers.
_SHARE_OF_TIME = 1 / 3
LookupResult = dict[str, str]


class Library(Protocol):
    """The store, within one caller's project and rights. A method may raise an AgentMemoryError."""

    # Those whose turns it may return. With None, it may return all that is captured.
    clients: frozenset[str] | None

    def search(self, query: str) -> Sequence[Evidence]: ...

    def related(self, memory_id: int) -> Sequence[Evidence]: ...

    def read(self, name: str, lines: str) -> Sequence[Evidence]: ...


class Lookups:
    """What the model has looked up for one question. The results and the limits carry over to a retry."""

    def __init__(self, library: Library, seconds: float) -> None:
        self.library = library
        self.found: list[Evidence] = []
        self._given: Sequence[Evidence] = ()
        self._tokens = 0
        self._calls: set[str] = set()
        self._closed = False
        self._until = time.monotonic() + seconds * _SHARE_OF_TIME

    @property
    def is_unused(self) -> bool:
        return self.is_open and not self._calls

    @property
    def is_open(self) -> bool:
        in_time = not self._calls or time.monotonic() < self._until
        return in_time and not self._closed and len(self._calls) < MAX_LOOKUPS

    def begin(self, given: Sequence[Evidence], tokens: int) -> None:
        """`given` is what the model starts from, and `tokens` the room that is left for all results."""
        self._given, self._tokens = given, tokens // MAX_LOOKUPS

    def close(self) -> None:
        self._closed = True

    def admit(self, tool: str, arguments: dict[str, Any]) -> bool:
        """Count a call. A model that repeats one is stuck, and gets no more."""
        call = json.dumps([tool, arguments], sort_keys=True).casefold()
        if call in self._calls or len(self._calls) == MAX_LOOKUPS:
            self.close()
            return False
        self._calls.add(call)
        return True

    async def run(self, method: str, *arguments: Any) -> LookupResult:
        """Call that method of the library."""
        try:
            results = await asyncio.to_thread(getattr(self.library, method), *arguments)
        except AgentMemoryError as error:
            return {"error": escape(str(error))}
        seen = {(item.id, item.text) for item in (*self._given, *self.found)}
        if not (new := [item for item in results if (item.id, item.text) not in seen]):
            return {"result": "Nothing new was found."}
        self.found += (shown := fit_all(new, self._tokens))
        return {"result": fence(shown)}


def function_tools(look_up: Callable[..., Awaitable[LookupResult]]) -> list[Callable[..., Awaitable[LookupResult]]]:
    """ADK declares each to the model by its name, signature and docstring, and passes `tool_context` itself."""

    async def search_memories(query: str, tool_context: Any) -> LookupResult:
        """Search the memories again, in other words or for a name that one of them gives."""
        return await look_up(tool_context, "search", query)

    async def related_memories(id: int, tool_context: Any) -> LookupResult:
        """Get the memories that are linked to the one with this number: later notes, causes and effects."""
        return await look_up(tool_context, "related", id)

    async def read_document(name: str, lines: str, tool_context: Any) -> LookupResult:
        """Read a range of lines, such as 10-40, of a document that a memory's label names."""
        return await look_up(tool_context, "read", name, lines)

    return [search_memories, related_memories, read_document]
