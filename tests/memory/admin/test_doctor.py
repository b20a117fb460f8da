import http.server
import shutil
import threading
from pathlib import Path

import pytest

from tests.support.damage import dump, obeying_file_modes, posix_only, tamper
from tests.support.scripted_provider import ScriptedProvider


@pytest.fixture(autouse=True)
def outside_any_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verdicts(cli, wanted="fail", **settings):
    finished = cli("doctor", "--json", check=False, **settings)
    checks = finished.json()["checks"]
    assert bool(finished.code) == any(check["verdict"] == "fail" for check in checks)
    return {check["name"]: check["detail"] for check in checks if check["verdict"] == wanted}


@pytest.mark.both_backends
def test_a_sound_setup_passes_every_check(cli, client):
    assert set(verdicts(cli, "ok")) >= {"config", "store", "port", "server", "embedder", "model"}
    assert verdicts(cli) == verdicts(cli, "warn") == {}
    assert client.save("The first real memory.") == 1
    assert "newest format" in cli("migrate").out
    assert cli("status", "--json").json()["size_bytes"] > 0


def test_it_leaves_no_trace(cli, db, tmp_path):
    cli("doctor")
    assert list(tmp_path.iterdir()) == []
    cli("add", "A note.")
    before = dump(db)
    cli("doctor")
    assert dump(db) == before


def test_bad_settings_fail(cli, environ, tmp_path):
    assert "MEMORY_MODEL_WAIT" in verdicts(cli, MEMORY_MODEL_WAIT="soon")["config"]
    assert "Create it" in verdicts(cli, MEMORY_ALLOWED_DIRS=tmp_path / "absent")["config"]
    assert "Did you mean MEMORY_PROVIDER?" in verdicts(cli, "warn", MEMORY_PROVDER="ollama")["config"]
    Path(environ["MEMORY_CONFIG"]).write_text('{"provider": ')
    assert "reset it to {}" in verdicts(cli)["config"]


def test_a_store_that_cannot_find_what_it_stores_fails(cli, db):
    cli("add", "A note.")
    tamper(db, "DROP TRIGGER words_added")
    assert "verify --repair" in verdicts(cli)["store"]
    cli("verify", "--repair")
    assert verdicts(cli) == {}


@posix_only
def test_a_folder_that_cannot_be_written_fails(cli, tmp_path):
    (locked := tmp_path / "locked").mkdir(0o500)
    with obeying_file_modes():
        assert "read-only" in verdicts(cli, MEMORY_DB=locked / "memory.db")["store"]


@posix_only
def test_backups_that_others_can_read_fail(cli):
    cli("add", "A note.")
    (copy := Path(cli("backup", "--json").json()["file"])).chmod(0o644)
    copy.parent.chmod(0o755)
    assert "chmod" in verdicts(cli)["privacy"]


def test_a_missing_embedder_fails(cli, tmp_path):
    assert "MEMORY_EMBEDDING_MODEL" in verdicts(cli, MEMORY_EMBEDDING_MODEL=tmp_path)["embedder"]


def test_a_provider_that_is_off_or_lacks_the_model_fails(cli):
    with ScriptedProvider() as provider:
        assert verdicts(cli, **provider.environ()) == {}
        assert "third" in verdicts(cli, **provider.environ(model="third"))["model"]
        provider.switch_off()
        assert "LM Studio" in verdicts(cli, **provider.environ())["model"]


def test_another_program_on_the_port_fails_and_is_shown_no_token(cli, environ, cleanup):
    seen = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(str(self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"status": "ok"}')

    stranger = cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", int(environ["MEMORY_MCP_PORT"])), Stranger))
    threading.Thread(target=stranger.serve_forever, args=(0.02,), daemon=True).start()
    cleanup.callback(stranger.shutdown)
    assert "MEMORY_MCP_PORT" in verdicts(cli, MEMORY_TOKEN="amem_secret")["port"]
    assert seen and "amem_secret" not in "".join(seen)


def test_a_server_on_another_store_fails_even_if_that_is_a_copy(cli, db, serve, tmp_path):
    cli("token", "create", "laptop")
    copy = shutil.copy(db, tmp_path / "copy.db")
    serve()
    assert verdicts(cli) == {}
    assert "same MEMORY_DB" in verdicts(cli, MEMORY_DB=copy)["server"]
    assert "same MEMORY_DB" in verdicts(cli, MEMORY_DB=tmp_path / "mistyped.db")["server"]


def test_a_server_whose_store_is_unusable_fails(cli, serve, tmp_path):
    (broken := tmp_path / "broken.db").write_text("not a database " * 500)
    serve(MEMORY_DB=broken)
    assert "damaged" in verdicts(cli)["server"]


def test_a_model_that_nobody_chose_may_be_absent(cli):
    assert "model" in verdicts(cli, MEMORY_PROVIDER="lmstudio")
    assert verdicts(cli, MEMORY_PROVIDER="") == {} and "model" in verdicts(cli, "warn", MEMORY_PROVIDER="")
