"""A scratch store with processes that can be killed. They are forked, so that hundreds start quickly."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from agent_memory.app import App
from agent_memory.cli.main import run
from agent_memory.config import load_settings
from agent_memory.memory.admin.verify import verify
from benchmarks.support.scratch import scratch_folder
from benchmarks.support.server import Server
from benchmarks.support.timing import PATIENCE_SECONDS, wait_for
from tests.support.ports import reserved_port

_SETTINGS = ("MEMORY_", "MODEL", "LMSTUDIO_", "OLLAMA_", "GOOGLE_", "GEMINI_")

if "forkserver" in multiprocessing.get_all_start_methods():
    _processes: Any = multiprocessing.get_context("forkserver")
    _processes.set_forkserver_preload(["benchmarks.support.preload"])
else:
    _processes = multiprocessing.get_context("spawn")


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
            "XDG_STATE_HOME": str(folder),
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
        server = Server(port, self.command("serve", **settings, MEMORY_MCP_PORT=str(port)))

        def is_ready() -> bool:
            if not server.process.is_alive():
                raise RuntimeError(f"The server ended: {self.log.read_text()[-1000:]}")
            return "still being" not in (server.health() or "still being")

        wait_for(is_ready)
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
    with scratch_folder() as folder, closing(Site(folder, db)) as site:
        yield site


def _child(work: Callable[..., None], arguments: tuple[Any, ...], environ: dict[str, str], log: Path) -> None:
    for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
        del os.environ[name]
    os.environ.update(environ)
    os.chdir(log.parent)
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    work(*arguments)
