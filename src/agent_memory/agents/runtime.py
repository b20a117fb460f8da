"""The agents as ADK runs them, with their callbacks and tools. Only `worker.py` and the playground import this.

Both build the same `LlmAgent`. The state of one call is in an `Exchange`, which callbacks look up.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from google.adk.agents import Context, LlmAgent
from google.adk.models import BaseLlm, LlmCapabilities
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from agent_memory.agents import ingest
from agent_memory.agents.llm import errors, providers
from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.lookups import TOOL_NAMES, function_tools
from agent_memory.agents.output import Output
from agent_memory.agents.prompt import MIN_CONTEXT, Agent
from agent_memory.agents.run import AgentRun, Request, Target
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

# How servers answer a request with tools when they, or the model's chat template, have none.
_TOOL_REFUSALS = ("rejected", "schema_refused", "server_error")
_running: ContextVar["Exchange"] = ContextVar("running")
_sending: ContextVar["Exchange"] = ContextVar("sending")
_warm: set[Provider] = set()


@dataclass(slots=True)
class Exchange:
    """ADK's side of a run: its requests to the model, and the replies."""

    target: Target
    # It may be in another process, so only its async methods can be used.
    run: AgentRun
    # A limit for each request, where no scheduler sets a deadline.
    seconds: float | None = None
    asked: Request = field(init=False)
    # The model's last reply as it came, and after repair.
    reply: str = ""
    output: Output | None = None
    error: ModelError | None = None

    async def prepare(self, request: LlmRequest) -> None:
        asked = self.asked = await self.run.next_request()
        parts = [types.Part(text=asked.message)]
        if asked.media:
            parts.insert(0, types.Part.from_bytes(data=asked.media[0], mime_type=asked.media[1]))
        tool_turns = _tool_turns(request) if asked.offers_tools else ()
        request.contents = [types.Content(role="user", parts=parts), *tool_turns]
        config = request.config
        config.system_instruction = asked.instruction
        config.max_output_tokens, config.temperature = asked.max_tokens, asked.temperature
        config.response_schema, config.response_json_schema = None, asked.schema
        config.response_mime_type = "application/json" if asked.schema else None
        if not asked.offers_tools:
            config.tools = None

    async def send(self, request: LlmRequest) -> LlmResponse:
        """A model that cannot use the tools is asked again, without them."""
        connection = providers.ModelConnection(self.target, self.run, self.seconds)
        if self.asked.offers_tools:
            try:
                response = await connection.send(request)
                if _calls_tools(response) or self.asked.agent.output.is_in(_text_of(response)):
                    return response
                were_refused = True
            except ModelError as error:
                if error.cause not in _TOOL_REFUSALS:
                    raise
                were_refused = error.cause != "server_error"
            await self.run.withdraw_tools(were_refused)
            await self.prepare(request)
        return await connection.send(request)

    async def repair(self, response: LlmResponse) -> None:
        """Leave the bare JSON that ADK validates against the output schema."""
        if self.asked.offers_tools and _calls_tools(response):
            return
        self.reply = _text_of(response)
        _require_whole(response, self.reply, self.asked.max_tokens)
        # A long reply takes long to repair, and other calls share the event loop.
        self.output = await asyncio.to_thread(self.asked.agent.output.repair, self.reply)
        response.content = types.Content(role="model", parts=[types.Part(text=self.output.model_dump_json())])

    async def check(self, _: LlmResponse) -> None:
        if self.output is not None:
            await self.run.check(self.output)

    def fail(self, error: ModelError) -> LlmResponse:
        """A response without content, which ends the agent's turn."""
        self.error = error
        return LlmResponse(custom_metadata={"refused": error.cause})


class _ChosenModel(BaseLlm):
    """Stands for whichever provider and model are chosen when a request is sent."""

    @property
    def capabilities(self) -> LlmCapabilities:
        # `AgentRun.next_request` decides between the two for each request.
        return LlmCapabilities(output_schema_and_tools=True)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        exchange = _sending.get()
        try:
            response = await exchange.send(llm_request)
        except ModelError as error:
            response = exchange.fail(error)
        yield response


def build_agent(agent: Agent, exchange_of: Callable[[Context], Exchange], **options: Any) -> LlmAgent:
    async def prepare(callback_context: Context, llm_request: LlmRequest) -> None:
        _sending.set(exchange := exchange_of(callback_context))
        await exchange.prepare(llm_request)

    async def after_model(
        step: Callable[[Exchange, LlmResponse], Awaitable[None]], exchange: Exchange, reply: LlmResponse
    ) -> LlmResponse | None:
        try:
            if not exchange.error:
                await step(exchange, reply)
        except ModelError as error:
            return exchange.fail(error)
        return None

    async def repair(callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        return await after_model(Exchange.repair, exchange_of(callback_context), llm_response)

    async def check(callback_context: Context, llm_response: LlmResponse) -> LlmResponse | None:
        return await after_model(Exchange.check, exchange_of(callback_context), llm_response)

    async def limit_lookups(tool: BaseTool, args: dict[str, Any], tool_context: Context) -> dict[str, str] | None:
        is_admitted = await exchange_of(tool_context).run.admit_lookup(tool.name, args)
        return None if is_admitted else {"result": "No more lookups."}

    tools = function_tools(lambda context, *lookup: exchange_of(context).run.look_up(*lookup))
    return LlmAgent(
        name=agent.name,
        model=_ChosenModel(model="the chosen model"),
        instruction=agent.instruction,
        output_schema=agent.output,
        tools=[*tools] if agent.has_tools else [],
        before_model_callback=prepare,
        after_model_callback=[repair, check],
        before_tool_callback=limit_lookups,
        **options,
    )


@cache
def _shared(agent: Agent) -> LlmAgent:
    """Built once, since ADK keeps each tool function that it has seen."""
    return build_agent(agent, lambda _: _running.get())


async def run_agent(agent: Agent, exchange: Exchange) -> None:
    """Leaves the result with the run, or raises ModelError."""
    # A new service for each call, since a service keeps every session until it is deleted.
    sessions = InMemorySessionService()
    runner = Runner(app_name="agent_memory", agent=_shared(agent), session_service=sessions, auto_create_session=True)
    # `Exchange.prepare` puts the run's message in its place.
    message = types.Content(role="user", parts=[types.Part(text="the message")])
    token = _running.set(exchange)
    try:
        async with contextlib.aclosing(
            runner.run_async(user_id="memory", session_id="call", new_message=message)
        ) as events:
            async for _ in events:
                pass
    except Exception as error:
        raise exchange.error or errors.not_followed(error) from None
    finally:
        _running.reset(token)
    if exchange.error:
        raise exchange.error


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


class _DummyRun(AgentRun):
    async def post(self, *_: object) -> bytes:
        """Sends nothing, and replies in the format of all three APIs at once."""
        message = {"message": {"role": "assistant", "content": "{}"}}
        candidate = {"content": {"parts": [{"text": "{}"}]}}
        return json.dumps(message | {"choices": [message], "candidates": [candidate]}).encode()

    async def ask_client(self, *_: object) -> str:
        return "{}"


def warm_up(provider: Provider) -> bool:
    """Make a dummy call, and say if it was the first. That imports for seconds, which would block the event loop."""
    if provider in _warm:
        return False
    if provider in providers.THROUGH_LITELLM:
        providers.import_litellm()
    settings = Settings.model_validate({"MEMORY_DB": "", "MEMORY_CONFIG": "", "GOOGLE_API_KEY": "warm-up"})
    target = Target(settings, ModelChoice(provider, "warm-up"), ModelProfile())
    run = _DummyRun(target, lambda model: ingest.build_prompt("warm-up", model))
    with contextlib.suppress(ModelError):
        asyncio.run(run_agent(ingest.AGENT, Exchange(target, run)))
    _warm.add(provider)
    return True
