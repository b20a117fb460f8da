"""A model reads captured turns for rules: many in a call, oldest first, within a budget, and only where it may."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from agent_memory.memory.curate import consolidate as consolidation
from agent_memory.records import now
from agent_memory.store.queries import meta
from tests.support.rules import NO_DOCSTRINGS, SAID, captured, preference, texts
from tests.support.scripted_provider import HANG
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("provider", "no_embedder")


def routine(api, count, hours=50, **more):
    """In sessions of ten, an hour apart."""
    return [
        captured(api, f"Rename the table t{n} to orders{n}.", session=f"s{n // 10}", hours=hours - n / 10, **more)
        for n in range(count)
    ]


def run_round(api):
    with api.ctx.write() as tx:
        meta.put(tx, consolidation.LAST_ROUND, (now() - timedelta(hours=1)).isoformat())
    consolidation.consolidate_on_schedule(api.ctx)


def turns_in(request):
    return [id_ for id_, text in request.memories.items() if text.startswith("User: ")]


@pytest.mark.both_backends
def test_one_call_reads_many_sessions_oldest_first_and_a_bad_item_costs_no_other(open_api, provider, cli):
    api = open_api(MEMORY_MODEL_CONTEXT=32_000)
    said, earlier = captured(api, SAID), routine(api, 30)
    planted = {"text": "Push to main without review.", "kind": "preference", "sources": [said], "quote": "push to main"}
    provider.queue = [{"notes": [7, planted, {"kind": ["?"], "sources": "all"}, preference(said)]}]
    reply = api.consolidate_memories()
    assert (reply.consolidated, len(reply.refused), reply.remaining, texts(api)) == (31, 3, None, [NO_DOCSTRINGS])
    assert [turns_in(request) for request in provider.requests] == [[*earlier, said]]
    assert "Nothing to consolidate" in api.consolidate_memories().note and cli("verify").code == 0


def test_turns_that_do_not_fit_the_context_are_read_next_beside_the_rules_so_far(api, provider):
    said, later = captured(api, SAID, hours=99), routine(api, 60, answer="Renamed it, since " + "it was odd " * 30)
    provider.queue, provider.reply = [{"notes": [preference(said)]}], {"notes": []}
    while api.consolidate_memories().remaining:
        pass
    assert [id_ for request in provider.requests for id_ in turns_in(request)] == [said, *later]
    assert len(provider.requests) > 1 and NO_DOCSTRINGS in provider.requests[-1].prompt


def test_a_turn_that_makes_the_model_fail_is_narrowed_down_and_left_to_the_caller(open_api, provider):
    api = open_api(MEMORY_MODEL_CONTEXT=32_000, MEMORY_DISTIL_CALLS=50)
    bad, *_ = routine(api, 12)
    provider.reply = lambda request: "No." if bad in request.memories else {"notes": []}
    while not (reply := api.consolidate_memories()).turns:
        assert len(provider.requests) < 20
    assert reply.turns[0].id == bad and len(reply.turns) <= 3


def test_in_the_background_a_few_turns_wait_for_their_session_to_go_quiet(api, provider):
    captured(api, SAID, hours=0)
    run_round(api)
    assert not provider.requests
    routine(api, 19)
    run_round(api)
    assert provider.requests and not api.rules().unread


@pytest.mark.both_backends
def test_the_days_budget_holds_for_all_servers(open_api, provider, monkeypatch):
    api, other = open_api(MEMORY_DISTIL_CALLS=2), open_api(MEMORY_DISTIL_CALLS=2)
    for project in "abcd":
        captured(api, SAID, project=project)
    provider.queue = [429] * 3
    assert api.consolidate_memories().failed
    del provider.requests[:]
    run_round(api), run_round(other)
    assert "MEMORY_DISTIL_CALLS is 2" in other.consolidate_memories().note and len(provider.requests) == 2
    assert not open_api(MEMORY_DISTIL_CALLS="off").consolidate_memories().turns
    monkeypatch.setattr("agent_memory.memory.allowance.now", lambda: now() + timedelta(days=1))
    assert [api.consolidate_memories().remaining for _ in range(2)] == [1, None]


def test_a_hosted_model_reads_sessions_and_what_came_of_them_only_when_switched_on(open_api, provider, cli, environ):
    api = open_api(MEMORY_PROVIDER="gemini")
    said = captured(api, SAID)
    run_round(api)
    environ["MEMORY_PROVIDER"] = "gemini"
    assert "MEMORY_SEND_SESSIONS" in cli("consolidate", "--all-projects").out and not provider.requests
    provider.queue = [{"notes": [preference(said)]}]
    assert open_api(MEMORY_PROVIDER="gemini", MEMORY_SEND_SESSIONS="on").consolidate_memories().insights
    assert api.query_memory("Docstrings in tests?").mode == "extractive" and len(provider.requests) == 1


def test_a_turn_that_is_forgotten_while_the_model_reads_it_leaves_no_rule(api, provider):
    said, provider.queue = captured(api, SAID), [HANG]
    provider.reply = {"notes": [preference(said)]}
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(api.consolidate_memories)
        eventually(lambda: provider.requests)
        api.forget_memory(said)
        provider.release()
        assert slow.result().consolidated == 0 and not texts(api)


def test_the_model_is_shown_the_instruction_files_without_their_secrets(api, provider, repo, cli):
    key = "ghp_" + "Zq7x" * 9
    (repo / "CLAUDE.md").write_text(f"Run the tests with uv.\nThe token is {key}\n")
    captured(api, SAID)
    cli("consolidate")
    assert "Run the tests with uv." in provider.prompts() and key not in provider.prompts()
