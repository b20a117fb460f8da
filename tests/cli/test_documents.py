import os
import shutil
import sys

import pytest

from agent_memory import limits
from tests.support.samples import ACCENTED, GUIDE, log, pdf

pytestmark = pytest.mark.usefixtures("no_embedder")


def outcomes(finished):
    return {file.get("name") or os.path.split(file["path"])[1]: file for file in finished.json()["files"]}


def names(cli, *words):
    return [item["name"] for item in cli("read", "--json", *words).json()["documents"]]


@pytest.mark.both_backends
def test_a_folder_is_loaded_and_a_second_run_takes_only_what_changed(cli, write, folder):
    write("guide.md", GUIDE)
    write("api/cart.py", "def total():\n    return 1\n")
    write("api/empty.txt", " \r\n")
    first = cli("load", folder, "-p", "shop").out
    assert "files/api/cart.py (1 chunk)" in first
    assert "Skipped: It holds no text." in first
    assert "2 loaded, 0 unchanged, 1 skipped." in first
    write("api/cart.py", "def total():\n    return 2\n")
    assert "1 loaded (1 replaced), 1 unchanged, 1 skipped." in cli("load", folder, "-p", "shop").out
    assert cli("read", "files/api/cart.py", "--pattern", "return").out == "2:     return 2\n"


def test_every_kind_of_file_is_found_by_its_words(cli, write, folder):
    files = {
        "a.md": "# Okapi".encode("utf-16"),
        "b.csv": "name;price\r\nQuokka;3,50\r\n".encode("utf-8-sig"),
        "c.json": '{"animal": "Cat\\u00e9lope"}',
        "d.yaml": "animal: Narwhal",
        "e.xml": "<animal>Pangolin</animal>",
        "f.html": "<p>Axo<b>lotl</b>".encode("cp1252"),
        "g.pdf": pdf("The first page.", "Capybara"),
    }
    for name, content in files.items():
        write(name, content)
    cli("load", folder, "--name", "zoo")
    words = "okapi quokka catélope narwhal pangolin axolotl capybara"
    hits = cli("search", words, "--mode", "keyword", "--limit", 20, "--json").json()["results"]
    assert {hit["document"] for hit in hits} == {f"zoo/{name}" for name in files}
    assert [hit["heading"] for hit in hits if hit["document"] == "zoo/g.pdf"] == ["Page 2"]


def test_gitignore_is_honoured_at_every_level(cli, write, folder):
    write(".git/info/exclude", "mine.md\n")
    write(".gitignore", "*.log\r\n/docs/build/\r\n!\r\nout/\r\n".encode("utf-16"))
    write("docs/api/.gitignore", "!keep.log\ndraft*\n")
    for name in (
        "a.md",
        "a.log",
        "mine.md",
        "build/b.md",
        "api/keep.log",
        "api/draft.md",
        "api/build/c.md",
        "draft.md",
    ):
        write(f"docs/{name}", "words")
    found = outcomes(cli("load", folder / "docs", "--json"))
    assert names(cli) == ["docs/a.md", "docs/api/build/c.md", "docs/api/keep.log", "docs/draft.md"]
    assert found["build"]["reason"] == "It is in .gitignore."
    write("out/report.log", "words")
    assert "2 loaded" in cli("load", folder / "out", folder / "docs" / "a.log").out


def test_hidden_generated_and_linked_files_are_skipped_with_their_reason(cli, write, folder):
    for name in ("a.md", ".env", "node_modules/x/index.js", "package-lock.json", "~$report.docx"):
        write(f"repo/{name}", "words")
    (folder / "repo" / "key.md").symlink_to(write("private.md", "private"))
    (folder / "repo" / "loop").symlink_to(folder / "repo", target_is_directory=True)
    reasons = {name: file.get("reason") for name, file in outcomes(cli("load", folder / "repo", "--json")).items()}
    assert reasons == {
        "repo/a.md": None,
        ".env": "It is hidden.",
        "node_modules": "It is generated.",
        "package-lock.json": "It is generated.",
        "~$report.docx": "It is a temporary file.",
        "key.md": "It is a link that leads out of the folder.",
        "loop": "It is a link to another place in the folder.",
    }
    assert "4 loaded, 1 unchanged, 2 skipped." in cli("load", folder / "repo", "--all").out


def test_a_bad_file_fails_the_command_and_the_rest_goes_in(cli, write, folder):
    write("a.pdf", b"%PDF-1.7 cut off")
    os.truncate(write("b.log", "words"), limits.DOCUMENT_BYTES + 1)
    write("c.md", ACCENTED)
    finished = cli("load", folder, folder / "missing.md", check=False)
    assert finished.code == 1 and "3 of 4 files" in finished.err
    assert all(cause in finished.out for cause in ("damaged", "50 MB", "no such file"))
    assert names(cli) == ["files/c.md"]


def test_loading_nothing_is_a_failure(cli, write):
    finished = cli("load", write("tool.exe", bytes(range(256))), check=False)
    assert finished.code == 1 and "binary" in finished.out


def test_two_files_of_one_name_do_not_replace_each_other_but_a_moved_one_does(cli, write, folder):
    first, second = write("a/README.md", "first"), write("b/README.md", "second")
    cli("load", first, second)
    assert "2 unchanged" in cli("load", folder).out
    assert set(names(cli)) == {"README.md", "b/README.md"}
    shutil.move(folder / "a", folder / "c")
    assert outcomes(cli("load", write("c/README.md", "third"), "--json"))["README.md"]["status"] == "replaced"


@pytest.mark.both_backends
def test_the_documents_of_deleted_files_are_named_and_archived_on_request(cli, write, folder):
    write("docs/a.md", "one")
    deleted = [write("docs/b.md", "two"), write("docs-old/c.md", "three")]
    cli("load", folder / "docs", folder / "docs-old")
    for path in deleted:
        path.unlink()
    assert cli("load", folder / "docs", "--json").json()["orphans"] == ["docs/b.md"]
    assert "Archived, as the file is gone:\n  docs/b.md" in cli("load", folder / "docs", "--prune").out
    assert names(cli) == ["docs-old/c.md", "docs/a.md"]


def test_wildcards_work_where_the_shell_leaves_them(cli, write, folder):
    write("a.md", "one"), write("b.txt", "two"), write("[c].md", "three")
    cli("load", folder / "*.md")
    assert set(names(cli)) == {"a.md", "[c].md"}


def test_the_store_is_not_loaded_into_itself(cli, write, folder):
    write("a.md", "words")
    cli("add", "a note", MEMORY_DB=folder / "memory.db")
    found = outcomes(cli("load", folder, "--json", MEMORY_DB=folder / "memory.db"))
    assert found["memory.db"]["reason"] == "It is a file of the store itself."


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_pipe_and_a_name_that_is_not_text_stop_nothing(cli, write, folder):
    os.mkfifo(folder / "pipe")
    write(os.fsdecode(b"caf\xe9\n.md"), "words")
    assert outcomes(cli("load", folder, "--json"))["pipe"]["reason"] == "It is not a regular file."
    assert names(cli) == ["files/caf\\xe9\\n.md"]


def test_the_command_waits_for_the_vectors_unless_told_not_to(cli, write):
    path = write("bins.md", "".join(f"# Bin {n}\nEmpty.\n" for n in range(70)))
    assert "MEMORY_EMBEDDING_MODEL" in cli("load", path).err
    assert "embeds the remaining 70 chunks" in cli("load", path, "--no-embed", MEMORY_EMBEDDING_MODEL="").out
    assert "remaining" not in cli("load", path, MEMORY_EMBEDDING_MODEL="").out
    assert "degraded" not in cli("search", "bin", "--json", MEMORY_EMBEDDING_MODEL="").json()


def test_standard_input_is_loaded_and_read_prints_the_text_alone(cli):
    assert "--name" in cli("load", "-", stdin="words", check=False).err
    cli("load", "-", "--name", "build.log", stdin=log(50))
    finished = cli("read", "build.log", "--lines", "1-", "--max-tokens", 20)
    assert (finished.out, finished.err) == (log(3), "Go on with --lines 4-50\n")
