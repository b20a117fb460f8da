"""Choosing the provider and model, and showing whether they answer."""

from collections.abc import Callable
from contextlib import suppress

import streamlit as st

from agent_memory.agents import ModelError
from agent_memory.agents.llm.catalog import check_choice, list_models
from agent_memory.dashboard import markup
from agent_memory.dashboard.data import REFRESH_SECONDS, context
from agent_memory.errors import AgentMemoryError
from agent_memory.memory.context import Context
from agent_memory.records import PROVIDERS, ModelChoice, Provider

_NAMES = {"lmstudio": "LM Studio", "ollama": "Ollama", "gemini": "Gemini", "none": "No model"}
_ORIGINS = {
    "config": "memory-config.json",
    "environment": "the environment",
    "default": "the defaults",
    "store": "the shared store",
}
# Shorter than a refresh, so each refresh asks anew, while a burst of clicks asks once.
_ASK_AGAIN_SECONDS = 5


def show(ctx: Context) -> None:
    choice = ctx.chooser.current()
    offered = _offered(choice.provider)
    st.session_state["drawn"] = (choice, offered)
    # The keys follow the choice, so a change made elsewhere shows here, and is never written back.
    provider_key, model_key = f"provider-{choice.provider}", f"model-{choice.provider}-{choice.model}"
    st.selectbox(
        "Provider",
        PROVIDERS,
        PROVIDERS.index(choice.provider),
        format_func=_NAMES.__getitem__,
        key=provider_key,
        on_change=lambda: _change(lambda: _switch_provider(ctx, st.session_state[provider_key])),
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
            on_change=lambda: _change(lambda: ctx.chooser.choose(choice.provider, st.session_state[model_key] or "")),
        )
    # Above the notices, whose height changes: a button that moves between press and release loses its click.
    if choice.origin in ("config", "store") or choice.problem:
        st.button("Reset to the environment", on_click=_change, args=(ctx.chooser.reset,))
    if failure := st.session_state.pop("not-saved", None):
        markup.notice(failure, "bad")
    _status()


def show_status(choice: ModelChoice) -> None:
    if choice.problem:
        markup.notice(choice.problem, "bad")
    if choice.provider == "none":
        markup.notice("Text is saved verbatim, and answers quote it.")
    elif problem := _problem(choice.provider, choice.model):
        markup.notice(problem, "bad")
    else:
        markup.notice(f"{_NAMES[choice.provider]} answers.", "good")
    in_force = f"{choice.provider} {choice.model}".strip()
    markup.show(markup.tag("p", f"In force: {in_force}, from {_ORIGINS[choice.origin]}.", class_="aside"))


@st.fragment(run_every=REFRESH_SECONDS)
def _status() -> None:
    choice = context().chooser.current()
    if (choice, _offered(choice.provider)) != st.session_state["drawn"]:
        st.rerun()
    show_status(choice)


def _switch_provider(ctx: Context, provider: Provider) -> None:
    """Start from the provider's usual model, or from one that it has if it lacks that."""
    model, offered = ctx.chooser.file.model_for(provider), _offered(provider)
    ctx.chooser.choose(provider, offered[0] if offered and _problem(provider, model) else model)


def _change(save: Callable[[], None]) -> None:
    try:
        save()
    except AgentMemoryError as error:
        st.session_state["not-saved"] = str(error)


@st.cache_data(ttl=_ASK_AGAIN_SECONDS, show_spinner=False)
def _offered(provider: Provider) -> list[str]:
    # The status line says why there are none.
    with suppress(ModelError):
        return list_models(context().settings, provider)
    return []


@st.cache_data(ttl=_ASK_AGAIN_SECONDS, show_spinner=False)
def _problem(provider: Provider, model: str) -> str | None:
    try:
        check_choice(context().settings, ModelChoice(provider, model))
    except ModelError as error:
        return str(error)
    return None
