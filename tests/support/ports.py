"""Ports for servers that start later, or in another process."""

import socket
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """A port that the system gives to nobody else until the block ends, however often a server on it restarts.

    The socket that holds it never listens, so a server can still bind the port by number, with SO_REUSEADDR.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Not 127.0.0.1: only Linux lets two sockets bind the very same address.
        holder.bind(("", 0))
        yield holder.getsockname()[1]
