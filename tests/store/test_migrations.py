"""Upgrades: the machinery with steps made up for the purpose, and the real steps on both back ends."""

import gzip
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from agent_memory.embedding import sentence_vector
from agent_memory.errors import StoreError
from agent_memory.store.migrations import latest_version
from agent_memory.store.sqlite.backend import SqliteBackend
from tests.support.damage import dump, rows, tamper, with_steps
from tests.support.postgres import run_sql, scratch_database
from tests.support.samples import PNG


def add_column(connection):
    connection.exec_driver_sql("ALTER TABLE memories ADD COLUMN colour TEXT DEFAULT 'red'")


def fail(connection):
    connection.exec_driver_sql("SELECT * FROM no_such_table")


def lose_memories(connection):
    connection.exec_driver_sql("DELETE FROM memories")


def open_with(store, *steps, read_only=False):
    with with_steps(*steps), closing(SqliteBackend(store, read_only=read_only)) as backend:
        backend.check_health()


@pytest.fixture
def store(cli, db):
    cli("add", "Keep this.")
    return Path(db)


def test_an_upgrade_is_backed_up_and_the_backup_is_the_way_back(cli, store):
    before = dump(store)
    with pytest.raises(StoreError, match="agent-memory migrate"):
        open_with(store, add_column, read_only=True)
    assert dump(store) == before
    open_with(store, add_column)
    assert rows(store, "SELECT text, colour FROM memories") == [("Keep this.", "red")]
    [backup] = store.parent.glob("backups/*")
    assert dump(backup) == before
    assert "newer" in cli("status", check=False).err
    cli("restore", backup, "--yes")
    assert cli("migrate", "--check", "--json").json()["format"] == latest_version()


@pytest.mark.parametrize("bad_step", [fail, lose_memories])
def test_a_store_gets_all_steps_or_none(store, bad_step):
    before = dump(store)
    with pytest.raises(StoreError):
        open_with(store, add_column, bad_step)
    assert dump(store) == before


def test_a_backup_of_an_older_format_is_upgraded_as_it_is_restored(cli, store, tmp_path):
    cli("backup", tmp_path / "old.db")
    open_with(store, add_column)
    with with_steps(add_column):
        SqliteBackend(store).backups.restore(tmp_path / "old.db", force=False)
    assert rows(store, "SELECT text, colour FROM memories") == [("Keep this.", "red")]


def to_format_1(db):
    """Undoes the later formats. For SQLite, the compatibility tests also have a real store of that format."""
    tamper(db, "DROP TABLE written_lines")
    tamper(db, "DROP TABLE purges; ALTER TABLE memories DROP seen_at; ALTER TABLE waiting_media DROP may_send")
    tamper(db, "ALTER TABLE memories DROP checked_at; ALTER TABLE memories DROP absent")
    tamper(db, "ALTER TABLE insight_sources DROP quote")
    for table in ("memories", "versions"):
        for column in ("files", "recall_when"):
            tamper(db, f"ALTER TABLE {table} DROP COLUMN {column}")
    tamper(db, "ALTER TABLE vocabulary DROP COLUMN activity")
    tamper(db, "DROP TABLE shared_notes; DROP TABLE shared_files")
    tamper(db, "DROP TABLE captures; DROP TABLE recalls; DROP INDEX activity_by_time")
    tamper(db, "DROP TABLE file_names; DROP TABLE imported_files; CREATE TABLE signatures (key BIGINT)")
    is_postgres = str(db).startswith("postgres")
    for id_, blob in (run_sql if is_postgres else rows)(db, "SELECT id, sentence FROM vectors"):
        halves = sentence_vector(blob).astype("<f2").tobytes().hex()
        literal = rf"'\x{halves}'" if is_postgres else f"x'{halves}'"
        tamper(db, f"UPDATE vectors SET sentence = {literal} WHERE id = {id_}")
    if is_postgres:
        tamper(db, "UPDATE vector_signs SET space = 1, bits = bits::bit(384)")
    tamper(db, "UPDATE meta SET value = '1' WHERE key = 'agent_memory_format'")


@pytest.mark.both_backends
def test_notes_of_format_1_get_the_files_that_they_name(cli, db, open_api):
    cli("add", "Rates are in billing/rates.csv.")
    to_format_1(db)
    reply = cli("migrate", "--json").json()
    assert reply["upgraded_from"] == 1 and Path(reply["backup"]).is_file()
    api = open_api()
    api.save("Newer, and about no file.")
    assert api.best("", files=["billing/rates.csv"]).files == ("billing/rates.csv",)
    cli("verify")


@pytest.mark.both_backends
def test_older_notes_are_found_by_meaning_straight_after_an_upgrade(cli, db, open_api):
    cli("add", "Releases are rolled out with Helm charts.")
    cli("add", "The cafeteria serves soup on Fridays.")
    to_format_1(db)
    reply = open_api().search_memories("what is there for lunch?", mode="semantic")
    assert (reply.results[0].id, reply.degraded) == (2, None)
    cli("verify")


def test_the_dump_before_an_upgrade_of_postgresql_is_the_way_back(cli, postgres_url, postgres_server):
    cli("add", "Tabs\tand a line that ends a COPY:\n\\.\n备件", MEMORY_DB=postgres_url)
    to_format_1(postgres_url)
    everything = "SELECT m::text, p::text, nextval('memories_id_seq') > m.id FROM memories m, passages p"
    before = run_sql(postgres_url, everything)
    backup = Path(cli("migrate", "--json", MEMORY_DB=postgres_url).json()["backup"])
    with scratch_database(postgres_server) as earlier:
        cli("migrate", MEMORY_DB=earlier)
        to_format_1(earlier)
        psql = shutil.which("psql", path=run_sql(earlier, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")[0][0])
        subprocess.run([psql or "psql", "-q", earlier], input=gzip.decompress(backup.read_bytes()), check=True)
        assert run_sql(earlier, everything) == before


def test_postgresql_is_not_upgraded_without_its_backup(cli, postgres_url, tmp_path):
    cli("migrate", MEMORY_DB=postgres_url)
    to_format_1(postgres_url)
    (tmp_path / "backups").write_text("in the way")
    assert "backup cannot be written" in cli("migrate", check=False, MEMORY_DB=postgres_url).err
    assert run_sql(postgres_url, "SELECT value FROM meta WHERE key = 'agent_memory_format'") == [("1",)]


def test_a_purge_deletes_the_dump_of_postgresql_only_if_it_holds_the_text(cli, postgres_url):
    cli("add", "The client is Quillfeather.", MEMORY_DB=postgres_url)
    to_format_1(postgres_url)
    backup = Path(cli("migrate", "--json", MEMORY_DB=postgres_url).json()["backup"])
    unfinished = shutil.copy(backup, backup.with_name(f".{backup.name}.0a1b2c3d.part"))
    cli("add", "Written after the upgrade.", MEMORY_DB=postgres_url)
    cli("forget", 2, "--purge", "--yes", MEMORY_DB=postgres_url)
    assert backup.exists() and not unfinished.exists()
    assert f"Deleted {backup}" in cli("forget", 1, "--purge", "--yes", MEMORY_DB=postgres_url).out
    assert not list(backup.parent.iterdir())


@pytest.mark.both_backends
def test_media_that_waited_in_an_older_store_is_held_after_the_upgrade(cli, db, write):
    cli("load", write("a.png", PNG), check=False)
    to_format_1(db)
    assert "1 media file that you loaded earlier" in cli("model", "gemini", check=False).out


def test_an_insight_that_an_older_store_or_export_calls_stale_is_invalidated(cli, db, tmp_path):
    cli("add", "Deploys go out on Tuesdays.")
    to_format_1(db)
    tamper(db, "UPDATE memories SET state = 'stale', ended_at = created_at")
    exported = cli("export", "-").out
    assert rows(db, "SELECT state FROM memories") == [("invalidated",)]
    (old := tmp_path / "old.jsonl").write_text(exported.replace('"invalidated"', '"stale"'))
    assert '"stale"' in old.read_text()
    cli("import", old, MEMORY_DB=(new := tmp_path / "new.db"))
    assert rows(new, "SELECT state FROM memories") == [("invalidated",)]
