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
from agent_memory.memory.documents.load import load_document, load_paths
from agent_memory.memory.documents.storage import chunks_are_intact, rebuild, text_is_intact
from agent_memory.records import Access
from agent_memory.schemas.documents import DocumentRequest, LoadRequest
from agent_memory.store.queries import documents, index
from agent_memory.text.secrets import Redacted
from tests.support.samples import ACCENTED, GUIDE, log
from tests.support.waiting import eventually

TOKEN = "ghp_" + "a1B2" * 9
# Large enough to be written in many transactions and to report progress, but cheap to index.
LARGE = (" " * 98 + "-\n") * 14_000


def run_sql(db, statement):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_document_is_stored_compressed_with_its_checksum(no_embedder, api, db):
    text = log(3000)
    reply = api.load_document("run.log", text=text)
    assert (reply.size, reply.checksum) == (len(text), hashlib.sha256(text.encode()).hexdigest())
    assert run_sql(db, "SELECT sum(length(data)) FROM document_blocks")[0][0] < len(text) / 4


@pytest.mark.both_backends
def test_loading_a_name_again_replaces_it_and_embeds_only_what_changed(api):
    first = api.load_document("guide.md", text=GUIDE)
    assert (first.embedded, api.load_document("guide.md", text=GUIDE).status) == (4, "unchanged")
    second = api.load_document("guide.md", text="A preface.\n\n" + GUIDE.replace("cold storage", "a vault"))
    assert (second.id, second.status, second.embedded, second.reused) == (first.id, "replaced", 2, 3)
    assert not api.hits("storage", mode="keyword", include_inactive=True)
    hit = api.hits("where are the accounts saved overnight?", mode="semantic")[0]
    assert (hit.document, hit.lines, hit.heading) == ("guide.md", "22-24", "Shop > Backups")


def test_a_replaced_text_leaves_nothing_behind(no_embedder, api, db):
    api.load_document("run.log", text=log(2000), chunk_size=100)
    api.load_document("run.log", text="all quiet")
    for table in ("passages", "document_texts", "document_blocks"):
        assert run_sql(db, f"SELECT count(*) FROM {table}") == [(1,)]
    assert not run_sql(db, "SELECT term FROM vocabulary WHERE term = 'heartbeat'")


def test_a_large_document_is_found_by_keyword_at_once_and_its_vectors_follow(api, serve, connect):
    sections = "".join(f"# Bin {n}\nEmpty.\n" for n in range(70)) + "# Pets\nThe puppy sleeps in the kitchen.\n"
    assert api.load_document("house.md", text=sections).pending == 71
    assert api.hits("puppy")[0].heading == "Pets"
    client = connect(serve().url)
    eventually(lambda: client.stats()["pending"] == 0)
    assert api.hits("where does the dog rest?", mode="semantic")[0].heading == "Pets"


def test_without_an_embedder_a_document_is_stored_and_the_reply_says_so(no_embedder, client):
    reply = client.call("load_document", name="guide.md", text=GUIDE)
    assert reply["pending"] == 4
    assert "MEMORY_EMBEDDING_MODEL" in reply["note"]
    assert client.search("cold storage")["results"][0]["document"] == "guide.md"


def test_a_documents_many_chunks_leave_room_for_a_note(client):
    note = client.save("Timeouts in checkout come from the slow tax service.")
    client.call("load_document", name="run.log", text="checkout timeout in tax call\n" * 40, chunk_size=100)
    assert note in client.ids("checkout timeout in tax call")


def test_search_filters_on_library_and_version_and_a_reload_keeps_them(api):
    api.load_document("v18", text="Render with ReactDOM.render.", library="React", version="18")
    api.load_document("v19", text="Render with createRoot.", library="React", version=19)
    api.load_document("vue", text="Render with createApp.", library="Vue")
    api.load_document("v19", text="Render with createRoot only.")
    assert {hit.document for hit in api.hits("render", library="react")} == {"v18", "v19"}
    assert [hit.document for hit in api.hits("render", library="react", version="19")] == ["v19"]


def test_a_forgotten_document_is_not_read_and_loading_it_brings_it_back(no_embedder, client):
    client.call("load_document", name="guide", text=GUIDE)
    client.call("forget_memory", document="guide")
    assert "archived" in client.error("read_document", name="guide")
    assert client.call("read_document")["documents"] == []
    assert client.call("load_document", name="guide", text=GUIDE)["status"] == "loaded"
    assert client.search("cold storage")["results"]


def test_secrets_never_reach_the_store_and_lines_keep_their_numbers(api, db):
    key = "-----BEGIN PRIVATE KEY-----\n" + ("MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2 + "\n") * 20
    # The key lies across the place where a long text is split into parts.
    text = LARGE[:499_500] + key + f"-----END PRIVATE KEY-----\nexport GH={TOKEN}\n"
    reply = api.load_document("setup.log", text=text, source=TOKEN, tags=[TOKEN])
    assert set(reply.redacted) == {"private_key", "github_token"}
    assert (
        api.read_document("setup.log", pattern="MIIE|GH=").text
        == f"{len(text.splitlines())}: export GH=[REDACTED:github_token]"
    )
    stored = b"".join(file.read_bytes() for file in Path(db).parent.glob("memory.db*")).lower()
    assert TOKEN.lower().encode() not in stored


def test_a_name_hides_its_secrets_however_far_below_it_they_stand(no_embedder, api):
    table = "id,password,note\n" + "".join(f"{n},Marble{n}Lantern!,{' ' * 6000}\n" for n in range(100))
    pair = " " * 499_990 + "\n- name: DB_PASSWORD\n  value: Marble7Lantern!\n"
    for name, text in (("users.csv", table), ("values.yaml", pair)):
        assert api.load_document(name, text=text).redacted == ("password",)
        assert not api.read_document(name, pattern="Lantern").matches


def test_loading_a_file_again_removes_a_secret_that_an_earlier_release_stored(no_embedder, api, tmp_path):
    (tmp_path / "a.txt").write_text(f"GH={TOKEN}\n")
    with pytest.MonkeyPatch.context() as earlier:
        earlier.setattr("agent_memory.memory.documents.content.redact_in_parts", lambda text, _: [Redacted(text)])
        load_paths(api.ctx, DocumentRequest(), [tmp_path / "a.txt"])
    assert TOKEN in api.read_document("a.txt", lines="1").text
    [file] = load_paths(api.ctx, DocumentRequest(), [tmp_path / "a.txt"]).files
    assert (file.status, file.redacted) == ("replaced", ("github_token",))
    assert TOKEN not in api.read_document("a.txt", lines="1").text


def test_colour_codes_hide_neither_words_nor_secrets(no_embedder, api):
    assert (
        api.load_document("a.log", text=f"\x1b[1;31merror\x1b[0m \x1b[2m{TOKEN}").preview
        == "error [REDACTED:github_token]"
    )


def test_windows_line_ends_give_the_same_document(api):
    assert (
        api.load_document("a", text="\ufeff" + GUIDE.replace("\n", "\r\n")).checksum
        == api.load_document("b", text=GUIDE).checksum
    )


@pytest.mark.both_backends
def test_readers_see_the_old_text_until_a_load_ends_and_a_failed_load_changes_nothing(ctx, api):
    api.load_document("old", text="the first words")
    seen = []

    def look_then_fail(message):
        seen.append(
            (
                [item.name for item in api.read_document().documents],
                api.read_document("old", lines="1").text,
                api.hits("second"),
            )
        )
        raise KeyboardInterrupt

    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            load_document(replace(ctx, progress=look_then_fail), LoadRequest.of(name=name, text=f"second\n{LARGE}"))
    look = [(names, text, [hit.text for hit in hits if "second" in hit.text]) for names, text, hits in seen]
    assert look == [(["old"], "the first words", [])] * 2
    assert [hit.document for hit in api.hits("", include_inactive=True)] == ["old"]
    media.describe_pending(ctx)
    with ctx.read() as tx:
        assert (len(index.matching(tx)), documents.name_owner(tx, "new", "")) == (1, None)


@pytest.mark.both_backends
def test_two_loads_of_one_name_leave_one_whole_document(no_embedder, ctx, api):
    together = threading.Barrier(2)

    def load_own(word):
        together.wait()
        return api.load_document("shared", text=f"{word}\n{LARGE[:300_000]}{word}\n", chunk_size=8000).id

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(load_own, ["left", "right"]))) == 1
    assert api.read_document("shared", pattern="[a-z]").text in ("1: left\n3002: left", "1: right\n3002: right")
    with ctx.read() as tx:
        [document] = documents.current(tx, None)
        assert text_is_intact(tx, document) and chunks_are_intact(tx, document)


def test_damage_is_an_error_and_loading_again_mends_it(no_embedder, ctx, api, db):
    api.load_document("run.log", text=log(3000))
    run_sql(db, "DELETE FROM document_blocks WHERE start_char > 0")
    with pytest.raises(StoreError, match="damaged"):
        api.read_document("run.log", pattern="overflow")
    with ctx.read() as tx:
        assert not text_is_intact(tx, *documents.current(tx, None))
    assert api.load_document("run.log", text=log(3000)).status == "replaced"
    assert api.read_document("run.log", lines="3000").text == "line 3000: heartbeat ok"


def test_lost_chunks_are_rebuilt_from_the_text(ctx, api, db):
    loaded = api.load_document("guide.md", text=GUIDE)
    run_sql(db, "DELETE FROM passages WHERE position = 3")
    with ctx.read() as tx:
        assert not chunks_are_intact(tx, *documents.current(tx, None))
    rebuild(ctx, loaded.id)
    assert api.hits("cold storage", mode="keyword")[0].lines == "20-22"


def test_a_token_reaches_only_its_own_projects_documents(ctx, api):
    api.load_document("plan", text="private", project="blog")
    api.load_document("rules", text="global")
    shop = api.limited_to("shop")
    assert shop.read_document().documents == ()
    for name, project in (("plan", "blog"), ("plan", None), ("pla", None), ("rules", "shop")):
        with pytest.raises(NotFoundError, match="Leave out `name`"):
            shop.read_document(name=name, project=project)
    with pytest.raises(AccessError, match="shop"):
        shop.load_document(name="plan", text="private", project="blog")
    with pytest.raises(AccessError, match="read-only"):
        load_document(replace(ctx, access=Access(can_write=False)), LoadRequest.of(name="rules", text="global"))
    assert shop.load_document(name="plan", text="ours").project == "shop"


def test_a_wrong_load_names_the_cause(api):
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
            api.load_document(name, text=text, **more)


def test_a_path_is_read_only_inside_the_allowed_folders(no_embedder, serve, connect, write, folder):
    inside, outside = write("docs/guide.md", ACCENTED.encode("cp1252")), write("docs-private/plan.md", "private")
    (folder / "docs" / "link.md").symlink_to(outside)
    (folder / "docs" / "up").symlink_to(folder, target_is_directory=True)
    (folder / "alias").symlink_to(folder / "docs", target_is_directory=True)
    client = connect(serve(MEMORY_ALLOWED_DIRS=os.pathsep.join(map(str, [folder / "none", folder / "alias"]))).url)
    for path in (inside, "guide.md", folder / "alias" / "guide.md"):
        assert client.call("load_document", path=str(path), text="")["preview"] == ACCENTED
    escapes = [outside, "link.md", "../docs-private/plan.md", "up/docs-private/plan.md", folder / "missing.md"]
    refusals = {client.error("load_document", name="plan", path=str(path)) for path in escapes}
    assert ["MEMORY_ALLOWED_DIRS" in refusal for refusal in refusals] == [True]
    assert "no such file" in client.error("load_document", path="missing.md")
    assert "folder" in client.error("load_document", path=str(inside.parent))


def test_no_path_is_read_by_default(api, write):
    with pytest.raises(AccessError, match="MEMORY_ALLOWED_DIRS is unset"):
        api.load_document("guide", text=None, path=str(write("guide.md", ACCENTED)))
