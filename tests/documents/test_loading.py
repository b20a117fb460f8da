import hashlib
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from agent_memory import limits
from agent_memory.errors import AccessError, InvalidInputError, NotFoundError, StoreError
from agent_memory.memory.documents import media
from agent_memory.memory.documents.load import load_document
from agent_memory.memory.documents.read import read_document
from agent_memory.memory.documents.storage import chunks_are_intact, rebuild, text_is_intact
from agent_memory.records import Access
from agent_memory.schemas.documents import LoadRequest, ReadRequest
from agent_memory.store.queries import documents, index
from tests.documents.samples import GUIDE, NOTE, log
from tests.support.waiting import eventually

TOKEN = "ghp_" + "a1B2" * 9
# Large enough to be written in many transactions and to report progress, but cheap to index.
LARGE = (" " * 98 + "-\n") * 14_000


def run_sql(db, statement):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_document_is_stored_compressed_with_its_checksum(no_embedder, load, db):
    text = log(3000)
    reply = load("run.log", text)
    assert (reply.size, reply.checksum) == (len(text), hashlib.sha256(text.encode()).hexdigest())
    assert run_sql(db, "SELECT sum(length(data)) FROM document_blocks")[0][0] < len(text) / 4


@pytest.mark.both_backends
def test_loading_a_name_again_replaces_it_and_embeds_only_what_changed(load, find):
    first = load("guide.md", GUIDE)
    assert (first.embedded, load("guide.md", GUIDE).status) == (4, "unchanged")
    second = load("guide.md", "A preface.\n\n" + GUIDE.replace("cold storage", "a vault"))
    assert (second.id, second.status, second.embedded, second.reused) == (first.id, "replaced", 2, 3)
    assert not find("storage", mode="keyword", include_inactive=True)
    hit = find("where are the accounts saved overnight?", mode="semantic")[0]
    assert (hit.document, hit.lines, hit.heading) == ("guide.md", "22-24", "Shop > Backups")


def test_a_replaced_text_leaves_nothing_behind(no_embedder, load, db):
    load("run.log", log(2000), chunk_size=100)
    load("run.log", "all quiet")
    for table in ("passages", "document_texts", "document_blocks"):
        assert run_sql(db, f"SELECT count(*) FROM {table}") == [(1,)]
    assert not run_sql(db, "SELECT term FROM vocabulary WHERE term = 'heartbeat'")


def test_a_large_document_is_found_by_keyword_at_once_and_its_vectors_follow(load, find, serve, connect):
    sections = "".join(f"# Bin {n}\nEmpty.\n" for n in range(70)) + "# Pets\nThe puppy sleeps in the kitchen.\n"
    assert load("house.md", sections).pending == 71
    assert find("puppy")[0].heading == "Pets"
    client = connect(serve().url)
    eventually(lambda: client.stats()["pending"] == 0)
    assert find("where does the dog rest?", mode="semantic")[0].heading == "Pets"


def test_without_an_embedder_a_document_is_stored_and_the_reply_says_so(no_embedder, client):
    reply = client.call("load_document", name="guide.md", text=GUIDE)
    assert reply["pending"] == 4
    assert "MEMORY_EMBEDDING_MODEL" in reply["note"]
    assert client.search("cold storage")["results"][0]["document"] == "guide.md"


def test_a_documents_many_chunks_leave_room_for_a_note(client):
    note = client.save("Timeouts in checkout come from the slow tax service.")
    client.call("load_document", name="run.log", text="checkout timeout in tax call\n" * 40, chunk_size=100)
    assert note in client.ids("checkout timeout in tax call")


def test_search_filters_on_library_and_version_and_a_reload_keeps_them(load, find):
    load("v18", "Render with ReactDOM.render.", library="React", version="18")
    load("v19", "Render with createRoot.", library="React", version=19)
    load("vue", "Render with createApp.", library="Vue")
    load("v19", "Render with createRoot only.")
    assert {hit.document for hit in find("render", library="react")} == {"v18", "v19"}
    assert [hit.document for hit in find("render", library="react", version="19")] == ["v19"]


def test_a_forgotten_document_is_not_read_and_loading_it_brings_it_back(no_embedder, client):
    client.call("load_document", name="guide", text=GUIDE)
    client.call("forget_memory", document="guide")
    assert "archived" in client.error("read_document", name="guide")
    assert client.call("read_document")["documents"] == []
    assert client.call("load_document", name="guide", text=GUIDE)["status"] == "loaded"
    assert client.search("cold storage")["results"]


def test_secrets_never_reach_the_store_and_lines_keep_their_numbers(load, read, db):
    key = "-----BEGIN PRIVATE KEY-----\n" + ("MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2 + "\n") * 20
    # The key lies across the place where a long text is cut for redaction.
    text = LARGE[:499_500] + key + f"-----END PRIVATE KEY-----\nexport GH={TOKEN}\n"
    reply = load("setup.log", text, source=TOKEN, tags=[TOKEN])
    assert set(reply.redacted) == {"private_key", "github_token"}
    assert read("setup.log", pattern="MIIE|GH=").text == f"{len(text.splitlines())}: export GH=[REDACTED:github_token]"
    stored = b"".join(file.read_bytes() for file in Path(db).parent.glob("memory.db*")).lower()
    assert TOKEN.lower().encode() not in stored


def test_colour_codes_hide_neither_words_nor_secrets(no_embedder, load):
    assert load("a.log", f"\x1b[1;31merror\x1b[0m \x1b[2m{TOKEN}").preview == "error [REDACTED:github_token]"


def test_windows_line_ends_give_the_same_document(load):
    assert load("a", "\ufeff" + GUIDE.replace("\n", "\r\n")).checksum == load("b", GUIDE).checksum


@pytest.mark.both_backends
def test_readers_see_the_old_text_until_a_load_ends_and_a_failed_load_changes_nothing(ctx, load, read, find):
    load("old", "the first words")
    seen = []

    def look_then_fail(message):
        seen.append(([item.name for item in read().documents], read("old", lines="1").text, find("second")))
        raise KeyboardInterrupt

    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            load_document(replace(ctx, progress=look_then_fail), LoadRequest.of(name=name, text=f"second\n{LARGE}"))
    look = [(names, text, [hit.text for hit in hits if "second" in hit.text]) for names, text, hits in seen]
    assert look == [(["old"], "the first words", [])] * 2
    assert [hit.document for hit in find("", include_inactive=True)] == ["old"]
    media.describe_pending(ctx)
    with ctx.read() as tx:
        assert (len(index.matching(tx)), documents.holder(tx, "new", "")) == (1, None)


@pytest.mark.both_backends
def test_two_loads_of_one_name_leave_one_whole_document(no_embedder, ctx, load, read):
    together = threading.Barrier(2)

    def load_own(word):
        together.wait()
        return load("shared", f"{word}\n{LARGE[:300_000]}{word}\n", chunk_size=8000).id

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(load_own, ["left", "right"]))) == 1
    assert read("shared", pattern="[a-z]").text in ("1: left\n3002: left", "1: right\n3002: right")
    with ctx.read() as tx:
        [document] = documents.every(tx)
        assert text_is_intact(tx, document) and chunks_are_intact(tx, document)


def test_damage_is_an_error_and_loading_again_mends_it(no_embedder, ctx, load, read, db):
    load("run.log", log(3000))
    run_sql(db, "DELETE FROM document_blocks WHERE start_char > 0")
    with pytest.raises(StoreError, match="damaged"):
        read("run.log", pattern="overflow")
    with ctx.read() as tx:
        assert not text_is_intact(tx, *documents.every(tx))
    assert load("run.log", log(3000)).status == "replaced"
    assert read("run.log", lines="3000").text == "line 3000: heartbeat ok"


def test_lost_chunks_are_rebuilt_from_the_text(ctx, load, find, db):
    loaded = load("guide.md", GUIDE)
    run_sql(db, "DELETE FROM passages WHERE position = 3")
    with ctx.read() as tx:
        assert not chunks_are_intact(tx, *documents.every(tx))
    rebuild(ctx, loaded.id)
    assert find("cold storage", mode="keyword")[0].lines == "20-22"


def test_a_token_reaches_only_its_own_projects_documents(ctx, load):
    load("plan", "private", project="blog")
    load("rules", "global")
    shop = replace(ctx, access=Access("ci", frozenset({"shop"})))
    assert read_document(shop, ReadRequest.of()).documents == ()
    for name, project in (("plan", "blog"), ("plan", None), ("pla", None), ("rules", "shop")):
        with pytest.raises(NotFoundError, match="Leave out `name`"):
            read_document(shop, ReadRequest.of(name=name, project=project))
    with pytest.raises(AccessError, match="shop"):
        load_document(shop, LoadRequest.of(name="plan", text="private", project="blog"))
    with pytest.raises(AccessError, match="read-only"):
        load_document(replace(ctx, access=Access(can_write=False)), LoadRequest.of(name="rules", text="global"))
    assert load_document(shop, LoadRequest.of(name="plan", text="ours")).project == "shop"


def test_a_wrong_load_names_the_cause(load):
    for name, text, more, cause in [
        ("a", " \n", {}, "empty"),
        ("a", None, {}, "either"),
        ("a", "x", {"path": "x"}, "either"),
        (None, "x", {}, "`name` is required"),
        ("a\nb", "x", {}, "line break"),
        ("a", "x", {"chunking": "regex"}, "needs a `pattern`"),
        ("a", "x", {"chunking": "words"}, "paragraphs"),
        ("a", "x" * (limits.DOCUMENT_BYTES + 1), {}, "50 MB"),
        ("a", "缓" * (limits.DOCUMENT_BYTES // 3 + 1), {}, "50 MB"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            load(name, text, **more)


def test_a_path_is_read_only_inside_the_allowed_folders(no_embedder, serve, connect, write, folder):
    inside, outside = write("docs/guide.md", NOTE.encode("cp1252")), write("docs-private/plan.md", "private")
    (folder / "docs" / "link.md").symlink_to(outside)
    (folder / "docs" / "up").symlink_to(folder, target_is_directory=True)
    (folder / "alias").symlink_to(folder / "docs", target_is_directory=True)
    client = connect(serve(MEMORY_ALLOWED_DIRS=os.pathsep.join(map(str, [folder / "none", folder / "alias"]))).url)
    for path in (inside, "guide.md", folder / "alias" / "guide.md"):
        assert client.call("load_document", path=str(path), text="")["preview"] == NOTE
    escapes = [outside, "link.md", "../docs-private/plan.md", "up/docs-private/plan.md", folder / "missing.md"]
    refusals = {client.error("load_document", name="plan", path=str(path)) for path in escapes}
    assert ["MEMORY_ALLOWED_DIRS" in refusal for refusal in refusals] == [True]
    assert "no such file" in client.error("load_document", path="missing.md")
    assert "folder" in client.error("load_document", path=str(inside.parent))


def test_no_path_is_read_by_default(load, write):
    with pytest.raises(AccessError, match="MEMORY_ALLOWED_DIRS is unset"):
        load("guide", None, path=str(write("guide.md", NOTE)))
