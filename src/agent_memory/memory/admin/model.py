"""Showing and changing the model in use."""

from agent_memory.agents import ModelError
from agent_memory.agents.llm import catalog
from agent_memory.memory.context import Context
from agent_memory.records import Provider
from agent_memory.schemas.admin import ModelListReply, ModelReply, ModelRequest
from agent_memory.schemas.base import join_sentences
from agent_memory.store.queries import jobs


def choose_model(ctx: Context, request: ModelRequest) -> ModelReply:
    """A choice that does not work yet is kept, with its problem: the provider may be started later."""
    if request.reset:
        ctx.chooser.reset()
    elif request.provider:
        ctx.chooser.choose(request.provider, request.model or ctx.chooser.file.model_for(request.provider))
    retried = None
    if request.retry:
        with ctx.write() as tx:
            retried = jobs.retry_parked(tx, "enrich")
    choice, problem = ctx.chooser.current(), None
    try:
        catalog.check_choice(ctx.settings, choice)
    except ModelError as error:
        problem = str(error)
    return ModelReply(
        provider=choice.provider,
        model=choice.model,
        origin=choice.origin,
        problem=join_sentences(choice.problem, problem) or None,
        retried=retried,
    )


def list_models(ctx: Context, provider: Provider | None) -> ModelListReply:
    provider = provider or ctx.chooser.current().provider
    return ModelListReply(provider=provider, models=tuple(catalog.list_models(ctx.settings, provider)))
