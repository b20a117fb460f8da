"""Showing and changing the model in use."""

from contextlib import suppress

from agent_memory.agents import ModelError
from agent_memory.agents.llm import catalog
from agent_memory.agents.llm.errors import PROVIDER_NAMES
from agent_memory.config import Settings
from agent_memory.errors import InvalidInputError, StoreError
from agent_memory.memory import allowance
from agent_memory.memory.context import Context
from agent_memory.memory.documents import media
from agent_memory.memory.write import enrich
from agent_memory.records import ModelChoice, Provider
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
    choice, problem, retried = ctx.chooser.current(), None, None
    if request.retry:
        retried = _retry(ctx, choice)
    elif (request.provider or request.reset) and choice.provider != "none":
        # A model can be chosen while the store cannot be read, and makes none.
        with suppress(StoreError):
            retried = _retry_if_held_up(ctx, choice) or None
    try:
        check_model(ctx, choice)
    except ModelError as error:
        problem = str(error)
    return ModelReply(
        provider=choice.provider,
        model=choice.model,
        origin=choice.origin,
        problem=join_sentences(choice.problem, problem) or None,
        retried=retried,
        note=_send_media(ctx) if request.send_media else _note(ctx, choice),
    )


def check_model(ctx: Context, choice: ModelChoice) -> None:
    """Raise the error that a call would get now."""
    catalog.check_choice(ctx.settings, choice)
    if choice.is_client:
        with suppress(StoreError), ctx.read() as tx:
            if paused := allowance.current_pause(tx, choice):
                raise ModelError("paused", f"{paused} `agent-memory model --retry` ends the pause.")


def describe_use(settings: Settings, provider: Provider) -> str:
    """What choosing a client's own model sends and spends."""
    name = PROVIDER_NAMES[provider]
    sessions = "the turns captured in any client" if settings.send_sessions else f"the turns captured in {name}"
    return (
        f"In the background, its model is sent your notes, the repository's instruction files and {sessions}: "
        f"prompts, answers and failed commands, with secrets redacted. That spends your {name} plan or key, "
        f"with at most {pluralize(settings.distil_calls, 'call')} a day."
    )


def list_models(ctx: Context, provider: Provider | None) -> ModelListReply:
    provider = provider or ctx.chooser.current().provider
    return ModelListReply(provider=provider, models=tuple(catalog.list_models(ctx.settings, provider)))


def _retry(ctx: Context, choice: ModelChoice) -> int:
    with ctx.write() as tx:
        allowance.resume(tx)
        retried = enrich.retry(tx, choice)
    ctx.wakeups.wake("enrich")
    return retried


def _retry_if_held_up(ctx: Context, choice: ModelChoice) -> int:
    with ctx.read() as tx:
        is_held_up = jobs.any_failed(tx, "enrich") or allowance.current_pause(tx, choice)
    return _retry(ctx, choice) if is_held_up else 0


def _note(ctx: Context, choice: ModelChoice) -> str | None:
    return describe_use(ctx.settings, choice.provider) if choice.is_client else _held_media_note(ctx)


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
