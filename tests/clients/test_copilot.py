"""Copilot CLI, by events and transcripts in its forms. real_clients.py runs the program."""

import json
import threading
import uuid

import pytest

PROMPT, ANSWER, ERROR = "The cart total is too low.", "It skipped the first price.", "RuntimeError: SHOP_ENV is not set"
FIX = f"Failed: ./check\nError: {ERROR}\nWorked: SHOP_ENV=test ./check"
AT = "2026-03-01T09:00:00.000Z"


class Session:
    def __init__(self, cli, folder, repo):
        self._cli, self.id, self.repo = cli, str(uuid.uuid4()), repo
        self.path = folder / "session-state" / self.id / "events.jsonl"
        self.path.parent.mkdir(parents=True)
        self.log("session.start", sessionId=self.id, context={"cwd": str(repo), "branch": "main"})

    def log(self, kind, agent=None, **data):
        line = {"type": kind, "data": data, "id": str(uuid.uuid4()), "timestamp": AT}
        with self.path.open("a") as file:
            print(json.dumps(line | ({"agentId": agent} if agent else {})), file=file)

    def tool(self, name, arguments, result="", agent=None, **error):
        call = {"toolCallId": str(uuid.uuid4())}
        self.log("assistant.message", agent, content="I will look.", toolRequests=[call])
        self.log("tool.execution_start", agent, toolName=name, arguments=arguments, **call)
        outcome = {"error": error} if error else {"result": {"content": result}}
        self.log("tool.execution_complete", agent, success=not error, **outcome, **call)

    def answer(self, text):
        self.log("assistant.message", content=text)
        self.log("hook.start", hookType="agentStop")

    def fire(self, event, *options, client="copilot", **fields):
        """What it prints, line by line."""
        payload = {"hook_event_name": event, "session_id": self.id, "timestamp": AT, "cwd": str(self.repo)}
        payload |= {"transcript_path": str(self.path)} if event == "Stop" else {}
        words = ("hook", event, "--client", client, *(options or ["--capture"]))
        out = self._cli(*words, stdin=json.dumps(payload | fields), MEMORY_HOOK_WAIT=120).out
        return [json.loads(line) for line in out.splitlines()]


@pytest.fixture
def copilot(cli, home, repo, server):
    return Session(cli, home / ".copilot", repo)


def ended(output, code):
    return f"{output}\n<shellId: 0 completed with exit code {code}>"


def test_a_turn_is_captured_once_with_the_users_words_and_its_sub_agents_work(copilot, cli, episodes):
    copilot.log("user.message", content=PROMPT, transformedContent=f"{PROMPT} <system_reminder>a</system_reminder>")
    copilot.log("user.message", content="A skill's text.", source="skill-pdf")
    copilot.tool("ask_user", {"question": "Which cart?"}, "User selected: The guest cart")
    feedback = "The user rejected this tool call. User feedback: Keep the logs."
    copilot.tool("bash", {"command": "rm -r logs"}, message=feedback, code="rejected")
    copilot.log("user.message", content="Mind the vouchers.", delivery="steering")
    copilot.tool("edit", {"path": "missing.py", "old_str": "a"}, message="No match found", code="failure")
    copilot.tool("apply_patch", "*** Begin Patch\n*** Update File: cart.py\n@@\n-a\n+b\n*** End Patch")
    copilot.log("user.message", "sub", content="Run the check.")
    copilot.tool("bash", {"command": "./check"}, "<command started in background with shellId: 7>", "sub")
    copilot.tool("read_bash", {"shellId": "7"}, ended(ERROR, 1) + '\n\nTool "bash" succeeded. Error: none', "sub")
    copilot.tool("bash", {"command": "SHOP_ENV=test ./check"}, ended("ok", 0), "sub")
    copilot.log("assistant.message", "sub", content="The sub-agent's answer.")
    copilot.answer(ANSWER)
    copilot.fire("Stop")
    assert cli("learn", "--json").json()["unreadable_lines"] == 0
    [episode] = episodes()
    assert episode.text.endswith(f"Answer: {ANSWER}\n\n{FIX}") and episode.files == ("cart.py",)
    assert all(words in episode.text for words in (PROMPT, "The guest cart", "Keep the logs.", "Mind the vouchers."))
    assert "skill" not in episode.text and "Run the check" not in episode.text and episode.session == copilot.id

    result = {"text_result_for_llm": ended(ERROR, 1)}
    failed = {"tool_name": "Bash", "tool_input": {"command": "./check"}, "tool_result": result, "session_id": "next"}
    assert "SHOP_ENV=test" in copilot.fire("PostToolUse", **failed)[-1]["additionalContext"]


def test_stop_waits_for_an_answer_that_is_written_late(copilot, episodes, monkeypatch):
    monkeypatch.setattr("agent_memory.hooks.handlers._LOG_SECONDS", 60)
    copilot.log("user.message", content=PROMPT)
    (late := threading.Timer(0.3, copilot.answer, [ANSWER])).start()
    copilot.fire("Stop")
    late.join()
    assert [one.text for one in episodes()] == [f"Asked: {PROMPT}\nAnswer: {ANSWER}"]


def test_the_model_gets_the_context_and_the_user_a_line_of_progress(copilot, api):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    told, answer = copilot.fire("SessionStart", source="new")
    assert told["type"] == "progress" and list(answer) == ["additionalContext"] and "Fridays" in str(answer)
    call = {"tool_name": "agent-memory-search_memories", "tool_input": {"query": "deploy"}}
    assert copilot.fire("PreToolUse", **call) == [{"modifiedArgs": {"query": "deploy", "project": "shop"}}]


def test_the_brief_comes_again_once_after_a_compaction_that_succeeded(copilot, api):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    copilot.fire("SessionStart", source="new")
    copilot.log("session.compaction_complete", success=False)
    assert copilot.fire("UserPromptSubmit", prompt="Go on.") == []
    copilot.log("session.compaction_complete", success=True)
    assert ["Fridays" in str(copilot.fire("UserPromptSubmit", prompt="Go on.")) for _ in range(2)] == [True, False]


def test_a_session_in_another_copilot_home_stays_out_while_capture_is_off(cli, repo, server, tmp_path, monkeypatch):
    session = Session(cli, tmp_path / "elsewhere", repo)
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path / "elsewhere"))
    session.fire("UserPromptSubmit", "--verbose", prompt=PROMPT)
    session.log("user.message", content=PROMPT)
    session.answer(ANSWER)
    learnt = cli("learn", "--json").json()
    assert (learnt["transcripts"], learnt["episodes"]) == ({"Copilot CLI": 1}, 0)


OTHER_PROGRAMS = {
    "Claude Code's hook in Copilot CLI": ("claude", {}),
    "Claude Code's hook in Cursor": ("claude", {"cursor_version": "3.2.16", "conversation_id": "c"}),
    "Claude Code's hook in VS Code": ("claude", {"transcript_path": "chat/transcripts/s.jsonl"}),
    "Copilot's hook in VS Code": ("copilot", {"transcript_path": "chat/transcripts/s.jsonl"}),
    "a sub-agent's prompt": ("copilot", {"agent_id": "sub"}),
}


@pytest.mark.parametrize(("client", "fields"), OTHER_PROGRAMS.values(), ids=OTHER_PROGRAMS)
def test_a_hook_that_another_program_runs_is_silent_and_captures_nothing(copilot, api, episodes, client, fields):
    api.save("The cart total leaves out vouchers, so it is too low.", project="shop")
    copilot.log("user.message", content=PROMPT)
    copilot.answer(ANSWER)
    for event in ("UserPromptSubmit", "Stop"):
        assert copilot.fire(event, client=client, prompt=PROMPT, last_assistant_message=ANSWER, **fields) == []
    assert not episodes() and "vouchers" in str(copilot.fire("UserPromptSubmit", prompt=PROMPT))


def test_claude_code_is_still_answered_should_it_send_a_time(session, api):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    assert "Fridays" in session.fire("SessionStart", source="startup", timestamp=AT)
