"""One prompt through one ADK agent. This module imports ADK, so only `loading` may be the first to import it."""

import asyncio
import contextlib
import json
from typing import Any

import httpx
from google.adk.agents import LlmAgent
from google.adk.events import Event
from google.adk.models import BaseLlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from agent_memory.agents.llm import errors, providers, quiet
from agent_memory.agents.llm.errors import PROVIDER_NAMES, ModelError
from agent_memory.agents.llm.http import Wire
from agent_memory.agents.prompts import INSTRUCTIONS, AgentName, Prompt, ingest_prompt
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider


class _Rehearsal(Wire):
    """Answers by itself, in the shape of all three APIs at once, and sends nothing."""

    async def send(self, request: httpx.Request, **_: object) -> httpx.Response:
        message = {"message": {"role": "assistant", "content": "{}"}}
        candidate = {"content": {"parts": [{"text": "{}"}]}}
        return httpx.Response(200, json=message | {"choices": [message], "candidates": [candidate]}, request=request)


def warm_up(provider: Provider) -> None:
    """Rehearse a call: the first one imports for seconds more, which would hold up the event loop and its deadlines."""
    for name in ("google_adk", "google_genai", "openai"):
        quiet.hide_our_calls(name)
    if provider != "gemini":
        providers.import_litellm()
    settings = Settings.model_validate({"MEMORY_DB": "", "MEMORY_CONFIG": "", "GOOGLE_API_KEY": "rehearsal"})
    choice = ModelChoice(provider, "rehearsal")
    with contextlib.suppress(ModelError):
        asyncio.run(run_agent(settings, choice, ingest_prompt("rehearsal", 4096), _Rehearsal))


def build_agent(name: AgentName, model: BaseLlm, **options: Any) -> LlmAgent:
    """An agent without tools: all that it can do is reply."""
    return LlmAgent(name=name, model=model, instruction=INSTRUCTIONS[name], **options)


async def run_agent(settings: Settings, choice: ModelChoice, prompt: Prompt, wiring: type[Wire] = Wire) -> str:
    async with wiring(settings, choice) as wire:
        try:
            with quiet.unlogged():
                model, config = await providers.open_model(settings, choice, wire, prompt)
                event = await _first_event(build_agent(prompt.agent, model, generate_content_config=config), prompt)
        except ModelError:
            raise
        except Exception as error:
            raise wire.failure or _unreadable(choice, error) from None
    if wire.failure:
        raise wire.failure
    return _said(event)


async def _first_event(agent: LlmAgent, prompt: Prompt) -> Event | None:
    """Only the first: after a made-up tool call, ADK would ask the model again."""
    parts = [types.Part(text=prompt.message)]
    if prompt.media:
        parts.insert(0, types.Part.from_bytes(data=prompt.media[0], mime_type=prompt.media[1]))
    # A service of its own, since one keeps every session until it is deleted.
    sessions = InMemorySessionService()
    runner = Runner(app_name="agent_memory", agent=agent, session_service=sessions, auto_create_session=True)
    events = runner.run_async(user_id="memory", session_id="call", new_message=types.Content(role="user", parts=parts))
    try:
        return await anext(events, None)
    finally:
        await events.aclose()


def _said(event: Event | None) -> str:
    if event and event.finish_reason == types.FinishReason.MAX_TOKENS:
        raise errors.nonsense("it was cut off at the token limit")
    parts = (event and event.content and event.content.parts) or []
    spoken = "".join(part.text for part in parts if part.text and not part.thought)
    # Some reasoning models leave the content empty and put the JSON in their thoughts.
    thought = "".join(part.text for part in parts if part.text and part.thought).strip()
    called = [json.dumps(part.function_call.args) for part in parts if part.function_call]
    if called or spoken.strip():
        return called[0] if called else spoken
    if thought.endswith(("}", "```")):
        return thought
    blocked = (
        event and event.error_code and event.error_code not in ("STOP", "UNKNOWN_ERROR", "MODEL_RETURNED_NO_CONTENT")
    )
    raise errors.nonsense("the provider withheld it" if blocked else "it was empty")


def _unreadable(choice: ModelChoice, error: Exception) -> ModelError:
    name = PROVIDER_NAMES[choice.provider]
    return ModelError("nonsense", f"{name}'s response could not be read ({type(error).__name__}). See its log.")
