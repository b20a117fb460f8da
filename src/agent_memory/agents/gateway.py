"""The synchronous, thread-safe interface to the three agents."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from agent_memory.agents import batching, consolidate, distil, ingest, query
from agent_memory.agents.consolidate import Insight
from agent_memory.agents.evidence import Evidence, may_read, origins_of
from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import Cause, ModelError
from agent_memory.agents.llm.profile import ModelProfile, assumed, readable_clients
from agent_memory.agents.lookups import Library, Lookups
from agent_memory.agents.prompt import AgentPrompt, T
from agent_memory.agents.scheduling import CallScheduler
from agent_memory.config import Settings
from agent_memory.records import NO_CLIENT, ModelChoice

# The file goes inside the request. In base64 this is well below Gemini's limit there, 50 MB for a PDF.
MEDIA_BYTES = 20 * 1024 * 1024
# A first try is greedy. A later one samples, or it would only repeat the reply that was refused.
_RETRY_TEMPERATURE = 0.6
# How long callers are told that a provider is not running without asking it again. Starting one takes longer.
_DOWN_SECONDS = 1.0


Task = Literal["summaries", "insights", "rules", "requests"]
# Wraps each call that counts against the daily budget, and raises ModelError if the task may not make one now.
Meter = Callable[[ModelChoice, Task], AbstractContextManager[object]]


class Note(NamedTuple):
    text: str
    rivals: Sequence[Evidence] = ()
    cues: bool = True


class ModelGateway:
    """Each agent's method runs it once unless it has to retry, and returns a checked result or raises ModelError.

    A `background` call has no caller waiting: it gets more time, and yields to calls that have one.
    """

    def __init__(
        self, settings: Settings, choose: Callable[[], ModelChoice], meter: Meter = lambda *_: nullcontext()
    ) -> None:
        self._meter = meter
        self._settings = settings
        self._choose = choose
        self._scheduler = CallScheduler(settings)
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._in_flight: set[Future[Any]] = set()
        self._closed = False
        self._down: dict[ModelChoice, tuple[Cause, str, float]] = {}

    def preload(self) -> None:
        """Load ADK if the provider is running and callers would wait for it."""
        with suppress(ModelError):
            if not (choice := self._chosen()).is_client:
                self._wait(lambda: self._scheduler.preload(choice))

    def was_down(self, choice: ModelChoice) -> bool:
        """Whether the provider was not running when it was last asked."""
        return choice in self._down

    def known_outage(self, choice: ModelChoice) -> ModelError | None:
        """The error of a provider that was not running a moment ago. It asks no provider."""
        cause, message, until = self._down.get(choice, ("not_running", "", 0))
        return ModelError(cause, message) if time.monotonic() < until else None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for call in self._in_flight:
                call.cancel()
            if self._loop:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._loop = None

    def choice(self) -> ModelChoice:
        return self._choose()

    def reads_media(self) -> bool:
        return self._choose().provider == "gemini"

    def profile(self) -> ModelProfile:
        """Raises ModelError if there is no model, or its provider is not running."""
        choice = self._chosen()
        try:
            return self._reach(choice, lambda: asyncio.wait_for(self._scheduler.profile(choice), self.longest_wait()))
        except TimeoutError:
            raise errors.timed_out(choice.provider, self.longest_wait()) from None

    def readable_clients(self) -> frozenset[str] | None:
        """The clients whose turns the model may read, or None for all turns and commits. Raises like `profile`."""
        choice = self._chosen()
        if outage := self.known_outage(choice):
            raise outage
        known = assumed(self._settings, choice)
        is_settled = known.hosted or self._settings.send_sessions
        return readable_clients(self._settings, choice, known if is_settled else self.profile())

    def learns_from(self) -> frozenset[str] | None:
        """The clients whose turns a chosen model reads for rules, or None for all. It asks no provider."""
        if (choice := self._choose()).provider == "none" or choice.origin == "default":
            return frozenset()
        model, size = assumed(self._settings, choice), self._settings.model_size
        is_small = size == "small" if size in ("small", "large") else model.small
        return frozenset() if is_small else readable_clients(self._settings, choice, model)

    def has_callers(self) -> bool:
        """Whether someone is waiting for the model now."""
        return self._scheduler.callers > 0

    def longest_wait(self, *, background: bool = False) -> float:
        """The longest that a call can take, in seconds."""
        return self._scheduler.timeout(self._choose(), background)

    def enrich(
        self,
        text: str,
        rivals: Sequence[Evidence] = (),
        *,
        cues: bool = True,
        background: bool = False,
        again: bool = False,
    ) -> ingest.Extraction:
        return self._ask(
            lambda model: ingest.build_prompt(text, model, rivals, cues=cues),
            origins_of(rivals),
            background,
            again,
            "summaries",
        )

    def enrich_all(self, notes: Sequence[Note]) -> list[batching.Outcome]:
        """In one background call. A note that the reply fails for has its error in the list."""
        builders = [partial(ingest.build_prompt, one.text, rivals=one.rivals, cues=one.cues) for one in notes]
        shown = origins_of(rival for one in notes for rival in one.rivals)
        return self._ask(partial(batching.build_prompt, builders), shown, background=True, task="summaries")

    def answer(self, question: str, evidence: Sequence[Evidence], library: Library | None = None) -> query.Answer:
        """Answer from the evidence, which comes best first, and from what the model looks up in the library."""
        lookups = Lookups(library, self.longest_wait()) if library else None
        origins = origins_of(evidence)
        if library:
            # What a lookup could return counts as shown.
            origins |= {NO_CLIENT} if library.clients is None else library.clients
        return self._ask(lambda model: query.build_prompt(question, evidence, model, lookups), origins)

    def consolidate(self, evidence: Sequence[Evidence], *, background: bool = False, again: bool = False) -> Insight:
        task: Task = "insights" if background else "requests"
        return self._ask(partial(consolidate.build_prompt, evidence), origins_of(evidence), background, again, task)

    def distil(self, batch: distil.Batch, *, background: bool = False, again: bool = False) -> distil.Reading:
        return self._ask(partial(distil.build_prompt, batch), batch.origins, background, again, "rules")

    def describe_media(self, data: bytes, mime_type: str, *, background: bool = True) -> str:
        """A summary of an image, a recording, a video or a scanned PDF, then the words in it."""
        choice = self._choose()
        if choice.provider != "gemini":
            raise ModelError("unsupported", "Only Gemini reads media. Switch with `agent-memory model gemini`.")
        if len(data) > MEDIA_BYTES:
            raise ModelError("rejected", f"Media files are read up to {MEDIA_BYTES >> 20} MB. Shorten or compress it.")
        return self._run(choice, lambda _: ingest.build_media_prompt(data, mime_type), background)

    def _chosen(self) -> ModelChoice:
        if (choice := self._choose()).provider == "none":
            raise errors.disabled()
        return choice

    def _ask(
        self,
        build: Callable[[ModelProfile], AgentPrompt[T]],
        origins: frozenset[str],
        background: bool = False,
        again: bool = False,
        task: Task = "requests",
    ) -> T:
        """`origins` are those of all that the prompt may show. The model may have been switched since it was chosen."""
        choice = self._chosen()

        def build_checked(model: ModelProfile) -> AgentPrompt[T]:
            if not may_read(readable_clients(self._settings, choice, model), origins):
                raise errors.withheld()
            return replace(build(model), temperature=_RETRY_TEMPERATURE if again else 0.0)

        with self._meter(choice, task) if choice.is_client or task == "rules" else nullcontext():
            return self._run(choice, build_checked, background, is_long=task == "rules")

    def _run(
        self,
        choice: ModelChoice,
        build: Callable[[ModelProfile], AgentPrompt[T]],
        background: bool,
        is_long: bool = False,
    ) -> T:
        result: T = self._reach(choice, lambda: self._scheduler.call(choice, build, background, is_long))
        return result

    def _reach(self, choice: ModelChoice, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        try:
            result = self._wait(start)
        except ModelError as error:
            told = error
            # The default provider is only a guess at what the user might run.
            if choice.origin == "default" and error.cause in ("not_running", "wrong_address"):
                told = errors.disabled()
            if told.cause in ("not_running", "disabled") and not choice.is_client:
                self._down[choice] = told.cause, str(told), time.monotonic() + _DOWN_SECONDS
            raise told from None
        self._down.pop(choice, None)
        return result

    def _wait(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with self._lock:
            if self._closed:
                raise errors.interrupted("the memory is closing")
            self._loop = self._loop or _start_loop()
            call = asyncio.run_coroutine_threadsafe(start(), self._loop)
            self._in_flight.add(call)
        try:
            return call.result()
        except CancelledError:
            raise errors.interrupted("the memory is closing") from None
        finally:
            call.cancel()
            with self._lock:
                self._in_flight.discard(call)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        # Closing the runner cancels the remaining tasks and lets them close their connections.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_forever()

    threading.Thread(target=run, name="model-calls", daemon=True).start()
    return loop
