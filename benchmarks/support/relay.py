"""A relay in front of a provider, so that LLM calls are counted where they happen and not by the code under test."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

import httpx

from agent_memory.agents.llm.addresses import address
from agent_memory.config import Settings
from agent_memory.records import Provider

_SETTING = {"lmstudio": "lmstudio_api_base", "ollama": "ollama_api_base", "gemini": "gemini_api_base"}
_FORWARDED = ("authorization", "content-type", "x-goog-api-key", "x-goog-user-project")
_COMPLETIONS = ("/chat/completions", "/api/chat", ":generateContent")


@dataclass
class Exchange:
    request: str
    status: int = 0
    reply: str = ""
    seconds: float = 0.0
    replayed: bool = False


class Relay(ThreadingHTTPServer):
    """`settings` point at the relay, and `exchanges` holds each completion. One that is in `file` is not sent again."""

    def __init__(self, settings: Settings, provider: Provider, file: Path | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        upstream = httpx.URL(address(settings, provider))
        self.client = httpx.Client(base_url=upstream.join("/"), timeout=None, trust_env=provider == "gemini")
        here = f"http://127.0.0.1:{self.server_port}{upstream.path.rstrip('/')}"
        self.settings = settings.model_copy(update={_SETTING[provider]: here})
        self.exchanges: list[Exchange] = []
        self._file = file
        self._kept: dict[str, Exchange] = {}
        for line in file.read_bytes().splitlines() if file and file.exists() else ():
            # An interrupted run may leave half a line.
            with suppress(ValueError):
                exchange = Exchange(**json.loads(line))
                self._kept[exchange.request] = exchange

    def complete(self, path: str, body: bytes, headers: dict[str, str]) -> Exchange:
        if kept := self._kept.get(body.decode()):
            self.exchanges.append(replace(kept, replayed=True))
            return kept
        self.exchanges.append(exchange := Exchange(body.decode()))
        started = time.perf_counter()
        response = self.client.post(path, content=body, headers=headers)
        exchange.status, exchange.reply = response.status_code, response.text
        exchange.seconds = time.perf_counter() - started
        if self._file and response.is_success:
            self._kept[exchange.request] = exchange
            with self._file.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps(asdict(exchange))}")
        return exchange

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        self.client.close()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def forward(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name.lower() in _FORWARDED}
        # A connection that either side dropped reaches the other as a closed one.
        with suppress(OSError, httpx.HTTPError):
            if self.path.endswith(_COMPLETIONS):
                exchange = self.server.complete(self.path, body, headers)
                status, content = exchange.status, exchange.reply.encode()
            else:
                response = self.server.client.request(self.command, self.path, content=body, headers=headers)
                status, content = response.status_code, response.content
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = forward

    def log_message(self, *_: object) -> None:
        pass
