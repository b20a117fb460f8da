"""Running operations on a team's server."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx
from pydantic import ValidationError

from agent_memory.errors import AccessError, AgentMemoryError, ConfigError, InvalidInputError
from agent_memory.hooks.transport import Deadline, address_of
from agent_memory.names import TOKEN_VARIABLE
from agent_memory.operations import Operation, ReplyT
from agent_memory.sockets import is_loopback, is_own_listener

# Capture goes on after its hook has answered.
_SLOW_SECONDS = 60


class UnreachableError(AgentMemoryError):
    """The server is down or busy."""


def run_remotely(
    url: str, token: str, deadline: Deadline, operation: Operation[Any, ReplyT], arguments: Mapping[str, Any]
) -> ReplyT:
    """Follows no redirect, which would carry the token to wherever it pointed."""
    address = address_of(url)
    if not (token + url).isprintable() or not token.isascii() or not address.startswith(("http://", "https://")):
        raise ConfigError(f"The URL must be http or https, and it and {TOKEN_VARIABLE} one line each.")
    try:
        parts = urlsplit(address)
        is_local = is_loopback(parts.hostname or "")
        if is_local and not token and not is_own_listener(parts.port or 80):
            raise UnreachableError(f"No server of yours answers at {address}. Start one: `agent-memory serve`.")
        response = _client(proxied=not is_local).post(
            f"{address.removesuffix('/mcp')}/operations/{operation.name}",
            json=arguments,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=_SLOW_SECONDS if operation.slow else deadline.time_left(),
        )
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise UnreachableError(
            f"{address} cannot be used: {str(error) or type(error).__name__}. Check the URL."
        ) from None
    if response.status_code != 200:
        raise _error(address, response)
    try:
        return operation.reply.model_validate_json(response.content)
    except ValidationError:
        raise UnreachableError(f"{address} is not an agent-memory server.") from None


@cache
def _client(*, proxied: bool) -> httpx.Client:
    """It keeps connections open, which saves a TLS handshake on each hook. A transport of its own has no proxy."""
    return httpx.Client(transport=None if proxied else httpx.HTTPTransport())


def _error(address: str, response: httpx.Response) -> AgentMemoryError:
    answered = f"{address} answered {response.status_code}."
    if response.status_code in (401, 403):
        return AccessError(f"{answered} Check {TOKEN_VARIABLE}.")
    try:
        cause = str(response.json()["error"]["message"])
    except (ValueError, LookupError, TypeError):
        cause = "Check the URL. If agent-memory was upgraded, upgrade and restart that server too."
    is_outage = response.status_code >= 500 or response.status_code == 429
    return (UnreachableError if is_outage else InvalidInputError)(f"{answered} {cause}")
