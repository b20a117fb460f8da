"""Stores of every earlier format still open. `record.py` writes the files that these tests read."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agent_memory.memory.admin.tokens import authenticate
from agent_memory.memory.admin.verify import verify
from agent_memory.records import Access
from agent_memory.store.migrations import latest_version
from tests.compatibility import sample


def without_additions(answer, recorded):
    """The answer without the fields that were added after `recorded` was written."""
    if isinstance(answer, dict) and isinstance(recorded, dict):
        return {key: without_additions(answer[key], recorded[key]) for key in recorded if key in answer}
    if isinstance(answer, list) and isinstance(recorded, list) and len(answer) == len(recorded):
        return [without_additions(*pair) for pair in zip(answer, recorded, strict=True)]
    return answer


@pytest.fixture(params=range(1, latest_version() + 1))
def version(request, db):
    Path(db).parent.mkdir()
    Path(db).write_bytes(gzip.decompress(sample.store_file(request.param).read_bytes()))
    return request.param


def test_a_store_of_each_format_gives_the_answers_that_it_gave(version, ctx):
    for asked in json.loads(sample.answers_file(version).read_bytes()):
        answer = sample.call(ctx, asked["tool"], **asked["arguments"])
        assert without_additions(answer, asked["answer"]) == asked["answer"]
    assert authenticate(ctx, sample.SECRET).access == Access("reader", frozenset({"plant"}), can_write=False)
    before = verify(ctx)
    assert before.problems == (), "what is derived from a text has changed, and needs a migration"
    assert sample.call(ctx, "ingest_memory", text="Written years later.", wait=False)["id"] == before.checked + 1


@pytest.mark.parametrize("version", [5], indirect=True)
@pytest.mark.parametrize(("weight", "is_shown"), [(0.3, True), (0.28, False)])
def test_a_later_note_that_format_5_showed_is_still_shown(version, db, open_api, weight, is_shown):
    with closing(sqlite3.connect(db)) as store, store:
        notes = "SELECT id FROM memories WHERE state = 'current' AND role = 'note' AND outdated_by IS NULL ORDER BY id"
        (earlier,), *_, (later,) = store.execute(notes)
        store.execute("DELETE FROM edges")
        store.execute("INSERT INTO edges VALUES (?, ?, 'follows', 'text', ?, 0, NULL)", (earlier, later, weight))
    assert open_api().get(earlier).newer == (later if is_shown else None)


@pytest.mark.parametrize(("weight", "is_shown"), [(0.3, True), (0.28, False)])
def test_a_later_note_in_an_export_of_format_5_is_shown_as_it_was_after_each_import(cli, tmp_path, weight, is_shown):
    times = dict.fromkeys(("occurred_at", "created_at", "updated_at"), "2025-01-01")
    note = times | {"type": "note", "state": "current", "trust": "user"}
    link = {"source_id": 1, "target_id": 2, "kind": "follows", "origin": "text", "touched_at": "2025-01-01"}
    lines = [
        {"type": "agent-memory-export", "version": 1},
        note | {"id": 1, "text": "The hall is heated by gas."},
        note | {"id": 2, "text": "Installed a heat pump.", "edges": [link | {"weight": weight}]},
        {"type": "agent-memory-end", "memories": 2},
    ]
    exported = "\n".join(map(json.dumps, lines))
    for store in (tmp_path / "first.db", tmp_path / "second.db"):
        cli("import", "-", stdin=exported, MEMORY_DB=store)
        [older] = cli("show", 1, "--json", MEMORY_DB=store).json()["memories"]
        assert older.get("newer") == (2 if is_shown else None)
        exported = cli("export", "-", MEMORY_DB=store).out
        assert json.loads(exported.splitlines()[2])["edges"][0]["weight"] == pytest.approx(0.451 if is_shown else 0.4)


@pytest.mark.parametrize("version", range(6, latest_version() + 1), indirect=True)
def test_stored_hashes_of_lines_still_find_their_turn(version, api, home, new_repo, cli):
    (new_repo("plant") / "b.yaml").write_text(sample.WRITTEN)
    assert "Warm up the hall." in cli("why", "b.yaml:2").out


def test_a_store_of_each_format_is_upgraded_to_the_tables_of_a_new_one(version, cli, db, tmp_path):
    assert cli("migrate", "--json").json().get("upgraded_from", latest_version()) == version
    cli("migrate", MEMORY_DB=tmp_path / "new.db")
    assert sample.structure(db) == sample.structure(tmp_path / "new.db"), "a table has changed, and needs a migration"


@pytest.mark.parametrize("version", range(1, latest_version()), indirect=True)
def test_a_purge_reaches_the_backup_before_an_upgrade_and_leaves_it_in_its_format(version, cli):
    backup = Path(cli("migrate", "--json").json()["backup"])
    before = sample.structure(backup)
    assert all(word in backup.read_bytes() for word in (b"canteen", b"night"))
    for query in ("canteen", "night shift"):
        found = cli("search", query, "--mode", "keyword", "--include-inactive", "--all-projects", "--json").json()
        cli("forget", found["results"][0]["id"], "--purge", "--yes")
    assert not [word for word in (b"canteen", b"night") if word in backup.read_bytes()]
    assert sample.structure(backup) == before and b"Turin" in backup.read_bytes()
    cli("verify", backup)
