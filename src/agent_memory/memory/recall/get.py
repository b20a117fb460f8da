"""Fetching whole memories by id, with their history."""

import json
import math
from dataclasses import asdict
from datetime import datetime
from itertools import chain

from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale
from agent_memory.memory.recall.hits import cost, with_newer
from agent_memory.records import Memory, Version
from agent_memory.schemas.base import join_ids
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.schemas.memories import GetReply, GetRequest, PastVersion, WholeMemory
from agent_memory.store import Tx
from agent_memory.store.queries import documents, insights, memories
from agent_memory.store.queries.history import adjacent, versions_of
from agent_memory.text.budget import clip, count_tokens

_MAX_CHAIN = 200
# About 42,000 characters. Claude Code replaces a reply of over 50,000 with a short preview.
_TOOL_TOKENS = 12_000
_MIN_TEXT_TOKENS = 10


def get_for_tool(ctx: Context, request: GetRequest) -> GetReply:
    """Without `max_tokens`, the first memory is whole, and the others follow as far as a client accepts them."""
    return get_memories(ctx, request, _TOOL_TOKENS)


def get_memories(ctx: Context, request: GetRequest, default_tokens: float = math.inf) -> GetReply:
    budget = request.max_tokens or default_tokens
    ids = list(dict.fromkeys(request.ids))
    shown: list[WholeMemory] = []
    with ctx.read() as tx:
        if not (found := memories.by_ids(tx, ids)):
            raise NotFoundError(f"There is no memory {join_ids(ids)}. Find its id with a search.")
        wanted = [id_ for id_ in ids if id_ in found]
        first, offset = _page(_whole(tx, found[wanted[0]], history=request.history), request)
        following = (_whole(tx, found[id_], history=request.history) for id_ in wanted[1:] if not offset)
        for memory in chain([first], following):
            if (budget := budget - cost(memory)) < 0 and shown:
                break
            shown.append(memory)
            ctx.usage.record([memory.id])
        shown = stale.checked(ctx, tx, with_newer(tx, shown))
    rest = wanted if offset else wanted[len(shown) :]
    more: dict[str, object] = {"offset": offset} if offset or request.offset else {}
    if request.project != ctx.project:
        more["project"] = request.project
    return GetReply(
        memories=tuple(shown),
        missing=tuple(id_ for id_ in ids if id_ not in found) or None,
        truncated=bool(rest) or None,
        next={"ids": rest, **more} if rest else None,
        notice=DATA_NOTICE,
    )


def _page(memory: WholeMemory, request: GetRequest) -> tuple[WholeMemory, int]:
    """The part from `offset` on that `max_tokens` has room for, and the offset of what is left, or 0."""
    if request.offset >= len(memory.text):
        raise InvalidInputError(f"Memory {memory.id} has {len(memory.text):,} characters. Pass a smaller `offset`.")
    text = rest = memory.text[request.offset :]
    # The history comes with the last part.
    bare = memory.model_copy(update={"text": "", "partial": True, "versions": None})
    if request.max_tokens:
        room = max(request.max_tokens - cost(bare), _MIN_TEXT_TOKENS)
        text = clip(rest, room)
        # JSON's escapes take room too.
        text = clip(rest, max(room * len(text) // len(json.dumps(text, ensure_ascii=False)), _MIN_TEXT_TOKENS))
        text = rest if count_tokens(json.dumps(rest, ensure_ascii=False)) <= room else text
    if text != rest:
        return bare.model_copy(update={"text": text}), request.offset + len(text)
    return memory.model_copy(update={"text": rest, "partial": bool(request.offset) or None}), 0


def _whole(tx: Tx, memory: Memory, *, history: bool) -> WholeMemory:
    return WholeMemory.of(
        memory,
        created_at=memory.created_at,
        updated_at=memory.updated_at,
        files=memory.files or None,
        recall_when=memory.recall_when or None,
        tags=memory.tags,
        importance=memory.importance,
        pinned=memory.pinned,
        session=memory.session,
        version=memory.version,
        consolidated=memory.consolidated_at is not None,
        confirmations=memory.confirmations or None,
        feedback=memory.feedback or None,
        sources=insights.source_ids(tx, [memory.id]).get(memory.id) if memory.role == "insight" else None,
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
    past = [_entry(old, old.memory_id, old.valid_from, old.valid_until) for old in versions_of(tx, shown)]
    replaced_at = {entry.id: entry.valid_until for entry in past}
    current = [
        _entry(other, id_, max(other.occurred_at, replaced_at.get(id_) or other.occurred_at), other.ended_at)
        for id_, other in shown.items()
    ]
    return tuple(sorted(past + current, key=lambda entry: (entry.valid_from, entry.id, entry.version)))


def _entry(one: Memory | Version, memory_id: int, start: datetime, end: datetime | None) -> PastVersion:
    lists = {"files": one.files or None, "recall_when": one.recall_when or None}
    return PastVersion.model_validate(asdict(one) | lists | {"id": memory_id, "valid_from": start, "valid_until": end})
