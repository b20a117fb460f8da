"""What was released keeps working. `record.py` writes the files that these tests read."""

import gzip
import json
from pathlib import Path

import pytest

from agent_memory.memory.admin.tokens import authenticate
from agent_memory.memory.admin.verify import verify
from agent_memory.records import Access
from agent_memory.store.migrations import FORMAT_VERSION
from tests.compatibility import sample, surface


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def version(request, db):
    Path(db).parent.mkdir()
    Path(db).write_bytes(gzip.decompress(sample.store_file(request.param).read_bytes()))
    return request.param


def test_a_store_of_each_format_gives_the_answers_that_it_gave(version, ctx):
    for asked in json.loads(sample.answers_file(version).read_bytes()):
        answer = sample.call(ctx, asked["tool"], **asked["arguments"])
        assert surface.breaks(asked["answer"], answer, asked["tool"]) == []
    assert authenticate(ctx, sample.SECRET).access == Access("reader", frozenset({"plant"}), can_write=False)
    before = verify(ctx)
    assert before.problems == (), "what is derived from a text has changed, and needs a migration"
    assert sample.call(ctx, "ingest_memory", text="Written years later.", wait=False)["id"] == before.checked + 1


def test_a_store_of_each_format_is_upgraded_to_the_tables_of_a_new_one(version, cli, db, tmp_path):
    assert cli("migrate", "--json").json().get("upgraded_from", FORMAT_VERSION) == version
    cli("migrate", MEMORY_DB=tmp_path / "new.db")
    assert sample.structure(db) == sample.structure(tmp_path / "new.db"), "a table has changed, and needs a migration"


def test_every_released_tool_command_route_setting_and_method_is_still_there(ctx):
    assert surface.breaks(json.loads(sample.SURFACE.read_bytes()), surface.describe(ctx)) == []


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"flags": ["--json", "--yes"], "positional": ["id", "text"], "required": [], "added": 1}, True),
        ({"flags": []}, False),
        ({"positional": ["text", "id"]}, False),
        ({"required": ["id", "text"]}, False),
        ({"limit": {"type": "string"}}, False),
        ({"limit": {}}, False),
    ],
)
def test_only_additions_pass(change, allowed):
    released = {"flags": ["--json"], "positional": ["id"], "required": ["id"], "limit": {"type": "integer"}}
    assert (surface.breaks(released, released | change) == []) is allowed
