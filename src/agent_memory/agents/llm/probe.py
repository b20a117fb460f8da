"""Asking a provider for a model's profile. No model is loaded."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx

from agent_memory.agents.llm.addresses import address
from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.llm.http import CONNECT_SECONDS, ProviderClient, api_key
from agent_memory.agents.llm.profile import SMALL_BILLIONS, ModelProfile, assumed, is_small
from agent_memory.config import Settings
from agent_memory.records import ModelChoice

_WAIT_SECONDS = CONNECT_SECONDS + 2
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, httpx.InvalidURL)


async def fetch_profile(settings: Settings, choice: ModelChoice) -> ModelProfile:
    """Raises only if the provider is not running."""
    profile = assumed(settings, choice)
    if choice.provider != "gemini":
        ask = _ollama if choice.provider == "ollama" else _openai_compatible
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


async def _ollama(client: ProviderClient, settings: Settings, model: str, known: ModelProfile) -> ModelProfile:
    shown = (await client.post(f"{address(settings, 'ollama')}/api/show", json={"model": model})).json()
    details = shown.get("details") or {}
    return replace(
        known,
        small=is_small(details.get("parameter_size") or model),
        calls_tools="tools" in shown.get("capabilities", ["tools"]),
        hosted=known.hosted or bool(shown.get("remote_host")),
        always_thinks=known.always_thinks or details.get("family") in ("gptoss", "gpt-oss"),
    )


async def _openai_compatible(
    client: ProviderClient, settings: Settings, model: str, known: ModelProfile
) -> ModelProfile:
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
