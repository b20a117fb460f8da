"""Asking the user's running server to answer an everyday command. It has the store open and the embedder loaded.

This runs before Typer is imported. Whatever it does not recognise, or the server declines, runs in the usual way.
"""

# ruff: noqa: PTH100, PTH109, PTH118
import _socket
import json
import os
import zlib

from agent_memory import sockets
from agent_memory.cli.everyday import ALL_PROJECTS, COMMANDS, FLAG, JSON, MANY, Command, Values
from agent_memory.cli.output import echo, fail, remark, terminal_columns
from agent_memory.hooks.autostart import PACKAGE, last_change
from agent_memory.state import read_state, state_folder, write_state

# The others may call a model, which must happen with this shell's keys.
_QUICK = ("search", "list", "show", "related", "add")
_GREETING_SECONDS = 1.0


def announce_server(port: int, server_id: str, key: str) -> None:
    write_state(_record_file(), {"port": port, "id": server_id, "key": key, "code": last_change()})


def run_on_server(words: list[str]) -> bool:
    """True if a server ran the command, and its output has been printed."""
    if not words or words[0] not in _QUICK:
        return False
    command = COMMANDS[words[0]]
    values = _parse(command, words[1:])
    if values is None or values.get("wait") or (values.get("here") and "project" in values):
        return False
    try:
        record, call = read_state(_record_file()), _call(command, values)
        port = record.get("port")
        if not isinstance(port, int) or record.get("code") != last_change():
            return False
        # Before anything is sent: another program may have the port by now, or the server may be suspended.
        if _request(port, "GET", "", b"", _GREETING_SECONDS).decode("latin-1") != record.get("id"):
            return False
        # If the server dies now, the command runs again here. That is safe, since `add` recognises a duplicate.
        reply = json.loads(_request(port, "POST", str(record.get("key")), json.dumps(call).encode(), None))
    except (OSError, ValueError):
        return False
    try:
        if "output" in reply:
            echo(reply["output"])
    except BrokenPipeError:
        os._exit(1)
    remark("\n".join(reply["notes"]))
    if "error" in reply:
        fail(reply["error"])
    return True


def _record_file() -> str:
    """One for each installed copy and store."""
    given = (os.environ.get(name) or "" for name in ("MEMORY_DB", "MEMORY_CONFIG"))
    places = [value if "://" in value or not value else os.path.abspath(value) for value in given]
    return os.path.join(state_folder("server"), f"commands-{zlib.crc32(ascii([PACKAGE, *places]).encode()):08x}.json")


def _parse(command: Command, words: list[str]) -> Values | None:
    """None for anything but plain, correct usage. Typer deals with the rest, such as help, errors and `-`."""
    options = {flag: option for option in command.options for flag in option.flags}
    values: Values = {}
    lists: dict[str, list[str]] = {}
    positional: list[str] = []
    for word in (rest := iter(words)):
        flag, equals, attached = word.partition("=") if word.startswith("--") else (word, "", "")
        if word == "--here":
            values["here"] = True
        elif not word.startswith("-"):
            positional.append(word)
        elif not (option := options.get(flag)) or (option.kind == FLAG and equals):
            return None
        elif option.kind == FLAG:
            values[option.name] = True
        elif (value := attached if equals else next(rest, None)) is None:
            return None
        elif option.kind == MANY:
            lists.setdefault(option.name, []).append(value)
        else:
            values[option.name] = value
    for option in command.options:
        if option.is_positional and positional:
            values[option.name], positional = (
                (positional, []) if option.kind == MANY else (positional[0], positional[1:])
            )
        elif option.required:
            return None
    return None if positional else values | lists


def _call(command: Command, values: Values) -> Values:
    return {
        "needs_repository": values.pop("here", False),
        "operation": command.operation,
        "arguments": command.arguments(values),
        "all_projects": ALL_PROJECTS.name in values,
        "view": {"as_json": JSON.name in values, "columns": terminal_columns(), "lines_per_hit": command.lines_per_hit},
        "folder": os.getcwd(),
        # The server declines unless these give the same settings as its own.
        "environ": dict(os.environ),
    }


def _request(port: int, method: str, key: str, body: bytes, timeout: float | None) -> bytes:
    """The reply's body. `http.client` would double the time that a command takes."""
    head = f"{method} /commands HTTP/1.0\r\nHost: 127.0.0.1\r\nX-Command-Key: {key}\r\nContent-Length: {len(body)}"
    if not sockets.is_own_listener(port):
        raise ConnectionRefusedError
    connection = _socket.socket()
    try:
        connection.settimeout(timeout)
        connection.connect(("127.0.0.1", port))
        connection.sendall(f"{head}\r\n\r\n".encode() + body)
        status, _, content = b"".join(iter(lambda: connection.recv(2**16), b"")).partition(b"\r\n\r\n")
    finally:
        connection.close()
    return content if status.split()[1:2] == [b"200"] else b""
