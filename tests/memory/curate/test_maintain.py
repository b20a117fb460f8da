"""Merging and retention."""

import pytest

from agent_memory.memory.curate import maintain
from tests.support.damage import tamper
from tests.support.transfer import bring_in
from tests.support.waiting import eventually

LONG_AGO = "2020-01-01"


def changes(agent, action, **arguments):
    reply = agent.call("maintain_memory", action=action, **arguments)
    return {change["id"]: change.get("into", change["change"]) for change in reply["changes"]}


@pytest.mark.both_backends
def test_a_merge_is_previewed_applied_and_can_be_undone(agent):
    first = agent.save("Releases are signed with cosign.", tags=["release"], pinned=True, importance="high")
    second = agent.save("releases are signed with cosign", tags=["security"])
    assert changes(agent, "merge_duplicates") == {first: second} and len(agent.ids()) == 2
    assert changes(agent, "merge_duplicates", apply=True) == {first: second} and agent.ids() == [second]
    kept = agent.memory(second)
    assert (kept["tags"], kept["pinned"], kept["importance"]) == (["security", "release"], True, 0.8)
    assert agent.save("Releases are signed with cosign.") == second
    agent.call("forget_memory", id=first, undo=True)
    assert set(agent.ids()) == {first, second}


def test_named_notes_are_merged_on_the_callers_word_unless_they_clash(agent):
    texts = ("Deploys wait for a green build.", "A green build must come before deploys go out.", "The kettle leaks.")
    first, second, unrelated = map(agent.save, texts)
    small, large = agent.save("The VM has 62Gi."), agent.save("The VM has 125Gi.")
    assert changes(agent, "merge_duplicates") == {}
    assert changes(agent, "merge_duplicates", ids=[first, second, unrelated, small, large]) == {first: second}


@pytest.mark.parametrize("action", ["merge_duplicates", "retention"])
def test_maintenance_in_one_project_leaves_the_others_and_the_global_memories(agent, action):
    texts = ("Sign every tag.", "Sign every tag")
    ids = {
        name: [agent.save(text, project=name, occurred_at=LONG_AGO) for text in texts] for name in ("a", "b", "global")
    }
    done = changes(agent, action, project="a", apply=True)
    assert done and set(done) <= set(ids["a"]) and set(agent.ids()) >= {*ids["b"], *ids["global"]}
    assert "another project" in agent.error("maintain_memory", action=action, project="a", ids=ids["b"], apply=True)
    assert set(changes(agent.limited_to("b"), action)) <= set(ids["b"])


@pytest.mark.both_backends
def test_retention_archives_only_what_is_old_unimportant_and_unused(agent, cli):
    idle = agent.save("The kettle leaks.", occurred_at=LONG_AGO)
    agent.save("The toaster sparks.")
    agent.save("The fridge hums.", occurred_at=LONG_AGO, pinned=True)
    agent.save("The oven smokes.", occurred_at=LONG_AGO, importance="high")
    cli("trust", agent.save("The tap drips.", occurred_at=LONG_AGO))
    agent.save("The blender rattles.", occurred_at=LONG_AGO)
    agent.hits("blender")
    agent.save("The freezer ices up.", occurred_at=LONG_AGO)
    cli("search", "freezer")

    assert changes(agent, "retention") == {idle: "archive"} and agent.memory(idle).get("state") is None
    agent.ctx.usage.drain()
    assert changes(agent, "retention", apply=True) == {idle: "archive"} and agent.ids("kettle") == []
    agent.call("forget_memory", id=idle, undo=True)
    assert changes(agent, "retention") == {} and agent.ids("kettle") == [idle]


def test_retention_erases_only_what_it_archived_half_a_year_ago(agent, stored_bytes):
    due, recent, forgotten = (
        agent.save(f"The {thing} leaks.", occurred_at=LONG_AGO) for thing in ("samovar", "tap", "jug")
    )
    agent.call("forget_memory", id=forgotten)
    changes(agent, "retention", apply=True)
    for memory_id, days in ((due, 181), (recent, 179), (forgotten, 999)):
        agent.backdate(memory_id, ended_at=days)
    assert changes(agent, "retention", apply=True) == {due: "purge"}
    assert set(agent.ids(include_inactive=True)) == {recent, forgotten} and b"samovar" not in stored_bytes()


def test_a_correction_does_not_expire_before_what_it_corrects(agent):
    agent.save("The VM has 62Gi.", occurred_at="2020-01-01", pinned=True)
    agent.save("The VM has 125Gi.", occurred_at="2020-02-01")
    assert changes(agent, "retention") == {}


def test_retention_runs_by_itself_only_where_it_is_scheduled(agent, serve, connect):
    idle = agent.save("The kettle leaks.", occurred_at=LONG_AGO)
    maintain.maintain_on_schedule(agent.ctx)
    assert agent.call("memory_stats")["total_memories"] == 1
    client = connect(serve(MEMORY_RETENTION_HOURS=24).url)
    eventually(lambda: client.stats()["total_memories"] == 0)
    assert client.memory(idle)["state"] == "expired"


@pytest.mark.both_backends
def test_being_shown_in_a_brief_counts_as_use(agent):
    agent.save("Never restate the code in a comment.", project="shop", kind="preference", occurred_at=LONG_AGO)
    idle = agent.save("The kettle leaks.", project="plant", occurred_at=LONG_AGO)
    assert "restate" in agent.api.brief(project="shop").text
    assert changes(agent, "retention", apply=True) == {idle: "archive"}


@pytest.mark.both_backends
def test_what_was_just_imported_or_learnt_is_kept_until_it_has_gone_unused(agent, write, db):
    times = dict.fromkeys(("occurred_at", "created_at", "updated_at", "ended_at"), LONG_AGO)
    exported = {"type": "note", "trust": "agent"} | times
    lines = [
        {"type": "agent-memory-export", "version": 1},
        exported | {"id": 1, "text": "The tap drips.", "ended_at": None},
        exported | {"id": 2, "text": "The jug leaks.", "state": "expired"},
        {"type": "agent-memory-end", "memories": 2},
    ]
    bring_in(agent.api, write("export.jsonl", lines))
    bring_in(agent.api, write("notes.csv", f"text,date\nThe kettle leaks.,{LONG_AGO}\n"))
    agent.save("Fixed the toaster.", kind="episode", occurred_at=LONG_AGO)
    assert changes(agent, "retention") == {}
    tamper(db, "UPDATE memories SET seen_at = 0")
    assert changes(agent, "retention") == {1: "archive", 2: "purge", 3: "archive", 4: "archive"}
