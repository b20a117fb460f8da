"""The record of what was recalled."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from agent_memory import operations
from agent_memory.memory.recall import usage
from agent_memory.records import now
from agent_memory.store.queries import listing, recalls
from agent_memory.store.queries.recalls import Recall
from agent_memory.text.budget import count_tokens

pytestmark = pytest.mark.both_backends
SESSION = {"project": "shop", "session": "s1"}
LAST_WEEK = now() - timedelta(days=7)


def recorded(ctx, session="s1"):
    usage.flush(ctx)
    with ctx.read() as tx:
        return recalls.in_session(tx, "shop", session)


def open_a_file(session):
    return session.fire("PreToolUse", tool_name="Read", tool_input={"file_path": "db/env.py"})


def test_each_reply_is_recorded_with_its_moment_and_cost(api, ctx, hook, serve, home, repo):
    rule = api.save("Prices are whole cents.", project="shop", pinned=True)
    note = api.save("Migrations run with make db-upgrade, see db/env.py.", project="shop")
    server = serve()
    replies = [
        hook("SessionStart"),
        hook("UserPromptSubmit", prompt="How do I run the migrations?"),
        hook("PreToolUse", tool_name="Read", tool_input={"file_path": "db/env.py"}, agent_id="a sub-agent"),
        hook("SessionStart", source="compact"),
    ]
    server.stop()
    assert api.ids("db-upgrade", limit=1) == [note]
    found = recorded(ctx)
    moments = [
        ("start", rule),
        ("title", note),
        ("prompt", note),
        ("file", note),
        ("compaction", rule),
        ("title", note),
    ]
    assert [(one.moment, *one.tokens) for one in found] == moments
    assert sum(sum(one.tokens.values()) for one in found) == pytest.approx(sum(map(count_tokens, replies)), abs=2)
    with ctx.read() as tx:
        assert recalls.most_used(tx, LAST_WEEK, 5) == {note: 3}
        use = recalls.use_between(tx, LAST_WEEK, now())
        assert (use.recalls, use.sessions) == ({"prompt": 1, "file": 1, "search": 1}, 1)
        assert listing.files_by_memory(tx, listing.last_with_files(tx)) == {note: ("db/env.py",)}


def test_the_words_are_kept_only_of_a_captured_session_with_nothing_private(api, ctx, serve, new_session):
    api.save("Prices are whole cents.\nNever floats.", project="shop", pinned=True)
    api.save("Migrations run with make db-upgrade, see db/env.py.", project="shop")
    server, captured, uncaptured, private = serve(), new_session(), new_session("--verbose"), new_session()
    brief, for_the_file = captured.start(), open_a_file(captured)
    private.start()
    private.prompt("Look at <private>the Zanzibar deal</private>")
    assert open_a_file(uncaptured) == open_a_file(private) == for_the_file
    server.stop()
    start, titles, opened = recorded(ctx, captured.id)
    told = [text for one in (start, titles) for id_, text in one.texts.items()]
    assert "".join(told).splitlines() == brief.splitlines()[1:-1]
    assert (opened.action, *opened.texts.values()) == ("db/env.py", "".join(for_the_file.splitlines(True)[1:-1]))
    for session in (uncaptured, private):
        last = recorded(ctx, session.id)[-1]
        assert (last.moment, last.action, last.texts, list(last.revisions.values())) == ("file", None, {}, [1])


def test_a_purge_erases_the_words_that_another_memorys_entry_quoted(api, ctx, cli, serve, new_session, episodes):
    server, first, second = serve(), new_session(), new_session()
    first.turn("Rename the Zanzibar module", "It is renamed.")
    first.turn("Now write the changelog", "It is written.")
    assert "Zanzibar" in second.start()
    server.stop()
    [brief] = recorded(ctx, second.id)
    assert "Zanzibar" in brief.texts[episodes()[1].id]
    is_a_file = not ctx.store.backend.shared
    if is_a_file:
        cli("backup")
    ctx.usage.record((), replace(brief, at=now()))
    cli("forget", episodes()[0].id, "--purge", "--yes")
    assert [one.texts for one in recorded(ctx, second.id)] == [{}, {}]
    if is_a_file:
        copies = [file for file in Path(ctx.settings.db).parent.rglob("*.db") if file.is_file()]
        assert len(copies) > 1
        assert not [file for file in copies if b"Zanzibar" in file.read_bytes()]


def test_the_sample_search_of_learn_is_no_use(api, ctx, cli, home, repo, git):
    git(repo, "commit", "--allow-empty", "-m", "Retry failed payments twice")
    assert "Retry failed payments" in cli("learn").out
    with ctx.read() as tx:
        assert recalls.most_used(tx, LAST_WEEK, 5) == {}


def test_a_token_records_nothing_of_another_projects_memories(api, ctx):
    own, other = (api.save(f"A note of the {project}.", project=project) for project in ("shop", "vault"))
    shown = SESSION | {"moment": "prompt", "entries": {own: 9, other: 9}, "titles": {other: 9}}
    shown["text"] = f"[Memory {own}] Made up.\n"
    operations.run(operations.RECORD_SHOWN, replace(api.limited_to("shop").ctx, is_local=False), shown)
    assert [(one.tokens, one.texts) for one in recorded(ctx)] == [({own: 9}, {})]


def test_the_record_is_bounded_and_loses_what_is_purged(api, ctx, cli, monkeypatch):
    monkeypatch.setattr(recalls, "MAX_ROWS", 3)
    kept, purged = api.save("Prices are whole cents."), api.save("The cache holds 2 GB.")

    def record(memory_id, tokens, age=timedelta()):
        ctx.usage.record((), Recall(**SESSION, moment="prompt", tokens={memory_id: tokens}, at=now() - age))

    record(kept, 1, recalls.MAX_AGE + timedelta(hours=1))
    assert recorded(ctx) == []
    for tokens in range(1, 5):
        record(kept, tokens, timedelta(seconds=9 - tokens))
    record(purged, 5)
    assert [one.tokens for one in recorded(ctx)] == [{kept: 3}, {kept: 4}, {purged: 5}]
    record(purged, 6)
    cli("forget", purged, "--purge", "--yes")
    assert [one.tokens for one in recorded(ctx)] == [{kept: 3}, {kept: 4}]
