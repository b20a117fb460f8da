"""Answering one request of the protocol's handshake era in the task that received it.

For these the SDK sets up a transport, its streams and a session each time, which costs more than an embedding.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio
import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.lowlevel import Server
from mcp.server.runner import modern_error_data, serve_one
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.message import MessageMetadata, ServerMessageMetadata
from mcp.shared.transport_context import TransportContext
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.server.tools import TOOLS

_JSON = "application/json"


@dataclass
class _Exchange:
    """The SDK's `DispatchContext` for a request that gets one reply and nothing else."""

    request_id: types.RequestId | None
    message_metadata: MessageMetadata
    transport: TransportContext = field(default=TransportContext(kind="streamable-http", can_send_request=False))
    cancel_requested: anyio.Event = field(default_factory=anyio.Event)
    can_send_request: bool = False

    async def send_raw_request(self, method: str, params: Mapping[str, Any] | None, opts: Any = None) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Mapping[str, Any] | None, opts: Any = None) -> None: ...

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None: ...


def wants_progress(request: Request, message: object) -> bool:
    """Claude Code asks for it with every call, but only a slow tool has any."""
    match message:
        case {"method": "tools/call", "params": {"name": str(name), "_meta": {"progressToken": _}}}:
            return name in TOOLS and TOOLS[name].slow and "text/event-stream" in request.headers.get("accept", "")
    return False


async def answer_directly(server: Server[Any], request: Request, message: object) -> Response | None:
    """None for anything but a well-formed call, which leaves the SDK to answer or refuse it."""
    headers = request.headers
    version = headers.get("mcp-protocol-version", types.DEFAULT_NEGOTIATED_VERSION)
    is_json = headers.get("content-type", "").partition(";")[0] == _JSON and _JSON in headers.get("accept", "")
    match message:
        case {"jsonrpc": "2.0", "id": int() | str() as id_, "method": str(method), "params": dict(params)}:
            if (
                not is_json
                or version not in HANDSHAKE_PROTOCOL_VERSIONS
                or method == "initialize"
                or isinstance(id_, bool)
            ):
                return None
        case _:
            return None
    exchange = _Exchange(id_, ServerMessageMetadata(request_context=request))
    try:
        connection = Connection.from_envelope(version, None, None)
        outcome = {
            "result": await serve_one(server, exchange, method, params, connection=connection, lifespan_state={})
        }
    except Exception as error:
        outcome = {"error": modern_error_data(error).model_dump(mode="json", exclude_none=True)}
    return Response(to_json({"jsonrpc": "2.0", "id": id_} | outcome), media_type=_JSON)
