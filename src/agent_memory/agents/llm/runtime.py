"""One prompt through one ADK agent, on any provider. Only `dispatch.start_loading` may be the first to import this."""

import asyncio
import contextlib
import json
import logging
import os
from contextvars import ContextVar
from functools import cache
from typing import Any

import httpx
from google.adk.agents import LlmAgent
from google.adk.events import Event
from google.adk.models import BaseLlm
from google.adk.models.google_llm import Gemini
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import Client, types

from agent_memory.agents import ingest
from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import PROVIDER_NAMES, ModelError
from agent_memory.agents.llm.http import ProviderClient, address, api_key, tls_context, vertex_credentials
from agent_memory.agents.prompt import Agent, Prompt
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

_GEMINI_REPLY_TOKENS = 8192
_LITELLM_ENVIRONMENT = {
    # Or its import downloads a price list.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    # Or its import reads any .env above the working directory.
    "LITELLM_MODE": "PRODUCTION",
}
_Model = tuple[BaseLlm, types.GenerateContentConfig]
_in_model_call = ContextVar("in_model_call", default=False)


class _HostLogHandler(logging.Handler):
    """Drops an SDK's records during our calls, since they quote prompts, and passes on a host program's own."""

    def emit(self, record: logging.LogRecord) -> None:
        if not _in_model_call.get():
            logging.root.callHandlers(record)


class _StubClient(ProviderClient):
    """Sends nothing, and replies in the format of all three APIs at once."""

    async def send(self, request: httpx.Request, **_: object) -> httpx.Response:
        message = {"message": {"role": "assistant", "content": "{}"}}
        candidate = {"content": {"parts": [{"text": "{}"}]}}
        return httpx.Response(200, json=message | {"choices": [message], "candidates": [candidate]}, request=request)


def warm_up(provider: Provider) -> None:
    """Make a dummy call. The first call imports for seconds more, which would block the event loop."""
    for logger in map(logging.getLogger, ("google_adk", "google_genai", "openai")):
        if logger.propagate:
            logger.addHandler(_HostLogHandler())
            logger.propagate = False
    if provider != "gemini":
        _import_litellm()
    settings = Settings.model_validate({"MEMORY_DB": "", "MEMORY_CONFIG": "", "GOOGLE_API_KEY": "warm-up"})
    choice = ModelChoice(provider, "warm-up")
    with contextlib.suppress(ModelError):
        asyncio.run(run_agent(settings, choice, ingest.build_prompt("warm-up", 4096), _StubClient))


def build_agent(agent: Agent, model: BaseLlm, **options: Any) -> LlmAgent:
    """An agent without tools: all that it can do is reply."""
    return LlmAgent(name=agent.name, model=model, instruction=agent.instruction, **options)


async def run_agent(
    settings: Settings, choice: ModelChoice, prompt: Prompt[Any], client_type: type[ProviderClient] = ProviderClient
) -> str:
    connect = _gemini_model if choice.provider == "gemini" else _local_model
    async with client_type(settings, choice) as client:
        token = _in_model_call.set(True)
        try:
            model, config = await connect(settings, choice, client, prompt)
            event = await _first_event(build_agent(prompt.agent, model, generate_content_config=config), prompt)
        except ModelError:
            raise
        except Exception as error:
            message = f"{PROVIDER_NAMES[choice.provider]}'s response could not be read ({type(error).__name__})."
            raise client.failure or ModelError("nonsense", f"{message} See its log.") from None
        finally:
            _in_model_call.reset(token)
    if client.failure:
        raise client.failure
    return _reply_text(event)


async def _first_event(agent: LlmAgent, prompt: Prompt[Any]) -> Event | None:
    """Only the first: after a made-up tool call, ADK would ask the model again."""
    parts = [types.Part(text=prompt.message)]
    if prompt.media:
        parts.insert(0, types.Part.from_bytes(data=prompt.media[0], mime_type=prompt.media[1]))
    # A new service for each call, since a service keeps every session until it is deleted.
    sessions = InMemorySessionService()
    runner = Runner(app_name="agent_memory", agent=agent, session_service=sessions, auto_create_session=True)
    events = runner.run_async(user_id="memory", session_id="call", new_message=types.Content(role="user", parts=parts))
    try:
        return await anext(events, None)
    finally:
        await events.aclose()


def _reply_text(event: Event | None) -> str:
    if event and event.finish_reason == types.FinishReason.MAX_TOKENS:
        raise errors.invalid_reply("it was cut off at the token limit")
    parts = (event and event.content and event.content.parts) or []
    text = "".join(part.text for part in parts if part.text and not part.thought)
    # Some reasoning models leave the content empty and put the JSON in their thoughts.
    thought = "".join(part.text for part in parts if part.text and part.thought).strip()
    called = [json.dumps(part.function_call.args) for part in parts if part.function_call]
    if called or text.strip():
        return called[0] if called else text
    if thought.endswith(("}", "```")):
        return thought
    blocked = event and event.error_code not in (None, "", "STOP", "UNKNOWN_ERROR", "MODEL_RETURNED_NO_CONTENT")
    raise errors.invalid_reply("the provider withheld it" if blocked else "it was empty")


@cache
def _import_litellm() -> Any:
    os.environ.update(_LITELLM_ENVIRONMENT)
    import litellm

    vars(litellm).update(telemetry=False, suppress_debug_info=True, turn_off_message_logging=True)
    # ADK points these at stdout, which carries the protocol under `serve --stdio`, and they quote prompts.
    for logger in map(logging.getLogger, ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router")):
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    return litellm


async def _local_model(settings: Settings, choice: ModelChoice, client: ProviderClient, prompt: Prompt[Any]) -> _Model:
    litellm = _import_litellm()
    from google.adk.models.lite_llm import LiteLlm
    from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
    from openai import AsyncOpenAI

    base = address(settings, choice.provider)
    # ADK's own limit goes out as `max_completion_tokens`, which LM Studio does not document.
    options: dict[str, Any] = {"api_base": base, "max_tokens": prompt.max_tokens, "num_retries": 0, "max_retries": 0}
    if prompt.schema:
        # LM Studio refuses `json_object`. LiteLLM turns this into Ollama's `format`.
        constraint = {"name": "reply", "strict": True, "schema": prompt.schema}
        options["response_format"] = {"type": "json_schema", "json_schema": constraint}
    if choice.provider == "ollama":
        route = "ollama_chat"
        options |= {"client": AsyncHTTPHandler(client=client), "think": False}
        # Only when asked for: Ollama reloads a model whenever the context length changes.
        if settings.model_context:
            options["num_ctx"] = settings.model_context
    else:
        route, key = "lm_studio", api_key(settings, "lmstudio")
        http_client: Any = client
        options |= {"api_key": key, "client": AsyncOpenAI(base_url=base, api_key=key, http_client=http_client)}
    name = f"{route}/{choice.model}"
    # LiteLLM looks an unknown Ollama model up with a blocking request of its own, at the default address.
    free = {"litellm_provider": route, "mode": "chat", "input_cost_per_token": 0, "output_cost_per_token": 0}
    litellm.model_cost.setdefault(name, free)
    return LiteLlm(model=name, **options), types.GenerateContentConfig(temperature=prompt.temperature)


async def _gemini_model(settings: Settings, choice: ModelChoice, client: ProviderClient, prompt: Prompt[Any]) -> _Model:
    # Gemini's thinking counts as output, and its newer models loop below their default temperature.
    config = types.GenerateContentConfig(max_output_tokens=max(prompt.max_tokens, _GEMINI_REPLY_TOKENS))
    if prompt.schema:
        config.response_mime_type = "application/json"
        config.response_json_schema = _without_lengths(prompt.schema)
    options = types.HttpOptions(
        base_url=settings.gemini_api_base,
        httpx_async_client=client,
        # For clients that the SDK builds and we never use, each of which would read the certificates again.
        client_args={"verify": tls_context()},
        async_client_args={"verify": tls_context(), "ssl": tls_context()},
        retry_options=types.HttpRetryOptions(attempts=1),
    )
    if settings.use_vertex:
        credentials, project = await asyncio.to_thread(vertex_credentials, settings)
        location = settings.google_location or "global"
        sdk = Client(vertexai=True, credentials=credentials, project=project, location=location, http_options=options)
    else:
        sdk = Client(vertexai=False, api_key=api_key(settings, "gemini"), http_options=options)
    return Gemini(model=choice.model, client=sdk), config


def _without_lengths(schema: Any) -> Any:
    """String lengths are not in the part of JSON Schema that Gemini supports."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(value) for key, value in schema.items() if key not in ("minLength", "maxLength")}
