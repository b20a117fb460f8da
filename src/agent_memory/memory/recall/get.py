"""Fetching whole memories by id, with their history."""

from datetime import datetime

from agent_memory.errors import NotFoundError
from agent_memory.memory.context import Context
from agent_memory.records import Memory, Version
from agent_memory.schemas.base import DATA_NOTICE, join_ids
from agent_memory.schemas.memories import GetReply, GetRequest, PastVersion, WholeMemory
from agent_memory.store import Tx
from agent_memory.store.queries import documents, insights, memories
from agent_memory.store.queries.history import adjacent, versions_of

_MAX_CHAIN = 200


def get_memories(ctx: Context, request: GetRequest) -> GetReply:
    ids = list(dict.fromkeys(request.ids))
    with ctx.read() as tx:
        found = memories.by_ids(tx, ids)
        whole = tuple(_whole(tx, found[id_], history=request.history) for id_ in ids if id_ in found)
    if not found:
        raise NotFoundError(f"There is no memory {join_ids(ids)}. Find its id with a search.")
    for memory_id in found:
        ctx.usage.record([memory_id])
    return GetReply(memories=whole, missing=tuple(id_ for id_ in ids if id_ not in found) or None, notice=DATA_NOTICE)


def _whole(tx: Tx, memory: Memory, *, history: bool) -> WholeMemory:
    return WholeMemory.of(
        memory,
        created_at=memory.created_at,
        occurred_at=memory.occurred_at,
        updated_at=memory.updated_at,
        kind=memory.kind,
        tags=memory.tags,
        importance=memory.importance,
        pinned=memory.pinned,
        session=memory.session,
        version=memory.version,
        consolidated=memory.consolidated_at is not None,
        confirmations=memory.confirmations or None,
        feedback=memory.feedback or None,
        sources=insights.sources_of(tx, [memory.id]).get(memory.id) if memory.role == "insight" else None,
        document=documents.names(tx, [memory.id]).get(memory.id) if memory.role == "document" else None,
        versions=_history(tx, memory) if history else None,
    )


def _history(tx: Tx, memory: Memory) -> tuple[PastVersion, ...]:
    """Oldest first, including the current version. Other memories that were forgotten are left out."""
    members = {memory.id: memory}
    frontier = [memory]
    while frontier and len(members) < _MAX_CHAIN:
        frontier = [other for other in adjacent(tx, frontier) if other.id not in members][:_MAX_CHAIN]
        members |= {other.id: other for other in frontier}
    shown = {id_: other for id_, other in members.items() if id_ == memory.id or other.state != "forgotten"}
    links = [*map(_past, versions_of(tx, shown))]
    began = {link.id: link.valid_until for link in links}
    links += [_present(other, began.get(other.id)) for other in shown.values()]
    return tuple(sorted(links, key=lambda link: (link.valid_from, link.id, link.version)))


def _past(version: Version) -> PastVersion:
    span = {"valid_from": version.valid_from, "valid_until": version.valid_until}
    return PastVersion.model_validate(_common_fields(version) | span | {"id": version.memory_id})


def _present(memory: Memory, began: datetime | None) -> PastVersion:
    span = {"valid_from": max(memory.occurred_at, began or memory.occurred_at), "valid_until": memory.ended_at}
    return PastVersion.model_validate(_common_fields(memory) | span | {"id": memory.id})


def _common_fields(one: Memory | Version) -> dict[str, object]:
    return {name: getattr(one, name) for name in ("version", "text", "kind", "tags", "importance", "pinned", "author")}
