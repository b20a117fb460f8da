"""always-on-memory-agent's memory.db: imported, or upgraded where MEMORY_DB points at it."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agent_memory.app import App
from agent_memory.config import load_settings
from agent_memory.errors import InvalidInputError, StoreError
from agent_memory.memory.admin.verify import verify
from tests.support.transfer import bring_in, by_text, records

KILLED_HALFWAY = """
import os, sys
from pathlib import Path
from agent_memory.store.always_on import upgrading
with upgrading(Path(sys.argv[1])) as upgrade:
    upgrade.connection.exec_driver_sql("PRAGMA cache_size=1")
    upgrade.connection.exec_driver_sql("INSERT INTO meta VALUES ('filler', hex(randomblob(1000000)))")
    os._exit(9)
"""


@pytest.fixture
def always_on():
    """always_on(path, *statements) makes a store as always-on-memory-agent leaves it, with a deleted last memory."""

    def make(path, *statements):
        links = '[{"linked_to": %s, "relationship": "same café"}]'
        memories = [
            (3, "shop@main", "The café opens at 7.", "Opening", '["Zürich"]', '"cafes, hours"', links % 41, 0.9),
            (41, "ann@example.org", "Sunday is a rest day.", "Sundays", "[]", '["hours"]', links % '"3"', "high"),
            (42, "", "Log in with password=hunter2-x9Q!", "password=hunter2-x9Q!", "null", "", "oops", 7),
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db:
            db.executescript(
                """
                CREATE TABLE memories (id INTEGER PRIMARY KEY AUTOINCREMENT, source, raw_text, summary, entities,
                    topics, connections, importance, created_at DEFAULT '2026-02-01T09:00:00+00:00',
                    consolidated DEFAULT 1);
                CREATE TABLE consolidations (id INTEGER PRIMARY KEY AUTOINCREMENT, source_ids, summary, insight,
                    created_at);
                CREATE TABLE processed_files (path PRIMARY KEY, processed_at);
                INSERT INTO memories (id) VALUES (50);
                DELETE FROM memories;
                INSERT INTO consolidations VALUES (1, '[3, "41", 50]', 'Hours', 'It opens early.', '2026-02-02');
                """
            )
            columns = "id, source, raw_text, summary, entities, topics, connections, importance"
            db.executemany(f"INSERT INTO memories ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", memories)
            db.commit()
            for statement in statements:
                db.execute(statement)
                db.commit()
        return path

    return make


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def assert_moved_in(api):
    every = records(api)
    cafe, sunday, login, insight = (every[own] for own in (3, 41, 42, 51))
    assert (cafe.memory.project, cafe.memory.summary, cafe.memory.topics) == ("shop", "Opening", ("cafes", "hours"))
    assert cafe.memory.created_at == cafe.memory.occurred_at == datetime(2026, 2, 1, 9, tzinfo=UTC)
    assert (sunday.memory.project, sunday.memory.importance, login.memory.importance) == ("global", 0.8, 1.0)
    assert [(edge.source_id, edge.target_id, edge.reason) for edge in cafe.edges] == [(3, 41, "same café")]
    assert (insight.memory.role, insight.memory.text, insight.sources) == ("insight", "It opens early.", (3, 41))
    assert "hunter2" not in repr(every) and len(every) == 4
    assert api.texts("café", mode="keyword") == ["The café opens at 7."]


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_it_is_backed_up_and_upgraded_with_its_ids(always_on, db, open_api, journal):
    before = dump(always_on(Path(db), f"PRAGMA journal_mode={journal}"))
    api = open_api()
    assert_moved_in(api)
    assert not verify(api.ctx).problems and b"hunter2" not in Path(db).read_bytes()
    assert_moved_in(open_api())
    [backup] = Path(db).parent.glob("backups/*")
    assert dump(backup) == before


def test_the_id_of_a_deleted_memory_is_not_used_again(always_on, db, open_api):
    always_on(Path(db), "DELETE FROM consolidations")
    assert open_api().save("A new note.") == 51


def test_two_starts_at_once_upgrade_it_once(always_on, db, open_api):
    always_on(Path(db))
    with ThreadPoolExecutor() as pool:
        for api in list(pool.map(lambda _: open_api(), range(3))):
            assert_moved_in(api)
    assert len(list(Path(db).parent.glob("backups/*"))) == 1


def test_an_upgrade_that_was_killed_starts_again(always_on, db, open_api):
    before = always_on(Path(db)).read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY, db], check=False).returncode == 9
    assert Path(db).read_bytes() != before
    assert_moved_in(open_api())


def test_an_upgrade_that_fails_leaves_the_old_store(always_on, db, open_api):
    before = dump(always_on(Path(db)))
    Path(db).with_name("backups").write_text("A file is in the way.")
    with pytest.raises(StoreError):
        open_api()
    assert dump(db) == before


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE memories ADD COLUMN embedding",
        "CREATE TABLE users (name)",
        "DROP TABLE consolidations",
        "ALTER TABLE memories RENAME COLUMN raw_text TO body",
    ],
)
def test_any_other_database_is_refused_untouched(always_on, db, open_api, change):
    path = always_on(Path(db), change)
    before = path.read_bytes()
    with pytest.raises(StoreError, match="untouched"):
        records(open_api())
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_reader_does_not_upgrade(always_on, db, environ):
    before = always_on(Path(db)).read_bytes()
    with (
        pytest.raises(StoreError, match="untouched"),
        App(load_settings(environ), read_only=True) as app,
        app.context.read(),
    ):
        pass
    assert Path(db).read_bytes() == before


@pytest.mark.both_backends
def test_import_reads_it_and_its_forks_without_changing_them(always_on, api, tmp_path):
    path = always_on(tmp_path / "old" / "memory.db", "ALTER TABLE memories ADD COLUMN embedding")
    before = path.read_bytes()
    assert [bring_in(api, path).stored for _ in range(2)] == [4, 0]
    assert_moved_in(api)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_import_names_what_other_databases_are(always_on, api, other, tmp_path):
    other.save("Use tabs.")
    other.ctx.store.close()
    foreign = always_on(tmp_path / "foreign.db", "DROP TABLE memories")
    cut = tmp_path / "cut.db"
    cut.write_bytes(foreign.read_bytes()[:200])
    for path, cause in (
        (other.ctx.settings.db, "agent-memory export"),
        (foreign, "not always-on"),
        (cut, "cannot be read"),
    ):
        with pytest.raises(InvalidInputError, match=cause):
            bring_in(api, path)
    assert not by_text(api)


def test_a_purge_reaches_the_copy_from_before_the_upgrade(always_on, cli, db):
    always_on(Path(db))
    cli("forget", 3, 42, "--purge", "--yes")
    [copy] = Path(db).parent.glob("backups/*-adopted-*")
    assert not [word for word in (b"opens", b"hunter2", b"same caf") if word in copy.read_bytes()]
    assert b"Sunday is a rest day." in copy.read_bytes()
