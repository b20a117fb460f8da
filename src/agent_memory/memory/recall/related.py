"""Finding related memories: a beam search of the graph, from a memory or an entity."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import get_args

from agent_memory.memory.context import Context
from agent_memory.memory.recall import stale, undone
from agent_memory.memory.write import linking
from agent_memory.records import GLOBAL, SAVED_ROLES, Edge, EdgeKind, Memory, now
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.schemas.recall import Neighbour, RelatedReply, RelatedRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters, visible_memories
from agent_memory.store.queries import documents, graph, insights, memories
from agent_memory.text.budget import clip
from agent_memory.text.entities import entity_key
from agent_memory.text.terms import query_terms

# Only this many of each level's strongest memories are expanded.
_BEAM_WIDTH = 8
_TEXT_TOKENS = 150
# The most neighbours that one memory gives along one kind of edge, or for one entity.
_MAX_NEIGHBOURS = 50
_MAX_TEMPORAL = 2
_MAX_SEMANTIC = 12
_MAX_ENTITIES = 20
# With the default embedder, notes on one topic score above this, and unrelated notes of one project below.
_MIN_COSINE = 0.4
# A link reaches this once its memories have been recalled together twice. Once may be chance.
_MIN_STRENGTH = 0.2
# Low, so that being close in time ranks below sharing a cause, a topic or a name.
_TEMPORAL_WEIGHT = 0.3


@dataclass(frozen=True, slots=True)
class _Step:
    target: int
    edge: EdgeKind
    # Once the walk has taken the step, the product of the strengths along its path.
    strength: float
    # How the target relates to `via`, the memory that the step starts from.
    relation: str
    via: int | None = None
    depth: int = 1


def related(ctx: Context, request: RelatedRequest) -> RelatedReply:
    with ctx.read() as tx:
        found = _walk(tx, request, ctx.embedder.name)
        hits = tuple(undone.checked(tx, _hits(tx, found[: request.limit]), partial(stale.checkout_of, ctx, tx)))
    return RelatedReply(
        results=hits,
        reason=None if hits else _reason(request),
        truncated=len(found) > request.limit or None,
        notice=DATA_NOTICE if hits else None,
    )


def _walk(tx: Tx, request: RelatedRequest, model: str) -> list[tuple[Memory, _Step]]:
    """The memories reached, the nearest first and then the strongest."""
    start = None if request.id is None else memories.require(tx, request.id)
    own_project = start.project if start and start.project != GLOBAL else None
    filters = Filters(project=own_project if request.project is None else request.project, roles=SAVED_ROLES)
    kinds: Sequence[EdgeKind] = (request.edge,) if request.edge else get_args(EdgeKind)
    found: list[tuple[Memory, _Step]] = []
    frontier = [(start, 1.0)] if start else []
    if request.entity is not None:
        level = _visit(tx, _entity_steps(tx, request.entity, filters, request.limit + 1), filters)
        frontier = [(memory, step.strength) for memory, step in level[:_BEAM_WIDTH]]
        # Along another kind of edge, the memories that name the entity are only where the walk starts.
        found = level if "entity" in kinds else []
    for depth in range(2 if found else 1, request.depth + 1):
        if len(found) > request.limit:
            break
        seen = {request.id, *(memory.id for memory, _ in found)}
        steps = [
            replace(step, strength=step.strength * strength, via=memory.id, depth=depth)
            for memory, strength in frontier
            for step in _Neighbourhood(tx, memory, filters, model).along(kinds)
            if step.target not in seen
        ]
        found += (level := _visit(tx, steps, filters))
        frontier = [(memory, step.strength) for memory, step in level[:_BEAM_WIDTH]]
    return found


def _visit(tx: Tx, steps: Sequence[_Step], filters: Filters) -> list[tuple[Memory, _Step]]:
    """Each visible target once, with its strongest step. A causal edge beats any other kind."""
    visible = {memory.id: memory for memory in graph.visible_among(tx, {step.target for step in steps}, filters)}
    ordered = sorted(steps, key=lambda step: (step.edge != "causal", -step.strength))
    return [(visible.pop(step.target), step) for step in ordered if step.target in visible]


def _entity_steps(tx: Tx, entity: str, filters: Filters, limit: int) -> list[_Step]:
    """Steps to the memories that name the entity. The word index finds those that write it in lower case."""
    key = entity_key(entity)
    ids = graph.mentioning(tx, key, visible_memories(tx.access, filters), limit)
    steps = [_Step(id_, "entity", 1.0, f"names {key}") for id_ in ids]
    if len(ids) < limit:
        matched = memories.by_ids(tx, graph.neighbours_by_words(tx, query_terms(entity), filters, 4 * limit))
        terms = set(query_terms(entity))
        for memory in sorted(matched.values(), key=lambda memory: -memory.id):
            if key in memory.text.casefold() and terms <= set(query_terms(memory.text)):
                steps.append(_Step(memory.id, "entity", 0.8, f"names {key}"))
    return steps


def _hits(tx: Tx, found: Sequence[tuple[Memory, _Step]]) -> tuple[Neighbour, ...]:
    ids = [memory.id for memory, _ in found]
    names, sources = documents.names(tx, ids), insights.source_ids(tx, ids)
    return tuple(
        Neighbour.of(
            memory,
            text=(text := clip(memory.text, _TEXT_TOKENS)),
            partial=text != memory.text or None,
            document=names.get(memory.id),
            sources=sources.get(memory.id),
            edge=step.edge,
            relation=step.relation,
            via=step.via,
            depth=step.depth,
            strength=round(step.strength, 2),
        )
        for memory, step in found
    )


def _reason(request: RelatedRequest) -> str:
    along = f" along {request.edge} edges" if request.edge else ""
    start = "that entity" if request.id is None else f"Memory {request.id}"
    return f"No current memory is linked to {start}{along}. search_memories finds memories by their words."


@dataclass
class _Neighbourhood:
    """The steps from one memory. They may lead to memories that are not visible, which the walk filters out."""

    tx: Tx
    memory: Memory
    filters: Filters
    model: str

    def along(self, kinds: Sequence[EdgeKind]) -> Iterator[_Step]:
        find = {"semantic": self._semantic, "temporal": self._temporal, "causal": self._causal, "entity": self._entity}
        for kind in kinds:
            yield from sorted(find[kind](), key=lambda step: -step.strength)[:_MAX_NEIGHBOURS]

    @cached_property
    def _stored(self) -> list[Edge]:
        return graph.edges_touching(self.tx, [self.memory.id])

    @cached_property
    def _nearest(self) -> dict[int, float]:
        return graph.neighbours_by_meaning(self.tx, self.memory, self.model, self.filters, _MAX_SEMANTIC)

    def _semantic(self) -> Iterator[_Step]:
        own = self.memory.id
        for edge in self._stored:
            if edge.kind == "semantic" and (strength := graph.edge_strength(edge, now())) >= _MIN_STRENGTH:
                how = "recalled with" if edge.origin == "recall" else "like"
                yield _Step(edge.source_id + edge.target_id - own, "semantic", strength, f"{how} Memory {own}")
        for other, cosine in self._nearest.items():
            if cosine >= _MIN_COSINE:
                yield _Step(other, "semantic", min(cosine, 1.0), f"like Memory {own}")
        for source in insights.source_ids(self.tx, [own]).get(own, ()) if self.memory.role == "insight" else ():
            yield _Step(source, "semantic", 1.0, f"source of Memory {own}")

    def _causal(self) -> Iterator[_Step]:
        own = self.memory.id
        inferred = linking.inferred_causal_edges(self.memory, memories.by_ids(self.tx, self._nearest).values())
        for edge in (*self._stored, *inferred):
            if edge.kind == "causal":
                other, how = (edge.source_id, "cause") if edge.target_id == own else (edge.target_id, "effect")
                yield _Step(other, "causal", graph.edge_strength(edge, now()), f"{how} of Memory {own}")

    def _temporal(self) -> Iterator[_Step]:
        visible = visible_memories(self.tx.access, self.filters)
        for how in ("before", "after"):
            found = graph.neighbours_in_time(self.tx, self.memory, visible, _MAX_TEMPORAL, later=how == "after")
            for rank, other in enumerate(found, 1):
                days = abs(other.occurred_at - self.memory.occurred_at) / timedelta(days=1)
                strength = _TEMPORAL_WEIGHT / rank / (1 + math.log10(1 + days))
                yield _Step(other.id, "temporal", strength, f"{how} Memory {self.memory.id}")

    def _entity(self) -> Iterator[_Step]:
        visible = visible_memories(self.tx.access, self.filters)
        shared: dict[int, dict[str, float]] = defaultdict(dict)
        for entity in graph.entities_of(self.tx, self.memory.id)[:_MAX_ENTITIES]:
            mentions = graph.mentioning(self.tx, entity, visible, _MAX_NEIGHBOURS + 1)
            for other in mentions:
                # A rare name links its memories more strongly.
                shared[other][entity] = 0.8 / math.log2(max(len(mentions), 2))
        for other, weights in shared.items():
            strength = 1 - math.prod(1 - weight for weight in weights.values())
            names = ", ".join(list(weights)[:3])
            yield _Step(other, "entity", strength, f"shares {names} with Memory {self.memory.id}")
