"""The hashes of written lines: added to turns that have none, kept by whatever moves a store, and erased by a purge."""

import gzip
import json
from pathlib import Path

import pytest
from sqlalchemy import delete, select

from agent_memory.capture import uncaptured
from agent_memory.memory.sessions.old_lines import fill_in_lines
from agent_memory.store import migrations
from agent_memory.store.queries import meta
from agent_memory.store.tables import written_lines
from agent_memory.text.lines import Trace, new_lines
from tests.compatibility import sample
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("home")


def code(name):
    return f"{name}_timeout = settings.read('{name}')\n"


@pytest.fixture
def write(new_session, repo):
    def turn(name):
        session = new_session()
        session.prompt(f"Give the {name} a timeout.")
        session.tool("Write", "Written.", file_path=str(repo / f"{name}.py"), content=code(name))
        session.answer("It has one now.")
        (repo / f"{name}.py").write_text(code(name))
        return session

    return turn


@pytest.fixture
def is_traced(cli):
    return lambda name, **settings: f"(episode; wrote {name}.py:1)" in cli("why", f"{name}.py:1", **settings).out


def hashes(api):
    with api.ctx.read() as tx:
        return Trace.WROTE.among(tx.execute(select(written_lines.c.hash)).scalars())


def as_after_the_upgrade(api):
    with api.ctx.write() as tx:
        tx.execute(delete(written_lines))
        meta.put(tx, migrations.LINES_DUE_KEY, '["shop"]')


@pytest.mark.both_backends
def test_learn_adds_lines_to_a_turn_that_has_none(write, cli, api, is_traced):
    write("mailer")
    cli("learn")
    as_after_the_upgrade(api)
    assert not is_traced("mailer")
    assert cli("learn", "--json").json()["episodes"] == 0
    assert is_traced("mailer")


def test_a_line_with_a_private_word_is_not_hashed(new_session, repo, cli, api):
    session = new_session()
    session.prompt("Give the mailer a timeout, and the host <private>zanzibar</private> too.")
    session.tool("Write", "Written.", file_path=str(repo / "a.py"), content=code("mailer") + code("zanzibar"))
    session.answer("Both have one.")
    cli("learn")
    assert hashes(api) >= {*new_lines("", code("mailer"))} and hashes(api).isdisjoint(new_lines("", code("zanzibar")))


def test_the_upgrade_notes_the_projects_that_have_turns(db, open_api):
    Path(db).parent.mkdir()
    Path(db).write_bytes(gzip.decompress(sample.store_file(5).read_bytes()))
    with open_api().ctx.read() as tx:
        assert meta.get(tx, migrations.LINES_DUE_KEY) == '["plant"]'


def test_a_server_fills_in_lines_by_itself(write, cli, api, serve, is_traced):
    write("mailer")
    cli("learn")
    cli("project", "rename", "shop", "store")
    as_after_the_upgrade(api)
    serve()
    eventually(lambda: hashes(api))
    assert is_traced("mailer")


@pytest.mark.both_backends
def test_lines_are_filled_in_once_and_only_for_turns_that_are_kept(write, cli, api):
    sessions = {name: write(name) for name in ("mailer", "forgotten", "purged", "excluded", "deleted")}
    cli("learn")
    cli("forget", api.best("forgotten", mode="keyword").id)
    cli("forget", api.best("purged", mode="keyword").id, "--purge", "--yes")
    uncaptured.exclude(str(sessions["excluded"].path))
    sessions["deleted"].path.unlink()
    write("uncaptured")
    as_after_the_upgrade(api)
    before = api.hits("", include_inactive=True, limit=50)
    fill_in_lines(api.ctx)
    assert hashes(api) == set(new_lines("", code("mailer")))
    assert api.hits("", include_inactive=True, limit=50) == before
    as_after_the_upgrade(api)
    fill_in_lines(api.ctx)
    assert not hashes(api)


@pytest.mark.both_backends
def test_lines_survive_an_export_also_into_a_store_that_has_the_turn(write, cli, api, tmp_path, is_traced):
    write("mailer")
    cli("learn")
    cli("export", file := tmp_path / "all.jsonl")
    other = {"MEMORY_DB": tmp_path / "other.db"}
    cli("add", "This takes the turn's id.", **other)
    cli("import", file, **other)
    as_after_the_upgrade(api)
    cli("import", file)
    assert is_traced("mailer") and is_traced("mailer", **other)
    cli("verify", **other)


def test_a_line_of_an_export_with_damaged_hashes_is_rejected(write, cli, tmp_path):
    write("mailer")
    cli("learn")
    cli("export", file := tmp_path / "all.jsonl")
    header, turn, footer = file.read_text().splitlines()
    file.write_text("\n".join([header, json.dumps(json.loads(turn) | {"line_hashes": [2**70]}), footer]))
    result = cli("import", file, check=False, MEMORY_DB=tmp_path / "other.db")
    assert "line_hashes" in result.out + result.err


@pytest.mark.both_backends
def test_lines_survive_a_rename_and_a_merge(write, cli, api, is_traced):
    write("mailer")
    cli("learn")
    api.save("Orders ship on Mondays.", project="market")
    cli("project", "rename", "shop", "store")
    assert is_traced("mailer")
    cli("project", "merge", "store", "market")
    assert is_traced("mailer")
    cli("verify")


def test_lines_survive_a_restore_and_the_move_to_postgres(write, cli, tmp_path, postgres_url, is_traced):
    write("mailer")
    cli("learn")
    cli("backup", copy := tmp_path / "copy.db")
    restored = {"MEMORY_DB": tmp_path / "restored.db"}
    cli("restore", copy, "--yes", **restored)
    cli("move", postgres_url, **restored)
    assert is_traced("mailer", **restored) and is_traced("mailer", MEMORY_DB=postgres_url)
    cli("verify", MEMORY_DB=postgres_url)


@pytest.mark.both_backends
def test_a_purge_erases_a_turns_lines_and_learn_does_not_bring_them_back(write, cli, api):
    write("mailer"), write("scanner")
    cli("learn")
    cli("forget", api.best("mailer", mode="keyword").id, "--purge", "--yes")
    cli("learn")
    assert hashes(api) == set(new_lines("", code("scanner")))


def test_a_purge_erases_them_from_the_bytes_of_the_store_and_its_backups(write, cli, db):
    write("mailer"), write("scanner")
    cli("learn")
    cli("backup")
    # As SQLite stores an integer of this size.
    purged, kept = (new_lines("", code(name))[0].to_bytes(5) for name in ("mailer", "scanner"))
    files = [Path(db), *Path(db).parent.glob("backups/*.db")]
    assert len(files) == 2 and all(purged in file.read_bytes() for file in files)
    cli("forget", cli("search", "mailer", "--mode", "keyword", "--json").json()["results"][0]["id"], "--purge", "--yes")
    assert [(purged in file.read_bytes(), kept in file.read_bytes()) for file in files] == [(False, True)] * 2
