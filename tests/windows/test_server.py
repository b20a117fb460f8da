"""The server's start and end, and its store's backups."""

import _winapi
import json
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from xml.etree import ElementTree

import psutil
import pytest
from mcp import StdioServerParameters

from agent_memory.state import read_state, write_state
from benchmarks.support.server import Server
from tests.support.scripted_provider import ScriptedProvider
from tests.support.servers import ProcessServer
from tests.support.waiting import eventually
from tests.windows.clients import Claude
from tests.windows.shells import end, found, memory, save

NOTE = "Staging’s database in Zürich listens on port 5433."


def servers():
    """Each is a launcher and the interpreter that it started."""
    ours = {"--detached", os.environ["MEMORY_MCP_PORT"]}
    return [one for one in psutil.process_iter(["cmdline"]) if ours <= set(one.info["cmdline"] or ())]


@pytest.fixture
def session(home, repo):
    """One that has not begun, with no server running."""
    memory("install")
    save(NOTE, pinned=True)
    memory("stop")
    return Claude(home, repo)


def test_sessions_that_begin_together_start_one_server_and_stop_ends_it(session, home, repo, connect):
    entry = json.loads((repo / ".mcp.json").read_bytes())["mcpServers"]["agent-memory"]
    environ = os.environ | {"CLAUDE_CODE_MCP_SERVER_URL": entry["url"]}
    with ThreadPoolExecutor() as pool:
        helper = pool.submit(subprocess.run, entry["headersHelper"], shell=True, env=environ, capture_output=True)
        assert all(NOTE in brief for brief in pool.map(Claude.begin, [Claude(home, repo) for _ in range(3)]))
    assert json.loads(helper.result().stdout) == {}
    running = servers()
    assert len([one for one in running if one.parent() not in running]) == 1
    assert connect(entry["url"]).search("staging")["results"][0]["text"] == NOTE

    assert memory("stop") == "Stopped the server.\n"
    assert not servers()
    # The last connection to close removes the log, so the server was not just killed.
    assert not (home / "agent-memory/memory.db-wal").exists()
    assert memory("stop") == "No server is running.\n"


def test_a_session_replaces_a_server_that_was_killed_or_is_outdated(home, repo, monkeypatch):
    memory("install")
    save(NOTE, pinned=True)
    for process in (killed := servers())[::-1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(killed)
    assert NOTE in Claude(home, repo).begin()

    outdated = servers()
    (home / "tools/agent-memory/Lib/site-packages/agent_memory/names.py").touch()
    assert NOTE in Claude(home, repo).begin()
    assert servers() and not set(servers()) & set(outdated)
    # Neither the server nor its launcher keeps the folder in use.
    monkeypatch.chdir(home)
    repo.rename(repo.with_name("moved"))


def test_a_state_file_that_a_scanner_holds_for_a_moment_is_not_taken_for_empty(tmp_path, monkeypatch):
    write_state(path := str(tmp_path / "session.json"), {"shown": [1]})
    held = _winapi.CreateFile(path, _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    monkeypatch.setattr("agent_memory.atomic.time", SimpleNamespace(sleep=lambda _: _winapi.CloseHandle(held)))
    assert read_state(path) == {"shown": [1]}


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in memory("serve", "--port", taken.getsockname()[1], code=1)


def test_a_client_is_served_over_stdio(repo, connect):
    program = StdioServerParameters(
        command=shutil.which("agent-memory"), args=["serve", "--stdio", "--project", "stdio"], env=dict(os.environ)
    )
    client = connect(program)
    assert client.memory(client.save(f"{NOTE}\nIt has two lines."))["text"] == f"{NOTE}\nIt has two lines."


def test_a_backup_is_restored_under_a_running_server(repo, home):
    save(NOTE)
    memory("backup", backup := home / "Sicherung für März.db")
    save("This came after the backup.")
    memory("restore", backup, "--yes")
    assert [hit["text"] for hit in found()] == [NOTE]
    memory("verify")


def test_a_purge_cleans_the_backups_under_a_running_server(repo, home):
    id_ = save("The vault opens with a quokka.")
    memory("backup")
    memory("forget", id_, "--purge", "--yes")
    files = [*home.glob("agent-memory/memory.db"), *home.glob("agent-memory/backups/*.db")]
    assert len(files) > 1 and not [file for file in files if b"quokka" in file.read_bytes()]


def test_a_damaged_store_is_replaced_by_its_backup(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_DB", str(store := tmp_path / "größe" / "memory.db"))
    memory("add", NOTE)
    memory("backup", backup := tmp_path / "before.db")
    store.write_bytes(b"no longer a database" * 1000)
    assert "restore" in memory("list", code=1)
    memory("restore", backup, "--yes")
    assert NOTE in memory("list")


def test_the_scheduled_tasks_command_serves_with_no_console(repo, home, connect):
    task = ElementTree.fromstring(memory("service", "install", "--dry-run").partition("?>")[2])
    program, arguments = (task.findtext(f".//{{*}}{name}") for name in ("Command", "Arguments"))
    log = home / "agent-memory/server.log"
    process = subprocess.Popen(f'"{program}" {arguments}', cwd=home)
    try:
        eventually(
            lambda: process.poll() is not None or (log.exists() and b"agent-memory is at" in log.read_bytes()), 600
        )
        assert connect(f"http://127.0.0.1:{os.environ['MEMORY_MCP_PORT']}/mcp").stats()["provider"] == "none"
    finally:
        end(process)


def test_the_agents_run_in_a_child_that_ends_with_a_killed_server(home, environ, tmp_path):
    def runs_agents(process):
        return "agent_memory.agents.worker" in process.cmdline()

    with ScriptedProvider() as provider:
        settings = environ | provider.environ() | {"MEMORY_MODEL_WAIT": "1200"}
        server = ProcessServer(settings, tmp_path / "server.log", [shutil.which("agent-memory"), "serve"])
        try:
            assert Server(server.port, seconds=1200).call("ingest_memory", text=NOTE)["enriched"]
            family = psutil.Process(server.process.pid).children(recursive=True)
            children = list(filter(runs_agents, family))
            [interpreter] = {child.parent() for child in children} - set(children)
            interpreter.kill()
            eventually(lambda: not any(child.is_running() for child in children))
        finally:
            server.stop()
