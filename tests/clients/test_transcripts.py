"""What `learn` keeps of each client's transcripts."""

import json
import uuid

import pytest
import zstandard

ASKED, ANSWER = "Move the invoices to the new bucket.", "They are moved."
REFUSED = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
NO_REGION = "error: the region is not set"
pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def learnt(cli, episodes):
    def learn():
        assert cli("learn", "--json", "--commits", "0").json()["unreadable_lines"] == 0
        return episodes()

    return learn


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def call_with_details(session, name, details, **arguments):
    session.log("assistant", [{"type": "tool_use", "id": "call", "name": name, "input": arguments}])
    session.log("user", [{"type": "tool_result", "tool_use_id": "call", "content": "."}], toolUseResult=details)


def test_claude_codes_refusals_answers_and_queued_prompts_are_kept_in_order(new_session, learnt):
    session = new_session()
    session.prompt(f"<work_order>\n{ASKED}\n</work_order>")
    session.tool("Bash", f"{REFUSED}copy, never move\n\nNote: The user's next message may matter.", True, command="mv")
    session.tool("Edit", "The user doesn't want to proceed with this tool use. STOP.", True, file_path="a.py")
    session.tool("Bash", "Exit code 1\nthe user said:\nthis is only output", True, command="cat notes")
    for comment in ("Tool loaded.", "yes, but slowly"):
        session.prompt([{"type": "tool_result", "tool_use_id": "any"}, {"type": "text", "text": comment}])
    details = {"answers": {"Which class?": "Cold"}, "annotations": {"Which class?": {"notes": "nobody reads them"}}}
    call_with_details(session, "AskUserQuestion", details, questions=[{"question": "Which class?"}])
    quoted = 'User has answered your questions: "When?"="at "night"", "Who?"="me". You can now continue.'
    session.tool("AskUserQuestion", quoted, questions=[{"question": "When?"}, {"question": "Who?"}])
    session.write({"type": "queue-operation", "operation": "enqueue", "content": '{"task_id":"b1"}'})
    for operation, content in [("enqueue", "keep the names"), ("remove", None), ("enqueue", "no"), ("popAll", "no")]:
        session.write({"type": "queue-operation", "operation": operation, "content": content})
    queued = {"type": "queued_command", "commandMode": "prompt", "prompt": "keep the names"}
    session.write({"type": "attachment", "attachment": queued})
    session.answer(ANSWER)
    [episode] = learnt()
    assert episode.text.split("\n\n") == [
        f"Asked: <work_order>\n{ASKED}\n</work_order>",
        "(Refusing Bash) copy, never move",
        "yes, but slowly",
        "(To “Which class?”) Cold. nobody reads them",
        '(To “When?”) at "night"',
        "(To “Who?”) me",
        f"keep the names\nAnswer: {ANSWER}",
    ]


def test_a_correction_survives_between_long_pastes_and_a_password_given_on_request_does_not(new_session, learnt):
    session = new_session()
    session.prompt("Read this. " + "lorem ipsum " * 2000)
    for number in range(30):
        session.tool("Edit", REFUSED + ("use tabs" if number == 15 else f"{number} dolor " * 900), True, file_path="a")
    call_with_details(session, "AskUserQuestion", {"answers": {"What is the password?": "Plum7tree!x"}})
    session.answer(ANSWER)
    [episode] = learnt()
    assert "use tabs" in episode.text and "Plum7tree" not in episode.text and "password?”) [REDACTED" in episode.text


def test_a_prompt_whose_request_failed_is_kept_and_one_that_was_resent_counts_once(new_session, learnt):
    session = new_session()
    for prompt in ("List the buckets that are public.", ASKED, ASKED):
        session.prompt(prompt)
        session.log("assistant", [{"type": "text", "text": "API Error: 529"}], isApiErrorMessage=True)
    session.answer(ANSWER)
    texts = [episode.text for episode in learnt()]
    assert texts == ["Asked: List the buckets that are public.", f"Asked: {ASKED}\nAnswer: {ANSWER}"]


def test_a_slash_command_is_kept_if_it_gave_the_agent_words_of_the_users(new_session, learnt):
    session = new_session()
    for name, arguments, answer in [
        ("model", "opus", ""),
        ("review", "the bucket policy only", "Fine."),
        ("tips", "", "Rest."),
    ]:
        session.prompt(f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>")
        session.answer(answer)
    assert [episode.text for episode in learnt()] == ["Asked: /review the bucket policy only\nAnswer: Fine."]


def test_a_command_in_the_background_has_not_worked_yet(new_session, learnt):
    session = new_session()
    session.prompt(ASKED)
    session.run("./move", NO_REGION)
    session.tool(
        "Bash", "Command running in background with ID: b1", command="REGION=eu ./move", run_in_background=True
    )
    session.answer(ANSWER)
    assert learnt()[0].text.endswith(f"Error: {NO_REGION}")


def test_a_sub_agent_that_outlasts_its_turn_still_belongs_to_it(session, episodes):
    agent = session.sub_agent()
    session.prompt(ASKED)
    call_with_details(session, "Agent", {"agentId": "1", "status": "async_launched"})
    agent.prompt("Find the ocelot.")
    agent.edit("bucket.py")
    session.finish("An agent is at it.")
    for topic in ("logo", "footer", "menu"):
        session.turn(f"Meanwhile, make the {topic} teal.", "It is teal.")
    agent.run("./move", NO_REGION)
    agent.run("REGION=eu ./move")
    agent.edit("policy.py")
    agent.answer("The ocelot is found.")
    session.prompt("<task-notification>\n<task-id>1</task-id>\n</task-notification>")
    session.finish(ANSWER)
    first, *others = episodes()
    assert first.files == ("bucket.py", "policy.py") and first.text.endswith("Worked: REGION=eu ./move")
    assert [one.files for one in others] == [None] * 3 and "ocelot" not in first.text


def test_an_interrupted_sub_agents_files_belong_to_the_turn(new_session, learnt):
    session = new_session()
    agent = session.sub_agent()
    session.prompt(ASKED)
    session.log("assistant", [{"type": "tool_use", "id": "call", "name": "Agent", "input": {}}])
    agent.edit("bucket.py")
    agent.path.with_suffix(".meta.json").write_text('{"toolUseId":"call"}')
    session.log("user", [{"type": "tool_result", "tool_use_id": "call", "content": "Interrupted", "is_error": True}])
    assert learnt()[0].files == ("bucket.py",)


@pytest.fixture
def rollout(home, repo):
    def write(*events, **about):
        about = {"id": str(uuid.uuid4()), "cwd": str(repo)} | about
        lines = [{"type": "session_meta", "payload": about}, *({"type": "event_msg", "payload": one} for one in events)]
        stamped = [line | {"timestamp": f"2026-05-04T09:00:{n:02}Z", "ordinal": n} for n, line in enumerate(lines)]
        return write_lines(home / f".codex/sessions/2026/05/04/rollout-2026-05-04-{about['id']}.jsonl", stamped)

    return write


def function(name, output, **arguments):
    call = {"type": "function_call", "name": name, "call_id": "c", "arguments": json.dumps(arguments)}
    return call, {"type": "function_call_output", "call_id": "c", "output": output}


def item(name, **fields):
    return {"type": "item_completed", "turn_id": "turn", "item": {"type": name, "id": str(uuid.uuid4())} | fields}


def test_codexs_polled_commands_and_answers_are_kept_from_a_compressed_rollout(rollout, learnt):
    running, chosen = (
        "Process running with session ID 3\nOutput:\n",
        {"class": {"answers": ["Cold", "user_note: cheap"]}},
    )
    path = rollout(
        {"type": "user_message", "message": ASKED},
        *function(
            "request_user_input", json.dumps({"answers": chosen}), questions=[{"id": "class", "question": "Class?"}]
        ),
        *function("exec_command", running, cmd="./move"),
        *function("write_stdin", f"{running}{NO_REGION}\n", session_id=3),
        *function("write_stdin", "Process exited with code 2\nOutput:\n", session_id=3),
        *function("exec_command", running, cmd="REGION=eu ./move"),
        *function("write_stdin", "Process exited with code 0\nOutput:\n", session_id=3),
        {"type": "agent_message", "message": ANSWER},
    )
    path.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(path.read_bytes()))
    path.unlink()
    assert [episode.text for episode in learnt()] == [
        f"Asked: {ASKED}\n\n(To “Class?”) Cold. cheap\nAnswer: {ANSWER}\n\n"
        f"Failed: ./move\nError: {NO_REGION}\nWorked: REGION=eu ./move"
    ]


def test_a_codex_sub_agents_own_edits_belong_to_the_turn(rollout, learnt):
    copied, own = (item("FileChange", changes={name: {"type": "add", "content": "x"}}) for name in ("old.py", "new.py"))
    reply = json.dumps([{"question": "Class?", "answer": "Cold"}])
    texts = (ASKED, f"<send_user_message_question_reply>{reply}</send_user_message_question_reply>")
    rollout(copied, own, id="child", parent_thread_id="parent", subagent_history_start_ordinal=2)
    rollout(
        *(item("UserMessage", content=[{"text": text}]) for text in texts),
        item("SubAgentActivity", kind="started", agent_thread_id="child"),
        item("AgentMessage", content=[{"text": ANSWER}]),
        history_mode="paginated",
        source="exec",
    )
    [episode] = learnt()
    assert episode.text == f"Asked: {ASKED}\n\n(To “Class?”) Cold\nAnswer: {ANSWER}"
    assert (episode.files, episode.tags) == (("new.py",), ("headless",))


def test_gemini_clis_answers_plan_feedback_and_sub_agents_are_kept(home, repo, learnt):
    def tool(name, output, **fields):
        result = [{"functionResponse": {"response": {"output": output}}}]
        call = {"id": name, "name": name, "status": "success", "args": {}, "result": result} | fields
        return {"id": name, "type": "gemini", "toolCalls": [call]}

    chats = home / ".gemini/tmp/shop/chats"
    write_lines(chats / "s/child.jsonl", [{"kind": "subagent"}, tool("replace", "", args={"file_path": "bucket.py"})])
    (chats.parent / ".project_root").write_text(str(repo))
    lines = [
        {"sessionId": "s"},
        {"id": "1", "type": "user", "content": [{"text": "<hook_context>A brief.</hook_context>"}, {"text": ASKED}]},
        tool("ask_user", '{"answers": {"0": "Cold"}}', args={"questions": [{"question": "Class?"}]}),
        tool("exit_plan_mode", "Plan rejected. User feedback: copy first\n\nThe plan is stored at: /p.md"),
        tool("invoke_agent", "Done.", agentId="child"),
        {"id": "2", "type": "user", "content": "System: Please continue."},
        {"id": "3", "type": "gemini", "content": ANSWER},
    ]
    write_lines(chats / "session-1.jsonl", lines)
    [episode] = learnt()
    assert (
        episode.text
        == f"Asked: {ASKED}\n\n(To “Class?”) Cold\n\n(Refusing exit_plan_mode) copy first\nAnswer: {ANSWER}"
    )
    assert episode.files == ("bucket.py",)
