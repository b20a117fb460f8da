import itertools
import shutil

import pytest

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def project(cli, monkeypatch):
    """project(folder) is the one that commands use there."""

    def of(folder):
        monkeypatch.chdir(folder)
        return next(one["name"] for one in cli("project", "--json").json()["projects"] if one.get("here"))

    return of


@pytest.fixture
def committed(new_repo, git):
    numbers = itertools.count()

    def make(name, remote=None):
        folder = new_repo(name, remote)
        git(folder, "commit", "--allow-empty", "-m", f"Begin {next(numbers)}")
        return folder

    return make


def test_namesakes_are_apart_and_each_keeps_its_project_through_moves_and_remotes(project, committed, git, tmp_path):
    first, second = committed("a/backend", "git@example.com:a/backend.git"), committed("b/backend")
    assert (project(first), project(second)) == ("backend", "b-backend")
    moved = first.rename(tmp_path / "api")
    git(moved, "remote", "set-url", "origin", "https://example.com/new/api")
    assert project(moved) == "backend"
    # As a move to another disk does it.
    copied = shutil.copytree(second, tmp_path / "service")
    shutil.rmtree(second)
    assert project(copied) == "b-backend"
    assert project(committed("b/backend")) not in ("backend", "b-backend")


def test_clones_worktrees_and_submodules_share_a_project_and_a_templates_copies_do_not(
    project, committed, git, tmp_path
):
    shop, library = committed("shop", "git@example.com:acme/shop.git"), committed("library")
    assert project(shop) == "shop"
    remotes = {"second": None, "fork": "git@example.com:me/shop.git", "blog": "git@example.com:acme/blog.git"}
    for name, remote in remotes.items():
        git(tmp_path, "clone", "shop", name)
        if remote:
            git(tmp_path / name, "remote", "set-url", "origin", remote)
    git(shop, "worktree", "add", "../feature")
    git(shop, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor/library")
    folders = ("second", "fork", "feature", "shop/vendor/library", "blog", "library")
    assert [project(tmp_path / name) for name in folders] == ["shop"] * 4 + ["blog", "library"]


def test_a_save_goes_where_the_hooks_read_however_its_source_spells_the_repository(cli, api, committed, git):
    mill = committed("mill", "git@example.com:Acme/mill-stones.git")
    cli("install", "--project", "mill-x")
    git(mill, "worktree", "add", "../mill-wt")
    names = [
        "mill",
        "Mill-WT",
        "mill-stones",
        "acme/mill-stones",
        "https://example.com/acme/mill-stones.git",
        str(mill),
    ]
    for name in (*names, "git@example.com:acme/mill-stones.git", "mill-x"):
        assert api.ingest_memory(f"From {name}.", source=f"{name}@wt").project == "mill-x"
    assert api.ingest_memory("From elsewhere.", source="stones@main").project == "stones"


def test_of_two_namesakes_a_source_means_the_one_that_was_used_last(project, committed, api):
    folders = [committed(f"{owner}/backend") for owner in "ab"]
    for number, folder in enumerate(folders * 2):
        expected = project(folder)
        assert api.ingest_memory(f"Note {number}.", source="backend@topic").project == expected
