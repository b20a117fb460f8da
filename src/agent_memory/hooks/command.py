"""`agent-memory hook EVENT`: whatever happens, it ends soon and with status 0, since status 2 erases a prompt."""

import _thread
import json
import os
import sys
import time

from agent_memory.hooks import EVENTS, RefusedError
from agent_memory.hooks.events import HANDLERS, Hook
from agent_memory.hooks.project import has_own_hooks, project_and_url
from agent_memory.hooks.session import Session
from agent_memory.hooks.transport import Server

# The promise is 2 s, which must also cover the interpreter's start on a busy machine.
_TIMEOUT_SECONDS = 1.5
_TIMEOUT_VARIABLE = "MEMORY_HOOK_WAIT"
_FLAGS = ("--user", "--verbose")
_VALUES = ("--url", "--project", "--max-tokens")


def run_and_exit(words: list[str]) -> None:
    output_lock = _thread.allocate_lock()

    def watchdog() -> None:
        # Socket timeouts do not cover a name lookup, or an input that is never closed.
        time.sleep(_timeout() + 0.1)
        with output_lock:
            os._exit(0)

    try:
        _thread.start_new_thread(watchdog, ())
        output = run(words)
        with output_lock:
            sys.stdout.buffer.write(output.encode())
            sys.stdout.flush()
    finally:
        os._exit(0)


def run(words: list[str]) -> str:
    """What the hook prints for the event on standard input."""
    try:
        return _answer(*_parse(words))
    except Exception as error:
        if isinstance(error, RefusedError) or "--verbose" in words:
            print(f"agent-memory hook: {str(error) or type(error).__name__}", file=sys.stderr, flush=True)
        return ""


def _answer(event: str, options: dict[str, str]) -> str:
    payload = json.loads(sys.stdin.buffer.read().decode(errors="replace").removeprefix("\ufeff"))
    # The folder that the session began in, whose .mcp.json the tools use, even after the agent has left it.
    folder = os.environ.get("CLAUDE_PROJECT_DIR") or payload.get("cwd") or os.curdir
    if "--user" in options and has_own_hooks(folder):
        return ""
    project, url = project_and_url(folder, options.get("--url"))
    project = options.get("--project") or project
    if "--verbose" in options:
        print(f"agent-memory hook: project {project!r} at {url}", file=sys.stderr, flush=True)
    server = Server(url, time.monotonic() + _timeout())
    # A sub-agent has a context of its own, and has seen nothing of its parent's.
    agent = f" {payload['agent_id']}" if event == "PreToolUse" and payload.get("agent_id") else ""
    session = Session(payload.get("session_id"), f"{url} {project}{agent}")
    try:
        return HANDLERS[event](Hook(payload, folder, project, options, server, session))
    finally:
        session.close()


def _timeout() -> float:
    try:
        seconds = float(os.environ[_TIMEOUT_VARIABLE])
    except (KeyError, ValueError):
        return _TIMEOUT_SECONDS
    return seconds if 0 < seconds <= 600 else _TIMEOUT_SECONDS


def _parse(words: list[str]) -> tuple[str, dict[str, str]]:
    events = {event.lower(): event for event in EVENTS}
    event, options = None, {}
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in _VALUES:
            options[name] = value if equals else next(remaining, "")
        elif word in _FLAGS:
            options[word] = ""
        elif event or not (event := events.get(word.lower().replace("-", "").replace("_", ""))):
            raise RefusedError(f"{name!r} is not an option or one of {', '.join(EVENTS)}. See `hook --help`.")
    if not event:
        raise RefusedError(f"Name the event: {', '.join(EVENTS)}.")
    return event, options
