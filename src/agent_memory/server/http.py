"""Serving over HTTP: the routes, the port, limits on request bodies, and a prompt shutdown."""

import errno
import json
import logging
import os
import re
import socket
import threading
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import from_json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_memory import __version__, hooks, limits, operations
from agent_memory.app import SERVER_EMBEDDER_WAIT, App
from agent_memory.config import Settings
from agent_memory.embedding import Embedder
from agent_memory.errors import AgentMemoryError, ConfigError, InvalidInputError, NotFoundError, StoreError
from agent_memory.hooks.answering import Answerer
from agent_memory.memory.admin import heap
from agent_memory.memory.admin.tokens import list_tokens
from agent_memory.memory.context import Context
from agent_memory.names import SERVER_NAME
from agent_memory.server import commands
from agent_memory.server.auth import AuthMiddleware, caller_of, context_of
from agent_memory.server.calls import Calls
from agent_memory.server.exchange import Exchanges
from agent_memory.server.hook_route import hook_route
from agent_memory.server.metrics import Metrics
from agent_memory.sockets import is_loopback
from agent_memory.store.migrations import STORE_ID_KEY
from agent_memory.store.queries import integrity, meta

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
_DRAIN_SECONDS, _KEEP_ALIVE_SECONDS = 5, 120
# Inside the ten seconds after which Docker kills.
_EXIT_SECONDS = 9
_HEADERS = {"X-Service": SERVER_NAME, "Cache-Control": "no-store"}
# Room for the largest document once JSON has escaped it: a two-byte letter takes six.
MAX_BODY_BYTES = 3 * limits.DOCUMENT_BYTES + 2**20
_INVALID_REQUEST, _PARSE_ERROR = -32600, -32700
_SURROGATE = re.compile("[\ud800-\udfff]")


class HttpServer(uvicorn.Server):
    def __init__(
        self,
        settings: Settings,
        host: str = LOOPBACK,
        embedder: Embedder | None = None,
        *,
        is_autostarted: bool = False,
    ) -> None:
        exposed = not is_loopback(host)
        if exposed:
            _require_a_token(settings, host)
        self._listener = listen(host, settings.port)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{settings.port}/mcp"
        self.app = App(settings, embedder=embedder, embedder_wait=SERVER_EMBEDDER_WAIT)
        answerer = Answerer(settings.port, settings.db, is_autostarted=is_autostarted)
        super().__init__(uvicorn_config(build_web_app(self.app.context, answerer, exposed=exposed)))

    def serve_until_stopped(self) -> None:
        heap.share_between_threads()
        with self.app, self._listener:
            self._announce()
            self.app.start_background()
            self.run([self._listener])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A thread cannot be interrupted, so exit without one that is stuck. Its transaction is rolled back."""
        watchdog = threading.Timer(_EXIT_SECONDS, os._exit, [128 + sig])
        watchdog.daemon = True
        watchdog.start()
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.app.begin_stop()
        await super().shutdown(sockets)
        # Here and not after `run`, which ends the process by raising the signal again.
        self.app.close()

    def _announce(self) -> None:
        store = self.app.context.store
        try:
            with store.read():
                log.info("agent-memory is at %s, on the store %s", self.url, store.backend.location)
        except StoreError as error:
            log.error("agent-memory is at %s, but every call will fail until this is fixed: %s", self.url, error)


def uvicorn_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        # Longer than a client keeps an idle connection, or a hook might be sent on one that is closing.
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )


def build_web_app(ctx: Context, answerer: Answerer, *, exposed: bool) -> ASGIApp:
    metrics = Metrics(ctx)
    calls = Calls(metrics)
    exchanges = Exchanges(ctx, calls, MAX_BODY_BYTES)
    endpoint = _McpEndpoint(exchanges)

    def sees_whole_server(request: Request) -> bool:
        caller = caller_of(request)
        if isinstance(caller.access, AgentMemoryError):
            return caller.is_own_user and isinstance(caller.access, StoreError)
        return caller.access.projects is None

    async def serve_operation(request: Request) -> Response:
        """The reply whole, for another process of ours. `operations.SERVED` has the names."""
        try:
            if not (operation := operations.SERVED.get(request.path_params["name"])):
                raise NotFoundError("This server has no such operation. Upgrade it and its clients together.")
            if (body := await _read_body(request)) is None:
                return _too_large()
            reply = await calls.run(operation, partial(context_of, request, ctx), _arguments(body))
        except AgentMemoryError as error:
            return JSONResponse({"error": {"message": str(error)}}, 503 if isinstance(error, StoreError) else 400)
        return Response(reply.model_dump_json(exclude_none=True), media_type="application/json")

    def serve_health(request: Request) -> Response:
        return _health(ctx, detailed=sees_whole_server(request), marker=request.query_params.get("mark"))

    def serve_metrics(request: Request) -> Response:
        if not sees_whole_server(request):
            return PlainTextResponse("Metrics count every project. Use a token that has no project limit.", 403)
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/mcp", endpoint),
        Route("/mcp/", endpoint),
        Route("/operations/{name}", serve_operation, methods=["POST"]),
        Route("/commands", partial(commands.serve_command, ctx, calls), methods=["POST"]),
        Route(hooks.PATH, hook_route(answerer, ctx), methods=["POST"]),
        Route("/health", serve_health),
        Route("/metrics", serve_metrics),
    ]
    return AuthMiddleware(Starlette(routes=routes, lifespan=lambda _: exchanges.running()), ctx, exposed=exposed)


class _McpEndpoint:
    def __init__(self, exchanges: Exchanges) -> None:
        self._exchanges = exchanges

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await _read_body(request)
        except ClientDisconnect:
            return None
        if body is None:
            return await _too_large()(scope, receive, send)
        try:
            message = from_json(body, cache_strings=False) if request.method == "POST" else None
        except ValueError as error:
            return await _unreadable(body, str(error))(scope, receive, send)
        if response := await self._exchanges.answer(request, message):
            return await response(scope, receive, send)
        transport = await self._exchanges.transport(request, message)
        del message
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await transport(scope, replay, send)


def _require_a_token(settings: Settings, host: str) -> None:
    with App(settings) as app:
        if all(token.revoked_at for token in list_tokens(app.context)):
            raise ConfigError(
                f"--host {host} lets others in, and no token exists. Run `agent-memory token create NAME` first."
            )


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, getattr(errno, "WSAEADDRINUSE", None)):
            raise ConfigError(
                f"Port {port} is in use: agent-memory may be running already. Stop that, or set MEMORY_MCP_PORT."
            ) from None
        raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}. Check the host and port.") from None
    # asyncio sets this only on sockets that it made itself; without it each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _health(ctx: Context, *, detailed: bool, marker: str | None = None) -> JSONResponse:
    """A caller without a token, such as a load balancer, learns only whether the server is healthy.

    `doctor` leaves a random marker in its store for a moment, and asks whether this server sees it.
    """
    body: dict[str, Any] = {"status": "ok"}
    details = {"version": __version__, "store": ctx.store.backend.location}
    try:
        ctx.store.backend.check_health()
        with ctx.store.read() as tx:
            details["store_id"] = meta.get(tx, STORE_ID_KEY) or ""
            if marker:
                body["mark_seen"] = integrity.has_marker(tx, marker)
    except StoreError as error:
        body = {"status": "error", "cause": str(error) if detailed else "The store cannot be used."}
    if problem := ctx.embedder.problem:
        details["degraded"] = problem
    return JSONResponse(body | (details if detailed else {}), 200 if body["status"] == "ok" else 503, _HEADERS)


async def _read_body(request: Request) -> bytes | None:
    """None if it is too large. It is still read to its end, or the client would see a reset and not the reason."""
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        chunks.append(chunk)
        if size > MAX_BODY_BYTES:
            chunks.clear()
    return b"".join(chunks) if size <= MAX_BODY_BYTES else None


def _arguments(body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(arguments := from_json(body), dict):
            return arguments
    raise InvalidInputError("The body must be a JSON object in UTF-8.")


def _too_large() -> JSONResponse:
    message = f"The request is too large: the limit for a document is {limits.DOCUMENT_BYTES >> 20} MB. Split it."
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": _INVALID_REQUEST, "message": message}}, 413)


def _unreadable(message: bytes, reason: str) -> JSONResponse:
    request_id, cause = _diagnose(message, reason)
    error = {"code": _PARSE_ERROR, "message": f"The request cannot be read, and nothing was done: {cause}."}
    return JSONResponse({"jsonrpc": "2.0", "id": request_id, "error": error}, 400)


def _diagnose(message: bytes, reason: str) -> tuple[int | str | None, str]:
    """Python's own parser is more lenient, and so may find the id that the client is waiting on."""
    try:
        content = json.loads(message)
        lone_surrogate = _SURROGATE.search(json.dumps(content, ensure_ascii=False))
    except (ValueError, RecursionError):
        content = lone_surrogate = None
    request_id = content.get("id") if isinstance(content, dict) else None
    if type(request_id) not in (int, str) or _SURROGATE.search(str(request_id)):
        request_id = None
    if lone_surrogate:
        return request_id, "it holds half of a surrogate pair, as when a text is cut inside an emoji. Remove that half"
    if "recursion" in reason:
        return request_id, "its JSON is nested too deeply. Send flat arguments"
    return request_id, f"it is not JSON in UTF-8 ({reason})"
