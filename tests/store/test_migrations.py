"""Upgrades, with steps made up for the purpose, since a store's real ones are held by its fixture."""

from contextlib import closing
from pathlib import Path

import pytest

from agent_memory.errors import StoreError
from agent_memory.store.migrations import FORMAT_VERSION, STEPS
from agent_memory.store.sqlite.backend import SqliteBackend
from tests.support.damage import dump, rows


def add_column(connection):
    connection.exec_driver_sql("ALTER TABLE memories ADD COLUMN colour TEXT DEFAULT 'red'")


def fail(connection):
    connection.exec_driver_sql("SELECT * FROM no_such_table")


def lose_memories(connection):
    connection.exec_driver_sql("DELETE FROM memories")


def open_with(store, *steps, read_only=False):
    with closing(SqliteBackend(store, steps=(*STEPS, *steps), read_only=read_only)) as backend:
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
    assert cli("migrate", "--check", "--json").json()["format"] == FORMAT_VERSION


@pytest.mark.parametrize("bad_step", [fail, lose_memories])
def test_a_store_gets_all_steps_or_none(store, bad_step):
    before = dump(store)
    with pytest.raises(StoreError):
        open_with(store, add_column, bad_step)
    assert dump(store) == before


def test_a_backup_of_an_older_format_is_upgraded_as_it_is_restored(cli, store, tmp_path):
    cli("backup", tmp_path / "old.db")
    open_with(store, add_column)
    SqliteBackend(store, steps=(*STEPS, add_column)).backups.restore(tmp_path / "old.db", force=False)
    assert rows(store, "SELECT text, colour FROM memories") == [("Keep this.", "red")]
