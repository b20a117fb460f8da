"""Who may call: the Host and Origin checks, the user at the other end, and bearer tokens where they are needed."""

import ipaddress
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_memory import sockets
from agent_memory.checkout.projects import project_of_client
from agent_memory.errors import AccessError, AgentMemoryError, ConfigError, StoreError
from agent_memory.hooks import OTHER_STORE, OTHER_STORE_HEADER, PATH
from agent_memory.hooks.autostart import STOP_PATH
from agent_memory.memory.admin.tokens import RateLimiter, authenticate, tokens_in_use
from agent_memory.memory.context import Context
from agent_memory.records import OWNER, Access
from agent_memory.sockets import is_loopback

_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="agent-memory"'}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for")
_KNOWN_CONNECTIONS = 256
_CALLER = "agent_memory.caller"


@dataclass(frozen=True, slots=True)
class Caller:
    # Or why there is none: the store could not tell, or the route also answers callers that were refused.
    access: Access | AgentMemoryError
    # The server's own user, on this machine. Only for them does it read a path that a request names.
    is_own_user: bool


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    message: str
    headers: dict[str, str] = field(default_factory=dict)


_NO_TOKEN = Refusal(
    401, "This server needs a token: set MEMORY_TOKEN to one from `agent-memory token create`.", _CHALLENGE
)
_OTHER_USER = Refusal(
    401,
    "Without a token, this server answers only the user who runs it, and it cannot tell that this is you. "
    "Set MEMORY_TOKEN to one from `agent-memory token create`.",
    _CHALLENGE,
)
_BAD_TOKEN = Refusal(401, "This token is unknown or revoked. Make a new one: `agent-memory token create`.", _CHALLENGE)
_FOREIGN_HOST = Refusal(421, "This Host is not served. Add its name to MEMORY_ALLOWED_HOSTS.")
_FOREIGN_ORIGIN = Refusal(403, "Pages of other sites may not call this server.")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, ctx: Context | None, *, exposed: bool = False) -> None:
        """Without `ctx` there is no store, and so there are no tokens."""
        self._app, self._ctx, self._exposed = app, ctx, exposed
        self._limiter = ctx and RateLimiter(ctx.store)
        self._allowed_hosts = ctx.settings.allowed_hosts if ctx else ()
        # With SQLite on Linux, the lookups take less time than handing them to a thread.
        self._is_slow = sys.platform != "linux" or bool(ctx and ctx.store.backend.shared)
        self._own_connections: dict[int, sockets.Address] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            check = partial(self._check, scope)
            if refusal := await anyio.to_thread.run_sync(check) if self._is_slow else check():
                # MCP has no code for these, and wants a server's own codes outside JSON-RPC's range.
                body = {"jsonrpc": "2.0", "id": None, "error": {"code": refusal.status, "message": refusal.message}}
                return await JSONResponse(body, refusal.status, refusal.headers)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = _host_name(host)
        # DNS rebinding needs a name, so an exposed server may be called by its address.
        if not (is_loopback(name) or name in self._allowed_hosts or (self._exposed and _address(name))):
            return _FOREIGN_HOST
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return _FOREIGN_ORIGIN
        is_local = is_loopback(name) and not self._exposed and not any(one in headers for one in _PROXY_HEADERS)
        is_own, is_probe = is_local and self._is_own(scope), scope["path"] == "/health"
        access: Access | AgentMemoryError | Refusal
        try:
            access = self._authenticate(headers.get("authorization", ""), is_own=is_own, counted=not is_probe)
        except StoreError as error:
            # The client can still connect; each call then fails with the cause, as a tool error.
            access = error if is_own else StoreError("The store cannot be used. Run `agent-memory doctor` there.")
        if isinstance(access, Refusal):
            # A hook tells its user once, where a client would show an error status on every tool call.
            if not is_probe and not (is_own and scope["path"] in (PATH, STOP_PATH, "/commands")):
                return _OTHER_USER if access is _NO_TOKEN and is_local and not is_own else access
            access = AccessError(access.message)
        scope[_CALLER] = Caller(access, is_own)
        return None

    def _is_own(self, scope: Scope) -> bool:
        """uvicorn gives all requests of a connection the same tuple, and no other connection's is that very one."""
        if id(client := scope["client"]) not in self._own_connections:
            if not client or not sockets.is_own(client, scope["server"]):
                return False
            if len(self._own_connections) >= _KNOWN_CONNECTIONS:
                self._own_connections.clear()
            self._own_connections[id(client)] = client
        return True

    def _authenticate(self, authorization: str, *, is_own: bool, counted: bool) -> Access | Refusal:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer" or not secret.strip() or not self._ctx or not self._limiter:
            return OWNER if is_own and not (self._ctx and tokens_in_use(self._ctx)) else _NO_TOKEN
        token = authenticate(self._ctx, secret.strip())
        if token is None:
            return _BAD_TOKEN
        if counted and (wait := self._limiter.seconds_to_wait(token)):
            message = f"This token may make {token.calls_per_minute} calls a minute. Try again in {wait} s."
            return Refusal(429, message, {"Retry-After": str(wait)})
        return token.access


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[_CALLER]
    return caller


def context_of(request: Request, ctx: Context) -> Context:
    """With the caller's rights, and the project that the URL names."""
    if isinstance(access := caller_of(request).access, AgentMemoryError):
        raise access
    if OTHER_STORE_HEADER in request.headers:
        raise ConfigError(OTHER_STORE)
    project = request.query_params.get("project") or None
    if project and request.client:
        project = project_of_client(project, request.client)
    return replace(ctx, access=access, project=project, is_local=caller_of(request).is_own_user)


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
