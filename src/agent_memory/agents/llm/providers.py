"""One request through ADK's model class for a provider. The run carries it to the provider."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx
from google.adk.models import BaseLlm
from google.adk.models.google_llm import Gemini
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import Client, types

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.addresses import address
from agent_memory.agents.llm.errors import PROVIDER_NAMES, ModelError
from agent_memory.agents.llm.http import api_key, tls_context, vertex_credentials
from agent_memory.agents.run import AgentRun, Target

THROUGH_LITELLM = ("lmstudio", "ollama")
_GEMINI_REPLY_TOKENS = 8192
_LITELLM_ENVIRONMENT = {
    # Otherwise its import downloads a price list.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    # Otherwise its import reads any .env above the working directory.
    "LITELLM_MODE": "PRODUCTION",
}


class ClientLlm(BaseLlm):
    """The model behind the user's own Claude Code or Codex."""

    ask: Callable[[str, str], Awaitable[str]]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        instruction = str(llm_request.config.system_instruction)
        # In words, since Claude Code's own option for a schema gives the model a tool.
        if schema := llm_request.config.response_json_schema:
            instruction += f"\n\nReply with JSON alone, in this schema:\n{json.dumps(schema)}"
        message = "\n".join(part.text or "" for content in llm_request.contents for part in content.parts or ())
        reply = await self.ask(instruction, message)
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=reply)]))


class _RunClient(httpx.AsyncClient):
    """Each SDK wraps errors, retries and buffers in its own way, so all are given this client instead of their own."""

    def __init__(self, run: AgentRun) -> None:
        super().__init__(transport=httpx.AsyncBaseTransport(), trust_env=False)
        self._run = run
        # The original error, however an SDK then wraps it.
        self.failure: ModelError | None = None

    async def send(self, request: httpx.Request, **_: object) -> httpx.Response:
        try:
            body = await self._run.post(str(request.url), request.headers.raw, await request.aread())
        except ModelError as error:
            self.failure = error
            raise
        return httpx.Response(200, headers={"Content-Type": "application/json"}, content=body, request=request)


@dataclass(frozen=True, slots=True)
class ModelConnection:
    target: Target
    run: AgentRun
    seconds: float | None

    async def send(self, request: LlmRequest) -> LlmResponse:
        """The request's config has the reply's JSON schema, token limit and temperature. Raises ModelError."""
        provider = self.target.choice.provider
        others = self._gemini if provider == "gemini" else self._client_llm
        connect = self._lite_llm if provider in THROUGH_LITELLM else others
        request = request.model_copy(update={"config": request.config.model_copy()})
        async with _RunClient(self.run) as client:
            try:
                model = await connect(client, request.config)
                request.model = model.model
                async with asyncio.timeout(self.seconds):
                    [response] = [response async for response in model.generate_content_async(request)]
            except TimeoutError:
                raise errors.timed_out(provider, self.seconds or 0) from None
            except ModelError:
                raise
            except Exception as error:
                name = PROVIDER_NAMES[provider]
                message = f"{name}'s response could not be read ({type(error).__name__}). See its log."
                raise client.failure or ModelError("nonsense", message) from None
        if client.failure:
            raise client.failure
        return response

    async def _client_llm(self, *_: object) -> BaseLlm:
        return ClientLlm(ask=self.run.ask_client, model=self.target.choice.model)

    async def _lite_llm(self, client: _RunClient, config: types.GenerateContentConfig) -> BaseLlm:
        litellm = import_litellm()
        from google.adk.models.lite_llm import LiteLlm
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
        from openai import AsyncOpenAI

        settings, choice = self.target.settings, self.target.choice
        base = address(settings, choice.provider)
        options: dict[str, Any] = {"api_base": base, "num_retries": 0, "max_retries": 0}
        # ADK's own limit goes out as `max_completion_tokens`, which LM Studio does not document.
        options["max_tokens"], config.max_output_tokens = config.max_output_tokens, None
        if schema := config.response_json_schema:
            # LM Studio refuses `json_object`. LiteLLM turns this into Ollama's `format`.
            constraint = {"name": "reply", "strict": True, "schema": schema}
            options["response_format"] = {"type": "json_schema", "json_schema": constraint}
        if choice.provider == "ollama":
            route = "ollama_chat"
            options |= {
                "client": AsyncHTTPHandler(client=client),
                "think": "low" if self.target.profile.always_thinks else False,
                # Otherwise Ollama drops the start of a long prompt, instructions included, and says nothing.
                "extra_body": {"truncate": False, "shift": False},
            }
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
        return LiteLlm(model=name, **options)

    async def _gemini(self, client: _RunClient, config: types.GenerateContentConfig) -> BaseLlm:
        settings, choice = self.target.settings, self.target.choice
        # Gemini's thinking counts as output, and its newer models loop below their default temperature.
        config.max_output_tokens, config.temperature = max(config.max_output_tokens or 0, _GEMINI_REPLY_TOKENS), None
        config.response_json_schema = _without_lengths(config.response_json_schema)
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
            place = settings.google_location or "global"
            sdk = Client(vertexai=True, credentials=credentials, project=project, location=place, http_options=options)
        else:
            sdk = Client(vertexai=False, api_key=api_key(settings, "gemini"), http_options=options)
        return Gemini(model=choice.model, client=sdk)


@cache
def import_litellm() -> Any:
    os.environ.update(_LITELLM_ENVIRONMENT)
    import litellm

    vars(litellm).update(telemetry=False, suppress_debug_info=True, turn_off_message_logging=True)
    # ADK points these at stdout, and they quote prompts.
    for logger in map(logging.getLogger, ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router")):
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    return litellm


def _without_lengths(schema: Any) -> Any:
    """String lengths are not in the part of JSON Schema that Gemini supports."""
    if not isinstance(schema, dict):
        return schema
    return {key: _without_lengths(value) for key, value in schema.items() if key not in ("minLength", "maxLength")}
