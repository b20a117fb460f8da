"""Showing and changing the model in use."""

from contextlib import suppress

from agent_memory.agents import ModelError
from agent_memory.agents.llm import catalog
from agent_memory.errors import InvalidInputError, StoreError
from agent_memory.memory.context import Context
from agent_memory.memory.documents import media
from agent_memory.records import Provider
from agent_memory.schemas.admin import ModelListReply, ModelReply, ModelRequest
from agent_memory.schemas.base import join_sentences, pluralize
from agent_memory.store.queries import documents, jobs


def choose_model(ctx: Context, request: ModelRequest) -> ModelReply:
    """A choice that does not work yet is saved anyway, since the provider may start later. The reply says why."""
    if request.send_media and (request.reset or (request.provider or ctx.chooser.current().provider) != "gemini"):
        raise InvalidInputError("Only Gemini reads media. Run `agent-memory model gemini --send-media`.")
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
        note=_send_media(ctx) if request.send_media else _held_media_note(ctx),
    )


def list_models(ctx: Context, provider: Provider | None) -> ModelListReply:
    provider = provider or ctx.chooser.current().provider
    return ModelListReply(provider=provider, models=tuple(catalog.list_models(ctx.settings, provider)))


def _send_media(ctx: Context) -> str:
    with ctx.write() as tx:
        count = documents.allow_sending(tx, media.QUEUED)
    ctx.wakeups.wake("documents")
    return f"Queued {pluralize(count, 'media file')} for the server to send to Google."


def _held_media_note(ctx: Context) -> str | None:
    if not ctx.models.reads_media():
        return None
    # A model can be chosen while the store cannot be read.
    with suppress(StoreError), ctx.read() as tx:
        if count := sum(not file.may_send for file in documents.list_waiting(tx)):
            return (
                f"{pluralize(count, 'media file')} that you loaded earlier will not be sent to Google unless you run "
                "`agent-memory model --send-media`. `agent-memory status` lists them."
            )
    return None
