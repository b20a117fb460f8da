"""The child process that runs ADK. Python cannot unload a module, so ending a process is how its memory goes back.

All of a program's gateways share one child. It starts when a call needs it, and ends when its input is closed: after
some idle minutes, or because the program has ended, however it did.

A call is a numbered conversation, in pickles over the child's standard streams. We send a function's name and
arguments. The child sends `Ask` for each method of the run that it needs, waits for the answer, and ends with `Done`.
"""

import asyncio
import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, TYPE_CHECKING, Any

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import ModelError
from agent_memory.records import CLIENT_PROVIDERS, Provider

if TYPE_CHECKING:
    from agent_memory.agents.run import AgentRun

# Longer than the pauses within a piece of work. Loading again takes some seconds.
IDLE_SECONDS = 300.0
# -P: a repository must not be able to stand in for the package.
_COMMAND = (sys.executable, "-P", "-m", "agent_memory.agents.worker")


@dataclass(frozen=True, slots=True)
class Ask:
    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Done:
    """From us, it cancels the call."""

    error: ModelError | None = None


def read_messages(pipe: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Until the other side is gone or cannot be understood, as after an upgrade under a running server."""
    with suppress(Exception):
        while True:
            yield pickle.load(pipe)


class _Child:
    def __init__(self) -> None:
        self.loaded: set[Provider] = set()
        self._listeners: dict[int, Callable[[Ask | Done], object]] = {}
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._has_ended = False
        try:
            self._process = subprocess.Popen(
                _COMMAND,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # What the SDKs log quotes prompts.
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
                # Windows could not rename or delete the folder that it runs in.
                cwd=Path(sys.executable).parent,
                # Ctrl+C is for the program, which may want its calls finished.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise errors.cannot_load(error) from None
        self._reader = threading.Thread(target=self._read, args=[self._process.stdout], name="adk-read", daemon=True)
        self._reader.start()
        threading.Thread(target=self._write, args=[self._process.stdin], name="adk-write", daemon=True).start()

    @property
    def is_running(self) -> bool:
        # A forked program inherits no threads, and starts its own child.
        return not self._has_ended and self._reader.is_alive()

    def listen(self, number: int, listener: Callable[[Ask | Done], object]) -> None:
        self._listeners[number] = listener

    def send(self, number: int, message: object) -> None:
        self._outbox.put(pickle.dumps((number, message)))

    def hang_up(self, number: int) -> None:
        del self._listeners[number]
        self.send(number, Done())

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while message := self._next_message():
                pipe.write(message)
                pipe.flush()

    def _next_message(self) -> bytes | None:
        while True:
            with suppress(Empty):
                return self._outbox.get(timeout=IDLE_SECONDS)
            with _lock:
                if not self._listeners:
                    self._has_ended = True
                    return None

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for number, message in read_messages(pipe):
                self._deliver(number, message)
        with _lock:
            self._has_ended = True
        self._outbox.put(None)
        for number in list(self._listeners):
            self._deliver(number, Done(errors.crashed()))
        self._process.wait()

    def _deliver(self, number: int, message: Ask | Done) -> None:
        # The call may have been given up, and its event loop closed.
        with suppress(KeyError, RuntimeError):
            self._listeners[number](message)


_lock = threading.Lock()
_numbers = itertools.count()
_child: _Child | None = None


def is_loaded(provider: Provider) -> bool:
    return _child is not None and _child.is_running and _sdk_of(provider) in _child.loaded


async def load(provider: Provider) -> None:
    """Import what this provider's calls need, which takes seconds. The child goes on if this is cancelled."""
    child = await _converse(("load", _sdk_of(provider)))
    child.loaded.add(_sdk_of(provider))


async def run_agent(run: "AgentRun") -> Any:
    """The checked result. Raises ModelError."""
    if not is_loaded(provider := run.target.choice.provider):
        await load(provider)
    await _converse(("run", run.target, run.prompt.agent), run)
    if run.result is None:
        raise errors.invalid_reply("it was empty")
    return run.result


def _sdk_of(provider: Provider) -> Provider:
    """Loading makes a dummy call through the provider's SDK. A client has none, and Gemini's is the lighter."""
    return "gemini" if provider in CLIENT_PROVIDERS else provider


async def _converse(opening: tuple[Any, ...], run: "AgentRun | None" = None) -> _Child:
    loop, inbox = asyncio.get_running_loop(), asyncio.Queue[Ask | Done]()
    with _conversation(lambda message: loop.call_soon_threadsafe(inbox.put_nowait, message)) as (child, number):
        child.send(number, opening)
        while isinstance(message := await inbox.get(), Ask):
            try:
                answer = await getattr(run, message.method)(*message.arguments)
            except ModelError as error:
                answer = error
            except Exception as error:
                answer = errors.not_followed(error)
            child.send(number, answer)
    if message.error:
        raise message.error
    return child


@contextmanager
def _conversation(listener: Callable[[Ask | Done], object]) -> Iterator[tuple[_Child, int]]:
    global _child
    with _lock:
        if _child is None or not _child.is_running:
            _child = _Child()
        child, number = _child, next(_numbers)
        child.listen(number, listener)
    try:
        yield child, number
    finally:
        child.hang_up(number)
