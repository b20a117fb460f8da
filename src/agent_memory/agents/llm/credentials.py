"""The providers' API keys, and Google Cloud credentials for Vertex AI."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from agent_memory.agents.llm import errors
from agent_memory.config import Settings
from agent_memory.records import Provider

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TOKEN_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Vertex:
    credentials: Any
    project: str
    location: str


def gemini_key(settings: Settings) -> str:
    if settings.google_api_key is None:
        raise errors.bad_key("gemini", "needs a key, and none is set")
    return _sendable(settings.google_api_key, "gemini")


def lmstudio_key(settings: Settings) -> str:
    return _sendable(settings.lmstudio_api_key, "lmstudio")


def _sendable(secret: SecretStr, provider: Provider) -> str:
    key = secret.get_secret_value()
    if not (key.isascii() and key.isprintable()):
        raise errors.bad_key(provider, "cannot be sent a key with an invisible or accented character in it")
    return key


def vertex_credentials(settings: Settings) -> Vertex:
    """Credentials with a fresh token. This blocks while it fetches one."""
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.auth.transport.requests import Request

    try:
        path = settings.google_credentials
        credentials, project = _load(path, path and path.stat().st_mtime_ns)
        if not credentials.valid:
            credentials.refresh(partial(Request(), timeout=_TOKEN_SECONDS))
    except TransportError:
        raise errors.not_running("gemini", "Google's token service") from None
    except (GoogleAuthError, OSError, ValueError):
        raise errors.bad_key("gemini", "has no usable credentials (GOOGLE_APPLICATION_CREDENTIALS)") from None
    if not (project := settings.google_project or project):
        raise errors.bad_key("gemini", "needs GOOGLE_CLOUD_PROJECT on Vertex AI")
    return Vertex(credentials, project, settings.google_location or "global")


@lru_cache(maxsize=4)
def _load(path: Path | None, _changed_at: int | None) -> tuple[Any, str | None]:
    import google.auth

    # The path may come from a .env file, which google-auth's own search would not see.
    load: Any = partial(google.auth.load_credentials_from_file, str(path)) if path else google.auth.default
    credentials, project = load(scopes=_SCOPES)
    return credentials, project
