"""HTTP to a provider: its credentials, and a client that classifies failures and caps reply sizes."""

import re
import ssl
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import httpx

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.addresses import address, is_local
from agent_memory.agents.llm.errors import PROVIDER_NAMES, ModelError
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

# The longest real reply, a transcript of 16,000 tokens with every character escaped, is about a tenth of this.
_MAX_REPLY_BYTES = 1024 * 1024
# Windows takes 2 s to report a refused connection; a host that is switched off never does.
CONNECT_SECONDS = 4.0
_TOKEN_SECONDS = 10
_ERROR_CHARS = 4000
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d{1,6}(?:\.\d+)?)s"')


def api_key(settings: Settings, provider: Provider) -> str:
    secret = settings.google_api_key if provider == "gemini" else settings.lmstudio_api_key
    if secret is None:
        raise ModelError(
            "bad_key", "Gemini has no key yet. Set GOOGLE_API_KEY, and restart the server and the dashboard."
        )
    key = secret.get_secret_value()
    if not (key.isascii() and key.isprintable()):
        raise errors.bad_key(provider, "cannot be sent a key with an invisible or accented character in it")
    return key


def vertex_credentials(settings: Settings) -> tuple[Any, str]:
    """Google Cloud credentials with a fresh token, and their project. Blocks while it fetches the token."""
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.auth.transport.requests import Request

    try:
        path = settings.google_credentials
        credentials, project = _load_credentials(path, path and path.stat().st_mtime_ns)
        if not credentials.valid:
            credentials.refresh(partial(Request(), timeout=_TOKEN_SECONDS))
    except TransportError:
        raise errors.not_running("gemini", "Google's token service") from None
    except (GoogleAuthError, OSError, ValueError):
        raise errors.bad_key("gemini", "has no usable credentials (GOOGLE_APPLICATION_CREDENTIALS)") from None
    if not (project := settings.google_project or project):
        raise errors.bad_key("gemini", "needs GOOGLE_CLOUD_PROJECT on Vertex AI")
    return credentials, project


@lru_cache(maxsize=4)
def _load_credentials(path: Path | None, _modified_at: int | None) -> tuple[Any, str | None]:
    import google.auth

    # The path may come from a .env file, which google-auth's own search would not see.
    load: Any = partial(google.auth.load_credentials_from_file, str(path)) if path else google.auth.default
    credentials, project = load(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    return credentials, project


class ProviderClient(httpx.AsyncClient):
    """A client for one call, which raises ModelError unless the reply is JSON."""

    def __init__(self, settings: Settings, choice: ModelChoice) -> None:
        # A proxy from the environment must not get prompts that were meant for this machine.
        super().__init__(verify=tls_context(), trust_env=not is_local(address(settings, choice.provider)), timeout=None)
        self._choice = choice

    async def send(self, request: httpx.Request, **_: object) -> httpx.Response:
        provider = self._choice.provider
        # Uncompressed, so that the cap counts what is held in memory.
        request.headers["Accept-Encoding"] = "identity"
        request.extensions["timeout"] = httpx.Timeout(None, connect=CONNECT_SECONDS).as_dict()
        try:
            response = await super().send(request, stream=True, follow_redirects=False)
            try:
                body = await self._read(response)
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.UnsupportedProtocol):
            raise errors.not_running(provider, request.url.netloc.decode()) from None
        except httpx.HTTPError:
            message = f"{PROVIDER_NAMES[provider]} closed the connection before it had answered. See its log."
            raise ModelError("reset", message) from None
        start = body[:_ERROR_CHARS].decode(errors="replace")
        if not response.is_success:
            raise errors.from_status(self._choice, response.status_code, start, _retry_after(response, start))
        # LM Studio answers an unknown path with 200 and an error.
        if not start.lstrip().startswith(("{", "[")) or re.match(r'\s*{\s*"error":\s*"Unexpected endpoint', start):
            raise errors.wrong_address(provider)
        return httpx.Response(200, headers={"Content-Type": "application/json"}, content=body, request=request)

    async def _read(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for piece in response.aiter_raw():
            body += piece
            if len(body) > _MAX_REPLY_BYTES:
                if not response.is_success:
                    break
                name = PROVIDER_NAMES[self._choice.provider]
                raise ModelError(
                    "oversized", f"{name} sent more than {_MAX_REPLY_BYTES >> 20} MB. Choose another model."
                )
        return bytes(body)


@cache
def tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _retry_after(response: httpx.Response, body: str) -> float | None:
    header = response.headers.get("Retry-After", "")
    if re.fullmatch(r"[0-9]{1,6}", header):
        return float(header)
    # Gemini gives it in the error's RetryInfo.
    return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None
