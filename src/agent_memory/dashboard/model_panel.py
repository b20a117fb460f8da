"""Choosing the provider and model, and showing whether they answer."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from agent_memory.agents import ModelError
from agent_memory.agents.llm.catalog import check_choice, list_models
from agent_memory.agents.llm.errors import PROVIDER_NAMES, disabled
from agent_memory.dashboard import background, markup
from agent_memory.dashboard.data import REFRESH_SECONDS, context
from agent_memory.errors import AgentMemoryError, StoreError
from agent_memory.memory.context import Context
from agent_memory.records import PROVIDERS, Job, ModelChoice, Provider
from agent_memory.store import Tx
from agent_memory.store.queries import jobs

_NAMES = PROVIDER_NAMES | {"none": "No model"}
_ORIGINS = {
    "config": "memory-config.json",
    "environment": "the environment",
    "default": "the defaults",
    "store": "the shared store",
}


class _Answer(NamedTuple):
    offered: list[str]
    # Why the chosen model cannot be called.
    problem: str | None


def show(ctx: Context) -> None:
    choice = ctx.chooser.current()
    offered = answer.offered if (answer := background.known(_ask, choice.provider, choice.model)) else []
    st.session_state["drawn"] = (choice, offered)
    # The keys follow the choice, so a change made elsewhere shows here, and is never written back.
    provider_key, model_key = f"provider-{choice.provider}", f"model-{choice.provider}-{choice.model}"
    st.selectbox(
        "Provider",
        PROVIDERS,
        PROVIDERS.index(choice.provider),
        format_func=_NAMES.__getitem__,
        key=provider_key,
        on_change=_if_picked,
        args=(provider_key, choice.provider, partial(_switch_provider, ctx)),
    )
    if choice.provider != "none":
        models = offered if choice.model in offered else [choice.model, *offered]
        st.selectbox(
            "Model",
            models,
            models.index(choice.model),
            accept_new_options=True,
            placeholder="Choose or type a model",
            key=model_key,
            on_change=_if_picked,
            args=(model_key, choice.model, partial(ctx.chooser.choose, choice.provider)),
        )
    # Above the notices, whose height changes: a button that moves between press and release loses its click.
    if choice.origin in ("config", "store") or choice.problem:
        st.button("Reset to the environment", on_click=_change, args=(ctx.chooser.reset,))
    if failure := st.session_state.pop("not-saved", None):
        markup.notice(failure, "bad")
    _status()


def show_status(ctx: Context) -> None:
    choice = ctx.chooser.current()
    _show_status(ctx, choice, _answer(choice))


def _show_status(ctx: Context, choice: ModelChoice, answer: _Answer | None) -> None:
    name = _NAMES[choice.provider]
    if choice.problem:
        markup.notice(choice.problem, "bad")
    if choice.provider == "none":
        markup.notice("Text is saved verbatim, and answers quote it.")
    elif answer is None:
        markup.notice(f"Waiting for {name} to answer…")
    elif answer.problem:
        markup.notice(answer.problem, "bad")
    elif failure := last_failure(ctx):
        markup.notice(f"{name} lists this model, but the last summary failed. {failure}", "bad")
    else:
        markup.notice(f"{name} answers.", "good")
    in_use = f"{choice.provider} {choice.model}".strip()
    markup.show(markup.tag("p", f"In use: {in_use}, from {_ORIGINS[choice.origin]}.", class_="aside"))


@st.fragment(run_every=REFRESH_SECONDS)
def _status() -> None:
    choice = context().chooser.current()
    answer = _answer(choice)
    if (choice, answer.offered if answer else []) != st.session_state["drawn"]:
        st.rerun()
    _show_status(context(), choice, answer)


def _switch_provider(ctx: Context, provider: Provider) -> None:
    """Start from the provider's usual model, or from one that it has if it lacks that."""
    model = ctx.chooser.file.model_for(provider)
    offered, problem = _ask(ctx, provider, model)
    ctx.chooser.choose(provider, offered[0] if offered and problem else model)


def _if_picked(key: str, drawn: str, save: Callable[[Any], None]) -> None:
    """Streamlit also reports a change for a box that has just been replaced, which would write the old choice back."""
    if (picked := st.session_state.get(key, drawn)) != drawn:
        _change(lambda: save(picked or ""))


def _change(save: Callable[[], None]) -> None:
    try:
        save()
    except AgentMemoryError as error:
        st.session_state["not-saved"] = str(error)


def _answer(choice: ModelChoice) -> _Answer | None:
    """None while the provider is first being asked."""
    return background.latest(_ask, choice.provider, choice.model)


def _ask(ctx: Context, provider: Provider, model: str) -> _Answer:
    settings, offered = ctx.settings, []
    try:
        offered = list_models(settings, provider)
        if model not in offered:
            check_choice(settings, ModelChoice(provider, model))
    except ModelError as error:
        return _Answer(offered, str(error))
    return _Answer(offered, None)


def last_failed_job(tx: Tx) -> Job | None:
    """A job that only waits for a model to be chosen has not failed."""
    return jobs.last_failed(tx, besides=str(disabled()))


def last_failure(ctx: Context) -> str | None:
    """A provider can list its models and still fail every call. Only the server's jobs show that."""
    with suppress(StoreError), ctx.read() as tx:
        if (job := last_failed_job(tx)) and job.kind == "enrich" and not jobs.any_enriched_since(tx, job):
            return job.error
    return None
