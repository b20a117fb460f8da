import pytest

from tests.support.samples import NOTE, QUESTION


@pytest.mark.usefixtures("provider")
def test_query_prints_the_answer_or_the_tools_result(cli, api):
    saved = api.save(NOTE)
    assert cli("query", QUESTION).out == f"{NOTE} [Memory {saved}]\n"
    assert cli("query", QUESTION, "--json", MEMORY_PROVIDER="none").json()["mode"] == "extractive"


def test_the_command_prints_hits_or_the_tools_result(cli):
    cli("add", "Commits made with --no-verify skip the scan.", "--tag", "git")
    assert "[Memory 1]" in cli("search", "skip", "the", "scan", "--explain").out
    assert cli("search", "--json", "--tag", "git", "--", "--no-verify").json()["results"][0]["id"] == 1
    assert "hybrid" in cli("search", "scan", "--mode", "psychic", check=False).err
