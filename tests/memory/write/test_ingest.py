"""What goes in comes out, whole and in the right project."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.both_backends


def test_any_text_comes_back_exactly(client):
    @given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1).filter(str.strip))
    def round_trip(text):
        assert client.memory(client.save(text))["text"] == text

    round_trip()


def test_text_that_looks_like_something_else_stays_text(client):
    for text in ("42", "true", '{"a": [1]}', " padded\r\n", "{curly} %(percent)s :colon ?"):
        assert client.memory(client.save(text))["text"] == text


def test_a_long_text_is_not_cut(client):
    text = " ".join(f"Entry {number} of the migration diary." for number in range(1800))[:60_000]
    assert len(text) == 60_000
    assert client.memory(client.save(text))["text"] == text


def test_without_a_model_the_reply_says_verbatim(client):
    saved = client.call("ingest_memory", text="The queue is drained at midnight.")
    assert (saved["status"], saved["enriched"]) == ("stored", False)
    assert "verbatim" in saved["note"]


def test_the_project_is_the_argument_then_the_url_then_the_source(server, connect):
    plain, scoped = connect(server.url), connect(f"{server.url}?project=Wiki")
    saved = [
        scoped.save("First.", project="Till", source="mail@main"),
        scoped.save("Second.", source="mail@main"),
        plain.save("Third.", source="Mail@fix/a@b"),
        plain.save("Fourth.", source="a meeting"),
        scoped.save("Fifth.", project="GLOBAL"),
    ]
    projects = [plain.memory(memory_id)["project"] for memory_id in saved]
    assert projects == ["till", "wiki", "mail", "global", "global"]


def test_a_project_sees_itself_and_global_memories(client):
    till, _, shared = (client.save("Tag each release.", project=name) for name in ("till", "wiki", None))
    assert set(client.ids("release", project="TILL")) == {till, shared}
    assert client.ids("release", project="global") == [shared]
    assert client.stats(project="till")["by_project"] == {"till": 1, "global": 1}
    assert client.stats()["total_memories"] == 3


def test_missing_ids_are_named(client):
    saved = client.save("One memory.")
    assert client.call("get_memories", ids=f"{saved}, 777")["missing"] == [777]
    assert "777" in client.error("get_memories", ids=[777])


def test_the_command_line_and_the_server_share_the_store(client, cli):
    saved = cli("add", "-", "--tag", "ops,dns", "--json", stdin="The zone file lives in infra/dns.").json()["id"]
    assert client.ids("zone file", tags="dns") == [saved]
    assert cli("show", saved, "--json").json() == client.call("get_memories", ids=[saved])


@pytest.mark.both_backends
def test_a_write_takes_the_lock_with_one_passage_left_to_embed_and_stores_its_vector(api, monkeypatch):
    api.save("The embedder is loaded by now.")
    embedder, write, steps = api.ctx.embedder, api.ctx.store.write, []
    embed, embed_soon = embedder.embed, embedder.embed_soon
    text, cues = "The boiler in Hall B lost pressure.", ["no hot water", "the radiators are cold"]

    def noting(step, function):
        return lambda *arguments, **options: steps.append(step) or function(*arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr(embedder, "embed", lambda texts, **more: noting(texts, embed)(texts, **more))
        patched.setattr(embedder, "embed_soon", lambda text, **more: noting(text, embed_soon(text, **more)))
        patched.setattr(api.ctx.store, "write", noting("lock", write))
        saved = api.save(text, recall_when=cues)
    found = api.search_memories("heating fault", mode="semantic")
    assert steps == [cues, "lock", text] and found.results[0].id == saved and not found.degraded
