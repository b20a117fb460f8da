"""What happens to the store's files under a running server, or before it starts."""

import shutil
from pathlib import Path

import pytest

from agent_memory.store.migrations import latest_version
from tests.support.damage import obeying_file_modes, posix_only, rows, spoil_table, tamper

NEWER = "UPDATE meta SET value = '999' WHERE key = 'agent_memory_format'"


@pytest.fixture
def store(db):
    return Path(db)


def assert_unwell(server, client, cause):
    assert cause in client.error("ingest_memory", text="Written into the void.", wait=False)
    assert cause in client.error("search_memories", query="anything")
    code, body = server.http("/health")
    assert code == 503 and cause in body


def assert_well(server, client, *kept):
    later = client.save("Written after the recovery.")
    assert client.ids("") == [later, *reversed(kept)]
    assert server.http("/health")[0] == 200


@posix_only
def test_a_store_that_is_moved_away_is_missed_until_it_is_back(cli, server, client, store, tmp_path):
    kept = client.save("Keep this.")
    moved = store.rename(tmp_path / "moved.db")
    assert_unwell(server, client, "deleted or moved")
    assert cli("add", "Must not begin an empty store.", check=False).code
    moved.rename(store)
    assert_well(server, client, kept)


@posix_only
def test_a_deleted_store_is_rescued_from_the_open_file(cli, server, client, store):
    kept = client.save("Keep this.")
    for path in store.parent.glob("memory.db*"):
        path.unlink()
    assert_unwell(server, client, "deleted or moved")
    [rescued] = cli("restore", "--json").json()["backups"]
    cli("restore", rescued["file"])
    assert_well(server, client, kept)
    cli("verify")


@posix_only
def test_writes_in_a_deleted_log_are_not_lost(server, client, store):
    kept = client.save("So far only in the log.")
    for end in ("-wal", "-shm"):
        Path(f"{store}{end}").unlink()
    assert_well(server, client, kept)
    server.stop()
    assert len(rows(store, "SELECT id FROM memories")) == 2


@posix_only
def test_a_store_that_is_overwritten_is_an_error_until_it_is_restored(cli, server, client, store, tmp_path):
    kept = client.save("Keep this.")
    cli("backup", tmp_path / "good.db")
    store.write_bytes(b"not a database " * 500)
    assert_unwell(server, client, "damaged")
    cli("restore", tmp_path / "good.db", "--yes")
    assert_well(server, client, kept)
    cli("verify")


@posix_only
def test_a_backup_that_is_copied_over_the_store_is_not_mixed_with_its_log(cli, server, client, store, tmp_path):
    kept = client.save("Keep this.")
    cli("backup", tmp_path / "good.db")
    client.save("Only in the log.")
    shutil.copy(tmp_path / "good.db", store)
    assert_well(server, client, kept)
    cli("verify")


def test_damage_that_a_read_meets_stops_writes(cli, serve, connect, store):
    cli("add", "Keep this.")
    spoil_table(store, "memories")
    before = store.read_bytes()
    server = serve()
    client = connect(server.url)
    assert "damaged" in client.error("get_memories", ids=[1])
    assert_unwell(server, client, "damaged")
    server.stop()
    assert store.read_bytes() == before


@pytest.mark.both_backends
def test_a_store_that_a_newer_release_upgrades_is_refused(server, client, db):
    kept = client.save("Keep this.")
    tamper(db, NEWER)
    assert_unwell(server, client, "newer than this release")
    tamper(db, NEWER.replace("999", str(latest_version())))
    assert_well(server, client, kept)


def test_what_is_not_our_store_is_refused_untouched(cli, store):
    cli("add", "Keep this.")
    tamper(store, NEWER)
    tamper(foreign := store.with_name("foreign.db"), "CREATE TABLE meta (key, value); CREATE TABLE invoices (total)")
    (cut := store.with_name("cut.db")).write_bytes(store.read_bytes()[:5000])
    (garbled := store.with_name("garbled.db")).write_bytes(
        store.read_bytes().replace(b"CREATE INDEX", b"CREATE \xffNDEX")
    )
    causes = {store: "newer", foreign: "not an agent-memory store", cut: "damaged", garbled: "damaged"}
    for path, cause in causes.items():
        before = path.read_bytes()
        for words in (["add", "A note."], ["migrate"]):
            assert cause in cli(*words, check=False, MEMORY_DB=path).err
        assert path.read_bytes() == before


@posix_only
@pytest.mark.parametrize("locked", ["folder", "file"])
def test_a_read_only_store_is_an_error_until_it_can_be_written(cli, serve, connect, store, locked):
    kept = cli("add", "Keep this.", "--json").json()["id"]
    path = store.parent if locked == "folder" else store
    mode = path.stat().st_mode
    path.chmod(mode & 0o555)
    with obeying_file_modes():
        server = serve()
        client = connect(server.url)
        assert "read-only" in client.error("ingest_memory", text="Refused.", wait=False)
        assert server.http("/health")[0] == 503
        path.chmod(mode)
        assert_well(server, client, kept)
