"""Exact repeats, and our own replies coming back."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.errors import NotFoundError
from agent_memory.memory.write import save
from agent_memory.schemas.write import IngestRequest


@pytest.mark.both_backends
def test_repeats_that_arrive_at_once_are_one_memory(agent):
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda n: agent.ingest("Sign every tag.", project="a", tags=[f"t{n}"]), range(6)))
    assert sorted(reply["status"] for reply in replies) == ["duplicate"] * 5 + ["stored"]
    memory = agent.memory(replies[0]["id"])
    assert (len(memory["tags"]), memory["confirmations"]) == (6, 5)
    assert agent.ids(tags=["t0", "t5"]) == [memory["id"]]
    assert agent.ingest("Sign every tag.", project="b")["status"] == "stored"


def test_a_repeat_adds_what_it_states_and_removes_nothing(agent):
    saved = agent.save("Sign every tag.", kind="decision", pinned=True, importance="high")
    assert "verbatim" in agent.ingest("Sign every tag.")["note"]
    assert [agent.memory(saved)[name] for name in ("kind", "pinned", "importance")] == ["decision", True, 0.8]
    agent.save("Sign every tag.", importance="low")
    assert agent.memory(saved)["importance"] == 0.25


@pytest.mark.both_backends
def test_a_superseded_fact_comes_back_with_a_gap_in_its_history(agent):
    first = agent.save("Lunch is catered.", occurred_at="2024-01-01")
    second = agent.save("Bring your own food.", occurred_at="2024-06-01", supersedes=[first])
    reply = agent.ingest("Lunch is catered.", occurred_at="2025-01-01")

    assert (reply["id"], reply["status"]) == (first, "duplicate") and "current again" in reply["note"]
    assert agent.marks() == {second: first}
    assert (agent.ids(as_of="2024-03-01"), agent.ids(as_of="2024-09-01")) == ([first], [second])
    assert [link["id"] for link in agent.memory(first, history=True)["versions"]] == [first, second, first]


def test_a_repeat_from_before_the_change_does_not_undo_it(agent):
    first = agent.save("Lunch is catered.", occurred_at="2024-01-01")
    second = agent.save("Bring your own food.", occurred_at="2024-06-01", supersedes=[first])
    assert "still superseded" in agent.ingest("Lunch is catered.", occurred_at="2024-02-01")["note"]
    assert agent.ids() == [second]


def test_a_forgotten_fact_comes_back(agent):
    saved = agent.save("Lunch is catered.")
    agent.call("forget_memory", id=saved)
    assert agent.save("Lunch is catered.") == saved and agent.ids("lunch") == [saved]


def test_a_batch_refuses_only_its_bad_drafts_and_revives_nothing_unconfirmed(agent):
    forgotten = agent.save("Lunch is catered.")
    agent.call("forget_memory", id=forgotten)
    lines = [{"text": "Lunch is catered."}, {"text": "Tea is free."}, {"text": "Tea is free."}]
    lines += [{"text": "Lost.", "supersedes": [999]}, {"text": "Tea costs money.", "supersedes": [forgotten + 1]}]
    drafts = save.prepare(agent.ctx, [IngestRequest.parse(line) for line in lines], "imported")
    with agent.ctx.write() as tx:
        old, new, repeat, refused, successor = save.commit_many(tx, drafts, confirm=False)
    assert [old.duplicate, new.duplicate, repeat.duplicate] == [True, False, True]
    assert isinstance(refused, NotFoundError) and agent.ids() == [successor.memory.id]


def _as_hook_output(reply):
    return json.dumps({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": reply.readable()}})


@pytest.mark.parametrize(
    "echo",
    [
        lambda reply: reply.readable(),
        _as_hook_output,
        lambda reply: json.dumps(reply.structured()),
        lambda reply: (
            f"<system-reminder>\nSessionStart hook additional context:\n{reply.readable()}\n</system-reminder>"
        ),
        lambda reply: reply.readable().partition("</")[0],
        lambda reply: reply.results[0].line(),
    ],
    ids=["fenced", "hook", "structured", "wrapped", "cut-off", "unfenced"],
)
def test_recalled_text_is_neither_stored_nor_counted_again(agent, echo):
    saved = agent.save("The tile server needs a warm cache.")
    text = echo(agent.reply("search_memories", query="tile server"))
    for _ in range(3):
        reply = agent.ingest(text)
        assert (reply["id"], reply["status"]) == (saved, "duplicate") and "recalled" in reply["note"]
    assert agent.ids() == [saved] and "confirmations" not in agent.memory(saved)


def test_words_of_ones_own_beside_recalled_text_are_kept(agent):
    agent.save("The tile server needs a warm cache.")
    recalled = agent.reply("search_memories", query="tile server").readable()
    reply = agent.ingest(f"{recalled}\nWarming it takes a quarter of an hour.")
    assert agent.memory(reply["id"])["text"] == "Warming it takes a quarter of an hour." and "left out" in reply["note"]
    assert "recalled" in agent.error("update_memory", id=reply["id"], text=recalled)


@pytest.mark.parametrize(
    "text", ["Replies are wrapped in <recalled-memory> and </recalled-memory>.", "[Memory 1] is why deploys are slow."]
)
def test_to_speak_of_the_fence_or_cite_a_memory_is_no_echo(agent, text):
    agent.save("The tile server needs a warm cache.")
    assert agent.memory(agent.save(text))["text"] == text


def test_recalled_text_reveals_nothing_outside_the_token(agent):
    agent.save("The tile server needs a warm cache.", project="a")
    recalled = agent.reply("search_memories", query="tile").readable()
    assert "recalled" in agent.limited_to("b").error("ingest_memory", text=recalled)
