"""The record of what was recalled."""

from datetime import timedelta

import pytest

from agent_memory.memory.recall import usage
from agent_memory.memory.recall.brief import brief, recall, recall_file
from agent_memory.records import now
from agent_memory.schemas.recall import BriefRequest, FileRequest, RecallRequest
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


def test_each_reply_is_recorded_with_its_moment_and_cost_but_only_when_the_log_is_flushed(api, ctx):
    rule = api.save("Prices are whole cents.", project="shop", pinned=True)
    note = api.save("Migrations run with make db-upgrade, see db/env.py.", project="shop")
    brief(ctx, BriefRequest.of(project="shop"))
    replies = [
        brief(ctx, BriefRequest.of(**SESSION)),
        recall(ctx, RecallRequest.of(**SESSION, prompt="How do I run the migrations?")),
        recall_file(ctx, FileRequest.of(**SESSION, path="db/env.py")),
        brief(ctx, BriefRequest.of(**SESSION, recap="own", shown=[str(note)])),
    ]
    assert api.ids("db-upgrade", limit=1) == [note]
    with ctx.read() as tx:
        assert recalls.by_day(tx, LAST_WEEK) == []
    found = recorded(ctx)
    moments = [("start", rule), ("title", note), ("prompt", note), ("file", note), ("compaction", rule)]
    assert [(one.moment, *one.tokens) for one in found] == moments
    told = sum(count_tokens(reply.text) for reply in replies)
    assert sum(sum(one.tokens.values()) for one in found) == pytest.approx(told, abs=1)
    with ctx.read() as tx:
        assert recalls.most_used(tx, LAST_WEEK, 5) == {note: 3, rule: 2}
        assert sum(day.recalled for day in recalls.by_day(tx, LAST_WEEK)) == 6
        assert listing.sessions(tx, "shop", None, 5, 0) == [tuple(SESSION.values())]
        assert listing.files_by_memory(tx, listing.last_with_files(tx)) == {note: ("db/env.py",)}


def test_a_hook_that_asks_again_about_a_stale_note_is_counted_once(api, ctx):
    other, note = (api.save(f"See {name}.", project="shop") for name in ("a/one.py", "b/two.py"))
    recall_file(ctx, FileRequest.of(**SESSION, path="a/one.py", stale={}))
    recall_file(ctx, FileRequest.of(**SESSION, path="b/two.py", stale={}))
    usage.flush(ctx)
    seen = recall_file(ctx, FileRequest.of(**SESSION, path="b/two.py", stale={note: "b/two.py is gone"}))
    first, last = recorded(ctx)
    assert (*first.tokens, last.tokens) == (other, {note: count_tokens(seen.text)})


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
