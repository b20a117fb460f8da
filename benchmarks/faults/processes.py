"""The product in processes of its own, which can be killed, and a client that costs little CPU."""

import http.client
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from agent_memory.app import App
from agent_memory.cli.main import run
from agent_memory.config import load_settings
from agent_memory.memory.admin.verify import verify
from tests.support.ports import reserved_port

_SETTINGS = ("MEMORY_", "MODEL", "LMSTUDIO_", "OLLAMA_", "GOOGLE_", "GEMINI_")
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
# Catches a hang, and measures nothing.
PATIENCE_SECONDS = 200
# What a client meets when its server dies.
CUT_OFF = (OSError, http.client.HTTPException)

if "forkserver" in multiprocessing.get_all_start_methods():
    _processes: Any = multiprocessing.get_context("forkserver")
    _processes.set_forkserver_preload(["benchmarks.faults.warm"])
else:
    _processes = multiprocessing.get_context("spawn")


class ToolError(Exception):
    """The server answered a call with an error."""


def wait_for(condition: Callable[[], Any], pause: float = 0.02) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {PATIENCE_SECONDS} s")
        time.sleep(pause)
    return value


class Server:
    def __init__(self, process: BaseProcess, port: int) -> None:
        self.process, self.port = process, port

    def http(self, path: str, body: bytes | None = None) -> tuple[int, str]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET" if body is None else "POST", path, body, _HEADERS)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        status, body = self.http("/mcp", tool_call(tool, **arguments))
        result = json.loads(body).get("result")
        if status != 200 or not result or result.get("isError"):
            raise ToolError(result["content"][0]["text"] if result else body)
        return result["structuredContent"]

    def save(self, text: str, **arguments: Any) -> int:
        return self.call("ingest_memory", text=text, wait=False, **arguments)["id"]

    def ids(self, query: str, **arguments: Any) -> list[int]:
        return [hit["id"] for hit in self.call("search_memories", query=query, **arguments)["results"]]

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


class Site:
    """A scratch store, and the processes that were started on it."""

    def __init__(self, folder: Path, db: str | None = None) -> None:
        self.folder, self.store, self.log = folder, folder / "store" / "memory.db", folder / "output.log"
        self._started: list[BaseProcess] = []
        self._ports = ExitStack()
        self.environ = {
            "MEMORY_DB": db or str(self.store),
            "MEMORY_CONFIG": str(folder / "memory-config.json"),
            "MEMORY_MCP_PORT": str(self._ports.enter_context(reserved_port())),
            "MEMORY_PROVIDER": "none",
        }

    def start(self, work: Callable[..., None], *arguments: Any, **settings: str) -> BaseProcess:
        process = _processes.Process(target=_child, args=(work, arguments, self.environ | settings, self.log))
        process.start()
        self._started.append(process)
        return process

    def command(self, *words: object, **settings: str) -> BaseProcess:
        return self.start(run, [str(word) for word in words], **settings)

    def succeeds(self, *words: object, **settings: str) -> bool:
        process = self.command(*words, **settings)
        process.join(PATIENCE_SECONDS)
        return process.exitcode == 0

    def serve(self, **settings: str) -> Server:
        """Returns once the embedder has loaded, or has failed to."""
        port = self._ports.enter_context(reserved_port())
        server = Server(self.command("serve", **settings, MEMORY_MCP_PORT=str(port)), port)

        def settled() -> bool:
            if not server.process.is_alive():
                raise RuntimeError(f"The server ended: {self.log.read_text()[-1000:]}")
            try:
                return "still being" not in server.http("/health")[1]
            except CUT_OFF:
                return False

        wait_for(settled)
        return server

    def without_embedder(self) -> dict[str, str]:
        """Settings under which a process spends its time in the store."""
        return {"MEMORY_EMBEDDING_MODEL": str(self.folder / "no-model")}

    def open(self, **settings: str) -> App:
        return App(load_settings(self.environ | settings))

    def problems(self) -> list[str]:
        """What `verify` finds."""
        with self.open() as app:
            return [finding.line() for finding in verify(app.context).problems]

    def close(self) -> None:
        for process in self._started:
            process.kill()
            process.join()
        self._ports.close()


@contextmanager
def scratch_site(db: str | None = None) -> Iterator[Site]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-")))
        yield stack.enter_context(closing(Site(folder, db)))


def tool_call(tool: str, /, **arguments: Any) -> bytes:
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps(message).encode()


def _child(work: Callable[..., None], arguments: tuple[Any, ...], environ: dict[str, str], log: Path) -> None:
    for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
        del os.environ[name]
    os.environ.update(environ)
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    work(*arguments)
