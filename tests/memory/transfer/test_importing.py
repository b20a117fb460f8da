"""Importing notes: bad lines, repeats, interruptions and dry runs."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agent_memory.errors import InvalidInputError, StoreError
from agent_memory.memory.transfer.importing import BATCH
from agent_memory.store.queries import jobs
from tests.support.transfer import bring_in, by_text, records

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


@pytest.mark.both_backends
def test_a_line_takes_every_argument_of_ingest(api, write):
    old = api.save("We deploy on Heroku.", project="shop", occurred_at="2023-01-01")
    line = {"text": "We deploy on Fly.io.", "source": "Shop@main", "kind": "decision", "tags": "Ops, hosting"}
    line |= {"importance": "high", "pinned": True, "session": "s1", "supersedes": [old], "wait": False}
    reply = bring_in(api, write("notes.jsonl", [line | {"occurred_at": "2024-05-01T12:00:00+02:00"}]))
    memory = by_text(api)["We deploy on Fly.io."]
    assert (reply.stored, reply.rejected, reply.notes) == (1, (), None)
    assert (memory.project, memory.kind, memory.tags) == ("shop", "decision", ("ops", "hosting"))
    assert (memory.importance, memory.pinned, memory.session, memory.trust) == (0.8, True, "s1", "imported")
    assert memory.occurred_at == datetime(2024, 5, 1, 10, tzinfo=UTC)
    assert api.texts("which host runs the app", mode="semantic") == ["We deploy on Fly.io."]


def test_bad_lines_are_named_and_the_rest_goes_in(cli, api, write):
    lines = [{"text": "Use tabs."}, "", '{"text": ', {"text": "a\0b"}, {"text": "x", "supersedes": 99}, "[" * 9000]
    path = write("notes.jsonl", [*lines, {"text": "x" * 100_001}, {"txet": "y"}, {"text": "Use Helm."}])
    for summary in ("Imported 2 memories, 6 rejected", "Imported 0 memories, 2 already there, 6 rejected"):
        done = cli("import", path, check=False)
        assert done.code == 1 and summary in done.out
        assert [line.split(":")[0] for line in done.err.splitlines()] == [f"line {n}" for n in range(3, 9)]
    assert set(by_text(api)) == {"Use tabs.", "Use Helm."}


@pytest.mark.both_backends
def test_importing_again_changes_nothing_and_brings_nothing_back(api, write):
    path = write("notes.jsonl", [{"text": text} for text in ("Use tabs.", "Ship on Fridays.", "Port is 81.")])
    bring_in(api, path)
    api.forget_memory(id=by_text(api)["Ship on Fridays."].id)
    api.update_memory(id=by_text(api)["Port is 81."].id, text="Port is 82.")
    before = records(api)
    assert bring_in(api, path).already_there == 3
    assert records(api) == before
    assert bring_in(api, path, project="shop").stored == 3


def test_a_fact_that_holds_again_on_a_later_date_is_current(api, write):
    ports = {"2024-01-01": 8081, "2024-02-01": 8082, "2024-03-01": 8081}
    path = write("notes.jsonl", [{"text": f"Staging uses port {port}.", "date": day} for day, port in ports.items()])
    bring_in(api, path)
    before, known = records(api), by_text(api)
    assert known["Staging uses port 8082."].outdated_by == known["Staging uses port 8081."].id
    bring_in(api, path)
    assert records(api) == before


def test_an_import_that_failed_halfway_carries_on(api, db, write):
    path = write("notes.jsonl", [{"text": f"n{number}"} for number in range(BATCH + 5)])
    assert not records(api)
    with closing(sqlite3.connect(db)) as behind_its_back:
        fault = f"WHEN new.text = 'n{BATCH + 2}' BEGIN SELECT raise(ABORT, 'fault'); END"
        behind_its_back.execute(f"CREATE TRIGGER fault BEFORE INSERT ON memories {fault}")
        with pytest.raises(StoreError):
            bring_in(api, path)
        behind_its_back.execute("DROP TRIGGER fault")
    reply = bring_in(api, path)
    assert (reply.stored, reply.already_there, len(records(api))) == (5, BATCH, BATCH + 5)


@pytest.mark.both_backends
def test_two_imports_at_once_store_each_note_once(api, write):
    path = write("notes.jsonl", [{"text": f"n{number % 30}"} for number in range(40)])
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: bring_in(api, path), range(2)))
    assert sum(reply.stored for reply in replies) == len(records(api)) == 30


def test_a_dry_run_foretells_the_import_and_makes_no_store(cli, db, write):
    path = write("notes.csv", "text,date\nUse tabs.,2024-05-01\nUse tabs.,2024-05-01\nUse Helm.,soon\n")
    dry = cli("import", path, "--dry-run", "--json", check=False)
    assert not Path(db).parent.exists()
    assert dry.json()["preview"] == ["  (2024-05-01, global, general) Use tabs."]
    real = cli("import", path, "--json", check=False)
    assert (dry.code, real.code) == (1, 1)
    assert {name: dry.json()[name] for name in real.json()} == real.json()
    assert cli("import", path, "--dry-run", "--json", check=False).json()["stored"] == 0


def test_no_field_carries_a_secret_into_the_store(api, db, write):
    fields = ("text", "source", "session", "summary", "tags", "entities", "topics", "project")
    note = dict.fromkeys(fields, f"use {TOKEN}")
    times = dict.fromkeys(("occurred_at", "created_at", "updated_at", "valid_from", "valid_until"), "2024-01-01")
    own = note | times | {"id": 7, "type": "note", "state": "current", "revision": 2, "version": 2}
    own |= {name: [f"use {TOKEN}"] for name in ("tags", "entities", "topics")}
    own |= {"text": f"or {TOKEN}", "author": TOKEN, "versions": [own | {"version": 1, "revision": 1}]}
    document = own | {"id": 8, "type": "document", "document": {"name": TOKEN, "text": TOKEN, "library": TOKEN}}
    reply = bring_in(api, write("notes.jsonl", [note, own, document]))
    assert (reply.stored, reply.rejected) == (3, ()) and reply.redacted
    assert TOKEN.lower() not in repr(records(api)).lower()
    assert not any(TOKEN.lower().encode() in file.read_bytes().lower() for file in Path(db).parent.glob("*.db*"))


def test_a_secret_is_redacted_before_a_file_is_split_or_a_field_is_cut(no_embedder, api, write):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2
    key = f"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{body}\n-----END PGP PRIVATE KEY BLOCK-----"
    assert bring_in(api, write("CLAUDE.md", f"Sign releases with\n\n{key}\n")).redacted == ("private_key",)
    note = {"text": "Use tabs.", "summary": "a " * 4985 + TOKEN}
    assert bring_in(api, write("notes.jsonl", [note])).redacted == ("github_token",)
    assert body not in repr(records(api)) and TOKEN[:20] not in repr(records(api))


def test_summaries_are_queued_only_when_asked_for(api, write):
    for text, enrich in (("Use tabs.", False), ("Use Helm.", True)):
        bring_in(api, write("notes.jsonl", [{"text": text}]), enrich=enrich)
        with api.ctx.read() as tx:
            assert jobs.any_left(tx, "enrich") == enrich


def test_without_an_embedder_notes_go_in_and_the_reply_says_what_is_missing(cli, api, write, tmp_path):
    (tmp_path / "empty").mkdir()
    done = cli("import", write("notes.jsonl", [{"text": "Use tabs."}]), MEMORY_EMBEDDING_MODEL=tmp_path / "empty")
    assert "keyword only" in done.out and api.texts("tabs", mode="keyword") == ["Use tabs."]


def test_one_unreadable_file_does_not_stop_the_others(cli, api, write):
    good = write("a.jsonl", [{"text": "Use tabs."}])
    done = cli("import", good.with_name("gone.csv"), good, "-", stdin=json.dumps(["Use Helm."]), check=False)
    assert done.code == 1 and "gone.csv cannot be read" in done.err
    assert set(by_text(api)) == {"Use tabs.", "Use Helm."}


def test_the_store_is_not_imported_into_itself(api, db):
    api.save("Use tabs.")
    with pytest.raises(InvalidInputError, match="the store itself"):
        bring_in(api, db)
