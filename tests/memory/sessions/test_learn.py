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


def test_a_shallow_clones_first_commit_is_credited_with_no_files(cli, api, commit, git, repo, monkeypatch):
    commit("Add the cart", "cart.py")
    commit("Add the tax", "tax.py")
    commit("Add vouchers", "vouchers.py")
    git(repo.parent, "clone", "--depth", "2", repo.as_uri(), "shallow")
    monkeypatch.chdir(repo.parent / "shallow")
    cli("learn")
    assert (api.best("tax").files, api.best("vouchers").files) == (None, ("vouchers.py",))


def test_files_of_a_removed_worktree_lose_its_prefix_and_those_of_a_removed_folder_do_not(cli, new_session, episodes):
    session = new_session()
    session.prompt("Split the cart into modules.")
    for path in (".claude/worktrees/agent-1/src/cart.py", ".worktrees/tax/tax.py", "src/worktrees/old/list.py"):
        session.edit(path)
    cli("learn")
    assert episodes()[0].files == ("src/cart.py", "tax.py", "src/worktrees/old/list.py")


def test_of_a_session_in_the_parent_folder_each_repository_gets_its_own_turns(
    cli, new_session, episodes, repo, new_repo, monkeypatch
):
    blog, session, kept_out = new_repo("blog"), new_session(folder=repo.parent), new_session(folder=repo.parent)
    session.prompt("Why is the cart total too low?")
    session.edit("shop/cart.py")
    session.run("cd shop && make", "error: cart.py has a stray tab")
    session.run("cd blog && make", "error: the draft about otters has no title")
    session.answer("It skipped a price.")
    session.turn("What is the capital of Peru?", "Lima.")
    session.prompt("Publish it.")
    session.edit("blog/post.md")
    session.answer("It is online.")
    with monkeypatch.context() as scoped:
        scoped.setenv("MEMORY_CAPTURE", "off")
        kept_out.start()
    kept_out.prompt("Add the walrus to the cart.")
    kept_out.edit("shop/cart.py")
    monkeypatch.chdir(repo)
    cli("learn")
    monkeypatch.chdir(blog)
    cli("learn")
    shop, post = episodes()
    assert (shop.project, shop.files, post.project, post.files) == ("shop", ("cart.py",), "blog", ("post.md",))
    assert "stray tab" in shop.text and "otters" not in shop.text and "Publish" not in shop.text


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_the_rules_that_the_client_does_not_load_itself_are_learnt(cli, api, repo, new_session, tmp_path):
    new_session().prompt("Make the logo teal.")
    names = ("CLAUDE.md", "AGENTS.md", ".claude/rules/a.md", "api/AGENTS.md", "node_modules/x/GEMINI.md")
    write(repo, {name: f"- Loaded or foreign: {name}\n" for name in names} | {"CLAUDE.md": "@AGENTS.md\n"})
    rust = "---\nglobs: *.rs\n---\n- Return errors, never panic.\n"
    write(repo, {"GEMINI.md": "- Prices are in cents.\n", "core/.cursor/rules/rust.mdc": rust, "core/src/a.rs": ""})
    write(tmp_path, {"elsewhere.md": "- Loaded or foreign: a link\n"})
    (repo / "core/.cursor/rules/link.md").symlink_to(tmp_path / "elsewhere.md")
    assert cli("learn", "--json").json()["notes"] == 2
    assert api.best("panic").files == ("core/**/*.rs",) and api.best("cents").text == "Prices are in cents."
    write(repo, {"GEMINI.md": "- Prices are in euros.\n"})
    cli("learn")
    assert api.texts("prices", kind="general") == ["Prices are in euros."]


def test_another_clients_guide_is_not_learnt_beside_a_full_one_that_is_loaded(cli, api, repo, new_session):
    new_session().prompt("Make the logo teal.")
    write(repo, {"CLAUDE.md": "- Every job must be idempotent.\n" * 30, "GEMINI.md": "- Jobs may run twice.\n"})
    write(repo, {".github/copilot-instructions.md": "- Jobs are retried.\n", ".cursor/rules/a.mdc": "- Use cents.\n"})
    assert cli("learn", "--json").json()["notes"] == 1 and api.best("cents").text == "Use cents."


def test_decisions_in_force_are_learnt_with_their_own_dates(cli, api, repo, commit):
    records = {
        "0001-queue.md": "# Use a queue\n\nDate: 2019-04-02\n\n## Status\n\nSuperseded by 2\n",
        "0002-outbox.md": "# Use an outbox\n\n* **Status:** Accepted\n* **Date:** 7 May 2021\n\nMails were lost.\n",
        "0003-cents.md": "---\nstatus: accepted\ndate: 2022-01-09\n---\n# Count in cents\n",
        "0004-ids.md": "# Use random ids\n",
        "README.md": "# Our decisions\n",
    }
    write(repo / "docs/adr", records)
    commit("Record our decisions")
    cli("learn")
    days = {
        api.get(id_).text.splitlines()[0]: str(api.get(id_).occurred_at.date()) for id_ in api.ids("", kind="decision")
    }
    assert days == {"# Use an outbox": "2021-05-07", "# Count in cents": "2022-01-09", "# Use random ids": "2025-03-01"}
    assert "0001-queue.md is left out, as its status is superseded" in cli("import", repo / "docs/adr").out


def test_import_takes_nested_instruction_files_with_their_folder(cli, api, repo):
    write(repo, {"CLAUDE.md": "- Ship on Mondays.\n", "api/AGENTS.md": "- Handlers are async.\n", "api/app.py": ""})
    cli("import", repo)
    hit = api.best("handlers")
    assert (hit.text, hit.files, api.best("Mondays").files) == ("Handlers are async. (For api/)", ("api/",), None)


def test_claude_codes_chosen_memory_folder_is_learnt_unless_another_project_shares_it(
    cli, repo, home, new_repo, new_session
):
    write(home, {"notes/MEMORY.md": "- Staging is rebuilt on Sundays.\n"})
    setting = json.dumps({"autoMemoryDirectory": "~/notes"})
    write(repo, {".claude/settings.json": setting})
    assert cli("learn", "--dry-run", "--json").json()["notes"] == 0
    write(home, {".claude/settings.json": setting})
    assert cli("learn", "--dry-run", "--json").json()["notes"] == 1
    new_session(folder=new_repo("blog")).prompt("Publish the post.")
    assert "also holds the notes of" in (out := cli("learn", check=False).out) and "0 notes" in out


def test_a_memory_folder_is_left_out_if_two_repositories_names_give_the_same_one(
    cli, new_repo, new_session, monkeypatch
):
    shop, blog = new_repo("商店"), new_repo("博客")
    session = new_session(folder=blog)
    session.prompt("Publish the post.")
    write(session.path.parent, {"memory/MEMORY.md": "- Posts go out on Sundays.\n"})
    monkeypatch.chdir(shop)
    assert cli("learn", "--json", check=False).json()["notes"] == 0
