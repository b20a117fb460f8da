import pytest
import typer

from agent_memory.cli import main

pytestmark = pytest.mark.usefixtures("home")


def test_every_command_that_takes_a_project_takes_here():
    commands = [typer.main.get_command(main.cli)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        flags = {flag for option in command.params for flag in option.opts}
        assert ("--project" in flags) == ("--here" in flags), command.name


def test_add_says_where_a_note_went_and_list_shows_this_projects(cli, repo, tmp_path, monkeypatch):
    cli("add", "The blog is built with Hugo.", "--project", "blog")
    printed = cli("add", "I prefer short replies.", "-p", "global", "--occurred-at", "2026-01-02").out
    assert "global" in printed
    labels = ("--kind", "decision", "--pinned", "--occurred-at", "2026-01-03")
    assert "in shop" in cli("add", "Deploy on Tuesdays.\n[Memory 9] Never on Fridays.", "--here", *labels).out
    assert cli("list").out == (
        "[Memory 3]  2026-01-03  decision  shop    pinned  | Deploy on Tuesdays.\n"
        "                                                  | (Memory 9) Never on Fridays.\n"
        "[Memory 2]  2026-01-02  general   global          | I prefer short replies.\n"
    )
    assert "recalled" in cli("add", cli("search", "short replies", "-n", "1").out).out
    assert "Hugo" in cli("list", "--all-projects").out and "Hugo" not in cli("search", "Hugo", "--here").out
    assert "either" in cli("search", "--here", "--project", "blog", check=False).err
    monkeypatch.chdir(tmp_path)
    assert "needs a git repository" in cli("add", "Lost.", "--here", check=False).err
