"""The synchronous, thread-safe face of the three agents."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace

from agent_memory.agents import parsing, prompts
from agent_memory.agents.llm import errors
from agent_memory.agents.llm.dispatch import Completion, Dispatcher, PromptFor
from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.llm.loading import start_loading
from agent_memory.agents.proposals import Answer, Evidence, Extraction, Insight
from agent_memory.config import Settings
from agent_memory.records import ModelChoice

# The file goes inside the request. In base64 this is well below Gemini's limit there, 50 MB for a PDF.
MEDIA_BYTES = 20 * 1024 * 1024
# A first try is greedy. A later one samples, or it would only repeat the reply that was refused.
_RETRY_TEMPERATURE = 0.6


class ModelGateway:
    """Each method makes one model call on the good path, and returns what validated or raises ModelError.

    A `background` call has no caller waiting: it gets more time, and gives way to calls that have one.
    """

    def __init__(self, settings: Settings, choose: Callable[[], ModelChoice]) -> None:
        self._choose = choose
        self._dispatcher = Dispatcher(settings)
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._in_flight: set[Future[Completion]] = set()
        self._closed = False

    def preload(self) -> None:
        """Start loading ADK, if a model is chosen, and return at once."""
        if (provider := self._choose().provider) != "none":
            start_loading(provider)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            loop, self._loop = self._loop, None
            calls = list(self._in_flight)
        for call in calls:
            call.cancel()
        if loop:
            loop.call_soon_threadsafe(loop.stop)

    def choice(self) -> ModelChoice:
        return self._choose()

    def reads_media(self) -> bool:
        return self._choose().provider == "gemini"

    def has_callers(self) -> bool:
        """Whether someone is waiting for the model now."""
        return self._dispatcher.callers > 0

    def longest_wait(self, *, background: bool = False) -> float:
        """The seconds after which a call is sure to have ended."""
        return self._dispatcher.allowance(background)

    def enrich(self, text: str, *, background: bool = False, again: bool = False) -> Extraction:
        completion = self._ask(lambda context: prompts.ingest_prompt(text, context), background, again)
        return parsing.parse_extraction(completion.reply, text)

    def answer(self, question: str, evidence: Sequence[Evidence]) -> Answer:
        """Answer from the evidence, which comes best first."""
        completion = self._ask(lambda context: prompts.query_prompt(question, evidence, context))
        return parsing.parse_answer(completion.reply, question, completion.prompt.shown)

    def consolidate(self, evidence: Sequence[Evidence], *, background: bool = False, again: bool = False) -> Insight:
        completion = self._ask(lambda context: prompts.consolidate_prompt(evidence, context), background, again)
        return parsing.parse_insight(completion.reply, completion.prompt.shown)

    def describe_media(self, data: bytes, mime_type: str, *, background: bool = True) -> str:
        """A summary of an image, a recording, a video or a scanned PDF, then the words in it."""
        choice = self._choose()
        if choice.provider != "gemini":
            raise ModelError("unsupported", "Only Gemini reads media. Switch with `agent-memory model gemini`.")
        if len(data) > MEDIA_BYTES:
            raise ModelError("rejected", f"Media files are read up to {MEDIA_BYTES >> 20} MB. Shorten or compress it.")
        completion = self._run(choice, lambda _: prompts.media_prompt(data, mime_type), background)
        return parsing.parse_description(completion.reply)

    def _ask(self, prompt_for: PromptFor, background: bool = False, again: bool = False) -> Completion:
        choice = self._choose()
        if choice.provider == "none":
            raise errors.disabled()
        temperature = _RETRY_TEMPERATURE if again else 0.0
        return self._run(choice, lambda context: replace(prompt_for(context), temperature=temperature), background)

    def _run(self, choice: ModelChoice, prompt_for: PromptFor, background: bool) -> Completion:
        with self._lock:
            if self._closed:
                raise errors.interrupted("the memory is closing")
            self._loop = self._loop or _start_loop()
            call = asyncio.run_coroutine_threadsafe(self._dispatcher.call(choice, prompt_for, background), self._loop)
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
        # Closing the runner cancels what is left and lets it close its connections.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_forever()

    threading.Thread(target=run, name="model-calls", daemon=True).start()
    return loop
