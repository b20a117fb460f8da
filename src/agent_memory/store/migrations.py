"""The store's format: how a new one is made, and the numbered steps that bring an older one up to date."""

import json
import uuid
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, inspect, or_, select, update

from agent_memory.embedding.vectors import quantise
from agent_memory.errors import StoreError
from agent_memory.records import now, upgraded_strength
from agent_memory.store.tables import (
    activity_by_time,
    captures,
    edges,
    file_names,
    imported_files,
    memories,
    meta,
    metadata,
    purges,
    recalls,
    shared_files,
    shared_notes,
    vectors,
    written_lines,
)
from agent_memory.text.paths import base_name, find_paths

_BATCH = 2000


def _add_files_and_cues(connection: Connection) -> None:
    for table in ("memories", "versions"):
        for name in ("files", "recall_when"):
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {name} TEXT DEFAULT '[]' NOT NULL")
    file_names.create(connection)
    notes = select(memories.c.id, memories.c.text).where(memories.c.role == "note").order_by(memories.c.id)
    set_files = update(memories).where(memories.c.id == bindparam("own")).values(files=bindparam("paths"))
    last = 0
    while rows := connection.execute(notes.where(memories.c.id > last).limit(_BATCH)).all():
        last = rows[-1].id
        if found := {row.id: paths for row in rows if (paths := find_paths(row.text))}:
            connection.execute(set_files, [{"own": id_, "paths": paths} for id_, paths in found.items()])
            names = {(id_, base_name(path)) for id_, paths in found.items() for path in paths}
            connection.execute(file_names.insert(), [{"memory_id": id_, "name": name} for id_, name in names])


def _replace_signatures(connection: Connection) -> None:
    connection.exec_driver_sql("DROP TABLE signatures")
    imported_files.create(connection)


def _add_sessions_and_sharing(connection: Connection) -> None:
    for added in (captures, activity_by_time, recalls, shared_notes, shared_files):
        added.create(connection)
    connection.exec_driver_sql("ALTER TABLE vocabulary ADD COLUMN activity BIGINT DEFAULT '0' NOT NULL")


def _quantise_sentences(connection: Connection) -> None:
    """Convert the vectors from half floats to bytes. A damaged vector stays damaged, so that `verify` finds it."""
    batch = select(vectors.c.id, vectors.c.sentence).order_by(vectors.c.id).limit(_BATCH)
    rewrite = update(vectors).where(vectors.c.id == bindparam("own")).values(sentence=bindparam("bytes"))
    last = 0
    while rows := connection.execute(batch.where(vectors.c.id > last)).all():
        last = rows[-1].id
        halves = {id_: np.frombuffer(blob, "<f2", len(blob) // 2) for id_, blob in rows}
        floats = {id_: np.where(np.isfinite(own), own, 0).astype(np.float32) for id_, own in halves.items()}
        connection.execute(rewrite, [{"own": id_, "bytes": quantise(own).tobytes()} for id_, own in floats.items()])


def _add_purges(connection: Connection) -> None:
    purges.create(connection)
    written_lines.create(connection)
    with_turns = select(captures.c.project).where(captures.c.session.is_not(None), captures.c.memory_id.is_not(None))
    if due := sorted(connection.scalars(with_turns.distinct())):
        _set_meta(connection, {LINES_DUE_KEY: json.dumps(due)})
    connection.execute(update(memories).where(memories.c.state == "stale").values(state="invalidated"))
    connection.exec_driver_sql("ALTER TABLE waiting_media ADD COLUMN may_send BOOLEAN DEFAULT false NOT NULL")
    # A store that was older than format 4 has just got these tables, with all of today's columns.
    if "head" not in {column["name"] for column in inspect(connection).get_columns("shared_notes")}:
        connection.exec_driver_sql("ALTER TABLE shared_notes ADD COLUMN head TEXT")
        connection.exec_driver_sql("ALTER TABLE captures ADD COLUMN client TEXT")
        connection.exec_driver_sql("ALTER TABLE shared_notes ADD COLUMN is_own BOOLEAN DEFAULT false NOT NULL")
        for column in ("revision INTEGER", "action TEXT", "text TEXT"):
            connection.exec_driver_sql(f"ALTER TABLE recalls ADD COLUMN {column}")
        connection.exec_driver_sql("CREATE INDEX captures_by_time ON captures (at)")
    connection.exec_driver_sql("ALTER TABLE insight_sources ADD COLUMN quote TEXT")
    for column in ("seen_at BIGINT", "checked_at BIGINT", "absent TEXT DEFAULT '[]' NOT NULL"):
        connection.exec_driver_sql(f"ALTER TABLE memories ADD COLUMN {column}")
    _upgrade_strengths(connection)
    recently_added = memories.c.created_at > now() - timedelta(days=30)
    in_bulk = or_(memories.c.trust == "imported", memories.c.role == "activity")
    connection.execute(update(memories).where(recently_added, in_bulk).values(seen_at=memories.c.created_at))
    last_recall = select(func.max(recalls.c.at)).where(recalls.c.memory_id == memories.c.id).scalar_subquery()
    connection.execute(
        update(memories).where(memories.c.id.in_(select(recalls.c.memory_id))).values(seen_at=last_recall)
    )


def _upgrade_strengths(connection: Connection) -> None:
    follows = edges.c.kind == "follows"
    links = connection.execute(select(edges.c.source_id, edges.c.target_id, edges.c.weight).where(follows))
    one = follows, edges.c.source_id == bindparam("older"), edges.c.target_id == bindparam("newer")
    if rows := [{"older": older, "newer": newer, "weight": upgraded_strength(old)} for older, newer, old in links]:
        connection.execute(update(edges).where(*one), rows)


# STEPS[0] turns format 1 into format 2, and so on. A released step never changes.
STEPS: tuple[Callable[[Connection], None], ...] = (
    _add_files_and_cues,
    _replace_signatures,
    _add_sessions_and_sharing,
    _quantise_sentences,
    _add_purges,
)
FORMAT_KEY = "agent_memory_format"
STORE_ID_KEY = "store_id"
# Changed by a restore, and when a memory gets another project or role, which invalidates what processes have cached.
GENERATION_KEY = "generation"
# Set when rows are erased and cleared once the files are rewritten, so that an interrupted purge is finished later.
SCRUB_DUE_KEY = "scrub_due"
# The projects whose turns were stored without the hashes of their lines: see memory/sessions/old_lines.py.
LINES_DUE_KEY = "lines_due"
UPGRADED_FROM_KEY = "upgraded_from"
UPGRADED_AT_KEY = "upgraded_at"
# The path of the backup, for a back end that cannot list its backups.
UPGRADE_BACKUP_KEY = "upgrade_backup"


class ForeignStoreError(StoreError):
    def __init__(self, location: str) -> None:
        super().__init__(f"{location} is not an agent-memory store, and was left untouched. Point MEMORY_DB elsewhere.")


class NewerStoreError(StoreError):
    def __init__(self, location: str, version: int, known: int) -> None:
        super().__init__(
            f"{location} has format {version}, newer than this release's {known}, and was left untouched. "
            "Upgrade agent-memory, and restart its server."
        )


def latest_version() -> int:
    return len(STEPS) + 1


def require_latest(version: int, location: str) -> None:
    """For a process that only reads, and so cannot upgrade the store."""
    if version < latest_version():
        raise StoreError(f"{location} has the older format {version}. Run `agent-memory migrate`.")


def stored_version(connection: Connection, location: str) -> int | None:
    """The store's format, or None for an empty database. Anything that cannot be opened is refused."""
    inspector = inspect(connection)
    tables = inspector.get_table_names()
    if not tables and not inspector.get_view_names():
        return None
    ours = meta.name in tables and {column["name"] for column in inspector.get_columns(meta.name)} >= {"key", "value"}
    recorded = connection.scalar(select(meta.c.value).where(meta.c.key == FORMAT_KEY)) if ours else None
    return known_version(recorded, location)


def known_version(recorded: object, location: str) -> int:
    version = int(str(recorded)) if str(recorded).isdecimal() else 0
    if version < 1:
        raise ForeignStoreError(location)
    if version > latest_version():
        raise NewerStoreError(location, version, latest_version())
    return version


def create(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    _set_meta(connection, {FORMAT_KEY: str(latest_version()), STORE_ID_KEY: uuid.uuid4().hex})


def upgrade(connection: Connection, version: int, backup: Path | None = None) -> None:
    """Runs in the caller's transaction, so a store has all of the steps or none."""
    if version == latest_version():
        return
    for step in STEPS[version - 1 :]:
        step(connection)
    history = {UPGRADED_FROM_KEY: str(version), UPGRADED_AT_KEY: now().isoformat()}
    history |= {UPGRADE_BACKUP_KEY: str(backup)} if backup else {}
    _set_meta(connection, {FORMAT_KEY: str(latest_version())} | history)


def _set_meta(connection: Connection, values: dict[str, str]) -> None:
    connection.execute(delete(meta).where(meta.c.key.in_(values)))
    connection.execute(meta.insert(), [{"key": key, "value": value} for key, value in values.items()])
