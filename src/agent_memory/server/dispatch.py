"""Running a tool call: arguments in, a use case on a worker thread, and a result or an error out."""

import difflib
import itertools
import logging
import time
from collections import deque
from dataclasses import replace
from typing import Any

import anyio
import mcp_types as types

from agent_memory.errors import AccessError, AgentMemoryError, InvalidInputError
from agent_memory.logs import describe_bug
from agent_memory.memory.context import Context
from agent_memory.schemas.base import Reply
from agent_memory.schemas.fields import Request
from agent_memory.server.auth import Call, context_for, endpoint_project
from agent_memory.server.metrics import Metrics
from agent_memory.server.tools import TOOLS, Tool

log = logging.getLogger(__name__)

# Fast calls are CPU-bound. Slow ones mostly wait, and a write must not queue behind them.
_FAST_THREADS = 8
_SLOW_THREADS = 256
_PROGRESS_SECONDS = 1.0


class Dispatcher:
    def __init__(self, ctx: Context, metrics: Metrics, default_project: str | None) -> None:
        self._ctx = ctx
        self._metrics = metrics
        self._default_project = default_project
        self._fast = anyio.CapacityLimiter(_FAST_THREADS)
        self._slow = anyio.CapacityLimiter(_SLOW_THREADS)

    async def call_tool(
        self, call: Call, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        started = time.perf_counter()
        outcome: Reply | types.InputRequiredResult | AgentMemoryError
        try:
            outcome = await self._run(call, params)
        except AgentMemoryError as error:
            outcome = error
        except Exception as error:
            log.error("%s failed: %s", params.name, describe_bug(error))
            outcome = AgentMemoryError(f"{params.name} hit a bug ({describe_bug(error)}). Please report it.")
        if isinstance(outcome, types.InputRequiredResult):
            return outcome
        if params.name in TOOLS:
            self._metrics.observe(params.name, params.arguments or {}, outcome, time.perf_counter() - started)
        if isinstance(outcome, AgentMemoryError):
            return types.CallToolResult(content=[types.TextContent(text=str(outcome))], is_error=True)
        content = types.TextContent(text=outcome.readable())
        return types.CallToolResult(content=[content], structured_content=outcome.structured())

    async def _run(self, call: Call, params: types.CallToolRequestParams) -> Reply | types.InputRequiredResult:
        tool = _tool(params.name)
        ctx = context_for(call, self._ctx)
        if tool.effect != "reads" and not ctx.access.can_write:
            raise AccessError(f"This token is read-only, and {tool.name} writes. Ask for one that can write.")
        request = self._request(tool, call, params.arguments or {})
        if tool.consent:
            confirmed = await anyio.to_thread.run_sync(tool.consent, call, params, ctx, request, limiter=self._fast)
            if isinstance(confirmed, types.InputRequiredResult):
                return confirmed
            ctx = confirmed
        if not tool.slow:
            return await anyio.to_thread.run_sync(tool.call, ctx, request, limiter=self._fast)
        if (call.meta or {}).get("progress_token") is None:
            return await anyio.to_thread.run_sync(tool.call, ctx, request, limiter=self._slow)
        return await self._with_progress(call, tool, ctx, request)

    def _request(self, tool: Tool[Any], call: Call, arguments: dict[str, Any]) -> Request:
        request: Request = tool.request.parse(arguments)
        project = endpoint_project(call) or self._default_project
        if project and "project" in tool.request.model_fields and "project" not in request.model_fields_set:
            request = tool.request.parse(arguments | {"project": project})
        return request

    async def _with_progress(self, call: Call, tool: Tool[Any], ctx: Context, request: Request) -> Reply:
        messages = deque([f"Running {tool.name}"], maxlen=1)

        async def report() -> None:
            for beat in itertools.count(1):
                await anyio.sleep(_PROGRESS_SECONDS)
                await call.session.report_progress(beat, message=messages[-1])

        async with anyio.create_task_group() as group:
            group.start_soon(report)
            try:
                reporting = replace(ctx, progress=messages.append)
                return await anyio.to_thread.run_sync(tool.call, reporting, request, limiter=self._slow)
            except Exception as error:
                # Raised outside the group, which would wrap it.
                failure = error
            finally:
                group.cancel_scope.cancel()
        raise failure


def _tool(name: str) -> Tool[Any]:
    if name not in TOOLS:
        close = difflib.get_close_matches(name[:100], TOOLS, n=1) or TOOLS
        raise InvalidInputError(f"There is no tool {name[:100]!a}. Try {', '.join(close)}.")
    return TOOLS[name]
