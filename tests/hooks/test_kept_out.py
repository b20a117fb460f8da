"""What the user kept out stays out, by whichever way it comes again."""

import pytest

from tests.support.damage import dump

SECRET = ("Draft the letter that ends the lease with Brackenfold.", "Drafted the letter to Brackenfold.")
LATER = ("Rename the voucher table to coupons.", "Renamed it, with a migration.")
ONLY_LATER = ["Asked: {}\nAnswer: {}".format(*LATER)]


def texts(episodes):
    return [episode.text for episode in episodes()]


@pytest.mark.parametrize("off", ["off", "0", "False"])
def test_what_was_said_with_capture_off_is_never_captured_or_learnt(session, episodes, cli, monkeypatch, off):
    with monkeypatch.context() as scoped:
        scoped.setenv("MEMORY_CAPTURE", off)
        session.turn(*SECRET)
    cli("learn")
    session.start("resume")
    session.turn(*LATER)
    cli("learn")
    assert texts(episodes) == ONLY_LATER


@pytest.mark.parametrize("has_server", [True, False])
@pytest.mark.parametrize("by", ["hooks", "learn"])
def test_a_fork_of_an_uncaptured_session_brings_only_its_own_turns(new_session, serve, episodes, cli, has_server, by):
    if has_server:
        serve()
    (uncaptured := new_session("--verbose")).turn(*SECRET)
    fork = uncaptured.fork()
    if has_server:
        uncaptured.path.unlink()
    else:
        serve()
    for prompt, answer in (("Yes, go on.", "Sent it to Brackenfold. " * 12), LATER):
        fork.prompt(prompt)
        fork.answer(answer)
    fork.options = ("--capture",)
    fork.fire("Stop") if by == "hooks" else cli("learn")
    assert texts(episodes) == ONLY_LATER


@pytest.mark.parametrize("did_hooks_run", [True, False])
def test_switching_capture_on_does_not_reach_back(new_session, server, episodes, cli, did_hooks_run):
    cli("install", "--no-capture")
    (session := new_session("--start")).prompt(SECRET[0])
    session.finish(SECRET[1]) if did_hooks_run else session.answer(SECRET[1])
    cli("install", "--capture", "--learn")
    session.options = ("--capture",)
    session.start("resume")
    session.turn(*LATER)
    assert texts(episodes) == ONLY_LATER


def test_with_capture_off_learn_reads_sessions_only_when_told_to(new_session, episodes, cli):
    (earlier := new_session()).prompt(LATER[0])
    earlier.answer(LATER[1])
    cli("install", "--no-capture", "--learn")
    assert "--sessions" in cli("learn").err and episodes() == []
    cli("learn", "--sessions")
    assert texts(episodes) == ONLY_LATER


def test_a_repositorys_choice_against_capture_holds_where_only_the_users_hooks_run(
    new_session, server, episodes, cli, repo
):
    cli("install", "--no-capture")
    (repo / "src").mkdir()
    new_session("--user", "--capture", folder=repo / "src").turn(*SECRET)
    assert episodes() == []


@pytest.mark.parametrize("by", ["hooks", "learn"])
def test_private_words_stay_out_of_later_turns_in_any_form(new_session, serve, episodes, cli, db, by):
    if by == "hooks":
        serve()
    session = new_session()
    session.turn(
        "Plan the invoice export for <private>Brackenfold Mühle, invoice 88412, 青木商事</private>.", "Planned."
    )
    for subject in ("tax rates", "refund rules", "shipping zones"):
        session.turn(f"List the {subject}.", f"Listed the {subject}.")
    session.fields["gitBranch"] = "export/brackenfold"
    session.prompt("Now write the exporter.")
    for name in ("export/brackenfold_2026.py", "export/base.py"):
        session.edit(name)
    session.run("./export --for BRACKENFOLD", "error: no customer muhle with the number 88412")
    session.finish("BrackenfoldExporter writes Brackenfold's invoice files, and 青木商事の請求書 too.")
    cli("learn")
    last = episodes()[-1]
    assert last.files == ("export/base.py",) and "[private] writes [private]'s invoice files" in last.text
    assert "の請求書" in last.text
    assert [word for word in ("brack", "muhle", "mühle", "88412", "青木") if word in str(dump(db)).lower()] == []


def test_a_private_word_is_taken_out_of_what_the_agent_saves(session, http_hook):
    session.prompt("Plan the export for <private>Brackenfold</private>.")
    note = {"text": "Exports for Brackenfold run weekly.", "recall_when": ["a brackenfold export"], "pinned": True}
    call = {"tool_name": "mcp__agent-memory__ingest_memory", "tool_input": note, "transcript_path": str(session.path)}
    assert http_hook("PreToolUse", **call)["hookSpecificOutput"]["updatedInput"] == {
        "text": "Exports for [private] run weekly.",
        "recall_when": ["a [private] export"],
        "pinned": True,
        "project": "shop",
    }


def test_private_text_is_not_stored_by_a_command_or_a_tool_and_the_reply_says_so(cli, client, db):
    assert "private" in cli("add", "The export is for <private>Brackenfold</private>.").out
    saved = client.call("ingest_memory", text="<PRIVATE>Brackenfold</PRIVATE> pays late.", tags=["brackenfold"])
    changed = client.call("update_memory", id=saved["id"], old="late", new="late, says <private>Oddny</private>")
    loaded = client.call("load_document", name="log", text="a <private>Oddny\nOddny</private>\npid <private> ended\n")
    assert saved["redacted"] == changed["redacted"] == loaded["redacted"] == ["private"]
    assert client.memory(saved["id"])["text"] == "[private] pays late, says [private]."
    assert "pid <private> ended" in client.call("read_document", name="log", lines="3")["text"]
    for text, cause in (("For <private>Oddny", "not closed"), ("<private>Oddny</private>", "All of the text")):
        assert cause in client.error("ingest_memory", text=text)
    assert "not closed" in client.error("ingest_memory", text="a <private>Oddny <private>b</private></private>")
    assert [word for word in ("brackenfold", "oddny") if word in str(dump(db)).lower()] == []

    spoken_of = "Wrap names in `<private>` and `</private>`."
    assert client.memory(client.save(spoken_of))["text"] == spoken_of
