import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agent_memory.embedding.embedder import DEFAULT_MODEL
from agent_memory.embedding.onnx import locate
from tests.support.waiting import eventually

BY_MEANING = {"query": "colour of the lifting machine at the port", "mode": "semantic"}


@pytest.fixture
def hub(cleanup):
    """Serves the default model as Hugging Face does."""
    model = locate(DEFAULT_MODEL)
    files = {"tokenizer.json": model.tokenizer.read_bytes(), "model.onnx": model.onnx.read_bytes()}

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            listing = json.dumps([{"type": "file", "path": name, "size": 1, "oid": name} for name in files])
            content = files.get(self.path.rpartition("/")[2], listing.encode())
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Hub))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(server.shutdown)
    return server


def test_a_half_copied_folder_degrades_search_until_it_is_whole(serve, connect, tmp_path, monkeypatch):
    monkeypatch.setattr("agent_memory.embedding.onnx._FIRST_RETRY_SECONDS", 0.05)
    files, folder = locate(DEFAULT_MODEL), tmp_path / "model"
    folder.mkdir()
    shutil.copy(files.tokenizer, folder)
    whole = files.onnx.read_bytes()
    (folder / "model.onnx").write_bytes(whole[: len(whole) // 2])
    server = serve(MEMORY_EMBEDDING_MODEL=folder)
    client = connect(server.url)
    saved = client.save("The harbour crane is yellow.")
    reply = client.search("crane")
    assert reply["results"][0]["id"] == saved and "cannot be loaded" in reply["degraded"]
    code, body = server.http("/health")
    assert code == 200 and "degraded" in body
    (folder / "model.onnx").write_bytes(whole)
    eventually(lambda: not client.search("crane").get("degraded"))
    assert client.ids(**BY_MEANING) == [saved]


def test_a_half_download_in_the_cache_is_fetched_again(spawn, connect, hub, tmp_path):
    repo = tmp_path / "cache" / "models--someone--embedder"
    (snapshot := repo / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(snapshot.name)
    model = locate(DEFAULT_MODEL)
    shutil.copy(model.tokenizer, snapshot)
    (snapshot / "model.onnx").write_bytes(model.onnx.read_bytes()[:1_000_000])
    server = spawn(
        MEMORY_EMBEDDING_MODEL="someone/embedder",
        HF_HUB_CACHE=repo.parent,
        HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}",
        HF_HUB_DISABLE_IMPLICIT_TOKEN=1,
    )
    client = connect(server.url)
    saved = client.save("The harbour crane is yellow.")
    eventually(lambda: not client.search("crane").get("degraded"))
    assert client.ids(**BY_MEANING) == [saved]
