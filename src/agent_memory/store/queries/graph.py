"""The links between memories: stored edges, shared entities, and neighbours in time, meaning and words."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Table, bindparam, delete, exists, literal, or_, select, tuple_

from agent_memory.embedding import sentence_vector
from agent_memory.records import Edge, Memory
from agent_memory.store.backend import Statement, Tx, batched
from agent_memory.store.filters import ID_LIST, Condition, Filters, list_parameter, unindexed, visible_memories
from agent_memory.store.queries import candidates, index
from agent_memory.store.queries.memories import matching
from agent_memory.store.tables import edges, memories, mentions, passages

if TYPE_CHECKING:
    from agent_memory.store.backend import Upsert

HALF_LIFE = timedelta(days=30)
# An edge that the texts support never decays below this fraction of its weight.
_DECAY_FLOOR = 0.6
_EDGE_FIELDS = edges.c.keys()
_RIVALS = select(edges).where(edges.c.target_id == bindparam("note"), edges.c.kind == "follows")
_ADD_MENTION = mentions.insert()
_OWNERS = select(passages.c.id, passages.c.memory_id).where(passages.c.id.in_(ID_LIST))
_FOLLOWERS = select(edges).where(edges.c.source_id.in_(ID_LIST), edges.c.kind == "follows")


def edge_strength(edge: Edge, moment: datetime) -> float:
    """The weight, decayed by the time since the edge was last used."""
    decay: float = 0.5 ** max(0.0, (moment - edge.touched_at) / HALF_LIFE)
    return edge.weight * (decay if edge.origin == "recall" else _DECAY_FLOOR + (1 - _DECAY_FLOOR) * decay)


def put_edges(tx: Tx, new: Sequence[Edge]) -> None:
    """Add edges, replacing any of the same kind between the same two memories."""
    if not new:
        return
    # PostgreSQL refuses a statement that writes one row twice.
    distinct = {(edge.source_id, edge.target_id, edge.kind): edge for edge in new}
    tx.run(
        _put_edge(tx.backend.upsert),
        *({name: getattr(edge, name) for name in _EDGE_FIELDS} for edge in distinct.values()),
    )


def edges_touching(tx: Tx, ids: Collection[int]) -> list[Edge]:
    """Edges with an end among `ids`. The caller may not have access to the other end."""
    return _edges_where(tx, or_(edges.c.source_id.in_(ids), edges.c.target_id.in_(ids)))


def edges_among(tx: Tx, ids: Collection[int]) -> list[Edge]:
    wanted = set(ids)
    return [edge for edge in _edges_where(tx, edges.c.source_id.in_(wanted)) if edge.target_id in wanted]


def similar_edges(tx: Tx, visible: Condition, min_weight: float) -> list[Edge]:
    """Strong semantic links from visible memories."""
    sources = select(memories.c.id).where(visible)
    return _edges_where(tx, edges.c.kind == "semantic", edges.c.weight >= min_weight, edges.c.source_id.in_(sources))


def rivals_of(tx: Tx, note_id: int) -> list[Edge]:
    """The links from the earlier notes that this one may outdate, strongest first."""
    return sorted(map(_edge, tx.run(_RIVALS, {"note": note_id})), key=lambda edge: -edge.weight)


def followers(tx: Tx, ids: Collection[int]) -> list[Edge]:
    """The links to later notes, in any state."""
    return list(map(_edge, tx.run(_FOLLOWERS, list_parameter(ids)))) if ids else []


def rivals_among(tx: Tx, visible: Condition, min_weight: float) -> list[Edge]:
    ends = (exists().where(memories.c.id == end, visible) for end in (edges.c.source_id, edges.c.target_id))
    return _edges_where(tx, edges.c.kind == "follows", edges.c.weight >= min_weight, *ends)


def remove_followers(tx: Tx, ids: Collection[int]) -> None:
    tx.execute(delete(edges).where(edges.c.kind == "follows", edges.c.source_id.in_(list(ids))))


def remove_edges(tx: Tx, memory_id: int) -> None:
    tx.execute(delete(edges).where(or_(edges.c.source_id == memory_id, edges.c.target_id == memory_id)))


def remove_unused_edges(tx: Tx, since: datetime) -> None:
    """Delete the links that only searches created, and that no search has renewed since then."""
    tx.execute(delete(edges).where(edges.c.origin == "recall", edges.c.touched_at < since))


def add_mentions(tx: Tx, entities: Mapping[int, Collection[str]]) -> None:
    if rows := [{"memory_id": id_, "entity": entity} for id_, named in entities.items() for entity in named]:
        tx.run(_ADD_MENTION, *rows)


def remove_mentions(tx: Tx, memory_id: int) -> None:
    tx.execute(delete(mentions).where(mentions.c.memory_id == memory_id))


def entities_of(tx: Tx, memory_id: int) -> list[str]:
    statement = select(mentions.c.entity).where(mentions.c.memory_id == memory_id)
    return sorted(tx.execute(statement).scalars())


def mentioning(tx: Tx, entity: str, visible: Condition, limit: int) -> list[int]:
    """Newest first."""
    statement = select(mentions.c.memory_id).join(memories).where(mentions.c.entity == entity, unindexed(visible))
    return list(tx.execute(statement.order_by(mentions.c.memory_id.desc()).limit(limit)).scalars())


def visible_among(tx: Tx, ids: Collection[int], filters: Filters) -> list[Memory]:
    visible = unindexed(visible_memories(tx.access, filters))
    return [memory for batch in batched(ids) for memory in matching(tx, memories.c.id.in_(batch), visible)]


def neighbours_in_time(tx: Tx, memory: Memory, visible: Condition, count: int, *, later: bool) -> list[Memory]:
    """The notes just before or after it in its project, nearest first. A session's turn has only that session's."""
    column = memories.c
    position = tuple_(column.occurred_at, column.id)
    here = tuple_(literal(memory.occurred_at, column.occurred_at.type), literal(memory.id, column.id.type))
    conditions = [unindexed(visible & (column.project == memory.project) & (column.role == "note"))]
    if memory.session is not None:
        conditions.append(column.session == memory.session)
    order = [key.asc() if later else key.desc() for key in (column.occurred_at, column.id)]
    return matching(tx, *conditions, position > here if later else position < here, order=order, limit=count)


def neighbours_by_meaning(tx: Tx, memory: Memory, model: str, filters: Filters, count: int) -> dict[int, float]:
    """The cosine of the memories nearest to its first passage. Empty while it has no vector."""
    first = index.first_passage(tx, memory)
    if not first or not (own := index.embeddings(tx, [first.id], model)):
        return {}
    vector = sentence_vector(own[first.id].sentence)
    near = tx.backend.nearest(tx.connection, vector, model, candidates.visible(tx.access, filters), count + 1, filters)
    owners = _owners(tx, near)
    cosines = [
        (float(sentence_vector(item.sentence) @ vector), owners[passage_id])
        for passage_id, item in index.embeddings(tx, near, model).items()
    ]
    return {memory_id: cosine for cosine, memory_id in sorted(cosines) if memory_id != memory.id}


def neighbours_by_vector(tx: Tx, vector: NDArray[np.float32], model: str, filters: Filters, count: int) -> list[int]:
    found = tx.backend.nearest(tx.connection, vector, model, candidates.visible(tx.access, filters), count, filters)
    return _memories_of(tx, found)


def neighbours_by_words(tx: Tx, terms: Sequence[str], filters: Filters, count: int) -> list[int]:
    found = tx.backend.match_words(tx.connection, terms, candidates.visible(tx.access, filters), count, filters)
    return _memories_of(tx, found)


@cache
def _put_edge(upsert: Callable[[Table], "Upsert"]) -> Statement:
    statement = upsert(edges)
    updated = {name: statement.excluded[name] for name in ("origin", "weight", "touched_at", "reason")}
    return statement.on_conflict_do_update(index_elements=["source_id", "target_id", "kind"], set_=updated)


def _edge(row: Sequence[Any]) -> Edge:
    return Edge(**dict(zip(_EDGE_FIELDS, row, strict=True)))


def _edges_where(tx: Tx, *conditions: Condition) -> list[Edge]:
    return list(map(_edge, tx.execute(select(edges).where(*conditions))))


def _memories_of(tx: Tx, passage_ids: Sequence[int]) -> list[int]:
    owners = _owners(tx, passage_ids)
    return list(dict.fromkeys(owners[passage_id] for passage_id in passage_ids))


def _owners(tx: Tx, passage_ids: Collection[int]) -> dict[int, int]:
    return {row[0]: row[1] for row in tx.run(_OWNERS, list_parameter(passage_ids))}
