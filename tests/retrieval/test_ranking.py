"""Each signal decides between notes that are otherwise alike."""

from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from agent_memory.memory.write.reindex import reindex
from agent_memory.records import now
from benchmarks.documents import handbook
from benchmarks.support import datasets
from benchmarks.support.scores import Scores

TALK = [
    "Ines: Which queue library did you pick for the exporter?",
    "Omar: Dramatiq, in the end.",
    "Ines: Good, thanks.",
]


@pytest.mark.both_backends
def test_an_answer_is_found_by_the_question_before_it_but_only_in_its_session(api):
    answer = api.save_batch(TALK, session="standup", project="a")[1]
    alone = api.save_batch(TALK, project="b")[1]
    question = "Which queue library did Omar pick for the exporter?"
    assert api.ids(question, project="a")[0] == answer
    assert api.ids(question, project="b")[0] != alone


def test_context_never_brings_in_what_a_filter_excludes(api):
    asked = api.save(TALK[0], session="standup", kind="todo")
    api.save(TALK[1], session="standup")
    assert api.ids("queue library for the exporter", kind="todo") == [asked]


def test_the_speaker_that_a_question_names_comes_first(api):
    ines, omar = api.save_batch(
        ["Inessa: Omar, dark themes suit me.", "Omar: Inessa, large fonts are best."], occurred_at="2026-01-01"
    )
    assert api.ids("What does Omar prefer?")[0] == omar
    assert api.ids("What does Ines prefer?")[0] == ines


@pytest.mark.both_backends
def test_a_date_in_the_question_picks_the_note_of_that_time(api):
    week = api.save("An outage hit the search cluster.", occurred_at=(now() - timedelta(weeks=1)).isoformat())
    may = api.save("An outage hit the mail relay.", occurred_at="2023-05-14")
    api.save("An outage hit the payment gateway.", occurred_at="2023-09-02")
    assert api.ids("which outage did we have in May 2023?")[0] == may
    assert api.ids("which outage did we have last week?")[0] == week
    assert api.ids("what happened on 14 May 2023?")[0] == may


def test_when_prefers_the_note_that_tells_a_time(api):
    dated = api.save("The registry was moved to a new host two weeks ago.", project="a")
    plain = api.save("We moved the registry to save money.", project="b")
    assert api.ids("Did we move the registry?")[0] == plain
    assert api.ids("When did we move the registry?")[0] == dated


def test_why_brings_in_the_cause_and_after_what_followed(api):
    cause = api.save("A contractor rotated the signing key by hand.", occurred_at="2025-02-01T09:00")
    api.save(f"Checkout was down for an hour because of Memory {cause}.", occurred_at="2025-02-01T10:00")
    sequel = api.save("We bought pagers for everyone.", occurred_at="2025-02-03")
    assert (
        "linked"
        in {hit.id: hit for hit in api.search_memories("why was checkout down?", explain=True).results}[cause].signals
    )
    assert cause not in api.ids("checkout down")
    assert sequel in api.ids("what happened after checkout was down?")[:2]


@pytest.mark.both_backends
def test_a_correction_comes_ahead_of_what_it_corrects_from_its_own_time_on(api):
    old = api.save("The cache holds 512 MB.", occurred_at="2025-01-01")
    new = api.save("The cache holds 768 MB.", occurred_at="2025-06-01")
    assert [(hit.id, hit.outdated_by) for hit in api.search_memories("512").results] == [(new, None), (old, new)]
    assert api.ids("The cache holds 512 MB.", limit=1) == [new]
    assert [(hit.id, hit.outdated_by) for hit in api.search_memories("cache", as_of="2025-03-01").results] == [
        (old, None)
    ]


def test_feedback_reorders_equals_and_never_beats_a_better_match(api):
    first, second = (api.save("Flush the CDN after a deploy.", project=name) for name in "ab")
    other = api.save("Warm the database after a deploy.", importance=1, pinned=True)
    assert api.ids("flush the CDN after a deploy")[:2] == [second, first]
    for _ in range(5):
        api.update_memory(id=other, feedback="helpful")
    api.update_memory(id=second, feedback="misleading")
    assert api.ids("flush the CDN after a deploy")[:2] == [first, second]


@pytest.mark.both_backends
def test_chunks_cite_their_lines_and_leave_room_for_notes_even_before_they_have_vectors(api):
    log = "\n".join(f"worker {number}: upstream timeout, retrying the upstream request" for number in range(1500))
    api.load_document(name="run.log", text=f"{log}\nledger checksum mismatch\n")
    note = api.save("An upstream timeout is harmless; the proxy tries once more.")
    hit = api.best("ledger checksum mismatch")
    assert (hit.document, hit.lines.endswith("-1501"), "mismatch" in hit.text) == ("run.log", True, True)
    reply = api.search_memories("worker upstream timeout retrying request")
    assert len(reply.results) == 5
    assert note in [hit.id for hit in reply.results]
    assert "keyword only" in reply.degraded


def test_a_section_is_found_though_every_chapter_has_one_like_it(api):
    chapters = list(islice(handbook(), 30))
    api.load_document(name="handbook.md", text="".join(text for text, _ in chapters))
    reindex(api.ctx)
    asked = [one for _, questions in chapters for one in questions if "rate limit" in one.text]
    found = [one.answers[0] in api.best(one.text, limit=1).text for one in asked]
    assert sum(found) >= 0.9 * len(asked) > 0


def test_explain_credits_context_only_where_there_is_some(api):
    api.save("Deploys go out on Tuesdays.")
    assert api.best("deploys", explain=True).signals.keys() == {"tokens", "words", "vector", "age"}
    _, answer, _ = (api.save(turn, session="talk") for turn in TALK)
    hits = {hit.id: hit for hit in api.search_memories("queue library of the exporter", explain=True).results}
    assert hits[answer].signals["answer"] > 0
    assert sum(hits[answer].signals.values()) == pytest.approx(hits[answer].score, abs=0.05)


def test_explain_accounts_for_the_score_and_times_each_stage(api):
    api.save("Deploys go out on Tuesdays.")
    reply = api.search_memories("when do we deploy?", explain=True)
    assert sum(reply.results[0].signals.values()) == pytest.approx(reply.results[0].score, abs=0.05)
    assert reply.trace["weights"].keys() >= reply.results[0].signals.keys()
    assert {"question", "candidates", "ranking"} <= reply.trace["milliseconds"].keys()
    assert api.search_memories("when do we deploy?").trace is None


def test_recall_on_harder_notes_holds(api):
    [data] = datasets.load([datasets.OWN_DATA / "notes-studio.json"])
    keys = {api.save(**memory): {key} for key, memory in data.memories.items()}
    scores = Scores()
    for item in data.questions:
        scores.add(item, [keys[memory_id] for memory_id in api.ids(item.question)])
    assert scores.means()["harder notes @5"] >= 0.75
    doubted = [
        reply.weak or not reply.results for reply in (api.search_memories(item.question) for item in data.off_topic)
    ]
    assert sum(map(bool, doubted)) >= 0.75 * len(doubted)


def test_a_period_finds_what_held_then_before_its_later_correction(full_agent):
    april = full_agent.save("The crawler runs with 4 workers.", occurred_at="2025-04-10")
    august = full_agent.save("The crawler runs with 8 workers.", occurred_at="2025-08-10")
    assert full_agent.marks() == {april: august} and full_agent.ids("crawler workers")[0] == august
    for period in ("before May 2025", "between March and May 2025", "in April 2025"):
        assert full_agent.ids(f"How many workers did the crawler have {period}?")[0] == april, period
        assert full_agent.call("query_memory", question=f"crawler workers {period}?")["citations"][0] == april


def test_a_document_loaded_today_did_not_happen_today(full_agent, time_zone):
    # A zone in which it is about noon, so that the day does not end during the test.
    time_zone(f"XXX{datetime.now(UTC).hour - 12}")
    note = full_agent.save("Renamed the billing queue.")
    full_agent.call("load_document", name="manual", text="The kettle holds two litres.")
    assert full_agent.ids("what did we do today?") == [note]


@pytest.mark.both_backends
def test_the_files_at_hand_lift_their_notes_and_filter_nothing(api):
    billing, search, nearby = (
        api.save("Retry twice, then give up.", project=name, files=[path])
        for name, path in zip("abc", ("src/billing/client.py", "web/search.ts", "src/billing/tax.py"), strict=True)
    )
    assert api.ids("how often do we retry?", files=["./src/billing/client.py"]) == [billing, nearby, search]
    assert api.ids("how often do we retry?", files=["C:\\work\\shop\\web\\search.ts"])[0] == search
    assert api.ids("how often does search retry?")[0] == search
    assert api.ids("", files=["src/billing/client.py"])[0] == billing


@pytest.mark.both_backends
def test_a_cue_finds_a_note_that_shares_no_word_with_the_task_and_is_not_shown_in_its_place(api):
    text = "Always pass CONCURRENTLY, or the table is locked."
    api.save("The orders page has a new banner.")
    note = api.save(text, recall_when=["a query is slow", "add an index"])
    for mode in ("hybrid", "keyword"):
        hit = api.best("the orders query is really slow", mode=mode)
        assert (hit.id, hit.text) == (note, text)
    api.update_memory(id=note, recall_when=["deploy hangs"])
    assert api.ids("slow query", mode="keyword") == [] and api.ids("hangs", mode="keyword") == [note]


def test_a_report_of_work_fades_with_age_and_a_rule_does_not(api):
    for kind, project in (("general", "a"), ("preference", "b")):
        api.save("Squash commits before merging.", kind=kind, project=project, occurred_at="2020-01-01")
    assert api.best("squash", project="a", explain=True).signals["age"] < 0
    assert "age" not in api.best("squash", project="b", explain=True).signals
