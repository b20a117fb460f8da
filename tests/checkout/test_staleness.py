"""Stale marks, through the tools, the commands and the hooks, on real repositories."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.damage import posix_only

pytestmark = pytest.mark.usefixtures("home")
LIMITS = "MAX_RETRIES = 5\nPOOL_SIZE = 20\n\ndef load_limits():\n    return run('--strict')\n"
NOTE = "In billing/limits.py, MAX_RETRIES is 5 and load_limits() passes --strict. Afterwards run `make check`."
ASKED = "How many retries does billing make?"


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).replace(microsecond=0).isoformat()


@pytest.fixture
def commit(repo, git, monkeypatch):
    """commit(days ago, {path: text, or None to delete})"""

    def make(days, files=()):
        for name, text in dict(files).items():
            (repo / name).parent.mkdir(parents=True, exist_ok=True)
            (repo / name).unlink() if text is None else (repo / name).write_text(text)
        for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
            monkeypatch.setenv(name, days_ago(days))
        git(repo, "add", "-A")
        git(repo, "commit", "--allow-empty", "-m", "Change")

    return make


@pytest.fixture
def note(cli, api, commit):
    """note(text) saves a note of twenty days ago in an installed repository, and gives a way to read its mark."""
    commit(30, {"billing/limits.py": LIMITS})
    cli("install")

    def save(text=NOTE, **labels):
        saved = api.save(text, project="shop", occurred_at=days_ago(20), **labels)
        return lambda: api.get(saved).stale

    return save


@pytest.mark.both_backends
def test_a_note_is_stale_while_what_it_quotes_is_gone(note, commit, git, repo, api):
    stale = note()
    commit(15, {"billing/limits.py": "# Limits.\n" + LIMITS.replace("20", "30").replace("'", '"').replace(" = ", "=")})
    assert stale() is None
    commit(10, {"billing/limits.py": LIMITS.replace("= 5", "= 50").replace("--strict", "--strictly")})
    assert set(stale().split("; ")) == {
        "`--strict` is no longer in billing/limits.py",
        "`MAX_RETRIES` with 5 is no longer in billing/limits.py",
    }
    assert api.best(ASKED).stale == stale() and "stale" in api.query_memory(ASKED).answer
    assert api.best(ASKED, as_of=days_ago(12)).stale is None
    git(repo, "checkout", "HEAD~1")
    assert stale() is None
    (repo / "billing/limits.py").write_text(LIMITS.replace("load_limits", "read_limits"))
    assert stale() == "`load_limits` is no longer in billing/limits.py"


def test_a_merged_commit_with_an_old_date_does_not_hide_the_history(note, commit, git, repo):
    stale = note()
    commit(10, {"billing/limits.py": LIMITS.replace("= 5", "= 50")})
    git(repo, "checkout", "-b", "rebased")
    commit(40, {"notes.txt": "Written long ago."})
    git(repo, "checkout", "-")
    git(repo, "merge", "--no-ff", "--no-commit", "rebased")
    commit(5)
    assert stale() == "`MAX_RETRIES` with 5 is no longer in billing/limits.py"


def test_a_stale_note_ranks_behind_its_equal_and_is_not_hidden(note, commit, api):
    commit(25, {"mail/limits.py": "MAX_RETRIES = 5\n"})
    when = days_ago(20)
    fresh, old = (
        api.save(f"In {name}/limits.py, MAX_RETRIES is 5.", project="shop", occurred_at=when)
        for name in ("mail", "billing")
    )
    first, second = api.ids("MAX_RETRIES")
    commit(10, {f"{'mail' if first == fresh else 'billing'}/limits.py": "MAX_RETRIES = 7\n"})
    assert api.ids("MAX_RETRIES") == [second, first] and {first, second} == {fresh, old}


def test_work_that_was_committed_after_its_note_counts_and_what_it_removed_does_not(note, commit):
    stale = note("Renamed load_limits to read_limits in billing/limits.py.")
    commit(19.9, {"billing/limits.py": LIMITS.replace("load_limits", "read_limits")})
    assert stale() is None
    commit(10, {"billing/limits.py": ""})
    assert stale() == "`read_limits` is no longer in billing/limits.py"


def test_the_history_tells_a_report_of_a_removal_from_a_note_with_the_same_words(note, commit):
    report = note("billing/limits.py does without --strict.")
    fact = note("We removed the old pool, so POOL_SIZE in billing/limits.py was changed for migrations.")
    commit(19.9, {"billing/limits.py": (text := LIMITS.replace("--strict", ""))})
    commit(19.5, {"billing/limits.py": text.replace("POOL_SIZE", "POOL")})
    assert (report(), fact()) == (None, "`POOL_SIZE` is no longer in billing/limits.py")
    commit(10, {"billing/limits.py": LIMITS})
    commit(5, {"billing/limits.py": text})
    assert fact() is None


def test_work_on_a_branch_that_was_merged_weeks_later_counts_from_the_note(note, commit, git, repo):
    git(repo, "checkout", "-b", "feature")
    commit(20.1, {"billing/limits.py": LIMITS.replace("--strict", "--gentle")})
    git(repo, "checkout", "-")
    stale = note("Dropped --strict from billing/limits.py, in favour of --gentle.")
    commit(12)
    git(repo, "merge", "--no-edit", "feature")
    assert stale() is None
    commit(5, {"billing/limits.py": ""})
    assert stale() == "`--gentle` is no longer in billing/limits.py"


@pytest.mark.both_backends
def test_what_a_new_notes_tree_lacks_already_never_marks_it_and_any_later_change_does(note, commit, repo, api, git):
    git(repo, "worktree", "add", "../feature")
    git(repo, "commit", "--allow-empty", "-m", "Work here later")
    (repo.parent / "feature/billing/limits.py").write_text(text := LIMITS.replace("--strict", ""))
    report = api.save("billing/limits.py does without --strict.", source="shop@feature")
    fact = api.save("billing/limits.py has POOL_SIZE at 20. Never make it 40.", source="shop@feature")
    commit(-2, {"billing/limits.py": text.replace("20", "40")})
    assert (api.get(report).stale, "`POOL_SIZE` with 20" in api.get(fact).stale) == (None, True)


@pytest.mark.both_backends
def test_a_mark_stays_through_edits_until_the_quotation_is_right(note, commit, api):
    stale, other = note(), note("In billing/limits.py, POOL_SIZE is 20.")
    commit(10, {"billing/limits.py": LIMITS.replace("= 5", "= 7")})
    api.update_memory(2, old="is 20", new="should be 30")
    assert other() is None
    for old, new in (("Afterwards", "Then"), ("check", "test")):
        assert "still stale: `MAX_RETRIES` with 5" in api.update_memory(1, old=old, new=new).note
        assert "MAX_RETRIES" in stale()
    api.update_memory(1, old="is 5", new="is 6")
    assert stale() == "`MAX_RETRIES` with 6 is not in billing/limits.py"
    assert api.update_memory(1, old="is 6", new="was 6, is 7").note is None and stale() is None
    commit(-2, {"billing/limits.py": LIMITS.replace("= 5", "= 9")})
    assert "`MAX_RETRIES` with" in stale()


@pytest.mark.parametrize(
    ("said", "code", "changed", "reworded"),
    [
        ("DEBUG is true", "DEBUG = True", "DEBUG = False  # True", "DEBUG: bool = True"),
        ("`verify` stays False", "get(verify=False)", "get(verify=True)", "get(url, verify = False)"),
        ("the engine is postgres", "engine: postgres", "engine: postgres-lite", 'engine: env("DB", "postgres")'),
        ("the timeout is 30s", '"timeout": "30s",', '"timeout": "300s",', "timeout = '30s'"),
    ],
)
def test_a_changed_value_of_any_type_is_noticed_and_a_reworded_one_is_not(note, commit, said, code, changed, reworded):
    commit(25, {"app.cfg": f"{code}\n"})
    stale = note(f"In app.cfg, {said}.")
    commit(15, {"app.cfg": f"{reworded}\n"})
    assert stale() is None
    commit(10, {"app.cfg": f"{changed}\n"})
    assert "is no longer in app.cfg" in stale()


def test_of_two_clones_tools_check_the_one_that_was_last_worked_in(note, commit, git, repo, cli, monkeypatch):
    stale = note()
    git(repo, "clone", ".", second := repo.parent / "second/shop")
    monkeypatch.chdir(second)
    cli("install")
    commit(10, {"billing/limits.py": None})
    assert stale() == "billing/limits.py is gone"
    git(second, "commit", "--allow-empty", "-m", "Work here")
    assert stale() is None


def test_a_path_given_in_part_is_checked_unless_it_has_a_namesake(note, commit):
    stale = note("limits.py sets MAX_RETRIES.")
    commit(12, {"billing/limits.py": None, "core/limits.py": LIMITS})
    assert stale() is None
    commit(10, {"core/limits.py": None})
    assert stale() == "billing/limits.py is gone"
    commit(5, {"mail/limits.py": "", "web/limits.py": ""})
    assert stale() is None


def test_notes_follow_a_file_through_its_renames(note, commit, hook, server, git, repo, cli):
    stale = note()
    commit(15, {"billing/limits.py": None, "billing/caps.py": LIMITS})
    assert hook("PreToolUse", tool_name="Read", tool_input={"file_path": "billing/caps.py"}, session_id="earlier")
    commit(10, {"billing/caps.py": None, "core/caps.py": LIMITS})
    assert stale() == "billing/limits.py is now core/caps.py"
    assert "stale: billing/limits.py is now" in hook(
        "PreToolUse", tool_name="Read", tool_input={"file_path": "core/caps.py"}
    )
    [found] = cli("review", "--json").json()["changes"]
    cli(*shlex.split(found["command"])[1:])
    assert stale() is None and "nothing to do" in cli("review").out


def review(cli):
    """The label of each command of the only memory under review, and a way to run it as shown."""
    [change] = cli("review", "--json").json()["changes"]
    return [(one["label"], lambda line=one["line"]: cli(*shlex.split(line)[1:])) for one in change["commands"]]


@pytest.mark.both_backends
def test_reviews_first_command_puts_in_the_new_values_and_cuts_what_has_none(note, commit, cli, api):
    stale = note(
        'It\'s "$5" a call. In billing/limits.py, `MAX_RETRIES = 5` and load_limits() reads it.\n'
        "- POOL_SIZE is 20.\n- Ask first."
    )
    changed = LIMITS.replace("= 5\nPOOL_SIZE = 20", "= 7").replace("load_", "read_")
    commit(10, {"billing/limits.py": changed})
    label, fix = review(cli)[0]
    assert label.startswith("Change 5 to 7. Change load_limits to read_limits. Cut")
    fix()
    assert (
        api.get(1).text
        == 'It\'s "$5" a call. In billing/limits.py, `MAX_RETRIES = 7` and read_limits() reads it.\n- Ask first.'
    )
    assert stale() is None and "MAX_RETRIES = 5" in api.best(ASKED, as_of=days_ago(15)).text
    commit(-2, {"billing/limits.py": None})
    label, fix = review(cli)[0]
    fix()
    assert (label, api.ids(ASKED), api.ids(ASKED, as_of=days_ago(15))) == ("Retire it", [], [1])


def test_review_never_shows_a_secret_as_the_new_value(note, commit, cli):
    commit(25, {"keys.py": 'API_TOKEN = "dummy"\n'})
    note("In keys.py, API_TOKEN is dummy.")
    commit(10, {"keys.py": f'API_TOKEN = "ghp_{"Zq3" * 12}"\n'})
    assert review(cli)[0][0] == "Retire it" and "Zq3" not in cli("review").out


@pytest.mark.both_backends
def test_still_true_clears_the_mark_until_something_else_changes(note, commit, cli, repo):
    stale = note()
    (repo / "billing/limits.py").write_text(text := LIMITS.replace("--strict", ""))
    label, keep = review(cli)[-1]
    keep()
    assert (label, stale()) == ("Still true", None)
    commit(-1)
    assert stale() is None
    commit(-3, {"billing/limits.py": text.replace("= 5", "= 7")})
    assert stale() == "`MAX_RETRIES` with 5 is no longer in billing/limits.py"


def test_a_hook_checks_its_own_worktree_even_if_the_server_knows_none(api, commit, hook, server, git, repo):
    commit(30, {"billing/limits.py": LIMITS})
    saved = api.save(NOTE, project="shop", occurred_at=days_ago(20), pinned=True)
    git(repo, "worktree", "add", "../feature")
    feature = repo.parent / "feature"
    (feature / "billing/limits.py").unlink()
    assert "No checkout is known of shop" in api.maintain_memory("review").note
    assert api.get(saved).stale is None
    assert "stale" not in hook("UserPromptSubmit", prompt=ASKED)
    assert "stale: billing/limits.py is gone" in hook(
        "UserPromptSubmit", prompt=ASKED, cwd=str(feature), session_id="b"
    )
    assert "stale" in hook("SessionStart", cwd=str(feature), session_id="c")


def test_nothing_is_claimed_without_git_or_of_a_file_that_a_sparse_checkout_left_out(note, git, repo, cli, monkeypatch):
    stale = note()
    git(repo, "sparse-checkout", "set", "web")
    assert not (repo / "billing").exists() and stale() is None
    git(repo, "sparse-checkout", "disable")
    (repo / "billing/limits.py").unlink()
    assert stale()
    monkeypatch.setenv("PATH", "")
    assert stale() is None and "Git is not on the PATH" in cli("review").out


@posix_only
def test_a_stored_path_is_never_an_option_and_never_leads_outside(note, commit, repo, tmp_path):
    outside = tmp_path / "outside.py"
    outside.write_text("OTHER = 1\n")
    commit(25, {"--output=leak": LIMITS, "link.py": LIMITS})
    linked = note("It sets MAX_RETRIES.", files=["link.py", "../outside.py", str(outside), ".git/config"])
    option = note("It also sets POOL_SIZE.", files=["--output=leak"])
    (repo / "link.py").unlink()
    (repo / "link.py").symlink_to(outside)
    commit(10, {"--output=leak": None})
    assert (linked(), option()) == (None, "--output=leak is gone") and not (repo / "leak").exists()


def test_a_document_is_stale_while_its_file_differs(note, cli, api, repo, hook, server):
    (repo / "guide.md").write_text("# Retries\n\nBilling makes five retries, a minute apart.\n")
    cli("load", "guide.md", "--project", "shop")
    assert api.best(ASKED).stale is None
    (repo / "guide.md").write_text("# Retries\n\nBilling makes nine retries.\n")
    assert api.best(ASKED).stale == "guide.md has changed since it was loaded"
    assert "stale: guide.md has changed" in hook("UserPromptSubmit", prompt=ASKED)
    review(cli)[-1][1]()
    assert api.best(ASKED).stale is None
    (repo / "guide.md").write_text("# Retries\n\nBilling makes nine retries, at once.\n")
    review(cli)[0][1]()
    assert (api.best(ASKED).stale, "nine" in api.best(ASKED).text) == (None, True)
