"""The IngestAgent adds to text that is already safe, now or by a durable job."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.memory.write import enrich
from agent_memory.store.queries.jobs import MAX_ATTEMPTS
from tests.agents.calls import NOTE, forget, get, ingest, let_time_pass, related, rewrite, save, search, stats
from tests.support.scripted_provider import HANG, SUMMARY
from tests.support.waiting import eventually


def drain(ctx):
    while enrich.enrich_pending(ctx) == 0:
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


def test_the_callers_importance_beats_the_models(ctx):
    assert get(ctx, ingest(ctx, importance=0.2).id).importance == 0.2


def test_what_the_model_names_improves_search_and_the_graph(ctx, provider):
    texts = ["requests pass through haproxy first", "we upgrade haproxy each spring"]
    provider.reply = {"summary": "About haproxy.", "entities": ["haproxy"], "topics": ["loadbalancer"]}
    first, second = (save(ctx, text) for text in texts)
    assert not related(ctx, id=first, edge="entity") and not search(ctx, "loadbalancer", mode="keyword")
    drain(ctx)
    assert related(ctx, id=first, edge="entity") == [second]
    assert {hit.id for hit in search(ctx, "loadbalancer", mode="keyword")} == {first, second}


@pytest.mark.parametrize(
    ("reply", "why"), [('{"summary": "The bu', "unusable"), ({"cache": 3}, "unusable"), (404, "not found")]
)
def test_a_failing_model_costs_no_text_and_is_asked_again_later(ctx, provider, reply, why):
    provider.queue = [reply]
    saved = ingest(ctx)
    assert not saved.enriched and "verbatim" in saved.note and why in saved.note
    assert (get(ctx, saved.id).text, get(ctx, saved.id).summary, stats(ctx).pending) == (NOTE, None, 1)
    let_time_pass(ctx)
    drain(ctx)
    assert (get(ctx, saved.id).summary, stats(ctx).pending) == (SUMMARY, 0)


def test_text_survives_a_model_timeout(replica, provider):
    provider.reply = HANG
    hasty = replica(MEMORY_MODEL_WAIT="0.3")
    saved = ingest(hasty)
    assert "verbatim" in saved.note and "MEMORY_MODEL_WAIT" in saved.note and get(hasty, saved.id).text == NOTE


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


def test_notes_saved_without_a_model_are_summarised_once_one_is_chosen(serve, connect, provider, cli):
    client = connect(serve(MEMORY_PROVIDER="none").url)
    saved = client.call("ingest_memory", text=NOTE)
    assert "verbatim" in saved["note"] and "agent-memory model" in saved["note"] and not provider.requests
    cli("model", "gemini", "first")
    assert eventually(lambda: client.memory(saved["id"]).get("summary")) == SUMMARY


@pytest.mark.both_backends
def test_a_job_that_always_fails_is_set_aside_until_another_model_is_chosen(ctx, provider, caplog):
    working, provider.reply = provider.reply, "No."
    saved = save(ctx)
    drain(ctx)
    assert len(provider.requests) == 1, "the backoff was not kept"
    for _ in range(MAX_ATTEMPTS + 2):
        let_time_pass(ctx)
        drain(ctx)
    assert (len(provider.requests), stats(ctx).pending, stats(ctx).parked) == (MAX_ATTEMPTS, 0, 1)
    assert "set aside" in caplog.text and "Imgproxy" not in caplog.text
    assert provider.requests[-1].body["temperature"] > 0
    provider.reply = working
    ctx.chooser.choose("lmstudio", "second")
    drain(ctx)
    assert (get(ctx, saved).summary, stats(ctx).parked) == (SUMMARY, None)


@pytest.mark.both_backends
def test_a_job_on_the_old_text_cannot_overwrite_the_new(ctx, provider):
    provider.queue = [HANG]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(ingest, ctx)
        eventually(lambda: provider.requests)
        [saved] = search(ctx, "")
        rewrite(ctx, saved.id, "Avatars come from Gravatar.")
        provider.reply = {"summary": "Thumbnails are cached."}
        provider.release()
        assert not slow.result().enriched
    assert get(ctx, saved.id).summary is None
    provider.reply = {"summary": "Gravatar serves avatars."}
    drain(ctx)
    assert get(ctx, saved.id).summary == "Gravatar serves avatars."


@pytest.mark.both_backends
def test_a_worker_whose_lease_was_taken_over_commits_nothing(ctx, replica, provider):
    saved = save(ctx)
    provider.queue = [HANG, {"summary": "By the second worker."}]
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(enrich.enrich_pending, ctx)
        eventually(lambda: provider.requests)
        let_time_pass(ctx)
        drain(replica())
        provider.release()
        slow.result()
    assert get(ctx, saved).summary == "By the second worker."


@pytest.mark.both_backends
def test_replicas_share_the_queue_and_do_each_job_once(ctx, replica, provider):
    ids = [save(ctx, project=f"p{number}") for number in range(9)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(drain, [ctx, replica(), replica()]))
    assert len(provider.requests) == 9 and {get(ctx, saved).summary for saved in ids} == {SUMMARY}


def test_a_forgotten_note_is_not_sent_until_it_is_restored(ctx, provider):
    saved = save(ctx)
    forget(ctx, saved)
    drain(ctx)
    assert not provider.requests and stats(ctx).pending == 0
    forget(ctx, saved, undo=True)
    drain(ctx)
    assert get(ctx, saved).summary == SUMMARY
