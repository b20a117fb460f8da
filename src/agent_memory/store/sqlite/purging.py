"""Erasing purged memories from backups. Each keeps its format, so this uses only SQL that every format understands."""

import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from agent_memory.store.migrations import SCRUB_DUE_KEY
from agent_memory.store.purging import CleanedCopies
from agent_memory.store.queries.memories import digest
from agent_memory.store.queries.meta import cues_key
from agent_memory.store.sqlite.connections import connect
from agent_memory.store.sqlite.copies import SIDECARS, backups_of, temp_files
from agent_memory.store.sqlite.files import StoreFiles
from agent_memory.store.tables import ALL_PASSAGES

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
