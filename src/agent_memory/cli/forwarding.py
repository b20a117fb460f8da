"""Handing an everyday command to a running server, which has the store open and the embedder loaded.

They meet at a socket in the user's own state folder. Whatever the server does not take runs here as usual.
"""

# This runs before the command line's imports, so it does without pathlib and typing.
# ruff: noqa: PTH100, PTH109, PTH116, PTH118
import _socket
import json
import os
import sys
import zlib

from agent_memory.hooks.autostart import PACKAGE, last_change
from agent_memory.state import state_folder

FORWARDED = ("search", "list", "show", "related", "add")
GREETING = b"\n"
# These need this process's input, output or keys.
_STAY_HERE = {"-h", "--help", "-", "--wait"}
_GREETING_SECONDS = 1.0


def socket_path() -> str:
    """One for each installed copy and store."""
    given = (os.environ.get(name) or "" for name in ("MEMORY_DB", "MEMORY_CONFIG"))
    places = [value if "://" in value or not value else os.path.abspath(value) for value in given]
    return os.path.join(state_folder("server"), f"{zlib.crc32(ascii([PACKAGE, *places]).encode()):08x}.sock")


def forward(arguments: list[str]) -> bool:
    """True if a server ran the command, and its output has been printed."""
    if sys.platform == "win32" or not arguments or arguments[0] not in FORWARDED or _STAY_HERE & set(arguments):
        return False
    try:
        printed = json.loads(_ask(arguments))
    except (OSError, ValueError):
        return False
    for is_error, text in printed:
        stream = sys.stderr if is_error else sys.stdout
        data = f"{text}\n".encode(stream.encoding, "backslashreplace")
        try:
            while data:
                data = data[os.write(stream.fileno(), data) :]
        except BrokenPipeError:
            sys.exit(1)
    return True


def _ask(arguments: list[str]) -> bytes:
    # The request holds this shell's variables, which no other user may see.
    if os.stat(path := socket_path()).st_uid != os.getuid():
        return b""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        # A server that is suspended accepts connections, and would run the command a second time when it wakes.
        connection.settimeout(_GREETING_SECONDS)
        connection.connect(path)
        request = {"arguments": arguments, "folder": os.getcwd(), "environ": dict(os.environ), "code": last_change()}
        if sys.stdout.isatty():
            import shutil

            request["columns"] = shutil.get_terminal_size().columns
        if connection.recv(1) != GREETING:
            return b""
        connection.settimeout(None)
        connection.sendall(f"{json.dumps(request)}\n".encode())
        return b"".join(iter(lambda: connection.recv(2**16), b""))
    finally:
        connection.close()
