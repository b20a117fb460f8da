import json

import pytest

from agent_memory.memory.sessions.commits import learn_new_commits
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def commit(git, repo):
    def make(message, *files, author="Dev <dev@example.com>", folder=repo):
        for name in files:
            (folder / name).write_text(message)
        git(folder, "add", "-A")
        git(folder, "commit", "--allow-empty", "-m", message, "--author", author, "--date", "2025-03-01T10:00:00Z")

    return make


def commits(api):
    return sorted(api.texts("", kind="commit", limit=50))


@pytest.mark.both_backends
def test_the_past_is_learnt_once_without_merges_bots_or_addresses(cli, api, commit, git, repo, new_session, episodes):
    reported = "Reported by Ana <ana@example.com> and dev@example.com.\n\nSigned-off-by: Dev <dev@example.com>"
    commit(f"Round vouchers half to even\n\n{reported}", "cart.py", "naïve name.txt")
    git(repo, "checkout", "-b", "side")
    commit("Bump pytest", "requirements.txt", author="dependabot[bot] <1@example.com>")
    commit("Accept user@example.org as a login")
    git(repo, "checkout", "-")
    git(repo, "merge", "--no-ff", "side", "-m", "Merge side")
    session = new_session(folder=repo / "src")
    session.prompt("Why is the cart total too low?")
    session.write("\0\0 not JSON")
    session.write({"type": "user", "message": None})
    session.answer("It skips the first price.")
    session.fork()
    memory = session.path.parent.with_name(session.path.parent.name.removesuffix("-src")) / "memory"
    memory.mkdir(parents=True)
    (memory / "MEMORY.md").write_text("- Staging is rebuilt on Sundays.\n")

    counts = {"commits": 2, "episodes": 1, "notes": 1, "unreadable_lines": 4}
    assert counts.items() <= cli("learn", "--dry-run", "--json").json().items()
    assert api.memory_stats().total_memories == 0
    printed = cli("learn").out
    assert "Learnt 2 commits, 1 episode and 1 note" in printed and "[Memory" in printed.partition("$ agent-memory")[2]
    assert commits(api) == [
        "Accept user@example.org as a login",
        "Round vouchers half to even\n\nReported by Ana and .",
    ]
    hit = api.best("why do we round half to even?", project="shop")
    assert (hit.files, hit.occurred_at.isoformat()) == (("cart.py", "naïve name.txt"), "2025-03-01T10:00:00+00:00")
    cli("forget", hit.id, episodes()[0].id, "--purge", "--yes")
    assert "Learnt 0 commits, 0 episodes and 0 notes" in cli("learn").out
    cli("verify")


def test_another_repositorys_sessions_are_left_and_a_moved_ones_are_found(
    cli, new_session, episodes, repo, new_repo, monkeypatch
):
    cli("list")
    for folder in (repo, new_repo("shop-api"), new_repo("shop/vendor")):
        session = new_session(folder=folder)
        session.prompt(f"What is in {folder.name}?")
        session.edit("cart.py")
        session.answer("A cart.")
    monkeypatch.chdir(repo)
    assert cli("learn", "--dry-run", "--json").json()["episodes"] == 1
    (repo / "vendor").rename(repo.with_name("vendor"))
    next(session.path.parent.iterdir()).unlink()
    monkeypatch.chdir(repo.rename(repo.with_name("storefront")))
    cli("learn")
    assert [(one.text, one.project, one.files) for one in episodes()] == [
        ("Asked: What is in shop?\nAnswer: A cart.", "shop", ("cart.py",))
    ]


def test_new_commits_are_picked_up_in_any_worktree_and_a_rebase_adds_none(cli, api, commit, git, repo):
    commit("Too old to be learnt")
    commit("Add the cart")
    learn_new_commits(api.ctx)
    assert commits(api) == []
    cli("learn", "--commits", "1")
    git(repo, "worktree", "add", "-b", "side", "../side")
    commit("Add vouchers", "vouchers.py", folder=repo.parent / "side")
    commit("Add refunds", "refunds.py")
    learn_new_commits(api.ctx)
    git(repo, "rebase", "side")
    learn_new_commits(api.ctx)
    assert commits(api) == ["Add refunds", "Add the cart", "Add vouchers"]


def test_a_server_picks_them_up_by_itself(cli, api, commit, serve):
    cli("learn")
    commit("Add the cart")
    serve()
    assert eventually(lambda: commits(api)) == ["Add the cart"]


def test_a_commit_message_loses_a_random_value_and_keeps_a_hash(cli, api, commit):
    key, reverted = "Zk3Jd8sLq0Pw" + "7Xn2Vb5Mc9Rt", "9fceb02d0ae598e95dc970b74767f19372d61af8"
    commit(f"Switch the mailer to {key} after {reverted}")
    cli("learn")
    assert commits(api) == [f"Switch the mailer to [REDACTED:secret] after {reverted}"]


def test_an_export_carries_what_was_learnt_and_what_was_purged(cli, commit, tmp_path):
    commit("Add the cart")
    commit("Add a regrettable remark")
    cli("learn")
    cli("forget", cli("search", "regrettable", "--json").json()["results"][0]["id"], "--purge", "--yes")
    cli("export", tmp_path / "all.jsonl")
    assert "regrettable" not in (tmp_path / "all.jsonl").read_text()
    other = {"MEMORY_DB": tmp_path / "other.db"}
    cli("import", tmp_path / "all.jsonl", **other)
    assert cli("learn", "--json", **other).json()["commits"] == 0


def test_learn_says_why_it_cannot_and_a_dry_run_makes_no_store(cli, repo, tmp_path, monkeypatch):
    assert "Would learn 0 commits" in cli("learn", "--dry-run").out and not (tmp_path / "store").exists()
    assert "Git could not" in cli("learn", PATH="").out
    monkeypatch.chdir(tmp_path)
    assert "not in a git repository" in cli("learn", check=False).err


def test_notes_are_not_buried_and_get_no_rivals_from_activity(api, cli, tmp_path):
    note = api.save("Run migrations with make db-upgrade, never by hand.", project="shop")
    lines = [
        {"text": f"Run the migrations again for table t{n}", "kind": "commit", "project": "shop"} for n in range(80)
    ]
    (tmp_path / "commits.jsonl").write_text("\n".join(map(json.dumps, lines)))
    cli("import", tmp_path / "commits.jsonl", "--enrich")
    assert note in api.ids("how do I run the migrations?", project="shop", limit=2)
    assert api.related(id=note) == []
    assert api.best("migrations for table t17", project="shop").text.endswith("t17")
    rivals = api.ingest_memory("Run the migrations again for table t17 on Mondays.", project="shop").rivals
    assert {rival.id for rival in rivals or ()} <= {note}
    assert api.memory_stats().unconsolidated == api.memory_stats().awaiting_model == 2
    api.update_memory(api.best("t18").id, kind="decision")
    assert api.memory_stats().unconsolidated == 3
    cli("verify")
