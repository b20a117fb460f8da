"""Archiving, restoring and erasing."""

import pytest

from agent_memory.memory.curate import forget
from agent_memory.memory.write import indexing
from agent_memory.records import Memory, now
from agent_memory.store.queries import insights, memories


def derive(agent, text, *sources):
    with agent.ctx.write() as tx:
        moments = dict.fromkeys(("occurred_at", "created_at", "updated_at"), now())
        insight = memories.insert(tx, Memory(id=memories.UNSAVED, text=text, role="insight", **moments))
        indexing.attach(tx, insight, indexing.passages_of(text))
        insights.add_sources(tx, insight.id, dict.fromkeys(sources))
        for source in sources:
            memories.change(tx, memories.require(tx, source), consolidated_at=now())
    return insight.id


@pytest.mark.both_backends
def test_a_forgotten_memory_is_hidden_at_every_time_until_it_is_restored(agent):
    saved = agent.save("Lunch is catered.", occurred_at="2024-01-01")
    steps = [agent.call("forget_memory", id=saved)["status"] for _ in range(2)]
    assert agent.ids("lunch") == agent.ids("lunch", as_of="2024-02-01") == []
    assert agent.hits("lunch", include_inactive=True)[0]["state"] == "forgotten"
    steps += [agent.call("forget_memory", id=saved, undo=True)["status"] for _ in range(2)]
    assert steps == ["archived", "unchanged", "restored", "unchanged"] and agent.ids("lunch") == [saved]


def test_a_document_is_forgotten_by_its_name_in_its_project(agent):
    for project in "ab":
        agent.call("load_document", name="menu.md", text="Soup on Mondays.", project=project)
    assert "Pass `project`: a, b" in agent.error("forget_memory", document="menu.md")
    assert agent.call("forget_memory", document="menu.md", project="a")["document"] == "menu.md"
    assert [hit["project"] for hit in agent.hits("soup")] == ["b"]
    agent.call("forget_memory", document="menu.md", project="a", undo=True)
    assert len(agent.hits("soup")) == 2 and "no document" in agent.error("forget_memory", document="wine.md")


@pytest.mark.parametrize(
    "change",
    [
        lambda agent, id_: agent.call("forget_memory", id=id_),
        lambda agent, id_: agent.call("update_memory", id=id_, text="The pool is gone."),
        lambda agent, id_: agent.save("The pool is gone.", supersedes=[id_]),
        lambda agent, id_: agent.save("The pool holds 50 connections."),
    ],
    ids=["forget", "update", "supersede", "correct"],
)
def test_an_insight_goes_with_the_truth_of_its_source(agent, change):
    source, other = agent.save("The pool holds 20 connections."), agent.save("Each worker opens two.")
    insight = derive(agent, "Ten workers fill the pool.", source, other)
    assert insight in agent.ids("ten workers") and agent.memory(insight)["sources"] == [source, other]
    change(agent, source)
    assert insight not in agent.ids("ten workers") and not agent.memory(other)["consolidated"]
    assert "Consolidate" in agent.error("forget_memory", id=insight, undo=True)


def test_a_purge_leaves_the_text_nowhere_in_the_files(agent, cli, stored_bytes):
    kept = agent.save("The importer runs at night.")
    saved = agent.save("Contractor Zanzibarov wrote the importer.", tags=["xylophonist"], source="quokkarepo")
    agent.call("update_memory", id=saved, text="Contractor Wobblethorpe wrote the importer.")
    copy = agent.save("Contractor Wobblethorpe wrote the importer")
    agent.call("maintain_memory", action="merge_duplicates", apply=True)
    insight = derive(agent, "Wobblethorpe's code runs at night.", copy, kept)
    traces = (b"zanzibar", b"wobblethorp", b"xylophon", b"quokka")
    assert all(trace in stored_bytes() for trace in traces)

    assert cli("forget", copy, "--purge", "--yes", "--json").json()["purged"] == [saved, copy, insight]
    assert not [trace for trace in traces if trace in stored_bytes()]
    assert agent.ids(include_inactive=True) == [kept] and agent.save("Later.") > insight
    cli("verify")


@pytest.mark.both_backends
def test_a_purged_correction_or_document_leaves_a_sound_store(agent, cli):
    old, new = agent.save("The pool holds 20 connections."), agent.save("The pool holds 50 connections.")
    agent.call("load_document", name="menu.md", text="Soup on Mondays.")
    cli("forget", new, "--purge", stdin="y\n")
    cli("forget", "--document", "menu.md", "--purge", "--yes")
    assert agent.ids(include_inactive=True) == [old] and agent.marks() == {}
    cli("verify")


def test_a_purge_needs_a_yes_and_known_ids(agent, cli):
    saved = agent.save("Lunch is catered.")
    refusals = [
        ((saved, "--purge"), ""),
        ((saved, "--purge"), "n\n"),
        ((saved, 99, "--purge", "-y"), ""),
        ((saved, 99), ""),
    ]
    for words, answer in refusals:
        assert cli("forget", *words, stdin=answer, check=False).code == 1
    assert agent.ids() == [saved]


def test_a_purge_that_was_cut_short_is_finished_by_the_next(agent, cli, stored_bytes):
    saved = agent.save("Contractor Zanzibarov wrote the importer.")
    with agent.ctx.write() as tx:
        forget.erase(tx, [saved])
    assert b"zanzibar" in stored_bytes()
    assert "no memory" in cli("forget", saved, "--purge", "--yes", check=False).err
    assert b"zanzibar" not in stored_bytes()


@pytest.mark.both_backends
def test_a_token_can_touch_no_memory_outside_its_projects(agent):
    hidden = agent.save("PaymentRouter has 2 replicas.", project="a")
    guest = agent.limited_to("b")
    own = guest.save("PaymentRouter has 3 replicas.")
    calls = [
        ("update_memory", {"id": hidden, "pinned": True}),
        ("forget_memory", {"id": hidden}),
        ("related_memories", {"id": hidden}),
        ("maintain_memory", {"action": "promote", "ids": [hidden]}),
        ("ingest_memory", {"text": "Gone.", "supersedes": [hidden]}),
    ]
    assert {guest.error(tool, **arguments) for tool, arguments in calls} == {
        f"There is no memory {hidden}. Find its id with a search."
    }
    assert guest.related(entity="PaymentRouter", project="a") == []
    agent.call("ingest_memory", text="PaymentRouter is gone.", source="a@main", supersedes=[own])
    assert [link["id"] for link in guest.memory(own, history=True)["versions"]] == [own]


def test_purging_a_merged_note_names_the_one_that_keeps_its_words(agent, cli):
    first, second = agent.save("The samovar leaks."), agent.save("the samovar leaks")
    agent.call("maintain_memory", action="merge_duplicates", apply=True)
    assert f"merged into Memory {second}" in cli("forget", first, "--purge", "--yes").out
