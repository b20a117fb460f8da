"""MCP servers in processes of their own, called as plainly as HTTP allows."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.support.scratch import settings_in
from tests.support.ports import reserved_port

_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-06-18",
}
_START_SECONDS = 300
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Served:
    port: int
    pid: int

    def rpc(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=_START_SECONDS)) as connection:
            connection.request("POST", "/mcp", json.dumps(message), _HEADERS)
            body = connection.getresponse().read().decode()
        events = [line.removeprefix("data:") for line in body.split("\n") if line.startswith("data:")]
        reply = json.loads(events[-1] if events else body)
        if "result" not in reply or reply["result"].get("isError"):
            raise RuntimeError(f"{method} failed: {reply}")
        return reply["result"]

    def call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        return self.rpc("tools/call", {"name": tool, "arguments": arguments})


@contextmanager
def started(
    command: Sequence[str | Path], settings: Mapping[str, str], port: int, log: Path, first: str = "tools/list"
) -> Iterator[Served]:
    """Once it answers the method `first`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("MEMORY_", "MCP_"))}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=inherited | dict(settings), stdout=output, stderr=output, cwd=log.parent
        )
    try:
        server, deadline = Served(port, process.pid), time.monotonic() + _START_SECONDS
        while not _answers(server, first):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(_POLL_SECONDS)
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


@contextmanager
def ours(folder: Path, python: str = sys.executable, first: str = "tools/list", **settings: str) -> Iterator[Served]:
    command, settings = [python, "-m", "agent_memory", "serve", "--port"], settings_in(folder) | settings
    log = folder / "server.log"
    with reserved_port() as port, started([*command, str(port)], settings, port, log, first) as server:
        deadline = time.monotonic() + _START_SECONDS
        while problem := server.call("search_memories", query="ready")["structuredContent"].get("degraded"):
            if time.monotonic() > deadline:
                raise SystemExit(problem)
            time.sleep(_POLL_SECONDS)
        yield server


def _answers(server: Served, method: str) -> bool:
    with suppress(OSError):
        server.rpc(method, {})
        return True
    return False
