"""The real Claude Code on what `install` wrote. Its model is scripted, and its traffic can go nowhere else."""

import json
import shutil
import subprocess

import pytest

from tests.installation.plugin import TOOL_PREFIX
from tests.support.node import needs_node
from tests.support.pages import ROOT

pytestmark = [needs_node, pytest.mark.usefixtures("home")]
INGEST = "mcp__agent-memory__ingest_memory"


def listed(claude, **variables):
    out = subprocess.run(**claude("mcp", "list", **variables), stdin=subprocess.DEVNULL, capture_output=True).stdout
    return next(line for line in out.splitlines() if line.startswith("agent-memory:"))


def test_the_server_is_connected_after_install_in_a_repository(cli, server, trust, claude):
    cli("install")
    assert "Pending approval" in listed(claude)
    trust()
    line = listed(claude)
    assert f"{server.url}?project=shop" in line and line.endswith(" Connected")


def test_the_server_is_connected_after_a_user_install_with_a_token(cli, server, repo, claude):
    token = cli("token", "create", "laptop").out.strip()
    cli("install", "--user", "--url", server.url, MEMORY_TOKEN=token)
    assert listed(claude, MEMORY_TOKEN=token).endswith(" Connected")


def test_a_session_is_briefed_recalls_is_reminded_saves_and_compacts(cli, client, repo, trust, claude, model):
    (repo / "AGENTS.md").write_text("Be brief.\n")
    cli("install", "--no-capture")
    trust()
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


def test_a_session_starts_the_server_and_the_next_one_receives_its_work(cli, repo, trust, claude, run, episodes):
    cli("install")
    trust()
    allowed = ("--permission-mode", "default", "--allowedTools", f"Bash,Write,{INGEST}")
    check = ("Bash", {"command": "sh check.sh"})
    run(
        claude("-p", "Add a check for the cart total.", *allowed),
        ("Write", {"file_path": str(repo / "check.sh"), "content": ': "${SHOP_ENV:?is not set}"'}),
        check,
        ("Bash", {"command": "SHOP_ENV=test sh check.sh"}),
        (INGEST, {"text": "The check needs an environment."}),
        "The check passes. Vouchers are still open.",
    )
    second = run(claude("-p", "Run the check.", *allowed), check)
    assert "Vouchers are still open" in second and "Worked: SHOP_ENV=test sh check.sh" in second
    assert "The check needs an environment." in second
    assert [episode.files for episode in episodes()] == [("check.sh",), None]


def test_a_read_an_edit_and_a_command_each_bring_their_own_recall(cli, api, repo, trust, claude, run, model):
    cli("install")
    trust()
    allowed = ("--permission-mode", "default", "--allowedTools", "Bash,Write,Edit")
    lines = "key = order.reference or uuid4().hex\ngateway.charge(order.total, idempotency_key=key)\n"
    pay, tax = str(repo / "pay.py"), str(repo / "tax.py")
    for prompt, file, content, answer in (
        ("Some customers paid twice.", pay, lines, "Each retry made a new key, so the gateway charged again."),
        ("Work out the sales tax.", tax, "RATE = 0.2\n", "The tax is rounded per line, because auditors want that."),
        ("Write a greeting for the readme.", str(repo / "README"), "Hello\n", "The readme greets its readers."),
    ):
        run(claude("-p", prompt, *allowed), ("Write", {"file_path": file, "content": content}), answer)
    drops = "`sh deploy.sh` restarts every worker at once, and each of them drops the job that it is busy with"
    api.save(f"{drops}, so drain the queue first.", project="shop")
    run(
        claude("-p", "Carry on.", *allowed),
        ("Read", {"file_path": tax}),
        ("Bash", {"command": "sh deploy.sh"}),
    )
    sent = [json.dumps(request) for request in model.requests if request.get("tools")]
    assert ["auditors" in one for one in sent[:2]] == [False, True]
    assert ["drain the queue" in one for one in sent[1:3]] == [False, True]
    edit = ("Edit", {"file_path": pay, "old_string": lines, "new_string": "pass\n"})
    assert "wrote the lines that you are replacing" in run(claude("-p", "Carry on.", *allowed), edit)


def test_the_plugin_is_valid_and_serves_this_repository_once_beside_install(
    cli, client, trust, claude, run, model, tmp_path
):
    trust()
    for name in (".claude-plugin", "plugin"):
        shutil.copytree(ROOT / name, tmp_path / "market" / name)
    for folder in ("market", "market/plugin"):
        run(claude("plugin", "validate", "--strict", tmp_path / folder))
    run(claude("plugin", "marketplace", "add", tmp_path / "market"))
    run(claude("plugin", "install", "agent-memory@agent-memory"))
    client.save("Never deploy on Fridays.", project="shop", pinned=True)
    sent = run(
        claude("-p", "/agent-memory:remember The cache is in Redis.", "--permission-mode", "default"),
        (f"{TOOL_PREFIX}ingest_memory", {"text": "The cache is in Redis."}),
        ("Agent", {"subagent_type": "agent-memory:memory-mapper", "description": "Map", "prompt": "Read chunk 1."}),
    )
    assert "Never deploy on Fridays" in sent and client.search("Redis")["results"][0]["project"] == "shop"
    offered = [[tool["name"] for tool in request["tools"] if "__" in tool["name"]] for request in model.requests]
    assert [f"{TOOL_PREFIX}read_document"] in offered
    cli("install")
    assert run(claude("-p", "Hello.")).count("Never deploy on Fridays") == 1


def test_hooks_run_in_a_worktree_and_a_server_that_stops_blocks_no_tool(cli, api, repo, git, trust, claude, run):
    (repo / "tax.py").write_text("RATE = 0.2\n")
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Add the rate")
    cli("install")
    trust()
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    api.save(f"{'Mind how invoices add up. ' * 5}Amounts are rounded per line.", project="shop", files=["tax.py"])
    read = ("Read", {"file_path": str(repo / ".claude/worktrees/side/tax.py")})
    allowed = ("--permission-mode", "default", "--allowedTools", "Bash,Write")
    write = ("Write", {"file_path": str(repo / ".claude/worktrees/side/vat.py"), "content": "VAT = 1\n"})
    sent = run(
        claude("-p", "Hello.", "--worktree", "side", *allowed), read, ("Bash", {"command": "agent-memory stop"}), write
    )
    assert "Never deploy on Fridays" in sent and "rounded per line" in sent and "Stopped the server" in sent
    assert (repo / ".claude/worktrees/side/vat.py").exists()
