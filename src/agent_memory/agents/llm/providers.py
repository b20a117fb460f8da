"""ADK's model object for each provider, sending through our own HTTP client."""

import asyncio
import os
from functools import cache
from typing import Any

from google.adk.models import BaseLlm
from google.adk.models.google_llm import Gemini
from google.genai import Client, types

from agent_memory.agents.llm.credentials import gemini_key, lmstudio_key, vertex_credentials
from agent_memory.agents.llm.http import Wire, address, tls_context
from agent_memory.agents.llm.quiet import silence
from agent_memory.agents.prompts import Prompt
from agent_memory.config import Settings
from agent_memory.records import ModelChoice

_GEMINI_REPLY_TOKENS = 8192
_LITELLM_ENVIRONMENT = {
    # Or its import downloads a price list.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    # Or its import reads any .env above the working directory.
    "LITELLM_MODE": "PRODUCTION",
}


@cache
def import_litellm() -> Any:
    os.environ.update(_LITELLM_ENVIRONMENT)
    import litellm

    vars(litellm).update(telemetry=False, suppress_debug_info=True, turn_off_message_logging=True)
    # ADK points these at stdout, which carries the protocol under `serve --stdio`, and they quote prompts.
    for name in ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router"):
        silence(name)
    return litellm


async def open_model(
    settings: Settings, choice: ModelChoice, wire: Wire, prompt: Prompt
) -> tuple[BaseLlm, types.GenerateContentConfig]:
    if choice.provider != "gemini":
        return _local(settings, choice, wire, prompt), types.GenerateContentConfig(temperature=prompt.temperature)
    # Gemini's thinking counts as output, and its newer models loop below their default temperature.
    config = types.GenerateContentConfig(max_output_tokens=max(prompt.reply_tokens, _GEMINI_REPLY_TOKENS))
    if prompt.schema:
        config.response_mime_type = "application/json"
        config.response_json_schema = _without_lengths(prompt.schema)
    return await _gemini(settings, choice.model, wire), config


def _without_lengths(schema: Any) -> Any:
    """String lengths are not in the part of JSON Schema that Gemini supports."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(value) for key, value in schema.items() if key not in ("minLength", "maxLength")}


def _local(settings: Settings, choice: ModelChoice, wire: Wire, prompt: Prompt) -> BaseLlm:
    litellm = import_litellm()
    from google.adk.models.lite_llm import LiteLlm
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
    from openai import AsyncOpenAI

    base = address(settings, choice.provider)
    # ADK's own limit goes out as `max_completion_tokens`, which LM Studio does not document.
    options: dict[str, Any] = {"api_base": base, "max_tokens": prompt.reply_tokens, "num_retries": 0, "max_retries": 0}
    if prompt.schema:
        # LM Studio refuses `json_object`. LiteLLM turns this into Ollama's `format`.
        constraint = {"name": "reply", "strict": True, "schema": prompt.schema}
        options["response_format"] = {"type": "json_schema", "json_schema": constraint}
    if choice.provider == "ollama":
        route = "ollama_chat"
        options |= {"client": AsyncHTTPHandler(client=wire), "think": False}
        # Only when asked for: Ollama loads a model anew for each other context length.
        if settings.model_context:
            options["num_ctx"] = settings.model_context
    else:
        route, key = "lm_studio", lmstudio_key(settings)
        http_client: Any = wire
        options |= {"api_key": key, "client": AsyncOpenAI(base_url=base, api_key=key, http_client=http_client)}
    name = f"{route}/{choice.model}"
    # LiteLLM looks an unknown Ollama model up with a blocking request of its own, at the default address.
    free = {"litellm_provider": route, "mode": "chat", "input_cost_per_token": 0, "output_cost_per_token": 0}
    litellm.model_cost.setdefault(name, free)
    return LiteLlm(model=name, **options)


async def _gemini(settings: Settings, model: str, wire: Wire) -> BaseLlm:
    options = types.HttpOptions(
        base_url=settings.gemini_api_base,
        httpx_async_client=wire,
        # For clients that the SDK builds and we never use, each of which would read the certificates again.
        client_args={"verify": tls_context()},
        async_client_args={"verify": tls_context(), "ssl": tls_context()},
        retry_options=types.HttpRetryOptions(attempts=1),
    )
    if settings.use_vertex:
        vertex = await asyncio.to_thread(vertex_credentials, settings)
        place: dict[str, Any] = {"project": vertex.project, "location": vertex.location}
        client = Client(vertexai=True, credentials=vertex.credentials, http_options=options, **place)
    else:
        client = Client(vertexai=False, api_key=gemini_key(settings), http_options=options)
    return Gemini(model=model, client=client)
