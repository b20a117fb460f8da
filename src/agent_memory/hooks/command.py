"""`agent-memory hook EVENT`: start the server if need be, forward the event, and print the reply.

Whatever happens, it ends soon and with status 0, since status 2 erases a prompt.
"""

# ruff: noqa: PTH100, PTH109
import _json
import _thread
import io
import os
import sys
import time

from agent_memory import hooks, names
from agent_memory.hooks.transport import Deadline, is_listening, local_port, local_url, post, relay_port

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# More for a server that is starting, and still inside the client's own timeout.
_START_SECONDS = 12
# Claude Code gives a `headersHelper` 10 s.
_CONNECT_SECONDS, _HOOK_HEAD_START_SECONDS = 9, 2
# Time to note the session and tell the user, once the deadline has passed.
_GRACE_SECONDS = 1.2
FLAGS = {
    "--user": "Stay silent if a repository's own hooks run.",
    "--plugin": "Stay silent if the hooks of `install` run.",
    "--start": "Start a local server, and tell the user of an outage.",
    "--capture": "Remember the session's turns.",
    "--verbose": "Say on stderr why nothing was printed.",
}
VALUES = {
    "--url": "Instead of the server in .mcp.json.",
    "--project": "Instead of the installed project.",
    "--max-tokens": "The most tokens to recall.",
    "--client": "The client, as for `install`. The default is claude.",
}
_STARTING_EVENTS = ("SessionStart", "UserPromptSubmit")
_FORWARDED_VARIABLES = (
    *("MEMORY_DB", "MEMORY_CONFIG", "MEMORY_HOOK_WAIT", "MEMORY_HOOK_QUIET"),
    *(names.CAPTURE_VARIABLE, names.TOKEN_VARIABLE),
    # They say where a transcript is, which not every event does.
    *("COPILOT_HOME", "XDG_DATA_HOME", "OPENCODE_DB"),
)


class UsageError(Exception):
    """The hook was called wrongly."""


def run_and_exit(words: list[str]) -> None:
    output_lock, deadline = _thread.allocate_lock(), _deadline()

    def watchdog() -> None:
        # Socket timeouts do not cover an input that is never closed.
        while (left := deadline.at + _GRACE_SECONDS - time.monotonic()) > 0:
            time.sleep(left)
        with output_lock:
            os._exit(0)

    try:
        _thread.start_new_thread(watchdog, ())
        if isinstance(sys.stderr, io.TextIOWrapper):
            sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
        output = run(words, deadline)
        with output_lock:
            sys.stdout.buffer.write(output.encode())
            sys.stdout.flush()
    finally:
        os._exit(0)


def run(words: list[str], deadline: Deadline | None = None) -> str:
    """What the hook prints for the event on standard input."""
    try:
        options, deadline = _parse(words), deadline or _deadline()
        return _connect(options, deadline) if options["event"] == hooks.CONNECT else _forward(options, deadline)
    except Exception as error:
        if "--verbose" in words or isinstance(error, UsageError):
            _log(str(error) or type(error).__name__)
        return ""


def _forward(options: "dict[str, Any]", deadline: Deadline) -> str:
    body = sys.stdin.buffer.read().decode(errors="replace").removeprefix("\ufeff")
    # Claude Code's tools use the .mcp.json of the folder that it began in, even after the agent has left it.
    if options.get("client", "claude") == "claude" and (began_in := os.environ.get("CLAUDE_PROJECT_DIR")):
        options["folder"] = os.path.abspath(began_in)
    if not options.get("url"):
        options["url"], project = _installed_server(options.get("folder"), body)
        options.setdefault("project", None if options.get("user") else project)
    port = local_port(options["url"])
    options["is_remote"] = port is None
    try:
        needs_relay = port is None and not (options["event"] in hooks.DURING_A_TURN and is_listening(relay_port()))
        if needs_relay or (options.get("start") and options["event"] in _STARTING_EVENTS):
            _start_server(port, options, body, deadline)
        return _post(port or relay_port(), options, body, deadline)
    except OSError as error:
        from agent_memory.hooks.offline import answer_without_server

        if options.get("verbose"):
            _log(f"{options['url']}: {error}")
        return answer_without_server(options, body, error)


def _installed_server(folder: str | None, body: str) -> tuple[str, str | None]:
    """The session's variables may stand in .mcp.json, so the server cannot read it for us."""
    import json

    from agent_memory.checkout.mcp_json import nearest_entry
    from agent_memory.checkout.repository import find_repository

    folder = folder or json.loads(body).get("cwd") or os.curdir
    entry = nearest_entry(folder, find_repository(folder))
    return entry.url or local_url(), entry.project


def _start_server(port: int | None, options: "dict[str, Any]", body: str, deadline: Deadline) -> None:
    from agent_memory.hooks import autostart

    def wait_longer() -> None:
        from agent_memory.hooks.offline import has_failed_before

        deadline.at += 0 if has_failed_before(body) else _START_SECONDS

    is_start = options["event"] == "SessionStart"
    autostart.ensure_running(port or relay_port(), deadline, wait_longer, replace_outdated=is_start, relay=not port)


def _connect(options: "dict[str, Any]", deadline: Deadline) -> str:
    """The headers for the tools. The session's hook should start the server, since this command gets no API keys."""
    from agent_memory.hooks import autostart

    deadline.at = time.monotonic() + _CONNECT_SECONDS
    # OpenCode's plugin names the server, and has the session's own variables.
    head_start = 0 if options.get("url") else _HOOK_HEAD_START_SECONDS
    options |= {"url": options.get("url") or os.environ.get("CLAUDE_CODE_MCP_SERVER_URL", ""), "folder": options["cwd"]}
    if port := local_port(options["url"]):
        try:
            autostart.wait_for_another_to_start(port, head_start)
            autostart.ensure_running(port, deadline, lambda: None)
            return _post(port, options, "{}", deadline) or "{}\n"
        except OSError:
            pass
    return "{}\n"


def _post(port: int, options: "dict[str, Any]", body: str, deadline: Deadline) -> str:
    sent = {hooks.OPTIONS_HEADER: _as_json(options | {"seconds": deadline.time_left()})}
    status, headers, reply = post(port, hooks.PATH, sent, body.encode(), deadline)
    if status != 200:
        raise ConnectionError(f"Port {port} answered {status}. If agent-memory was upgraded, restart its server.")
    if logged := headers.get(hooks.LOG_HEADER.lower()):
        import json

        for line in json.loads(logged):
            _log(line)
    return reply.decode()


def _as_json(value: object) -> str:
    """To import `json`, and `re` with it, takes as long as to start Python."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(name)}:{_as_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value)
    return "null" if value is None else str(value).lower()


def _parse(words: list[str]) -> "dict[str, Any]":
    """Also takes what the server needs to know of this process."""
    events = {event.lower(): event for event in (*hooks.EVENTS, hooks.CONNECT)}
    environ = {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ}
    options: dict[str, Any] = {"program": sys.argv[0], "cwd": os.getcwd(), "environ": environ}
    # cmd.exe passes the end of an installed command on as arguments.
    remaining = iter(words[: words.index(";")] if ";" in words else words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in VALUES:
            options[name[2:].replace("-", "_")] = value if equals else next(remaining, "")
        elif word in FLAGS:
            options[word[2:]] = True
        elif "event" not in options and (event := events.get(word.lower().replace("-", "").replace("_", ""))):
            options["event"] = event
        elif word != "--here":
            raise UsageError(f"{name!r} is not an option or one of {', '.join(hooks.EVENTS)}. See `hook --help`.")
    if "event" not in options:
        raise UsageError(f"Name the event: {', '.join(hooks.EVENTS)}.")
    return options


def _deadline() -> Deadline:
    return Deadline(hooks.wait_seconds(os.environ.get("MEMORY_HOOK_WAIT")))


def _log(line: str) -> None:
    print(f"agent-memory hook: {line}", file=sys.stderr, flush=True)
