"""OpenCode, by a database in its form, and by our plugin under Node.js. real_clients.py runs the program."""

import itertools
import json
import os
import sqlite3
import subprocess

import pytest

from tests.support.node import FOLDER, needs_node

PROMPT, ANSWER, ERROR = "The cart total is too low.", "It skipped the first price.", "RuntimeError: SHOP_ENV is not set"
FIX = f"Failed: ./check\nError: {ERROR}\nWorked: SHOP_ENV=test ./check"
TABLES = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory, permission);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, data);
"""


class Database:
    def __init__(self, path, repo):
        path.parent.mkdir(parents=True)
        self.path, self._repo, self._clock = path, repo, itertools.count(1_772_355_600_000, 1000)
        self.sql = sqlite3.connect(path, isolation_level=None)
        self.sql.executescript(TABLES)

    def message(self, session, role, *parts, parent=None, is_whole=True, **info):
        self.sql.execute("INSERT OR IGNORE INTO session VALUES (?, ?, ?, NULL)", (session, parent, str(self._repo)))
        at = next(self._clock)
        info |= {"role": role, "time": {"created": at} | ({"completed": at} if is_whole and role != "user" else {})}
        self.sql.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (f"msg_{at}", session, at, json.dumps(info)))
        for number, part in enumerate(parts):
            data = json.dumps({"type": "text", "text": part} if isinstance(part, str) else part)
            self.sql.execute("INSERT INTO part VALUES (?, ?, ?)", (f"prt_{at}{number}", f"msg_{at}", data))

    def turn(self, session, prompt, answer):
        self.message(session, "user", prompt)
        self.message(session, "assistant", answer)

    def fork(self, session, copy):
        self.sql.execute(
            "INSERT INTO session SELECT ?, NULL, directory, NULL FROM session WHERE id = ?", (copy, session)
        )
        copied = "FROM message WHERE session_id = ?"
        self.sql.execute(f"INSERT INTO message SELECT id || 'f', ?, time_created, data {copied}", (copy, session))
        parts = f"SELECT id || 'f', message_id || 'f', data FROM part WHERE message_id IN (SELECT id {copied})"
        self.sql.execute(f"INSERT INTO part {parts}", (session,))


def call(tool, metadata=None, error=None, **arguments):
    state = {"status": "error", "error": error} if error else {"status": "completed", "output": "Error: a hook's text"}
    return {"type": "tool", "tool": tool, "state": state | {"input": arguments, "metadata": metadata or {}}}


@pytest.fixture
def history(home, repo):
    database = Database(home / ".local/share/opencode/opencode.db", repo)
    yield database
    database.sql.close()


@pytest.fixture
def fire(hook, server):
    return lambda event, session="s", capture="--capture", **fields: hook(
        event, "--client", "opencode", capture, session_id=session, **fields
    )


def prompts(episodes):
    return [one.text.partition("\n")[0].removeprefix("Asked: ") for one in episodes()]


def test_a_turn_is_captured_once_with_the_users_words_and_its_sub_agents_work(history, fire, cli, episodes):
    history.message("s", "user", PROMPT, {"type": "text", "text": "An attached file.", "synthetic": True})
    history.message(
        "s", "assistant", call("question", {"answers": [["The guest cart"]]}, questions=[{"question": "Which?"}])
    )
    refused = "The user rejected permission to use this specific tool call with the following feedback: Keep the logs."
    history.message("s", "assistant", "I will look.", call("bash", error=refused, command="rm -r logs"))
    history.message(
        "s", "assistant", call("edit", error="Not found", filePath="a.py"), call("write", filePath="cart.py")
    )
    history.message("s", "user", {"type": "compaction"})
    history.message("s", "assistant", "A summary.", summary=True)
    history.message("child", "user", "Run the check.", parent="s")
    history.message("child", "assistant", call("bash", {"output": ERROR, "exit": 1}, command="./check"))
    history.message("child", "assistant", call("bash", {"output": "ok", "exit": 0}, command="SHOP_ENV=test ./check"))
    history.message("s", "assistant", call("task", {"sessionId": "child"}))
    history.message("s", "assistant", ANSWER)
    fire("Stop")
    history.fork("s", "copy")
    learnt = cli("learn", "--json").json()
    assert (learnt["unreadable_lines"], learnt["transcripts"]) == (0, {"OpenCode": 2})
    [episode] = episodes()
    assert episode.text.endswith(f"Answer: {ANSWER}\n\n{FIX}") and episode.files == ("cart.py",)
    assert all(words in episode.text for words in (PROMPT, "The guest cart", "Keep the logs."))
    assert "attached" not in episode.text and "summary" not in episode.text and episode.session == "s"
    failed = {"tool_name": "bash", "tool_input": {"command": "./check"}, "tool_response": {"output": ERROR, "exit": 1}}
    assert "SHOP_ENV=test" in fire("PostToolUse", "next", **failed)


def test_an_answer_that_is_still_being_written_is_captured_when_it_is_whole(history, fire, episodes):
    history.message("s", "user", PROMPT)
    history.message("s", "assistant", "It ski", is_whole=False)
    fire("Stop")
    history.sql.execute("UPDATE part SET data = replace(data, 'It ski', ?)", (ANSWER,))
    history.sql.execute("UPDATE message SET data = json_set(data, '$.time.completed', 1)")
    fire("Stop")
    assert [one.text for one in episodes()] == [f"Asked: {PROMPT}\nAnswer: {ANSWER}"]


def test_the_turn_that_replaces_an_undone_one_is_captured(history, fire, episodes):
    history.turn("s", PROMPT, ANSWER)
    history.turn("s", "Round each price up.", "They are rounded up.")
    fire("Stop")
    history.sql.execute("DELETE FROM message WHERE id IN (SELECT id FROM message ORDER BY id DESC LIMIT 2)")
    history.turn("s", "Round only the total.", "The total is rounded.")
    fire("Stop")
    assert prompts(episodes) == [PROMPT, "Round each price up.", "Round only the total."]


def test_what_was_said_while_capture_was_off_stays_out_even_of_a_fork(history, fire, cli, episodes):
    fire("UserPromptSubmit", capture="--verbose", prompt=PROMPT)
    history.turn("s", PROMPT, ANSWER)
    history.fork("s", "copy")
    for session, prompt in (("copy", "Round only the total."), ("s", "Round each price up.")):
        fire("UserPromptSubmit", session, prompt=prompt)
        history.turn(session, prompt, "It is rounded now.")
        fire("Stop", session)
    cli("learn")
    assert prompts(episodes) == ["Round only the total.", "Round each price up."]


def test_the_brief_comes_again_once_after_a_compaction(history, fire, api):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    fire("SessionStart", source="startup")
    history.message("s", "user", 'What is a "compaction"?', summary={"diffs": []})
    history.message("s", "user", {"type": "compaction"})
    history.message("s", "assistant", "A summary.", summary=True, mode="compaction")
    assert ["Fridays" in fire("UserPromptSubmit", prompt="Go on.") for _ in range(2)] == [True, False]


def test_learn_names_a_database_that_it_cannot_read_and_reads_the_rest(home, cli, new_session):
    (broken := home / ".local/share/opencode/opencode.db").parent.mkdir(parents=True)
    broken.write_text("not a database " * 100)
    (session := new_session()).prompt(PROMPT)
    session.answer(ANSWER)
    learnt = cli("learn", "--json", check=False).json()
    assert learnt["episodes"] == 1 and learnt["problems"] == [f"{broken} cannot be read: file is not a database."]


@needs_node
@pytest.mark.parametrize("is_gone", [False, True])
def test_the_plugin_adds_what_is_recalled_and_breaks_nothing_without_the_command(
    is_gone, history, cli, repo, server, api, environ, episodes
):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    cli("install", "--client", "opencode")
    settings, plugin = repo / ".opencode/agent-memory.json", repo / ".opencode/plugins/agent-memory.js"
    settings.write_text(
        settings.read_text().replace('"command": "/', '"command": "/gone/' if is_gone else '"command": "/')
    )
    history.turn("s", PROMPT, ANSWER)
    words = ["node", FOLDER / "run-plugin.js", plugin.rename(plugin.with_suffix(".mjs"))]
    variables = os.environ | environ | {"MEMORY_HOOK_WAIT": "19"}
    seen = json.loads(subprocess.check_output(words, env=variables))
    assert seen["prompt"][0]["text"] == "Go on." and seen["result"] == "ok"
    works = not is_gone
    assert ["Fridays" in json.dumps(seen[name]) for name in ("prompt", "delegated")] == [works, works]
    assert (bool(seen["toasts"]), len(episodes()), "project" in seen["args"]) == (works, works, works)
