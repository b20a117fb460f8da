"""Turning passages into the hits of a reply, and fitting those into a token budget."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from pydantic_core import to_json

from agent_memory.memory.write.indexing import passage_texts
from agent_memory.memory.write.rivals import SHOWN
from agent_memory.records import Memory, Passage
from agent_memory.schemas.fence import may_hold_tag
from agent_memory.schemas.memories import Hit
from agent_memory.store import Tx
from agent_memory.store.queries import documents, graph, index, insights, memories
from agent_memory.store.queries.history import versions_of
from agent_memory.text.budget import clip, count_tokens, shorten
from agent_memory.text.episodes import parse_episode

# A note up to this length is returned whole: truncating it would save less than fetching the rest costs.
_WHOLE_CHARS = 800
_OPENING_CHARS, _ANSWER_CHARS = 100, 500
_MIN_TEXT_TOKENS = 10
HitT = TypeVar("HitT", bound=Hit)


def to_hits(tx: Tx, extras: Mapping[int, Mapping[str, Any]], as_of: datetime | None) -> list[Hit]:
    """A hit for each passage id, in order, with those extra fields."""
    passages = {passage.id: passage for passage in index.by_ids(tx, list(extras))}
    owners = memories.by_ids(tx, {passage.memory_id for passage in passages.values()})
    texts = passage_texts(tx, passages.values(), owners)
    names = documents.names(tx, [memory.id for memory in owners.values() if memory.role == "document"])
    sources = insights.source_ids(tx, [memory.id for memory in owners.values() if memory.role == "insight"])
    hits = []
    for passage_id in filter(texts.__contains__, extras):
        passage, text = passages[passage_id], texts[passage_id]
        memory, span = owners[passage.memory_id], passage.span
        shown: dict[str, Any]
        if memory.role == "document":
            lines = f"{span.first_line}-{span.last_line}"
            shown = {"text": text, "document": names.get(memory.id), "lines": lines, "heading": span.heading or None}
        else:
            shown = _note_fields(tx, memory, passage, text) | {"sources": sources.get(memory.id)}
        if as_of and memory.outdated_by:
            correction = memories.by_ids(tx, [memory.outdated_by]).get(memory.outdated_by)
            if not correction or correction.occurred_at > as_of:
                shown["outdated_by"] = None
        hits.append(Hit.of(memory, **shown | dict(extras[passage_id])))
    return hits


def with_newer(tx: Tx, hits: Sequence[HitT]) -> list[HitT]:
    """Set `newer` on hits that have no query to match a later note against. Only a strong link counts."""
    if not hits:
        return []
    links = [link for link in graph.followers(tx, [hit.id for hit in hits]) if link.weight >= SHOWN]
    later = memories.by_ids(tx, {link.target_id for link in links}) if links else {}
    current = [link for link in links if link.target_id in later and later[link.target_id].state == "current"]
    newer = {link.source_id: link.target_id for link in sorted(current, key=lambda link: link.weight)}
    return [hit.model_copy(update={"newer": newer[hit.id]}) if hit.id in newer else hit for hit in hits]


def fit_budget(budget: int, hits: Sequence[Hit]) -> list[tuple[Hit, int]]:
    """The first hits that fit, each with its cost. If the best alone does not, its text is truncated."""
    kept: list[tuple[Hit, int]] = []
    for hit in hits:
        if (tokens := cost(hit)) > budget:
            return kept or [(cut := _truncate(hit, budget), cost(cut))]
        kept.append((hit, tokens))
        budget -= tokens
    return kept


def _note_fields(tx: Tx, memory: Memory, passage: Passage, piece: str) -> dict[str, Any]:
    is_current = passage.revision == memory.revision
    past = [] if is_current else [old for old in versions_of(tx, [memory.id]) if old.revision == passage.revision]
    whole = memory.text if is_current else past[0].text if past else piece
    shown = {"text": whole} if len(whole) <= _WHOLE_CHARS else {"text": _excerpt(memory, whole, piece), "partial": True}
    # The summary and labels of the current text do not apply to an earlier one.
    current_only = ("summary", "entities", "topics", "outdated_by", "files")
    began = min((old.valid_from for old in past), default=memory.occurred_at)
    return shown if is_current else shown | dict.fromkeys(current_only) | {"occurred_at": began}


def _excerpt(memory: Memory, whole: str, piece: str) -> str:
    """The passage that matched. An episode also needs its prompt and answer, and a commit its subject line."""
    if memory.role != "activity":
        return piece
    opening = [shorten(whole.partition("\n")[0], 2 * _OPENING_CHARS)]
    if memory.kind == "episode" and (exchanges := parse_episode(whole).exchanges):
        opening.append(f"Answer: {shorten(exchanges[-1].answer, _ANSWER_CHARS)}")
    shown = "\n".join(opening)
    return shown if piece[:_OPENING_CHARS] in shown else f"{shown}\n… {piece}"


def cost(hit: Hit) -> int:
    plain = hit.model_dump_json(exclude_none=True)
    return count_tokens(to_json(hit.structured()).decode() if may_hold_tag(plain) else plain)


def _truncate(hit: Hit, budget: int) -> Hit:
    bare = hit.model_copy(update={"text": "", "partial": True, "summary": None, "entities": None, "topics": None})
    text = clip(hit.text, max(budget - cost(bare), _MIN_TEXT_TOKENS))
    return bare.model_copy(update={"text": text, "partial": True if text != hit.text else hit.partial})
