"""Answering the user's everyday commands, which saves each of them opening the store and loading the embedder."""

import json
import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agent_memory import operations, terminal
from agent_memory.app import COMMAND_EMBEDDER_WAIT
from agent_memory.config import Settings, load_settings
from agent_memory.errors import AgentMemoryError, ConfigError
from agent_memory.memory.context import Context
from agent_memory.server.auth import caller_of
from agent_memory.server.calls import Calls

# Commands read both from a file that only this user can read. The first identifies this server, the second the user.
SERVER_ID, KEY = secrets.token_hex(16), secrets.token_hex(16)
# The settings that decide a command's output.
_SHARED_SETTINGS = {"db", "config_path", "embedding_model", "reranker", "provider", "model"}
# These may call a model, which must happen with the command's own address, keys and limits.
_WITH_A_MODEL = (operations.QUERY.name, operations.UPDATE.name)
# The time zone, and where the default store is.
_SHARED_VARIABLES = ("TZ", "XDG_DATA_HOME")


async def serve_command(ctx: Context, calls: Calls, request: Request) -> Response:
    """A request without a key gets the server's id. 409 means that the command must run by itself."""
    if not caller_of(request).is_own_user:
        return Response(status_code=403)
    if not (key := request.headers.get("x-command-key")):
        return Response(SERVER_ID)
    if not secrets.compare_digest(key.encode(), KEY.encode()):
        return Response(status_code=403)
    call = json.loads(await request.body())
    notes: list[str] = []
    ctx = replace(ctx, embedder_wait=COMMAND_EMBEDDER_WAIT, progress=notes.append)
    try:
        operation = operations.SERVED[call["operation"]]
        output = await calls.in_thread(operation.name, lambda: _answer(ctx, call), slow=operation.slow)
    except AgentMemoryError as error:
        return Response(json.dumps({"error": str(error), "notes": notes}))
    return Response(status_code=409) if output is None else Response(json.dumps({"output": output, "notes": notes}))


def _answer(ctx: Context, call: Mapping[str, Any]) -> str | None:
    may_call_a_model = call["operation"] in _WITH_A_MODEL or call["arguments"].get("wait")
    compared = Settings.model_fields.keys() - {"port"} if may_call_a_model else _SHARED_SETTINGS
    if not _has_same_settings(ctx.settings, call["environ"], compared):
        return None
    ctx = terminal.in_folder(ctx, call["folder"])
    if call["needs_repository"] and not ctx.here:
        return None
    view = terminal.View(**call["view"])
    return terminal.answer(ctx, call["operation"], call["arguments"], call["all_projects"], view)


def _has_same_settings(ours: Settings, environ: Mapping[str, str], names: Iterable[str]) -> bool:
    try:
        theirs = load_settings(environ)
    except ConfigError:
        return False
    is_same = all(getattr(ours, name) == getattr(theirs, name) for name in names)
    return is_same and all(environ.get(name) == os.environ.get(name) for name in _SHARED_VARIABLES)
