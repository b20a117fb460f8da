"""`why`, and searches with `path:lines`, on real repositories."""

import subprocess

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.checkout.blame import runs_of

pytestmark = pytest.mark.usefixtures("home")

QUIET = "sys.stdout = quiet_stream(sys.stdout, 'closed by the reader')\n"
REASON = "Avoid exit code 120 when the reader closes the pipe"
BLOCK = "".join(f"retry_delay_{name} = backoff_table.lookup('{name}')\n" for name in ("pay", "ship", "mail", "scan"))


@pytest.fixture
def commit(git, repo):
    def make(message, folder=repo, **files):
        for name, text in files.items():
            (folder / f"{name}.py").write_bytes(text.encode())
        git(folder, "add", "-A")
        git(folder, "commit", "-m", message)
        return subprocess.check_output(["git", "-C", folder, "rev-parse", "HEAD"], text=True).strip()

    return make


@pytest.fixture
def history(commit, cli):
    """Line 2 of io.py has a reason, and later commits changed other lines. `learn` has read the last one only."""
    commit("Start", io="import sys\n")
    commit(REASON, io=f"import sys\n{QUIET}")
    commit("Add a flag to io.py", io=f"import sys\n{QUIET}verbose = True\n")
    cli("learn", "--commits", 1)


@pytest.fixture
def why(cli):
    return lambda *words: [(hit["text"], hit.get("blame")) for hit in cli("why", *words, "--json").json()["results"]]


@pytest.fixture
def write(new_session, repo):
    def turn(prompt, name, code):
        session = new_session()
        session.prompt(prompt)
        session.tool("Edit", "Updated.", file_path=str(repo / name), old_string="", new_string=code)
        session.answer("Done.")

    return turn


@pytest.mark.both_backends
def test_a_commit_older_than_learn_read_is_found_and_stored_once(history, cli, api, why):
    assert why("io.py:2") == [(REASON, "wrote io.py:2")]
    first = api.best("why is this here?", project="shop", files=["io.py:2"])
    assert first.text == api.get(first.id).text == REASON
    assert cli("why", "io.py:2").out.startswith(f"[Memory {first.id}]")
    assert REASON in cli("search", "why?", "--file", "io.py:2").out.split("[Memory")[1]
    assert api.query_memory("Why is this here?", project="shop", files=["io.py:2"]).citations[0] == first.id
    assert cli("learn", "--json").json()["commits"] == 1
    cli("verify")


def test_a_whole_file_gives_all_its_commits_and_then_its_notes(history, api, why):
    api.save("Keep this module free of imports from the shop.", files=["io.py"], project="shop")
    api.save("Deploys go out on Tuesdays.", project="shop")
    *commits, note = why("io.py")
    assert {label for _, label in commits} == {"wrote io.py:1", "wrote io.py:2", "wrote io.py:3"}
    assert note == ("Keep this module free of imports from the shop.", None)


def test_a_note_that_names_something_in_the_lines_goes_before_the_files_other_notes(history, api, why):
    api.save("quiet_stream must wrap stdout before logging starts.", files=["io.py"], project="shop")
    api.save("Keep this module small.", files=["io.py"], project="shop")
    api.save("quiet_stream is also used by the worker.", files=["worker.py"], project="shop")
    assert {label for _, label in why("io.py:2")[:2]} == {"wrote io.py:2", "names quiet_stream"}
    assert why("io.py:2")[2:] == [("Keep this module small.", None)]


@pytest.mark.parametrize("purge", [(), ("--purge", "--yes")])
def test_a_commit_that_was_forgotten_does_not_come_back(history, cli, api, why, purge):
    cli("forget", api.best("", project="shop", files=["io.py:2"]).id, *purge)
    assert REASON not in cli("why", "io.py:2").out


def test_filters_apply_to_what_is_behind_the_lines(history, api):
    assert api.hits("pipe", project="shop", files=["io.py:2"], kind="episode") == ()


@pytest.mark.parametrize("committed", [True, False])
def test_a_reformatted_line_keeps_its_reason(history, commit, repo, why, committed):
    wrapped = 'import sys\r\nsys.stdout = quiet_stream(\r\n    sys.stdout,\r\n    "closed by the reader",\r\n)\r\n'
    (repo / "io.py").write_bytes(wrapped.encode())
    if committed:
        commit("Run the formatter")
    later = [("Run the formatter", "moved or reformatted io.py:4")] if committed else []
    assert why("io.py:4") == [(REASON, "wrote io.py:4"), *later]


def test_a_changed_operator_is_no_reformatting_and_the_earlier_version_follows(commit, why):
    commit("Cap the basket", cart="if basket.size < maximum_size:\n")
    commit("Allow a full basket", cart="if basket.size <= maximum_size:\n")
    assert why("cart.py:1") == [
        ("Allow a full basket", "wrote cart.py:1"),
        ("Cap the basket", "wrote an earlier version of cart.py:1"),
    ]


def test_lines_are_followed_through_a_rename_and_a_move_to_another_file(history, commit, git, repo, why):
    commit("Retry with a backoff", io=f"import sys\n{QUIET}verbose = True\n{BLOCK}")
    commit("Split the module", io=f"import sys\n{QUIET}verbose = True\n", retry=f"import time\n{BLOCK}")
    git(repo, "mv", "io.py", "naïve streams.py")
    assert why("naïve streams.py:2")[0][0] == REASON
    commit("Rename the module")
    assert why("naïve streams.py:2") == [(REASON, "wrote naïve streams.py:2")]
    assert why("retry.py:3-4") == [("Retry with a backoff", "wrote retry.py:3-4")]


def test_a_short_line_is_followed_when_it_moves_alone(commit, why):
    commit("Close the pool at exit", pool=f"pool.close(now)\n{BLOCK}")
    commit("Tidy up", pool=f"{BLOCK}pool.close(now)\n")
    assert why("pool.py:5")[0] == ("Close the pool at exit", "wrote pool.py:5")


def test_ignored_revisions_are_skipped_even_if_their_list_is_untidy(history, commit, git, repo, why):
    renamed = commit("Rename everything", io=f"import sys\n{QUIET.replace('quiet_', 'silent_')}verbose = True\n")
    (repo / ".git-blame-ignore-revs").write_text(f"\ufeff# Cleanups\r\nabc123\r\n{'1' * 40}\r\n{renamed} # names\r\n")
    git(repo, "config", "blame.ignoreRevsFile", "missing")
    assert why("io.py:2") == [(REASON, "wrote io.py:2")]


def test_lines_are_counted_in_the_working_tree(history, repo, cli, why):
    (repo / "io.py").write_text(f"import os\nimport re\nimport sys\n{QUIET}")
    assert why("io.py:4") == [(REASON, "wrote io.py:4")]
    assert "Not committed yet: io.py:1-2." in cli("why", "io.py:1-2").out


def test_a_history_that_git_cannot_read_is_reported(history, repo, cli):
    blob = subprocess.check_output(["git", "rev-parse", "HEAD~:io.py"], text=True).strip()
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert "git blame failed on io.py" in cli("why", "io.py:2", "--json").json()["degraded"]


def test_a_shallow_clone_does_not_blame_its_oldest_commit(history, git, repo, tmp_path, monkeypatch, cli):
    git(tmp_path, "clone", "--depth", "1", repo.as_uri(), "copy")
    monkeypatch.chdir(tmp_path / "copy")
    reply = cli("why", "io.py:2", "--json").json()
    assert "git fetch --unshallow" in reply["degraded"] and not any("blame" in hit for hit in reply["results"])


@pytest.mark.both_backends
def test_the_turn_that_wrote_the_lines_comes_first_before_and_after_its_commit(write, commit, repo, cli, why):
    write("Stop the crash on a closed pipe.", "io.py", QUIET)
    write("Quieten the worker in the same way.", "worker.py", QUIET)
    write("Add retries to the module.", "io.py", BLOCK)
    cli("learn")
    (repo / "io.py").write_text(QUIET.replace("(", "(\n    ").replace(", ", ",\n    ") + BLOCK)
    turn = ("Asked: Stop the crash on a closed pipe.\nAnswer: Done.", "wrote io.py:2")
    assert why("io.py:2") == [turn]
    commit(REASON)
    assert why("io.py:2") == [turn, (REASON, "wrote io.py:2")]
    (repo / "moved.py").write_text(BLOCK)
    assert "Add retries" in why("moved.py:2")[0][0]


def test_paths_are_relative_to_the_current_folder(history, repo, tmp_path, monkeypatch, why):
    (repo / "docs").mkdir()
    monkeypatch.chdir(repo / "docs")
    assert why("../io.py#L2")[0][0] == REASON
    monkeypatch.chdir(tmp_path)
    assert why("shop/io.py:2:5")[0][0] == REASON


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("oi.py:2", "oi.py does not exist."),
        ("io.py:4", "io.py has no line 4. Its lines are 1-3."),
        ("io.py:0", "no line 0"),
        ("io.py:3-2", "no lines 3-2"),
        ("io.py:1-99999999999999", "Its lines are 1-3."),
        (".", "is a folder"),
        (".git/index", "is binary"),
        ("../outside.py", "not in a git repository"),
    ],
)
def test_a_place_that_is_not_there_is_an_error(commit, repo, cli, place, message):
    commit("Start", io="a\nb\nc\n")
    (repo.parent / "outside.py").write_text(QUIET)
    assert message in cli("why", place, check=False).err


def test_a_search_says_when_it_could_not_use_the_lines_and_reads_nothing_outside(history, repo, api):
    (repo.parent / "outside.py").write_text(QUIET)
    (repo / "link.py").symlink_to(repo.parent / "outside.py")
    for path in ("gone.py:2", "../outside.py:9", "link.py:9", f"{repo.parent}/outside.py:9"):
        reply = api.search_memories("flag", project="shop", files=[path])
        assert reply.results and "is not a file of the project's checkout" in reply.degraded
    assert "no line 9" in api.search_memories("flag", project="shop", files=["io.py:9"]).degraded
    assert "No checkout is known" in api.search_memories("flag", project="other", files=["io.py:2"]).degraded


def test_a_full_path_names_its_worktree(history, git, repo, tmp_path, commit, api):
    git(repo, "worktree", "add", tmp_path / "side")
    commit("Log to a file", tmp_path / "side", io="import sys\nlog = open('shop.log')\n")
    assert api.best("", files=[f"{tmp_path}/side/io.py:2"]).text == "Log to a file"
    reply = api.search_memories("", project="shop", files=["io.py:2"])
    assert reply.results[0].text == REASON and "main worktree" in reply.hint


def test_a_reader_gets_stored_commits_and_the_hashes_of_the_others(history, api):
    reader = api.limited_to("shop", can_write=False)
    reply = reader.search_memories("", project="shop", files=["io.py:2-3"])
    assert [hit.blame for hit in reply.results] == ["wrote io.py:3"] and "`git show " in reply.degraded
    assert api.memory_stats().total_memories == 1
    assert "No checkout is known" in api.limited_to("other").search_memories("", files=["io.py:2"]).degraded


def test_a_server_reads_lines_only_for_its_own_user(history, server, cli, api):
    token = cli("token", "create", "guest", "--json").json()["token"]

    def search(**headers):
        arguments = {"query": "flag", "project": "shop", "files": ["io.py:2"]}
        url = server.url.replace("/mcp", "/operations/search_memories")
        return httpx.post(url, json=arguments, headers={"Authorization": f"Bearer {token}"} | headers).text

    remote = search(forwarded="for=192.0.2.7")
    assert "reads no files for you" in remote and "Add a flag" in remote
    assert api.memory_stats().total_memories == 1
    assert REASON in search()


@settings(derandomize=True)
@given(st.sets(st.integers(1, 40)))
def test_runs_cover_exactly_their_lines_and_never_touch(numbers):
    runs = runs_of(numbers)
    assert [one for first, last in runs for one in range(first, last + 1)] == sorted(numbers)
    assert not any(last + 1 in numbers for _, last in runs)
