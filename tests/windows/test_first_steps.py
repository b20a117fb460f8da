"""The README in PowerShell, and the everyday commands."""

import asyncio
import json
import os
import subprocess

import pytest

from agent_memory.agents.llm.headless import CLIS
from agent_memory.records import ModelChoice
from tests.support.ports import reserved_port
from tests.support.waiting import eventually
from tests.windows.shells import end, found, memory, powershell, powershell_words, readme_commands, run, save, start

NOTE = "Deploys to Zürich → 北京 need a “second” review 🚀."


def test_the_readmes_install_learns_the_repository(repo):
    _, install, _ = readme_commands("uv tool install")
    powershell(install)
    [commit] = found("why whole cents?")
    assert "Zürich" in commit["text"] and commit["files"] == ["src/größe.py"]
    assert repo.name in memory("project")


def test_the_readmes_server_runs_from_a_clone(home, tmp_path, connect):
    clone, log = home / "clone", tmp_path / "server.log"
    with reserved_port() as port, log.open("wb") as output:
        there = {"cwd": clone, "env": os.environ | {"MEMORY_MCP_PORT": str(port)}}
        [serve] = readme_commands("uv run python")
        shell = start(*powershell_words(serve), stdout=output, stderr=subprocess.STDOUT, **there)
        try:
            eventually(lambda: b"agent-memory is at" in log.read_bytes() or shell.poll() is not None, 900)
            assert shell.poll() is None, log.read_bytes()
            add, search = (powershell(line, **there) for line in readme_commands("uv run agent-memory"))
            assert "Stored as Memory 1" in add and "Staging's database listens on port 5433." in search
            assert connect(f"http://127.0.0.1:{port}/mcp").ids("staging database") == [1]
            assert (clone / "memory.db").exists()
        finally:
            end(shell)


def test_piped_output_is_utf8(repo):
    memory("add", NOTE)
    assert NOTE in memory("search", "deploys") and NOTE in memory("export", "-")
    assert "北京" in memory("import", "北京.jsonl", code=1) and "北京" in memory("北京", code=2)
    powershell("agent-memory list > notes.txt")
    assert NOTE in (repo / "notes.txt").read_text("utf-8")


def test_powershell_passes_a_note_as_it_was_typed(repo):
    powershell(f"'{NOTE}' | agent-memory add -; agent-memory add 'Set $API_KEY and %TEMP%, then run \"del *.log\".'")
    assert {hit["text"] for hit in found()} == {f"{NOTE}\n", 'Set $API_KEY and %TEMP%, then run "del *.log".'}


def test_documents_load_by_wildcard_and_from_the_home_folder(repo, home):
    (repo / "größe.md").write_text("# Sizes\n\nA pallet holds forty boxes.\n", "utf-8")
    (home / "plan.md").write_text("# Plan\n\nThe warehouse moves in May.\n", "utf-16")
    memory("load", "*.md", r"~\plan.md")
    assert "forty boxes" in found("pallet")[0]["text"] and "in May" in found("warehouse")[0]["text"]


def test_a_note_is_stale_once_its_code_has_changed_and_not_for_its_line_ends(repo):
    memory("add", "`total` skips the first price.", "--file", r".\src\größe.py")
    assert [(hit["files"], "stale" in hit) for hit in found("total")] == [(["src/größe.py"], False)]
    (repo / "src/größe.py").write_text("def grand_sum(prices):\n    return sum(prices)\n", "utf-8")
    run("git", "commit", "-am", "Count each price")
    assert found("total")[0]["stale"]


def test_why_names_the_commit_behind_a_line(repo):
    assert "Add up the cart in Zürich" in memory("why", r"src\größe.py:2")


def test_a_shared_note_arrives_through_git_with_either_line_end(repo, tmp_path):
    id_ = save(NOTE, kind="decision")
    memory("share", id_)
    run("git", "add", ".")
    run("git", "commit", "-m", "Share a note")
    [file] = (path for path in repo.glob(".agent-memory/**/*.md") if NOTE in path.read_text("utf-8"))
    file.unlink()
    run("git", "checkout", ".")
    assert b"\r\n" in file.read_bytes()

    theirs = {"env": os.environ | {"MEMORY_DB": str(tmp_path / "their store" / "memory.db")}}
    memory("sync", **theirs)
    assert NOTE in memory("list", **theirs)
    memory("sync")
    assert run("git", "status", "--porcelain") == ""

    memory("update", 1, "--old", "second", "--new", "third", **theirs)
    memory("sync", **theirs)
    memory("sync")
    assert [hit["text"] for hit in found("deploys")] == [NOTE.replace("second", "third")]


def test_an_export_is_imported_whole(repo, tmp_path):
    save(f"{NOTE}\nIt has two lines.")
    memory("export", file := tmp_path / "übersicht.jsonl")
    other = {"env": os.environ | {"MEMORY_DB": str(tmp_path / "other.db")}}
    memory("import", file, **other)
    [hit] = json.loads(memory("list", "--json", **other))["results"]
    assert hit["text"] == f"{NOTE}\nIt has two lines."


# Repeats its input in the form of either CLI, if it can find the instruction.
STAND_IN = """
import json, os, sys
reply = sys.stdin.buffer.read().decode()
named = [word.partition("_file=")[2] for word in sys.argv if "_file=" in word] or ["instruction"]
if reply and os.path.exists(named[0]):
    print(json.dumps({"type": "result", "result": reply}))
    print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": reply}}))
    print(json.dumps({"type": "turn.completed"}))
"""


@pytest.mark.parametrize("provider", ["claude", "codex"])
def test_a_cli_from_npm_is_run_as_the_model(provider, home, monkeypatch):
    (folder := home / f"npm {provider}").mkdir()
    (folder / "cli.py").write_text(STAND_IN, "utf-8")
    (folder / f"{provider}.cmd").write_text('@python "%~dp0cli.py" %*\n')
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert asyncio.run(CLIS[provider].is_signed_in())
    assert asyncio.run(CLIS[provider].complete(ModelChoice(provider, "small"), "Repeat it.", NOTE)) == NOTE
