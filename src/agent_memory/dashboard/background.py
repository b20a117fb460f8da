"""Slow lookups, such as those that call a provider or git. They run on threads, so that no page waits."""

import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, Generic, TypeVar

import streamlit as st

from agent_memory.dashboard.data import context
from agent_memory.memory.context import Context

Answer = TypeVar("Answer")
_WAIT_SECONDS = 0.25
# Shorter than a refresh, so each refresh asks anew, while a burst of clicks asks once.
_ASK_AGAIN_SECONDS = 3.0
# A costly answer is kept for this many times the CPU time that it took.
_KEPT_FOR_COST = 20
# An answer that nobody has asked for in this long is too old to show.
_EXPIRY_SECONDS = 60
_POLL_SECONDS = 1


def latest(ask: Callable[..., Answer], *arguments: Hashable) -> Answer | None:
    """The last answer of `ask(context, *arguments)`. None before the first, whose arrival redraws the page."""
    if (answer := known(ask, *arguments)) is None:
        _redraw_when_answered(_question(ask, arguments))
    return answer


def known(ask: Callable[..., Answer], *arguments: Hashable) -> Answer | None:
    """Like `latest`, but it never redraws, so it adds no element that would shift the page."""
    question: _Question[Answer] = _question(ask, arguments)
    question.refresh(context())
    return answered.result() if (answered := question.answered) else None


class _Question(Generic[Answer]):
    def __init__(self, ask: Callable[..., Answer], arguments: tuple[Hashable, ...]) -> None:
        self._ask, self._arguments = ask, arguments
        self._asking = threading.Lock()
        self._kept_until = 0.0
        self.answered: Future[Answer] | None = None

    def refresh(self, ctx: Context) -> None:
        """Waits a moment, in which most answers arrive."""
        if time.monotonic() >= self._kept_until and self._asking.acquire(blocking=False):
            if time.monotonic() > self._kept_until + _EXPIRY_SECONDS:
                self.answered = None
            worker = threading.Thread(target=self._work, args=(ctx,), daemon=True)
            worker.start()
            worker.join(_WAIT_SECONDS)

    def _work(self, ctx: Context) -> None:
        outcome: Future[Answer] = Future()
        of_git = os.times().children_user
        try:
            outcome.set_result(self._ask(ctx, *self._arguments))
        except Exception as error:
            outcome.set_exception(error)
        self.answered = outcome
        cost = time.thread_time() + os.times().children_user - of_git
        self._kept_until = time.monotonic() + max(_ASK_AGAIN_SECONDS, _KEPT_FOR_COST * cost)
        self._asking.release()


_question = lru_cache(maxsize=32)(_Question[Any])


@st.fragment(run_every=_POLL_SECONDS)
def _redraw_when_answered(question: _Question[Any]) -> None:
    if question.answered:
        st.rerun()
