"""Fixture: the hooks, as Claude Code runs them."""

import json
import os

import pytest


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
