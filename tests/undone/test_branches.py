"""Work on other branches: live, merged in any way, or deleted."""

import pytest

from tests.undone.samples import ASKED, CACHE, OTHER, START

TURN, NOTE = "Make the rates quicker to look up", "Rates come from the cache."
DELETED = "branch spike was deleted without being merged"


@pytest.fixture
def spike(commit, work, git, repo, cli):
    """A turn, its commit, a note and a preference of the branch spike. The checkout is on main again."""
    git(repo, "checkout", "-b", "spike")
    work(TURN, "", CACHE, branch="spike")
    tip = commit(ASKED)
    cli("add", NOTE, "--source", "shop@spike", "--kind", "decision")
    cli("add", "Never abbreviate names.", "--source", "shop@spike", "--kind", "preference")
    cli("learn")
    git(repo, "checkout", "main")
    return tip


@pytest.mark.both_backends
def test_a_branchs_work_names_it_until_it_is_deleted_and_stays_undone_once_git_forgets(spike, git, repo, api, marks):
    assert marks("branch") == dict.fromkeys((TURN, ASKED, NOTE), "spike") and not marks()
    git(repo, "branch", "-D", "spike")
    assert marks() == dict.fromkeys((TURN, ASKED, NOTE), DELETED) and not marks("branch")
    git(repo, "branch", "saved", spike)
    assert not marks()
    git(repo, "branch", "-D", "saved")
    later = api.save("Rates are fetched on each request.", project="shop", kind="decision")
    api.update_memory(1, importance=1)
    assert "request.\n[Memory 1] " in (brief := api.brief(project="shop").text) and f"undone: {DELETED}" in brief
    assert DELETED in [hit.undone for hit in api.related_memories(id=later, project="shop").results]
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--prune=now")
    assert len(marks()) == 3


@pytest.mark.parametrize(
    "commands",
    [
        ["merge --no-ff --no-edit spike"],
        ["cherry-pick spike"],
        ["merge --squash spike"],
        ["merge --squash spike", "commit -m Faster", "rm pay.py", "commit -m Rewrite"],
        ["mv pay.py billing.py", "commit -m Move", "cherry-pick spike"],
        ["checkout -b release", "merge --squash spike", "commit -m Faster", "checkout main"],
        ["checkout spike", "branch -m renamed", "commit --amend -m Faster", "checkout main", "branch spike"],
        ["update-ref refs/remotes/origin/spike spike"],
        ["worktree add --detach ../other spike"],
    ],
    ids=" && ".join,
)
def test_work_that_lives_on_in_any_form_is_not_undone(spike, commit, git, repo, marks, commands):
    commit("Send receipts", mail=OTHER)
    for command in (*commands, "branch -D spike"):
        git(repo, *command.split())
    assert not marks()


def test_an_undone_note_outdates_nothing(commit, git, repo, cli, marks):
    cli("add", "The staging database listens on port 5433.", "--occurred-at", "2020-01-01")
    git(repo, "checkout", "-b", "spike")
    commit(ASKED, pay=START + CACHE)
    cli("add", "The staging database listens on port 6543.", "--source", "shop@spike")
    assert marks("outdated_by") | marks("newer")
    git(repo, "checkout", "main")
    git(repo, "branch", "-D", "spike")
    assert not marks("outdated_by") | marks("newer")
    assert [hit["id"] for hit in cli("search", "staging port", "--json").json()["results"]] == [1, 2]


def test_only_a_branch_that_was_here_at_the_time_counts(spike, git, repo, cli, api, marks):
    git(repo, "branch", "-D", "spike")
    api.limited_to("shop").save("A teammate's plan for the ledger.", source="shop@spike")
    cli("add", "Never fetched here.", "--source", "shop@theirs")
    cli("add", "An older branch of that name.", "--source", "shop@spike", "--occurred-at", "2020-01-01")
    assert set(marks()) == {TURN, ASKED, NOTE}
    assert marks("branch")["Never fetched here."] == "theirs"


def test_a_picked_commit_outlives_its_branch_and_a_reset_one_is_undone(commit, git, repo, cli, marks):
    git(repo, "checkout", "-b", "spike")
    picked = commit("Allow for holidays", days="closed_on = holidays()\n")
    commit(ASKED, pay=START + CACHE + OTHER)
    cli("learn")
    git(repo, "checkout", "main")
    git(repo, "cherry-pick", "-x", picked)
    git(repo, "branch", "-D", "spike")
    commit("Count the visits", visits="visits = Counter(request.path)\n")
    cli("learn")
    git(repo, "reset", "--soft", "HEAD^")
    assert marks() == {ASKED: DELETED}
    git(repo, "reset", "--hard")
    assert marks() == {ASKED: DELETED, "Count the visits": "dropped by git reset"}


def test_the_brief_ends_with_the_turn_that_deleted_the_branch(commit, work, git, repo, server, new_session, marks):
    git(repo, "checkout", "-b", "spike")
    session = work(TURN, "", CACHE, branch="spike")
    commit(ASKED)
    session.prompt("Scrap it.")
    git(repo, "checkout", "main")
    git(repo, "branch", "-D", "spike")
    session.run("git checkout main && git branch -D spike")
    session.finish("The branch is gone.")
    reason = f"{DELETED}, by Memory 2: “Scrap it.”"
    assert marks() == {TURN: reason}
    brief = new_session().start()
    assert reason in brief and "Ended with: The branch is gone." in brief


def test_a_teams_hooks_mark_the_branch_of_a_removed_worktree(
    commit, work, git, repo, tmp_path, server, relay, cli, new_session, monkeypatch
):
    monkeypatch.setenv("MEMORY_TOKEN", cli("token", "create", "laptop").out.strip())
    cli("install", "--url", server.url, "--capture")
    commit("Install")
    git(repo, "worktree", "add", "-b", "spike", folder := tmp_path / "spike")
    session = work(TURN, "", CACHE, branch="spike", folder=folder)
    commit(ASKED, folder)
    session.finish("Committed.")
    opened = {"tool_name": "Read", "tool_input": {"file_path": str(repo / "pay.py")}}
    assert "branch spike) " in new_session().fire("PreToolUse", **opened)
    git(repo, "worktree", "remove", "--force", folder)
    git(repo, "branch", "-D", "spike")
    assert f"undone: {DELETED}" in new_session().fire("PreToolUse", **opened)
