"""Serving over HTTP: the port, the start, and a prompt shutdown."""

import errno
import logging
import os
import socket
import threading
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from agent_memory.app import SERVER_EMBEDDER_WAIT, App
from agent_memory.config import Settings
from agent_memory.embedding import Embedder
from agent_memory.errors import ConfigError, StoreError
from agent_memory.hooks.answering import Answerer
from agent_memory.memory.admin import heap
from agent_memory.memory.admin.tokens import list_tokens
from agent_memory.server.routes import relay_app, server_app
from agent_memory.sockets import is_loopback

log = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"
_DRAIN_SECONDS, _KEEP_ALIVE_SECONDS = 5, 120
# Inside the ten seconds after which Docker kills.
_EXIT_SECONDS = 9


class _Server(uvicorn.Server):
    def __init__(self, listener: socket.socket, app: ASGIApp) -> None:
        self._listener = listener
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            # Longer than a client keeps an idle connection, or a hook might be sent on one that is closing.
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        with self._listener:
            self.run([self._listener])


class HttpServer(_Server):
    def __init__(
        self,
        settings: Settings,
        host: str = _LOOPBACK,
        embedder: Embedder | None = None,
        *,
        is_autostarted: bool = False,
    ) -> None:
        exposed = not is_loopback(host)
        if exposed:
            _require_a_token(settings, host)
        listener = _listen(host, settings.port)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{settings.port}/mcp"
        self.app = App(settings, embedder=embedder, embedder_wait=SERVER_EMBEDDER_WAIT)
        answerer = Answerer(settings.port, settings.db, is_autostarted=is_autostarted)
        routes = server_app(self.app.context, answerer, exposed=exposed, is_autostarted=is_autostarted)
        super().__init__(listener, routes)

    def serve_until_stopped(self) -> None:
        heap.share_between_threads()
        with self.app:
            self._announce()
            self.app.start_background()
            super().serve_until_stopped()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """A thread cannot be interrupted, so exit without one that is stuck. Its transaction is rolled back."""
        watchdog = threading.Timer(_EXIT_SECONDS, os._exit, [128 + sig])
        watchdog.daemon = True
        watchdog.start()
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.app.begin_stop()
        await super().shutdown(sockets)
        # Here and not after `run`, which ends the process by raising the signal again.
        self.app.close()

    def _announce(self) -> None:
        store = self.app.context.store
        try:
            with store.read():
                log.info("agent-memory is at %s, on the store %s", self.url, store.backend.location)
        except StoreError as error:
            log.error("agent-memory is at %s, but every call will fail until this is fixed: %s", self.url, error)


class Relay(_Server):
    """The local server for a team's. It answers hooks here, where the files are, and has no store and no embedder."""

    def __init__(self, port: int) -> None:
        super().__init__(_listen(_LOOPBACK, port), relay_app(Answerer(port, None)))


def _require_a_token(settings: Settings, host: str) -> None:
    with App(settings) as app:
        if all(token.revoked_at for token in list_tokens(app.context)):
            raise ConfigError(
                f"--host {host} lets others in, and no token exists. Run `agent-memory token create NAME` first."
            )


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, getattr(errno, "WSAEADDRINUSE", None)):
            raise ConfigError(
                f"Port {port} is in use: agent-memory may be running already. Stop that, or set MEMORY_MCP_PORT."
            ) from None
        raise ConfigError(f"Cannot listen on {host}:{port}: {error.strerror}. Check the host and port.") from None
    # asyncio sets this only on sockets that it made itself; without it each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
