from pathlib import Path

import pytest

from agent_memory.memory.admin.verify import verify
from agent_memory.memory.write.reindex import reindex
from tests.compatibility.sample import GUIDE, call
from tests.support.damage import rows, spoil_table, tamper


@pytest.fixture
def filled(ctx):
    """Notes 1 and 2, the second with an earlier text, and document 3."""
    call(ctx, "ingest_memory", text="Marta moved the billing job to Postgres.", tags=["billing"], wait=False)
    call(ctx, "ingest_memory", text="The cache holds 2 GB.", wait=False)
    call(ctx, "update_memory", id=2, text="The cache holds 8 GB.")
    call(ctx, "load_document", name="guide", text=GUIDE)
    reindex(ctx)


def found(ctx, **options):
    return {problem.check: list(problem.memories or ()) for problem in verify(ctx, **options).problems}


def best(ctx, query, **arguments):
    return call(ctx, "search_memories", query=query, **arguments)["results"][0]["id"]


HARMS = [
    ("DELETE FROM passages WHERE memory_id = 1", "passages", [1]),
    ("UPDATE passages SET terms = 'other words' WHERE memory_id = 2 AND revision = 1", "passages", [2]),
    ("DELETE FROM passages WHERE memory_id = 3 AND position = 0", "passages", [3]),
    ("DELETE FROM tags", "labels", [1]),
    ("DELETE FROM mentions WHERE memory_id = 1", "labels", [1]),
    ("UPDATE passages SET hints = '' WHERE memory_id = 1", "labels", [1]),
    ("UPDATE vocabulary SET passages = 99", "vocabulary", []),
]


@pytest.mark.both_backends
def test_each_index_that_differs_from_the_text_is_found_and_rebuilt(ctx, db, filled):
    assert found(ctx) == {}
    for harm, check, memories in HARMS:
        tamper(db, harm)
        assert found(ctx)[check] == memories, harm
        assert found(ctx, repair=True) == {}, harm
    assert best(ctx, "billing", tags=["billing"]) == 1
    assert best(ctx, "relief valve") == 3


def test_what_only_sqlite_lets_happen_is_found_and_rebuilt(ctx, db, filled):
    stale_index = (
        "UPDATE sqlite_master SET sql = replace(sql, '(digest)', '(source)') WHERE name = 'memories_by_digest'"
    )
    harms = [
        ("INSERT INTO words(words) VALUES ('delete-all')", "index"),
        ("UPDATE words_data SET block = x'ffffffffffff' WHERE id > 10", "index"),
        ("UPDATE vectors SET sentence = substr(sentence, 1, 8) WHERE id = 1", "vectors"),
        ("DELETE FROM vectors", "vectors"),
        (f"PRAGMA writable_schema=ON; {stale_index}; PRAGMA schema_version=9999", "integrity"),
        ("DELETE FROM memories WHERE id = 2", "references"),
    ]
    for harm, check in harms:
        tamper(db, harm)
        assert check in found(ctx), harm
        assert found(ctx, repair=True) == {}, harm
    reindex(ctx)
    assert best(ctx, "who migrated invoicing?", mode="semantic") == 1


def test_damaged_text_is_named_and_never_passed_off_as_repaired(ctx, cli, db, filled):
    call(ctx, "ingest_memory", text="A fourth.", tags=["fourth"], wait=False)
    call(ctx, "ingest_memory", text="A fifth.", wait=False)
    call(ctx, "ingest_memory", text="A sixth.", wait=False)
    call(ctx, "update_memory", id=6, text="The sixth.")
    tamper(
        db,
        """UPDATE memories SET text = 'Marta moved the billing job to Oracle.' WHERE id = 1;
        UPDATE memories SET text = CAST(x'4dff' AS TEXT) WHERE id = 2;
        UPDATE document_blocks SET data = x'00';
        UPDATE memories SET tags = '["fou' WHERE id = 4;
        UPDATE memories SET state = 'curreft' WHERE id = 5;
        UPDATE versions SET text = 'A sixty.' WHERE memory_id = 6;
        DELETE FROM vocabulary""",
    )
    terms = rows(db, "SELECT terms FROM passages")
    assert found(ctx, repair=True) == {"text": [1, 3, 6], "unreadable": [2, 4, 5]}
    assert rows(db, "SELECT terms FROM passages") == terms
    finished = cli("verify", check=False)
    assert finished.code and "(Memory 1, 3, 6)" in finished.out and "restore" in finished.out


def test_a_repair_writes_nothing_into_a_file_with_damaged_pages(cli, db):
    cli("add", "Keep this.")
    spoil_table(db, "versions")
    before = Path(db).read_bytes()
    assert cli("verify", "--repair", "--json", check=False).json()["problems"][0]["check"] == "integrity"
    assert Path(db).read_bytes() == before
