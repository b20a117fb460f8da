"""Random sequences of writes, supersedes, updates, forgets and restores, against a simple model."""

from dataclasses import dataclass
from itertools import count

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from agent_memory.records import now

SUBJECTS = ("ledger", "gateway")
facts = st.tuples(st.sampled_from(SUBJECTS), st.integers(1, 3))
picks = st.integers(0, 50)


def wording(fact):
    return "The {} has {} replicas.".format(*fact)


@dataclass
class Note:
    facts: list
    # When its present text was last said to hold.
    turn: int
    state: str = "current"
    before_forgetting: str = "current"
    # A restore rewrites the past, as if the note had never been hidden.
    restored: bool = False


class Store(RuleBasedStateMachine):
    def __init__(self, agent, project):
        super().__init__()
        self.agent, self.project = agent.limited_to(project), project
        self.notes, self.turns, self.past = {}, count(), []

    def current(self):
        return {id_: note for id_, note in self.notes.items() if note.state == "current"}

    def pick(self, number):
        return list(self.notes)[number % len(self.notes)]

    @rule(fact=facts, replace=st.none() | picks)
    def write(self, fact, replace):
        old = [] if replace is None or not self.notes else [self.pick(replace)]
        holders = [id_ for id_, note in self.notes.items() if note.facts[-1] == fact]
        known = max(holders, key=lambda id_: (self.notes[id_].state == "current", id_), default=None)
        was_outdated = known in self.agent.marks()
        reply = self.agent.ingest(wording(fact), supersedes=old)

        assert reply["status"] == ("duplicate" if known else "stored")
        assert reply["id"] == known if known else reply["id"] > max(self.notes, default=0)
        note = self.notes.setdefault(reply["id"], Note([fact], next(self.turns)))
        if note.state != "current" or was_outdated:
            note.restored |= note.state == "forgotten"
            note.state, note.turn = "current", next(self.turns)
        for id_ in set(old) & self.current().keys() - {reply["id"]}:
            self.notes[id_].state = "superseded"

    @precondition(lambda self: self.notes)
    @rule(number=picks, fact=facts)
    def update(self, number, fact):
        note = self.notes[id_ := self.pick(number)]
        if fact == note.facts[-1]:
            assert "Nothing changed" in self.agent.call("update_memory", id=id_, text=wording(fact))["note"]
        elif note.state != "current":
            assert note.state in self.agent.error("update_memory", id=id_, text=wording(fact))
        else:
            self.agent.call("update_memory", id=id_, text=wording(fact))
            note.facts.append(fact)
            note.turn = next(self.turns)

    @precondition(lambda self: self.notes)
    @rule(number=picks)
    def forget(self, number):
        note = self.notes[id_ := self.pick(number)]
        if note.state != "forgotten":
            note.state, note.before_forgetting = "forgotten", note.state
        assert self.agent.call("forget_memory", id=id_)["state"] == "forgotten"

    @precondition(lambda self: self.notes)
    @rule(number=picks)
    def restore(self, number):
        note = self.notes[id_ := self.pick(number)]
        note.restored |= note.state != "current"
        note.state = note.before_forgetting if note.state == "forgotten" else "current"
        assert self.agent.call("forget_memory", id=id_, undo=True)["state"] == note.state

    @invariant()
    def reads_give_the_current_notes(self):
        hits = {hit["id"]: hit for hit in self.agent.hits()}
        expected = {id_: wording(note.facts[-1]) for id_, note in self.current().items()}
        assert {id_: hit["text"] for id_, hit in hits.items()} == expected
        self.past.append((now(), expected))
        for id_, note in self.current().items():
            self.check_mark(note, hits[id_].get("outdated_by"))

    def check_mark(self, note, mark):
        subject, value = note.facts[-1]
        latest = max(
            (other for other in self.current().values() if other.facts[-1][0] == subject), key=lambda n: n.turn
        )
        assert mark is None or self.current()[mark].turn > note.turn
        assert mark is not None or latest.facts[-1][1] == value

    def teardown(self):
        for subject in SUBJECTS:
            about = {id_ for id_, note in self.current().items() if note.facts[-1][0] == subject}
            hits = self.agent.hits(subject, mode="keyword")
            correctors = {hit.get("outdated_by") for hit in hits}
            assert about <= {hit["id"] for hit in hits} <= about | correctors
        for id_, note in self.notes.items():
            kept = [link["text"] for link in self.agent.memory(id_, history=True)["versions"] if link["id"] == id_]
            assert list(dict.fromkeys(kept)) == list(dict.fromkeys(map(wording, note.facts)))
        settled = {id_ for id_, note in self.notes.items() if not note.restored and note.state != "forgotten"}
        for moment, held in self.past[::4]:
            then = {hit["id"]: hit["text"] for hit in self.agent.hits(as_of=moment) if hit["id"] in settled}
            assert then == {id_: text for id_, text in held.items() if id_ in settled}


@pytest.mark.both_backends
def test_any_sequence_of_changes_agrees_with_the_model(agent):
    projects = (f"p{number}" for number in count())
    run_state_machine_as_test(
        lambda: Store(agent, next(projects)),
        settings=settings(max_examples=12, stateful_step_count=20, phases=[Phase.generate]),
    )
