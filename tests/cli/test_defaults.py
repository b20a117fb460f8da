"""What commands do when no option says otherwise."""

import io
import os
import sys

import pytest

from agent_memory import limits
from agent_memory.checkout.programs import find_program

pytestmark = pytest.mark.usefixtures("home", "no_embedder")
RUSSIAN = "Перед выпуском очистите кэш и перезапустите службу."


class Endless(io.RawIOBase):
    """Fails a reader that goes on far past the limit."""

    def __init__(self, limit):
        self.left = limit + 2**21

    def readable(self):
        return True

    def readinto(self, buffer):
        self.left -= len(buffer)
        assert self.left > 0
        buffer[:] = b"y" * len(buffer)
        return len(buffer)


def test_commands_in_a_repository_use_its_project(cli, new_repo, tmp_path, monkeypatch):
    (tmp_path / "notes.jsonl").write_text('{"text": "Staging sleeps at night, says the osprey."}')
    (tmp_path / "guide.md").write_text("Staging has a guide about the plover.")
    new_repo("shop")
    cli("add", "Staging is heron.internal.")
    cli("add", "I prefer short replies about staging.", "--project", "global")
    cli("import", tmp_path / "notes.jsonl")
    cli("load", tmp_path / "guide.md")
    words = ("heron", "osprey", "plover")
    assert all(word in cli("search", "staging").out for word in words)
    new_repo("blog")
    cli("add", "Staging is built with Hugo.")
    for command in (("search", "staging"), ("list",), ("query", "staging"), ("export", "-"), ("read",)):
        assert not any(word in cli(*command).out for word in (*words, "guide.md")), command
        assert any(word in cli(*command, "--all-projects").out for word in (*words, "guide.md")), command
    assert "short replies" in cli("search", "staging").out
    assert "--all-projects" in cli("search", "heron").err
    assert "--all-projects" in cli("forget", "--document", "guide.md", check=False).err
    assert "either" in cli("list", "--all-projects", "--project", "shop", check=False).err
    monkeypatch.chdir(tmp_path)
    assert "heron" in cli("search", "staging").out
    assert cli("add", "Tabs everywhere.", "--json").json().get("project", "global") == "global"


def test_an_export_of_this_project_does_not_replace_one_of_the_whole_store(cli, repo):
    cli("add", "Deploy on Tuesdays.")
    cli("add", "The blog is built with Hugo.", "--project", "blog")
    cli("export", "all.jsonl", "--all-projects")
    assert "--all-projects" in cli("export", "all.jsonl", check=False).err
    assert "Hugo" in (repo / "all.jsonl").read_text()
    assert "without 1 memory" in cli("export", "shop.jsonl").out


@pytest.mark.parametrize("command", ["import", "load"])
def test_a_code_page_is_named_and_can_be_overridden(cli, tmp_path, command):
    (file := tmp_path / "notes.csv").write_bytes(f"text\n{RUSSIAN}\n".encode("cp1251"))
    assert "cp1251" in cli(command, file, "-p", "a").out
    assert RUSSIAN in cli("export", "-").out
    assert "koi8-r" in cli(command, file, "-p", "a", "--encoding", "koi8-r").out
    assert RUSSIAN.encode("cp1251").decode("koi8-r") in cli("export", "-").out
    refused = cli(command, file, "--encoding", "utf-8", check=False)
    assert refused.code == 1 and "Line 2" in refused.out + refused.err
    assert "klingon" in cli(command, file, "--encoding", "klingon", check=False).err


def test_a_variable_in_a_note_is_not_expanded_on_windows(cli, monkeypatch):
    from types import SimpleNamespace

    import typer.core

    note = "Set $API_KEY in ~"
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["agent-memory", "add", note])
    cli(API_KEY="plover")
    assert note in cli("list").out


def test_a_program_in_the_repository_is_not_run_in_place_of_git(repo, monkeypatch):
    real = find_program("git")
    for name in ("git", "git.exe"):
        (repo / name).touch(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join(["", ".", str(repo), os.environ["PATH"]]))
    assert real and find_program("git", str(repo)) == real


def test_days_are_the_machines_and_json_is_in_utc(cli, time_zone):
    time_zone("America/Los_Angeles")
    cli("add", "Releases are signed with cosign.", "-p", "shop", "--occurred-at", "2026-03-04T17:30:00-08:00")
    for command in (("list",), ("show", 1), ("query", "How are releases signed?"), ("project",)):
        assert "2026-03-04" in (shown := cli(*command).out) and "2026-03-05" not in shown, command
    assert cli("list", "--json").json()["results"][0]["occurred_at"] == "2026-03-05T01:30:00Z"


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_a_date_without_a_time_is_that_day_in_every_zone(cli, time_zone, zone):
    time_zone(zone)
    cli("add", "Releases are signed with cosign.", "--occurred-at", "2026-03-04")
    assert "2026-03-04" in cli("list").out


@pytest.mark.parametrize("command", [("add", "-"), ("update", 1, "-"), ("import", "-")])
def test_endless_input_is_refused_at_the_limit(cli, command, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_BYTES", 2**20)
    refused = cli(*command, stdin=io.BufferedReader(Endless(2**20)), check=False)
    assert refused.code == 1 and "over the limit" in refused.err


def test_a_huge_file_is_refused_without_being_read(cli, tmp_path):
    with (file := tmp_path / "huge.csv").open("wb") as opened:
        opened.truncate(limits.IMPORT_BYTES + 1)
    assert "over the limit of 100 MB" in cli("import", file, check=False).err
