"""When a prompt is sent and how long it is waited for: one deadline, a queue, retries, and callers first.

Everything here runs on the gateway's event loop, so it needs no locks.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.catalog import fetch_models
from agent_memory.agents.llm.errors import PROVIDER_NAMES, Cause, ModelError
from agent_memory.agents.llm.loading import is_loaded, start_loading
from agent_memory.agents.prompts import Prompt
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

PromptFor = Callable[[int], Prompt]

# LM Studio and Ollama load a model with 4,096 tokens unless told otherwise. Gemini's figure only bounds the bill.
_CONTEXT_TOKENS: dict[Provider, int] = {"lmstudio": 4096, "ollama": 4096, "gemini": 32_768}
_SMALLEST_CONTEXT = 512
# LM Studio's and llama-server's default number of parallel requests.
_PARALLEL_CALLS = 4
_PARALLEL_GEMINI_CALLS = 16
_MOST_REQUESTS = 3
_RETRY_SECONDS = 0.25
# A provider that asks for a longer pause is not waited for: the caller has a fallback.
_LONGEST_PAUSE = 2.0
_RETRIED: frozenset[Cause] = frozenset({"reset", "server_error", "unavailable", "rate_limited"})
# What a caller still waits for a model that let the last one down. A healthy small model answers in this time.
_DOUBTING_SECONDS = 3.0
# So that a model too slow for callers still gets its jobs done.
_BACKGROUND_FACTOR = 4
# Background work that is about to finish is not thrown away for a caller.
_GRACE_SECONDS = 1.0


def context_tokens(settings: Settings, provider: Provider) -> int:
    return settings.model_context or _CONTEXT_TOKENS[provider]


@dataclass(frozen=True, slots=True)
class Completion:
    prompt: Prompt
    reply: str


@dataclass(slots=True)
class _Standing:
    """What calls have shown about one model."""

    context: int
    slots: asyncio.Semaphore
    takes_schema: bool = True
    stalled: bool = False
    # A call that its caller gave up on, left running to learn whether the model has recovered.
    probe: asyncio.Task[Completion] | None = None


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._standings: dict[tuple[Provider, str], _Standing] = {}
        self.callers = 0
        self._called = asyncio.Event()

    def allowance(self, background: bool) -> float:
        return self._settings.model_wait * (_BACKGROUND_FACTOR if background else 1)

    async def call(self, choice: ModelChoice, prompt_for: PromptFor, background: bool) -> Completion:
        deadline = asyncio.get_running_loop().time() + self.allowance(background)
        await self._load(choice.provider, deadline)
        if background:
            return await self._in_background(choice, prompt_for, deadline)
        self.callers += 1
        self._called.set()
        try:
            return await self._for_caller(choice, prompt_for, deadline)
        finally:
            self.callers -= 1
            if not self.callers:
                self._called.clear()

    async def _load(self, provider: Provider, deadline: float) -> None:
        if is_loaded(provider):
            return
        try:
            async with asyncio.timeout_at(deadline):
                await self._check_reachable(provider)
                await asyncio.wrap_future(start_loading(provider))
        except TimeoutError:
            start_loading(provider)
            raise ModelError("loading", "The agents are still loading. They will be ready in a moment.") from None

    async def _check_reachable(self, provider: Provider) -> None:
        """Spare a caller the import of ADK when there is nothing to call."""
        if provider == "gemini":
            return
        try:
            await fetch_models(self._settings, provider)
        except ModelError as error:
            if error.cause == "not_running":
                raise

    async def _for_caller(self, choice: ModelChoice, prompt_for: PromptFor, deadline: float) -> Completion:
        standing = self._standing(choice)
        if not standing.stalled:
            return await self._until(choice, prompt_for, deadline, self._settings.model_wait)
        work = asyncio.create_task(self._until(choice, prompt_for, deadline, self._settings.model_wait))
        work.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.wait([work], timeout=min(_DOUBTING_SECONDS, self._settings.model_wait / 2))
            if work.done() or not standing.stalled:
                return await work
            if standing.probe is None or standing.probe.done():
                standing.probe = work
            name = PROVIDER_NAMES[choice.provider]
            fix = "Restart it, choose a smaller model, or raise MEMORY_MODEL_WAIT."
            raise ModelError("unavailable", f"{name} did not answer in time before, and is still slow. {fix}")
        finally:
            if work is not standing.probe:
                work.cancel()

    async def _in_background(self, choice: ModelChoice, prompt_for: PromptFor, deadline: float) -> Completion:
        allowance = self.allowance(background=True)
        if choice.provider == "gemini":
            return await self._until(choice, prompt_for, deadline, allowance)
        # A local model works on one thing at a time, or slows down for each.
        if self.callers:
            raise errors.interrupted("a caller needed the model")
        work = asyncio.create_task(self._until(choice, prompt_for, deadline, allowance))
        called = asyncio.create_task(self._wait_for_caller())
        try:
            await asyncio.wait([work, called], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
            raise errors.interrupted("a caller needed the model")
        finally:
            work.cancel()
            called.cancel()

    async def _wait_for_caller(self) -> None:
        while True:
            await self._called.wait()
            await asyncio.sleep(_GRACE_SECONDS)
            if self.callers:
                return

    async def _until(self, choice: ModelChoice, prompt_for: PromptFor, deadline: float, allowed: float) -> Completion:
        standing = self._standing(choice)
        started = time.monotonic()
        try:
            async with asyncio.timeout_at(deadline), standing.slots:
                completion = await self._with_retries(choice, prompt_for, standing)
        except TimeoutError:
            # A call that spent most of its time waiting for ADK says little about the model.
            standing.stalled |= time.monotonic() - started > self._settings.model_wait / 2
            raise errors.timed_out(choice.provider, allowed) from None
        standing.stalled &= time.monotonic() - started > self._settings.model_wait
        return completion

    async def _with_retries(self, choice: ModelChoice, prompt_for: PromptFor, standing: _Standing) -> Completion:
        from agent_memory.agents.llm.runtime import run_agent

        context, takes_schema, requests = standing.context, standing.takes_schema, 0
        while True:
            prompt = prompt_for(context) if takes_schema else replace(prompt_for(context), schema=None)
            requests += 1
            try:
                reply = await run_agent(self._settings, choice, prompt)
            except ModelError as error:
                pause = error.retry_after or _RETRY_SECONDS * requests
                if requests == _MOST_REQUESTS:
                    raise
                if error.cause == "schema_refused" and takes_schema:
                    takes_schema = False
                elif error.cause == "context_exceeded" and context > _SMALLEST_CONTEXT and not prompt.media:
                    context = max(context // 2, _SMALLEST_CONTEXT)
                elif error.cause in _RETRIED and pause <= _LONGEST_PAUSE:
                    await asyncio.sleep(pause)
                else:
                    raise
            else:
                standing.context, standing.takes_schema = context, takes_schema
                return Completion(prompt, reply)

    def _standing(self, choice: ModelChoice) -> _Standing:
        key = (choice.provider, choice.model)
        if key not in self._standings:
            context = context_tokens(self._settings, choice.provider)
            slots = _PARALLEL_GEMINI_CALLS if choice.provider == "gemini" else _PARALLEL_CALLS
            self._standings[key] = _Standing(context, asyncio.Semaphore(slots))
        return self._standings[key]
