"""The three agents for `adk web`: the server's prompts, model and checks, on what you type. Nothing is stored."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from agent_memory.agents import Evidence, ModelError, consolidate, ingest, query
from agent_memory.agents.llm import errors, runtime
from agent_memory.agents.llm.dispatch import context_tokens, start_loading
from agent_memory.agents.prompt import Agent, Prompt
from agent_memory.app import App
from agent_memory.config import Settings, load_settings
from agent_memory.errors import AgentMemoryError, InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import BATCH_NOTES
from agent_memory.memory.recall.query import find_evidence
from agent_memory.records import ModelChoice
from agent_memory.schemas.recall import QueryRequest
from agent_memory.text.secrets import redact

_AGENTS = {
    "IngestAgent": (ingest.AGENT, "Send a note, to see its summary, entities, topics and importance."),
    "QueryAgent": (query.AGENT, "Send a question, to see it answered from your store."),
    "ConsolidateAgent": (consolidate.AGENT, "Send a few notes, one a line, to see the insight drawn from them."),
}


def _build_prompt(agent: Agent, ctx: Context, typed: str, context: int) -> Prompt[Any]:
    if agent == ingest.AGENT:
        return ingest.build_prompt(typed, context)
    if agent == query.AGENT:
        if not (evidence := find_evidence(ctx, QueryRequest.of(question=typed))):
            raise NotFoundError("No stored memory is relevant, so the server would not call the model.")
        return query.build_prompt(typed, evidence, context)
    notes = [line for line in typed.splitlines() if line.strip()]
    if not 2 <= len(notes) <= BATCH_NOTES:
        raise InvalidInputError(f"Send from 2 to {BATCH_NOTES} notes, one a line.")
    return consolidate.build_prompt([Evidence(number, note) for number, note in enumerate(notes, 1)], context)


class _CurrentModel(BaseLlm):
    """Looks the provider and model up for each message, as the server does."""

    agent: Agent

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        typed = "".join(part.text or "" for part in llm_request.contents[-1].parts or ())
        try:
            text = await self._run(redact(typed).text)
        except AgentMemoryError as error:
            text = str(error)
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=text)]))

    async def _run(self, typed: str) -> str:
        settings, choice, prompt = await asyncio.to_thread(self._prepare, typed)
        try:
            reply = await asyncio.wait_for(runtime.run_agent(settings, choice, prompt), settings.model_wait)
        except TimeoutError:
            raise errors.timed_out(choice.provider, settings.model_wait) from None
        try:
            verdict = f"The server would keep:\n{_code_block(repr(prompt.parse(reply)))}"
        except ModelError as error:
            verdict = str(error)
        asked = f"Sent to {choice.provider} {choice.model}:\n{_code_block(prompt.message)}"
        return f"{asked}\nIt replied:\n{_code_block(reply)}\n{verdict}"

    def _prepare(self, typed: str) -> tuple[Settings, ModelChoice, Prompt[Any]]:
        with App(load_settings(), read_only=True) as app:
            ctx = app.context
            if (choice := ctx.models.choice()).provider == "none":
                raise errors.disabled()
            start_loading(choice.provider).result()
            context = context_tokens(ctx.settings, choice.provider)
            return ctx.settings, choice, _build_prompt(self.agent, ctx, typed, context)


def _code_block(text: str) -> str:
    """Indented, so that the page shows it as code whatever Markdown it holds."""
    return "\n" + "".join(f"    {line}\n" for line in text.splitlines())


def root_agent(name: str) -> LlmAgent:
    agent, description = _AGENTS[name]
    return runtime.build_agent(agent, _CurrentModel(model="the current model", agent=agent), description=description)
