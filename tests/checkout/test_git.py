"""Reading a repository however its user has set up git."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from agent_memory.checkout.blame import blame
from agent_memory.checkout.commits import commit_ids, read_commits
from agent_memory.checkout.git import Git
from agent_memory.checkout.history import FolderHistory
from agent_memory.checkout.renames import later_name
from agent_memory.checkout.repository import Repository
from tests.support.damage import posix_only
from tests.support.homes import stand_in

pytestmark = pytest.mark.usefixtures("home")
CODE = "def connect(host):\n    return open_socket(host, timeout=5)\n\n" + "# Kept as it is.\n" * 9
UNUSUAL = """
[i18n]
logOutputEncoding = UTF-16
[core]
abbrev = 4
bigFileThreshold = 1
[color]
ui = always
diff = always
[format]
pretty = oneline
[log]
abbrevCommit = true
date = relative
decorate = full
diffMerges = off
follow = true
showRoot = false
[diff]
context = 0
external = false
noprefix = true
orderFile = missing
renames = false
suppressBlankEmpty = true
[diff "loud"]
textconv = false
[blame]
ignoreRevsFile = missing
"""


def test_no_setting_or_variable_of_the_users_changes_what_is_read(repo, git, monkeypatch):
    (repo / "née").mkdir()
    (repo / "née/a.py").write_text(CODE)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Démarrer")
    git(repo, "mv", "née/a.py", "née/b.py")
    (repo / "née/b.py").write_text(CODE.replace("5", "50"))
    git(repo, "commit", "-am", "Wait longer")
    (repo / "née/b.py").write_text("")
    git(repo, "stash")

    def read():
        own = Git(str(repo), 60)
        history = FolderHistory(own, "née")
        return (
            later_name(own, "née/a.py"),
            list(read_commits(own, commit_ids(own, "HEAD", 9))),
            history.versions({"a.py", "b.py"}, "HEAD", *history.unmerged_revisions()[:-1]),
            blame(Repository(str(repo)), "née/b.py", [2], 60),
            own.run("log", "--patch"),
        )

    usual = read()
    assert usual[0] == "née/b.py" and all(usual) and len(usual[3].changes) == 2
    with (repo / ".git/config").open("a") as config:
        config.write(UNUSUAL)
    (repo / ".git/info").mkdir(exist_ok=True)
    (repo / ".git/info/attributes").write_text("* diff=loud\n")
    for name, value in {"GIT_DIFF_OPTS": "-u9", "GIT_ICASE_PATHSPECS": "1", "GIT_COMMON_DIR": "missing"}.items():
        monkeypatch.setenv(name, value)
    assert read() == usual


@posix_only
def test_a_reftable_is_read_by_git_once_for_each_change(tmp_path, git, monkeypatch):
    found = subprocess.run([Path(__file__).parents[2] / "deploy/programs", "git"], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(found.stderr)
    calls = stand_in(tmp_path / "bin", "git", monkeypatch, f'exec "{found.stdout.strip()}/git" "$@"')
    monkeypatch.setattr("agent_memory.checkout.repository._RETRY_SECONDS", float("inf"))
    git(tmp_path, "init", "--ref-format=reftable", "-b", "main", "shop")
    main = Repository(str(tmp_path / "shop"))
    assert (main.branch, main.head) == ("main", None)
    git(main.root, "commit", "--allow-empty", "-m", "Start")
    git(main.root, "worktree", "add", "../feature")
    feature = Repository(str(tmp_path / "feature"))
    assert (main.branch, feature.branch) == ("main", "feature") and main.head and main.head == feature.head
    asked = calls.read_text()
    assert (Repository(main.root).branch, Repository(feature.root).head) == ("main", main.head)
    assert calls.read_text() == asked
    git(feature.root, "commit", "--allow-empty", "-m", "More")
    assert feature.head not in (None, main.head) and feature.branch == "feature"
    git(feature.root, "checkout", "--detach", "main")
    assert (feature.branch, feature.head) == (None, main.head)


@posix_only
def test_doctor_names_a_repository_that_git_distrusts(repo, git, cli, tmp_path, monkeypatch):
    def verdict():
        checks = cli("doctor", "--json", check=False).json()["checks"]
        return next(f"{one['verdict']}: {one['detail']}" for one in checks if one["name"] == "git")

    stand_in(tmp_path / "bin", "git", monkeypatch, f'GIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    assert verdict().startswith("fail") and f"--add safe.directory {repo}" in verdict()
    git(tmp_path, "config", "--global", "--add", "safe.directory", repo)
    assert verdict().startswith("ok")
