"""Who may open the dashboard: only the user who runs it. Streamlit has no login, and any user can reach loopback."""

import secrets
import sys
from functools import cache

import anyio
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from agent_memory import sockets

_HOSTS = ("127.0.0.1", "localhost")
# Lets in a browser whose user cannot be told, such as one outside WSL or a container. It lasts for this run only.
_TOKEN = secrets.token_urlsafe(24)
_OTHER_USER = (
    "This dashboard answers only the user who runs it, and it cannot tell that this is you. "
    "If it is, open the link with a token that it has printed in its terminal."
)


class OwnUserOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._app
        if scope["type"] != "lifespan" and (refusal := await anyio.to_thread.run_sync(_check, HTTPConnection(scope))):
            handler = refusal if scope["type"] == "http" else WebSocketClose(1008)
        await handler(scope, receive, send)


MIDDLEWARE = [Middleware(OwnUserOnly)]


def _check(connection: HTTPConnection) -> Response | None:
    headers, server = connection.headers, connection.scope["server"]
    host = headers.get("host", "").lower()
    if host.partition(":")[0] not in _HOSTS:
        return PlainTextResponse("Open the dashboard at 127.0.0.1 or localhost.", 421)
    # Streamlit trusts pages from any port of localhost, which another user could serve.
    if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
        return PlainTextResponse("Pages of other sites may not call the dashboard.", 403)
    # A proxy hides who is calling, and uvicorn takes the client's address from its header.
    is_direct = "x-forwarded-for" not in headers and "forwarded" not in headers
    if is_direct and connection.client and sockets.is_own(connection.client, server):
        return None
    cookie = f"agent-memory-{server[1]}"
    if _is_token(connection.cookies.get(cookie, "")):
        return None
    if _is_token(connection.query_params.get("token", "")):
        response = RedirectResponse(connection.url.remove_query_params("token"))
        response.set_cookie(cookie, _TOKEN, httponly=True, samesite="strict")
        return response
    _print_link_once(server[1])
    return PlainTextResponse(_OTHER_USER, 403)


def _is_token(given: str) -> bool:
    return secrets.compare_digest(given.encode(), _TOKEN.encode())


@cache
def _print_link_once(port: int) -> None:
    link = f"http://127.0.0.1:{port}/?token={_TOKEN}"
    print(f"A browser was refused, as it may be another user's. If it is yours, open {link}", file=sys.stderr)
