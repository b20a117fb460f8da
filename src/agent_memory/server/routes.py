"""The routes of the server and of the relay."""

import json
import signal
from functools import partial
from typing import Any

import anyio
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from agent_memory import hooks, operations
from agent_memory.errors import AgentMemoryError, NotFoundError, StoreError
from agent_memory.hooks.answering import Answerer
from agent_memory.hooks.autostart import STOP_PATH
from agent_memory.hooks.event import parse_object
from agent_memory.memory.context import Context
from agent_memory.names import SERVER_NAME, VERSION
from agent_memory.server import commands
from agent_memory.server.auth import AuthMiddleware, caller_of, context_of
from agent_memory.server.calls import Calls
from agent_memory.server.mcp_route import McpRoute, read_body
from agent_memory.server.metrics import Metrics
from agent_memory.store.migrations import STORE_ID_KEY
from agent_memory.store.queries import integrity, meta

_HEALTH_HEADERS = {"X-Service": SERVER_NAME, "Cache-Control": "no-store"}
# A hook may wait for its session's lock or for a team's server, and must not hold up tool calls meanwhile.
_HOOK_THREADS = 64


def server_app(ctx: Context, answerer: Answerer, *, exposed: bool, is_autostarted: bool) -> ASGIApp:
    calls = Calls(metrics := Metrics(ctx))
    mcp = McpRoute(ctx, calls)
    routes = [
        Route("/mcp", mcp),
        Route("/mcp/", mcp),
        Route("/operations/{name}", partial(_operation, ctx, calls), methods=["POST"]),
        Route("/commands", partial(commands.serve_command, ctx, calls), methods=["POST"]),
        _hook_route(answerer, ctx),
        Route("/health", partial(_health, ctx)),
        Route("/metrics", partial(_metrics, metrics)),
        *[Route(STOP_PATH, _stop, methods=["POST"])] * is_autostarted,
    ]
    return AuthMiddleware(Starlette(routes=routes, lifespan=mcp.running), ctx, exposed=exposed)


def relay_app(answerer: Answerer) -> ASGIApp:
    return AuthMiddleware(Starlette(routes=[_hook_route(answerer, None)]), None)


def _hook_route(answerer: Answerer, ctx: Context | None) -> Route:
    limiter = anyio.CapacityLimiter(_HOOK_THREADS)

    async def answer(request: Request) -> Response:
        # An event names files, which are read here.
        if not caller_of(request).is_own_user:
            return PlainTextResponse("Hooks are answered only for the server's own user, on its machine.", 403)
        try:
            options = dict(request.query_params) | json.loads(request.headers.get(hooks.OPTIONS_HEADER, "{}"))
            body = await request.body()
        except (ValueError, TypeError, ClientDisconnect):
            return PlainTextResponse(f"{hooks.OPTIONS_HEADER} must be a JSON object.", 400)
        identify = partial(context_of, request, ctx) if ctx else None
        output, log = await anyio.to_thread.run_sync(answerer.answer, options, body, identify, limiter=limiter)
        return Response(
            output, headers={hooks.LOG_HEADER: json.dumps(log)} if log else None, media_type="application/json"
        )

    return Route(hooks.PATH, answer, methods=["POST"])


async def _stop(request: Request) -> Response:
    """For `agent-memory stop` on Windows, where a process cannot be sent a signal."""
    if not caller_of(request).is_own_user:
        return Response(status_code=403)
    signal.raise_signal(signal.SIGTERM)
    return Response(status_code=204)


async def _operation(ctx: Context, calls: Calls, request: Request) -> Response:
    """The whole reply, for a relay or another process of ours."""
    try:
        if not (operation := operations.SERVED.get(request.path_params["name"])):
            raise NotFoundError("This server has no such operation. Upgrade it and its clients together.")
        reply = await calls.run(operation, partial(context_of, request, ctx), parse_object(await read_body(request)))
    except AgentMemoryError as error:
        return JSONResponse({"error": {"message": str(error)}}, 503 if isinstance(error, StoreError) else 400)
    return Response(reply.model_dump_json(exclude_none=True), media_type="application/json")


def _health(ctx: Context, request: Request) -> JSONResponse:
    """A caller without a token, such as a load balancer, learns only whether the server is healthy.

    `doctor` leaves a random marker in its store for a moment, and asks whether this server sees it.
    """
    detailed, marker = _sees_whole_server(request), request.query_params.get("mark")
    body: dict[str, Any] = {"status": "ok"}
    details = {"version": VERSION, "store": ctx.store.backend.location}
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
    return JSONResponse(body | (details if detailed else {}), 200 if body["status"] == "ok" else 503, _HEALTH_HEADERS)


def _metrics(metrics: Metrics, request: Request) -> Response:
    if not _sees_whole_server(request):
        return PlainTextResponse("Metrics count every project. Use a token that has no project limit.", 403)
    return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


def _sees_whole_server(request: Request) -> bool:
    caller = caller_of(request)
    if isinstance(caller.access, AgentMemoryError):
        return caller.is_own_user and isinstance(caller.access, StoreError)
    return caller.access.projects is None
