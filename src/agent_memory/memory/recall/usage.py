"""Recording what was recalled: marking it as used, logging it, and linking memories that are returned together."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

from agent_memory.errors import StoreError
from agent_memory.memory.context import Context
from agent_memory.records import GLOBAL, Edge, now
from agent_memory.schemas.base import Reply
from agent_memory.schemas.fence import FENCE_CLOSE, FENCE_OPEN
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import ShownRequest
from agent_memory.store import Tx, batched
from agent_memory.store.queries import graph, memories, recalls
from agent_memory.store.queries.recalls import Recall

# Only the top hits are linked. Further down, two memories appear together by chance.
_LINKED_HITS = 3
# Each time two memories are recalled together, their link grows by this fraction of its distance to _MAX_WEIGHT.
_GROWTH = 0.25
_MAX_WEIGHT = 0.58
_BATCH_SIZE = 200
_CLOSE_WAIT_SECONDS = 0.5
# One memory in a hook's reply.
ENTRY = re.compile(r"^\[Memory (?P<id>\d+)\](?P<text>.*\n(?:  .*\n)*)", re.MULTILINE)


def record_search(ctx: Context, project: str | None, costs: Sequence[tuple[Hit, int]]) -> None:
    tokens: Counter[int] = Counter()
    for hit, cost in costs:
        tokens[hit.id] += cost
    ctx.usage.record(tokens, Recall(project=project or GLOBAL, moment="search", tokens=tokens))


def record_shown(ctx: Context, request: ShownRequest) -> Reply:
    """Record the memories that a hook has put into a session's context."""
    with ctx.read() as tx:
        permitted = memories.by_ids(tx, [*request.entries, *request.titles])
    entries, titles = ({id_: one[id_] for id_ in one if id_ in permitted} for one in (request.entries, request.titles))
    revisions = {id_: memory.revision for id_, memory in permitted.items()}
    recall = Recall(
        project=request.project or GLOBAL,
        session=request.session,
        moment=request.moment,
        tokens=entries,
        revisions=revisions,
    )
    # To record a recall needs no right to write, so nobody else's words are kept.
    if ctx.is_local and request.text:
        recall = replace(recall, action=request.action or None, texts=_parts(request.text))
    # The notes of a brief are not related to each other, so they are not linked.
    together = () if request.moment in recalls.IN_A_BRIEF else entries
    ctx.usage.record(together, recall, replace(recall, moment="title", tokens=titles))
    return Reply()


def flush(ctx: Context) -> None:
    """Write the buffered usage to the store. It is only a hint, so a batch that fails is not retried."""
    for batch in batched(ctx.usage.drain(), _BATCH_SIZE):
        with ctx.store.write() as tx:
            _mark_used(tx, [usage.ids for usage in batch])
            shown = {id_ for usage in batch for recall in usage.recalls for id_ in recall.tokens}
            existing = memories.touch(tx, shown, "seen_at")
            for usage in batch:
                recalls.add(tx, usage.recalls, existing)
            recalls.trim(tx)


def flush_before_closing(ctx: Context) -> None:
    """A command has no background tasks. It waits only briefly for a store that another process is writing to."""

    def try_flush() -> None:
        with suppress(StoreError):
            flush(ctx)

    if ctx.usage.waiting:
        writer = threading.Thread(target=try_flush, name="recalls", daemon=True)
        writer.start()
        writer.join(_CLOSE_WAIT_SECONDS)


def _parts(reply: str) -> dict[int, str]:
    """Each memory's entry, with the headings above it. The last one also has the rest, but for the fence."""
    body = reply.removeprefix(FENCE_OPEN).removesuffix(FENCE_CLOSE).lstrip("\n")
    parts: defaultdict[int, str] = defaultdict(str)
    entries, start = list(ENTRY.finditer(body)), 0
    for entry in entries:
        end = len(body) if entry is entries[-1] else entry.end()
        parts[int(entry["id"])] += body[start:end]
        start = end
    return parts


def _mark_used(tx: Tx, replies: Sequence[tuple[int, ...]]) -> None:
    existing = memories.touch(tx, {id_ for ids in replies for id_ in ids}, "used_at")
    tops = (sorted(existing.intersection(ids[:_LINKED_HITS])) for ids in replies)
    pairs = Counter(pair for top in tops for pair in combinations(top, 2))
    known = {(edge.source_id, edge.target_id, edge.kind): edge for edge in graph.edges_among(tx, existing)}
    grown = [_strengthened(known.get((*pair, "semantic")), pair, times) for pair, times in pairs.items()]
    causal = [edge for (*ends, kind), edge in known.items() if kind == "causal" and tuple(sorted(ends)) in pairs]
    graph.put_edges(tx, [*grown, *(replace(edge, touched_at=now()) for edge in causal)])


def _strengthened(edge: Edge | None, pair: tuple[int, int], times: int) -> Edge:
    if edge is None:
        edge = Edge(source_id=pair[0], target_id=pair[1], kind="semantic", origin="recall", weight=0, touched_at=now())
    weight = graph.edge_strength(edge, now()) if edge.origin == "recall" else edge.weight
    weight += max(0, _MAX_WEIGHT - weight) * (1 - (1 - _GROWTH) ** times)
    return replace(edge, weight=weight, touched_at=now())
