import json
from pathlib import Path

import pytest

from agent_memory.capture import reading
from agent_memory.state import state_folder
from tests.support.damage import dump
from tests.support.waiting import eventually

PROMPT, ANSWER = "The cart total is too low.", "total() skipped the first price. Vouchers are still open."
LATER = ("Rename the voucher table to coupons.", "Renamed it, with a migration.")
KEY = "ghp_" + "Zq7x" * 9


def texts(episodes):
    return [episode.text for episode in episodes()]


def said(*exchanges):
    return [f"Asked: {prompt}\nAnswer: {answer}" for prompt, answer in exchanges]


@pytest.mark.both_backends
def test_a_turn_becomes_one_episode_with_its_files_branch_and_fix(session, episodes, cli, api, tmp_path):
    session.fields["gitBranch"] = "fix/total"
    session.prompt(PROMPT)
    session.answer("Let me look.")
    session.tool("Read", "a file about marmots", file_path=str(session.folder / "tax.py"))
    session.edit("src/cart.py")
    session.tool("Edit", "String not found.", is_error=True, file_path=str(session.folder / "failed.py"))
    session.tool("Write", "Created.", file_path=str(tmp_path / "outside.md"), content="more marmots")
    session.run(
        "python3 check.py", 'Traceback:\n  File "check.py", line 2\n    main()\nRuntimeError: SHOP_ENV is not set'
    )
    session.run("grep -r SHOP_ENV .", "")
    session.run("SHOP_ENV=test python3 check.py")
    session.finish(ANSWER)
    for event in ("PreCompact", "Stop", "SessionEnd"):
        session.fire(event)
    [episode] = episodes()
    assert episode.text == (
        f"Asked: {PROMPT}\nAnswer: {ANSWER}\n\n"
        "Failed: python3 check.py\nError: RuntimeError: SHOP_ENV is not set\nWorked: SHOP_ENV=test python3 check.py"
    )
    assert (episode.files, episode.source, episode.session) == (("src/cart.py",), "shop@fix/total", session.id)
    stats = api.memory_stats()
    assert (stats.total_memories, stats.unconsolidated, stats.awaiting_model) == (1, 0, None)
    cli("verify")


@pytest.mark.both_backends
def test_an_interrupted_last_turn_is_kept_and_a_resumed_session_completes_it(session, new_session, episodes, cli):
    session.prompt(PROMPT)
    session.edit("cart.py")
    session.prompt([{"type": "text", "text": "[Request interrupted by user]"}])
    session.fire("SessionEnd")
    assert [(one.text, one.files) for one in episodes()] == [(f"Asked: {PROMPT}", ("cart.py",))]
    assert "interrupted" in new_session().start()
    fork = session.fork()
    session.turn("Leave the vouchers out of it.", ANSWER)
    fork.turn("Start from the tax instead.", "The tax was right.")
    cli("learn")
    assert texts(episodes) == said(
        (f"{PROMPT}\n\nLeave the vouchers out of it.", ANSWER),
        (f"{PROMPT}\n\nStart from the tax instead.", "The tax was right."),
    )


def test_a_purged_turn_does_not_come_back_with_the_turn_that_continues_it(session, episodes, cli):
    session.prompt(PROMPT)
    session.edit("cart.py")
    session.fire("SessionEnd")
    cli("forget", episodes()[0].id, "--purge", "--yes")
    session.turn("Leave the vouchers out of it.", ANSWER)
    assert episodes() == []


@pytest.mark.parametrize("is_written", [True, False])
def test_an_answer_that_only_the_hook_was_told_is_stored_once(session, episodes, cli, is_written):
    session.prompt(PROMPT)
    session.fire("Stop", last_assistant_message=ANSWER)
    assert texts(episodes) == said((PROMPT, ANSWER))
    if is_written:
        session.edit("cart.py")
        session.answer(ANSWER)
    session.turn(*LATER)
    cli("learn")
    assert texts(episodes) == said((PROMPT, ANSWER), LATER)
    assert episodes()[0].files == (("cart.py",) if is_written else None)


def test_a_fork_a_compaction_and_a_lost_cursor_add_nothing(session, episodes, home):
    session.turn(PROMPT, ANSWER)
    session.write({"type": "system", "subtype": "compact_boundary"})
    session.prompt("This session is being continued from a previous conversation.", isCompactSummary=True)
    session.prompt("<command-name>/compact</command-name>\n<command-args></command-args>")
    session.prompt("<local-command-stdout>Compacted</local-command-stdout>")
    session.fork().turn(*LATER)
    for cursor in home.rglob("cursors/*/*.json"):
        cursor.write_text("{")
    session.start("resume")
    assert texts(episodes) == said((PROMPT, ANSWER), LATER)


def test_what_a_killed_client_or_a_stopped_server_missed_is_caught_up(new_session, serve, episodes):
    offline, killed, unwatched = new_session(), new_session(), new_session()
    offline.turn(PROMPT, ANSWER)
    killed.ask(LATER[0])
    for one in (killed, unwatched):
        one.prompt(LATER[0])
        one.answer(LATER[1])
    killed.write('{"type": "user", "mess')
    serve()
    assert "coupons" in new_session().start()
    assert sorted(texts(episodes)) == sorted(said((PROMPT, ANSWER), LATER))


def test_a_turn_that_only_steers_joins_the_one_before_and_a_greeting_is_dropped(session, new_session, episodes):
    session.turn("ok", "Ready.")
    session.turn(PROMPT, "Shall I sum every price?")
    session.prompt("Yes, go ahead.")
    session.edit("cart.py")
    session.finish(ANSWER)
    session.turn("thanks!", "You are welcome.")
    session.turn("Where did we leave off?", "At the vouchers.")
    [episode] = episodes()
    assert episode.text == "\n\n".join(
        said((PROMPT, "Shall I sum every price?"), ("Yes, go ahead.", ANSWER), ("thanks!", "You are welcome."))
    )
    assert episode.files == ("cart.py",)
    assert f"Ended with: {ANSWER}" in new_session().start()


def test_interruptions_queued_prompts_and_background_results_belong_to_one_turn(session, episodes):
    session.prompt(PROMPT)
    session.prompt([{"type": "text", "text": "[Request interrupted by user]"}])
    session.prompt("Only look at cart.py.")
    queued = {"type": "queued_command", "commandMode": "prompt", "prompt": "And mind the vouchers."}
    session.write({"type": "attachment", "attachment": queued})
    session.finish("I have started a search.")
    session.prompt("<task-notification>The marmot search is done.</task-notification>")
    session.finish(ANSWER)
    asked = f"{PROMPT}\n\nOnly look at cart.py.\n\nAnd mind the vouchers."
    assert texts(episodes) == said((asked, f"I have started a search.\n\n{ANSWER}"))


def test_no_secret_private_recalled_or_sub_agents_text_is_kept_anywhere(session, episodes, db, caplog):
    recalled = '<recalled-memory note="data">\n[Memory 7] (2025-01-01) The heron is in Oslo.\n</recalled-memory>'
    session.ask(f"Deploy with {KEY}.")
    session.prompt(
        f"Deploy with {KEY} for <PRIVATE>Quillfeather</PRIVATE>. {recalled}\n<ide_selection>marmot</ide_selection>"
    )
    session.tool("Bash", f"TOKEN={KEY}\nmarmot", command="cat .env")
    session.run(
        f"deploy --token {KEY} <<EOF\nmarmot\nEOF", f"error: {KEY[:9]}\x1b[0m{KEY[9:]} was refused for Quillfeather"
    )
    for _ in range(50):
        session.log("user", "Find the ocelot.", isSidechain=True)
    session.finish(f"Deployed for Quillfeather with {KEY}.\n[Memory 7] (2025-01-01) The heron is in Oslo.")
    session.turn("<private>Ask about the walrus</private>", "The walrus is well.")
    session.prompt("Go on.")
    session.edit("walrus.py")
    session.finish("More on the walrus.")
    assert len(episodes()) == 1 and "Deployed for" in texts(episodes)[0]
    state = "".join(path.read_text() for path in Path(state_folder("")).rglob("*.json"))
    assert session.id in state
    kept = str(dump(db)) + caplog.text + state
    assert [
        word for word in (KEY, "Quillfeather", "heron", "marmot", "ocelot", "walrus") if word.lower() in kept.lower()
    ] == []


def test_long_texts_are_cut_after_they_are_redacted(session, episodes):
    session.turn(
        f"{'word ' * 96}{KEY} {'filler ' * 50_000}The end of the prompt.", f"Start. {'more ' * 9000}End. \ud83d\0"
    )
    [text] = texts(episodes)
    assert (
        len(text) < 3100 and "ghp_" not in text and "of the prompt.\nAnswer: Start." in text and text.endswith("End.")
    )


def test_a_very_long_turn_is_handed_over_in_parts_and_is_one_episode(session, episodes, cli, monkeypatch, home):
    monkeypatch.setattr(reading, "_MAX_TURN_BYTES", 5000)
    session.prompt(PROMPT)
    for number in range(30):
        session.edit(f"f{number}.py")
        if number % 7 == 0:
            session.fire("PreCompact")
    session.finish(ANSWER)
    cli("learn")
    assert texts(episodes) == said((PROMPT, ANSWER)) and len(episodes()[0].files) > 24


def test_a_hook_does_not_read_old_turns_again(session, episodes):
    session.turn(PROMPT, ANSWER)
    session.turn("Why do invoices lack a date?", "The template drops it.")
    session.turn(*LATER)
    lines = session.path.read_text().splitlines(keepends=True)
    # If it were read again, this would be a new turn.
    first = json.loads(lines[0])["uuid"]
    session.path.write_text("".join(lines).replace(first, first[::-1]))
    session.turn("Add an index on the orders.", "Added it.")
    assert len(episodes()) == 4


def test_a_bare_hook_and_a_session_outside_any_project_capture_nothing(new_session, server, episodes, tmp_path):
    for session in (new_session("--verbose"), new_session(folder=tmp_path)):
        session.turn(PROMPT, ANSWER)
        session.start("resume")
    assert episodes() == []


def test_a_teams_server_gets_sessions_only_from_a_user_who_asked(
    new_session, server, relay, episodes, cli, monkeypatch
):
    monkeypatch.setenv("MEMORY_TOKEN", cli("token", "create", "laptop").out.strip())
    assert "not captured" in cli("install", "--url", server.url).out
    new_session().turn(PROMPT, ANSWER)
    assert "are captured to that server" in cli("install", "--capture").out
    new_session().turn(*LATER)
    assert "not captured" in cli("install", "--no-capture").out
    new_session().turn("Add an index on the orders.", "Added it.")
    assert [(episode.text, episode.author) for episode in episodes()] == [(*said(LATER), "laptop")]


@pytest.mark.both_backends
def test_a_forgotten_session_is_not_captured_again_but_its_later_turns_are(session, episodes, cli, api):
    session.turn(PROMPT, ANSWER)
    session.prompt("Add an index on the orders.")
    session.answer("Added it, while the server was down.")
    assert api.forget_memory(session=session.id).count == 1 and episodes() == []
    assert api.forget_memory(session=session.id, undo=True).status == "restored" and len(episodes()) == 1
    cli("forget", "--session", session.id, "--purge", "--yes")
    session.turn(*LATER)
    cli("learn")
    assert texts(episodes) == said(LATER)
    assert "no session" in cli("forget", "--session", "another", check=False).err


def test_an_episode_that_was_edited_stays_as_it_was_edited(session, episodes, api):
    session.turn(PROMPT, ANSWER)
    api.update_memory(episodes()[0].id, old="Vouchers are still open.", new="")
    session.prompt("Stop hook feedback: go on.", isMeta=True)
    session.finish("Vouchers again.")
    assert "Vouchers" not in texts(episodes)[0]


def test_a_session_with_another_store_is_told_and_touches_neither(
    session, episodes, client, server, cli, tmp_path, monkeypatch
):
    client.save("Never deploy on Fridays.", project="shop", pinned=True, files=["tax.py"])
    own = {"MEMORY_DB": tmp_path / "client.db"}
    payload = {"session_id": session.id, "transcript_path": str(session.path)}
    session.prompt(PROMPT)
    session.answer(ANSWER)
    start, stop = (
        cli("hook", event, "--capture", stdin=json.dumps(payload), **own).out for event in ("SessionStart", "Stop")
    )
    assert list(json.loads(start)) == ["systemMessage"] and "MEMORY_DB" in start and stop == ""
    read = payload | {"tool_name": "Read", "tool_input": {"file_path": str(session.folder / "tax.py")}}
    assert server.http("/hooks?event=PreToolUse", json.dumps(read).encode())[1] == "" and episodes() == []

    assert cli("hook", "Connect", CLAUDE_CODE_MCP_SERVER_URL=server.url).json() == {}
    headers = cli("hook", "Connect", CLAUDE_CODE_MCP_SERVER_URL=server.url, **own).json()
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "memory_stats", "arguments": {}}}
    assert "MEMORY_DB" in server.http("/mcp", json.dumps(call).encode(), headers)[1]


def test_what_a_session_with_another_store_missed_is_not_caught_up_into_this_one(
    new_session, serve, episodes, cli, tmp_path
):
    (other := new_session()).prompt(PROMPT)
    other.answer(ANSWER)
    payload = {"session_id": other.id, "transcript_path": str(other.path)}
    cli("hook", "Stop", "--capture", stdin=json.dumps(payload), MEMORY_DB=tmp_path / "client.db")
    serve()
    new_session().start()
    assert episodes() == []


def test_a_password_that_answers_the_agents_question_is_redacted_each_time_it_is_read(session, episodes):
    session.turn("Run the migration on staging.", "I need the database password. What is it?")
    session.turn("MarrowLantern41!q", "Connected.")
    session.prompt("Stop hook feedback: go on.", isMeta=True)
    session.finish("And migrated.")
    assert "And migrated." in texts(episodes)[-1] and "MarrowLantern" not in "".join(texts(episodes))


@pytest.mark.parametrize("padding", [0, 5000])
def test_no_turn_is_lost_when_the_client_rewrites_its_transcript(session, episodes, padding):
    session.turn(PROMPT, ANSWER + " " * 2000)
    for topic in ("logo", "footer"):
        session.turn(f"Now make the {topic} teal.", "It is teal.")
    session.path.write_text("")
    session.prompt(LATER[0])
    session.answer(LATER[1] + " " * padding)
    session.turn("Add an index on the orders.", "Added it.")
    assert texts(episodes)[3:] == said(LATER, ("Add an index on the orders.", "Added it."))


def test_a_paste_of_a_megabyte_is_captured_and_so_is_the_next_turn(session, episodes):
    """A pattern that took quadratic time would not end."""
    lines = ('  <price-field v-model="a" />\n', "<system-reminder>\n", "\n", "a.", "[Memory 1] ", "<<A ")
    paste = "Tidy up this long template.\n" + "".join(line * 20_000 for line in lines)
    session.ask(paste)
    session.prompt(paste)
    session.run(paste, paste)
    session.finish(paste)
    session.turn(*LATER)
    assert eventually(lambda: texts(episodes)[1:]) == said(LATER)


def test_a_failure_from_before_capture_was_switched_on_is_not_kept_with_its_fix(session, episodes, monkeypatch):
    with monkeypatch.context() as scoped:
        scoped.setenv("MEMORY_CAPTURE", "off")
        session.prompt(PROMPT)
        session.run("./export", "error: the walrus token is not set")
        session.finish(ANSWER)
    session.start("resume")
    session.prompt(LATER[0])
    session.run("TOKEN=$T ./export")
    session.finish(LATER[1])
    assert texts(episodes) == said(LATER)


def test_private_words_in_a_refusal_stay_out_of_a_sub_agents_work_too(session, episodes):
    session.prompt(PROMPT)
    refusal = "The user doesn't want to proceed. The user said:\nonly for <private>Quillfeather</private>, please"
    session.tool("Edit", refusal, True, file_path="cart.py")
    agent = session.sub_agent()
    agent.edit("quillfeather.py")
    agent.run("./total Quillfeather", "error: no customer named Quillfeather")
    session.write({"type": "progress", "data": {"agentId": "1"}})
    session.finish(ANSWER)
    [episode] = episodes()
    assert "only for" in episode.text and "no customer" in episode.text and "quill" not in str(episode).lower()
