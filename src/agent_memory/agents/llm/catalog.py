"""Asking a provider which models it offers, and what each is like. This neither loads ADK nor runs a model."""

import asyncio
import re
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.addresses import address
from agent_memory.agents.llm.errors import PROVIDER_NAMES, Cause, ModelError
from agent_memory.agents.llm.headless import CLIS
from agent_memory.agents.llm.http import CONNECT_SECONDS, ProviderClient, api_key, vertex_credentials
from agent_memory.agents.llm.profile import MAX_CONTEXT, SMALL_BILLIONS, ModelProfile, assumed, is_small
from agent_memory.agents.prompt import MIN_CONTEXT, T
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

_WAIT_SECONDS = CONNECT_SECONDS + 2
_CLI_SECONDS = 30
_MAX_PAGES = 10
_NUM_CTX = re.compile(r"^num_ctx\s+(\d+)", re.M)
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, httpx.InvalidURL)


def list_models(settings: Settings, provider: Provider) -> list[str]:
    """The provider's chat models, by name."""
    if provider == "none":
        return []
    return _run(_ask_cli(provider, CLIS[provider].models()) if provider in CLIS else fetch_models(settings, provider))


def check_choice(settings: Settings, choice: ModelChoice) -> None:
    """Raise the error that a call with this choice would get."""
    if choice.provider == "none":
        return
    if choice.is_client:
        # Only a call, which would spend the plan, could show that it has the model.
        if not _run(_ask_cli(choice.provider, CLIS[choice.provider].is_signed_in())):
            raise errors.signed_out(choice.provider)
        return
    _run(_check_offered(settings, choice))


async def require_running(settings: Settings, choice: ModelChoice, suspected: Cause | None = None) -> None:
    """Raise if the provider is not running, or its list of models bears out the suspected failure."""
    if choice.is_client:
        if not CLIS[choice.provider].program():
            raise errors.not_installed(choice.provider)
        return
    if choice.provider == "gemini" and not settings.use_vertex:
        api_key(settings, "gemini")
    # A server that the user chose may serve models that it does not list. On the default port, anything may answer.
    certain = ("not_running", suspected, "wrong_address" if choice.origin == "default" else None)
    try:
        await _check_offered(settings, choice)
    except ModelError as error:
        if error.cause in certain:
            raise


async def _check_offered(settings: Settings, choice: ModelChoice) -> None:
    offered = {_normalize(name) for name in await fetch_models(settings, choice.provider)}
    # Vertex AI also serves aliases and tuned endpoints that it does not list.
    unlisted = choice.provider == "gemini" and settings.use_vertex
    if _normalize(choice.model) not in offered and not unlisted:
        raise errors.model_not_found(choice)


def _run(work: Coroutine[Any, Any, T]) -> T:
    """On a thread of its own, since the caller's may be running an event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()


async def _ask_cli(provider: Provider, question: Coroutine[Any, Any, T]) -> T:
    try:
        return await asyncio.wait_for(question, _CLI_SECONDS)
    except TimeoutError:
        raise ModelError("timeout", f"`{provider}` hangs: it did not answer within {_CLI_SECONDS} s.") from None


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
    except _UNREADABLE:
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


async def fetch_profile(settings: Settings, choice: ModelChoice) -> ModelProfile:
    """Raises only if the provider is not running."""
    profile = assumed(settings, choice)
    if choice.provider in ("lmstudio", "ollama"):
        ask = _ollama_profile if choice.provider == "ollama" else _openai_profile
        try:
            async with asyncio.timeout(_WAIT_SECONDS), ProviderClient(settings, choice) as client:
                profile = await ask(client, settings, choice.model, profile)
        except (ModelError, TimeoutError, *_UNREADABLE) as error:
            cause = error.cause if isinstance(error, ModelError) else None
            if cause == "not_running":
                raise
            # Ollama can pass any name on to its cloud, so a model that it will not describe may be there.
            if choice.provider == "ollama" and cause != "model_not_found":
                profile = replace(profile, hosted=True)
    return profile if settings.model_size == "auto" else replace(profile, small=settings.model_size == "small")


async def _ollama_profile(client: ProviderClient, settings: Settings, model: str, known: ModelProfile) -> ModelProfile:
    shown = (await client.post(f"{address(settings, 'ollama')}/api/show", json={"model": model})).json()
    details = shown.get("details") or {}
    context = settings.model_context or await _ollama_context(client, settings, model, shown)
    return replace(
        known,
        context=context or known.context,
        small=is_small(details.get("parameter_size") or model),
        calls_tools="tools" in shown.get("capabilities", ["tools"]),
        hosted=known.hosted or bool(shown.get("remote_host")),
        always_thinks=known.always_thinks or details.get("family") in ("gptoss", "gpt-oss"),
    )


async def _ollama_context(
    client: ProviderClient, settings: Settings, model: str, shown: Mapping[str, Any]
) -> int | None:
    """Its default depends on the VRAM and the server's settings, and shows only once the model is loaded."""
    lengths = [int(found) for found in _NUM_CTX.findall(shown.get("parameters") or "")]
    with suppress(ModelError, *_UNREADABLE):
        loaded = (await client.get(f"{address(settings, 'ollama')}/api/ps")).json()["models"]
        lengths += [int(one["context_length"]) for one in loaded if _normalize(one["name"]) == _normalize(model)]
    # Another program may have loaded it with more than our call will get.
    return max(min(*lengths, MAX_CONTEXT), MIN_CONTEXT) if lengths else None


async def _openai_profile(client: ProviderClient, settings: Settings, model: str, known: ModelProfile) -> ModelProfile:
    """OpenAI's API says none of this, so each server's own is tried."""
    root = address(settings, "lmstudio").removesuffix("/v1")
    client.headers["Authorization"] = f"Bearer {api_key(settings, 'lmstudio')}"
    readers = {
        "/api/v1/models": _lm_studio,
        "/api/v0/models": _lm_studio_v0,
        "/v1/models": _llama_server_size,
        "/props": _llama_server_tools,
    }
    for path, read in readers.items():
        try:
            with suppress(*_UNREADABLE):
                known = read((await client.get(root + path)).json(), model, known)
        except ModelError as error:
            if error.cause == "not_running":
                raise
        if known.evicts is not None:
            break
    return known


def _lm_studio(listing: Mapping[str, Any], model: str, known: ModelProfile) -> ModelProfile:
    models = [one for one in listing["models"] if one["type"] == "llm"]
    names = ([one["key"], *one.get("variants", ()), *(on["id"] for on in one["loaded_instances"])] for one in models)
    ours: Mapping[str, Any] = next((one for one, own in zip(models, names, strict=True) if model in own), {})
    return replace(
        known,
        small=is_small(ours.get("params_string") or model),
        calls_tools=bool((ours.get("capabilities") or {}).get("trained_for_tool_use", True)),
        evicts=not ours.get("loaded_instances") and any(one["loaded_instances"] for one in models),
    )


def _lm_studio_v0(listing: Mapping[str, Any], model: str, known: ModelProfile) -> ModelProfile:
    loaded = {one["id"] for one in listing["data"] if one["state"] == "loaded" and one["type"] != "embeddings"}
    return replace(known, evicts=bool(loaded) and model not in loaded)


def _llama_server_size(listing: Mapping[str, Any], model: str, known: ModelProfile) -> ModelProfile:
    """A server with one model answers to any name."""
    [ours] = [one for one in listing["data"] if one["id"] == model] or listing["data"]
    return replace(known, small=ours["meta"]["n_params"] / 1e9 < SMALL_BILLIONS)


def _llama_server_tools(properties: Mapping[str, Any], _: str, known: ModelProfile) -> ModelProfile:
    return replace(known, calls_tools=bool(properties["chat_template_caps"]["supports_tools"]))
