import itertools
import json
import random
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_memory.checkout.projects import find_project
from agent_memory.errors import InvalidInputError
from agent_memory.state import state_folder, write_state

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


def test_a_source_that_fits_two_repositories_is_refused_unless_its_branch_or_path_decides(committed, api, git):
    first, second = (committed(f"{owner}/backend") for owner in "ab")
    assert [find_project(one).name for one in (first, second)] == ["backend", "b-backend"]
    with pytest.raises(InvalidInputError, match="b-backend, backend"):
        api.ingest_memory("Which one?", source="backend@topic")
    assert api.ingest_memory("By its path.", source=f"{first}@topic").project == "backend"
    git(second, "switch", "-c", "topic")
    assert api.ingest_memory("By its branch.", source="backend@topic").project == "b-backend"


def name_in_settings(folder, name, server="http://127.0.0.1:8765"):
    folder.mkdir(exist_ok=True)
    entry = {"type": "http", "url": f"{server}/mcp?project={name}"}
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"agent-memory": entry}}))
    return folder


@pytest.fixture
def clone(git, tmp_path):
    def make(source, name, **remotes):
        git(tmp_path, "clone", source, name)
        for remote, address in remotes.items():
            git(tmp_path / name, "config", f"remote.{remote}.url", f"https://example.com/{address}.git")
        return tmp_path / name

    return make


@pytest.fixture
def starter(committed, git):
    folder = name_in_settings(committed("starter", "git@example.com:me/starter.git"), "starter")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add the settings")
    return folder


def test_a_name_in_copied_settings_is_refused_until_the_user_runs_the_command_in_the_notice(cli, committed, api):
    ours, theirs = (name_in_settings(committed(f"{one}/api", f"git@example.com:{one}/api"), "api") for one in "ab")
    assert find_project(ours).name == "api"
    api.ingest_memory("Staging is on heron.", project="api")
    found = find_project(theirs)
    assert (found.name, find_project(ours).notice) == ("b-api", None)
    assert "heron" not in cli("list").out
    cli(*shlex.split(found.notice.split("`")[1])[1:])
    assert "heron" in cli("list").out
    assert find_project(theirs).notice is None


def test_a_name_that_the_user_installs_is_shared(cli, committed):
    assert find_project(name_in_settings(committed("backend"), "shop")).name == "shop"
    frontend = name_in_settings(committed("frontend"), "shop")
    assert "belongs to another repository" in cli("install").out
    assert "project=frontend" in (frontend / ".mcp.json").read_text()
    cli("install", "--project", "shop")
    cli("install")
    assert (find_project(frontend).name, find_project(frontend).notice) == ("shop", None)


def test_clones_forks_and_worktrees_share_a_committed_name_and_a_templates_copies_do_not(starter, clone, git):
    git(starter, "worktree", "add", "../feature")
    expected = {
        starter: "starter",
        starter.parent / "feature": "starter",
        clone(starter, "second", origin="me/starter"): "starter",
        clone(starter, "fork", origin="you/starter"): "starter",
        clone(starter, "renamed-fork", origin="you/our-starter", upstream="me/starter"): "starter",
        clone(starter, "shop", origin="me/shop"): "shop",
        clone(starter, "shop-again", origin="me/shop"): "shop",
        clone(starter, "blog", origin="me/blog", upstream="me/starter"): "blog",
        shutil.copytree(starter, starter.parent / "unpacked", ignore=lambda *_: [".git"]): "unpacked",
    }
    for _ in range(2):
        assert {folder: find_project(folder).name for folder in expected} == expected


def test_a_clone_leaves_the_project_when_it_gets_its_own_origin_but_the_first_checkout_never_does(starter, clone, git):
    shop = clone(starter, "shop", origin="me/starter")
    assert [find_project(one).name for one in (starter, shop)] == ["starter", "starter"]
    git(shop, "remote", "set-url", "origin", "git@example.com:me/shop.git")
    git(starter, "remote", "set-url", "origin", "git@example.com:me/renamed.git")
    assert [find_project(one).name for one in (shop, starter)] == ["shop", "starter"]
    assert "project merge shop starter" in find_project(shop).notice


def test_a_copy_of_a_template_does_not_inherit_the_project_of_a_deleted_copy(starter, clone, git):
    names = []
    for number in range(2):
        git(copy := clone(starter, "trial"), "remote", "remove", "origin")
        git(copy, "commit", "--allow-empty", "-m", f"Try idea {number}")
        names.append(find_project(copy).name)
        shutil.rmtree(copy)
    assert names == ["starter", "trial"]


def test_names_in_a_hook_or_a_subfolder_are_checked_too(committed):
    shop, blog = committed("shop"), committed("blog")
    assert [find_project(one, "Store").name for one in (shop, blog)] == ["store", "blog"]
    assert [find_project(name_in_settings(one / "web", "web")).name for one in (shop, blog)] == ["web", "blog"]
    assert find_project(shop).name == "store"


def test_a_teams_server_has_names_of_its_own(committed):
    assert find_project(committed("api")).name == "api"
    work, copy = (name_in_settings(committed(one), "api", "https://memory.example.com") for one in ("work", "copy"))
    assert [find_project(one).name for one in (work, copy)] == ["api", "copy"]
    assert "install --project api" in find_project(copy).notice


def test_no_other_repository_takes_either_name_of_a_renamed_project(cli, committed):
    find_project(committed("shop"))
    cli("project", "rename", "shop", "store")
    others = [committed("a/store"), committed("b/shop"), name_in_settings(committed("blog"), "store")]
    assert [find_project(one).name for one in others] == ["a-store", "b-shop", "blog"]


def test_repositories_that_are_first_seen_at_once_all_get_different_projects(committed):
    folders = [name_in_settings(committed(f"{owner}/api"), "api") for owner in "abcdef"]
    with ThreadPoolExecutor(6) as threads:
        names = [found.name for found in threads.map(find_project, folders)]
    assert len(set(names)) == 6
    assert names == [find_project(one).name for one in folders]


def test_a_client_that_uses_a_copied_url_saves_to_its_own_repositorys_project(server, committed, monkeypatch):
    folders = [name_in_settings(committed(f"{owner}/api"), "api") for owner in "ab"]
    for folder, project in zip(folders, ("api", "b-api"), strict=True):
        find_project(folder)
        monkeypatch.chdir(folder)
        _, reply = server.http("/operations/ingest_memory?project=api", b'{"text": "Deploys are on Tuesdays."}')
        assert json.loads(reply)["project"] == project


def test_which_checkouts_share_a_project_does_not_depend_on_the_order_in_which_they_are_seen(
    starter, clone, monkeypatch, tmp_path
):
    repositories = {starter: "starter"}
    for number, name in enumerate(("starter", "shop", "shop", "blog")):
        repositories[clone(starter, f"copy-{number}", origin=f"me/{name}")] = name
    for seed in range(10):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / f"state-{seed}"))
        order = random.Random(seed).sample(list(repositories), len(repositories))
        pairs = {(repositories[folder], find_project(folder).name) for folder in order * 2}
        assert len(pairs) == len({project for _, project in pairs}) == 3, pairs


def test_repositories_that_an_earlier_release_gave_one_name_are_separated(committed):
    folders = [name_in_settings(committed(f"{owner}/api"), "api") for owner in "ab"]
    recorded = [{"project": "api", "folder": str(folder), "installed": True} for folder in folders]
    write_state(state_folder("projects.json"), {"checkouts": recorded})
    assert [find_project(one).name for one in reversed(folders)] == ["b-api", "api"]


def test_a_name_that_a_repository_has_left_is_not_given_to_another(cli, committed):
    assert find_project(first := committed("a/api")).name == "api"
    assert find_project(name_in_settings(first, "gateway")).name == "gateway"
    assert find_project(committed("b/api")).name == "b-api"
    cli("install", "--project", "edge")
    assert find_project(name_in_settings(committed("blog"), "b-api")).name == "blog"


def test_a_repository_that_leaves_a_teams_server_does_not_join_a_local_project_of_that_name(committed):
    find_project(committed("api"))
    assert find_project(work := name_in_settings(committed("work"), "api", "https://memory.example.com")).name == "api"
    assert find_project(name_in_settings(work, "api")).name == "work"
