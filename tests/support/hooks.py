"""Fixture: the hooks, as Claude Code runs them."""

import json
import os
import threading
from pathlib import Path

import pytest

from agent_memory.server.http import Relay


@pytest.fixture
def hook(cli, monkeypatch):
    """hook(event, *options, **payload) gives the context that it adds, or "" where it prints nothing."""
    # The deadline is for a user who waits. A test on a busy machine should wait for the answer.
    monkeypatch.setenv("MEMORY_HOOK_WAIT", "120")

    def run(event, *options, **fields):
        payload = {"hook_event_name": event, "session_id": "s1", "cwd": os.curdir, "transcript_path": os.devnull}
        out = cli("hook", event, *options, stdin=json.dumps(payload | fields)).out
        run.told_user = None
        if not out or event == "PreCompact":
            return out
        output = json.loads(out)
        run.told_user = output.pop("systemMessage", None)
        if not output:
            return ""
        context = output["hookSpecificOutput"]["additionalContext"]
        # Nothing else: another field could block a prompt or decide on a permission.
        assert output == {"hookSpecificOutput": {"hookEventName": event, "additionalContext": context}}
        return context

    return run


@pytest.fixture
def http_hook(server):
    """http_hook(event, **payload) posts as Claude Code's http hooks do, and gives the whole reply."""

    def post(event, query="", **fields):
        payload = {"hook_event_name": event, "session_id": "s1", "cwd": str(Path.cwd())} | fields
        status, text = server.http(f"/hooks?event={event}{query}", json.dumps(payload).encode())
        assert status == 200
        return json.loads(text or "{}")

    return post


@pytest.fixture
def relay(environ, quick_shutdown):
    """The local server for a team's, on a thread, which is quicker than the one that a hook would start."""
    served = Relay(int(environ["MEMORY_RELAY_PORT"]))
    (thread := threading.Thread(target=served.serve_until_stopped, daemon=True)).start()
    yield
    served.should_exit = True
    thread.join()
