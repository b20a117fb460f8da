"""Choosing the provider and model, and showing whether they answer."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from agent_memory.agents import ModelError
from agent_memory.agents.llm.catalog import list_models
from agent_memory.agents.llm.errors import PROVIDER_NAMES
from agent_memory.dashboard import background, markup
from agent_memory.dashboard.data import HAS_ARRIVED, REFRESH_SECONDS, context
from agent_memory.errors import AgentMemoryError, InvalidInputError, StoreError
from agent_memory.memory.admin.model import check_model, describe_use
from agent_memory.memory.admin.status import summary_failure
from agent_memory.memory.context import Context
from agent_memory.records import PROVIDERS, ModelChoice, Provider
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


# Each with the minute in which it was given.
_client_answers: dict[ModelChoice, tuple[float, _Answer]] = {}


def show(ctx: Context) -> None:
    choice = ctx.chooser.current()
    offered = answer.offered if (answer := background.known(_ask, choice.provider, choice.model)) else []
    st.session_state["drawn"] = (choice, offered)
    # The keys follow the choice, so a change made elsewhere shows here, and is never written back.
    provider_key, model_key = f"provider-{choice.provider}", f"model-{choice.provider}-{choice.model}"
    picked = st.selectbox(
        "Provider",
        PROVIDERS,
        PROVIDERS.index(choice.provider),
        format_func=_NAMES.__getitem__,
        key=provider_key,
        on_change=_if_picked,
        args=(provider_key, choice.provider, partial(_switch_provider, ctx)),
    )
    if picked != choice.provider and ModelChoice(picked, "").is_client:
        # A client spends the user's plan, so it is chosen only once they have read that.
        markup.notice(describe_use(ctx.settings, picked), "warn")
        choose = partial(ctx.chooser.choose, picked, ctx.chooser.file.model_for(picked))
        st.button(f"Use {_NAMES[picked]}", on_click=_change, args=(choose,))
    elif choice.provider != "none":
        models = offered if choice.model in offered else [choice.model, *offered]
        st.selectbox(
            "Model",
            models,
            models.index(choice.model),
            accept_new_options=True,
            placeholder="Choose or type a model",
            key=model_key,
            on_change=_if_picked,
            args=(model_key, choice.model, partial(_choose_model, ctx, choice.provider)),
        )
    # Above the notices, whose height changes: a button that moves between press and release loses its click.
    if choice.origin in ("config", "store") or choice.problem:
        st.button("Reset to the environment", on_click=_change, args=(ctx.chooser.reset,))
    if st.session_state.get(HAS_ARRIVED):
        st.session_state.pop("not-saved", None)
    if failure := st.session_state.get("not-saved"):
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
        markup.notice(f"{name} can be reached, but the last summary failed. {failure}", "bad")
    else:
        markup.notice(f"{name} {'is logged in' if choice.is_client else 'answers'}.", "good")
    in_use = f"{choice.provider} {choice.model}".strip()
    markup.show(markup.tag("p", f"In use: {in_use}, from {_ORIGINS[choice.origin]}.", class_="aside"))
    if choice.is_client:
        markup.show(markup.aside(describe_use(ctx.settings, choice.provider)))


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
    if not ModelChoice(provider, model).is_client:
        offered, problem = _ask(ctx, provider, model)
        ctx.chooser.choose(provider, offered[0] if offered and problem else model)


def _choose_model(ctx: Context, provider: Provider, typed: str) -> None:
    """Enter submits the box's text, which may be only a part of a name."""
    offered, problem = _ask(ctx, provider, typed)
    fitting = [name for name in offered if typed.casefold() in name.casefold()] if typed not in offered else []
    if typed and len(fitting) > 1:
        raise InvalidInputError(f"Nothing was changed: {len(fitting)} models have {typed!r} in their name. Pick one.")
    if typed and offered and problem and not fitting:
        raise InvalidInputError(f"Nothing was changed. {problem}")
    ctx.chooser.choose(provider, fitting[0] if typed and fitting else typed)


def _if_picked(key: str, drawn: str, save: Callable[[Any], None]) -> None:
    """Streamlit also reports a change for a box that has just been replaced, which would write the old choice back."""
    if (picked := st.session_state.get(key, drawn)) != drawn:
        _change(lambda: save(picked or ""))
        if "not-saved" in st.session_state:
            st.session_state[key] = drawn


def _change(save: Callable[[], None]) -> None:
    st.session_state.pop("not-saved", None)
    try:
        save()
    except AgentMemoryError as error:
        st.session_state["not-saved"] = str(error)


def _answer(choice: ModelChoice) -> _Answer | None:
    """None while the provider is first being asked."""
    return background.latest(_ask, choice.provider, choice.model)


def _ask(ctx: Context, provider: Provider, model: str) -> _Answer:
    choice = ModelChoice(provider, model)
    # To ask a client starts its program, which is too costly for each refresh.
    minute = time.monotonic() // 60
    if choice.is_client and (last := _client_answers.get(choice)) and last[0] == minute:
        return last[1]
    offered, problem = [], None
    try:
        offered = list_models(ctx.settings, provider)
        if choice.is_client or model not in offered:
            check_model(ctx, choice)
    except ModelError as error:
        problem = str(error)
    if choice.is_client:
        _client_answers[choice] = minute, _Answer(offered, problem)
    return _Answer(offered, problem)


def last_failure(ctx: Context) -> str | None:
    """A provider can list its models and still fail every call. Only the server's jobs show that."""
    with suppress(StoreError), ctx.read() as tx:
        if (failure := summary_failure(ctx, tx)) and not jobs.any_enriched_since(tx, failure.memory):
            return failure.error
    return None
