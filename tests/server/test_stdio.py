import json
import os
import signal
import subprocess
import sys

import pytest

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Copy:
    """`serve --stdio`, spoken to line by line."""

    def __init__(self, environ):
        command = [sys.executable, "-m", "agent_memory", "serve", "--stdio"]
        self.process = subprocess.Popen(
            command, env=os.environ | environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.send(id=0, method="initialize", params=HELLO)
        self.send(method="notifications/initialized")

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.process.stdin.flush()


@pytest.fixture
def start(environ, cleanup):
    def copy():
        started = Copy(environ | {"MEMORY_LOG_LEVEL": "debug"})
        cleanup.enter_context(started.process)
        cleanup.callback(started.process.kill)
        return started

    return copy


def test_copies_beside_a_server_print_only_protocol_and_lose_no_write(start, client):
    closed, signalled = copies = [start(), start()]
    for copy in copies:
        assert json.loads(copy.process.stdout.readline())["id"] == 0
    closed.process.stdin.write(b"not json \xff\n")
    for number in range(1, 6):
        for copy in copies:
            arguments = {"text": f"Ticket {copy.process.pid}-{number} is open."}
            copy.send(id=number, method="tools/call", params={"name": "ingest_memory", "arguments": arguments})
        client.save(f"Ticket S-{number} is open.")

    replies = [json.loads(signalled.process.stdout.readline()) for _ in range(5)]
    signalled.process.send_signal(signal.SIGTERM)
    # Its input ends with calls still in flight, and they are answered.
    replies += [json.loads(line) for line in closed.process.communicate()[0].splitlines()]
    assert len({reply["result"]["structuredContent"]["id"] for reply in replies if reply.get("id")}) == 10
    assert client.stats()["total_memories"] == 15
    assert closed.process.returncode == 0 and (signalled.process.wait(60) == 0 or os.name == "nt")
