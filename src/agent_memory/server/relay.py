"""The local server for a team's: it answers hooks here, where the files are, and runs their operations there."""

import logging

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route

from agent_memory import hooks
from agent_memory.hooks.answering import Answerer
from agent_memory.server.auth import AuthMiddleware
from agent_memory.server.hook_route import hook_route
from agent_memory.server.http import LOOPBACK, listen, uvicorn_config

log = logging.getLogger(__name__)


class Relay(uvicorn.Server):
    """It has no store, and loads no embedder."""

    def __init__(self, port: int) -> None:
        self._listener = listen(LOOPBACK, port)
        route = Route(hooks.PATH, hook_route(Answerer(port, None), None), methods=["POST"])
        super().__init__(uvicorn_config(AuthMiddleware(Starlette(routes=[route]), None)))

    def serve_until_stopped(self) -> None:
        with self._listener:
            log.info("agent-memory relays hooks on port %s", self._listener.getsockname()[1])
            self.run([self._listener])
