"""An export brings everything back: into an empty store, a store in use, and its own."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from agent_memory.errors import InvalidInputError
from agent_memory.memory.admin.verify import verify
from agent_memory.memory.curate.forget import purge
from agent_memory.memory.curate.maintain import set_trust
from agent_memory.memory.sessions.capture import capture
from agent_memory.memory.write import indexing, linking
from agent_memory.records import Edge, Memory, now
from agent_memory.schemas.curate import TrustRequest
from agent_memory.schemas.sessions import CaptureRequest
from agent_memory.store.queries import graph, insights, memories
from agent_memory.store.tables import metadata
from tests.support.transfer import bring_in, by_text, records, write_out

GUIDE = "# Guide\n\nDas Café öffnet um 7 Uhr.\u2028\n\n## Tills\n\nCount the till twice.\n"
CARRIED = {"memories", "versions", "tags", "edges", "insight_sources", "mentions", "captures", "written_lines"}
CARRIED_WITH_DOCUMENTS = {"documents", "document_texts", "document_blocks"}
DERIVED = {"file_names", "passages", "vectors", "vocabulary"}
OF_THE_MACHINE = {"imported_files", "meta", "jobs", "tokens", "consolidation_turns", "inbox_files", "waiting_media"}
OF_THE_MACHINE |= {"purges", "recalls", "shared_notes", "shared_files"}


def fill(api):
    heroku = api.save("We deploy on Heroku.", project="shop", occurred_at="2025-01-10")
    port = api.save("Staging uses port 8081.", occurred_at="2025-01-01", tags="net", session="s", importance=0.9)
    purge(api.ctx, [api.save("A slip.")])
    api.load_document(name="guide.md", text="An early draft.", project="shop")
    api.load_document(name="guide.md", text=GUIDE, project="shop", library="till", version="2")
    fly = api.save("We deploy on Fly.io.", source="shop@main", occurred_at="2025-06-10", supersedes=[heroku])
    api.save("Staging uses port 8082.", occurred_at="2025-02-01", kind="fact", pinned=True)
    cache = api.save("The cache is Redis.", occurred_at="2025-01-01")
    api.update_memory(id=cache, text="The cache is Valkey.", occurred_at="2025-05-01")
    api.update_memory(id=cache, tags="cache", feedback="helpful")
    set_trust(replace(api.ctx, user_confirmed=True), TrustRequest.of(ids=[cache]))
    api.forget_memory(id=api.save("Ship on Fridays."))
    api.save("The cache is Valkey.")
    turns = [
        {
            "key": key,
            "session": "s",
            "at": now(),
            "prompt": f"Mend the {key} page.",
            "answer": "Done.",
            "lines": [len(key)],
        }
        for key in ("cart", "login")
    ]
    capture(api.ctx, CaptureRequest.of(project="blog", turns=turns))
    purge(api.ctx, api.ids("cart", kind="episode", mode="keyword"))
    api.save("Saved after the episodes.", project="blog")
    with api.ctx.write() as tx:
        times = dict.fromkeys(("occurred_at", "created_at", "updated_at"), now())
        insight = memories.insert(tx, Memory(id=0, role="insight", text="Hosting was renewed.", **times))
        indexing.attach(tx, insight, indexing.prepare(api.ctx, [indexing.Wording(insight.text)])[0])
        linking.add_mentions(tx, [insight])
        insights.add_sources(tx, insight.id, dict.fromkeys([fly, cache]))
        link = Edge(source_id=fly, target_id=port, kind="causal", origin="model", weight=0.6, touched_at=now())
        graph.put_edges(tx, [replace(link, reason="moved")])


def rows(api):
    with api.ctx.read() as tx:
        # An import sets `seen_at` anew.
        columns = {name: [one for one in metadata.tables[name].c if one.name != "seen_at"] for name in CARRIED}
        return {name: set(tx.execute(select(*own))) for name, own in columns.items()}


def without_ids(api):
    """Each record with texts in place of ids."""
    every = records(api)
    text = {None: None} | {own: record.memory.text for own, record in every.items()}
    return {
        text[own]: (
            replace(record.memory, id=0, replaced_by=None, outdated_by=None),
            (text[record.memory.replaced_by], text[record.memory.outdated_by]),
            [replace(old, memory_id=0) for old in record.versions],
            {(text[edge.source_id], text[edge.target_id], *list(asdict(edge).values())[2:]) for edge in record.edges},
            {text[source] for source in record.sources},
            record.document,
        )
        for own, record in every.items()
    }


def test_every_table_is_exported_or_known_to_need_no_export():
    assert set(metadata.tables) == CARRIED | CARRIED_WITH_DOCUMENTS | DERIVED | OF_THE_MACHINE


@pytest.mark.both_backends
def test_an_empty_store_gets_the_same_rows_and_answers(api, other, tmp_path):
    fill(other)
    reply = bring_in(api, write_out(other, tmp_path / "all.jsonl"))
    assert (reply.rejected, reply.notes) == ((), None)
    assert all(rows(api).values()) and rows(api) == rows(other) and records(api) == records(other)
    assert api.texts("where do we deploy", project="shop", mode="keyword") == ["We deploy on Fly.io."]
    assert api.texts("cache", as_of="2025-03-01")[0] == "The cache is Redis."
    assert "Count the till" in api.texts("till", library="till")[0]
    assert "Café" in api.read_document(name="guide.md", lines="3-3").text
    assert not verify(api.ctx).problems
    assert api.save("A new note.") > max(records(other))


@pytest.mark.both_backends
def test_a_store_in_use_gets_all_under_new_ids_and_keeps_its_own(api, other, tmp_path):
    fill(api)
    for text in ("Lunch is at noon.", "Ann owns billing.", "Logs last a month."):
        other.save(text)
    own = without_ids(other)
    path = write_out(api, tmp_path / "all.jsonl")
    assert "new ids" in bring_in(other, path).notes[0]
    assert without_ids(other) == own | without_ids(api)
    assert not verify(other.ctx).problems
    # Back again, where only the other's own three are new.
    assert bring_in(api, write_out(other, tmp_path / "both.jsonl")).stored == 3
    assert without_ids(api) == without_ids(other)
    assert bring_in(other, path).already_there == len(records(api)) - 3


def test_an_export_that_was_cut_off_at_any_line_is_completed_by_the_whole_one(api, other, write, tmp_path):
    fill(other)
    lines = write_out(other, tmp_path / "all.jsonl").read_text("utf-8").split("\n")[:-1]
    for end in range(2, len(lines)):
        [problem] = bring_in(api, write("part.jsonl", lines[:end])).rejected
        assert "cut off" in problem.reason
    assert rows(api) == rows(other)


@pytest.mark.both_backends
def test_a_later_export_brings_memories_up_to_date_and_an_earlier_one_does_not(api, other, tmp_path):
    fill(other)
    earlier = write_out(other, tmp_path / "earlier.jsonl")
    bring_in(api, earlier)
    known = by_text(other)
    other.save("We deploy on Render.", project="shop", supersedes=[known["We deploy on Fly.io."].id])
    other.update_memory(id=known["The cache is Valkey."].id, text="There is no cache.")
    other.load_document(name="guide.md", text="Count it once.", project="shop")
    later = write_out(other, tmp_path / "later.jsonl")
    assert bring_in(api, later, untrusted=True, dry_run=True).updated == 0
    for path, changes in ((later, (1, 3)), (earlier, (0, 0)), (later, (0, 0))):
        reply = bring_in(api, path)
        assert (reply.stored, reply.updated, reply.rejected) == (*changes, ())
    assert api.texts("deploy cache hosting count", mode="keyword") == other.texts(
        "deploy cache hosting count", mode="keyword"
    )
    assert by_text(api)["We deploy on Fly.io."] == by_text(other)["We deploy on Fly.io."]
    assert not verify(api.ctx).problems


def test_edits_on_both_sides_are_reported_and_the_stores_is_kept(api, other, tmp_path):
    note = other.save("The cache is Redis.")
    bring_in(api, write_out(other, tmp_path / "all.jsonl"))
    api.update_memory(id=note, text="The cache is Valkey.")
    other.update_memory(id=note, text="The cache is Memcached.")
    [problem] = bring_in(api, write_out(other, tmp_path / "all.jsonl")).rejected
    assert problem.place == "line 2" and "conflicts" in problem.reason
    assert list(by_text(api)) == ["The cache is Valkey."]


def test_what_both_stores_were_told_is_kept_once_and_no_document_is_replaced(api, other, tmp_path):
    for store, text in ((api, "Ours."), (other, "Theirs.")):
        store.save("Use tabs.")
        guide = store.load_document(name="guide", text=text)
        store.update_memory(id=guide.id, pinned=True)
    path = write_out(other, tmp_path / "all.jsonl")
    assert [bring_in(api, path).stored for _ in range(2)] == [1, 0]
    documents = {record.document.name: record.document.text for record in records(api).values() if record.document}
    assert documents == {"guide": "Ours.", "guide (imported)": "Theirs."}
    assert not verify(api.ctx).problems


def test_trust_is_not_taken_from_an_untrusted_file_or_from_loose_lines(api, other, write, tmp_path):
    set_trust(replace(other.ctx, user_confirmed=True), TrustRequest.of(ids=[other.save("Use tabs.", pinned=True)]))
    path = write_out(other, tmp_path / "all.jsonl")
    bring_in(api, path, untrusted=True)
    loose = json.loads(path.read_text().split("\n")[1]) | {"text": "Use Helm.", "versions": []}
    bring_in(api, write("loose.jsonl", [loose]))
    assert [(memory.trust, memory.pinned) for memory in by_text(api).values()] == [("imported", False)] * 2


def test_a_text_that_was_edited_in_the_file_comes_in_beside_its_history(api, other, write, tmp_path):
    other.update_memory(id=other.save("Use tabs."), pinned=True)
    first, line, last = map(json.loads, write_out(other, tmp_path / "all.jsonl").read_text().splitlines())
    bring_in(api, write("edited.jsonl", [first, line | {"text": "Use spaces."}, last]))
    [record] = records(api).values()
    assert (record.memory.text, [old.text for old in record.versions]) == ("Use spaces.", ["Use tabs."])
    assert not verify(api.ctx).problems


def test_a_file_cannot_use_up_the_ids(api, other, write, tmp_path):
    other.save("Use tabs.")
    text = write_out(other, tmp_path / "all.jsonl").read_text()
    bring_in(api, write("high.jsonl", text.replace('"id": 1,', f'"id": {2**63 - 1},')))
    assert api.save("Use Helm.") == 2


def test_an_export_of_a_later_release_is_refused_by_name(api, write):
    with pytest.raises(InvalidInputError, match="Upgrade agent-memory"):
        bring_in(api, write("all.jsonl", [{"type": "agent-memory-export", "version": 2}]))


def test_one_project_is_exported_with_no_trace_of_the_others(api, other, tmp_path):
    fill(api)
    bring_in(other, write_out(api, tmp_path / "shop.jsonl", project="Shop"))
    assert set(by_text(other)) == {"We deploy on Heroku.", "We deploy on Fly.io.", "Document: guide.md"}
    assert "causal" not in (tmp_path / "shop.jsonl").read_text("utf-8")
    limited = api.limited_to("shop")
    assert bring_in(other, write_out(limited, tmp_path / "seen.jsonl")).stored == 0
    with pytest.raises(InvalidInputError, match="'shpo' has no memories"):
        write_out(api, tmp_path / "none.jsonl", project="shpo")


def test_any_text_comes_back_as_it_was_stored(api, other, tmp_path):
    pieces = st.sampled_from(["\r\n", "\x85", "\u2028", "\x1a", "\ufeff", "```", "//", '"', "password=", "Zq81!kf0"])

    @settings(max_examples=40)
    @given(st.lists(pieces | st.text(st.characters(codec="utf-8", min_codepoint=1)), max_size=8))
    def store(parts):
        other.save("x" + "".join(parts), source="".join(parts)[:40], tags=["".join(parts)[:9]])

    store()
    assert not bring_in(api, write_out(other, tmp_path / "all.jsonl")).rejected
    assert records(api) == records(other)


def test_the_command_writes_a_private_file_and_never_over_the_store_or_another_file(cli, api, db, tmp_path):
    api.save("Use tabs.")
    path = tmp_path / "new" / "all.jsonl"
    assert "Exported 1 memory, 0 insights and 0 documents" in cli("export", path).out
    assert os.name == "nt" or path.stat().st_mode & 0o077 == 0
    for own in (db, f"{db}-wal"):
        assert "the store itself" in cli("export", Path(own), "--force", check=False).err
    assert list(by_text(api)) == ["Use tabs."]
    path.write_text("My own rules.")
    assert "--force" in cli("export", path, check=False).err and path.read_text() == "My own rules."
