"""What a provider says about a model: its size, whether it calls tools, and where it runs. No model is loaded."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx

from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.llm.http import CONNECT_SECONDS, ProviderClient, address, api_key, is_this_machine
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

# LM Studio and Ollama load a model with 4,096 tokens unless told otherwise. Gemini's figure only bounds the bill.
_CONTEXT_TOKENS: dict[Provider, int] = {"lmstudio": 4096, "ollama": 4096, "gemini": 32_768}
# A 1.7B model was so far off in `benchmarks.real_model` that one of twice its size is not trusted either.
_SMALL_BILLIONS = 4
_WAIT_SECONDS = CONNECT_SECONDS + 2
_SIZE = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])", re.I)
_CLOUD_NAME = re.compile(r":(.*-)?cloud$", re.I)
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, httpx.InvalidURL)


@dataclass(frozen=True, slots=True)
class Profile:
    context: int = 4096
    # It is spared the tasks at which small models did more harm than good.
    small: bool = False
    # Also where the provider does not say, since a refusal costs only one request.
    calls_tools: bool = True
    takes_schema: bool = True
    # Not known to run on this machine.
    hosted: bool = False
    # It ignores `think: false`, and can only be asked to think little.
    always_thinks: bool = False
    # Whether loading it now could unload another model. None where the server does not say what is loaded.
    evicts: bool | None = None


def assumed(settings: Settings, choice: ModelChoice) -> Profile:
    """From the settings and the model's name alone."""
    elsewhere = choice.provider == "gemini" or not is_this_machine(address(settings, choice.provider))
    return Profile(
        context=settings.model_context or _CONTEXT_TOKENS[choice.provider],
        small=choice.provider != "gemini" and _is_small(choice.model),
        hosted=elsewhere or (choice.provider == "ollama" and bool(_CLOUD_NAME.search(choice.model))),
        always_thinks="gpt-oss" in choice.model.lower(),
    )


async def fetch_profile(settings: Settings, choice: ModelChoice) -> Profile:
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


async def _ollama(client: ProviderClient, settings: Settings, model: str, known: Profile) -> Profile:
    shown = (await client.post(f"{address(settings, 'ollama')}/api/show", json={"model": model})).json()
    details = shown.get("details") or {}
    return replace(
        known,
        small=_is_small(details.get("parameter_size") or model),
        calls_tools="tools" in shown.get("capabilities", ["tools"]),
        hosted=known.hosted or bool(shown.get("remote_host")),
        always_thinks=known.always_thinks or details.get("family") in ("gptoss", "gpt-oss"),
    )


async def _openai_compatible(client: ProviderClient, settings: Settings, model: str, known: Profile) -> Profile:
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


def _lm_studio(listing: Mapping[str, Any], model: str, known: Profile) -> Profile:
    models = [one for one in listing["models"] if one["type"] == "llm"]
    names = ([one["key"], *one.get("variants", ()), *(on["id"] for on in one["loaded_instances"])] for one in models)
    ours: Mapping[str, Any] = next((one for one, own in zip(models, names, strict=True) if model in own), {})
    return replace(
        known,
        small=_is_small(ours.get("params_string") or model),
        calls_tools=bool((ours.get("capabilities") or {}).get("trained_for_tool_use", True)),
        evicts=not ours.get("loaded_instances") and any(one["loaded_instances"] for one in models),
    )


def _lm_studio_v0(listing: Mapping[str, Any], model: str, known: Profile) -> Profile:
    loaded = {one["id"] for one in listing["data"] if one["state"] == "loaded" and one["type"] != "embeddings"}
    return replace(known, evicts=bool(loaded) and model not in loaded)


def _llama_server_size(listing: Mapping[str, Any], model: str, known: Profile) -> Profile:
    """A server with one model answers to any name."""
    [ours] = [one for one in listing["data"] if one["id"] == model] or listing["data"]
    return replace(known, small=ours["meta"]["n_params"] / 1e9 < _SMALL_BILLIONS)


def _llama_server_tools(properties: Mapping[str, Any], _: str, known: Profile) -> Profile:
    return replace(known, calls_tools=bool(properties["chat_template_caps"]["supports_tools"]))


def _is_small(name: str) -> bool:
    """By a size such as 1.7B or 135M in it. Of several, the first: a later one may be a context length."""
    size = _SIZE.search(name)
    return size is not None and float(size[1]) / (1000 if size[2] in "mM" else 1) < _SMALL_BILLIONS
