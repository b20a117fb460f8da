"""A later note that may change one fact of an earlier one."""

import json

import pytest

FACT = "The pdf worker runs with --concurrency=2 in production."
REST = "Celery's broker is Redis db 1, see WORKER_BROKER."
CHANGE = "The month-end backlog took hours. Raised the production pdf worker to --concurrency=6."
ASKED = "what concurrency does the pdf worker run with?"


@pytest.fixture
def old(api):
    api.save_batch(
        ["The logo is teal.", "Releases are signed with cosign.", "Lunch is at noon."], occurred_at="2025-01-01"
    )
    return api.save(f"{FACT} {REST}", occurred_at="2025-03-10", files=["deploy/worker.yaml"])


@pytest.mark.both_backends
def test_the_write_names_the_sentence_and_a_read_shows_the_later_note_first(api, old):
    reply = api.ingest_memory(CHANGE, wait=False)
    assert [(rival.id, rival.sentence) for rival in reply.rivals] == [(old, FACT)] and "`old`" in reply.hint
    assert [(hit.id, hit.newer, hit.outdated_by) for hit in api.hits(ASKED)[:2]] == [
        (reply.id, None, None),
        (old, reply.id, None),
    ]
    assert "Redis db 1" in api.query_memory("which redis database is the broker?").answer
    assert api.ingest_memory("Invoices are numbered without gaps.", wait=False).rivals is None
    assert api.ingest_memory(CHANGE, project="other", wait=False).rivals is None


def test_an_identifier_a_period_or_a_file_picks_the_earlier_note(api, old):
    api.save(CHANGE)
    assert api.ids("pdf worker concurrency WORKER_BROKER")[0] == old
    assert api.ids("pdf worker concurrency in March 2025")[0] == old
    assert api.ids(ASKED, files=["deploy/worker.yaml"])[0] == old


def test_later_means_by_when_it_occurred(api, old):
    earlier = api.ingest_memory(CHANGE, occurred_at="2024-01-01", wait=False)
    assert earlier.rivals is None
    assert [(hit.id, hit.newer) for hit in api.hits(ASKED)[:2]] == [(old, None), (earlier.id, old)]


def test_a_later_note_that_only_resembles_a_hit_does_not_follow_it(api):
    texts = [
        "Backups run at 02:00 and are kept for 30 days.",
        "The thumbnail job runs at 04:00 and needs 2 GB.",
        "Sessions expire after 12 hours without a request.",
        "Password reset links expire after 20 minutes.",
        "The mobile app is released every 2 weeks.",
    ]
    ids = [api.save(text, occurred_at=f"2025-0{month}-01") for month, text in enumerate(texts, 1)]
    for query, wanted in (("how long do we keep backups?", ids[0]), ("thumbnail memory", ids[1])):
        hits = api.hits(query)
        assert hits[0].id == wanted and not any(hit.newer for hit in hits)


def test_a_hook_shows_the_later_note_first_and_a_changed_one_again(api, old, hook, server, repo, home):
    assert "=2" in hook("UserPromptSubmit", prompt=ASKED)
    new = api.save(CHANGE)
    shown = hook("UserPromptSubmit", prompt=ASKED, session_id="another")
    assert shown.index("=6") < shown.index(f"see the later Memory {new}")
    api.update_memory(id=old, old="--concurrency=2", new="--concurrency=7")
    assert "=7" in hook("UserPromptSubmit", prompt=ASKED)


@pytest.mark.both_backends
def test_a_rival_that_shares_no_word_is_found_by_its_meaning_among_many_that_do(api, old):
    api.save_batch(
        [f"The {name} report is shortened to one page." for name in "bcdefghjklmn"], occurred_at="2025-01-01"
    )
    lessons = api.save("Lessons are an hour long.")
    assert api.ingest_memory("Shortened each class to 45 minutes.", wait=False).rivals[0].id == lessons


def test_a_short_note_is_a_rival_of_the_one_like_it_but_not_of_a_list(api):
    logs = api.save("Logs go to Papertrail.")
    assert api.ingest_memory("Logs are shipped to Grafana Loki.", wait=False).rivals[0].id == logs
    for text in ("Validate every request body.", "Count every failed request.", "Time out every slow request."):
        api.save(text)
    assert api.ingest_memory("Authenticate every request.", wait=False).rivals is None


@pytest.mark.both_backends
def test_a_loose_likeness_is_worth_a_question_only_in_a_small_project(api):
    for project, size, is_asked in (("small", 20, True), ("large", 450, False)):
        api.save_batch([f"Shelf {number}." for number in range(size)], project=project, occurred_at="2025-01-01")
        api.save("Errors go to Sentry.", project=project)
        reply = api.ingest_memory("Crashes are reported to Bugsnag.", project=project, wait=False)
        assert bool(reply.rivals) is is_asked


def test_notes_are_no_rivals_just_for_being_in_a_script_that_the_embedder_cannot_read(api):
    api.save_batch(["Логотип должен быть зелёным.", "每次合并前都要运行测试。"], occurred_at="2025-01-01")
    old = api.save("Резервные копии базы хранятся в другом городе.")
    for text in ("Пользователь не любит длинные ответы.", "用户不喜欢冗长的回答。"):
        assert api.ingest_memory(text, wait=False).rivals is None
    assert api.ingest_memory("Резервные копии базы хранятся в облаке.", wait=False).rivals[0].id == old


def test_an_edited_copy_names_the_sentence_that_differs(agent):
    old = agent.save(f"{REST} Reports are rendered by the worker, and mailed to the owner.")
    reply = agent.ingest(f"{REST} Reports are rendered by the browser, and shown at once.")
    assert reply["rivals"] == [{"id": old, "sentence": "Reports are rendered by the worker, and mailed to the owner."}]


def test_without_an_embedder_shared_words_find_the_rival(agent):
    agent.save("The logo is teal.")
    old = agent.save(f"{REST} {FACT}")
    assert agent.ingest(CHANGE)["rivals"] == [{"id": old, "sentence": FACT}]
    assert "rivals" not in agent.ingest("Invoices are numbered without gaps in production.")


def test_superseding_says_what_else_it_hides(api, old):
    reply = api.ingest_memory(CHANGE, supersedes=[old], wait=False)
    assert "Redis db 1" in reply.note and "concurrency" not in reply.note and reply.rivals is None
    assert "hides" not in api.ingest_memory("The logo is red now.", supersedes=[1], wait=False).note


def test_a_guess_hides_nothing(api):
    for provider in ("Google", "GitHub"):
        api.save(f"Users log in with {provider}.", kind="decision")
    for shown in (api.query_memory("How do users log in?").answer, api.brief().text):
        assert "Google" in shown and "GitHub" in shown


def test_the_order_of_undated_lines_in_a_file_makes_none_of_them_later(api, cli):
    cli("import", "-", stdin="\n".join(json.dumps({"text": text}) for text in (FACT, CHANGE)))
    assert [hit.newer for hit in api.hits(ASKED)] == [None, None]
