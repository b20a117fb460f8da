"""Each kind of file that import takes, in the shape that its maker writes."""

import json
from datetime import UTC, datetime

import pytest

from agent_memory.errors import InvalidInputError
from tests.support.transfer import Read, bring_in, by_text


def test_the_reference_servers_graph_becomes_sentences_that_name_their_subject(api, write):
    graph = [
        {"type": "entity", "name": "Billing", "entityType": "service", "observations": ["Sends invoices", "Is slow"]},
        {"type": "entity", "name": "Ledger", "entityType": "service", "observations": []},
        {"type": "relation", "from": "Billing", "to": "Ledger", "relationType": "writes_to"},
    ]
    assert bring_in(api, write("memory.json", graph)).format == "MCP knowledge graph"
    texts = ["Billing (service): Sends invoices", "Billing (service): Is slow", "Ledger (service)"]
    assert list(by_text(api)) == [*texts, "Billing writes to Ledger."]
    assert api.texts("What writes to Ledger?")[0] == "Billing writes to Ledger."
    # As its read_graph tool returns it.
    untyped = [{name: value for name, value in item.items() if name != "type"} for item in graph]
    assert bring_in(api, write("graph.json", {"entities": untyped[:2], "relations": untyped[2:]})).already_there == 4


def test_mem0_keeps_its_times_and_owners_and_may_have_nulls(api, write):
    full = {"id": "a", "memory": "Likes tea", "hash": "h", "metadata": {"category": "food"}, "user_id": "ann"}
    full |= {"created_at": "2025-03-01T09:00:00.5-08:00", "updated_at": "2025-04-01T00:00:00+00:00", "run_id": "r1"}
    bare = {"id": "b", "memory": "Uses vim", "hash": None, "metadata": None, "created_at": None, "updated_at": None}
    related = {"source": "ann", "relationship": "works_at", "target": "acme"}
    reply = bring_in(api, write("all.json", {"results": [full, bare], "relations": [related]}))
    tea = by_text(api)["Likes tea"]
    assert (reply.format, reply.notes) == ("mem0", None)
    assert list(by_text(api)) == ["Likes tea", "Uses vim", "ann works at acme."]
    assert (tea.tags, tea.session, tea.updated_at) == (("food", "user:ann"), "r1", datetime(2025, 4, 1, tzinfo=UTC))
    assert tea.created_at == tea.occurred_at == datetime(2025, 3, 1, 17, 0, 0, 500_000, UTC)


def test_mem0s_result_may_also_be_printed(write):
    result = {"results": [{"id": "a", "memory": 'Doesn\'t like "tea"', "hash": None, "created_at": None}]}
    assert Read(write("all.txt", f"{result}\n")).texts == ['Doesn\'t like "tea"']
    with pytest.raises(InvalidInputError, match="single quotes"):
        Read(write("all.txt", "{'results': open('x')}"))


@pytest.mark.parametrize("size", [19, 20, 21])
def test_a_mem0_file_of_just_one_page_says_that_more_may_be_missing(write, size):
    results = [{"id": str(number), "memory": f"Fact {number}"} for number in range(size)]
    assert ("top_k" in Read(write("all.json", {"results": results})).remarks) == (size == 20)


def test_mcp_memory_service_has_epoch_times_and_its_own_types(write):
    memory = {"content": "Use Helm", "content_hash": "h", "tags": ["Ops"], "created_at": 1714557600.25}
    memory |= {"updated_at": 1714557700.0, "memory_type": "decision", "metadata": {"mood": "calm"}, "store": "default"}
    memories = [memory | {"export_source": "pc", "embedding": [0.1]}, memory | {"memory_type": "error", "store": "b"}]
    read = Read(write("export.json", {"export_metadata": {"total_memories": 2}, "memories": memories}))
    assert read.format == "mcp-memory-service" and read.remarks.endswith("left out: 'metadata.mood'.")
    assert [(one.kind, one.tags) for one in read.requests] == [
        ("decision", ("Ops",)),
        (None, ("Ops", "error", "store:b")),
    ]
    assert read.requests[0].occurred_at == datetime(2024, 5, 1, 10, 0, 0, 250_000, UTC)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_loses_only_its_bad_items(write, indent):
    read = Read(write("notes.txt", json.dumps([{"text": "One"}, "Two", 3, {"Content": "Four"}], indent=indent)))
    assert read.texts == ["One", "Two", "Four"]
    assert list(read.rejected) == ["line 6" if indent else "line 1, item 3"]


@pytest.mark.parametrize("rest", [' {"text": "a "b"},\n {"text": "Two"}\n]', ' {"text": "Tw', ' {"text": "Two"}\n\n'])
def test_a_json_array_that_is_broken_or_cut_off_is_refused_with_the_line(write, rest):
    read = Read(write("notes.json", '[\n {"text": "One"},\n' + rest))
    assert not read.texts and list(read.rejected) == ["line 3"]


def test_a_file_too_large_to_hold_is_read_like_a_small_one(write):
    padding = " " * 5_000_000
    for encoding in ("utf-8-sig", "utf-16"):
        read = Read(write("a.jsonl", f'{{"text": "Café"}}\r\n{padding}\r\n{{"text": \r\n{{"text": "Two"}}', encoding))
        assert (read.texts, list(read.rejected)) == (["Café", "Two"], ["line 3"])


def test_comments_and_stray_commas_in_json_are_passed_over(write):
    text = '// Mine\n[\n  /* first */ {"text": "See http://a/b, ]",},\n  {"text": "a\tb"}, // last\n]\n'
    read = Read(write("a.json", text))
    assert (read.texts, read.rejected) == (["See http://a/b, ]", "a\tb"], {})


@pytest.mark.parametrize(
    ("paging", "said"),
    [
        ({"count": 240, "next": "https://example.invalid/?page=2", "previous": None}, "1 of 240"),
        ({"next": None, "previous": "https://example.invalid/?page=1"}, "other pages"),
        ({"count": 1, "next": None, "previous": None}, None),
    ],
)
def test_one_page_of_an_export_says_that_there_are_others(api, write, paging, said):
    reply = bring_in(api, write("page.json", paging | {"results": [{"id": "a", "memory": "Likes tea"}]}))
    assert reply.stored == 1 and (said in reply.notes[0] if said else not reply.notes)
