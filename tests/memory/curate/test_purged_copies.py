"""A purge reaches the copies that we made, and neither a restore nor an import undoes it."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agent_memory.memory.sessions.capture import capture
from agent_memory.schemas.sessions import CaptureRequest
from tests.support.damage import obeying_file_modes, posix_only, spoil_table
from tests.support.transfer import bring_in, write_out

SECRET, KEPT = "The client is Quillfeather.", "The importer runs at night."
KILLED_WHILE_COPYING = """
import os, signal, sys
from pathlib import Path
from agent_memory.store.sqlite import copies
from agent_memory.store.sqlite.files import StoreFiles
store, kill = Path(sys.argv[1]), lambda *_: os.kill(os.getpid(), signal.SIGKILL)
with copies.scratch_backup(store, store):
    copies.replace_file = kill
    copies.copy_store(store, StoreFiles(store).backup_path("upgrade"))
"""
pytestmark = pytest.mark.usefixtures("no_embedder")


def holding(db, word=b"quillfeath"):
    """Only for a store that this process does not have open: closing its file would drop SQLite's locks."""
    return [path for path in Path(db).parent.rglob("*") if path.is_file() and word in path.read_bytes().lower()]


def texts(cli):
    return sorted(hit["text"] for hit in cli("search", "", "--all-projects", "--json").json()["results"])


@pytest.fixture
def backup(cli):
    """Of a store in which Memory 1 is the secret."""
    for text in (SECRET, KEPT):
        cli("add", text)
    return Path(cli("backup", "--json").json()["file"])


def test_every_backup_loses_every_version_and_keeps_the_rest(cli, db, backup):
    cli("update", 1, "--old", "client", "--new", "buyer")
    cli("backup")
    cli("restore", backup, "--yes")
    assert "Also erased from 3 backups" in cli("forget", 1, "--purge", "--yes").out
    assert holding(db) == []
    for copy in backup.parent.iterdir():
        assert KEPT.encode() in copy.read_bytes()
        cli("verify", copy)


@posix_only
def test_what_a_killed_copy_left_behind_is_deleted_but_not_another_stores(cli, db, backup):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_COPYING, db], check=False).returncode == -signal.SIGKILL
    assert len([path for path in holding(db) if ".part" in str(path)]) == 2
    (other := backup.parent / ".memory2-daily-20260101T000000Z.db.0a1b2c3d.part").touch()
    cli("forget", 1, "--purge", "--yes")
    assert holding(db) == [] and other.exists()


def test_a_damaged_copy_is_deleted_only_if_it_holds_the_text(cli, db, backup):
    spoil_table(db, "passages")
    damaged = Path(cli("restore", backup, "--yes", "--json").json()["replaced"])
    later = cli("add", "Written after the restore.", "--json").json()["id"]
    cli("forget", later, "--purge", "--yes")
    assert damaged.exists()
    assert f"Deleted {damaged}" in cli("forget", 1, "--purge", "--yes").out and holding(db) == []


@posix_only
def test_a_backup_that_cannot_be_written_is_named_in_an_error(cli, backup):
    backup.chmod(0o400)
    with obeying_file_modes():
        done = cli("forget", 1, "--purge", "--yes", check=False)
    assert done.code == 1 and f"may remain in {backup}" in done.err and texts(cli) == [KEPT]


@pytest.mark.parametrize("store_is_lost", [False, True])
def test_restoring_the_users_own_copy_does_not_bring_purged_text_back(cli, db, backup, tmp_path, store_is_lost):
    own = shutil.copy(backup, tmp_path / "own.db")
    cli("forget", 1, "--purge", "--yes")
    for path in Path(db).parent.glob("memory.db*") if store_is_lost else ():
        path.unlink()
    assert "Left out 1 that you have purged" in cli("restore", own, "--yes").out
    assert texts(cli) == [KEPT] and holding(db) == [] and SECRET.encode() in own.read_bytes()
    cli("verify")


def test_the_same_words_in_another_project_or_saved_again_stay_in_backups(cli, backup):
    cli("add", SECRET, "--project", "other")
    cli("forget", 1, "--purge", "--yes")
    cli("add", SECRET)
    later = cli("backup", "--json").json()["file"]
    cli("forget", 2, "--purge", "--yes")
    cli("restore", later, "--yes")
    assert texts(cli) == [SECRET, SECRET]


def test_a_purged_turn_is_not_captured_again_after_restoring_an_earlier_backup(cli, backup, agent):
    prompt = "Email the new price list to Wobblethorpe."
    turn = {"key": "1", "session": "s", "at": "2026-01-06T08:00Z", "prompt": prompt, "answer": "Sent."}
    request = CaptureRequest.of(project="shop", turns=[turn])
    assert capture(agent.ctx, request).stored == 1
    cli("forget", 3, "--purge", "--yes")
    cli("restore", backup, "--yes")
    assert capture(agent.ctx, request).stored == 0


@pytest.mark.both_backends
@pytest.mark.parametrize("name", ["notes.csv", "CLAUDE.md"])
def test_importing_a_file_again_leaves_out_what_was_purged_unless_asked(cli, write, name):
    path = write(name, f"text\n{SECRET}\n{KEPT}\n" if name.endswith("csv") else f"- {SECRET}\n- {KEPT}\n")
    cli("import", path)
    cli("update", 1, "--old", "client", "--new", "buyer")
    cli("forget", 1, "--purge", "--yes")
    assert "Left out 1 that you purged" in cli("import", path).out and texts(cli) == [KEPT]
    assert cli("import", path, "--project", "other", "--json").json()["purged"] == 1
    assert cli("import", path, "--include-purged", "--json").json()["stored"] == 1
    assert cli("import", path, "--json").json()["already_there"] == 2


@pytest.mark.both_backends
def test_importing_an_earlier_export_leaves_out_purged_notes_and_documents(cli, agent, tmp_path):
    secret, kept = agent.save(SECRET), agent.save(KEPT)
    agent.call("load_document", name="client.md", text=SECRET)
    export = write_out(agent.api, tmp_path / "export.jsonl")
    cli("forget", secret, "--purge", "--yes")
    cli("forget", "--document", "client.md", "--purge", "--yes")
    assert bring_in(agent.api, export, dry_run=True).purged == bring_in(agent.api, export).purged == 2
    assert agent.ids(include_inactive=True) == [kept]
    assert bring_in(agent.api, export, include_purged=True).stored == 2


@pytest.mark.both_backends
def test_loading_a_folder_again_skips_a_purged_file_unless_it_is_named(cli, write, folder):
    path = write("client.md", SECRET)
    write("jobs.md", KEPT)
    name = cli("load", folder, "--json").json()["files"][0]["name"]
    cli("forget", "--document", name, "--purge", "--yes")
    assert [file["status"] for file in cli("load", folder, "--json").json()["files"]] == ["skipped", "unchanged"]
    assert "1 loaded" in cli("load", path).out and "2 unchanged" in cli("load", folder).out
