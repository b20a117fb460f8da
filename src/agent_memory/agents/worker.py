"""The program of the child process that runs ADK. `process.py` starts it, and describes the messages."""

import asyncio
import gc
import os
import pickle
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import IO, Any, cast

from agent_memory.agents.llm import errors
from agent_memory.agents.llm.errors import ModelError
from agent_memory.agents.process import Ask, Done, read_messages
from agent_memory.agents.prompt import Agent
from agent_memory.agents.run import AgentRun, Target
from agent_memory.records import Provider

_loading = threading.Lock()


class _RemoteRun:
    """Stands for the server's `AgentRun`."""

    def __init__(self, send: Callable[[Ask], None]) -> None:
        self.answers = asyncio.Queue[Any]()
        self._send = send
        # ADK runs a reply's tool calls side by side.
        self._one_at_a_time = asyncio.Lock()

    def __getattr__(self, method: str) -> Callable[..., Awaitable[Any]]:
        async def ask(*arguments: Any) -> Any:
            async with self._one_at_a_time:
                self._send(Ask(method, arguments))
                if isinstance(answer := await self.answers.get(), ModelError):
                    raise answer
                return answer

        return ask


class _Calls:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._open: dict[int, tuple[asyncio.Task[None], _RemoteRun]] = {}

    def receive(self, number: int, message: Any) -> None:
        if number not in self._open:
            run = _RemoteRun(partial(self._send, number))
            self._open[number] = asyncio.create_task(self._serve(number, message, run)), run
        elif isinstance(message, Done):
            self._open.pop(number)[0].cancel()
        else:
            self._open[number][1].answers.put_nowait(message)

    async def _serve(self, number: int, opening: tuple[Any, ...], run: _RemoteRun) -> None:
        function, *arguments = opening
        try:
            await (asyncio.to_thread(_load, *arguments) if function == "load" else _run(run, *arguments))
        except ModelError as error:
            self._send(number, Done(error))
        except Exception as error:
            self._send(number, Done(errors.cannot_load(error)))
        else:
            self._send(number, Done())

    def _send(self, number: int, message: Ask | Done) -> None:
        self._pipe.write(pickle.dumps((number, message)))
        self._pipe.flush()


def _load(provider: Provider) -> None:
    with _loading:
        # Imports make no garbage, yet the collector would go through their objects many times.
        gc.disable()
        try:
            from agent_memory.agents import runtime

            if runtime.warm_up(provider):
                gc.freeze()
        finally:
            gc.enable()


async def _run(run: _RemoteRun, target: Target, agent: Agent) -> None:
    from agent_memory.agents import runtime

    await runtime.run_agent(agent, runtime.Exchange(target, cast(AgentRun, run)))


def main() -> None:
    # The pipes move off the standard streams. Libraries print there, and on Windows a DLL cannot be loaded while a
    # thread reads standard input.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):
        os.dup2(nowhere, stream)
    loop, calls = asyncio.new_event_loop(), _Calls(outgoing)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    for number, message in read_messages(incoming):
        loop.call_soon_threadsafe(calls.receive, number, message)
    # Whatever it is in the middle of, nobody waits for it.
    os._exit(0)


if __name__ == "__main__":
    main()
