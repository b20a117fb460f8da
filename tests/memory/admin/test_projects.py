import pytest

pytestmark = pytest.mark.usefixtures("home")


@pytest.mark.both_backends
def test_a_renamed_project_is_reached_by_its_old_name_from_everywhere(cli, api, server, connect, hook, repo):
    api.save("Never deploy on Fridays.", project="shop", pinned=True)
    cli("install")
    assert "Moved 1 memory" in cli("project", "rename", "shop", "Storefront").out
    assert "Fridays" in hook("SessionStart")
    connect(f"{server.url}?project=shop").save("From a tool.")
    api.save("From a source.", source="shop@main")
    cli("add", "From here.", "--here")
    cli("add", "By name.", "--project", "shop")
    [listed] = cli("project", "--json").json()["projects"]
    assert (listed["name"], listed["notes"], listed["earlier_names"]) == ("storefront", 5, ["shop"])
    assert str(repo) in cli("project").out
    cli("project", "rename", "storefront", "shop")
    assert api.memory_stats().by_project == {"shop": 5}


@pytest.mark.both_backends
def test_a_merge_keeps_each_commit_once_and_the_tokens_in_force(cli, api, repo, git):
    git(repo, "commit", "--allow-empty", "-m", "Add the cart")
    for name in ("shop", "shop-old"):
        cli("learn", "--project", name)
        api.save(f"A note of {name}.", project=name)
    cli("token", "create", "ci", "--project", "shop-old")
    assert "Dropped 1 commit" in cli("project", "merge", "shop-old", "shop").out
    assert api.memory_stats().by_project == {"shop": 3} and cli("learn", "--json").json()["commits"] == 0
    assert cli("token", "list", "--json").json()["tokens"][0]["projects"] == ["shop"]
    cli("verify")


def test_what_would_mix_or_lose_memories_is_refused(cli, api):
    for name in ("shop", "blog"):
        api.load_document("guide.md", text=f"About the {name}.", project=name)
    refusals = {
        ("rename", "shop", "blog"): "project merge",
        ("rename", "shpo", "store"): "nearest are: shop",
        ("merge", "shop", "blgo"): "no project 'blgo'",
        ("merge", "shop", "global"): "Every project sees",
        ("merge", "shop", "blog"): "guide.md",
    }
    for words, said in refusals.items():
        assert said in cli("project", *words, check=False).err
    assert [one["documents"] for one in cli("project", "--json").json()["projects"] if not one.get("here")] == [1, 1]
