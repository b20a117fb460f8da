"""Doubt, filters and budgets: a reply says what really happened."""

import json

import pytest

from agent_memory.text.budget import count_tokens

NOTES = [
    "Sessions expire after twelve hours without a request.",
    "Invoices are rendered to PDF by a headless browser.",
    "EAI_AGAIN in the builder means that its DNS resolver is overloaded.",
]


def test_doubt_has_three_levels(api):
    assert api.search_memories("anything").reason == "There are no memories yet."
    sessions, _, resolver = api.save_batch(NOTES)
    sure = api.search_memories("how long do sessions last before they expire?")
    assert ([hit.id for hit in sure.results], sure.weak, sure.reason) == ([sessions], None, None)
    assert api.search_memories("how do customers pay?").weak
    nothing = api.search_memories("How do I prune an apple tree?")
    assert (nothing.results, "is about this" in nothing.reason) == ((), True)
    rare = api.search_memories("my grandmother's soup recipe mentions carrots, celery, barley and EAI_AGAIN")
    assert (rare.results[0].id, rare.weak) == (resolver, None)


@pytest.mark.both_backends
def test_filters_apply_before_the_limit_and_what_they_remove_is_counted(api):
    wanted = api.save("Once, a slow disk.", tags=["old"], kind="finding", source="ops@main", occurred_at="2020-01-01")
    api.save_batch(f"Slow disk on host h{number}." for number in range(130))
    for narrow in ({"tags": ["old"]}, {"kind": "finding"}, {"source": "ops"}, {"until": "2021-01-01"}):
        for mode in ("keyword", "semantic"):
            reply = api.search_memories("slow disk", mode=mode, **narrow)
            assert ([hit.id for hit in reply.results], reply.filtered > 20) == ([wanted], True), (narrow, mode)
    nothing = api.search_memories("slow disk", min_trust="user")
    assert (nothing.results, "min_trust" in nothing.reason) == ((), True)
    assert api.search_memories("", min_trust="user").filtered == 131
    assert len(api.ids("slow disk", limit=50)) == 50
    assert api.search_memories("slow disk").filtered is None


def test_counts_and_reasons_stay_inside_a_tokens_reach(api):
    api.save("The audit starts on Monday.", project="finance")
    api.save("Lunch is at noon.", project="shop")
    assert "finance" in api.search_memories("audit", project="finnance").reason
    limited = api.limited_to("shop")
    assert limited.search_memories("audit starts", kind="todo").filtered is None
    assert "finance" not in limited.search_memories("audit", project="finnance").reason


@pytest.mark.both_backends
def test_as_of_shows_the_text_of_that_time_and_an_empty_query_lists_the_newest(api):
    changed = api.save("The linter is flake8.", occurred_at="2024-01-01")
    middle = api.save("Tabs are banned.", occurred_at="2024-06-01")
    api.update_memory(id=changed, text="The linter is ruff.", occurred_at="2025-01-01")
    assert api.best("linter", as_of="2024-02-01").text == "The linter is flake8."
    assert api.best("linter").text == "The linter is ruff."
    assert api.ids("") == [changed, middle]
    assert [hit.text for hit in api.search_memories("", as_of="2024-02-01").results] == ["The linter is flake8."]


def test_a_day_means_the_same_in_a_filter_and_in_a_question(api):
    late = api.save("The backfill finished.", occurred_at="2024-03-02T08:30:00+09:00")
    assert api.ids("backfill", since="2024-03-01", until="2024-03-01") == [late]
    assert api.best("backfill on 1 March 2024", explain=True).signals["date"] == pytest.approx(
        api.best("backfill in March 2024", explain=True).signals["date"]
    )


def test_a_budget_is_kept_and_the_cut_is_told(api):
    api.save_batch(f"Lag on topic t{number}: " + "the consumer fell behind and " * 10 for number in range(8))
    whole = api.search_memories("consumer lag", limit=8)
    assert (len(whole.results), whole.truncated) == (8, None)
    for budget in (80, 300):
        reply = api.search_memories("consumer lag", limit=8, max_tokens=budget)
        assert (reply.truncated, "max_tokens" in reply.hint) == (True, True)
        assert reply.results[0].id == whole.results[0].id
        hits = json.dumps(reply.structured()["results"], separators=(",", ":"))
        assert count_tokens(hits) <= budget + 2
    assert api.best("consumer lag", max_tokens=80).partial
