"""The three agents for `adk web`: the server's prompts, model and checks, on what you type. Nothing is stored."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from agent_memory.agents import Evidence, ModelError, parsing, prompts
from agent_memory.agents.llm import errors, runtime
from agent_memory.agents.llm.dispatch import context_tokens
from agent_memory.agents.llm.loading import start_loading
from agent_memory.agents.prompts import AgentName, Prompt
from agent_memory.app import App
from agent_memory.config import Settings, load_settings
from agent_memory.errors import AgentMemoryError, InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import BATCH_NOTES
from agent_memory.memory.recall.query import find_evidence
from agent_memory.records import ModelChoice
from agent_memory.schemas.recall import QueryRequest
from agent_memory.text.secrets import redact


@dataclass(frozen=True, slots=True)
class _Trial:
    prompt: Prompt
    check: Callable[[str], object]


def _ingest(_: Context, typed: str, context: int) -> _Trial:
    return _Trial(prompts.ingest_prompt(typed, context), lambda reply: parsing.parse_extraction(reply, typed))


def _query(ctx: Context, typed: str, context: int) -> _Trial:
    if not (evidence := find_evidence(ctx, QueryRequest.of(question=typed))):
        raise NotFoundError("No stored memory is relevant, so the server would not call the model.")
    prompt = prompts.query_prompt(typed, evidence, context)
    return _Trial(prompt, lambda reply: parsing.parse_answer(reply, typed, prompt.shown))


def _consolidate(_: Context, typed: str, context: int) -> _Trial:
    notes = [line for line in typed.splitlines() if line.strip()]
    if not 2 <= len(notes) <= BATCH_NOTES:
        raise InvalidInputError(f"Send from 2 to {BATCH_NOTES} notes, one a line.")
    prompt = prompts.consolidate_prompt([Evidence(number, note) for number, note in enumerate(notes, 1)], context)
    return _Trial(prompt, lambda reply: parsing.parse_insight(reply, prompt.shown))


_TRIALS: dict[AgentName, tuple[str, Callable[[Context, str, int], _Trial]]] = {
    "IngestAgent": ("Send a note, to see its summary, entities, topics and importance.", _ingest),
    "QueryAgent": ("Send a question, to see it answered from your store.", _query),
    "ConsolidateAgent": ("Send a few notes, one a line, to see the insight drawn from them.", _consolidate),
}


class _ModelInForce(BaseLlm):
    """Looks the provider and model up for each message, as the server does."""

    agent: AgentName

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        typed = "".join(part.text or "" for part in llm_request.contents[-1].parts or ())
        try:
            said = await self._try(redact(typed).text)
        except AgentMemoryError as error:
            said = str(error)
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=said)]))

    async def _try(self, typed: str) -> str:
        settings, choice, trial = await asyncio.to_thread(self._prepare, typed)
        try:
            reply = await asyncio.wait_for(runtime.run_agent(settings, choice, trial.prompt), settings.model_wait)
        except TimeoutError:
            raise errors.timed_out(choice.provider, settings.model_wait) from None
        try:
            verdict = f"The server would keep:\n{_block(repr(trial.check(reply)))}"
        except ModelError as error:
            verdict = str(error)
        asked = f"Sent to {choice.provider} {choice.model}:\n{_block(trial.prompt.message)}"
        return f"{asked}\nIt replied:\n{_block(reply)}\n{verdict}"

    def _prepare(self, typed: str) -> tuple[Settings, ModelChoice, _Trial]:
        with App(load_settings(), read_only=True) as app:
            ctx = app.context
            if (choice := ctx.models.choice()).provider == "none":
                raise errors.disabled()
            start_loading(choice.provider).result()
            _, trial_of = _TRIALS[self.agent]
            return ctx.settings, choice, trial_of(ctx, typed, context_tokens(ctx.settings, choice.provider))


def _block(text: str) -> str:
    """Indented, so that the page shows it as code whatever Markdown it holds."""
    return "\n" + "".join(f"    {line}\n" for line in text.splitlines())


def root_agent(name: AgentName) -> LlmAgent:
    description, _ = _TRIALS[name]
    return runtime.build_agent(name, _ModelInForce(model="the model in force", agent=name), description=description)
