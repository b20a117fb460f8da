"""Answering one message over HTTP: a plain call directly, and anything else through the MCP SDK.

For each request the SDK sets up a transport, its streams and a session, which costs more than an embedding. Importing
it would be a third of a server's start.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from agent_memory import operations
from agent_memory.agents.scheduling import IMPORTING_FRAMEWORK
from agent_memory.app import PRELOAD_AFTER_SECONDS
from agent_memory.memory.context import Context
from agent_memory.server.auth import context_of
from agent_memory.server.calls import Calls
from agent_memory.server.tools import TOOLS

_JSON = "application/json"
# Ahead of ADK, or a client that connects would wait for both.
_SDK_AFTER_SECONDS = 0.8 * PRELOAD_AFTER_SECONDS
# The versions in which a call needs nothing but its parameters. A client that sends no header means one of them.
_PLAIN_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", None)


class Exchanges:
    """Stateless, so that a client survives a restart and any replica can answer."""

    def __init__(self, ctx: Context, calls: Calls, max_body_bytes: int) -> None:
        self._ctx, self._calls, self._max_body_bytes = ctx, calls, max_body_bytes
        self._group: TaskGroup
        self._loading = anyio.Lock()
        # By whether they stream.
        self._transports: dict[bool, ASGIApp] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as self._group:
            self._group.start_soon(self._preload)
            yield
            self._group.cancel_scope.cancel()

    async def answer(self, request: Request, message: object) -> Response | None:
        """None for anything but a well-formed call that gets one reply. That is for `transport`."""
        headers = request.headers
        is_json = headers.get("content-type", "").partition(";")[0] == _JSON and _JSON in headers.get("accept", "")
        if not is_json or headers.get("mcp-protocol-version") not in _PLAIN_VERSIONS or _is_streamed(request, message):
            return None
        match message:
            case {"jsonrpc": "2.0", "id": id_, "method": str(method), "params": dict(params)} if type(id_) in (
                int,
                str,
            ):
                if outcome := await self._outcome(request, method, params):
                    return Response(to_json({"jsonrpc": "2.0", "id": id_} | outcome), media_type=_JSON)
        return None

    async def transport(self, request: Request, message: object) -> ASGIApp:
        await self._load_sdk()
        return self._transports[_is_streamed(request, message)]

    async def _outcome(self, request: Request, method: str, params: dict[str, Any]) -> dict[str, Any] | None:
        identify = partial(context_of, request, self._ctx)
        if not isinstance(params.get("_meta", {}), dict):
            return None
        match method, params:
            case "ping", _:
                return {"result": {}}
            case "tools/call", {"name": str(name), "arguments": dict(arguments)}:
                # Only the SDK can ask for the user's consent.
                if (tool := TOOLS.get(name)) and tool.operation is not operations.MAINTAIN:
                    return {"result": await self._calls.call_tool(tool, identify, arguments)}
        return None

    async def _preload(self) -> None:
        await anyio.sleep(_SDK_AFTER_SECONDS)
        await self._load_sdk()

    async def _load_sdk(self) -> None:
        async with self._loading:
            if not self._transports:
                await anyio.to_thread.run_sync(_import_sdk)
                self._transports = await self._group.start(self._run_sdk)

    async def _run_sdk(self, task_status: TaskStatus[dict[bool, ASGIApp]]) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from agent_memory.server.protocol import build_server

        server = build_server(self._ctx, self._calls)
        plain, streaming = (
            StreamableHTTPSessionManager(
                server, stateless=True, json_response=as_json, max_request_body_size=self._max_body_bytes
            )
            for as_json in (True, False)
        )
        async with plain.run(), streaming.run():
            task_status.started({False: plain.handle_request, True: streaming.handle_request})
            await anyio.sleep_forever()


def _import_sdk() -> None:
    with IMPORTING_FRAMEWORK:
        import_module("agent_memory.server.protocol")


def _is_streamed(request: Request, message: object) -> bool:
    """Claude Code asks for progress with every call, but only a slow tool has any."""
    match message:
        case {"method": "tools/call", "params": {"name": str(name), "_meta": {"progressToken": _}}}:
            return (
                name in TOOLS
                and TOOLS[name].operation.slow
                and "text/event-stream" in request.headers.get("accept", "")
            )
    return False
