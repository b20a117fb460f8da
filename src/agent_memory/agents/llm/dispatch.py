"""Scheduling model calls: loading ADK, one deadline, a concurrency limit, retries, and priority for callers.

The dispatcher runs on the gateway's event loop, so it needs no locks.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.catalog import fetch_models
from agent_memory.agents.llm.errors import PROVIDER_NAMES, Cause, ModelError
from agent_memory.agents.prompt import Prompt
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

# Builds the prompt for a context length in tokens.
PromptBuilder = Callable[[int], Prompt[Any]]
# The prompt that was sent, and the model's reply.
Completion = tuple[Prompt[Any], str]

# LM Studio and Ollama load a model with 4,096 tokens unless told otherwise. Gemini's figure only bounds the bill.
_CONTEXT_TOKENS: dict[Provider, int] = {"lmstudio": 4096, "ollama": 4096, "gemini": 32_768}
_MIN_CONTEXT = 512
# LM Studio's and llama-server's default number of parallel requests.
_PARALLEL_CALLS = 4
_PARALLEL_GEMINI_CALLS = 16
_MAX_REQUESTS = 3
_RETRY_SECONDS = 0.25
# A provider that asks for a longer pause is not waited for: the caller has a fallback.
_MAX_RETRY_SECONDS = 2.0
_RETRYABLE: frozenset[Cause] = frozenset({"reset", "server_error", "unavailable", "rate_limited"})
# How long a caller waits for a model whose last call timed out. A healthy small model answers in this time.
_STALLED_SECONDS = 3.0
# So that a model too slow for callers still gets its jobs done.
_BACKGROUND_FACTOR = 4
# A background call that is about to finish is not thrown away for a caller.
_GRACE_SECONDS = 1.0

_loads: dict[Provider, Future[None]] = {}
_loads_lock = threading.Lock()
# Two threads that import the same packages in a different order can deadlock or see half a module.
_import_lock = threading.Lock()


def context_tokens(settings: Settings, provider: Provider) -> int:
    return settings.model_context or _CONTEXT_TOKENS[provider]


def start_loading(provider: Provider) -> Future[None]:
    """Import ADK on a background thread, once a process, since it takes seconds."""
    with _loads_lock:
        if provider not in _loads:
            load = _loads[provider] = Future[None]()
            # A running future cannot be cancelled by one of its waiters.
            load.set_running_or_notify_cancel()
            threading.Thread(target=_import_adk, args=(load, provider), name="adk-import", daemon=True).start()
        return _loads[provider]


def _import_adk(load: Future[None], provider: Provider) -> None:
    try:
        with _import_lock:
            from agent_memory.agents.llm import runtime

            runtime.warm_up(provider)
    except Exception as error:
        message = f"Google ADK cannot be loaded ({type(error).__name__}: {error}). Install agent-memory again."
        load.set_exception(ModelError("unavailable", message))
    else:
        load.set_result(None)


@dataclass(slots=True)
class _ModelState:
    """What earlier calls have shown about one model."""

    context: int
    slots: asyncio.Semaphore
    supports_schema: bool = True
    stalled: bool = False
    # A call that its caller gave up on, left running to learn whether the model has recovered.
    probe: asyncio.Task[Completion] | None = None


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._states: dict[tuple[Provider, str], _ModelState] = {}
        self.callers = 0
        self._has_callers = asyncio.Event()

    def timeout(self, background: bool) -> float:
        return self._settings.model_wait * (_BACKGROUND_FACTOR if background else 1)

    async def call(self, choice: ModelChoice, build: PromptBuilder, background: bool) -> Completion:
        deadline = asyncio.get_running_loop().time() + self.timeout(background)
        await self._load(choice.provider, deadline)
        if background:
            return await self._in_background(choice, build, deadline)
        self.callers += 1
        self._has_callers.set()
        try:
            return await self._for_caller(choice, build, deadline)
        finally:
            self.callers -= 1
            if not self.callers:
                self._has_callers.clear()

    async def _load(self, provider: Provider, deadline: float) -> None:
        if (load := _loads.get(provider)) and load.done() and load.exception() is None:
            return
        try:
            async with asyncio.timeout_at(deadline):
                if provider != "gemini":
                    await self._check_reachable(provider)
                await asyncio.wrap_future(start_loading(provider))
        except TimeoutError:
            start_loading(provider)
            raise ModelError("loading", "The agents are still loading. They will be ready in a moment.") from None

    async def _check_reachable(self, provider: Provider) -> None:
        """Fail at once, without waiting for ADK, if a local server is not running."""
        try:
            await fetch_models(self._settings, provider)
        except ModelError as error:
            if error.cause == "not_running":
                raise

    async def _for_caller(self, choice: ModelChoice, build: PromptBuilder, deadline: float) -> Completion:
        state = self._state(choice)
        if not state.stalled:
            return await self._with_deadline(choice, build, deadline, self._settings.model_wait)
        task = asyncio.create_task(self._with_deadline(choice, build, deadline, self._settings.model_wait))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([task], timeout=min(_STALLED_SECONDS, self._settings.model_wait / 2))
            if task.done() or not state.stalled:
                return await task
            if state.probe is None or state.probe.done():
                state.probe = task
            name = PROVIDER_NAMES[choice.provider]
            fix = "Restart it, choose a smaller model, or raise MEMORY_MODEL_WAIT."
            raise ModelError("unavailable", f"{name} did not answer in time before, and is still slow. {fix}")
        finally:
            if task is not state.probe:
                task.cancel()

    async def _in_background(self, choice: ModelChoice, build: PromptBuilder, deadline: float) -> Completion:
        timeout = self.timeout(background=True)
        if choice.provider == "gemini":
            return await self._with_deadline(choice, build, deadline, timeout)
        # A local model works on one thing at a time, or slows down for each.
        if self.callers:
            raise errors.interrupted("a caller needed the model")
        task = asyncio.create_task(self._with_deadline(choice, build, deadline, timeout))
        preempted = asyncio.create_task(self._wait_for_caller())
        try:
            await asyncio.wait([task, preempted], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise errors.interrupted("a caller needed the model")
        finally:
            task.cancel()
            preempted.cancel()

    async def _wait_for_caller(self) -> None:
        while True:
            await self._has_callers.wait()
            await asyncio.sleep(_GRACE_SECONDS)
            if self.callers:
                return

    async def _with_deadline(
        self, choice: ModelChoice, build: PromptBuilder, deadline: float, timeout: float
    ) -> Completion:
        state = self._state(choice)
        started = time.monotonic()
        try:
            async with asyncio.timeout_at(deadline), state.slots:
                completion = await self._with_retries(choice, build, state)
        except TimeoutError:
            # A call that spent most of its time waiting for ADK says little about the model.
            state.stalled |= time.monotonic() - started > self._settings.model_wait / 2
            raise errors.timed_out(choice.provider, timeout) from None
        state.stalled &= time.monotonic() - started > self._settings.model_wait
        return completion

    async def _with_retries(self, choice: ModelChoice, build: PromptBuilder, state: _ModelState) -> Completion:
        from agent_memory.agents.llm.runtime import run_agent

        context, supports_schema, requests = state.context, state.supports_schema, 0
        while True:
            prompt = build(context) if supports_schema else replace(build(context), schema=None)
            requests += 1
            try:
                reply = await run_agent(self._settings, choice, prompt)
            except ModelError as error:
                pause = error.retry_after or _RETRY_SECONDS * requests
                if requests == _MAX_REQUESTS:
                    raise
                if error.cause == "schema_refused" and supports_schema:
                    supports_schema = False
                elif error.cause == "context_exceeded" and context > _MIN_CONTEXT and not prompt.media:
                    context = max(context // 2, _MIN_CONTEXT)
                elif error.cause in _RETRYABLE and pause <= _MAX_RETRY_SECONDS:
                    await asyncio.sleep(pause)
                else:
                    raise
            else:
                state.context, state.supports_schema = context, supports_schema
                return prompt, reply

    def _state(self, choice: ModelChoice) -> _ModelState:
        key = (choice.provider, choice.model)
        if key not in self._states:
            context = context_tokens(self._settings, choice.provider)
            slots = _PARALLEL_GEMINI_CALLS if choice.provider == "gemini" else _PARALLEL_CALLS
            self._states[key] = _ModelState(context, asyncio.Semaphore(slots))
        return self._states[key]
