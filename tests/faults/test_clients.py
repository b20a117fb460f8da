"""Clients that hang up, and clients that send what no tool expects."""

import json
import socket

import pytest

from agent_memory import limits
from agent_memory.server.tools import TOOLS
from benchmarks.support.server import Server, ToolError, tool_call
from tests.support.scripted_provider import HANG
from tests.support.waiting import eventually

ODD_TEXTS = ["before\x00after", "half \ud83d a pair", "\u202eright to left\u2028", "\ufeff\uffff", "a\r\nb\x1b[2J"]
# What each tool needs in order to get as far as its other arguments.
VALID = {
    "ingest_memory": {"text": "A note.", "wait": False},
    "search_memories": {"query": "note"},
    "query_memory": {"question": "note"},
    "get_memories": {"ids": [1]},
    "update_memory": {"id": 1, "pinned": True},
    "forget_memory": {"undo": True},
    "maintain_memory": {"action": "retention"},
    "load_document": {"name": "guide", "text": "A guide."},
    "read_document": {"name": "guide"},
}


@pytest.fixture
def raw(server):
    """The official client cannot send a lone surrogate."""
    return Server(server.port)


def send(port, body, length):
    connection = socket.create_connection(("127.0.0.1", port))
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
        f"Accept: application/json, text/event-stream\r\nContent-Length: {length}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


def test_a_client_that_hangs_up_leaves_nothing_half_done(no_embedder, provider, raw, cli, caplog):
    provider.queue = [HANG]
    unfinished = tool_call("ingest_memory", text="Never sent to its end.")
    send(raw.port, unfinished[:-5], len(unfinished)).close()
    body = tool_call("ingest_memory", text="Marta hung up on the model.")
    with send(raw.port, body, len(body)):
        eventually(lambda: provider.requests)
    provider.release()
    eventually(lambda: raw.call("get_memories", ids=[1])["memories"][0].get("summary"))
    assert raw.call("ingest_memory", text="Marta hung up on the model.")["status"] == "duplicate"
    assert raw.ids("") == [1]
    cli("verify")
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.both_backends
def test_odd_text_round_trips_or_is_refused(raw):
    stored = 0
    for text in ODD_TEXTS:
        try:
            memory_id = raw.save(text)
        except ToolError as error:
            assert any(word in str(error) for word in ("NUL", "surrogate")), error
        else:
            stored += 1
            assert raw.call("get_memories", ids=[memory_id])["memories"][0]["text"] == text
    assert raw.call("memory_stats")["total_memories"] == stored >= 3


@pytest.mark.both_backends
def test_no_argument_of_any_tool_can_reach_a_bug_or_the_database_raw(raw, cli):
    raw.save("A note.")
    raw.call("load_document", **VALID["load_document"])
    values = ["a\x00b", 2**63, json.loads("[" * 100 + "]" * 100)]
    for name, tool in TOOLS.items():
        for argument in tool.input_schema()["properties"]:
            for value in values:
                try:
                    raw.call(name, **VALID.get(name, {}) | {argument: value})
                except ToolError as error:
                    assert "bug" not in str(error) and "The store" not in str(error), (name, argument, value)
    cli("verify")


def test_input_past_a_limit_or_nested_without_end_is_refused(raw, caplog):
    past = [
        ("ingest_memory", "text", limits.TEXT_CHARS),
        ("ingest_memory", "source", limits.SOURCE_CHARS),
        ("update_memory", "text", limits.TEXT_CHARS),
        ("search_memories", "query", limits.QUERY_CHARS),
        ("query_memory", "question", limits.QUERY_CHARS),
    ]
    for tool, argument, limit in past:
        with pytest.raises(ToolError, match=f"{limit:,}"):
            raw.call(tool, **VALID[tool] | {argument: "x" * (limit + 1)})
    deep = b"[" * 100_000
    for body in (deep, deep + b"]" * 100_000, tool_call("ingest_memory", text="?").replace(b'"?"', deep)):
        code, said = raw.http("/mcp", body)
        assert code == 400 and "nested too deeply" in said
    with pytest.raises(ToolError, match="ids"):
        raw.call("get_memories", ids=deep.decode())
    assert raw.call("memory_stats")["total_memories"] == 0
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
