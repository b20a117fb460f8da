"""The server's side of `forwarding`: it runs another process's command, and returns what that prints."""

import json
import logging
import os
import socketserver
import sys
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from socket import socket
from typing import Any

from agent_memory.app import COMMAND_EMBEDDER_WAIT
from agent_memory.cli.common import CALLER, Caller
from agent_memory.cli.forwarding import FORWARDED, GREETING, socket_path
from agent_memory.cli.main import command_line
from agent_memory.config import Settings, load_settings
from agent_memory.hooks.autostart import last_change
from agent_memory.memory.context import Context
from agent_memory.state import make_folder_of

log = logging.getLogger(__name__)

# What decides a forwarded command's output.
_SHARED_SETTINGS = {"db", "config_path", "embedding_model", "reranker", "provider", "model"}


def take_commands(ctx: Context) -> None:
    """Until the process ends. The socket that it leaves behind refuses callers, and the next server replaces it."""
    if sys.platform != "win32":
        answer = partial(_answer, replace(ctx, embedder_wait=COMMAND_EMBEDDER_WAIT), last_change())
        try:
            make_folder_of(path := socket_path())
            Path(path).unlink(missing_ok=True)
            listener = socketserver.ThreadingUnixStreamServer(path, answer)
            Path(path).chmod(0o600)
        except OSError as error:
            log.info("Commands will open the store themselves, since their socket cannot be made: %s", error)
            return
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[None], name="commands", daemon=True).start()


def _answer(ctx: Context, code: int, connection: socket, *_: object) -> Any:
    try:
        connection.sendall(GREETING)
        with connection.makefile("rb") as received:
            request = json.loads(received.readline())
        is_alike = request["code"] == code and _is_set_up_alike(ctx.settings, request["environ"])
        if is_alike and request["arguments"][0] in FORWARDED:
            CALLER.set(caller := Caller(ctx, request["folder"], request.get("columns")))
            command_line()(request["arguments"], prog_name="agent-memory", standalone_mode=False)
            connection.sendall(json.dumps(caller.printed).encode())
    except Exception as error:
        # The caller then runs the command itself, and so reports a failure in its usual words.
        log.debug("A command was handed back after %s.", type(error).__name__)


def _is_set_up_alike(settings: Settings, environ: Mapping[str, str]) -> bool:
    ours, theirs = (one.model_dump(include=_SHARED_SETTINGS) for one in (settings, load_settings(environ)))
    return ours == theirs and environ.get("TZ") == os.environ.get("TZ")
