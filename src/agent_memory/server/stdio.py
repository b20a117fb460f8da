"""Serving one client over stdin and stdout, until it closes them or a signal says to stop."""

import asyncio
import os
import signal
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import anyio
import mcp_types as types
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from agent_memory.app import SERVER_EMBEDDER_WAIT, App
from agent_memory.config import Settings
from agent_memory.schemas.admin import StatsRequest
from agent_memory.server.calls import Calls
from agent_memory.server.metrics import Metrics
from agent_memory.server.protocol import build_server

_DRAIN_SECONDS = 5
# By then whatever is left is stuck. Writes are transactions, so exiting loses none that was acknowledged.
_EXIT_SECONDS = 10
_FLUSH_SECONDS = 0.1


def serve_stdio(settings: Settings, project: str | None) -> None:
    # Reject an invalid project name now, rather than on every call.
    StatsRequest.of(project=project)
    anyio.run(_Connection(App(settings, embedder_wait=SERVER_EMBEDDER_WAIT)).serve, project)


class _Connection:
    """A proxy between the SDK's transport and its server, which would drop the calls in flight when input ends."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._in_flight: set[types.RequestId | None] = set()
        self._ending = asyncio.Event()

    async def serve(self, project: str | None) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._ending.set))
        server = build_server(replace(self._app.context, project=project), Calls(Metrics(self._app.context)))
        to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
        replies, from_server = anyio.create_memory_object_stream[SessionMessage]()
        # From here on the SDK points stdout at stderr, so a library that prints cannot break the protocol.
        async with stdio_server() as (read, write), anyio.create_task_group() as group:
            self._app.start_background()
            group.start_soon(server.run, requests, replies, server.create_initialization_options())
            group.start_soon(self._forward_requests, read, to_server)
            group.start_soon(self._forward_replies, from_server, write)
            try:
                await self._ending.wait()
                await self._drain()
            finally:
                # Also reached when the client has closed its end of stdout.
                self._exit()

    async def _forward_requests(self, read: Any, to_server: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        async for item in read:
            message = item.message if isinstance(item, SessionMessage) else None
            if isinstance(message, types.JSONRPCRequest):
                self._in_flight.add(message.id)
            elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
                with suppress(TypeError):
                    self._in_flight.discard((message.params or {}).get("requestId"))
            await to_server.send(item)
        self._ending.set()

    async def _forward_replies(self, from_server: MemoryObjectReceiveStream[SessionMessage], write: Any) -> None:
        async for item in from_server:
            await write.send(item)
            if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
                self._in_flight.discard(item.message.id)
        self._ending.set()

    async def _drain(self) -> None:
        threading.Timer(_EXIT_SECONDS, os._exit, [0]).start()
        self._app.begin_stop()
        with anyio.move_on_after(_DRAIN_SECONDS):
            while self._in_flight:
                await anyio.sleep(0.02)
        await anyio.sleep(_FLUSH_SECONDS)

    def _exit(self) -> NoReturn:
        """A normal exit would wait for the thread that reads stdin, and for any import of the agents under way."""
        try:
            self._app.close()
        finally:
            os._exit(0)
