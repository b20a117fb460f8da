"""Each signal decides between notes that are otherwise alike."""

from datetime import timedelta

import pytest

from agent_memory.memory.documents.load import load_document
from agent_memory.memory.write.update import update
from agent_memory.records import now
from agent_memory.schemas.documents import LoadRequest
from agent_memory.schemas.write import UpdateRequest

TALK = [
    "Ines: Which queue library did you pick for the exporter?",
    "Omar: Dramatiq, in the end.",
    "Ines: Good, thanks.",
]


@pytest.mark.both_backends
def test_an_answer_is_found_by_the_question_before_it_but_only_in_its_session(shelf):
    answer = shelf.add_all(TALK, session="standup", project="a")[1]
    alone = shelf.add_all(TALK, project="b")[1]
    question = "Which queue library did Omar pick for the exporter?"
    assert shelf.ids(question, project="a")[0] == answer
    assert shelf.ids(question, project="b")[0] != alone


def test_context_never_brings_in_what_a_filter_excludes(shelf):
    asked = shelf.add(TALK[0], session="standup", kind="todo")
    shelf.add(TALK[1], session="standup")
    assert shelf.ids("queue library for the exporter", kind="todo") == [asked]


def test_the_speaker_that_a_question_names_comes_first(shelf):
    ines, omar = shelf.add_all(["Inessa: Omar, dark themes suit me.", "Omar: Inessa, large fonts are best."])
    assert shelf.ids("What does Omar prefer?")[0] == omar
    assert shelf.ids("What does Ines prefer?")[0] == ines


@pytest.mark.both_backends
def test_a_date_in_the_question_picks_the_note_of_that_time(shelf):
    week = shelf.add("An outage hit the search cluster.", occurred_at=(now() - timedelta(weeks=1)).isoformat())
    may = shelf.add("An outage hit the mail relay.", occurred_at="2023-05-14")
    shelf.add("An outage hit the payment gateway.", occurred_at="2023-09-02")
    assert shelf.ids("which outage did we have in May 2023?")[0] == may
    assert shelf.ids("which outage did we have last week?")[0] == week
    assert shelf.ids("what happened on 14 May 2023?")[0] == may


def test_when_prefers_the_note_that_tells_a_time(shelf):
    dated = shelf.add("The registry was moved to a new host two weeks ago.", project="a")
    plain = shelf.add("We moved the registry to save money.", project="b")
    assert shelf.ids("Did we move the registry?")[0] == plain
    assert shelf.ids("When did we move the registry?")[0] == dated


def test_why_brings_in_the_cause_and_after_what_followed(shelf):
    cause = shelf.add("A contractor rotated the signing key by hand.", occurred_at="2025-02-01T09:00")
    shelf.add(f"Checkout was down for an hour because of Memory {cause}.", occurred_at="2025-02-01T10:00")
    sequel = shelf.add("We bought pagers for everyone.", occurred_at="2025-02-03")
    assert (
        "linked" in {hit.id: hit for hit in shelf.search("why was checkout down?", explain=True).results}[cause].signals
    )
    assert cause not in shelf.ids("checkout down")
    assert sequel in shelf.ids("what happened after checkout was down?")[:2]


@pytest.mark.both_backends
def test_a_correction_comes_ahead_of_what_it_corrects_from_its_own_time_on(shelf):
    old = shelf.add("The cache holds 512 MB.", occurred_at="2025-01-01")
    new = shelf.add("The cache holds 768 MB.", occurred_at="2025-06-01")
    assert [(hit.id, hit.outdated_by) for hit in shelf.search("512").results] == [(new, None), (old, new)]
    assert shelf.ids("The cache holds 512 MB.", limit=1) == [new]
    assert [(hit.id, hit.outdated_by) for hit in shelf.search("cache", as_of="2025-03-01").results] == [(old, None)]


def test_feedback_reorders_equals_and_never_beats_a_better_match(shelf):
    first, second = (shelf.add("Flush the CDN after a deploy.", project=name) for name in "ab")
    other = shelf.add("Warm the database after a deploy.", importance=1, pinned=True)
    assert shelf.ids("flush the CDN after a deploy")[:2] == [second, first]
    for _ in range(5):
        update(shelf.ctx, UpdateRequest.of(id=other, feedback="helpful"))
    update(shelf.ctx, UpdateRequest.of(id=second, feedback="misleading"))
    assert shelf.ids("flush the CDN after a deploy")[:2] == [first, second]


@pytest.mark.both_backends
def test_chunks_cite_their_lines_and_leave_room_for_notes_even_before_they_have_vectors(shelf):
    log = "\n".join(f"worker {number}: upstream timeout, retrying the upstream request" for number in range(1500))
    load_document(shelf.ctx, LoadRequest.of(name="run.log", text=f"{log}\nledger checksum mismatch\n"))
    note = shelf.add("An upstream timeout is harmless; the proxy tries once more.")
    hit = shelf.best("ledger checksum mismatch")
    assert (hit.document, hit.lines.endswith("-1501"), "mismatch" in hit.text) == ("run.log", True, True)
    reply = shelf.search("worker upstream timeout retrying request")
    assert len(reply.results) == 5
    assert note in [hit.id for hit in reply.results]
    assert "keyword only" in reply.degraded


def test_explain_credits_context_only_where_there_is_some(shelf):
    shelf.add("Deploys go out on Tuesdays.")
    assert shelf.best("deploys", explain=True).signals.keys() == {"tokens", "words", "vector"}
    _, answer, _ = (shelf.add(turn, session="talk") for turn in TALK)
    hits = {hit.id: hit for hit in shelf.search("queue library of the exporter", explain=True).results}
    assert hits[answer].signals["answer"] > 0
    assert sum(hits[answer].signals.values()) == pytest.approx(hits[answer].score, abs=0.05)


def test_explain_accounts_for_the_score_and_times_each_stage(shelf):
    shelf.add("Deploys go out on Tuesdays.")
    reply = shelf.search("when do we deploy?", explain=True)
    assert sum(reply.results[0].signals.values()) == pytest.approx(reply.results[0].score, abs=0.05)
    assert {"question", "candidates", "ranking"} <= reply.trace["milliseconds"].keys()
    assert shelf.search("when do we deploy?").trace is None
