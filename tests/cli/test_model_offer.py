"""`install` chooses a client's own model only when told to."""

import pytest

from tests.support.homes import stand_in


@pytest.fixture
def install(cli, repo, environ, tmp_path, monkeypatch):
    """install(*words, typed=None) gives what it printed and the provider after it. With `typed`, it has a terminal."""
    del environ["MEMORY_PROVIDER"]
    stand_in(tmp_path / "bin", "claude", monkeypatch)

    def run(*words, typed=None, **options):
        monkeypatch.setattr("agent_memory.cli.model_offer._has_terminal", lambda: typed is not None)
        done = cli("install", *words, stdin="y\n" if typed is None else typed, **options)
        return done.out + done.err, cli("model", "--json").json()["provider"]

    return run


@pytest.mark.parametrize(("typed", "provider"), [("y\n", "claude"), ("\n", "lmstudio"), ("", "lmstudio")])
def test_a_person_is_offered_it_once_and_told_what_it_sends_and_how_often(install, cli, typed, provider):
    assert "Use it?" not in install()[0] + install("--dry-run", typed="y\n")[0]
    said, chosen = install(typed=typed)
    assert "prompts, answers and failed commands" in said and "20 calls a day" in said and chosen == provider
    cli("model", "--reset")
    assert install(typed="y\n")[1] == "lmstudio"


def test_one_who_has_chosen_a_model_or_none_is_not_asked(install, cli):
    cli("model", "none")
    assert install(typed="y\n")[1] == "none"


def test_the_option_chooses_it_and_keeps_a_model_picked_since(install, cli, repo):
    assert "takes a provider" in install("--model", "haiku", check=False)[0] and not (repo / ".mcp.json").exists()
    assert install("--model", "claude", "--dry-run")[1] == "lmstudio"
    assert "claude haiku" in install("--model", "Claude")[0]
    cli("model", "claude", "sonnet")
    assert "claude sonnet" in install("--model", "claude")[0]
