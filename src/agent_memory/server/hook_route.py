"""The route at which a client's events arrive, from the hook command or from an http hook."""

import json
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from agent_memory.hooks import LOG_HEADER, OPTIONS_HEADER
from agent_memory.hooks.answering import Answerer
from agent_memory.memory.context import Context
from agent_memory.server.auth import caller_of, context_of

# A hook may wait for its session's lock or for a team's server, and must not hold up tool calls meanwhile.
_THREADS = 64


def hook_route(answerer: Answerer, ctx: Context | None) -> Callable[[Request], Awaitable[Response]]:
    limiter = anyio.CapacityLimiter(_THREADS)

    async def answer(request: Request) -> Response:
        # An event names files, which are read here.
        if not caller_of(request).is_own_user:
            return PlainTextResponse("Hooks are answered only for the server's own user, on its machine.", 403)
        try:
            options = dict(request.query_params) | json.loads(request.headers.get(OPTIONS_HEADER, "{}"))
            body = await request.body()
        except (ValueError, TypeError, ClientDisconnect):
            return PlainTextResponse(f"{OPTIONS_HEADER} must be a JSON object.", 400)
        identify = partial(context_of, request, ctx) if ctx else None
        output, log = await anyio.to_thread.run_sync(answerer.answer, options, body, identify, limiter=limiter)
        return Response(output, headers={LOG_HEADER: json.dumps(log)} if log else None, media_type="application/json")

    return answer
