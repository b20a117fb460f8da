import os
import time

import pytest

from agent_memory.memory.documents.inbox import QUIET_SECONDS, problem_files
from agent_memory.store.queries import documents
from tests.support.samples import ACCENTED, PNG
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("no_embedder")


def first_line(client, name):
    result = client.raw("read_document", name=name, lines="1")
    return None if result.is_error else result.structured_content["text"]


def problems(ctx):
    with ctx.read() as tx:
        return {os.path.split(file.path)[1]: file.status for file in problem_files(tx)}


@pytest.mark.both_backends
def test_files_are_taken_past_a_bad_one_and_again_when_they_change(
    serve, connect, cli, ctx, write, folder, short_waits
):
    write("a.pdf", b"%PDF-1.7 cut off")
    write("b.png", PNG)
    write("c.md.crdownload", "half")
    write("sub/d.md", ACCENTED.encode("cp1252"))
    client = connect(serve(MEMORY_INBOX=folder).url)
    eventually(lambda: first_line(client, "sub/d.md") == ACCENTED)
    assert problems(ctx) == {"a.pdf": "failed", "b.png": "waiting", "d.md": "warning"}
    assert "a.pdf" in cli("status", check=False, MEMORY_INBOX=folder).out
    (folder / "a.pdf").unlink()
    (folder / "b.png").unlink()
    write("sub/d.md", "changed")
    eventually(lambda: first_line(client, "sub/d.md") == "changed")
    assert problems(ctx) == {}
    assert [item["name"] for item in client.call("read_document")["documents"]] == ["sub/d.md"]


def test_a_growing_file_is_left_until_it_stops(serve, connect, write, folder):
    write(".git/HEAD", ""), write(".gitignore", "made/*\n")
    client = connect(serve(MEMORY_INBOX=folder / "made").url)
    eventually((folder / "made").is_dir)
    write("made/done.md", "done")
    with write("made/slow.log", "").open("ab", buffering=0) as file:
        longest_pause, written = 0, time.monotonic()
        while not first_line(client, "done.md"):
            file.write(b"more ")
            time.sleep(0.2)
            longest_pause, written = max(longest_pause, time.monotonic() - written), time.monotonic()
        # A machine that stalls makes the file stand still in earnest.
        assert first_line(client, "slow.log") is None or longest_pause > QUIET_SECONDS
        file.write(b"end")
    eventually(lambda: (first_line(client, "slow.log") or "").endswith("end"))


def test_a_restart_catches_up_and_leaves_forgotten_documents_alone(serve, connect, write, folder, short_waits):
    write("a.md", "unwanted"), write("b.md", "old"), write("c.md", "kept")
    client = connect((server := serve(MEMORY_INBOX=folder)).url)
    eventually(lambda: first_line(client, "c.md"))
    client.call("forget_memory", document="a.md")
    server.stop()
    write("a.md", "unwanted"), write("b.md", "new"), (folder / "c.md").unlink(), write("d.md", "late")
    client = connect(serve(MEMORY_INBOX=folder).url)
    eventually(lambda: first_line(client, "d.md"))
    assert [first_line(client, name) for name in ("a.md", "b.md", "c.md")] == [None, "new", "kept"]


def test_a_file_whose_loads_never_ended_is_set_aside(serve, connect, ctx, write, folder, short_waits):
    for name, attempts in (("a.md", 3), ("b.md", 1)):
        status = (path := write(name, "words").resolve()).stat()
        signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        with ctx.write() as tx:
            killed = documents.InboxFile(path=str(path), signature=signature, status="loading", attempts=attempts)
            documents.put_inbox_file(tx, killed)
    client = connect(serve(MEMORY_INBOX=folder).url)
    eventually(lambda: first_line(client, "b.md"))
    assert problems(ctx) == {"a.md": "failed"}


def test_an_inbox_that_is_no_folder_shows_as_a_problem(serve, ctx, write, short_waits):
    serve(MEMORY_INBOX=write("inbox", "a file"))
    eventually(lambda: problems(ctx) == {"inbox": "failed"})
