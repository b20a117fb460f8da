"""Which notes came from which instruction file, and whether the file still has them."""

from collections.abc import Collection, Mapping

from sqlalchemy import delete, exists, select

from agent_memory.records import Memory
from agent_memory.store.backend import Tx
from agent_memory.store.queries.memories import matching
from agent_memory.store.tables import imported_files, memories

_COLUMN = imported_files.c


def paths(tx: Tx, project: str) -> list[str]:
    return list(tx.execute(select(_COLUMN.path).where(_COLUMN.project == project).distinct()).scalars())


def notes_of(tx: Tx, project: str, path: str) -> dict[int, bool]:
    statement = select(_COLUMN.memory_id, _COLUMN.held).where(_COLUMN.project == project, _COLUMN.path == path)
    return {row.memory_id: row.held for row in tx.execute(statement)}


def held_elsewhere(tx: Tx, project: str, besides: Collection[str]) -> set[int]:
    statement = select(_COLUMN.memory_id, _COLUMN.path).where(_COLUMN.project == project, _COLUMN.held)
    return {row.memory_id for row in tx.execute(statement) if row.path not in besides}


def untracked(tx: Tx, project: str, source: str) -> list[Memory]:
    own = (memories.c.project == project, memories.c.source == source, memories.c.trust == "imported")
    current = (memories.c.role == "note", memories.c.state == "current")
    return matching(tx, *own, *current, ~exists().where(_COLUMN.memory_id == memories.c.id))


def put(tx: Tx, project: str, path: str, held: Mapping[int, bool]) -> None:
    tx.execute(delete(imported_files).where(_COLUMN.project == project, _COLUMN.path == path))
    if rows := [{"project": project, "path": path, "memory_id": id_, "held": flag} for id_, flag in held.items()]:
        tx.execute(imported_files.insert(), rows)
