"""Fixtures: the real clients. Their models are scripted, and their traffic can go nowhere else."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.node import FOLDER
from tests.support.scripted_clients import ScriptedModel, claude_variables


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def confined(switched_off, tmp_path, home, environ, cli):
    """The environment of a client. A server that its hooks start is ended with the test."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("HOME", "USERPROFILE", "SYSTEMROOT", "LOCALAPPDATA", "HF_"))
    }
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    proxies = dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), switched_off) | {"NO_PROXY": "127.0.0.1"}
    # For `install` too, which sets the http hooks' timeout by it.
    environ["MEMORY_HOOK_WAIT"] = "19"
    yield kept | proxies | environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    cli("stop")


@pytest.fixture
def claude(model, confined):
    """claude(*words, **variables) gives the command, and the options for subprocess."""
    environ = confined | claude_variables(model)
    program = shutil.which("claude", path=FOLDER / "node_modules" / ".bin")
    return lambda *words, **more: {"args": [program, *words], "env": environ | more, "encoding": "utf-8"}


@pytest.fixture
def run(model):
    """run(command, *turns) gives all that the model was sent."""

    def to_its_end(command, *turns):
        model.requests.clear()
        model.queue[:] = turns
        done = subprocess.run(**command, stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == 0 and not model.queue, done.stdout + done.stderr
        return json.dumps(model.requests)

    return to_its_end


@pytest.fixture
def trust(home, repo):
    """trust() leaves what accepting Claude Code's dialog on the first start does."""
    accepted = {"projects": {repo.as_posix(): {"hasTrustDialogAccepted": True}}}
    return lambda: (home / ".claude.json").write_text(json.dumps(accepted))
