"""`install`, the hooks that it writes, capture and `learn`."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_memory import clients
from agent_memory.capture.shell import first_folder
from tests.windows.clients import ANSWER, CLIENTS, ERROR, FILE, PROMPT, WORKING, Claude
from tests.windows.shells import found, memory, run, save

RULE, FACT = "Reply in French, s’il vous plaît.", "Staging’s database in Zürich listens on port 5433."
QUESTION = "Connect to the staging database and count the orders"


def assert_is_the_turn(episode):
    assert all(part in episode["text"] for part in (PROMPT, ANSWER, ERROR, f"Worked: {WORKING}")), episode
    assert episode["files"] == ["src/größe.py"]


def test_every_client_is_played():
    assert set(CLIENTS) == set(clients.CLIENTS)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_turn_is_captured_and_recalled_by_the_installed_hooks(name, home, repo):
    memory("install", "--client", name)
    save(RULE, kind="preference")
    save(FACT)

    first = CLIENTS[name](home, repo)
    assert RULE in first.begin() and FACT in first.ask(QUESTION)
    first.write_turn()
    first.stop()
    [episode] = found(kind="episode")
    assert_is_the_turn(episode)

    # An editor may spell the drive and the folders in another case.
    assert ANSWER in CLIENTS[name](home, repo).edit(str(repo / FILE).lower())
    assert "SHOP_ENV = 'test'" in CLIENTS[name](home, repo).fail()
    memory("uninstall", "--client", name)
    assert run("git", "status", "--porcelain", "--ignored") == ""


def test_hooks_run_where_the_command_is_not_on_the_path(home, repo, monkeypatch):
    program = shutil.which("agent-memory")
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(os.pathsep)[2])
    save(RULE, kind="preference")
    for name, client in CLIENTS.items():
        run(program, "install", "--client", name)
        assert RULE in client(home, repo).begin(), name
    assert run(program, "doctor").count("hooks can run") == len(CLIENTS)


def test_learn_reads_the_earlier_sessions_of_every_client(home, repo):
    sessions = [client(home, repo) for client in CLIENTS.values()]
    for session in sessions:
        session.write_turn()
    memory("learn")
    for session in sessions:
        [episode] = found(session=session.id)
        assert_is_the_turn(episode)


def test_git_bashs_name_for_a_folder_is_understood():
    assert Path(first_folder("cd /d/shop/api && make")) == Path(r"D:\shop\api")


def test_claude_codes_other_hooks_answer(home, repo):
    memory("install")
    save(RULE, kind="preference")
    session = Claude(home, repo)
    session.begin()
    assert RULE in session.fire("SubagentStart", agent_id="a1", agent_type="Explore")
    session.write_turn()
    session.fire("PreCompact", trigger="auto")
    assert "src/größe.py" in session.fire("SessionStart", source="compact")
    piped = {"tool_name": "PowerShell", "tool_input": {"command": r".\check.ps1 2>&1 | Select-Object -Last 9"}}
    output = {"stdout": f"Exception: {ERROR}"}
    assert "SHOP_ENV = 'test'" in Claude(home, repo).fire("PostToolUse", **piped, tool_response=output)

    (killed := Claude(home, repo)).begin()
    killed.write_turn()
    killed.fire("SessionEnd", reason="other")
    assert found(session=killed.id)


def test_parallel_hooks_answer_once(home, repo):
    memory("install")
    save("`total` leaves out the deposit on purpose.", files=[FILE])
    save(FACT)
    read = {"tool_name": "Read", "tool_input": {"file_path": str(repo / FILE)}}
    with ThreadPoolExecutor(8) as pool:
        for _ in range(5):
            (session := Claude(home, repo)).fire("SessionStart", source="resume")
            answers = pool.map(lambda n: session.fire("PreToolUse", **read, tool_use_id=str(n)), range(8))
            assert sum("deposit" in answer for answer in answers) == 1
        assert sum(FACT in answer for answer in pool.map(Claude(home, repo).ask, [QUESTION] * 4)) == 1


def test_a_users_and_a_repositorys_hooks_answer_once(home, repo):
    memory("install")
    memory("install", "--user")
    save(RULE, kind="preference")
    try:
        own, users = Claude(home, repo), Claude(home, repo)
        users.id, users.settings = own.id, home / ".claude/settings.json"
        with ThreadPoolExecutor() as pool:
            assert sum(RULE in answer for answer in pool.map(Claude.begin, (users, own))) == 1
    finally:
        memory("uninstall", "--user")


def test_a_program_in_the_repository_does_not_stand_in_for_git(repo):
    shutil.copy(sys.executable, repo / "git.exe")
    assert json.loads(memory("learn", "--json"))["commits"] == 1
