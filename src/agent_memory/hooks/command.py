"""`agent-memory hook EVENT`: whatever happens, it ends soon and with status 0, since status 2 erases a prompt."""

import _thread
import json
import os
import sys
import time
from contextlib import suppress

from agent_memory.clients import CLIENTS
from agent_memory.hooks import CONNECT, EVENTS, RefusedError
from agent_memory.hooks.context import Hook
from agent_memory.hooks.events import HANDLERS, is_scoped_call
from agent_memory.hooks.project import gives_way, project_and_url
from agent_memory.hooks.transport import Deadline, Server

# The promise is 2 s, which must also cover the interpreter's start on a busy machine.
_TIMEOUT_SECONDS = 1.5
# More for a server that is starting, and still inside the client's own timeout.
_START_SECONDS = 12
# Claude Code gives a `headersHelper` 10 s.
_CONNECT_SECONDS, _HOOK_HEAD_START_SECONDS = 9, 2
# Time to tell the user that the deadline has passed.
_GRACE_SECONDS = 0.2
_TIMEOUT_VARIABLE = "MEMORY_HOOK_WAIT"
_FLAGS = ("--user", "--plugin", "--start", "--capture", "--here", "--verbose")
_VALUES = ("--url", "--project", "--max-tokens", "--client")
_STARTING_EVENTS = ("SessionStart", "UserPromptSubmit")


def run_and_exit(words: list[str]) -> None:
    output_lock, deadline = _thread.allocate_lock(), Deadline(_timeout())

    def watchdog() -> None:
        # Socket timeouts do not cover a name lookup, or an input that is never closed.
        while (left := deadline.at + _GRACE_SECONDS - time.monotonic()) > 0:
            time.sleep(left)
        with output_lock:
            os._exit(0)

    try:
        _thread.start_new_thread(watchdog, ())
        output = run(words, deadline)
        with output_lock:
            sys.stdout.buffer.write(output.encode())
            sys.stdout.flush()
    finally:
        os._exit(0)


def run(words: list[str], deadline: Deadline | None = None) -> str:
    """What the hook prints for the event on standard input."""
    try:
        return _answer(*_parse(words), deadline or Deadline(_timeout()))
    except Exception as error:
        _explain(error, verbose="--verbose" in words)
        return ""


def _answer(event: str, options: dict[str, str], deadline: Deadline) -> str:
    if event == CONNECT:
        return _wait_for_server(deadline)
    payload = json.loads(sys.stdin.buffer.read().decode(errors="replace").removeprefix("\ufeff"))
    if not (client := CLIENTS.get(options.get("--client", "claude"))):
        raise RefusedError(f"--client must be one of {', '.join(CLIENTS)}.")
    folder = client.session_folder(payload)
    if gives_way(client, folder, options) and not is_scoped_call(payload):
        return ""
    project, url = project_and_url(folder, options)
    if "--verbose" in options:
        print(f"agent-memory hook: project {project!r} at {url}", file=sys.stderr, flush=True)
    hook = Hook(client, event, payload, folder, project, options, Server(url, deadline))
    try:
        if not hook.session.is_first_to_answer(event, payload, [sys.argv[0], options]):
            return ""
        try:
            if "--start" in options and event in _STARTING_EVENTS:
                _start_server(hook, deadline)
            context = HANDLERS[event](hook)
        except (OSError, RefusedError) as error:
            hook.problem, context = error, ""
        if hook.problem:
            _explain(hook.problem, verbose="--verbose" in options)
        return hook.output(context)
    finally:
        hook.session.close()


def _start_server(hook: Hook, deadline: Deadline) -> None:
    """One that has failed to start once is not waited for again."""
    if (port := hook.server.own_port) is not None:
        from agent_memory.hooks import autostart

        def wait_longer() -> None:
            deadline.at += 0 if hook.session.told_of_problem else _START_SECONDS

        autostart.ensure_running(port, deadline, wait_longer, replace_outdated=hook.event == "SessionStart")


def _wait_for_server(deadline: Deadline) -> str:
    """The session's hook should start it, since Claude Code keeps API keys from this command. It adds no header."""
    from agent_memory.hooks import autostart

    deadline.at = time.monotonic() + _CONNECT_SECONDS
    if (port := Server(os.environ.get("CLAUDE_CODE_MCP_SERVER_URL", ""), deadline).own_port) is not None:
        with suppress(OSError):
            autostart.wait_for_another_to_start(port, _HOOK_HEAD_START_SECONDS)
            autostart.ensure_running(port, deadline, lambda: None, replace_outdated=False)
    return "{}\n"


def _explain(error: Exception, *, verbose: bool) -> None:
    if verbose or isinstance(error, RefusedError):
        print(f"agent-memory hook: {str(error) or type(error).__name__}", file=sys.stderr, flush=True)


def _timeout() -> float:
    try:
        seconds = float(os.environ[_TIMEOUT_VARIABLE])
    except (KeyError, ValueError):
        return _TIMEOUT_SECONDS
    return seconds if 0 < seconds <= 600 else _TIMEOUT_SECONDS


def _parse(words: list[str]) -> tuple[str, dict[str, str]]:
    events = {event.lower(): event for event in (*EVENTS, CONNECT)}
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
