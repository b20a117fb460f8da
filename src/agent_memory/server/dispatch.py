"""Running a tool call: arguments in, a use case on a worker thread, and a result or an error out."""

import difflib
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

from agent_memory.errors import AccessError, AgentMemoryError, InvalidInputError
from agent_memory.logs import describe_bug
from agent_memory.memory.context import Context
from agent_memory.schemas.base import Reply
from agent_memory.schemas.fields import Request
from agent_memory.server.auth import Caller
from agent_memory.server.metrics import Metrics
from agent_memory.server.tools import TOOLS, Tool

log = logging.getLogger(__name__)

# Fast calls are CPU-bound. Slow ones mostly wait, and a write must not queue behind them.
_FAST_THREADS = 8
_SLOW_THREADS = 256
# What a call ends with when the user has to answer first.
Question = TypeVar("Question")


class Dispatcher:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._fast = anyio.CapacityLimiter(_FAST_THREADS)
        self._slow = anyio.CapacityLimiter(_SLOW_THREADS)

    async def call_tool(
        self,
        caller: Caller,
        name: str,
        arguments: dict[str, Any],
        run: Callable[[Tool[Any], Context, Request], Awaitable[Reply | Question]],
    ) -> dict[str, Any] | Question:
        """The protocol's result. `run` is `in_thread`, or something around it."""
        started = time.perf_counter()
        outcome: Reply | Question | AgentMemoryError
        try:
            outcome = await run(*_admit(caller, _tool(name), arguments))
        except AgentMemoryError as error:
            outcome = error
        except Exception as error:
            log.error("%s failed: %s", name, describe_bug(error))
            outcome = AgentMemoryError(f"{name} hit a bug ({describe_bug(error)}). Please report it.")
        if not isinstance(outcome, Reply | AgentMemoryError):
            return outcome
        if name in TOOLS:
            self._metrics.observe(name, arguments, outcome, time.perf_counter() - started)
        if isinstance(outcome, AgentMemoryError):
            return {"content": [{"type": "text", "text": str(outcome)}], "isError": True}
        content = [{"type": "text", "text": outcome.readable()}]
        return {"content": content, "structuredContent": outcome.structured(), "isError": False}

    async def in_thread(self, tool: Tool[Any], ctx: Context, request: Request) -> Reply:
        return await anyio.to_thread.run_sync(tool.call, ctx, request, limiter=self._slow if tool.slow else self._fast)


def _admit(caller: Caller, tool: Tool[Any], arguments: dict[str, Any]) -> tuple[Tool[Any], Context, Request]:
    ctx = caller.context()
    if tool.effect != "reads" and not ctx.access.can_write:
        raise AccessError(f"This token is read-only, and {tool.name} writes. Ask for one that can write.")
    request: Request = tool.request.parse(arguments)
    if caller.project and "project" in tool.request.model_fields and "project" not in request.model_fields_set:
        request = tool.request.parse(arguments | {"project": caller.project})
    return tool, ctx, request


def _tool(name: str) -> Tool[Any]:
    if name not in TOOLS:
        close = difflib.get_close_matches(name[:100], TOOLS, n=1) or TOOLS
        raise InvalidInputError(f"There is no tool {name[:100]!a}. Try {', '.join(close)}.")
    return TOOLS[name]
