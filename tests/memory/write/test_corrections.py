"""Near-duplicates, and the marks on those that were corrected."""

import pytest

from agent_memory.memory.write import save
from agent_memory.schemas.write import IngestRequest


def disk(size):
    return f"The archive volume has {size} GB of space."


def test_the_correction_is_found_and_answered_first(full_agent):
    old = full_agent.save("We indent with tabs")
    new = full_agent.ingest("We now indent with spaces")
    assert new["similar"] == [old] and full_agent.ids("do we indent with tabs?") == [new["id"], old]
    assert full_agent.call("query_memory", question="How do we indent?")["citations"][0] == new["id"]


def test_notes_on_other_things_or_in_other_projects_are_not_marked(agent):
    agent.save("Staging uses port 8081")
    agent.save("Production uses port 8082")
    agent.save("Staging uses port 8083", project="other")
    assert len(agent.ids()) == 3 and agent.marks() == {}


def test_greetings_in_a_conversation_correct_nothing(agent):
    for turn in ("Ana: Hey Bo! Good to see you.", "Ana: Thanks, Bo! That helps.", "Bo: Wow, Ana!", "Bo: Sure, Cy."):
        agent.save(turn, session="chat")
    assert agent.marks() == {}


@pytest.mark.both_backends
def test_marks_follow_the_latest_note_that_is_still_there(agent):
    first, second, third = (agent.save(disk(size)) for size in (10, 20, 30))
    assert agent.marks() == {first: third, second: third}
    agent.call("forget_memory", id=third)
    assert agent.marks() == {first: second}
    agent.call("forget_memory", id=third, undo=True)
    assert agent.marks() == {first: third, second: third}
    agent.call("update_memory", id=third, text="The kettle is broken.")
    assert agent.marks() == {first: second}
    agent.save(disk(10))
    assert agent.marks() == {second: first}


def test_saying_the_old_value_in_other_words_clears_its_mark(agent):
    first, second = agent.save(disk(10)), agent.save(disk(20))
    third = agent.save("The archive volume has 10GB of space again")
    assert agent.marks() == {second: third} and first in agent.ids()


def test_a_backdated_note_is_the_outdated_one(agent):
    present = agent.save(disk(20))
    past = agent.save(disk(10), occurred_at="2020-01-01")
    assert agent.marks() == {past: present}
    assert "outdated_by" not in agent.hits("archive volume", as_of="2021-01-01")[0]


def test_an_undated_import_does_not_outdate_what_was_said_here(agent, cli, tmp_path):
    agent.save(disk(20))
    (tmp_path / "old.jsonl").write_text(f'{{"text": "{disk(10)}"}}')
    cli("import", tmp_path / "old.jsonl")
    assert len(agent.ids()) == 2 and agent.marks() == {}


def test_a_correction_finds_its_note_among_many_of_the_same_form(agent):
    old = agent.save("The ledger service listens on port 7000.")
    lines = [IngestRequest.of(text=f"The svc{n} service listens on port {n}.") for n in range(60)]
    with agent.ctx.write() as tx:
        save.commit_many(tx, save.prepare(agent.ctx, lines))
    new = agent.save("The ledger service listens on port 7001.")
    assert agent.memory(old)["outdated_by"] == new and agent.marks() == {}


def test_one_changed_figure_deep_in_a_long_note_is_found(agent):
    steps = " ".join(f"The s{number} stage writes its own log." for number in range(14))
    old, new = (agent.save(f"{steps} {disk(size)}") for size in (10, 20))
    assert agent.marks() == {old: new}
