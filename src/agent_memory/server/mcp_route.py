"""The route /mcp. It is stateless, so that a client survives a restart and any replica can answer.

Before protocol 2026-07-28 the SDK sets up a transport, its streams and a session for each request. A plain tool call in
those versions is therefore answered here, and everything else by the SDK.
"""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types import INVALID_REQUEST, PARSE_ERROR
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from agent_memory import limits, operations
from agent_memory.errors import InvalidInputError
from agent_memory.memory.context import Context
from agent_memory.server.auth import context_of
from agent_memory.server.calls import Calls
from agent_memory.server.protocol import build_server
from agent_memory.server.tools import TOOLS

# Room for the largest document once JSON has escaped it: a two-byte letter takes six.
MAX_BODY_BYTES = 3 * limits.DOCUMENT_BYTES + 2**20
_JSON = "application/json"
# A client that sends no header means one of these.
_OLDER_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", None)
_SURROGATE = re.compile("[\ud800-\udfff]")


class McpRoute:
    def __init__(self, ctx: Context, calls: Calls) -> None:
        self._ctx, self._calls = ctx, calls
        server = build_server(ctx, calls)
        self._plain, self._streaming = (
            StreamableHTTPSessionManager(
                server, stateless=True, json_response=as_json, max_request_body_size=MAX_BODY_BYTES
            )
            for as_json in (True, False)
        )

    @asynccontextmanager
    async def running(self, _: object) -> AsyncIterator[None]:
        async with self._plain.run(), self._streaming.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await read_body(request)
            message = from_json(body, cache_strings=False) if request.method == "POST" else None
        except ClientDisconnect:
            return None
        except InvalidInputError as error:
            return await _error(413, None, INVALID_REQUEST, str(error))(scope, receive, send)
        except ValueError as error:
            return await _unreadable(body, str(error))(scope, receive, send)
        is_streamed = _is_streamed(request, message)
        if not is_streamed and (response := await self._answer_directly(request, message)):
            return await response(scope, receive, send)
        del message
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await (self._streaming if is_streamed else self._plain).handle_request(scope, replay, send)

    async def _answer_directly(self, request: Request, message: object) -> Response | None:
        headers = request.headers
        is_json = headers.get("content-type", "").partition(";")[0] == _JSON and _JSON in headers.get("accept", "")
        if not is_json or headers.get("mcp-protocol-version") not in _OLDER_VERSIONS:
            return None
        match message:
            case {
                "jsonrpc": "2.0",
                "id": int() | str() as id_,
                "method": "tools/call",
                "params": {"name": str(name), "arguments": dict(arguments)},
                # Only the SDK can ask for the user's consent.
            } if name in TOOLS and name != operations.MAINTAIN.name:
                result = await self._calls.call_tool(TOOLS[name], partial(context_of, request, self._ctx), arguments)
                return Response(to_json({"jsonrpc": "2.0", "id": id_, "result": result}), media_type=_JSON)
        return None


async def read_body(request: Request) -> bytes:
    """One that is too large is still read to its end, or the client would see a reset and not the reason."""
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) <= MAX_BODY_BYTES:
            chunks.append(chunk)
    if size > MAX_BODY_BYTES:
        limit = limits.DOCUMENT_BYTES >> 20
        raise InvalidInputError(f"The request is too large: the limit for a document is {limit} MB. Split it.")
    return b"".join(chunks)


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


def _unreadable(message: bytes, reason: str) -> JSONResponse:
    """Python's own parser is more lenient, and so may find the id that the client is waiting on."""
    request_id, cause = None, f"it is not JSON in UTF-8 ({reason})"
    if "recursion" in reason:
        cause = "its JSON is nested too deeply. Send flat arguments"
    with suppress(ValueError, RecursionError, AttributeError):
        content = json.loads(message)
        if _SURROGATE.search(json.dumps(content, ensure_ascii=False)):
            cause = "it holds half of a surrogate pair, as when a text is cut inside an emoji. Remove that half"
        if type(given := content.get("id")) in (int, str) and not _SURROGATE.search(str(given)):
            request_id = given
    return _error(400, request_id, PARSE_ERROR, f"The request cannot be read, and nothing was done: {cause}.")


def _error(status: int, request_id: int | str | None, code: int, message: str) -> JSONResponse:
    return JSONResponse({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}, status)
