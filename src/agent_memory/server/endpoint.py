"""The /mcp route: bounded bodies, and plain JSON replies unless the caller wants progress."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from agent_memory import limits

# Room for the largest document once JSON has escaped it: a two-byte letter takes six.
MAX_BODY_BYTES = 3 * limits.DOCUMENT_BYTES + 2**20
_INVALID_REQUEST = -32600

_SURROGATE = re.compile("[\ud800-\udfff]")


class McpEndpoint:
    """Stateless, so that a connected client carries on after a restart and any replica can answer."""

    def __init__(self, server: Server[Any]) -> None:
        self._plain, self._streaming = (
            StreamableHTTPSessionManager(
                server, stateless=True, json_response=plain, max_request_body_size=MAX_BODY_BYTES
            )
            for plain in (True, False)
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._plain.run(), self._streaming.run():
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await _read_body(request)
        except ClientDisconnect:
            return None
        if body is None:
            return await _too_large()(scope, receive, send)
        if request.method == "POST" and (error_reply := _parse_error(body)):
            return await JSONResponse(error_reply.model_dump(exclude_unset=True), 400)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        wants_progress = b'"progressToken"' in body and "text/event-stream" in request.headers.get("accept", "")
        return await (self._streaming if wants_progress else self._plain).handle_request(scope, replay, send)


async def _read_body(request: Request) -> bytes | None:
    """None if it is too large. It is still read to its end, or the client would see a reset and not the reason."""
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        chunks.append(chunk)
        if size > MAX_BODY_BYTES:
            chunks.clear()
    return b"".join(chunks) if size <= MAX_BODY_BYTES else None


def _too_large() -> JSONResponse:
    message = f"The request is too large: the limit for a document is {limits.DOCUMENT_BYTES >> 20} MB. Split it."
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": _INVALID_REQUEST, "message": message}}, 413)


def _parse_error(message: bytes) -> types.JSONRPCError | None:
    """None if the message can be read."""
    try:
        from_json(message, cache_strings=False)
    except ValueError as error:
        request_id, cause = _diagnose(message, str(error))
        detail = f"The request cannot be read, and nothing was done: {cause}."
        return types.JSONRPCError(
            jsonrpc="2.0", id=request_id, error=types.ErrorData(code=types.PARSE_ERROR, message=detail)
        )
    return None


def _diagnose(message: bytes, reason: str) -> tuple[types.RequestId | None, str]:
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
