import base64
import json
import os

import pytest

from agent_memory.agents.gateway import MEDIA_BYTES
from agent_memory.memory.documents.inbox import problem_files
from agent_memory.memory.documents.media import describe_pending
from tests.support.samples import PNG, SCAN, pdf
from tests.support.scripted_provider import ScriptedProvider
from tests.support.waiting import eventually

TOKEN = "ghp_" + "a1B2" * 9
pytestmark = pytest.mark.usefixtures("no_embedder", "short_waits")


@pytest.fixture
def provider(environ):
    with ScriptedProvider() as scripted:
        environ.update(scripted.environ("gemini"))
        yield scripted


def sent(provider):
    """The bytes of each attached file."""
    parts = [part for request in provider.requests for turn in request.body["contents"] for part in turn["parts"]]
    return [base64.urlsafe_b64decode(part["inlineData"]["data"]) for part in parts if "inlineData" in part]


def problems(ctx):
    with ctx.read() as tx:
        return problem_files(tx)


def test_gemini_reads_an_image_once_and_its_words_are_found(provider, cli, write):
    provider.reply = {"text": f"Whiteboard: shard by tenant. {TOKEN}", "summary": "A whiteboard sketch"}
    path = write("board.png", PNG)
    assert "1 loaded" in cli("load", path).out
    assert "1 unchanged" in cli("load", path).out
    assert (sent(provider), provider.requests[0].agent) == ([PNG], "IngestAgent")
    [hit] = cli("search", "shard by tenant", "--json").json()["results"]
    assert hit["document"] == "board.png"
    assert hit["text"].startswith("A model's reading of") and TOKEN not in hit["text"]


@pytest.mark.both_backends
def test_media_loaded_before_gemini_was_chosen_is_sent_only_when_the_user_asks(
    provider, environ, cli, serve, connect, write, ctx
):
    environ["MEMORY_PROVIDER"] = "none"
    scan, swapped = pdf(SCAN, SCAN, "A typed cover letter about the lease."), write("c.png", PNG)
    report = cli("load", write("a.png", PNG), write("b.pdf", scan), swapped, "-p", "shop").out
    assert "Skipped: Only Gemini reads" in report and "1 loaded, 0 unchanged, 2 skipped." in report
    assert "Pages that are pictures were not read: 1, 2." in report
    assert report.count("model gemini") == cli("status").out.count("Only Gemini reads") == 1
    write("c.png", PNG + b"other bytes")
    client = connect(serve().url)
    assert (len(problems(ctx)), provider.requests) == (3, [])
    ctx.settings.config_path.write_text(json.dumps({"provider": "gemini", "model": "first"}))
    assert "3 media files that you loaded earlier" in cli("model").out
    describe_pending(ctx)
    assert [file.status for file in problems(ctx)] == ["waiting"] * 3
    assert not [request for request in provider.requests if "contents" in (request.body or {})]
    assert "Queued 3 media files" in cli("model", "--send-media").out
    eventually(lambda: [file.status for file in problems(ctx)] == ["failed"])
    assert "changed" in problems(ctx)[0].reason
    assert sorted(sent(provider)) == sorted([PNG, scan])
    assert "Scripted transcript" in client.call("read_document", name="a.png", project="shop", lines="1-")["text"]
    assert "cover letter" in client.call("read_document", name="b.pdf", project="shop", lines="1-")["text"]


def test_a_failed_reading_is_reported_and_tried_again_by_the_server(provider, cli, serve, connect, write, ctx):
    provider.reply, sensible = 403, provider.reply
    assert "Bad key" in cli("load", write("a.png", PNG), check=False).out
    provider.reply = sensible
    client = connect(serve().url)
    eventually(lambda: not problems(ctx))
    assert client.search("transcript")["results"][0]["document"] == "a.png"


def test_the_inbox_and_the_tool_hand_media_to_gemini(provider, serve, connect, write, folder):
    write("inbox/talk.wav", b"RIFF\x24\0\0\0WAVEfmt ")
    client = connect(serve(MEMORY_INBOX=folder / "inbox", MEMORY_ALLOWED_DIRS=folder).url)
    assert client.call("load_document", path=str(write("a.png", PNG)))["status"] == "loaded"
    eventually(lambda: len(client.call("read_document")["documents"]) == 2)
    assert len(sent(provider)) == 2


def test_a_scan_that_was_purged_or_deleted_while_it_waited_is_not_sent(provider, cli, serve, write, ctx):
    deleted = write("b.png", PNG)
    loaded = cli("load", write("a.pdf", pdf(SCAN, SCAN, "A cover letter.")), deleted, "--json", MEMORY_PROVIDER="none")
    assert [file["status"] for file in loaded.json()["files"]] == ["loaded", "waiting"]
    cli("forget", "--document", "a.pdf", "--purge", "--yes")
    deleted.unlink()
    assert "Queued 1 media file" in cli("model", "--send-media").out
    serve()
    eventually(lambda: not problems(ctx))
    assert provider.requests == []


def test_loading_one_held_file_again_sends_only_that_one(provider, cli, write, ctx):
    wanted = write("a.png", PNG)
    cli("load", wanted, write("b.png", PNG + b"private"), MEMORY_PROVIDER="none", check=False)
    assert "Only Gemini" in cli("model", "none", "--send-media", check=False).err
    cli("load", wanted)
    describe_pending(ctx)
    assert sent(provider) == [PNG]


def test_media_over_the_limit_is_not_sent(provider, cli, write):
    os.truncate(path := write("a.png", PNG), MEDIA_BYTES + 1)
    assert "20 MB" in cli("load", path, check=False).out
    assert provider.requests == []
