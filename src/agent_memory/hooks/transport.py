"""One JSON-RPC call to the server. It is stateless, so there is no handshake."""

# `socket` spends several milliseconds on building enums; its C half has all that one request needs.
import _socket
import json
import os
import time

from agent_memory.hooks import TOKEN_VARIABLE, RefusedError

_MAX_REPLY_BYTES = 2**20
_DENIED = (401, 403)


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds

    def time_left(self) -> float:
        if (left := self.at - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        return left


class Server:
    def __init__(self, url: str, deadline: Deadline) -> None:
        self._url = url
        self.time_left = deadline.time_left
        self._scheme, _, rest = url.partition("://")
        self._authority, _, self._path = rest.partition("/")
        host, colon, port = self._authority.rpartition(":")
        self._host, self._port = (host, port) if colon and "]" not in port else (self._authority, "80")
        self._host = self._host.strip("[]").lower()

    @property
    def address(self) -> str:
        return self._url.partition("?")[0].rstrip("/")

    @property
    def is_a_teams(self) -> bool:
        """With a token, a local address may be a tunnel to one."""
        return not is_loopback(self._host) or bool(os.environ.get(TOKEN_VARIABLE, "").strip())

    @property
    def own_port(self) -> int | None:
        """If it is a server that we could start here."""
        is_plain = self._scheme == "http" and self._host in ("127.0.0.1", "localhost") and self._port.isdecimal()
        return int(self._port) if is_plain and not self.is_a_teams else None

    def ask(self, method: str, **params: object) -> dict[str, object]:
        body = json.dumps(params).encode()
        url = f"{self.address.removesuffix('/mcp')}/operations/{method}"
        self._path = url.split("/", 3)[3]
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if token := os.environ.get(TOKEN_VARIABLE, "").strip():
            headers["Authorization"] = f"Bearer {token}"
        if not (token + self._url).isprintable() or self._scheme not in ("http", "https"):
            raise RefusedError(f"The URL must be http or https, and it and {TOKEN_VARIABLE} one line each.")
        proxied = not is_loopback(self._host) and any(name.lower().endswith("_proxy") for name in os.environ)
        if proxied or self._scheme == "https":
            status, content = _urllib_post(url, headers, body, self.time_left(), proxied=proxied)
        else:
            status, content = self._socket_post(headers, body)
        if status >= 500 or status == 429:
            raise ConnectionError(f"{self._authority} answered {status}.")
        if status not in (200, 400):
            advice = f"Check {TOKEN_VARIABLE}." if status in _DENIED else "Check the URL."
            raise RefusedError(f"{self._authority} answered {status}. {advice}")
        try:
            reply = json.loads(content)
            if "error" in reply:
                raise RefusedError(reply["error"]["message"])
            return dict(reply)
        except (ValueError, LookupError, TypeError):
            raise ConnectionError(f"{self._authority} is not an agent-memory server.") from None

    def _socket_post(self, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
        headers = headers | {"Host": self._authority, "Content-Length": str(len(body)), "Connection": "close"}
        lines = [f"POST /{self._path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        connection = self._connect()
        try:
            connection.sendall("\r\n".join(lines).encode() + body)
            received = b""
            while len(received) < _MAX_REPLY_BYTES and (piece := connection.recv(_MAX_REPLY_BYTES)):
                received += piece
                connection.settimeout(self.time_left())
        finally:
            connection.close()
        head, _, content = received.partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/"):
            raise ConnectionError(f"{self._authority} gave no answer in HTTP.")
        return int(head.split()[1]), _unchunked(content) if b"transfer-encoding: chunked" in head.lower() else content

    def _connect(self) -> _socket.socket:
        failure = OSError()
        for family, kind, _, _, address in _socket.getaddrinfo(self._host.encode(), self._port, 0, _socket.SOCK_STREAM):
            connection = _socket.socket(family, kind)
            try:
                connection.settimeout(self.time_left())
                connection.connect(address)
                return connection
            except OSError as error:
                connection.close()
                failure = error
        raise failure


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())


def _unchunked(content: bytes) -> bytes:
    pieces = []
    while content:
        size, _, content = content.partition(b"\r\n")
        length = int(size.partition(b";")[0], 16)
        if not length:
            break
        pieces.append(content[:length])
        content = content[length + 2 :]
    return b"".join(pieces)


def _urllib_post(url: str, headers: dict[str, str], body: bytes, timeout: float, *, proxied: bool) -> tuple[int, bytes]:
    """Only TLS or a proxy is worth the time that urllib takes to import."""
    import urllib.request

    # An opener with no redirect handler, which would carry the token to wherever it pointed.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler(None if proxied else {}))
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    with opener.open(urllib.request.Request(url, body, headers), timeout=timeout) as response:
        return response.status, response.read()
