"""Where a provider is, and whether that is on this machine or its network."""

import ipaddress
import socket
from urllib.parse import urlsplit

from agent_memory.config import Settings
from agent_memory.records import Provider

_GEMINI_ADDRESS = "https://generativelanguage.googleapis.com"
_OWN_NAMES = ("localhost", "host.docker.internal", "host.containers.internal")


def address(settings: Settings, provider: Provider) -> str:
    """The root of the provider's API, also where the setting is the bare server or the other API's root."""
    if provider == "lmstudio":
        base = settings.lmstudio_api_base
        return base if base.count("/") > 2 else f"{base}/v1"
    if provider == "ollama":
        return settings.ollama_api_base.removesuffix("/v1").removesuffix("/api")
    if settings.gemini_api_base:
        return settings.gemini_api_base.rstrip("/")
    if not settings.use_vertex:
        return _GEMINI_ADDRESS
    location = settings.google_location or "global"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"


def is_this_machine(url: str) -> bool:
    """By the address alone. In a container, this includes the host that it runs on."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host in (*_OWN_NAMES, socket.gethostname().lower()) or host.endswith(".localhost")
    return ip.is_loopback or ip.is_unspecified


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))
