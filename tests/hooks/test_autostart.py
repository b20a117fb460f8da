import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from agent_memory.state import state_folder

pytestmark = pytest.mark.usefixtures("home", "exported", "repo")


@pytest.fixture
def record(cli, home, environ):
    """Of the server that a hook starts, which is ended with the test."""
    yield Path(state_folder("server"), f"{environ['MEMORY_MCP_PORT']}.json")
    cli("stop")


def start_session(name, *options, **variables):
    command = [sys.executable, "-m", "agent_memory", "hook", "SessionStart", *options]
    payload, variables = json.dumps({"session_id": name}), {"MEMORY_HOOK_WAIT": "120"} | variables
    done = subprocess.run(command, input=payload, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0
    return done.stdout


def pid_in(record):
    return json.loads(record.read_text())["pid"]


def test_many_sessions_start_one_server_which_an_upgrade_replaces_and_stop_ends(cli, record, environ):
    cli("add", "Never deploy on Fridays.", "--here", "--pinned")
    assert start_session("bare") == "" and not record.exists()
    with ThreadPoolExecutor(8) as pool:
        assert all("Fridays" in brief for brief in pool.map(lambda n: start_session(n, "--start"), range(8)))
    first = pid_in(record)
    assert record.with_suffix(".log").read_text().count("agent-memory is at") == 1
    assert psutil.Process(first).cwd() != str(Path.cwd())

    record.write_text(json.dumps(json.loads(record.read_text()) | {"changed": 1}))
    assert "Fridays" in start_session("after an upgrade", "--start")
    assert pid_in(record) != first
    assert "Stopped" in cli("stop").out and "No server" in cli("stop").out
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", environ["MEMORY_MCP_PORT"]))


def test_a_server_that_cannot_start_is_named_once_and_doctor_has_its_last_words(cli, record, hook, monkeypatch):
    cli("install")
    assert "agent-memory doctor" in json.loads(start_session("s1", "--start", MEMORY_BACKUPS="many"))["systemMessage"]
    assert hook("Stop", "--start") == "" and hook.told_user is None
    assert "MEMORY_BACKUPS" in cli("doctor").out


def test_a_mute_listener_and_a_remote_server_are_reported_and_never_replaced(record, switched_off, hook, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/mcp"
        monkeypatch.setenv("MEMORY_HOOK_WAIT", "0.2")
        assert hook("SessionStart", "--start", "--url", url) == "" and "doctor" in hook.told_user
    assert "doctor" in start_session("tunnel", "--start", "--url", switched_off, MEMORY_TOKEN="a team's")
    assert [log.stem for log in record.parent.glob("*.log")] == [os.environ["MEMORY_RELAY_PORT"]]


def test_stop_leaves_a_server_that_was_started_by_hand_and_a_process_that_took_a_dead_ones_id(cli, server, record):
    assert server.http("/stop", b"")[0] == 404
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"pid": os.getpid()}))
    assert "by hand" in cli("stop").out and server.http("/health")[0] == 200
