"""Another user of this machine, whose sockets this process can make only while it runs as root."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ctypes import CDLL
from http.client import HTTPConnection

import pytest

NOBODY = 65534


class Stranger:
    def __init__(self, stack):
        self._stack = stack
        self.received = []

    def socket(self):
        """Linux gives a socket to the user that its thread accesses files as."""

        def make():
            CDLL(None).setfsuid(NOBODY)
            return socket.socket()

        with ThreadPoolExecutor(1) as thread:
            return self._stack.enter_context(thread.submit(make).result())

    def connect(self, port):
        (made := self.socket()).connect(("127.0.0.1", port))
        return made

    def request(self, port, method, path, body=None, headers=()):
        connection = HTTPConnection("127.0.0.1", port)
        connection.sock = self.connect(port)
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read().decode()

    def listen(self, port):
        (listener := self.socket()).setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
        self._stack.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def _accept(self, listener):
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection:
                self.received.append(connection.recv(65536))


@pytest.fixture
def stranger():
    if not hasattr(os, "geteuid") or os.geteuid() or os.uname().sysname != "Linux":
        pytest.skip("only root on Linux can act as another user")
    with ExitStack() as stack:
        yield Stranger(stack)
