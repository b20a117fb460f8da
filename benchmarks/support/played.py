"""A model that answers through files, so that any capable model can play it without seeing the labels.

Each request is written to FOLDER/N.request, and waits for FOLDER/N.reply. A reply is the model's text, or
{"tool": NAME, "arguments": {...}} to call a tool. FOLDER/done says that no more will come. A request that the folder
already holds keeps its number and its reply, so a second run asks only what has changed.
"""

import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self, TypeVar

from agent_memory.agents import ModelGateway
from agent_memory.memory.context import Context
from agent_memory.records import ModelChoice

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")
_CHOICE = ModelChoice("lmstudio", "played", "config")
_SETTINGS = {"model_wait": 4 * 3600.0, "model_size": "large", "model_context": 32_768}
_POLL_SECONDS = 1.0


class PlayedModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, together: int = 0) -> None:
        """No reply is given until `together` requests have come, so that none of them depends on an earlier reply."""
        super().__init__(("127.0.0.1", 0), _Handler)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "done").unlink(missing_ok=True)
        self._folder, self._together = folder, together
        self._numbers = {file.read_text("utf-8"): int(file.stem) for file in folder.glob("*.request")}
        self._lock = threading.Lock()
        # The number of each request of this run.
        self.asked: list[int] = []
        # An item may end without a request, and must not be waited for.
        self._ended: list[object] = []

    def map(
        self, work: Callable[[Context, ItemT], ResultT], ctx: Context, items: Sequence[ItemT], **settings: Any
    ) -> list[ResultT]:
        """Work on all the items at once, each in a context whose model is this one."""
        address = {"lmstudio_api_base": f"http://127.0.0.1:{self.server_port}/v1"}
        own = ctx.settings.model_copy(update=_SETTINGS | address | settings)

        def run(item: ItemT) -> ResultT:
            # One gateway would keep only a few requests outstanding.
            with closing(ModelGateway(own, lambda: _CHOICE)) as models:
                try:
                    return work(replace(ctx, settings=own, models=models), item)
                finally:
                    self._ended.append(item)

        with ThreadPoolExecutor(max(len(items), 1)) as pool:
            return list(pool.map(run, items))

    def reply_to(self, request: dict[str, Any]) -> str:
        text = _as_text(request)
        with self._lock:
            if text not in self._numbers:
                self._numbers[text] = max(self._numbers.values(), default=0) + 1
                (self._folder / f"{self._numbers[text]}.request").write_text(text, "utf-8")
            self.asked.append(number := self._numbers[text])
        file = self._folder / f"{number}.reply"
        while len(self.asked) + len(self._ended) < self._together or not (
            file.exists() and (reply := file.read_text("utf-8").strip())
        ):
            time.sleep(_POLL_SECONDS)
        return reply

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        (self._folder / "done").touch()
        self.shutdown()
        self.server_close()


def _as_text(request: dict[str, Any]) -> str:
    sections = [
        (one["role"], one.get("content") or json.dumps([call["function"] for call in one["tool_calls"]]))
        for one in request["messages"]
    ]
    if tools := request.get("tools"):
        sections.append(("tools", "\n".join(json.dumps(tool["function"]) for tool in tools)))
    if form := request.get("response_format"):
        sections.append(("schema", json.dumps(form["json_schema"]["schema"])))
    return "\n\n".join(f"[{name}]\n{text}" for name, text in sections) + "\n"


def _as_message(reply: str) -> dict[str, Any]:
    with suppress(ValueError, LookupError, TypeError):
        call = json.loads(reply)
        function = {"name": call["tool"], "arguments": json.dumps(call["arguments"])}
        return {"role": "assistant", "tool_calls": [{"id": "call", "type": "function", "function": function}]}
    return {"role": "assistant", "content": reply}


class _Handler(BaseHTTPRequestHandler):
    server: PlayedModel

    def do_GET(self) -> None:
        # On a busy machine the caller may have stopped waiting, and assumes the same.
        with suppress(ConnectionError):
            self._send({"data": [{"id": _CHOICE.model}]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send({"choices": [{"finish_reason": "stop", "message": _as_message(self.server.reply_to(request))}]})

    def _send(self, content: dict[str, Any]) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(len(body := json.dumps(content).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
