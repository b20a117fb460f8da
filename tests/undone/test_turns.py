"""Turns that a later turn took back, with no commit in between."""

import pytest

from tests.clients.test_transcripts import call_with_details, write_lines
from tests.support.rules import preference
from tests.undone.samples import ASKED, CACHE, OTHER, START

pytestmark = pytest.mark.usefixtures("commit")
REWOUND = "the user rewound the conversation to before this turn"


@pytest.mark.both_backends
def test_a_turn_comes_with_the_one_that_took_its_lines_out_until_they_are_back(work, cli, repo, marks):
    work("Back it out.", CACHE, "", work(ASKED, "", CACHE))
    cli("learn")
    [(asked, reason)] = marks().items()
    assert asked == ASKED and reason.endswith(": “Back it out.”")
    assert "Back it out." in cli("show", reason.split("Memory ")[1].partition(":")[0]).out
    (repo / "pay.py").write_text(START + CACHE)
    assert not marks()


def test_editing_a_turns_lines_undoes_it_only_by_restoring_the_old_ones(work, cli, marks):
    old, new = "gateway_timeout_seconds = 10\n", "gateway_timeout_seconds = 45\n"
    session = work("Give the gateway a timeout", "", old)
    work("Let the gateway wait longer", old, new, session)
    work("Checkout hangs now, go back", new, old, session)
    work("Rename the cache object please", CACHE, CACHE.replace("rates_", "fx_"), work(ASKED, "", CACHE))
    cli("learn")
    assert list(marks()) == ["Let the gateway wait longer"]


def test_writing_the_whole_file_without_them_takes_lines_out_too(work, cli, repo, marks):
    session = work(ASKED, "", CACHE)
    session.prompt("Put the file back as it was before")
    (repo / "pay.py").write_text(START)
    call_with_details(session, "Write", {"originalFile": START + CACHE}, file_path="pay.py", content=START)
    cli("learn")
    assert "Put the file back" in marks()[ASKED]


@pytest.mark.parametrize("was_committed", [False, True])
def test_a_command_takes_out_only_lines_that_were_never_committed(work, commit, git, repo, cli, marks, was_committed):
    session = work(ASKED, "", CACHE)
    if was_committed:
        commit("Cache")
    session.prompt("It leaks connections, throw that away")
    git(repo, "checkout", "--", "pay.py")
    session.run("git checkout -- pay.py")
    session.answer("The file is as it was in the last commit.")
    commit("Start again", pay="import payments\n")
    cli("learn")
    assert ("It leaks" in marks().get(ASKED, "")) != was_committed


@pytest.mark.parametrize(
    ("command", "is_undone"),
    [
        ("git reset -q --hard", True),
        ("git rebase main && git reset --hard rewritten", False),
        ("git stash drop", False),
        ("git checkout --theirs pay.py", False),
    ],
)
def test_a_command_that_moves_work_does_not_take_it_out(work, repo, cli, marks, command, is_undone):
    session = work(ASKED, "", CACHE)
    session.prompt("Tidy the branch up before the review")
    session.run(command)
    session.answer("The branch is ready for the review.")
    (repo / "pay.py").write_text(START)
    cli("learn")
    assert list(marks()) == [ASKED] * is_undone


@pytest.mark.parametrize(
    ("old", "new", "is_undone"),
    [
        (CACHE, "pool = redis.Sentinel(settings.sentinels)\npool.master().setex(currency, seconds, value)\n", False),
        (CACHE + OTHER, "@functools.lru_cache(maxsize=256)\n", True),
        (CACHE.splitlines(keepends=True)[0], OTHER, False),
    ],
)
def test_a_rewrite_undoes_a_turn_only_if_little_of_it_is_left(work, cli, marks, old, new, is_undone):
    work("Make it survive a failover", old, new, work(ASKED, "", old))
    cli("learn")
    assert list(marks()) == [ASKED] * is_undone


def test_a_rewind_reaches_turns_that_were_stored_long_before(server, new_session, marks):
    session = new_session()
    prompts = (
        "Where are sessions kept?",
        "Move the sessions to Redis",
        "Add a pool for Redis",
        "Monitor the Redis pool",
    )
    for number, (prompt, parent) in enumerate((*zip(prompts, (None, 0, 1, 2), strict=True), ("yes, cookies", 0))):
        session.prompt(prompt, uuid=f"asked {number}", parentUuid=None if parent is None else f"answer {parent}")
        session.log(
            "assistant", [{"type": "text", "text": f"Here is the answer {number}. " * 9}], uuid=f"answer {number}"
        )
        session.fire("Stop")
    assert marks() == dict.fromkeys(prompts[1:], REWOUND)


def test_codex_and_gemini_cli_rewind_too(home, repo, cli, marks):
    said = {
        name: [f"{verb} the invoices for {name}" for verb in ("List", "Delete", "Archive")]
        for name in ("codex", "gemini")
    }
    events = [{"type": kind, "message": text} for text in said["codex"] for kind in ("user_message", "agent_message")]
    events.insert(4, {"type": "thread_rolled_back", "num_turns": 1})
    lines = [
        {"type": "event_msg", "payload": one, "timestamp": f"2026-05-04T09:00:0{n}Z"} for n, one in enumerate(events)
    ]
    header = {"type": "session_meta", "payload": {"id": "c", "cwd": str(repo)}}
    write_lines(home / ".codex/sessions/rollout-c.jsonl", [header, *lines])
    lines = [
        {"id": kind + text, "type": kind, "content": text} for text in said["gemini"] for kind in ("user", "gemini")
    ]
    lines.insert(4, {"$rewindTo": lines[2]["id"]})
    chat = write_lines(home / ".gemini/tmp/shop/chats/session-g.jsonl", [{"sessionId": "g"}, *lines])
    (chat.parents[1] / ".project_root").write_text(str(repo))
    cli("learn")
    assert marks() == {prompts[1]: REWOUND for prompts in said.values()}


def test_undone_work_becomes_no_rule_that_passes_for_current(work, cli, api):
    def teach(*notes):
        return api.consolidate_memories(project="shop", notes=notes)

    def decision(text, *sources, **more):
        return {"kind": "decision", "text": text, "sources": list(sources), **more}

    session = work("Keep the exchange rates in files", "", "rates_folder = settings.data_folder\n")
    work("Back it out, Redis leaks connections.", CACHE, "", work(ASKED, "", CACHE, session))
    cli("learn")
    batch = api.consolidate_memories(project="shop").turns
    assert ["\nUndone: its lines were taken out" in turn.text for turn in batch] == [False, True, False]
    files, redis, back = (turn.id for turn in batch)
    [kept] = teach(decision("Exchange rates are kept in files.", files)).insights
    reply = teach(
        preference(redis, "Cache exchange rates in Redis.", ASKED),
        decision("Redis holds the exchange rates.", redis, replaces=[kept]),
        decision("Exchange rates get a Redis cache.", files, redis),
        decision("Redis was backed out, as it leaks connections.", redis, back),
    )
    assert ["which is undone" in why for why in reply.refused] == [True, True]
    assert [bool(api.get(id_).undone) for id_ in (kept, *reply.insights)] == [False, True, False]
