"""The HTTP face: who is refused, restarts, and bodies that make no sense."""

import json
import socket
import sys

import pytest
from mcp import StdioServerParameters
from mcp.shared.exceptions import MCPError

from agent_memory.server.mcp_route import MAX_BODY_BYTES


def call(tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


def test_other_sites_are_refused_on_every_route(server):
    foreign = [
        {"Host": "rebound.example"},
        {"Host": f"127.0.0.1.rebound.example:{server.port}"},
        {"Host": f"rebound.example@127.0.0.1:{server.port}"},
        {"Host": "[broken"},
        {"Origin": "https://page.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
    ]
    for path in ("/mcp", "/health", "/metrics", "/nowhere"):
        assert {server.http(path, None, headers)[0] for headers in foreign} == {403, 421}
    assert server.http("/health", None, {"Origin": server.origin})[0] == 200
    assert server.http("/health", None, {"Host": f"localhost:{server.port}"})[0] == 200


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_connected_client_carries_on_after_a_restart(serve, connect, mode):
    first = serve()
    client = connect(first.url, mode=mode)
    saved = client.save("Fonts are bundled, not fetched.")
    first.stop()
    serve()
    assert client.ids("fonts") == [saved]


@pytest.mark.parametrize(
    ("transport", "mode", "not_found"),
    [("http", "legacy", -32002), ("http", "auto", -32602), ("stdio", "legacy", -32002)],
)
def test_an_unknown_tool_or_resource_has_the_code_of_the_negotiated_version(
    serve, connect, environ, transport, mode, not_found
):
    stdio = StdioServerParameters(command=sys.executable, args=["-m", "agent_memory", "serve", "--stdio"], env=environ)
    client = connect(stdio if transport == "stdio" else serve().url, mode=mode)
    with pytest.raises(MCPError, match="Try search_memories") as unknown:
        client.raw("search_memory", query="fonts")
    assert unknown.value.code == -32602
    for uri in ("memory://memories/7", "memory://memories/0", f"memory://memories/{10**30}", "memory://other"):
        with pytest.raises(MCPError) as missing:
            client.portal.call(client.mcp.read_resource, uri)
        assert (missing.value.code, missing.value.data) == (not_found, {"uri": uri})
    assert "`limit`" in client.error("search_memories", query="fonts", limit=0)


def test_a_refusal_has_its_status_as_its_code(server):
    for status, headers in {401: {"Authorization": "Bearer unknown"}, 403: {"Origin": "null"}}.items():
        answered, body = server.http("/mcp", call("memory_stats"), headers)
        assert answered == json.loads(body)["error"]["code"] == status


def test_a_port_in_use_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = cli("serve", check=False, MEMORY_MCP_PORT=port)
    assert refused.code == 1
    [line] = refused.err.splitlines()
    assert str(port) in line and "MEMORY_MCP_PORT" in line


def test_a_call_needs_no_handshake(server):
    status, body = server.http("/mcp", call("memory_stats"))
    assert status == 200 and json.loads(body)["result"]["structuredContent"]["total_memories"] == 0


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_a_plain_call_is_answered_just_as_the_sdk_would(server, version):
    server.http("/mcp", call("ingest_memory", text="Fonts are bundled.", wait=False))

    bodies = [call("search_memories", query="fonts"), call("get_memories", ids=[9]), call("search_memories", limit=0)]
    for body in bodies:
        # Only the SDK reads a wildcard.
        headers = [{"MCP-Protocol-Version": version, "Accept": accept} for accept in ("application/json", "*/*")]
        (status, ours), (its_status, its) = (server.http("/mcp", body, own) for own in headers)
        assert (status, json.loads(ours)) == (its_status, json.loads(its))


def test_another_user_of_the_machine_needs_a_token(server, client, stranger, cli):
    client.save("The landlord is Brackenfold.")
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    search = call("search_memories", query="landlord")
    for path, body in (("/mcp", search), ("/operations/search_memories", b"{}"), ("/hooks", b"{}"), ("/metrics", None)):
        status, text = stranger.request(server.port, "POST" if body else "GET", path, body, headers)
        assert status == 401 and "token create" in text and "Brackenfold" not in text
    assert stranger.request(server.port, "GET", "/health") == (200, '{"status":"ok"}')

    headers["Authorization"] = f"Bearer {cli('token', 'create', 'guest').out.strip()}"
    assert "Brackenfold" in stranger.request(server.port, "POST", "/mcp", search, headers)[1]


def test_a_proxy_of_ones_own_does_not_let_others_in(server):
    assert server.http("/mcp", call("memory_stats"), {"X-Forwarded-For": "192.0.2.7"})[0] == 401


def test_an_operation_is_answered_whole_and_a_mistake_is_named(server, client):
    saved = client.save("Fonts are bundled.", project="shop")
    status, text = server.http("/operations/search_memories?project=shop", b'{"query": "fonts"}')
    assert status == 200 and [hit["id"] for hit in json.loads(text)["results"]] == [saved]
    for name, body, cause in (
        ("search_memories", b"[", "JSON"),
        ("get_memories", b"{}", "`ids`"),
        ("x", b"", "Upgrade"),
    ):
        status, text = server.http(f"/operations/{name}", body)
        assert status == 400 and cause in text


def test_a_body_that_is_not_a_request_is_refused_quietly(server, caplog):
    nested = call("search_memories", query="x").replace(b'"x"', b"[" * 5000 + b"]" * 5000)
    for version in ("2025-06-18", "2026-07-28"):
        for body in (b"{" * 300_000, b"[" * 300_000, nested, b"\xff\xfe", b"[]", b"7"):
            assert 400 <= server.http("/mcp", body, {"MCP-Protocol-Version": version})[0] < 500
    assert server.http("/health")[0] == 200
    assert not [record for record in caplog.records if record.exc_info]


def test_half_a_surrogate_pair_is_refused_and_the_next_call_works(server, client):
    for body in (call("search_memories", query="cut \ud83d"), call("ingest_memory", text="cut \ud83d")):
        reply = json.loads(server.http("/mcp", body)[1])
        assert "error" in reply or reply["result"]["isError"]
    assert client.stats()["total_memories"] == 0


def test_an_oversized_body_gets_the_limit_and_not_a_reset(server):
    status, body = server.http("/mcp", b" " * (MAX_BODY_BYTES + 1))
    assert status == 413 and "50 MB" in body
