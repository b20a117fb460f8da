import threading

import pytest

from agent_memory.memory.sharing import session_start
from agent_memory.schemas.recall import StartRequest
from tests.support.waiting import eventually

HELM = "---\nkind: decision\n---\nWe deploy with Helm.\n"


@pytest.fixture
def start(hook, server, monkeypatch):
    monkeypatch.setattr(session_start, "_START_WAIT_SECONDS", 90)
    return lambda: hook("SessionStart", source="startup")


def test_the_folder_is_only_mentioned_until_a_person_has_synced(ann, start, hook, cli):
    assert start() == ""
    ann.write("helm.md", HELM)
    cli("status")
    ann.api.maintain_memory("share", ids=[ann.api.save("Mail goes through SES.", project="shop")], apply=True)
    cli("sync", "--dry-run")
    assert ".agent-memory/" in (context := start()) and "Helm" not in context and "sync" in hook.told_user
    assert ann.texts() == ["Mail goes through SES."]
    cli("sync")
    ann.edit("Helm", "Kamal")
    assert "We deploy with Kamal." in start() and "took in 1 change" in hook.told_user
    assert ".agent-memory" not in start()


def test_a_start_writes_no_file_and_leaves_a_conflict_to_sync(ann, start, hook):
    clashing, ahead = ann.add("Staging is rebuilt on Sundays."), ann.add("Mail goes through SES.")
    ann.edit("Sundays", "Mondays")
    ann.api.update_memory(clashing, text="Staging is rebuilt on Fridays.")
    ann.api.update_memory(ahead, text="Mail goes through Postmark.")
    before = ann.files(), ann.texts()
    start()
    assert (ann.files(), ann.texts()) == before and "1 file in .agent-memory/ could not be taken in" in hook.told_user
    assert ann.actions() == ["conflict", "write"]


def test_a_start_does_not_wait_for_a_sync_which_goes_on_behind_it(ann, monkeypatch):
    monkeypatch.setattr(session_start, "_START_WAIT_SECONDS", 0.01)
    ann.sync()
    ann.write("helm.md", HELM)
    with ann.api.ctx.store.backend.try_lock("sharing"):
        reply = session_start.start_session(ann.api.ctx, StartRequest.of(project="shop", root=str(ann.root)))
    assert "still reading" in reply.for_the_agent
    eventually(lambda: all(thread.name != "sharing" for thread in threading.enumerate()))
    assert ann.texts() == ["We deploy with Helm."]


def test_a_token_cannot_make_the_server_read_a_folder(ann):
    ann.sync()
    ann.write("helm.md", HELM)
    request = StartRequest.of(project="shop", root=str(ann.root))
    assert session_start.start_session(ann.api.limited_to("shop").ctx, request).for_the_agent is None
    assert ann.texts() == []
