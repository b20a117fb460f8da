"""Running operations for the server's callers: on a worker thread, counted, and with a bug turned into an error."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import anyio

from agent_memory import operations
from agent_memory.errors import AgentMemoryError
from agent_memory.logs import describe_bug
from agent_memory.memory.context import Context
from agent_memory.operations import Operation, ReplyT
from agent_memory.schemas.base import Reply
from agent_memory.server.metrics import Metrics
from agent_memory.server.tools import Tool

log = logging.getLogger(__name__)

# Quick calls are CPU-bound. Slow ones mostly wait, and a write must not queue behind them.
_QUICK_THREADS, _SLOW_THREADS = 8, 256
ResultT = TypeVar("ResultT")
# Gives the caller's context, or raises why the store could not tell who they are.
Identify = Callable[[], Context]


class Calls:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._quick, self._slow = anyio.CapacityLimiter(_QUICK_THREADS), anyio.CapacityLimiter(_SLOW_THREADS)

    async def in_thread(self, name: str, work: Callable[[], ResultT], *, slow: bool = False) -> ResultT:
        try:
            return await anyio.to_thread.run_sync(work, limiter=self._slow if slow else self._quick)
        except AgentMemoryError:
            raise
        except Exception as error:
            log.error("%s failed: %s", name, describe_bug(error))
            raise AgentMemoryError(f"{name} hit a bug ({describe_bug(error)}). Please report it.") from None

    async def run(self, operation: Operation[Any, ReplyT], identify: Identify, arguments: Mapping[str, Any]) -> ReplyT:
        return await self.in_thread(
            operation.name, lambda: operations.run(operation, identify(), arguments), slow=operation.slow
        )

    async def call_tool(self, tool: Tool, identify: Identify, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The protocol's result, which is also how a tool fails."""
        started = time.perf_counter()
        outcome: Reply | AgentMemoryError
        try:
            outcome = await self.run(tool.operation, identify, arguments)
        except AgentMemoryError as error:
            outcome = error
        self._metrics.observe(tool.name, arguments, outcome, time.perf_counter() - started)
        return tool_result(outcome)


def tool_result(outcome: Reply | AgentMemoryError) -> dict[str, Any]:
    if isinstance(outcome, AgentMemoryError):
        return {"content": [{"type": "text", "text": str(outcome)}], "isError": True}
    content = [{"type": "text", "text": outcome.readable()}]
    return {"content": content, "structuredContent": outcome.structured(), "isError": False}
