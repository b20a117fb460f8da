"""Asking the user's running server to answer an everyday command. It has the store open and the embedder loaded.

This runs before Typer is imported. Whatever it does not recognise, or the server declines, runs in the usual way.
"""

# ruff: noqa: PTH100, PTH109, PTH118
import json
import os
import zlib

from agent_memory.cli.everyday import (
    ALL_PROJECTS,
    COMMANDS,
    FLAG,
    JSON,
    MANY,
    PLAIN_FORMS,
    PROJECT,
    EverydayCommand,
    Values,
)
from agent_memory.cli.output import echo, fail, remark, terminal_columns, use_utf8
from agent_memory.errors import InvalidInputError
from agent_memory.hooks.autostart import PACKAGE, last_change
from agent_memory.hooks.transport import Deadline, post
from agent_memory.state import read_state, state_folder, write_state

_PATH = "/commands"
_GREETING_SECONDS, _ANSWER_SECONDS = 1.0, 600.0


def announce_server(port: int, server_id: str, key: str) -> None:
    write_state(_record_file(), {"port": port, "id": server_id, "key": key, "code": last_change()})


def run_on_server(words: list[str]) -> bool:
    """True if a server ran the command, and its output has been printed."""
    if not words or not (command := (COMMANDS | PLAIN_FORMS).get(words[0])):
        return False
    values = _parse(command, words[1:])
    if values is None or (values.get("here") and "project" in values):
        return False
    is_sent = False
    try:
        record, call = read_state(_record_file()), _call(command, values)
        port = record.get("port")
        if not isinstance(port, int) or record.get("code") != last_change():
            return False
        # Nothing is sent before the server has proved who it is. A tunnel may have the port, or it may be suspended.
        if post(port, _PATH, {}, b"", Deadline(_GREETING_SECONDS))[2].decode("latin-1") != record.get("id"):
            return False
        key, is_sent = {"X-Command-Key": str(record.get("key"))}, True
        status, _, body = post(port, _PATH, key, json.dumps(call).encode(), Deadline(_ANSWER_SECONDS))
        if status != 200:
            return False
        reply = json.loads(body)
    except InvalidInputError:
        return False
    except (OSError, ValueError):
        # The others can run again here: `add` recognises a duplicate.
        if is_sent and command.operation == "update_memory":
            fail("The server did not answer, and may or may not have made the change. Check with `agent-memory show`.")
        return False
    use_utf8()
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


def _parse(command: EverydayCommand, words: list[str]) -> Values | None:
    """None for anything but plain, correct usage. Typer deals with the rest, such as help, errors and `-`."""
    options = {flag: option for option in command.options for flag in option.flags}
    values: Values = {}
    lists: dict[str, list[str]] = {}
    positional: list[str] = []
    for word in (rest := iter(words)):
        flag, equals, attached = word.partition("=") if word.startswith("--") else (word, "", "")
        if word == "--":
            positional += rest
        elif word == "--here" and PROJECT in command.options:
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
    return None if positional or "-" in words else values | lists


def _call(command: EverydayCommand, values: Values) -> Values:
    return {
        "needs_repository": values.pop("here", False),
        "operation": command.operation,
        "arguments": command.arguments(values),
        "all_projects": ALL_PROJECTS.name in values,
        "view": {"as_json": JSON.name in values, "columns": terminal_columns(), "lines_per_hit": command.lines_per_hit},
        "folder": os.getcwd(),
        # The server declines unless these give the same settings as its own. A `.env` can refer to any of them.
        "environ": dict(os.environ),
    }
