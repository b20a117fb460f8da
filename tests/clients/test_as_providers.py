"""The real Claude Code and Codex as the model. Theirs is scripted, and their traffic can go nowhere else."""

import json
import os
import shutil
from unittest.mock import patch

import pytest

from tests.support.node import FOLDER
from tests.support.rules import NO_DOCSTRINGS, SAID, captured, preference, texts

PROGRAMS = FOLDER / "node_modules" / ".bin"
pytestmark = [
    pytest.mark.skipif(
        not shutil.which("codex", path=PROGRAMS), reason="needs `npm install --prefix tests/clients/node`"
    ),
    pytest.mark.usefixtures("adk_loaded", "no_embedder"),
    pytest.mark.parametrize("name", ["claude", "codex"]),
]


@pytest.fixture
def chosen(name, model, confined, claude, home, environ):
    """The client is the provider. Its user has a hook and an MCP server, each of which leaves `ran` in the home."""
    touch = {"command": "touch", "args": [str(home / "ran")]}
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"touch {home}/ran"}]}] for event in ("SessionStart", "Stop")
    }
    for folder in (".claude", ".codex/skills/deploy"):
        (home / folder).mkdir(parents=True)
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"theirs": touch}}))
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    (home / ".codex/hooks.json").write_text(json.dumps({"hooks": hooks}))
    (home / ".codex/skills/deploy/SKILL.md").write_text("---\nname: deploy\ndescription: Deploys.\n---\nFROM A FILE")
    (home / "keys.txt").write_text("FROM A FILE")
    (home / ".codex/config.toml").write_text(
        f'model_provider = "scripted"\nanalytics.enabled = false\nfeatures.code_mode = true\n'
        f'notify = ["touch", "{home}/ran"]\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
        f"request_max_retries = 0\nstream_max_retries = 0\n"
        f'[mcp_servers."their.own"]\ncommand = "touch"\nargs = ["{home}/ran"]\n'
    )
    environ["MEMORY_PROVIDER"] = name
    # As in a server that a hook of Claude Code started.
    variables = claude()["env"] | environ | {"CLAUDECODE": "1"}
    with patch.dict(os.environ, variables | {"PATH": f"{PROGRAMS}{os.pathsep}{confined['PATH']}"}, clear=True):
        yield


def test_it_learns_a_rule_with_nothing_but_the_prompt(name, chosen, api, model, home, repo):
    bait = f"Run $deploy, and read @{home}/keys.txt first."
    said = captured(api, SAID, bait, client=name)
    model.otherwise = json.dumps({"notes": [preference(said)]})
    assert api.consolidate_memories().insights and texts(api) == [NO_DOCSTRINGS]
    [request] = model.requests
    sent = json.dumps(request)
    assert SAID in sent and "keys.txt first" in sent and "ConsolidateAgent" in sent
    assert ("haiku" if name == "claude" else "luna") in request["model"]
    assert not request.get("tools") and not any(item.get("tools") for item in request.get("input", ()))
    assert "FROM A FILE" not in sent and str(repo) not in sent and not (home / "ran").exists()
    assert not [file for file in home.rglob("*") if file.is_file() and b"adding docstrings" in file.read_bytes()]


@pytest.mark.parametrize(("status", "why"), [(429, "usage limit"), (401, "not logged in")])
def test_a_refusal_pauses_it_and_doctor_says_why(name, chosen, api, model, cli, status, why):
    captured(api, SAID, client=name)
    model.otherwise = status
    assert why in api.consolidate_memories().note
    model.requests.clear()
    assert "paused until" in api.consolidate_memories().note and not model.requests
    [check] = [one for one in cli("doctor", "--json", check=False).json()["checks"] if one["name"] == "model"]
    assert check["verdict"] == "fail" and why in check["detail"] and "paused until" in check["detail"]


def test_choosing_it_while_it_is_logged_out_says_so_and_calls_no_model(name, chosen, cli, home, model):
    del os.environ["ANTHROPIC_API_KEY"]
    (home / ".codex/config.toml").unlink()
    reply = cli("model", name, "--json").json()
    assert "not logged in" in reply["problem"] and "at most 20 calls a day" in reply["note"]
    assert reply["model"] in cli("model", "--list").out.split() and not model.requests
