"""Scheduling model calls: loading ADK, one deadline, a concurrency limit, retries, and priority for callers.

The scheduler runs on the gateway's event loop, so it needs no locks.
"""

import asyncio
import itertools
import time
from dataclasses import dataclass, field, replace
from typing import Any

from agent_memory.agents import process
from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import PROVIDER_NAMES, Cause, ModelError
from agent_memory.agents.llm.profile import ModelProfile
from agent_memory.agents.prompt import MIN_CONTEXT, PromptBuilder
from agent_memory.config import Settings
from agent_memory.records import ModelChoice, Provider

# How long a model's profile is cached, and how long a limit that a refusal revealed is remembered.
_PROFILE_SECONDS = 60.0
_LIMIT_SECONDS = 600.0
# How long a provider's list of models may stand in for a background call that has failed.
_OUTAGE_SECONDS = 3600.0
# LM Studio's and llama-server's default number of parallel requests.
_PARALLEL_CALLS = 4
_PARALLEL_GEMINI_CALLS = 16
_MAX_ATTEMPTS = 3
_RETRY_SECONDS = 0.25
# A provider that asks for a longer pause is not waited for: the caller has a fallback.
_MAX_RETRY_SECONDS = 2.0
_RETRYABLE: frozenset[Cause] = frozenset({"reset", "crashed", "server_error", "unavailable", "rate_limited"})
# How long a caller waits for a model whose last call timed out. A healthy small model answers in this time.
_STALLED_SECONDS = 3.0
# So that a model too slow for callers still gets its jobs done.
_BACKGROUND_FACTOR = 4
# A client's model reads a large batch in each call.
_CLIENT_FACTOR = 10
# A background call that is about to finish is not thrown away for a caller.
_GRACE_SECONDS = 1.0


@dataclass(slots=True)
class _ModelState:
    """What earlier calls have shown about one model."""

    slots: asyncio.Semaphore
    profile: ModelProfile | None = None
    profile_until: float = 0.0
    # Fields of the profile that refusals have corrected, each until a time: the user may load the model anew.
    limits: dict[str, tuple[Any, float]] = field(default_factory=dict)
    overflowed_until: float = 0.0
    # Why the last call failed, if any other would have.
    outage: Cause | None = None
    outage_until: float = 0.0
    stalled: bool = False
    # A call that its caller gave up on, left running to learn whether the model has recovered.
    probe: asyncio.Task[Any] | None = None

    def limit(self, **fields: Any) -> None:
        self.limits |= {name: (value, time.monotonic() + _LIMIT_SECONDS) for name, value in fields.items()}

    def limited(self, profile: ModelProfile) -> ModelProfile:
        current = {name: value for name, (value, until) in self.limits.items() if until > time.monotonic()}
        return replace(profile, **current)

    def overflowed(self, context: int) -> None:
        """One overflow is likely a text with many short tokens, such as a log. A second shows a smaller context."""
        if time.monotonic() < self.overflowed_until:
            self.limit(context=context)
        self.overflowed_until = time.monotonic() + _LIMIT_SECONDS


class CallScheduler:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._states: dict[tuple[Provider, str], _ModelState] = {}
        self.callers = 0
        self._has_callers = asyncio.Event()

    def timeout(self, choice: ModelChoice, background: bool) -> float:
        factor = _CLIENT_FACTOR if choice.is_client else _BACKGROUND_FACTOR if background else 1
        return self._settings.model_wait * factor

    async def profile(self, choice: ModelChoice, *, background: bool = False) -> ModelProfile:
        """Raises at once, without waiting for ADK, if a local server is not running."""
        state = self._state(choice)
        # What is loaded can change at any moment.
        outdated = background and state.profile is not None and state.profile.evicts is not None
        if state.profile is None or outdated or time.monotonic() > state.profile_until:
            # Imported late, so that a server starts without loading httpx.
            from agent_memory.agents.llm.catalog import fetch_profile

            state.profile = await fetch_profile(self._settings, choice)
            state.profile_until = time.monotonic() + _PROFILE_SECONDS
        return state.profile

    async def preload(self, choice: ModelChoice) -> None:
        await self._require_running(choice, background=True)
        # Even if it is loaded, since this also restarts the child's idle time.
        await process.load(choice.provider)

    async def call(self, choice: ModelChoice, build: PromptBuilder, background: bool, is_long: bool) -> Any:
        """The agent's checked result. A long task gets a background call's time, even if a caller waits for it."""
        timeout = self.timeout(choice, background or is_long)
        deadline = asyncio.get_running_loop().time() + timeout
        await self._load(choice, build, deadline, background)
        if background or choice.is_client:
            return await self._in_background(choice, build, deadline)
        self.callers += 1
        self._has_callers.set()
        try:
            return await self._for_caller(choice, build, deadline, timeout)
        finally:
            self.callers -= 1
            if not self.callers:
                self._has_callers.clear()

    async def _load(self, choice: ModelChoice, build: PromptBuilder, deadline: float, background: bool) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                profile = await self.profile(choice, background=background)
                await self._require_running(choice, background)
        except TimeoutError:
            raise errors.timed_out(choice.provider, self.timeout(choice, background)) from None
        # Raises if the task does not suit this model, without waiting for ADK.
        build(profile)
        if background and profile.evicts and not self._settings.model_may_evict:
            raise errors.would_evict(choice)
        try:
            async with asyncio.timeout_at(deadline):
                if not process.is_loaded(choice.provider):
                    await process.load(choice.provider)
        except TimeoutError:
            raise ModelError("loading", "The agents are still loading. They will be ready in a moment.") from None

    async def _require_running(self, choice: ModelChoice, background: bool) -> None:
        """So that ADK is not loaded for nothing, nor kept loaded by background calls that all fail alike."""
        from agent_memory.agents.llm.catalog import require_running

        state = self._state(choice)
        suspected = state.outage if background and time.monotonic() < state.outage_until else None
        if suspected or not process.is_loaded(choice.provider):
            await require_running(self._settings, choice, suspected)

    async def _for_caller(self, choice: ModelChoice, build: PromptBuilder, deadline: float, timeout: float) -> Any:
        state = self._state(choice)
        if not state.stalled:
            return await self._with_deadline(choice, build, deadline, timeout)
        task = asyncio.create_task(self._with_deadline(choice, build, deadline, timeout))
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

    async def _in_background(self, choice: ModelChoice, build: PromptBuilder, deadline: float) -> Any:
        timeout = self.timeout(choice, background=True)
        if choice.provider == "gemini" or choice.is_client:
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

    async def _with_deadline(self, choice: ModelChoice, build: PromptBuilder, deadline: float, timeout: float) -> Any:
        state = self._state(choice)
        started = time.monotonic()
        try:
            async with asyncio.timeout_at(deadline), state.slots:
                result = await self._with_retries(choice, build, state)
        except TimeoutError:
            # A call that spent most of its time waiting for ADK says little about the model.
            state.stalled |= time.monotonic() - started > self._settings.model_wait / 2
            raise errors.timed_out(choice.provider, timeout) from None
        except ModelError as error:
            # A server that is starting says little, and may come back with another model.
            state.profile = None if error.is_outage else state.profile
            state.outage = error.cause if error.is_outage else None
            state.outage_until = time.monotonic() + _OUTAGE_SECONDS
            state.stalled &= not error.is_bad_reply or time.monotonic() - started > self._settings.model_wait
            raise
        state.outage = None
        state.stalled &= time.monotonic() - started > self._settings.model_wait
        return result

    async def _with_retries(self, choice: ModelChoice, build: PromptBuilder, state: _ModelState) -> Any:
        from agent_memory.agents.run import AgentRun, Target

        profile = first = state.limited(await self.profile(choice))
        try:
            for attempt in itertools.count(1):
                run = AgentRun(Target(self._settings, choice, profile), build)
                try:
                    return await process.run_agent(run)
                except ModelError as error:
                    # A client retries by itself, and each of our calls to it counts against the budget.
                    if attempt == _MAX_ATTEMPTS or choice.is_client:
                        raise
                    profile = await _for_retry(profile, error, attempt, can_shorten=not run.prompt.media)
                finally:
                    if run.refused_tools:
                        state.limit(calls_tools=False)
        finally:
            if profile.takes_schema != first.takes_schema:
                state.limit(takes_schema=False)
            if profile.context != first.context:
                state.overflowed(profile.context)

    def _state(self, choice: ModelChoice) -> _ModelState:
        key = (choice.provider, choice.model)
        if key not in self._states:
            slots = _PARALLEL_GEMINI_CALLS if choice.provider == "gemini" else _PARALLEL_CALLS
            self._states[key] = _ModelState(asyncio.Semaphore(slots))
        return self._states[key]


async def _for_retry(profile: ModelProfile, error: ModelError, attempt: int, *, can_shorten: bool) -> ModelProfile:
    """The profile to try next, after any pause. Raises the error if another attempt would not help."""
    if error.cause == "schema_refused" and profile.takes_schema:
        return replace(profile, takes_schema=False)
    if error.cause == "context_exceeded" and profile.context > MIN_CONTEXT and can_shorten:
        return replace(profile, context=max(profile.context // 2, MIN_CONTEXT))
    pause = error.retry_after or _RETRY_SECONDS * attempt
    if error.cause not in _RETRYABLE or pause > _MAX_RETRY_SECONDS:
        raise error
    await asyncio.sleep(pause)
    return profile
