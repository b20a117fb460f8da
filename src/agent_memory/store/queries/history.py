"""Earlier versions of memories, and the links between memories that replace or correct each other."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import groupby

from sqlalchemy import ColumnElement, bindparam, delete, func, or_, select, update

from agent_memory.records import Memory, Role, Version
from agent_memory.store.backend import Tx
from agent_memory.store.queries import memories as rows
from agent_memory.store.tables import memories, versions

_SET_OUTDATED = update(memories).where(memories.c.id == bindparam("older")).values(outdated_by=bindparam("newer"))


def add_versions(tx: Tx, past: Sequence[Version]) -> None:
    if past:
        tx.execute(versions.insert(), [asdict(version) for version in past])


def versions_of(tx: Tx, memory_ids: Collection[int]) -> list[Version]:
    """Oldest first. The caller has checked that it may see the memories."""
    statement = select(versions).where(versions.c.memory_id.in_(list(memory_ids)))
    return [Version(**row._mapping) for row in tx.execute(statement.order_by(versions.c.memory_id, versions.c.version))]


def close_version(tx: Tx, memory: Memory, until: datetime) -> None:
    """Record the memory's present version as having ended. It began where the one before it ended."""
    end_versions_by(tx, memory.id, until)
    last = tx.execute(select(func.max(versions.c.valid_until)).where(versions.c.memory_id == memory.id)).scalar()
    version = Version(
        memory_id=memory.id,
        version=memory.version,
        revision=memory.revision,
        text=memory.text,
        kind=memory.kind,
        tags=memory.tags,
        files=memory.files,
        recall_when=memory.recall_when,
        importance=memory.importance,
        pinned=memory.pinned,
        trust=memory.trust,
        author=memory.author,
        valid_from=min(max(memory.occurred_at, last or memory.occurred_at), until),
        valid_until=until,
    )
    add_versions(tx, [version])


def end_versions_by(tx: Tx, memory_id: int, moment: datetime) -> None:
    """A change can be dated before edits that were recorded earlier. No version outlasts it."""
    for column in (versions.c.valid_from, versions.c.valid_until):
        tx.execute(update(versions).where(versions.c.memory_id == memory_id, column > moment).values({column: moment}))


def past_text(tx: Tx, memory_id: int, revision: int) -> str | None:
    statement = select(versions.c.text).where(versions.c.memory_id == memory_id, versions.c.revision == revision)
    text: str | None = tx.execute(statement.limit(1)).scalar()
    return text


def with_texts(tx: Tx, texts: Collection[str]) -> dict[tuple[Role, str, str], Memory]:
    """The memories with these texts, by role, project and text. Prefers a current one, and then the newest."""
    found = rows.with_digests(tx, [rows.digest(text) for text in texts])
    found.sort(key=lambda memory: memory.state == "current")
    return {(memory.role, memory.project, memory.text): memory for memory in found}


def replaced_by(tx: Tx, ids: Collection[int]) -> list[Memory]:
    return rows.matching(tx, memories.c.replaced_by.in_(list(ids)))


def outdated_by(tx: Tx, ids: Collection[int]) -> list[Memory]:
    return rows.matching(tx, memories.c.outdated_by.in_(list(ids)))


def corrections(tx: Tx, scope: ColumnElement[bool]) -> dict[int, int]:
    """For each outdated note's id, the id of the note that corrects it."""
    statement = select(memories.c.id, memories.c.outdated_by).where(scope, memories.c.outdated_by.is_not(None))
    return {row.id: row.outdated_by for row in tx.execute(statement)}


def adjacent(tx: Tx, chain: Collection[Memory]) -> list[Memory]:
    """The memories one step before or after any of these."""
    ids = [memory.id for memory in chain]
    later = [id_ for memory in chain for id_ in (memory.replaced_by, memory.outdated_by) if id_]
    column = memories.c
    return rows.matching(tx, or_(column.id.in_(later), column.replaced_by.in_(ids), column.outdated_by.in_(ids)))


def mark_outdated(tx: Tx, corrections: Mapping[int, int | None]) -> None:
    """Set or clear `outdated_by`."""
    if corrections:
        tx.execute(_SET_OUTDATED, [{"older": older, "newer": newer} for older, newer in corrections.items()])


def histories(tx: Tx, ids: Collection[int]) -> dict[int, tuple[Version, ...]]:
    past = versions_of(tx, ids) if ids else []
    return {memory_id: tuple(own) for memory_id, own in groupby(past, lambda version: version.memory_id)}


def drop_history(tx: Tx, memory_id: int) -> None:
    tx.execute(delete(versions).where(versions.c.memory_id == memory_id))


def past_digests(tx: Tx) -> dict[str, set[int]]:
    """For the digest of each earlier text, the memories that had it."""
    found: dict[str, set[int]] = {}
    for row in tx.execute(select(versions.c.memory_id, versions.c.text)):
        found.setdefault(rows.digest(row.text), set()).add(row.memory_id)
    return found


def set_successors(tx: Tx, successors: Mapping[int, int]) -> None:
    """Set `replaced_by`, except on memories that are current in this store."""
    if successors:
        ended = update(memories).where(memories.c.id == bindparam("own"), memories.c.state != "current")
        rows = [{"own": own, "successor": successor} for own, successor in successors.items()]
        tx.execute(ended.values(replaced_by=bindparam("successor")), rows)
