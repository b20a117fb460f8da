"""Edges that are built without a model, and the walk along them."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest

from agent_memory.memory.curate import maintain
from agent_memory.records import now
from agent_memory.store.queries import graph
from tests.support.waiting import eventually


def relations(agent, **arguments):
    return {hit["id"]: hit["relation"].split()[0] for hit in agent.call("related_memories", **arguments)["results"]}


@pytest.mark.both_backends
def test_entity_edges_lead_further_with_depth(agent):
    texts = ("TileCache feeds MapView.", "MapView draws through GlyphAtlas.", "GlyphAtlas leaks.", "The kettle leaks.")
    first, second, third, _ = map(agent.save, texts)
    assert agent.related(id=first, edge="entity") == [second]
    far = agent.call("related_memories", id=first, edge="entity", depth=2)["results"][1]
    assert (far["id"], far["via"], far["depth"], far["edge"]) == (third, second, 2, "entity")
    assert agent.related(entity="mapview") == [second, first]
    agent.call("forget_memory", id=second)
    assert "No current memory" in agent.call("related_memories", id=first, edge="entity", depth=3)["reason"]


def test_an_entity_in_lower_case_is_found_by_its_word(agent):
    saved = agent.save("the cache is redis")
    agent.save("the goods were redistributed")
    assert agent.related(entity="Redis") == [saved]


@pytest.mark.both_backends
def test_temporal_edges_follow_when_things_happened_in_one_project(agent):
    days = {day: agent.save(f"Entry {day}.", occurred_at=f"2024-01-{day}", project="a") for day in (20, 10, 15, 28, 11)}
    agent.save("Elsewhere.", occurred_at="2024-01-16", project="b")
    assert relations(agent, id=days[20], edge="temporal") == {days[15]: "before", days[11]: "before", days[28]: "after"}


@pytest.mark.both_backends
def test_causal_edges_come_from_the_reasons_that_notes_give(agent):
    cause = agent.save("The TLS certificate of the gateway expired on Sunday.")
    agent.save("The gateway is written in Go.")
    effect = agent.save("Logins failed because the gateway's certificate expired.")
    sibling = agent.save("Webhooks stalled because the gateway's certificate expired.")
    remedy = agent.save("As a result, renewal is automatic now.")
    cited = agent.save(f"Refunds were issued due to [Memory {effect}].")
    assert relations(agent, id=effect, edge="causal") == {cause: "cause", cited: "effect"}
    assert relations(agent, id=sibling, edge="causal") == {cause: "cause", remedy: "effect"}
    agent.call("update_memory", id=effect, text="Logins work.")
    assert agent.related(id=cause, edge="causal") == [sibling]


def test_meaning_links_notes_without_shared_words_and_finds_a_cause_written_later(full_agent):
    effect = full_agent.save("Logins failed because the gateway's certificate expired.")
    cause = full_agent.save("The gateway's TLS certificate expired on Sunday.")
    alike = full_agent.save("Users could not sign in: authentication was rejected.")
    unrelated = full_agent.save("Lunch is catered.")
    found = full_agent.related(id=effect, edge="semantic")
    assert alike in found and unrelated not in found
    assert relations(full_agent, id=cause, edge="causal") == {effect: "effect"}
    assert relations(full_agent, id=effect, edge="causal") == {cause: "cause"}


def test_a_walk_is_bounded_and_says_so(agent):
    hub, *_ = (agent.save(f"TileCache detail {'x' * number}.") for number in range(1, 15))
    reply = agent.call("related_memories", id=hub, depth=3)
    assert len(reply["results"]) == 10 and reply["truncated"]
    assert "depth" in agent.error("related_memories", id=hub, depth=4)
    assert "either" in agent.error("related_memories")


@pytest.mark.both_backends
def test_memories_that_are_recalled_together_grow_closer_and_then_fade(agent):
    first, second = agent.save("the kettle leaks"), agent.save("descale the kettle with vinegar every month")

    def strength_after(searches):
        for _ in range(searches):
            agent.hits("kettle")
        maintain.maintain_on_schedule(agent.ctx)
        found = agent.call("related_memories", id=first, edge="semantic")["results"]
        return sum(hit["strength"] for hit in found if hit["id"] == second)

    assert 0 == strength_after(1) < strength_after(1) < strength_after(5)
    with agent.ctx.write() as tx:
        graph.put_edges(
            tx, [replace(edge, touched_at=now() - timedelta(days=90)) for edge in graph.edges_touching(tx, [first])]
        )
    assert strength_after(0) == 0


def test_a_read_answers_while_the_store_is_locked_and_its_use_is_recorded_later(no_embedder, client, db):
    client.save("the kettle leaks")
    client.save("descale the kettle with vinegar every month")
    with closing(sqlite3.connect(db, isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert len(client.ids("kettle")) == 2 and client.stats()["by_edge"] == {}
        other.execute("ROLLBACK")
    eventually(lambda: client.stats()["by_edge"] == {"semantic": 1})
