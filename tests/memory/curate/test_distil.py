"""Finished sessions become a few notes that cite their episodes, within a budget, and only on this machine."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from agent_memory.memory.curate import consolidate as consolidation
from agent_memory.memory.curate.forget import purge
from agent_memory.memory.write import lifecycle
from agent_memory.records import now
from agent_memory.store.queries import memories, meta
from tests.support.scripted_provider import HANG
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("provider", "no_embedder")
CAUSE = "Uploads failed because Nginx capped the body size, so client_max_body_size is now 50m."
CHOICE = "We chose Valkey for the job queue because its licence allows hosting."


def turn(api, answer, session="s1", hours=2, **more):
    text = f"Asked: what now?\nAnswer: {answer}"
    when = now() - timedelta(hours=hours)
    return api.save(text, kind="episode", session=session, occurred_at=when, source="shop@main", **more)


def served(api):
    return {hit.text: hit.sources for hit in api.hits("", limit=50) if hit.derived}


def run_round(api):
    with api.ctx.write() as tx:
        meta.put(tx, consolidation.LAST_ROUND, (now() - timedelta(hours=1)).isoformat())
    consolidation.consolidate_on_schedule(api.ctx)


@pytest.mark.both_backends
def test_a_finished_session_gives_notes_that_cite_the_episodes_they_come_from(api, provider, cli):
    cause, choice, _ = turn(api, CAUSE), turn(api, CHOICE), turn(api, "Renamed a variable.")
    turn(api, "An early turn of a session that goes on.", "open"), turn(api, "Its last turn.", "open", hours=0)
    notes = [{"text": CAUSE, "kind": "finding", "episodes": [choice]}, {"text": CHOICE, "kind": "decision"}, 7]
    provider.queue = [{"notes": [*notes, {"text": CHOICE.replace("Valkey", "Kafka"), "episodes": [choice]}]}]
    reply = api.consolidate_memories()
    assert (reply.consolidated, reply.remaining, served(api)) == (3, None, {CAUSE: (cause,), CHOICE: (choice,)})
    assert [(api.get(id_).kind, api.get(id_).project) for id_ in reply.insights] == [
        ("finding", "shop"),
        ("decision", "shop"),
    ]
    assert "Nothing to consolidate" in api.consolidate_memories().note and len(provider.requests) == 1
    assert "goes on" not in provider.prompts() and cli("verify").code == 0


def test_a_routine_session_gives_nothing_and_one_that_keeps_failing_is_left(api, provider):
    turn(api, CAUSE, "old", hours=9), turn(api, CHOICE)
    provider.queue = [{"notes": [{"text": "We chose Kafka for the job queue."}]}, "No.", {"notes": []}]
    replies = [api.consolidate_memories() for _ in range(4)]
    assert [(reply.consolidated, reply.failed) for reply in replies] == [(0, True), (0, True), (1, None), (0, None)]
    assert not served(api) and len(provider.requests) == 3


@pytest.mark.both_backends
def test_the_days_budget_holds_for_all_servers_and_goes_to_the_newest_sessions(open_api, provider, monkeypatch):
    api, other = open_api(MEMORY_DISTIL_CALLS=2), open_api(MEMORY_DISTIL_CALLS=2)
    ids = {age: turn(api, f"{CHOICE[:-1]} in region {age}.", f"s{age}", hours=age) for age in (50, 3, 900, 7, 20)}
    provider.queue = [429] * 3
    assert api.consolidate_memories().failed
    del provider.requests[:]
    run_round(api), run_round(other)
    assert "MEMORY_DISTIL_CALLS is 2" in other.consolidate_memories().note
    assert [list(request.memories) for request in provider.requests] == [[ids[3]], [ids[7]]]
    monkeypatch.setattr("agent_memory.memory.curate.distil.now", lambda: now() + timedelta(days=1))
    assert [api.consolidate_memories().remaining for _ in range(2)] == [2, None]
    assert open_api(MEMORY_DISTIL_CALLS="off").consolidate_memories().consolidated == 0


def test_a_hosted_model_reads_sessions_and_what_came_of_them_only_when_switched_on(open_api, provider):
    api = open_api(MEMORY_PROVIDER="gemini")
    turn(api, CHOICE)
    run_round(api)
    reply = api.consolidate_memories()
    assert "MEMORY_SEND_SESSIONS" in reply.note and not reply.failed and not provider.requests
    assert open_api(MEMORY_PROVIDER="gemini", MEMORY_SEND_SESSIONS="on").consolidate_memories().insights
    assert api.query_memory("Why Valkey?").mode == "extractive" and len(provider.requests) == 1


@pytest.mark.both_backends
@pytest.mark.parametrize("end", ["forget", "purge", "expire"])
def test_a_note_goes_with_its_episode_unless_that_merely_aged(api, provider, end):
    cause, choice = turn(api, CAUSE), turn(api, CHOICE)
    provider.queue = [{"notes": [{"text": CAUSE}, {"text": CHOICE}]}]
    lesson, _ = api.consolidate_memories().insights
    if end == "expire":
        with api.ctx.write() as tx:
            expired = lifecycle.archive(tx, memories.require(tx, cause), "expired")
            memories.change(tx, expired, ended_at=now() - timedelta(days=200))
        assert api.maintain_memory("retention", apply=True).count == 0 and CAUSE in served(api)
    if end == "purge":
        assert purge(api.ctx, [cause]).purged == (cause, lesson)
    else:
        api.forget_memory(cause)
    assert served(api) == {CHOICE: (choice,)} and api.consolidate_memories().consolidated == 0


def test_an_episode_that_is_forgotten_while_the_model_reads_it_leaves_no_note(api, provider):
    episode, provider.queue = turn(api, CHOICE), [HANG]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(api.consolidate_memories)
        eventually(lambda: provider.requests)
        api.forget_memory(episode)
        provider.release()
        assert slow.result().consolidated == 0 and not served(api)


def test_a_session_that_is_read_again_repeats_no_note_and_a_token_reaches_only_its_own(api, provider):
    turn(api, CAUSE, project="vault")
    first, second = turn(api, CHOICE, "s2", hours=5), turn(api, "Tidied up.", "s2", hours=4)
    both = "We chose Valkey for the job queue and then tidied up."
    provider.queue = [{"notes": [{"text": CHOICE}, {"text": both}]}, {"notes": [{"text": CHOICE}]}]
    guest = api.limited_to("shop")
    guest.consolidate_memories()
    assert served(api) == {CHOICE: (first,), both: (first, second)}
    api.forget_memory(second)
    assert guest.consolidate_memories().insights is None and served(api) == {CHOICE: (first,)}
    assert len(provider.requests) == 2 and "Nginx" not in provider.prompts()
