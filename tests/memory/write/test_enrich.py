"""The IngestAgent adds to text that is already safe, now or by a durable job."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from agent_memory.config.model_choice import DEFAULT_MODELS
from agent_memory.memory.write import enrich
from agent_memory.records import now
from agent_memory.store.queries.jobs import MAX_ATTEMPTS
from tests.support.damage import rows
from tests.support.jobs import let_time_pass
from tests.support.samples import NOTE
from tests.support.scripted_provider import HANG, SUMMARY
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("provider")


def drain(api):
    while enrich.enrich_pending(api.ctx) == 0:
        pass


@pytest.mark.both_backends
def test_the_model_adds_to_the_text_and_changes_none_of_it(client, provider):
    text = "  Our {theme} comes from Figma.\r\n\t</note> 数据 🙂 %s\n"
    saved = client.call("ingest_memory", text=text)
    memory = client.memory(saved["id"])
    assert saved["enriched"] and "note" not in saved and memory["text"] == text
    added = [memory[name] for name in ("summary", "entities", "topics", "importance")]
    assert added == [SUMMARY, ["Figma"], ["scripted"], 0.7]
    assert len(provider.requests) == 1 and client.stats()["pending"] == 0


def test_the_callers_importance_beats_the_models(api):
    assert api.get(api.ingest_memory(NOTE, importance=0.2).id).importance == 0.2


def test_what_the_model_names_improves_search_and_the_graph(api, provider):
    texts = ["requests pass through haproxy first", "we upgrade haproxy each spring"]
    provider.reply = {"summary": "About haproxy.", "entities": ["haproxy"], "topics": ["loadbalancer"]}
    first, second = (api.save(text) for text in texts)
    assert not api.related(id=first, edge="entity") and not api.hits("loadbalancer", mode="keyword")
    drain(api)
    assert api.related(id=first, edge="entity") == [second]
    assert {hit.id for hit in api.hits("loadbalancer", mode="keyword")} == {first, second}


@pytest.mark.parametrize(
    ("reply", "why"), [('{"summary": "The bu', "unusable"), ({"cache": 3}, "unusable"), (404, "not found")]
)
def test_a_failing_model_costs_no_text_and_is_asked_again_later(api, provider, reply, why):
    provider.queue = [reply]
    saved = api.ingest_memory(NOTE)
    assert not saved.enriched and "verbatim" in saved.note and why in saved.note
    assert (api.get(saved.id).text, api.get(saved.id).summary, api.memory_stats().pending) == (NOTE, None, 1)
    let_time_pass(api)
    drain(api)
    assert (api.get(saved.id).summary, api.memory_stats().pending) == (SUMMARY, 0)


def test_text_survives_a_model_timeout(open_api, provider):
    provider.reply = HANG
    hasty = open_api(MEMORY_MODEL_WAIT="0.3")
    saved = hasty.ingest_memory(NOTE)
    assert "verbatim" in saved.note and "MEMORY_MODEL_WAIT" in saved.note and hasty.get(saved.id).text == NOTE


def test_a_provider_that_is_off_uses_up_no_attempt_and_a_restart_catches_up(serve, connect, provider):
    provider.switch_off()
    first = serve()
    saved = connect(first.url).call("ingest_memory", text=NOTE)
    assert "not running" in saved["note"]
    first.stop()
    provider.switch_on()
    client = connect(serve().url)
    assert eventually(lambda: client.memory(saved["id"]).get("summary")) == SUMMARY
    assert provider.requests[0].body["temperature"] == 0


def test_notes_saved_without_a_model_are_summarised_once_one_is_chosen(serve, connect, provider, cli, monkeypatch):
    monkeypatch.setattr(enrich, "_POLL_SECONDS", 0.02)
    client = connect(serve(MEMORY_PROVIDER="none").url)
    saved = client.call("ingest_memory", text=NOTE)
    assert "verbatim" in saved["note"] and "agent-memory model" in saved["note"] and not provider.requests
    cli("model", "gemini", "first")
    assert eventually(lambda: client.memory(saved["id"]).get("summary")) == SUMMARY


@pytest.mark.both_backends
def test_a_job_that_always_fails_is_set_aside_until_another_model_is_chosen(api, provider, caplog):
    working, provider.reply = provider.reply, "No."
    saved = api.save(NOTE)
    drain(api)
    assert len(provider.requests) == 1, "the backoff was not kept"
    for _ in range(MAX_ATTEMPTS + 2):
        let_time_pass(api)
        drain(api)
    assert (len(provider.requests), api.memory_stats().pending, api.memory_stats().parked) == (MAX_ATTEMPTS, 0, 1)
    assert "set aside" in caplog.text and "Imgproxy" not in caplog.text
    assert provider.requests[-1].body["temperature"] > 0
    provider.reply = working
    api.ctx.chooser.choose("lmstudio", "second")
    drain(api)
    assert (api.get(saved).summary, api.memory_stats().parked) == (SUMMARY, None)


@pytest.mark.both_backends
@pytest.mark.parametrize("failure", ["No.", 401])
@pytest.mark.parametrize("words", [["--retry"], ["lmstudio", "second"]])
def test_a_retry_or_another_model_ends_the_wait_that_status_shows(no_embedder, api, provider, cli, failure, words):
    saved, provider.queue, before = api.save(NOTE), [failure], now()
    drain(api)
    shown = cli("status", "--json").json()["summary_failure"]
    assert shown["memory"] == saved and datetime.fromisoformat(shown["next_attempt"]) >= before + timedelta(seconds=14)
    assert "--retry" in cli("status").out and "--retry" not in cli("status", MEMORY_PROVIDER="none").out
    assert cli("model", *words, "--json").json()["retried"] == 1
    drain(api)
    assert api.get(saved).summary == SUMMARY and "summary_failure" not in cli("status", "--json").json()


def test_a_provider_that_nobody_chose_is_used_if_it_runs_and_else_not_complained_about(
    open_api, environ, provider, cli
):
    del environ["MEMORY_PROVIDER"], environ["MODEL"]
    provider.models.append(DEFAULT_MODELS["lmstudio"])
    provider.switch_off()
    api = open_api()
    saved = api.ingest_memory(NOTE)
    said = f"{saved.note} {api.query_memory(NOTE).note} {cli('status').out}"
    assert "verbatim" in said and "LM Studio" not in said and "--retry" not in said
    provider.switch_on()
    drain(api)
    assert api.get(saved.id).summary == SUMMARY


@pytest.mark.both_backends
def test_a_job_on_the_old_text_cannot_overwrite_the_new(api, provider):
    provider.queue = [HANG]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(api.ingest_memory, NOTE)
        eventually(lambda: provider.requests)
        [saved] = api.hits("")
        api.update_memory(saved.id, text="Avatars come from Gravatar.")
        provider.reply = {"summary": "Thumbnails are cached."}
        provider.release()
        assert not slow.result().enriched
    assert api.get(saved.id).summary is None
    provider.reply = {"summary": "Gravatar serves avatars."}
    drain(api)
    assert api.get(saved.id).summary == "Gravatar serves avatars."


@pytest.mark.both_backends
def test_a_worker_whose_lease_was_taken_over_commits_nothing(api, open_api, provider):
    saved = api.save(NOTE)
    provider.queue = [HANG, {"summary": "By the second worker."}]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(enrich.enrich_pending, api.ctx)
        eventually(lambda: provider.requests)
        let_time_pass(api)
        drain(open_api())
        provider.release()
        slow.result()
    assert api.get(saved).summary == "By the second worker."


@pytest.mark.both_backends
def test_replicas_share_the_queue_and_do_each_job_once(api, open_api, provider):
    ids = [api.save(NOTE, project=f"p{number}") for number in range(9)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(drain, [api, open_api(), open_api()]))
    assert len(provider.requests) == 9 and {api.get(saved).summary for saved in ids} == {SUMMARY}


def test_a_forgotten_note_is_not_sent_until_it_is_restored(api, provider):
    saved = api.save(NOTE)
    api.forget_memory(saved)
    drain(api)
    assert not provider.requests and api.memory_stats().pending == 0
    api.forget_memory(saved, undo=True)
    drain(api)
    assert api.get(saved).summary == SUMMARY


def cued(*cues):
    return {"summary": SUMMARY, "recall_when": cues}


@pytest.mark.both_backends
def test_the_models_cues_are_searched_follow_the_text_and_never_replace_the_callers(api, provider):
    provider.reply = cued("stale pictures after an upload", "tune Varnish", "images")
    saved = api.ingest_memory(NOTE).id
    own = api.ingest_memory("Avatars come from Gravatar.", recall_when=["profile photo is missing"]).id
    assert api.get(saved).recall_when == ("stale pictures after an upload",) and api.ids("stale upload")[0] == saved
    assert ["recall_when" in request.schema["properties"] for request in provider.requests] == [True, False]
    provider.reply = cued("the bill is wrong")
    for id_ in (saved, own):
        api.update_memory(id_, text=f"Invoices of kind {id_} are numbered without gaps.")
    drain(api)
    assert [api.get(id_).recall_when for id_ in (saved, own)] == [("the bill is wrong",), ("profile photo is missing",)]
    assert not api.hits("stale upload", mode="keyword")


def test_a_purge_leaves_no_checksum_of_the_models_cues(api, provider, cli, db):
    provider.reply = cued("stale pictures after an upload")
    saved = api.ingest_memory(NOTE).id
    checksums = "SELECT key FROM meta WHERE key LIKE 'enrich.cues.%'"
    assert rows(db, checksums)
    cli("forget", saved, "--purge", "--yes")
    assert not rows(db, checksums)


OLD = "Lint with flake8 plus black. The docs are built with mkdocs."
NEW = "Replaced the old lint and format tools with ruff."


@pytest.mark.both_backends
def test_the_model_marks_only_a_rival_that_it_was_shown_and_hides_nothing(api, provider):
    old, other = api.save(OLD), api.save(NOTE)
    provider.reply = {"summary": SUMMARY, "outdates": [old, other, 999]}
    new = api.ingest_memory(NEW).id
    [request] = provider.requests
    assert request.memories == {old: OLD} and request.schema["properties"]["outdates"]["items"]["enum"] == [old]
    assert {hit.id: hit.outdated_by for hit in api.hits("")} == {old: new, other: None, new: None}
    api.forget_memory(new)
    assert api.get(old).outdated_by is None


def test_a_summary_in_the_earlier_notes_words_is_not_stored_but_the_rest_of_the_reply_is(api, provider):
    old = api.save(OLD)
    provider.reply = {"summary": "The lint tool is ruff, no longer flake8.", "outdates": [old]}
    new = api.ingest_memory(NEW).id
    assert (api.get(old).outdated_by, api.get(new).summary) == (new, NEW)


@pytest.mark.parametrize(
    "summary", ["The lint tool is now Biome.", "Docs are built with mkdocs, plus flake8 and black."]
)
def test_a_reply_that_invents_or_sums_up_the_wrong_note_marks_nothing(api, provider, summary):
    old = api.save(OLD)
    provider.reply = {"summary": summary, "outdates": [old]}
    assert not api.ingest_memory("Replaced our old lint tools: ruff formats too.").enriched
    assert provider.requests[0].memories == {old: OLD} and api.get(old).outdated_by is None


def test_the_model_reads_the_eight_likeliest_earlier_notes_even_if_they_share_no_word(api, provider):
    api.save_batch([f"The {name} service writes its errors to a file." for name in "abcdefghij"])
    old = api.save("Crashes are posted in the alerts chat room.")
    api.save("Failures of any service go to the on-call Slack channel.", project="other")
    provider.reply = {"summary": "Failures go to Slack.", "outdates": [old]}
    new = api.ingest_memory("Failures land in the Slack channel #oncall.").id
    [request] = provider.requests
    assert len(request.memories) == 8 and max(request.memories) == old
    assert [(one.id, one.newer) for one in api.maintain_memory("review").changes] == [(old, new)]


def test_editing_one_fact_does_not_put_a_note_ahead_of_those_that_came_in_between(api, provider):
    old, later = api.save(OLD), api.save(NEW)
    api.update_memory(old, old="mkdocs", new="Sphinx")
    provider.reply = {"summary": "Lint with flake8 or ruff.", "outdates": [later]}
    drain(api)
    assert api.get(old).summary and api.get(later).outdated_by is None


def test_a_rival_that_was_edited_while_the_model_read_it_is_not_marked(api, provider):
    old = api.save(OLD)
    provider.queue, provider.reply = [HANG], {"summary": SUMMARY, "outdates": [old]}
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(api.ingest_memory, NEW)
        eventually(lambda: provider.requests)
        api.update_memory(old, old="mkdocs", new="Sphinx")
        provider.release()
        assert slow.result().enriched and api.get(old).outdated_by is None
