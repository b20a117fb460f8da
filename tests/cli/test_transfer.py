"""`agent-memory move`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agent_memory.config import load_settings
from agent_memory.errors import StoreError
from agent_memory.memory.admin.backups import move
from agent_memory.store.tables import metadata
from tests.support.postgres import run_sql

AWKWARD = "Tabs\tand \\N, a line\n\\.\r\nof 缓存 🎉 and 'quotes' survive."


def test_a_moved_store_answers_as_the_file_did(cli, serve, connect, postgres_url, db):
    server = serve()
    old = connect(server.url)
    first = old.save("Staging listens on port 8081.", project="shop", tags=["ports"], importance=0.3)
    second = old.save("Staging listens on port 9090 because 8081 was taken.", project="shop", supersedes=[first])
    old.call("update_memory", id=second, text="Staging listens on port 9091.", pinned=True)
    awkward = old.save(AWKWARD)
    old.call("load_document", name="guide.md", text="# Guide\n\nDrain the queue before a deploy.\n")
    purged = old.save("This note is purged, and its id with it.")
    cli("forget", purged, "--purge", "--yes")

    def answers(client):
        return (
            client.call("get_memories", ids=[first, second, awkward], history=True),
            client.call("read_document", name="guide.md", lines="1-3"),
            [client.ids("which socket does the test system use", mode="semantic"), client.ids("drain", mode="keyword")],
        )

    expected = answers(old)
    server.stop()
    token = cli("token", "create", "laptop").out.strip()
    before = Path(db).read_bytes()

    moved = cli("move", postgres_url, "--json").json()
    assert set(moved["rows"]) == set(metadata.tables) and moved["rows"]["memories"] == 4
    assert Path(db).read_bytes() == before
    blobs = "SELECT id, sentence, tokens FROM vectors ORDER BY id"
    with closing(sqlite3.connect(db)) as file:
        assert run_sql(postgres_url, blobs) == file.execute(blobs).fetchall() != []
    cli("verify", MEMORY_DB=postgres_url)
    new = connect(serve(MEMORY_DB=postgres_url).url, token=token)
    assert answers(new) == expected
    assert new.save("A note after the move.") == purged + 1


def test_a_target_keeps_its_tokens_and_is_refused_once_it_has_memories(cli, postgres_url, db):
    cli("add", "The cache is Redis.")
    cli("token", "create", "laptop")
    cli("token", "create", "team", MEMORY_DB=postgres_url)
    assert "tokens were kept" in cli("move", "--from", db, MEMORY_DB=postgres_url).out
    assert run_sql(postgres_url, "SELECT name FROM tokens") == [("team",)]

    cli("add", "The queue is RabbitMQ.")
    assert "already holds memories" in cli("move", postgres_url, check=False).err
    assert run_sql(postgres_url, "SELECT text FROM memories") == [("The cache is Redis.",)]


def test_a_write_during_the_copy_undoes_the_move_which_can_be_run_again(cli, environ, postgres_url):
    cli("add", "The cache is Redis.")

    def write_meanwhile(step):
        if step == "Building the indexes":
            cli("add", "The queue is RabbitMQ.")

    with pytest.raises(StoreError, match="Stop the server"):
        move(load_settings(environ), load_settings(environ | {"MEMORY_DB": postgres_url}), write_meanwhile)
    assert run_sql(postgres_url, "SELECT count(*) FROM memories") == [(0,)]
    assert cli("move", postgres_url, "--json").json()["rows"]["memories"] == 2


def test_a_wrong_source_or_target_is_refused_before_anything_is_made(cli, postgres_url, db, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Not a database, though long enough to have a header. " * 9)
    assert "no store at" in cli("move", postgres_url, check=False).err
    assert "notes.txt" in cli("move", postgres_url, "--from", notes, check=False).err
    assert "not a PostgreSQL URL" in cli("move", "other.db", check=False).err
    assert "--from" in cli("move", MEMORY_DB=postgres_url, check=False).err
    assert run_sql(postgres_url, "SELECT to_regclass('meta')") == [(None,)] and not Path(db).exists()
