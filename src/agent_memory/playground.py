"""The server's agents for `adk web`, with their callbacks and tools, run on what you type. Nothing is stored."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from google.adk.agents import Context as CallbackContext
from google.adk.agents import LlmAgent
from google.genai import types

from agent_memory.agents import Evidence, consolidate, distil, ingest, query, runtime
from agent_memory.agents.llm import errors
from agent_memory.agents.lookups import Lookups
from agent_memory.agents.prompt import Agent, PromptBuilder
from agent_memory.agents.rule_checks import ReadTurn
from agent_memory.agents.run import AgentRun, Target
from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.errors import AgentMemoryError, InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import BATCH_NOTES
from agent_memory.memory.curate.distil import BATCH_TURNS
from agent_memory.memory.recall.query import StoreLibrary, fit_evidence
from agent_memory.records import now
from agent_memory.schemas.recall import QueryRequest
from agent_memory.text.secrets import redact

_SEPARATOR = "\n---\n"


def _ingest(_: Context, typed: str) -> PromptBuilder:
    note, *earlier = typed.split(_SEPARATOR)
    return lambda model: ingest.build_prompt(note, model, _numbered(earlier, 0, 3))


def _query(ctx: Context, typed: str) -> PromptBuilder:
    library = StoreLibrary(ctx, request := QueryRequest.of(question=typed))
    if not (found := fit_evidence(request.max_tokens, library.as_evidence(library.find(typed).results))):
        raise NotFoundError("No stored memory is relevant, so the server would not call the model.")
    library.clients = ctx.models.readable_clients()
    if not (evidence := library.screen(found)):
        raise errors.withheld()
    lookups = Lookups(library, ctx.settings.model_wait)
    return lambda model: query.build_prompt(typed, evidence, model, lookups)


def _consolidate(_: Context, typed: str) -> PromptBuilder:
    return partial(consolidate.build_prompt, _numbered(typed.splitlines(), 2, BATCH_NOTES))


def _distil(ctx: Context, typed: str) -> PromptBuilder:
    # Nothing says which client these turns came from.
    if ctx.models.readable_clients() is not None:
        raise errors.withheld()
    turns = _numbered(typed.split(_SEPARATOR), 1, BATCH_TURNS)
    return partial(distil.build_prompt, distil.Batch([ReadTurn.of(turn.id, turn.text, now()) for turn in turns]))


def _numbered(texts: list[str], least: int, most: int) -> list[Evidence]:
    if not least <= len(texts := [text for text in texts if text.strip()]) <= most:
        raise InvalidInputError(f"Send from {least} to {most} memories, as this agent's description says.")
    return [Evidence(number, text) for number, text in enumerate(texts, 1)]


_Task = Callable[[Context, str], PromptBuilder]
_AGENTS: dict[str, tuple[Agent, _Task, str]] = {
    "IngestAgent": (ingest.AGENT, _ingest, "Send a note, then any earlier ones, each after a line of three dashes."),
    "QueryAgent": (query.AGENT, _query, "Send a question, to see it answered from your store."),
    "ConsolidateAgent": (consolidate.AGENT, _consolidate, "Send a few notes, one a line, to see their insight."),
    "distil": (distil.AGENT, _distil, "Send turns as `show` prints them, with a line of --- between them."),
}


def root_agent(name: str) -> LlmAgent:
    agent, task, description = _AGENTS[name]
    # By invocation. The store stays open for the tools until the agent is done.
    exchanges: dict[str, tuple[runtime.Exchange, ExitStack]] = {}

    async def begin(callback_context: CallbackContext) -> types.Content | None:
        parts = (callback_context.user_content and callback_context.user_content.parts) or []
        typed = redact("".join(part.text or "" for part in parts)).text
        try:
            exchanges[callback_context.invocation_id] = await asyncio.to_thread(_open, task, typed)
        except AgentMemoryError as error:
            return _said(str(error))
        return None

    def report(callback_context: CallbackContext) -> types.Content:
        exchange, opened = exchanges.pop(callback_context.invocation_id)
        opened.close()
        run, choice = exchange.run, exchange.target.choice
        verdict = str(exchange.error) if exchange.error else f"The server would keep:\n{_code_block(repr(run.result))}"
        replied = f"It replied:\n{_code_block(exchange.reply)}\n" if exchange.reply else ""
        return _said(
            f"Sent to {choice.provider} {choice.model}:\n{_code_block(run.prompt.message)}\n{replied}{verdict}"
        )

    return runtime.build_agent(
        agent,
        lambda context: exchanges[context.invocation_id][0],
        description=description,
        before_agent_callback=begin,
        after_agent_callback=report,
    )


def _open(task: _Task, typed: str) -> tuple[runtime.Exchange, ExitStack]:
    """Looks the provider and model up for each message, as the server does."""
    with ExitStack() as opened:
        ctx = opened.enter_context(App(load_settings(), read_only=True)).context
        target = Target(ctx.settings, ctx.models.choice(), ctx.models.profile())
        runtime.warm_up(target.choice.provider)
        run = AgentRun(target, task(ctx, typed))
        return runtime.Exchange(target, run, seconds=ctx.settings.model_wait), opened.pop_all()


def _said(text: str) -> types.Content:
    return types.Content(role="model", parts=[types.Part(text=text)])


def _code_block(text: str) -> str:
    """Indented, so that the page shows it as code whatever Markdown it holds."""
    return "\n" + "".join(f"    {line}\n" for line in text.splitlines())
