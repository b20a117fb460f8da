"""Whether a loopback socket belongs to this user. TCP, unlike a Unix socket, does not say who is at the other end."""

# The hook command imports this, and `socket` takes several milliseconds longer to import than its C half.
import _socket
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Address = tuple[str, int]
# From linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST, _ALL = 4, 20, 1, 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_OWNER_AND_INODE = struct.Struct("=80xII")
# The process that last held one of our sockets, which is likely to hold the next.
_last_holder = [os.getpid()]


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())


def is_own_listener(port: int) -> bool:
    """Of the socket that accepts connections to this port on 127.0.0.1."""
    return is_own(("127.0.0.1", port), ("0.0.0.0", 0))


def is_own(local: Address, remote: Address) -> bool:
    """Of the socket with these two ends. False where the owner cannot be told."""
    if sys.platform == "linux":
        try:
            return _ask_kernel(local, remote) == os.geteuid()
        except OSError:
            # Some sandboxes have no sock_diag.
            pass
    return _search_own_processes(local, remote)


if sys.platform == "linux":

    def _ask_kernel(local: Address, remote: Address) -> int | None:
        family = _socket.AF_INET6 if ":" in local[0] else _socket.AF_INET
        hosts = (_socket.inet_pton(family, host) for host, _ in (local, remote))
        ends = struct.pack("!HH16s16s", local[1], remote[1], *hosts)
        query = struct.pack("=BBxxI36sIII", family, _socket.IPPROTO_TCP, _ALL, ends, 0, _ALL, _ALL)
        netlink = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
        try:
            netlink.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query)
            reply = netlink.recv(4096)
        finally:
            netlink.close()
        if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
            raise OSError("sock_diag found no such socket")
        owner, inode = _OWNER_AND_INODE.unpack_from(reply)
        # A socket that its process has closed has no inode, and is reported as root's. For one that is gone
        # altogether, the kernel reports the listener on its port.
        return int(owner) if inode and reply[20:24] == ends[:4] else None


def _search_own_processes(local: Address, remote: Address) -> bool:
    import psutil

    user = psutil.Process().username()

    def is_ours(pid: int | None) -> bool:
        try:
            return bool(pid) and psutil.Process(pid).username() == user
        except psutil.Error:
            return False

    if sys.platform == "win32":
        # One table names every socket's process. To ask each process would read it again each time.
        sockets = (one for kind in ("tcp4", "tcp6") for one in psutil.net_connections(kind))
        return any(_has_ends(one, local, remote) and is_ours(one.pid) for one in sockets)
    # macOS shows a user only the sockets of their own processes, so each process is asked in turn.
    for pid in filter(is_ours, (*_last_holder, *reversed(psutil.pids()))):
        try:
            if any(_has_ends(one, local, remote) for one in psutil.Process(pid).net_connections("tcp")):
                _last_holder[:] = [pid]
                return True
        except psutil.Error:
            continue
    return False


def _has_ends(socket: "Any", local: Address, remote: Address) -> bool:
    if not remote[1] and socket.status == "LISTEN":
        return socket.laddr[0] in (local[0], remote[0]) and bool(socket.laddr[1] == local[1])
    return (_plain(socket.laddr), _plain(socket.raddr)) == (local, remote)


def _plain(address: Address | tuple[()]) -> Address | None:
    """A socket for IPv6 can also hold a connection over IPv4."""
    return (address[0].removeprefix("::ffff:"), address[1]) if address else None
