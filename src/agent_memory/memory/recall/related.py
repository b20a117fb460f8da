"""Walking the graph from a memory or an entity, within a bound."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import get_args

from agent_memory.memory.context import Context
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
# Of the default embedder. Notes on one topic score above this, and unrelated notes of one project below.
_MIN_COSINE = 0.4
# One shared recall is chance; two are a link.
_MIN_STRENGTH = 0.2
# So that being close in time ranks below sharing a cause, a topic or a name.
_TEMPORAL_WEIGHT = 0.3


@dataclass(frozen=True, slots=True)
class _Step:
    target: int
    edge: EdgeKind
    strength: float
    # How the target relates to the memory that the step starts from.
    relation: str


@dataclass(frozen=True, slots=True)
class _Reached:
    memory: Memory
    step: _Step
    via: int | None
    depth: int
    # The product of the steps that lead here.
    strength: float


def related(ctx: Context, request: RelatedRequest) -> RelatedReply:
    with ctx.read() as tx:
        found = _walk(tx, request, ctx.embedder.name)
        hits = _hits(tx, found[: request.limit])
    return RelatedReply(
        results=hits,
        reason=None if hits else _reason(request),
        truncated=len(found) > request.limit or None,
        notice=DATA_NOTICE if hits else None,
    )


def _walk(tx: Tx, request: RelatedRequest, model: str) -> list[_Reached]:
    """Nearer first, and then stronger first."""
    start = None if request.id is None else memories.require(tx, request.id)
    own_project = start.project if start and start.project != GLOBAL else None
    filters = Filters(project=own_project if request.project is None else request.project, roles=SAVED_ROLES)
    kinds: Sequence[EdgeKind] = (request.edge,) if request.edge else get_args(EdgeKind)
    found: list[_Reached] = []
    seen = {start.id} if start else set()
    frontier = [(start, 1.0)] if start else []
    if request.entity is not None:
        mentions = _entity_steps(tx, request.entity, filters, request.limit + 1)
        level = _visit(tx, [(step, None, 1.0) for step in mentions], filters, seen, 1)
        frontier = [(reached.memory, reached.strength) for reached in level[:_BEAM_WIDTH]]
        # Along another kind of edge, the memories that name the entity are only where the walk starts.
        if "entity" in kinds:
            found, seen = level, {reached.memory.id for reached in level}
    for depth in range(2 if found else 1, request.depth + 1):
        if len(found) > request.limit:
            break
        steps = []
        for memory, strength in frontier:
            around = _Neighbourhood(tx, memory, filters, model)
            steps += [(step, memory.id, strength) for kind in kinds for step in around.along(kind)]
        level = _visit(tx, steps, filters, seen, depth)
        found += level
        seen.update(reached.memory.id for reached in level)
        frontier = [(reached.memory, reached.strength) for reached in level[:_BEAM_WIDTH]]
    return found


def _visit(
    tx: Tx, steps: Iterable[tuple[_Step, int | None, float]], filters: Filters, seen: set[int], depth: int
) -> list[_Reached]:
    """Each new and visible memory once, by its strongest path. A causal edge beats any other kind."""
    ordered = sorted(steps, key=lambda path: (path[0].edge != "causal", -path[0].strength * path[2]))
    wanted = {step.target for step, *_ in ordered} - seen
    visible = {memory.id: memory for memory in graph.visible_among(tx, wanted, filters)}
    return [
        _Reached(memory, step, via, depth, step.strength * before)
        for step, via, before in ordered
        if (memory := visible.pop(step.target, None))
    ]


def _entity_steps(tx: Tx, entity: str, filters: Filters, limit: int) -> list[_Step]:
    """Where the name was taken for an ordinary word, as "redis" is, the word index still has it."""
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


def _hits(tx: Tx, found: Sequence[_Reached]) -> tuple[Neighbour, ...]:
    ids = [reached.memory.id for reached in found]
    names, sources = documents.names(tx, ids), insights.sources_of(tx, ids)
    return tuple(
        Neighbour.of(
            reached.memory,
            text=(text := clip(reached.memory.text, _TEXT_TOKENS)),
            partial=text != reached.memory.text or None,
            document=names.get(reached.memory.id),
            sources=sources.get(reached.memory.id),
            edge=reached.step.edge,
            relation=reached.step.relation,
            via=reached.via,
            depth=reached.depth,
            strength=round(reached.strength, 2),
        )
        for reached in found
    )


def _reason(request: RelatedRequest) -> str:
    along = f" along {request.edge} edges" if request.edge else ""
    start = "that entity" if request.id is None else f"Memory {request.id}"
    return f"No current memory is linked to {start}{along}. search_memories finds memories by their words."


class _Neighbourhood:
    """The steps from one memory. They may lead to memories that are not visible, which the walk filters out."""

    def __init__(self, tx: Tx, memory: Memory, filters: Filters, model: str) -> None:
        self._tx = tx
        self._memory = memory
        self._filters = filters
        self._visible = visible_memories(tx.access, filters)
        self._model = model

    def along(self, edge: EdgeKind) -> list[_Step]:
        find = {"semantic": self._semantic, "temporal": self._temporal, "causal": self._causal, "entity": self._entity}
        return sorted(find[edge](), key=lambda step: -step.strength)[:_MAX_NEIGHBOURS]

    @cached_property
    def _stored(self) -> list[Edge]:
        return graph.edges_touching(self._tx, [self._memory.id])

    @cached_property
    def _nearest(self) -> dict[int, float]:
        return graph.neighbours_by_meaning(self._tx, self._memory, self._model, self._filters, _MAX_SEMANTIC)

    def _semantic(self) -> Iterator[_Step]:
        own = self._memory.id
        for edge in self._stored:
            if edge.kind == "semantic" and (strength := graph.edge_strength(edge, now())) >= _MIN_STRENGTH:
                how = "recalled with" if edge.origin == "recall" else "like"
                yield _Step(edge.source_id + edge.target_id - own, "semantic", strength, f"{how} Memory {own}")
        for other, cosine in self._nearest.items():
            if cosine >= _MIN_COSINE:
                yield _Step(other, "semantic", min(cosine, 1.0), f"like Memory {own}")
        for source in insights.sources_of(self._tx, [own]).get(own, ()) if self._memory.role == "insight" else ():
            yield _Step(source, "semantic", 1.0, f"source of Memory {own}")

    def _causal(self) -> Iterator[_Step]:
        own = self._memory.id
        inferred = linking.inferred_causal_edges(self._memory, memories.by_ids(self._tx, self._nearest).values())
        for edge in (*self._stored, *inferred):
            if edge.kind == "causal":
                other, how = (edge.source_id, "cause") if edge.target_id == own else (edge.target_id, "effect")
                yield _Step(other, "causal", graph.edge_strength(edge, now()), f"{how} of Memory {own}")

    def _temporal(self) -> Iterator[_Step]:
        for how in ("before", "after"):
            found = graph.neighbours_in_time(self._tx, self._memory, self._visible, _MAX_TEMPORAL, later=how == "after")
            for rank, other in enumerate(found, 1):
                days = abs(other.occurred_at - self._memory.occurred_at) / timedelta(days=1)
                strength = _TEMPORAL_WEIGHT / rank / (1 + math.log10(1 + days))
                yield _Step(other.id, "temporal", strength, f"{how} Memory {self._memory.id}")

    def _entity(self) -> Iterator[_Step]:
        shared: dict[int, dict[str, float]] = defaultdict(dict)
        for entity in graph.entities_of(self._tx, self._memory.id)[:_MAX_ENTITIES]:
            mentions = graph.mentioning(self._tx, entity, self._visible, _MAX_NEIGHBOURS + 1)
            for other in mentions:
                # A name that few memories have ties them more closely.
                shared[other][entity] = 0.8 / math.log2(max(len(mentions), 2))
        for other, weights in shared.items():
            strength = 1 - math.prod(1 - weight for weight in weights.values())
            names = ", ".join(list(weights)[:3])
            yield _Step(other, "entity", strength, f"shares {names} with Memory {self._memory.id}")
