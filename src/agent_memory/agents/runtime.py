"""The agents as ADK runs them, with their callbacks and tools. Only `scheduling.start_loading` may import this first.

The server and `adk web` build the same `LlmAgent`. The state of one call is in an `AgentRun`, which callbacks look up.
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncGenerator, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
from google.adk.agents import Context, LlmAgent
from google.adk.models import BaseLlm, LlmCapabilities
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from agent_memory.agents import ingest
from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.llm.http import ProviderClient
from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.llm.providers import ModelConnection, import_litellm
from agent_memory.agents.lookups import TOOL_NAMES, Lookups, function_tools
from agent_memory.agents.output import Output
from agent_memory.agents.prompt import MIN_CONTEXT, Agent, AgentPrompt, PromptBuilder
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

# How servers answer a request with tools when they, or the model's chat template, have none.
_TOOL_REFUSALS = ("rejected", "schema_refused", "server_error")
_running: ContextVar["AgentRun"] = ContextVar("running")
_sending: ContextVar["AgentRun"] = ContextVar("sending")


@dataclass(slots=True)
class AgentRun:
    """One agent's work on one message: a single request, or with tools up to four."""

    connection: ModelConnection
    build: PromptBuilder
    prompt: AgentPrompt[Any] = field(init=False)
    # The model's last reply as it came, after repair, and after the check.
    reply: str = ""
    output: Output | None = None
    result: Any = None
    error: ModelError | None = None
    refused_tools: bool = False

    def __post_init__(self) -> None:
        self.prompt = self.build(self.connection.profile)

    @property
    def lookups(self) -> Lookups:
        if self.prompt.lookups is None:
            raise errors.invalid_reply("it called a tool that it was not given")
        return self.prompt.lookups

    def prepare(self, request: LlmRequest) -> None:
        """A request has either tools or a schema: under a schema's grammar, a local model cannot call a tool."""
        if self.prompt.lookups and not self.prompt.lookups.is_open:
            # All that was found goes into one message, as not every server takes tool results without tools.
            self.prompt = self.build(self.connection.profile)
        prompt, config = self.prompt, request.config
        parts = [types.Part(text=prompt.message)]
        if prompt.media:
            parts.insert(0, types.Part.from_bytes(data=prompt.media[0], mime_type=prompt.media[1]))
        request.contents = [types.Content(role="user", parts=parts), *(_tool_turns(request) if prompt.lookups else ())]
        config.system_instruction = f"You are the {prompt.agent.name}. {prompt.instruction or prompt.agent.instruction}"
        config.max_output_tokens, config.temperature = prompt.max_tokens, prompt.temperature
        schema = prompt.schema if self.connection.profile.takes_schema and not prompt.lookups else None
        config.response_schema, config.response_json_schema = None, schema
        config.response_mime_type = "application/json" if schema else None
        if not prompt.lookups:
            config.tools = None

    async def send(self, request: LlmRequest) -> LlmResponse:
        """A model that cannot use the tools is asked again, without them."""
        if lookups := self.prompt.lookups:
            try:
                response = await self.connection.send(request)
                if _calls_tools(response) or self.prompt.agent.output.is_in(_text_of(response)):
                    return response
                self.refused_tools = True
            except ModelError as error:
                if error.cause not in _TOOL_REFUSALS:
                    raise
                self.refused_tools = error.cause != "server_error"
            lookups.close()
            self.prepare(request)
        return await self.connection.send(request)

    def repair(self, response: LlmResponse) -> None:
        """Leave the bare JSON that ADK validates against the output schema."""
        if self.prompt.lookups and _calls_tools(response):
            return
        self.reply = _text_of(response)
        _require_whole(response, self.reply, self.prompt.max_tokens)
        self.output = self.prompt.agent.output.repair(self.reply)
        response.content = types.Content(role="model", parts=[types.Part(text=self.output.model_dump_json())])

    def check(self, _: LlmResponse) -> None:
        if self.output is not None:
            self.result = self.prompt.check(self.output)

    def fail(self, error: ModelError) -> LlmResponse:
        """A response without content, which ends the agent's turn."""
        self.error = error
        return LlmResponse(custom_metadata={"refused": error.cause})


class _ChosenModel(BaseLlm):
    """Stands for whichever provider and model are chosen when a request is sent."""

    @property
    def capabilities(self) -> LlmCapabilities:
        # `AgentRun.prepare` decides between the two for each request.
        return LlmCapabilities(output_schema_and_tools=True)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        run = _sending.get()
        try:
            response = await run.send(llm_request)
        except ModelError as error:
            response = run.fail(error)
        yield response


def build_agent(agent: Agent, run_of: Callable[[Context], AgentRun], **options: Any) -> LlmAgent:
    def prepare(callback_context: Context, llm_request: LlmRequest) -> None:
        _sending.set(run := run_of(callback_context))
        run.prepare(llm_request)

    async def after_model(
        step: Callable[[AgentRun, LlmResponse], None], run: AgentRun, reply: LlmResponse
    ) -> LlmResponse | None:
        try:
            # A long reply takes long to repair, and other calls share the event loop.
            if not run.error:
                await asyncio.to_thread(step, run, reply)
        except ModelError as error:
            return run.fail(error)
        return None

    async def repair(callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        return await after_model(AgentRun.repair, run_of(callback_context), llm_response)

    async def check(callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        return await after_model(AgentRun.check, run_of(callback_context), llm_response)

    def limit_lookups(tool: BaseTool, args: dict[str, Any], tool_context: Context) -> dict[str, str] | None:
        return None if run_of(tool_context).lookups.admit(tool.name, args) else {"result": "No more lookups."}

    return LlmAgent(
        name=agent.name,
        model=_ChosenModel(model="the chosen model"),
        instruction=agent.instruction,
        output_schema=agent.output,
        tools=[*function_tools(lambda context: run_of(context).lookups)] if agent.has_tools else [],
        before_model_callback=prepare,
        after_model_callback=[repair, check],
        before_tool_callback=limit_lookups,
        **options,
    )


@cache
def _shared(agent: Agent) -> LlmAgent:
    """Built once. ADK keeps each tool function that it has seen, which would keep each question's evidence."""
    return build_agent(agent, lambda _: _running.get())


async def run_agent(run: AgentRun) -> Any:
    """The checked result. Raises ModelError."""
    agent = _shared(run.prompt.agent)
    # A new service for each call, since a service keeps every session until it is deleted.
    runner = Runner(
        app_name="agent_memory", agent=agent, session_service=InMemorySessionService(), auto_create_session=True
    )
    message = types.Content(role="user", parts=[types.Part(text=run.prompt.message)])
    token = _running.set(run)
    try:
        async with contextlib.aclosing(
            runner.run_async(user_id="memory", session_id="call", new_message=message)
        ) as events:
            async for _ in events:
                pass
    except Exception as error:
        raise run.error or errors.invalid_reply(f"ADK could not follow it ({type(error).__name__})") from None
    finally:
        _running.reset(token)
    if run.result is None:
        raise run.error or errors.invalid_reply("it was empty")
    return run.result


def _parts(response: LlmResponse) -> list[types.Part]:
    return (response.content and response.content.parts) or []


def _calls_tools(response: LlmResponse) -> bool:
    called = {part.function_call.name for part in _parts(response) if part.function_call}
    return bool(called) and called <= TOOL_NAMES


def _tool_turns(request: LlmRequest) -> list[types.Content]:
    """What follows the last message that the user typed."""
    typed = [n for n, turn in enumerate(request.contents) if turn.role == "user" and _is_text(turn)]
    return request.contents[typed[-1] + 1 :] if typed else []


def _is_text(turn: types.Content) -> bool:
    return not any(part.function_response for part in turn.parts or ())


def _text_of(response: LlmResponse) -> str:
    """Some models put their JSON in a made-up tool call, and some reasoning models in their thoughts."""
    parts = _parts(response)
    called = [json.dumps(part.function_call.args) for part in parts if part.function_call]
    text = "".join(part.text for part in parts if part.text and not part.thought)
    thought = "".join(part.text for part in parts if part.text and part.thought).strip()
    return called[0] if called else text if text.strip() else thought if thought.endswith(("}", "```")) else ""


def _require_whole(response: LlmResponse, text: str, max_tokens: int) -> None:
    if response.finish_reason == types.FinishReason.MAX_TOKENS:
        used = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
        read, written = used.prompt_token_count or 0, used.candidates_token_count or 0
        if any(part.thought for part in _parts(response)) and written >= max_tokens:
            fix = "Switch its reasoning off, or raise MEMORY_MODEL_CONTEXT."
            raise ModelError("nonsense", f"The model's reply was unusable: it was cut off while reasoning. {fix}")
        # Short of its own limit, so it was the prompt that left no room.
        if 0 < written < max_tokens and read + written >= MIN_CONTEXT and not used.thoughts_token_count:
            raise errors.too_long("the model")
        raise errors.invalid_reply("it was cut off at the token limit")
    if not text:
        blocked = response.error_code not in (None, "", "STOP", "UNKNOWN_ERROR", "MODEL_RETURNED_NO_CONTENT")
        raise errors.invalid_reply("the provider withheld it" if blocked else "it was empty")


class _HostLogHandler(logging.Handler):
    """Drops an SDK's records during our calls, since they quote prompts, and passes on a host program's own."""

    def emit(self, record: logging.LogRecord) -> None:
        if _running.get(None) is None:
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
        import_litellm()
    settings = Settings.model_validate({"MEMORY_DB": "", "MEMORY_CONFIG": "", "GOOGLE_API_KEY": "warm-up"})
    connection = ModelConnection(settings, ModelChoice(provider, "warm-up"), ModelProfile(), _StubClient)
    with contextlib.suppress(ModelError):
        asyncio.run(run_agent(AgentRun(connection, lambda model: ingest.build_prompt("warm-up", model))))
