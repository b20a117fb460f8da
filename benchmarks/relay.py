"""A relay in front of a provider, so that LLM calls are counted where they happen and not by the code under test."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

import httpx

from agent_memory.agents.llm.http import address
from agent_memory.config import Settings
from agent_memory.records import Provider

_SETTING = {"lmstudio": "lmstudio_api_base", "ollama": "ollama_api_base", "gemini": "gemini_api_base"}
_FORWARDED = ("authorization", "content-type", "x-goog-api-key", "x-goog-user-project")


class Relay(ThreadingHTTPServer):
    """`settings` point at the relay, and `exchanges` holds the bodies of each completion's request and reply."""

    def __init__(self, settings: Settings, provider: Provider) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        upstream = httpx.URL(address(settings, provider))
        self.client = httpx.Client(base_url=upstream.join("/"), timeout=None, trust_env=provider == "gemini")
        here = f"http://127.0.0.1:{self.server_port}{upstream.path.rstrip('/')}"
        self.settings = settings.model_copy(update={_SETTING[provider]: here})
        self.exchanges: list[dict[str, str]] = []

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
        exchange = {"request": body.decode()}
        if self.command == "POST":
            self.server.exchanges.append(exchange)
        headers = {name: value for name, value in self.headers.items() if name.lower() in _FORWARDED}
        # A connection that either side dropped reaches the other as a closed one.
        with suppress(OSError, httpx.HTTPError):
            response = self.server.client.request(self.command, self.path, content=body, headers=headers)
            exchange["reply"] = response.text
            self.send_response(response.status_code)
            self.send_header("Content-Length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

    do_GET = do_POST = forward

    def log_message(self, *_: object) -> None:
        pass
