"""Another embedding model, none at all, and the reranker."""

import json
import threading

import pytest

from agent_memory.memory.recall.moments import recall_for_prompt
from agent_memory.memory.write import reindex
from agent_memory.schemas.recall import RecallRequest
from tests.support.damage import rows
from tests.support.waiting import eventually

NOTE, PARAPHRASE = "The automobile needs new tyres.", "car wheels"


@pytest.mark.both_backends
def test_after_a_change_of_model_search_is_degraded_until_a_resumable_reindex_ends(api, open_api, model_folder):
    car = api.save_batch([NOTE, *(f"Host h{number}." for number in range(59))])[0]
    changed = open_api(MEMORY_EMBEDDING_MODEL=model_folder)
    assert "has changed" in changed.search_memories("tyres").degraded
    assert (changed.ids("tyres"), changed.ids(PARAPHRASE)) == ([car], [])

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reindex.reindex(changed.ctx, advance=interrupt)
    assert changed.search_memories("tyres").degraded
    assert 0 < reindex.reindex(changed.ctx) < 60
    assert (changed.search_memories(PARAPHRASE).degraded, changed.ids(PARAPHRASE)[0]) == (None, car)


def test_two_servers_with_different_models_do_not_undo_each_other(api, open_api, model_folder):
    api.save(NOTE)
    later = open_api(MEMORY_EMBEDDING_MODEL=model_folder)
    for _ in range(2):
        for one in (api, later):
            reindex.embed_pending(one.ctx)
    reindex.embed_pending(api.ctx)
    assert later.search_memories(PARAPHRASE).degraded is None
    assert "Another process" in api.search_memories(PARAPHRASE).degraded


def test_without_a_model_words_still_work_and_a_server_catches_up_later(open_api, serve, connect, cli, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    broken = open_api(MEMORY_EMBEDDING_MODEL=empty)
    car = broken.save(NOTE)
    for mode in ("hybrid", "semantic"):
        reply = broken.search_memories("tyres", mode=mode)
        assert (reply.results[0].id, "cannot be loaded" in reply.degraded) == (car, True)
    assert broken.search_memories("tyres", mode="keyword").degraded is None
    assert "cannot be loaded" in cli("reindex", check=False, MEMORY_EMBEDDING_MODEL=empty).err
    client = connect(serve().url)
    eventually(lambda: "degraded" not in client.search(PARAPHRASE))
    assert client.ids(PARAPHRASE) == [car]


@pytest.mark.parametrize("is_at_work", [False, True])
def test_the_backlog_takes_several_cores_only_while_no_session_is_at_work(open_api, tmp_path, monkeypatch, is_at_work):
    (empty := tmp_path / "empty").mkdir()
    open_api(MEMORY_EMBEDDING_MODEL=empty).save_batch([NOTE, *(f"Host h{number}." for number in range(39))])
    monkeypatch.setattr("agent_memory.embedding.embedder._MAX_THREADS", 2)
    api, threads = open_api(), set()
    if is_at_work:
        recall_for_prompt(api.ctx, RecallRequest(prompt="Change the tyres."))
    monkeypatch.setattr(api.ctx.foreground, "give_way", lambda: threads.add(threading.current_thread()))
    assert reindex.reindex(api.ctx) == 40
    assert (len(threads) == 1) == is_at_work


def test_reindex_does_nothing_twice_unless_asked(cli):
    cli("add", NOTE)
    assert "Every passage already has vectors" in cli("reindex").out
    assert "Embedded 1 " in cli("reindex", "--all").out
    assert len(cli("search", PARAPHRASE, "--json").json()["results"]) == 1


def test_a_saved_note_keeps_all_its_token_vectors_and_an_imported_one_does_not(api, cli, db, tmp_path):
    text = "The nightly export to the warehouse is retried three times, and then pages whoever is on call that week. "
    sizes = "SELECT length(tokens) FROM vectors JOIN passages ON passages.id = passage_id ORDER BY memory_id, revision"
    (tmp_path / "notes.jsonl").write_text(json.dumps({"text": text.replace("week", "day")}))
    cli("import", tmp_path / "notes.jsonl")
    api.save_batch([text], project="b")
    api.update_memory(api.save(text, project="c"), old="three", new="four")
    [pooled, *whole] = before = rows(db, sizes)
    assert len(whole) == 3 and len(set(whole)) == 1 and pooled[0] < 0.6 * whole[0][0]
    cli("reindex", "--all")
    assert rows(db, sizes) == before
    cli("export", tmp_path / "all.jsonl")
    cli("import", tmp_path / "all.jsonl", MEMORY_DB=tmp_path / "copy.db")
    assert rows(tmp_path / "copy.db", sizes) == before
