"""Codex and Gemini CLI, by transcripts and hook calls in their forms. real_clients.py runs the programs."""

import json

import pytest

PROMPT, ANSWER, ERROR = "The cart total is too low.", "It skipped the first price.", "RuntimeError: SHOP_ENV is not set"
EPISODE = f"Asked: {PROMPT}\nAnswer: {ANSWER}\n\nFailed: ./check\nError: {ERROR}\nWorked: SHOP_ENV=test ./check"
AT = {"timestamp": "2026-03-01T09:00:00.000Z"}
PATCH = "*** Begin Patch\n*** Update File: cart.py\n@@\n-a\n+b\n*** End Patch"


def codex(repo, **about):
    def item(kind, **fields):
        event = {"type": "item_completed", "turn_id": "t1", "item": {"type": kind, "id": kind} | fields}
        return AT | {"type": "event_msg", "payload": event}

    return [
        {"type": "session_meta", "payload": {"id": "s", "cwd": str(repo), "history_mode": "paginated"} | about},
        {"type": "response_item", "payload": {"type": "message", "role": "user", "content": "<environment_context>"}},
        item("UserMessage", content=[{"type": "text", "text": PROMPT}]),
        item("AgentMessage", content=[{"type": "Text", "text": "I will look."}], phase="commentary"),
        item("FileChange", changes={str(repo / "cart.py"): {"type": "update"}}, status="completed"),
        item("CommandExecution", id="c1", command=["bash", "-lc", "./check"], exit_code=1, aggregated_output=ERROR),
        item("CommandExecution", id="c2", command=["bash", "-lc", "SHOP_ENV=test ./check"], exit_code=0),
        item("AgentMessage", content=[{"type": "Text", "text": ANSWER}]),
    ]


def older_codex(repo):
    failed = json.dumps({"output": ERROR, "metadata": {"exit_code": 1}})
    events = [
        {"type": "user_message", "message": PROMPT},
        {"type": "custom_tool_call", "call_id": "p", "name": "apply_patch", "input": PATCH},
        {"type": "custom_tool_call_output", "call_id": "p", "output": "Exit code: 0\nOutput:\nSuccess."},
        {"type": "function_call", "call_id": "c1", "arguments": json.dumps({"command": ["bash", "-lc", "./check"]})},
        {"type": "function_call_output", "call_id": "c1", "output": failed},
        {"type": "function_call", "call_id": "c2", "arguments": json.dumps({"cmd": "SHOP_ENV=test ./check"})},
        {"type": "function_call_output", "call_id": "c2", "output": "Process exited with code 0\nOutput:\nok"},
        {"type": "agent_message", "message": ANSWER},
    ]
    return [
        {"type": "session_meta", "payload": {"id": "s", "cwd": str(repo)}},
        *(AT | {"payload": one} for one in events),
    ]


def gemini(repo):
    def call(id_, name, output, **args):
        result = [{"functionResponse": {"response": {"output": output}}}]
        done = {"id": id_, "name": name, "args": args, "status": "success", "result": result}
        message = {"id": id_, "type": "gemini", "content": "I will look."}
        return [message, *(message | {"toolCalls": [done | state]} for state in ({"status": "scheduled"}, {}, {}))]

    asked = AT | {"id": "u", "type": "user", "content": [{"text": PROMPT}, {"text": "<hook_context>a</hook_context>"}]}
    return [
        {"sessionId": "s", "kind": "main"},
        {"id": "0", "type": "user", "content": [{"text": "<session_context>\nfolders\n</session_context>"}]},
        asked,
        *call("1", "replace", "Modified.", file_path="cart.py"),
        *call("2", "run_shell_command", f"<untrusted_context>\nOutput: {ERROR}\nExit Code: 1\n", command="./check"),
        {"id": "3", "type": "user", "content": [{"text": "<state_snapshot>So far.</state_snapshot>"}]},
        {"id": "4", "type": "gemini", "content": [{"text": "Got it."}]},
        asked | {"id": "kept"},
        {"$patch": {"removeIds": ["u"]}},
        *call("5", "run_shell_command", "Output: ok", command="SHOP_ENV=test ./check"),
        {"id": "6", "type": "gemini", "content": ANSWER},
    ]


@pytest.fixture
def write(home, repo):
    def transcript(client, lines, name="1.jsonl"):
        folder = home / (".gemini/tmp/shop/chats" if client == "gemini" else ".codex/sessions/2026/03/01")
        folder.mkdir(parents=True, exist_ok=True)
        (folder.parent / ".project_root").write_text(str(repo))
        path = folder / f"{'session' if client == 'gemini' else 'rollout'}-{name}"
        whole = json.dumps(lines[0] | {"messages": lines[1:]}, indent=2)
        path.write_text(whole if name.endswith(".json") else "".join(f"{json.dumps(line)}\n" for line in lines))
        return str(path)

    return transcript


@pytest.mark.parametrize(("client", "story"), [("codex", codex), ("codex", older_codex), ("gemini", gemini)])
def test_a_turn_is_captured_once_and_recalled_in_claude_code(client, story, write, repo, hook, cli, session, episodes):
    path = write(client, story(repo))
    hook("Stop", "--client", client, "--capture", transcript_path=path, session_id="s")
    assert cli("learn", "--json").json()["unreadable_lines"] == 0
    assert [(one.text, one.files, one.session) for one in episodes()] == [(EPISODE, ("cart.py",), "s")]
    assert ANSWER in session.start() and "SHOP_ENV=test" in session.fail("./check", ERROR)


def test_learn_reads_an_older_gemini_document_and_no_sub_agents_rollout(write, repo, cli, episodes):
    write("gemini", gemini(repo), "1.json")
    write("codex", codex(repo, parent_thread_id="parent"))
    assert cli("learn", "--json").json()["transcripts"] == {"Gemini CLI": 1, "Codex": 1}
    assert [one.text for one in episodes()] == [EPISODE]


def test_their_hooks_recall_a_fix_and_a_files_notes_under_their_own_event_names(write, repo, cli, server, api, hook):
    path = write("codex", codex(repo))
    cli("learn")
    api.save("Prices are in cents.", project="shop", files=["cart.py"])

    def fire(client, event, tool, response="", **fields):
        payload = {"session_id": client, "transcript_path": path, "tool_name": tool, "tool_response": response}
        out = cli("hook", event, "--client", client, stdin=json.dumps(payload | fields)).out
        return out and " ".join(json.loads(out)["hookSpecificOutput"].values())

    ran = {"tool_input": {"command": "./check"}}
    assert fire("codex", "PostToolUse", "Bash", ERROR, tool_use_id="c2", **ran) == ""
    assert "SHOP_ENV=test" in fire("codex", "PostToolUse", "Bash", ERROR, tool_use_id="c1", **ran)
    assert "cents" in fire("codex", "PreToolUse", "apply_patch", tool_input={"command": PATCH})
    assert fire("gemini", "PostToolUse", "run_shell_command", {"llmContent": f"Output: {ERROR}"}, **ran) == ""
    failed = fire("gemini", "PostToolUse", "run_shell_command", {"llmContent": f"Output: {ERROR}\nExit Code: 1"}, **ran)
    assert failed.startswith("AfterTool") and "SHOP_ENV=test" in failed
    assert "cents" in fire("gemini", "PostToolUse", "read_file", tool_input={"file_path": "cart.py"})


@pytest.fixture
def answer(cli, server, monkeypatch):
    monkeypatch.setenv("MEMORY_HOOK_WAIT", "120")

    def fire(client, event, *options, **payload):
        out = cli("hook", event, "--client", client, *options, stdin=json.dumps({"session_id": "s"} | payload)).out
        return json.loads(out or "{}").get("hookSpecificOutput", {})

    return fire


def test_gemini_is_told_how_its_escapes_read_only_where_a_memory_has_such_a_sign(repo, api, answer):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    assert "greater-than" not in answer("gemini", "SessionStart")["additionalContext"]
    api.save("Build with `make > build.log`.", project="shop", pinned=True)
    assert "greater-than" in answer("gemini", "SessionStart")["additionalContext"]


@pytest.mark.parametrize(
    ("given", "run"),
    [
        ("make 2&gt;&1 | sort &lt; 'a &gt; b' &gt;&gt; log", "make 2>&1 | sort < 'a &gt; b' >> log"),
        ('grep "\\"&lt;p&gt;" page.html', None),
        ("cat > page.html <<END\n1 &lt; 2\nEND", None),
        ("echo \\&gt; ls", None),
    ],
)
def test_a_redirection_that_gemini_escaped_is_put_back_and_no_text_is_changed(repo, answer, given, run):
    call = {"tool_name": "run_shell_command", "tool_input": {"command": given, "dir_path": "src"}}
    assert answer("gemini", "PreToolUse", **call).get("tool_input") == (run and {"command": run, "dir_path": "src"})


def test_gemini_gets_the_brief_again_with_the_first_result_after_a_compaction(write, repo, api, answer):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    place = {"transcript_path": write("gemini", gemini(repo)[:3])}
    answer("gemini", "SessionStart", source="startup", **place)
    write("gemini", gemini(repo))
    call = place | {"tool_name": "run_shell_command", "tool_input": {"command": "make"}}
    assert answer("gemini", "PreToolUse", **call) == {}
    results = [answer("gemini", "PostToolUse", tool_response={"llmContent": "ok"}, **call) for _ in range(2)]
    assert ["Fridays" in str(one) for one in results] == [True, False]


def test_codex_captures_before_a_compaction_and_is_asked_for_nothing(write, repo, answer, episodes):
    assert answer("codex", "PreCompact", transcript_path=write("codex", codex(repo)[:1], "off.jsonl")) == {}
    assert answer("codex", "PreCompact", "--capture", transcript_path=write("codex", codex(repo))) == {}
    assert [one.text for one in episodes()] == [EPISODE]


def test_a_codex_sub_agent_gets_the_rules_and_a_fix_and_its_task_is_no_prompt(write, repo, cli, api, answer):
    write("codex", codex(repo), "1-s.jsonl")
    cli("learn")
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    own = {"agent_id": "a", "transcript_path": write("codex", codex(repo, parent_thread_id="s"), "2-a.jsonl")}
    assert "Fridays" in answer("codex", "SubagentStart", **own)["additionalContext"]
    assert answer("codex", "UserPromptSubmit", prompt=PROMPT, session_id="next", **own) == {}
    failed = {"tool_name": "Bash", "tool_input": {"command": "./check"}, "tool_response": ERROR, "tool_use_id": "c1"}
    assert "SHOP_ENV=test" in answer("codex", "PostToolUse", **own, **failed)["additionalContext"]


def test_what_a_codex_sub_agent_does_after_later_turns_joins_the_turn_that_started_it(write, repo, answer, episodes):
    header, _, asked, *work, answered = codex(repo)

    def with_item(line, turn, **fields):
        return line | {"payload": line["payload"] | {"turn_id": turn, "item": line["payload"]["item"] | fields}}

    def activity(kind):
        return with_item(asked, "t1", type="SubAgentActivity", kind=kind, agent_thread_id="a")

    lines = [header, asked, activity("started"), answered]
    for turn in ("t2", "t3"):
        lines += [with_item(asked, turn, content=f"And why is refund {turn} taxed twice?"), answered]
    answer("codex", "Stop", "--capture", transcript_path=write("codex", lines))
    write("codex", [codex(repo, parent_thread_id="s")[0], *work], "2-a.jsonl")
    answer("codex", "SessionEnd", "--capture", transcript_path=write("codex", [*lines, activity("completed")]))
    assert episodes()[0].text == EPISODE
