import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from agent_memory.state import state_folder

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def gateway(cleanup, cli, home):
    """A proxy or a TLS terminator that answers in chunks, or redirects. It notes each request's path and token."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            served.seen.append((self.path, self.headers["Authorization"]))
            body = json.dumps({"title": "", "for_the_agent": "From afar."}).encode()
            chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (body[:9], body[9:], b""))
            status = b"302 Found\r\nLocation: /elsewhere" if "moved" in self.path else b"200 OK"
            # It closes each connection, and a client that is not told so may send its next request there.
            headers = b"Transfer-Encoding: chunked\r\nConnection: close"
            self.wfile.write(b"HTTP/1.1 %s\r\n%s\r\n\r\n%s" % (status, headers, chunks))

    served = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    served.seen = []
    threading.Thread(target=served.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(served.shutdown)
    yield served
    cli("stop")


def test_a_chunked_reply_is_read_and_a_proxy_is_used_for_other_hosts_only(hook, gateway, repo, monkeypatch):
    address = f"http://127.0.0.1:{gateway.server_port}"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", address)
    monkeypatch.setenv("MEMORY_TOKEN", "t")
    assert hook("SessionStart", "--url", f"{address}/mcp") == "From afar."
    assert hook("SessionStart", "--url", "http://memory.invalid/mcp") == "From afar."
    assert hook("SessionStart", "--url", "http://memory.invalid/moved") == ""
    paths = [
        f"{base}/operations/{name}"
        for base in ("", "http://memory.invalid")
        for name in ("recall_at_start", "rule_news")
    ]
    paths.append("http://memory.invalid/moved/operations/recall_at_start")
    assert gateway.seen == [(path, "Bearer t") for path in paths]


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_the_token_goes_over_tls_only_to_a_server_that_is_trusted(hook, gateway, repo, tmp_path, monkeypatch, cli):
    pem, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *request.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, key)
    gateway.socket = context.wrap_socket(gateway.socket, server_side=True)
    url = f"https://127.0.0.1:{gateway.server_port}/mcp"
    assert hook("SessionStart", "--url", url) == "" and gateway.seen == []
    cli("stop")
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    assert hook("SessionStart", "--url", url) == "From afar."


def test_the_relay_keeps_a_sessions_token_for_its_http_hooks_and_loads_no_embedder(
    cli, hook, client, server, repo, environ, cleanup, monkeypatch
):
    client.save("Amounts are rounded per line.", project="shop", files=["tax.py"])
    monkeypatch.setenv("MEMORY_TOKEN", token := cli("token", "create", "laptop").out.strip())
    cli("install", "--url", server.url)
    cleanup.callback(subprocess.run, [sys.executable, "-m", "agent_memory", "stop"], env=os.environ | environ)
    hook("SessionStart")
    [group] = json.loads((repo / ".claude/settings.local.json").read_text())["hooks"]["PreToolUse"]

    def read(session):
        payload = {"session_id": session, "cwd": str(repo), "tool_name": "Read", "tool_input": {"file_path": "tax.py"}}
        return httpx.post(group["hooks"][0]["url"], json=payload, trust_env=False, timeout=120).text

    assert "rounded per line" in read("s1") and read("a session with no token") == ""
    files = list(Path(state_folder("")).rglob("*.json"))
    assert files and not [file for file in files if token in file.read_text()]
    record = json.loads(Path(state_folder("server"), f"{environ['MEMORY_RELAY_PORT']}.json").read_text())
    assert not [one for one in psutil.Process(record["pid"]).memory_maps() if "onnxruntime" in one.path]
