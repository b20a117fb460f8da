"""Projects as wholes: their sizes, their earlier names, and moving one into another."""

import json
from datetime import datetime

from sqlalchemy import Table, delete, exists, func, select, update

from agent_memory.store.backend import Tx
from agent_memory.store.filters import Condition, permitted
from agent_memory.store.queries import meta
from agent_memory.store.tables import captures, documents, memories, metadata, tokens

# From each earlier name to the present one. Files that are committed, and other machines, go on using the earlier.
_ALIASES_KEY = "project_aliases"


def sizes(tx: Tx) -> list[tuple[str, str, int, datetime]]:
    """For each project and role: how many are current, and when the newest occurred."""
    groups = (memories.c.project, memories.c.role)
    statement = select(*groups, func.count(), func.max(memories.c.occurred_at)).group_by(*groups)
    rows = tx.execute(statement.where(permitted(tx.access), memories.c.state == "current"))
    return [(project, role, count, newest) for project, role, count, newest in rows]


def aliases(tx: Tx) -> dict[str, str]:
    return dict(json.loads(meta.get(tx, _ALIASES_KEY) or "{}"))


def names_of(tx: Tx, project: str) -> list[str]:
    return [project, *(old for old, new in aliases(tx).items() if new == project)]


def shared_document_names(tx: Tx, one: str, other: str) -> list[str]:
    names = (select(documents.c.name).join(memories).where(memories.c.project == own) for own in (one, other))
    return sorted(tx.execute(next(names).intersect(next(names))).scalars())


def captured_in_both(tx: Tx, old: str, new: str) -> list[int]:
    """The old project's copies of commits that the new one has too, or has purged."""
    statement = select(captures.c.memory_id).where(captures.c.project == old, _has_twin(captures, new))
    return [id_ for id_ in tx.execute(statement).scalars() if id_]


def move(tx: Tx, old: str, new: str) -> None:
    for table in (table for table in metadata.sorted_tables if "project" in table.c):
        if table.c.project.primary_key:
            tx.execute(delete(table).where(table.c.project == old, _has_twin(table, new)))
        tx.execute(update(table).where(table.c.project == old).values(project=new))
    for token in tx.execute(select(tokens.c.id, tokens.c.projects)).all():
        if old in (token.projects or ()):
            renamed = tuple(dict.fromkeys(new if name == old else name for name in token.projects))
            tx.execute(update(tokens).where(tokens.c.id == token.id).values(projects=renamed))
    known = {name: new if target == old else target for name, target in aliases(tx).items() if name != new}
    meta.put(tx, _ALIASES_KEY, json.dumps(known | {old: new}))
    meta.drop_caches(tx)


def _has_twin(table: Table, project: str) -> Condition:
    twin = table.alias()
    same = (twin.c[key.name] == key for key in table.primary_key if key.name != "project")
    return exists().where(twin.c.project == project, *same)
