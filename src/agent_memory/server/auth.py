"""Access to routes: the Host and Origin checks, and bearer tokens where they are needed."""

import ipaddress
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlsplit

import anyio
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_memory.errors import StoreError
from agent_memory.memory.admin.tokens import RateLimiter, authenticate, tokens_in_use
from agent_memory.memory.context import Context
from agent_memory.records import OWNER, Access

_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="agent-memory"'}
_REFUSED = -32001
# The key in the ASGI scope under which the middleware leaves the caller's Access, the StoreError that prevented the
# lookup, or None for a health probe without a token.
ACCESS = "agent_memory.access"


@dataclass(frozen=True, slots=True)
class Caller:
    shared: Context
    access: Access | StoreError
    # That of the calls that name none.
    project: str | None

    def context(self) -> Context:
        if isinstance(self.access, StoreError):
            raise self.access
        return self.shared if self.access == self.shared.access else replace(self.shared, access=self.access)


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    message: str
    headers: dict[str, str] = field(default_factory=dict)


_NO_TOKEN = Refusal(
    401, "This server needs a token: set MEMORY_TOKEN to one from `agent-memory token create`.", _CHALLENGE
)
_BAD_TOKEN = Refusal(401, "This token is unknown or revoked. Make a new one: `agent-memory token create`.", _CHALLENGE)
_FOREIGN_HOST = Refusal(421, "This Host is not served. Add its name to MEMORY_ALLOWED_HOSTS.")
_FOREIGN_ORIGIN = Refusal(403, "Pages of other sites may not call this server.")


class AuthMiddleware:
    def __init__(self, app: ASGIApp, ctx: Context, *, exposed: bool) -> None:
        self._app = app
        self._ctx = ctx
        self._limiter = RateLimiter(ctx.store)
        self._allowed_hosts = ctx.settings.allowed_hosts
        self._exposed = exposed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := await self._check(scope)):
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": _REFUSED, "message": refusal.message}}
            return await JSONResponse(body, refusal.status, refusal.headers)(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _check(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = _host_name(host)
        # DNS rebinding needs a name, so an exposed server may be called by its address.
        if not (is_loopback(name) or name in self._allowed_hosts or (self._exposed and _address(name))):
            return _FOREIGN_HOST
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return _FOREIGN_ORIGIN
        return await self._authorize(scope, headers.get("authorization", ""), is_loopback(name) and not self._exposed)

    async def _authorize(self, scope: Scope, authorization: str, local: bool) -> Refusal | None:
        is_probe = scope["path"] == "/health"
        decide = partial(self._authenticate, authorization, local=local, counted=not is_probe)
        try:
            # One read of a local file takes less time than handing it to a thread.
            decision = await anyio.to_thread.run_sync(decide) if self._ctx.store.backend.shared else decide()
        except StoreError as error:
            # The client can still connect; each call then fails with the cause, as a tool error.
            scope[ACCESS] = error if local else StoreError("The store cannot be used. Run `agent-memory doctor` there.")
            return None
        if isinstance(decision, Refusal):
            scope[ACCESS] = None
            return None if is_probe else decision
        scope[ACCESS] = decision
        return None

    def _authenticate(self, authorization: str, *, local: bool, counted: bool) -> Access | Refusal:
        """Only a local caller of a store that has no tokens needs none."""
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            return OWNER if local and not tokens_in_use(self._ctx) else _NO_TOKEN
        token = authenticate(self._ctx, secret.strip())
        if token is None:
            return _BAD_TOKEN
        if counted and (wait := self._limiter.seconds_to_wait(token)):
            message = f"This token may make {token.calls_per_minute} calls a minute. Try again in {wait} s."
            return Refusal(429, message, {"Retry-After": str(wait)})
        return token.access


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def caller_of(request: Request, ctx: Context) -> Caller:
    return Caller(ctx, request.scope[ACCESS], request.query_params.get("project") or None)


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
