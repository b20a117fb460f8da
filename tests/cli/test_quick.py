import os
import signal
import socket
import subprocess
import sys

import pytest


@pytest.fixture
def typed(exported, home):
    """typed(words) gives a new process's exit status, output, errors, and whether it did the work itself."""

    def run(*words, **more):
        command = [sys.executable, "-X", "importtime", "-m", "agent_memory", *words]
        done = subprocess.run(command, env=os.environ | more, capture_output=True, text=True)
        errors = [line for line in done.stderr.splitlines(keepends=True) if not line.startswith("import time:")]
        return done.returncode, done.stdout, "".join(errors), "agent_memory.schemas" in done.stderr

    return run


def test_help_loads_neither_the_schemas_nor_the_store(typed):
    for words in (["--help"], ["search", "--help"]):
        code, out, _, is_heavy = typed(*words)
        assert code == 0 and "Usage:" in out and not is_heavy


def test_a_running_server_answers_commands_with_their_usual_output(typed, spawn, cli, repo, tmp_path):
    server = spawn()
    stored = "Stored as Memory 1 in shop. Saved verbatim: no model is chosen.\n"
    assert typed("add", "Deploys to Zürich \x1b[2J go out on Tuesdays.", "--here") == (0, stored, "", False)
    cli("add", "Deploys of the blog are manual.", "--project", "blog")
    (repo / "tax.py").write_text("RATE = 0.2\n")
    for words in (
        ["search", "deploys"],
        ["search", "--", "-when do we deploy?"],
        ["list"],
        ["show", "1"],
        ["related", "1", "--json"],
        ["query", "When do deploys go out?"],
        ["why", "tax.py:1"],
        ["rules"],
        ["review"],
    ):
        usual = cli(*words)
        assert typed(*words) == (0, usual.out, usual.err, False)
    for words in (["show", "2"], ["search", "manual blog", "-n=1"], ["list", "--limit=x"], ["show"], ["forget", "2"]):
        usual = cli(*words, check=False)
        assert typed(*words)[:3] == (usual.code, usual.out, usual.err)
    assert typed("update", "1", "--old", "Tues", "--new", "Mon")[::3] == (0, False) and "Mondays" in cli("show", 1).out
    assert typed("forget", "1")[::3] == (0, False) and "Deploys" not in cli("list").out
    assert typed("forget", "1", "--undo")[::3] == (0, False) and "Deploys" in cli("list").out
    # The server would call the model with its own key.
    assert typed("query", "When do deploys go out?", LMSTUDIO_API_KEY="another")[::3] == (0, True)
    cli("token", "create", "ci")
    assert typed("list", "--all-projects") == (0, cli("list", "--all-projects").out, "", False)
    assert server.http("/commands", b"{}", {"X-Command-Key": "wrong"})[0] == 403

    # Through its `.env`, the same variables now mean other settings.
    (tmp_path / ".env").write_text("MODEL=another\n")
    assert typed("list") == (0, cli("list").out, "", True)
    (tmp_path / ".env").unlink()

    if sys.platform != "win32":
        server.process.send_signal(signal.SIGSTOP)
        assert typed("list") == (0, cli("list").out, "", True)
    server.stop()
    assert typed("list") == (0, cli("list").out, "", True)


def test_a_note_is_not_sent_to_another_program_on_the_servers_port(typed, spawn):
    (server := spawn()).stop()
    with socket.create_server(("127.0.0.1", server.port)) as listener:
        assert typed("add", "The client is Quillfeather.")[0] == 0
        with listener.accept()[0] as connection:
            assert (sent := connection.recv(2**16)).endswith(b"\r\n\r\n") and b"Key" not in sent
