import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from agent_memory.records import now
from tests.support.damage import dump, posix_only, rows, spoil_table, tamper
from tests.support.waiting import eventually


@pytest.fixture
def backup(cli, tmp_path):
    """Holds one memory, and the store has gained a second since."""
    cli("add", "Keep this.")
    cli("backup", tmp_path / "good.db")
    cli("add", "Written after the backup.")
    return tmp_path / "good.db"


@pytest.fixture
def folder(db):
    return Path(db).parent / "backups"


def texts(db):
    return [text for (text,) in rows(db, "SELECT text FROM memories ORDER BY id")]


def age_daily(folder, source, days):
    folder.mkdir(exist_ok=True)
    return Path(shutil.copy(source, folder / f"memory-daily-{now() - timedelta(days=days):%Y%m%dT%H%M%SZ}.db"))


def test_a_restore_keeps_what_it_replaces_and_never_reuses_an_id(cli, db, backup):
    replaced = cli("restore", backup, "--json", stdin="y\n").json()["replaced"]
    assert texts(db) == ["Keep this."]
    assert texts(replaced) == ["Keep this.", "Written after the backup."]
    assert cli("add", "Written after the restore.", "--json").json()["id"] == 3
    assert [item["file"] for item in cli("restore", "--json").json()["backups"]] == [replaced]
    cli("verify")


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_a_restore_needs_a_yes(cli, db, backup, answer):
    assert "--yes" in cli("restore", backup, stdin=answer, check=False).err
    assert len(texts(db)) == 2


def test_a_running_server_follows_a_restore(cli, client, backup):
    assert 2 in client.ids("what was written afterwards?", mode="semantic")
    cli("restore", backup, "--yes")
    assert client.ids("") == [1]
    later = client.save("The harbour crane is yellow.")
    assert later == 3
    assert client.ids("colour of the lifting machine at the port", mode="semantic")[0] == later
    cli("verify")


def test_a_restore_does_not_revive_a_revoked_token(cli, tmp_path):
    cli("token", "create", "leaked")
    cli("backup", tmp_path / "old.db")
    cli("token", "revoke", "leaked")
    cli("restore", tmp_path / "old.db", "--yes")
    assert cli("token", "list", "--json").json()["tokens"][0]["revoked_at"]
    elsewhere = {"MEMORY_DB": tmp_path / "new" / "memory.db"}
    cli("restore", tmp_path / "old.db", **elsewhere)
    assert cli("token", "list", "--json", **elsewhere).json()["tokens"][0]["name"] == "leaked"


SPOILERS = {
    "damaged": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "is damaged": lambda path: spoil_table(path, "memories"),
    "not a database": lambda path: path.write_text('{"text": "an export"}\n' * 50),
    "empty": lambda path: path.write_bytes(b""),
    "no file": Path.unlink,
    "not an agent-memory store": lambda path: tamper(path, "DROP TABLE meta"),
    "newer": lambda path: tamper(path, "UPDATE meta SET value = '999' WHERE key = 'agent_memory_format'"),
    "checksum": lambda path: path.write_bytes(path.read_bytes().replace(b"Keep this.", b"Keep that.")),
}


def test_a_bad_backup_is_refused_and_harms_nothing(cli, db, backup, tmp_path):
    before = dump(db)
    for cause, spoil in SPOILERS.items():
        spoil(bad := Path(shutil.copy(backup, tmp_path / "bad.db")))
        refused = cli("restore", bad, "--yes", check=False)
        assert refused.code and cause in refused.err
        assert cli("verify", bad, check=False).code
    assert dump(db) == before
    assert not list(Path(db).parent.glob(".*"))
    cli("restore", bad, "--yes", "--force")
    assert texts(db) == ["Keep that."]


@pytest.mark.parametrize("harm", ["damaged", "is damaged", "empty", "no file", "newer"])
def test_a_restore_replaces_a_store_that_cannot_be_opened(cli, db, backup, harm):
    store = Path(db)
    SPOILERS[harm](store)
    before = store.read_bytes() if store.exists() and harm != "newer" else None
    replaced = cli("restore", backup, "--yes", "--json").json().get("replaced")
    assert before is None or Path(replaced).read_bytes() == before
    assert cli("search", "keep", "--json").json()["results"][0]["text"] == "Keep this."
    cli("verify")


def test_a_backup_with_another_page_size_restores(cli, db, backup):
    tamper(backup, "PRAGMA page_size=8192; VACUUM")
    cli("restore", backup, "--yes")
    assert texts(db) == ["Keep this."]


def test_a_store_that_is_begun_anew_says_that_there_are_backups(cli, db, backup, caplog):
    cli("backup")
    Path(db).unlink()
    cli("status")
    assert "was missing" in caplog.text


def test_a_restore_leaves_another_programs_database_alone(cli, backup, tmp_path):
    tamper(foreign := tmp_path / "invoices.db", "CREATE TABLE invoices (total)")
    before = foreign.read_bytes()
    assert "left untouched" in cli("restore", backup, "--yes", check=False, MEMORY_DB=foreign).err
    assert foreign.read_bytes() == before


def test_a_backup_overwrites_only_a_backup(cli, db, backup, tmp_path):
    cli("backup", backup)
    assert len(texts(backup)) == 2
    (thesis := tmp_path / "thesis.txt").write_text("Years of work.")
    assert "--force" in cli("backup", thesis, check=False).err
    assert thesis.read_text() == "Years of work."
    assert "store itself" in cli("backup", db, "--force", check=False).err
    assert "no folder" in cli("backup", tmp_path / "absent" / "copy.db", check=False).err
    assert Path(cli("backup", tmp_path, "--json").json()["file"]).parent == tmp_path


def test_checking_a_backup_does_not_change_it(cli, backup):
    before = backup.read_bytes()
    assert cli("verify", backup, "--json").json()["checked"] == 1
    assert backup.read_bytes() == before


@pytest.mark.parametrize("command", ["backup", "verify"])
def test_a_store_that_is_not_there_is_not_passed_off_as_empty(cli, db, command):
    assert "no store" in cli(command, check=False).err
    assert not Path(db).exists()


def test_daily_backups_rotate_and_spare_every_other_file(cli, serve, backup, folder, tmp_path):
    cli("add", "Another store.", MEMORY_DB=tmp_path / "earlier.db")
    of_an_earlier_store = age_daily(folder, tmp_path / "earlier.db", 30)
    kept, _, _ = (age_daily(folder, backup, days) for days in (2, 3, 4))
    manual = Path(cli("backup", "--json").json()["file"])
    assert "over two days old" in cli("status", MEMORY_BACKUPS=2).out
    server = serve(MEMORY_BACKUPS=2)
    eventually(lambda: len(list(folder.glob("*.db"))) == 4)
    server.stop()
    [new] = set(folder.iterdir()) - {of_an_earlier_store, kept, manual}
    assert len(texts(new)) == 2
    [warning] = cli("status", "--json", MEMORY_BACKUPS=2).json()["warnings"]
    assert f"{of_an_earlier_store} is a backup of an earlier store" in warning
    serve(MEMORY_BACKUPS=2).stop()
    assert len(list(folder.iterdir())) == 4


def test_a_damaged_store_rotates_no_good_backup_away(serve, db, backup, folder, caplog):
    good = age_daily(folder, backup, 2)
    spoil_table(db, "versions")
    serve(MEMORY_BACKUPS=1)
    eventually(lambda: "daily backup failed" in caplog.text)
    assert list(folder.iterdir()) == [good]


@posix_only
def test_backups_are_on_by_default_and_every_file_is_private(cli, serve, environ, db, backup, folder):
    Path(db).chmod(0o644)
    del environ["MEMORY_BACKUPS"]
    serve()
    eventually(lambda: list(folder.glob("memory-daily-*.db")))
    cli("restore", backup, "--yes")
    files = [backup, Path(db).parent, *Path(db).parent.rglob("*")]
    assert Path(f"{db}-wal") in files
    assert [path for path in files if path.stat().st_mode & 0o077] == []


def test_on_postgresql_the_commands_name_its_own_tools(cli, postgres_url, tmp_path):
    assert "pg_dump" in cli("backup", tmp_path / "copy.db", check=False, MEMORY_DB=postgres_url).err
    assert "pg_restore" in cli("restore", tmp_path / "copy.db", check=False, MEMORY_DB=postgres_url).err
