"""Starting an MCP server as a user would, and calling it with plain HTTP so that the client costs little."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from benchmarks.support.scratch import settings_in
from benchmarks.support.timing import PATIENCE_SECONDS, wait_for
from tests.support.ports import reserved_port

COMMAND = (sys.executable, "-m", "agent_memory")
# What a client meets when its server dies.
CUT_OFF = (OSError, HTTPException)
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-06-18",
}


class ToolError(Exception):
    """The server answered a call with an error."""


@dataclass
class Server:
    """Each request has its own connection, so several threads may call at once."""

    port: int
    process: Any = None
    token: str | None = None
    seconds: float = PATIENCE_SECONDS

    def http(self, path: str, body: bytes | None = None) -> tuple[int, str]:
        headers = _HEADERS | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=self.seconds)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def result(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """The whole result, for servers that reply with text only."""
        status, body = self.http("/mcp", tool_call(tool, **arguments))
        events = [line.removeprefix("data:") for line in body.split("\n") if line.startswith("data:")]
        if status != 200 or not (result := json.loads(events[-1] if events else body).get("result")):
            raise ToolError(f"HTTP {status}: {body}")
        if result.get("isError"):
            raise ToolError(result["content"][0]["text"])
        return result

    def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        return self.result(tool, **arguments)["structuredContent"]

    def save(self, text: str, **arguments: Any) -> int:
        return self.call("ingest_memory", text=text, wait=False, **arguments)["id"]

    def ids(self, query: str, **arguments: Any) -> list[int]:
        return [hit["id"] for hit in self.call("search_memories", query=query, **arguments)["results"]]

    def health(self) -> str | None:
        """None while nothing listens."""
        with suppress(*CUT_OFF):
            return self.http("/health")[1] or "up"
        return None

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


def tool_call(tool: str, /, **arguments: Any) -> bytes:
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps(message).encode()


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """For a new process, without the user's own settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("MEMORY_", "MCP_"))} | {
        **settings
    }


def run_command(words: Sequence[object], settings: Mapping[str, str], **options: Any) -> str:
    command = [*COMMAND, *map(str, words)]
    done = subprocess.run(command, env=environment(settings), capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(f"`agent-memory {words[0]}` failed: {done.stderr}")
    return done.stdout


@contextmanager
def started(command: Sequence[str | Path], settings: Mapping[str, str], port: int, folder: Path) -> Iterator[Server]:
    """Once it listens."""
    folder.mkdir(parents=True, exist_ok=True)
    with (log := folder / "server.log").open("wb") as output:
        process = subprocess.Popen(command, env=environment(settings), stdout=output, stderr=output, cwd=folder)
    try:
        server = Server(port, process)
        wait_for(lambda: server.health() or process.poll() is not None)
        if process.poll() is not None:
            raise SystemExit(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-2000:]}")
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


@contextmanager
def serving(folder: Path, *, until_embedded: bool = True, **settings: str) -> Iterator[Server]:
    """Our server on the store in this folder, once it can search by meaning."""
    with reserved_port() as port:
        settings = settings_in(folder) | {"MEMORY_MCP_PORT": str(port)} | settings
        with started([*COMMAND, "serve"], settings, int(settings["MEMORY_MCP_PORT"]), folder) as server:
            wait_for(lambda: "degraded" not in (server.health() or ""))
            wait_for(lambda: not until_embedded or "degraded" not in server.call("search_memories", query="ready"))
            yield server
