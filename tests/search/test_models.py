"""Another embedding model, none at all, and the reranker."""

import shutil

import pytest

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.embedding import DEFAULT_MODEL
from agent_memory.embedding.download import locate
from agent_memory.memory.write import reindex
from tests.support.waiting import eventually

NOTE, PARAPHRASE = "The automobile needs new tyres.", "car wheels"


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("model"), locate(DEFAULT_MODEL)
    shutil.copyfile(files.network, folder / "model.onnx")
    shutil.copyfile(files.tokenizer, folder / "tokenizer.json")
    return folder


@pytest.fixture
def shelf_with(environ, cleanup, shelf_of):
    def another_process(**settings):
        app = App(load_settings(environ | {name: str(value) for name, value in settings.items()}))
        return shelf_of(cleanup.enter_context(app).context)

    return another_process


@pytest.mark.both_backends
def test_after_a_change_of_model_search_is_degraded_until_a_resumable_reindex_ends(shelf, shelf_with, model_folder):
    car = shelf.add_all([NOTE, *(f"Host h{number}." for number in range(59))])[0]
    changed = shelf_with(MEMORY_EMBEDDING_MODEL=model_folder)
    assert "has changed" in changed.search("tyres").degraded
    assert (changed.ids("tyres"), changed.ids(PARAPHRASE)) == ([car], [])

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reindex.reindex(changed.ctx, advance=interrupt)
    assert changed.search("tyres").degraded
    assert 0 < reindex.reindex(changed.ctx) < 60
    assert (changed.search(PARAPHRASE).degraded, changed.ids(PARAPHRASE)[0]) == (None, car)


def test_two_servers_with_different_models_do_not_undo_each_other(shelf, shelf_with, model_folder):
    shelf.add(NOTE)
    later = shelf_with(MEMORY_EMBEDDING_MODEL=model_folder)
    for _ in range(2):
        for one in (shelf, later):
            reindex.embed_pending(one.ctx)
    reindex.embed_pending(shelf.ctx)
    assert later.search(PARAPHRASE).degraded is None
    assert "Another process" in shelf.search(PARAPHRASE).degraded


def test_without_a_model_words_still_work_and_a_server_catches_up_later(shelf_with, serve, connect, cli, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    broken = shelf_with(MEMORY_EMBEDDING_MODEL=empty)
    car = broken.add(NOTE)
    for mode in ("hybrid", "semantic"):
        reply = broken.search("tyres", mode=mode)
        assert (reply.results[0].id, "cannot be loaded" in reply.degraded) == (car, True)
    assert broken.search("tyres", mode="keyword").degraded is None
    assert "cannot be loaded" in cli("reindex", check=False, MEMORY_EMBEDDING_MODEL=empty).err
    client = connect(serve().url)
    eventually(lambda: "degraded" not in client.search(PARAPHRASE))
    assert client.ids(PARAPHRASE) == [car]


def test_reindex_does_nothing_twice_unless_asked(cli):
    cli("add", NOTE)
    assert "Every passage has its vectors" in cli("reindex").out
    assert "Embedded 1 " in cli("reindex", "--all").out
    assert len(cli("search", PARAPHRASE, "--json").json()["results"]) == 1


def field(number, content):
    """One field of a protocol buffer: a small integer, or bytes."""
    if isinstance(content, int):
        return bytes([number << 3, content])
    size = len(content)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size % 128 + 128, size // 128])]) + content


def network_that_likes_long_texts():
    """An ONNX cross-encoder whose score is the number of the text's tokens."""

    def value(name, element_type):
        return field(1, name) + field(2, field(1, field(1, element_type)))

    node = field(1, b"token_type_ids") + field(2, b"score") + field(4, b"ReduceSum")
    graph = (
        field(1, node) + field(2, b"length") + field(11, value(b"token_type_ids", 7)) + field(12, value(b"score", 7))
    )
    return field(1, 8) + field(7, graph) + field(8, field(2, 13))


def test_a_reranker_reorders_the_best_and_one_of_the_wrong_kind_is_reported(shelf, shelf_with, model_folder, tmp_path):
    short, long = shelf.add_all(["Backups run nightly.", "Backups run after the reports, " + "then more " * 50])
    (tmp_path / "model.onnx").write_bytes(network_that_likes_long_texts())
    shutil.copy(model_folder / "tokenizer.json", tmp_path)
    assert shelf.ids("backups run nightly")[0] == short
    assert shelf_with(MEMORY_RERANKER=tmp_path).ids("backups run nightly")[0] == long
    reply = shelf_with(MEMORY_RERANKER=model_folder).search("backups run nightly")
    assert (reply.results[0].id, "not a cross-encoder" in reply.degraded) == (short, True)
