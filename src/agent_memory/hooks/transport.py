"""One HTTP request to this user's own server on this machine, without the imports of an HTTP client."""

# `socket` spends several milliseconds on building enums; its C half has all that one request needs.
import _socket
import os
import sys
import time

from agent_memory import sockets
from agent_memory.names import TOKEN_VARIABLE

_DEFAULT_PORT = 8765
# Below the ports that systems hand out for outgoing connections.
_FIRST_RELAY_PORT, _RELAY_PORTS = 20_000, 12_000


class PortTakenError(OSError):
    def __init__(self, port: int) -> None:
        variable = "MEMORY_RELAY_PORT" if port == relay_port() else "MEMORY_MCP_PORT"
        super().__init__(
            f"agent-memory is off: port {port} is taken by another user's program. "
            f"Set {variable} to a free port, and run `agent-memory install` again."
        )


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds

    def time_left(self) -> float:
        if (left := self.at - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left


def local_url(port: int | None = None) -> str:
    return f"http://127.0.0.1:{port or os.environ.get('MEMORY_MCP_PORT', '').strip() or _DEFAULT_PORT}/mcp"


def address_of(url: str) -> str:
    return url.partition("?")[0].rstrip("/")


def local_port(url: str) -> int | None:
    """None for a server that is reached through the relay. With a token, a local address may be a tunnel to one."""
    host, _, port = url.lower().removeprefix("http://").partition("?")[0].partition("/")[0].partition(":")
    is_local = host in ("127.0.0.1", "localhost") and port.isdecimal()
    return int(port) if is_local and not os.environ.get(TOKEN_VARIABLE, "").strip() else None


def relay_port() -> int:
    """Each user has their own, and it stays the same, since http hooks name it."""
    from zlib import crc32

    chosen = os.environ.get("MEMORY_RELAY_PORT", "").strip()
    home = os.fsencode(os.path.expanduser("~"))  # noqa: PTH111
    return int(chosen) if chosen.isdecimal() else _FIRST_RELAY_PORT + crc32(home) % _RELAY_PORTS


def is_listening(port: int) -> bool:
    probe = _socket.socket()
    try:
        probe.settimeout(0.3)
        probe.connect(("127.0.0.1", port))
    except OSError as error:
        # Windows tries a closed port for seconds. Elsewhere, no answer means a listener that accepts nobody.
        return isinstance(error, TimeoutError) and sys.platform != "win32"
    finally:
        probe.close()
    return True


def post(
    port: int, path: str, headers: dict[str, str], body: bytes, deadline: Deadline
) -> tuple[int, dict[str, str], bytes]:
    """The reply's status, headers in lower case, and body. Nothing is sent to another user's listener."""
    headers = headers | {"Host": f"127.0.0.1:{port}", "Content-Length": str(len(body)), "Connection": "close"}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    connection, pieces = _socket.socket(), []
    try:
        connection.settimeout(deadline.time_left())
        connection.connect(("127.0.0.1", port))
        if not sockets.is_own_listener(port):
            raise PortTakenError(port)
        connection.sendall("\r\n".join(lines).encode() + body)
        while piece := connection.recv(2**16):
            pieces.append(piece)
            connection.settimeout(deadline.time_left())
    finally:
        connection.close()
    head, _, content = b"".join(pieces).partition(b"\r\n\r\n")
    status, *fields = head.decode("latin-1").split("\r\n")
    if not status.startswith("HTTP/1.") or not status[9:12].isdecimal():
        raise ConnectionError(f"Port {port} gave no answer in HTTP.")
    return (
        int(status[9:12]),
        {name.lower(): value for name, _, value in (one.partition(": ") for one in fields)},
        content,
    )
