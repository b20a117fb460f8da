import socket
import subprocess
import sys

import pytest

from agent_memory.sockets import is_own, is_own_listener
from tests.support.strangers import NOBODY


@pytest.fixture(params=[sys.platform, "darwin"], ids=["this system", "by psutil"], autouse=True)
def platform(request, monkeypatch):
    import psutil  # noqa: F401  (It chooses its implementation by the platform.)

    monkeypatch.setattr("sys.platform", request.param)


def test_our_own_listener_and_connection_are_ours():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as caller:
        assert is_own_listener(listener.getsockname()[1])
        assert is_own(caller.getsockname(), listener.getsockname())


def test_a_connection_that_was_closed_is_nobodys():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()) as caller:
            address = caller.getsockname()
        assert not is_own(address, listener.getsockname())


def test_another_users_listener_and_connection_are_not_ours(stranger):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        caller, listener = stranger.connect(ours.getsockname()[1]), stranger.socket()
        listener.listen()
        address, port = caller.getsockname(), listener.getsockname()[1]
        with subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, user=NOBODY, pass_fds=[caller.fileno(), listener.fileno()]
        ):
            caller.close()
            listener.close()
            assert not is_own(address, ours.getsockname())
            assert not is_own_listener(port)
