"""The real Claude Code on what `install` wrote. Its model is scripted, and its traffic can go nowhere else."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.node import FOLDER, needs_node
from tests.support.scripted_clients import ScriptedModel

pytestmark = [needs_node, pytest.mark.usefixtures("home")]
INGEST = "mcp__agent-memory__ingest_memory"


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def claude(model, switched_off, tmp_path, home):
    """claude(*words, **variables) gives the command, and the options for subprocess."""
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "USERPROFILE", "SYSTEMROOT") if name in os.environ}
    environ = kept | dict.fromkeys(quiet, "1")
    environ |= dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), switched_off) | {"NO_PROXY": "127.0.0.1"}
    environ |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted", "TMPDIR": str(tmp_path)}
    environ |= {"MEMORY_HOOK_WAIT": "9", "MCP_TIMEOUT": "120000", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
    program = shutil.which("claude", path=FOLDER / "node_modules" / ".bin")
    return lambda *words, **more: {"args": [program, *words], "env": environ | more, "encoding": "utf-8"}


def listed(claude, **variables):
    out = subprocess.run(**claude("mcp", "list", **variables), stdin=subprocess.DEVNULL, capture_output=True).stdout
    return next(line for line in out.splitlines() if line.startswith("agent-memory:"))


def trust(home, repo):
    """What accepting the dialog on the first start leaves."""
    (home / ".claude.json").write_text(json.dumps({"projects": {repo.as_posix(): {"hasTrustDialogAccepted": True}}}))


def test_the_server_is_connected_after_install_in_a_repository(cli, server, repo, home, claude):
    cli("install")
    assert "Pending approval" in listed(claude)
    trust(home, repo)
    line = listed(claude)
    assert f"{server.url}?project=shop" in line and line.endswith(" Connected")


def test_the_server_is_connected_after_a_user_install_with_a_token(cli, server, repo, claude):
    token = cli("token", "create", "laptop").out.strip()
    cli("install", "--user", "--url", server.url, MEMORY_TOKEN=token)
    assert listed(claude, MEMORY_TOKEN=token).endswith(" Connected")


def test_a_session_is_briefed_recalls_is_reminded_saves_and_compacts(cli, client, repo, home, claude, model):
    (repo / "AGENTS.md").write_text("Be brief.\n")
    cli("install")
    trust(home, repo)
    client.save("Never deploy on Fridays.", project="shop", pinned=True)
    client.save("Run migrations with make db-upgrade.", project="shop")
    (repo / "tax.py").write_text("RATE = 0.2\n")
    client.save(
        "Mind how invoices add up whenever you change anything about them: each of their amounts is rounded per line.",
        project="shop",
        files=["tax.py"],
    )
    streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    command = claude("-p", *streams, "--permission-mode", "default", "--allowedTools", INGEST)

    with subprocess.Popen(**command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def say(prompt, *turns):
            """Everything that the model was sent during the turn."""
            model.requests.clear()
            model.queue += turns
            print(json.dumps({"type": "user", "message": {"role": "user", "content": prompt}}), file=process.stdin)
            process.stdin.flush()
            assert any(json.loads(line)["type"] == "result" for line in process.stdout)
            return json.dumps(model.requests)

        first = say("How do I run the migrations?")
        for expected in ("Never deploy on Fridays", "db-upgrade", "holds what earlier tasks learned", "memory-mapper"):
            assert expected in first
        assert INGEST in [tool["name"] for tool in model.requests[0]["tools"] if not tool.get("defer_loading")]
        assert "rounded per line" not in first
        assert "rounded per line" in say("Go on.", ("Read", {"file_path": str(repo / "tax.py")}))
        assert not any("has been saved" in say("Go on.") for _ in range(7))

        reminded = say("Go on.", "Done.", (INGEST, {"text": "The cache is in Redis."}))
        assert "Nothing has been saved to agent-memory for 10 turns" in reminded and len(model.requests) == 3
        assert client.search("Redis")["results"][0]["project"] == "shop"

        delegate = {"subagent_type": "memory-mapper", "description": "Map", "prompt": "Read chunk 1."}
        say("Go on.", ("Agent", delegate))
        offered = [[tool["name"] for tool in request["tools"] if "__" in tool["name"]] for request in model.requests]
        assert ["mcp__agent-memory__read_document"] in offered

        assert "Not yet saved to agent-memory" in say("/compact")
        after = say("Go on.")
        assert "Never deploy on Fridays" in after and "was compacted with work" in after
        process.stdin.close()
