"""The record of what was recalled."""

from datetime import timedelta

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


def recorded(ctx):
    usage.flush(ctx)
    with ctx.read() as tx:
        return recalls.in_session(tx, *SESSION.values())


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
        assert recalls.most_used(tx, LAST_WEEK, 5) == {note: 3, rule: 2}
        assert sum(day.recalled for day in recalls.by_day(tx, LAST_WEEK)) == 7
        assert listing.sessions(tx, "shop", None, 5, 0) == [tuple(SESSION.values())]
        assert listing.files_by_memory(tx, listing.last_with_files(tx)) == {note: ("db/env.py",)}


def test_a_token_records_nothing_of_another_projects_memories(api, ctx):
    own, other = (api.save(f"A note of the {project}.", project=project) for project in ("shop", "vault"))
    shown = SESSION | {"moment": "prompt", "entries": {own: 9, other: 9}, "titles": {other: 9}}
    operations.run(operations.RECORD_SHOWN, api.limited_to("shop").ctx, shown)
    assert [one.tokens for one in recorded(ctx)] == [{own: 9}]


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
