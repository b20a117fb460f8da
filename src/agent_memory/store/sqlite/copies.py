"""Copies of a SQLite store: making one while others write, finding them, and erasing purged memories from them.

A backup keeps its format, so erasing uses only SQL that works on every format.
"""

import os
import re
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from agent_memory.atomic import TEMP_SUFFIX, replace_file, temp_file_beside
from agent_memory.errors import InvalidInputError
from agent_memory.store.backend import Backup
from agent_memory.store.migrations import FORMAT_KEY, SCRUB_DUE_KEY, STORE_ID_KEY
from agent_memory.store.purging import CleanedCopies
from agent_memory.store.queries.memories import digest
from agent_memory.store.queries.meta import cues_key
from agent_memory.store.sqlite import errors
from agent_memory.store.sqlite.connections import connect, passive_mode, quick_check
from agent_memory.store.sqlite.files import NO_FILE_ID, TIMESTAMP_FORMAT, StoreFiles
from agent_memory.store.tables import ALL_PASSAGES

SIDECARS = ("-wal", "-shm", "-journal")
_TIMESTAMP = r"\d{8}T\d{6}Z"
_PAGES_PER_STEP = 4096
# Rows of the table `purges`, as `SELECT_PURGES` gives them.
Purges = Sequence[Sequence[Any]]
_COLUMNS = "project, digest, memory_id, created_at, purged_at"
SELECT_PURGES = f"SELECT {_COLUMNS} FROM purges"

# The same memory, or another with its text, unless that was written after the purge. Then the insights from those.
_FIND_MEMORIES = """
    INSERT INTO targets
    SELECT m.id FROM purged p JOIN memories m ON m.id = p.memory_id
    WHERE m.created_at = p.created_at AND m.updated_at <= p.purged_at
    UNION
    SELECT m.id FROM purged p JOIN memories m ON m.digest = p.digest
    WHERE m.project = p.project AND m.updated_at <= p.purged_at
"""
_FIND_INSIGHTS = "INSERT OR IGNORE INTO targets SELECT insight_id FROM insight_sources WHERE memory_id IN targets"
# In always-on-memory-agent's store. Its times may lack a zone, and its texts were not redacted.
_FIND_ADOPTED = """
    INSERT INTO targets
    SELECT id FROM memories m WHERE digest(raw_text) IN (SELECT digest FROM purged) OR EXISTS (
        SELECT 1 FROM purged p WHERE p.memory_id = m.id
        AND coalesce(abs(strftime('%s', m.created_at) - p.created_at / 1e6), 0) < 86400
    )
"""


def copy_store(source: Path, target: Path, between_steps: Callable[[], None] = lambda: None) -> None:
    """Write one checked, owner-only file. `target` is complete or unchanged. `between_steps` may raise to cancel."""
    source = StoreFiles(source).main
    if Path(os.path.realpath(target)) in (source, *(Path(f"{source}{suffix}") for suffix in SIDECARS)):
        raise InvalidInputError(f"{target} is the store itself. Name another file.")
    with errors.translated(source), closing(connect(source, passive_mode(source))) as connection:
        copy_open(connection, source, target, between_steps)


def copy_open(
    connection: sqlite3.Connection, source: Path, target: Path, between_steps: Callable[[], None] = lambda: None
) -> None:
    # One snapshot for all steps. Without it, each write of another process would start the copy again.
    connection.execute("BEGIN")
    try:
        connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        with temp_database(target) as temp:
            with errors.translated(target), closing(connect(temp, "rw")) as copy:
                copy.execute("PRAGMA journal_mode=OFF")
                connection.backup(copy, pages=_PAGES_PER_STEP, progress=lambda *_: between_steps())
                connection.rollback()
                _finish(copy, source)
            with errors.translated(target):
                # A WAL left by an earlier file of this name would be applied to the copy.
                for suffix in SIDECARS:
                    Path(f"{target}{suffix}").unlink(missing_ok=True)
                replace_file(temp, target)
    finally:
        connection.rollback()


@contextmanager
def temp_database(target: Path) -> Iterator[Path]:
    """A temporary database beside the target, which is deleted with its WAL and journal unless it is renamed."""
    with ExitStack() as cleanup:
        with errors.translated(target):
            temp = cleanup.enter_context(temp_file_beside(target))
        for suffix in SIDECARS:
            cleanup.callback(Path(f"{temp}{suffix}").unlink, missing_ok=True)
        yield Path(temp)


def backups_of(store: Path, reason: str | None = None) -> list[Backup]:
    """Newest first. Other stores' copies, and files that we did not name, are not among them."""
    files = StoreFiles(store)
    pattern = re.compile(rf"{re.escape(files.label)}-([a-z]+)-({_TIMESTAMP})\.db")
    found = []
    for path in files.backups.glob("*.db"):
        if (name := pattern.fullmatch(path.name)) and reason in (None, name[1]):
            # Rotated away by another process meanwhile, or not a real date.
            with suppress(OSError, ValueError):
                made_at = datetime.strptime(name[2], TIMESTAMP_FORMAT).replace(tzinfo=UTC)
                found.append(Backup(path, name[1], made_at, path.stat().st_size))
    return sorted(found, key=lambda copy: copy.made_at, reverse=True)


def store_id_of(copy: Path) -> str | None:
    """Which store a file is a copy of. None for a file that is not ours, or cannot be read."""
    with suppress(sqlite3.DatabaseError), closing(connect(copy, "immutable")) as connection:
        for (store_id,) in connection.execute("SELECT value FROM meta WHERE key = ?", (STORE_ID_KEY,)):
            return str(store_id)
    return None


def temp_files(store: Path) -> list[Path]:
    """Those of this store's copies that are being written, or were interrupted."""
    files = StoreFiles(store)
    own = rf"(?:{re.escape(files.main.name)}|{re.escape(files.label)}-[a-z]+-{_TIMESTAMP}\.db)"
    pattern = re.compile(rf"\.{own}\.\w+{re.escape(TEMP_SUFFIX)}(?:{'|'.join(SIDECARS)})?")
    found = (*files.backups.glob(".*"), *files.main.parent.glob(".*"))
    return [path for path in found if pattern.fullmatch(path.name)]


@contextmanager
def scratch_backup(backup: Path, store: Path | None) -> Iterator[Path]:
    """A temporary copy of a backup, which may be opened and upgraded.

    It is made beside the store where possible, so that a purge finds it if this process is killed.
    """
    main = StoreFiles(store).main if store else None
    parent = main.parent if main and os.access(main.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(TEMP_SUFFIX, f".{(main or backup).name}.", parent) as folder:
        copy_store(backup, copy := Path(folder, backup.name))
        yield copy


def _finish(copy: sqlite3.Connection, source: Path) -> None:
    if damage := quick_check(copy):
        raise errors.DamagedError(source, damage)
    copy.execute("PRAGMA journal_mode=DELETE")
    if _is_ours(copy):
        copy.execute(f"PRAGMA user_version={NO_FILE_ID}")


def _is_ours(copy: sqlite3.Connection) -> bool:
    try:
        return copy.execute("SELECT 1 FROM meta WHERE key = ?", (FORMAT_KEY,)).fetchone() is not None
    except sqlite3.OperationalError:
        return False


def clean_copies(files: StoreFiles, purges: Purges) -> CleanedCopies:
    result = CleanedCopies()
    if not purges:
        return result
    # First, so that a backup that began before the purge cannot appear after the listing below.
    result.delete_unfinished(temp_files(files.main))
    digests = [(digest_, purged_at) for _, digest_, _, _, purged_at in purges]
    for backup in backups_of(files.main):
        try:
            # Writing to a damaged file could destroy what a recovery tool would still find.
            if backup.reason == "damaged" or not _try_rewrite(backup.path, purges, result):
                result.delete_if_affected((Path(f"{backup.path}{end}") for end in ("", *SIDECARS)), digests)
        except sqlite3.Error as error:
            if backup.path.exists():
                result.failed[backup.path] = str(error)
    for wal in files.orphaned_wals():
        result.delete_if_affected([wal], digests)
    return result


def erase_from(path: Path, purges: Purges) -> int:
    """Returns how many memories the copy lost. It keeps the record of the purges, if its format has one."""
    with closing(connect(path, "rw")) as copy:
        # VACUUM builds a second copy, which must not be in memory.
        copy.execute("PRAGMA temp_store=FILE")
        copy.text_factory = lambda data: data.decode(errors="replace")
        copy.execute("BEGIN")
        copy.execute(f"CREATE TEMP TABLE purged ({_COLUMNS})")
        copy.execute("CREATE TEMP TABLE targets (id INTEGER PRIMARY KEY)")
        copy.executemany("INSERT INTO purged VALUES (?, ?, ?, ?, ?)", purges)
        if _has_column(copy, "memories", "raw_text"):
            return _erase_from_adopted(copy)
        if count := _erase_memories(copy):
            copy.execute("INSERT OR REPLACE INTO meta VALUES (?, '')", (SCRUB_DUE_KEY,))
        if _has_column(copy, "purges", "digest"):
            copy.execute(f"INSERT OR IGNORE INTO purges ({_COLUMNS}) SELECT * FROM purged")
        copy.commit()
        # Also set in a backup that was made in the middle of a purge, or whose cleaning was interrupted.
        if copy.execute("SELECT 1 FROM meta WHERE key = ?", (SCRUB_DUE_KEY,)).fetchall():
            copy.executescript("INSERT INTO words(words) VALUES ('optimize'); VACUUM")
            copy.execute("DELETE FROM meta WHERE key = ?", (SCRUB_DUE_KEY,))
        return count


def _try_rewrite(path: Path, purges: Purges, result: CleanedCopies) -> bool:
    """False if the file turns out to be damaged."""
    try:
        if erase_from(path, purges):
            result.rewritten.append(path)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            return False
        raise
    return True


def _erase_memories(copy: sqlite3.Connection) -> int:
    if not copy.execute(_FIND_MEMORIES).rowcount:
        return 0
    copy.execute(_FIND_INSIGHTS)
    _subtract_from_vocabulary(copy)
    ids = [id_ for (id_,) in copy.execute("SELECT id FROM targets")]
    copy.executemany("DELETE FROM meta WHERE key = ?", [(cues_key(id_),) for id_ in ids])
    copy.execute("DELETE FROM waiting_media WHERE path IN (SELECT origin FROM documents WHERE memory_id IN targets)")
    if _has_column(copy, "shared_notes", "path"):
        copy.execute("UPDATE shared_notes SET path = '' WHERE memory_id IN targets")
    if _has_column(copy, "recalls", "text"):
        copy.execute("UPDATE recalls SET text = NULL, action = NULL")
    copy.execute("DELETE FROM memories WHERE id IN targets")
    return len(ids)


def _subtract_from_vocabulary(copy: sqlite3.Connection) -> None:
    counts = {"passages": Counter[str](), "activity": Counter[str]()}
    passages = "SELECT role, terms FROM memories m JOIN passages ON memory_id = m.id WHERE m.id IN targets"
    for role, terms in copy.execute(passages):
        for column in ("passages", "activity") if role == "activity" else ("passages",):
            counts[column].update({ALL_PASSAGES, *terms.split()})
    for column, own in counts.items():
        if _has_column(copy, "vocabulary", column):
            rows = [(count, term) for term, count in own.items()]
            copy.executemany(f"UPDATE vocabulary SET {column} = {column} - ? WHERE term = ?", rows)
    copy.execute("DELETE FROM vocabulary WHERE passages <= 0")


def _erase_from_adopted(copy: sqlite3.Connection) -> int:
    copy.create_function("digest", 1, lambda text: digest(str(text)))
    copy.execute(_FIND_ADOPTED)
    ids = {str(id_) for (id_,) in copy.execute("SELECT id FROM targets")}
    copy.create_function("names_a_target", 1, lambda listed: not ids.isdisjoint(re.findall(r"\d+", str(listed))))
    insights = (
        "DELETE FROM consolidations WHERE names_a_target(source_ids) OR digest(insight) IN (SELECT digest FROM purged)"
    )
    count = copy.execute("DELETE FROM memories WHERE id IN targets").rowcount + copy.execute(insights).rowcount
    copy.execute("UPDATE memories SET connections = '[]' WHERE names_a_target(connections)")
    copy.commit()
    # Each time, since this format has no place to note that a VACUUM is due.
    copy.execute("VACUUM")
    return count


def _has_column(copy: sqlite3.Connection, table: str, column: str) -> bool:
    return bool(copy.execute("SELECT 1 FROM pragma_table_info(?) WHERE name = ?", (table, column)).fetchall())
