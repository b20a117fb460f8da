import os
import signal
import subprocess
import sys
import tempfile

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="commands are handed over through a Unix socket")


@pytest.fixture
def typed(exported, cleanup, monkeypatch):
    """typed(words) gives a new process's exit status, output, errors, and whether it did the work itself."""
    # A socket's path has at most about 100 bytes.
    monkeypatch.setenv("XDG_STATE_HOME", cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))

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
    for words in (["search", "when do we deploy?"], ["list"], ["show", "1"], ["related", "1", "--json"]):
        assert typed(*words) == (0, cli(*words).out, "", False)
    assert typed("show", "9")[:3] == (1, "", cli("show", "9", check=False).err)

    # Through its `.env`, the same variables now mean other settings.
    (tmp_path / ".env").write_text("MODEL=another\n")
    assert typed("list") == (0, cli("list").out, "", True)
    (tmp_path / ".env").unlink()

    server.process.send_signal(signal.SIGSTOP)
    assert typed("list") == (0, cli("list").out, "", True)
    server.stop()
    assert typed("list") == (0, cli("list").out, "", True)
