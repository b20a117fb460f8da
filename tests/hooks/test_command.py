import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agent_memory.hooks import EVENTS
from agent_memory.schemas.fence import FENCE_CLOSE, FENCE_OPEN
from agent_memory.server.tools import TOOLS
from agent_memory.state import state_folder

pytestmark = pytest.mark.usefixtures("home")
MIGRATIONS = "Run migrations with make db-upgrade, never with alembic by hand."
ASKED = "How do I run the migrations?"


def run_hook(*words, stdin=b"{}", **variables):
    command = [sys.executable, "-m", "agent_memory", "hook", *words]
    return subprocess.run(command, input=stdin, capture_output=True, env=os.environ | variables)


def test_a_prompt_recalls_what_bears_on_it_from_its_project_once_a_session(hook, client, repo):
    client.save(MIGRATIONS, project="shop")
    client.save("The logo's colour is teal.", project="shop")
    client.save("Run migrations with rake db:migrate.", project="blog")
    client.save("We tried again, and the rollout continues.", project="shop")
    for idle in ("What is a good recipe for pancakes?", "yes", "continue", "No. Try that again!", "", " \n"):
        assert hook("UserPromptSubmit", prompt=idle) == ""
    recalled = hook("UserPromptSubmit", prompt=ASKED)
    assert MIGRATIONS in recalled and "rake" not in recalled and "teal" not in recalled
    assert recalled.startswith(FENCE_OPEN) and recalled.endswith(FENCE_CLOSE)
    assert hook("UserPromptSubmit", prompt=ASKED) == ""
    assert MIGRATIONS in hook("UserPromptSubmit", prompt=ASKED, session_id="../../another")
    assert MIGRATIONS in hook("UserPromptSubmit", prompt=f"{ASKED} \ud83d\0{' ' * 50_000}Thanks.", session_id="long")


def test_what_was_shown_is_shown_again_only_once_it_has_left_the_context(hook, client, repo):
    client.save(MIGRATIONS, project="shop", pinned=True)
    client.save("The logo's colour is teal.", project="shop")
    assert MIGRATIONS in hook("SessionStart", source="startup")
    assert hook("UserPromptSubmit", prompt=ASKED) == ""
    assert "teal" in hook("UserPromptSubmit", prompt="What colour is the logo?")
    assert hook("SessionStart", source="resume") == ""
    assert hook("UserPromptSubmit", prompt="What colour is the logo?") == ""
    assert MIGRATIONS in hook("SessionStart", source="compact")
    assert "teal" in hook("UserPromptSubmit", prompt="What colour is the logo?")


def test_one_passage_of_a_document_does_not_use_up_the_others(hook, client, repo):
    text = f"# Database\n\n{MIGRATIONS}\n\n# Brand\n\nThe logo's colour is teal.\n"
    client.call("load_document", name="guide.md", text=text, project="shop", chunking="headings")
    assert "guide.md, lines" in hook("UserPromptSubmit", prompt=ASKED)
    assert "teal" in hook("UserPromptSubmit", prompt="What colour is the logo?")
    assert hook("UserPromptSubmit", prompt=ASKED) == ""


def test_a_hooks_output_is_never_stored_as_new(hook, client, repo):
    client.save(MIGRATIONS, project="shop", pinned=True)
    brief = hook("SessionStart", source="startup")
    for text in [brief, json.dumps({"hookSpecificOutput": {"additionalContext": brief}})] * 5:
        assert "recalled" in client.call("ingest_memory", text=text, project="shop")["note"]
    assert client.stats()["total_memories"] == 1


def test_the_project_is_the_same_from_a_subfolder_and_a_worktree(cli, hook, client, repo, git):
    client.save("By the repository's name.", project="shop", pinned=True)
    client.save("By the installed name.", project="web & shop", pinned=True)
    git(repo, "commit", "--allow-empty", "-m", "first")
    git(repo, "worktree", "add", "../feature")
    folders = [repo / "src", repo.parent / "feature" / "src"]
    for folder in folders:
        folder.mkdir()
        assert "repository's name" in hook("SessionStart", cwd=str(folder))
    cli("install", "--project", "Web & Shop")
    for folder in folders:
        brief = hook("SessionStart", cwd=str(folder))
        assert "installed name" in brief and "repository's name" not in brief
    assert hook("SessionStart", cwd=str(repo.parent)) == ""


def test_the_users_hooks_stay_silent_only_for_a_repositorys_that_have_run(
    cli, hook, client, server, repo, switched_off
):
    client.save(MIGRATIONS, project="shop", pinned=True)
    cli("install", "--url", switched_off)
    user = ("--user", "--url", server.url)
    # As in a folder that the client does not trust.
    assert MIGRATIONS in hook("SessionStart", *user, session_id="untrusted")
    assert hook("SessionStart") == hook("SessionStart", *user, source="clear") == ""
    cli("uninstall")
    assert MIGRATIONS in hook("SessionStart", *user, source="compact")


def test_the_users_hooks_also_answer_in_the_home_folder(cli, hook, client, server, home):
    client.save(MIGRATIONS, pinned=True)
    cli("install", "--user")
    assert MIGRATIONS in hook("SessionStart", "--user", "--url", server.url, cwd=str(home))


def test_the_installed_url_and_the_token_in_the_environment_are_used(cli, client, server, relay, repo, exported):
    client.save(MIGRATIONS, project="shop", pinned=True)
    client.save("A global secret.", pinned=True)
    token = cli("token", "create", "laptop", "--project", "shop").out.strip()
    cli("install", "--url", server.url, MEMORY_TOKEN=token)
    admitted = run_hook("SessionStart", MEMORY_TOKEN=token, MEMORY_HOOK_WAIT="120")
    assert b"db-upgrade" in admitted.stdout and b"secret" not in admitted.stdout
    refused = run_hook("SessionStart", MEMORY_TOKEN="wrong", MEMORY_HOOK_WAIT="120")
    assert (refused.returncode, refused.stdout) == (0, b"") and b"MEMORY_TOKEN" in refused.stderr


def test_reminders_grow_firmer_every_ten_turns_and_never_loop(hook, server, repo):
    reminders = {}
    for turn in range(1, 32):
        if said := hook("Stop"):
            reminders[turn] = said
            assert hook("Stop", stop_hook_active=True) == ""
    assert list(reminders) == [10, 20, 30]
    assert "just finish" in reminders[10] and "Please" in reminders[20] and "Do not finish" in reminders[30]


def test_only_a_save_that_succeeded_in_the_session_or_its_sub_agents_starts_the_count_again(hook, client, session):
    def reminded(turns, **payload):
        return [turn for turn in range(1, turns + 1) if hook("Stop", **payload)]

    own, ingest = {"transcript_path": str(session.path)}, "mcp__agent-memory__ingest_memory"
    session.write({"type": "api-request-shape", "tools": [{"name": ingest, "input_schema": {}}]})
    session.tool("ToolSearch", json.dumps({"name": ingest, "input": {}}), query=f"select:{ingest}")
    assert reminded(5, **own) == reminded(5, session_id="no transcript") == []
    client.save("Another session's finding.", project="shop")
    session.tool(ingest, "`text` is empty.", is_error=True, text="")
    assert reminded(5, **own) == [5]
    assert reminded(11, session_id="no transcript") == [11]
    for saver in (session, session.sub_agent()):
        saver.tool(ingest, "Stored as Memory 2.", text="A finding.")
        assert reminded(11, **own) == [11]


def test_with_capture_reminders_are_rare_and_a_compaction_asks_for_nothing(session):
    session.turn("Why is the cart total too low?", "It skips the first price.")
    assert session.fire("PreCompact", trigger="auto") == "" and "ingest_memory" not in session.start("compact")
    assert [turn for turn in range(2, 52) if session.fire("Stop")] == [50]


def test_compaction_carries_unsaved_work_over_and_is_never_blocked(hook, client, repo):
    hook("Stop")
    assert hook("PreCompact", trigger="auto").startswith("Add a section")
    assert "ingest_memory" in hook("SessionStart", source="compact")
    assert hook("SessionStart", source="compact") == ""
    client.save("Everything is saved.", project="shop")
    assert hook("PreCompact", trigger="manual") == ""


def test_nobody_is_reminded_who_cannot_write(cli, hook, server, relay, repo, monkeypatch):
    assert not any(hook("Stop", permission_mode="plan") for _ in range(10))
    monkeypatch.setenv("MEMORY_TOKEN", cli("token", "create", "reader", "--read-only").out.strip())
    assert hook("Stop") == hook("PreCompact") == ""


def test_a_state_folder_that_is_damaged_or_unwritable_does_no_harm(hook, client, repo, home, monkeypatch):
    client.save(MIGRATIONS, project="shop")
    assert hook("UserPromptSubmit", prompt=ASKED)
    [state] = home.rglob("sessions/*.json")
    assert "migrations" not in state.read_text()
    state.write_text('{"shown": 3, "turns')
    assert hook("UserPromptSubmit", prompt=ASKED)
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    assert hook("UserPromptSubmit", prompt=ASKED)


@pytest.mark.parametrize("event", EVENTS)
def test_with_no_server_a_hook_prints_nothing(event, switched_off):
    done = run_hook(event, "--url", switched_off, stdin=json.dumps({"prompt": ASKED}).encode())
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("words", "stdin"), [((), b"{}"), (("Nonsense",), b"{}"), (("Stop", "--bad"), b"{}"), (("Stop",), b"[\xff")]
)
def test_a_mistake_never_exits_with_the_status_that_erases_a_prompt(words, stdin, switched_off):
    done = run_hook(*words, "--url", switched_off, stdin=stdin)
    assert (done.returncode, done.stdout) == (0, b"")


def test_a_hook_ends_by_itself_when_the_server_hangs_or_its_input_never_closes():
    with socket.create_server(("127.0.0.1", 0)) as hung:
        url = f"http://127.0.0.1:{hung.getsockname()[1]}/mcp"
        done = run_hook("SessionStart", "--url", url, MEMORY_HOOK_WAIT="0.2")
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
        command = [sys.executable, "-m", "agent_memory", "hook", "Stop", "--url", url]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as waiting:
            assert waiting.wait(60) == 0


def test_a_hook_that_is_told_its_server_imports_nothing_that_is_slow(server, repo, exported):
    words = ("SessionStart", "--start", "--capture", "--url", server.url)
    done = run_hook(
        *words, stdin=b'{"transcript_path": "new.jsonl"}', PYTHONPROFILEIMPORTTIME="1", MEMORY_HOOK_WAIT="120"
    )
    imported = set(re.findall(r"\| +(\S+)$", done.stderr.decode(), re.MULTILINE))
    assert "agent_memory.hooks.transport" in imported
    assert not imported & {"typing", "pathlib", "socket", "ssl", "subprocess", "dataclasses", "pydantic", "typer"}


def test_outside_a_repository_only_global_memories_are_shown(hook, client, tmp_path, monkeypatch):
    client.save(MIGRATIONS, project="shop", pinned=True)
    client.save("Always read the migrations before you run them.")
    monkeypatch.chdir(tmp_path)
    assert "db-upgrade" not in hook("SessionStart", source="startup")
    recalled = hook("UserPromptSubmit", prompt=ASKED)
    assert "Always read" in recalled and "db-upgrade" not in recalled


def test_hooks_in_several_places_speak_once(cli, hook, client, server, repo, home):
    client.save(MIGRATIONS, project="shop", pinned=True)
    user = ("--user", "--url", server.url)
    assert MIGRATIONS in hook("SessionStart", "--plugin", source="startup")
    assert hook("SessionStart", "--max-tokens", "500", source="startup") == ""
    cli("install", "--user")
    assert MIGRATIONS in hook("SessionStart", *user, session_id="s2")
    assert hook("SessionStart", "--plugin", session_id="s2", source="clear") == ""


def test_a_call_of_our_tools_is_given_the_project_that_it_lacks(http_hook, repo):
    assert all("project" in tool.operation.request.model_fields for tool in TOOLS.values())

    def completed(tool, **arguments):
        return http_hook("PreToolUse", "&user=1", tool_name=tool, tool_input=arguments).get("hookSpecificOutput")

    given = {"hookEventName": "PreToolUse", "updatedInput": {"text": "x", "project": "shop"}}
    assert completed("mcp__agent-memory__ingest_memory", text="x") == given
    assert completed("mcp__agent-memory__ingest_memory", project="global") is None
    assert completed("mcp__other__ingest_memory") is None


def test_an_http_hook_takes_over_what_the_sessions_commands_knew_also_after_a_restart(
    serve, api, hook, repo, monkeypatch
):
    for name in ("tax.py", "vat.py"):
        api.save(f"Round per line in {name}.", project="till")
    first = serve()
    monkeypatch.setenv("MEMORY_HOOK_QUIET", "1")
    hook("UserPromptSubmit", "--project", "till", prompt="Hello.")

    def read(server, name):
        payload = {"session_id": "s1", "cwd": "/", "tool_name": "Read", "tool_input": {"file_path": str(repo / name)}}
        return server.http("/hooks?event=PreToolUse", json.dumps(payload).encode())[1]

    assert "Round per line in tax.py" in read(first, "tax.py")
    first.stop()
    second = serve()
    assert read(second, "tax.py") == ""
    assert list(json.loads(read(second, "vat.py"))) == ["hookSpecificOutput"]


def test_an_http_hook_never_gets_an_error_status(server, http_hook, cli, repo):
    for query, body in (("event=Nonsense", b"{}"), ("event=Stop", b"[\xff"), ("event=Stop&max_tokens=x", b"{}")):
        assert server.http(f"/hooks?{query}", body) == (200, "")
    cli("token", "create", "laptop")
    read = {"tool_name": "Read", "tool_input": {"file_path": "tax.py"}}
    assert "doctor" in http_hook("PreToolUse", "&start=1", **read)["systemMessage"]
    assert http_hook("PreToolUse", "&start=1", **read) == {}


def test_a_caller_with_a_token_cannot_make_a_server_read_a_path(server, stranger, cli):
    token = {"Authorization": f"Bearer {cli('token', 'create', 'guest').out.strip()}"}
    assert stranger.request(server.port, "POST", "/hooks?event=Stop", b"{}", token)[0] == 403
    assert server.http("/hooks?event=Stop", b"{}", token | {"X-Forwarded-For": "192.0.2.7"})[0] == 403


def test_no_prompt_is_sent_to_another_users_listener(hook, stranger, cli, environ, repo):
    stranger.listen(int(environ["MEMORY_MCP_PORT"]))
    assert "taken by another user" in cli("install").out
    assert hook("UserPromptSubmit", "--start", prompt=ASKED) == "" and "taken by another user" in hook.told_user
    assert hook("UserPromptSubmit", "--start", prompt=ASKED) == "" and hook.told_user is None
    assert "taken by another user" in cli("doctor", check=False).out
    assert not [sent for sent in stranger.received if b"migrations" in sent or b"shop" in sent]


def test_hooks_that_could_block_a_prompt_are_named_once(cli, hook, server, repo):
    cli("install")
    assert hook("SessionStart") == "" and hook.told_user is None
    settings = repo / ".claude/settings.local.json"
    settings.write_text(settings.read_text().replace(" ; exit 0", ""))
    assert hook("SessionStart", session_id="s2") == "" and "`agent-memory install`" in hook.told_user
    assert hook("SessionStart", session_id="s3") == "" and hook.told_user is None


@pytest.mark.parametrize("has_server", [True, False])
def test_the_user_is_told_when_the_sessions_settings_cannot_be_read(serve, hook, repo, tmp_path, has_server):
    if has_server:
        serve()
    (tmp_path / ".env").write_text("MEMORY_MODEL_SIZE=enormous\n")
    assert hook("SessionStart", "--start", "--capture", transcript_path="new.jsonl") == ""
    assert ("MEMORY_MODEL_SIZE" if has_server else "doctor") in hook.told_user


def test_the_hook_of_a_tool_call_imports_not_even_json(client, server, repo, exported):
    client.save(MIGRATIONS, project='café "x"', files=["db.py"])
    event = json.dumps({"tool_name": "Read", "tool_input": {"file_path": "db.py"}})
    command = [Path(sys.executable).with_name("agent-memory"), "hook", "PreToolUse", "--start", "--user"]
    command += ["--url", server.url, "--project", 'café "x"']
    variables = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "MEMORY_HOOK_WAIT": "120"}
    done = subprocess.run(command, input=event, capture_output=True, text=True, env=variables)
    assert MIGRATIONS in done.stdout
    imported = re.findall(r"\| +(\S+)$", done.stderr, re.MULTILINE)
    # What the interpreter and its launcher import before our package is not ours to change.
    assert not {"json", "re", "enum", "collections", "contextlib"} & set(imported[imported.index("agent_memory") :])


def test_a_tool_call_saves_its_session_only_if_it_shows_something_and_follows_the_saved_one(http_hook, client, repo):
    client.save(MIGRATIONS, project="shop", files=["db.py"])
    folder = Path(state_folder("sessions"))

    def read(file):
        return str(http_hook("PreToolUse", tool_name="Read", tool_input={"file_path": file}) or "")

    assert not read("tax.py") and not list(folder.glob("*.json"))
    assert MIGRATIONS in read("db.py") and not read("db.py")
    [saved] = folder.glob("*.json")
    saved.write_text("{}")
    assert MIGRATIONS in read("db.py")


def test_a_repository_that_is_made_during_a_turn_has_its_project_from_the_next_prompt(
    hook, client, tmp_path, monkeypatch
):
    client.save(MIGRATIONS, project="fresh", files=["db.py"])
    (tmp_path / "fresh").mkdir()
    monkeypatch.chdir(tmp_path / "fresh")
    read = {"tool_name": "Read", "tool_input": {"file_path": "db.py"}}
    assert hook("PreToolUse", **read) == ""
    subprocess.run(["git", "init", "--quiet"], check=True)
    hook("UserPromptSubmit", prompt="go on")
    assert MIGRATIONS in hook("PreToolUse", **read)
