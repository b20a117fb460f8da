"""Which models a provider offers, and whether a choice would work. Neither loads ADK nor runs a model."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.addresses import address
from agent_memory.agents.llm.errors import PROVIDER_NAMES, ModelError
from agent_memory.agents.llm.http import CONNECT_SECONDS, ProviderClient, api_key, vertex_credentials
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

_WAIT_SECONDS = CONNECT_SECONDS + 2
_MAX_PAGES = 10


def list_models(settings: Settings, provider: Provider) -> list[str]:
    """The provider's chat models, by name."""
    if provider == "none":
        return []
    # On a thread of its own, since the caller's may be running an event loop.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: asyncio.run(fetch_models(settings, provider))).result()


def check_choice(settings: Settings, choice: ModelChoice) -> None:
    """Raise the error that a call with this choice would get."""
    if choice.provider == "none":
        return
    offered = {_normalize(name) for name in list_models(settings, choice.provider)}
    # Vertex AI also serves aliases and tuned endpoints that it does not list.
    unlisted = choice.provider == "gemini" and settings.use_vertex
    if _normalize(choice.model) not in offered and not unlisted:
        raise errors.model_not_found(choice)


async def fetch_models(settings: Settings, provider: Provider) -> list[str]:
    try:
        async with asyncio.timeout(_WAIT_SECONDS), ProviderClient(settings, ModelChoice(provider, "")) as client:
            names = await _LISTERS[provider](client, settings)
            return sorted({name for name in names if "embed" not in name.lower()})
    except TimeoutError:
        message = f"{PROVIDER_NAMES[provider]} did not list its models within {_WAIT_SECONDS:g} s. Restart it."
        raise ModelError("timeout", message) from None
    except ModelError as error:
        if error.cause == "model_not_found":
            raise errors.wrong_address(provider) from None
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, httpx.InvalidURL):
        raise errors.wrong_address(provider) from None


def _normalize(name: str) -> str:
    return name.lower().removeprefix("models/").removesuffix(":latest")


async def _openai(client: ProviderClient, settings: Settings) -> list[str]:
    headers = {"Authorization": f"Bearer {api_key(settings, 'lmstudio')}"}
    listing = (await client.get(f"{address(settings, 'lmstudio')}/models", headers=headers)).json()
    return [model["id"] for model in listing["data"] or ()]


async def _ollama(client: ProviderClient, settings: Settings) -> list[str]:
    listing = (await client.get(f"{address(settings, 'ollama')}/api/tags")).json()
    return [model["name"] for model in listing["models"] or ()]


async def _gemini(client: ProviderClient, settings: Settings) -> list[str]:
    if settings.use_vertex:
        return await _vertex(client, settings)
    url = f"{address(settings, 'gemini')}/v1beta/models"
    models = await _pages(client, url, {"x-goog-api-key": api_key(settings, "gemini")}, "models")
    chat = [model for model in models if "generateContent" in model.get("supportedGenerationMethods", ())]
    return [model["name"].removeprefix("models/") for model in chat]


async def _vertex(client: ProviderClient, settings: Settings) -> list[str]:
    credentials, project = await asyncio.to_thread(vertex_credentials, settings)
    base = address(settings, "gemini")
    headers = {"Authorization": f"Bearer {credentials.token}", "x-goog-user-project": project}
    models = await _pages(client, f"{base}/v1beta1/publishers/google/models", headers, "publisherModels")
    return [name for model in models if (name := model["name"].rpartition("/")[2]).startswith("gemini")]


async def _pages(client: ProviderClient, url: str, headers: dict[str, str], field: str) -> list[dict[str, Any]]:
    models: list[dict[str, Any]] = []
    query = {"pageSize": "100"}
    for _ in range(_MAX_PAGES):
        page = (await client.get(url, headers=headers, params=query)).json()
        models += page.get(field, ())
        if not page.get("nextPageToken"):
            break
        query["pageToken"] = page["nextPageToken"]
    return models


_LISTERS = {"lmstudio": _openai, "ollama": _ollama, "gemini": _gemini}
