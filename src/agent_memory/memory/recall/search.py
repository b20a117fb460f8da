"""Finding memories: understand the question, gather candidates, rank them, and say how sure the result is."""

import difflib
import time
from dataclasses import dataclass, field, fields, replace
from typing import Any

from agent_memory.embedding import Embedder
from agent_memory.memory.context import Context
from agent_memory.memory.recall import hits, spelling
from agent_memory.memory.write import reindex
from agent_memory.records import GLOBAL, now, project_label
from agent_memory.retrieval import selection
from agent_memory.retrieval.candidates import Retriever
from agent_memory.retrieval.query import parse_query
from agent_memory.retrieval.ranking import RERANKED, Ranked, explain, rank
from agent_memory.schemas.base import DATA_NOTICE
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchReply, SearchRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates

# Without `max_tokens`: room for fifty ordinary hits, and well inside what clients accept from a tool.
DEFAULT_TOKENS = 12_000
_FILTERS = [name.name for name in fields(Filters) if name.name in SearchRequest.model_fields]
_NARROW = "More hits than fit. Narrow the query, filter by project, kind, tags or since, or raise max_tokens."


@dataclass(slots=True)
class _Found:
    hits: list[Hit] = field(default_factory=list)
    weak: bool = False
    # Matches that the filters removed.
    filtered: int = 0
    reason: str | None = None
    corrected: dict[str, str] = field(default_factory=dict)
    trace: dict[str, Any] = field(default_factory=dict)


class _Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        started, self._last = self._last, time.perf_counter()
        self.laps[stage] = round((self._last - started) * 1000, 2)


def search(ctx: Context, request: SearchRequest, *, only_sure: bool = False) -> SearchReply:
    """With `only_sure`, each hit must clearly bear on the query by itself."""
    filters = Filters(**{name: getattr(request, name) for name in _FILTERS})
    by_meaning = request.mode != "keyword" and bool(request.query.strip())
    embedder = ctx.embedder if by_meaning and ctx.can_embed() else None
    problems = [ctx.embedder.problem] if by_meaning and not embedder else []
    if by_meaning and ctx.reranker and not ctx.reranker.wait(ctx.embedder_wait):
        problems.append(ctx.reranker.problem)
    with ctx.read() as tx:
        if request.query.strip():
            found = _ranked(ctx, tx, request, filters, embedder, only_sure)
        else:
            found = _newest(tx, filters, request.limit)
        problems.append(reindex.degraded_reason(tx, embedder) if embedder else None)
        reasons = [found.reason, _unknown_project(tx, request.project)]
    shown = hits.within(request.max_tokens or DEFAULT_TOKENS, found.hits)
    truncated = shown != found.hits
    if request.query.strip():
        ctx.usage.record(list(dict.fromkeys(hit.id for hit in shown)))
    hints = [f"Read {typed!r} as {meant!r}." for typed, meant in found.corrected.items()] + [_NARROW] * truncated
    return SearchReply(
        results=tuple(shown),
        reason=" ".join(filter(None, reasons)) or None,
        weak=found.weak or None,
        degraded=" ".join(filter(None, problems)) or None,
        truncated=truncated or None,
        hint=" ".join(hints) or None,
        filtered=found.filtered or None,
        trace=found.trace or None if request.explain else None,
        notice=DATA_NOTICE if shown else None,
    )


def _ranked(
    ctx: Context, tx: Tx, request: SearchRequest, filters: Filters, embedder: Embedder | None, only_sure: bool
) -> _Found:
    watch = _Stopwatch()
    literal = request.mode != "semantic" or embedder is None
    is_real = embedder.knows if embedder else lambda _: False
    query, corrected = spelling.correct(tx, request.query, candidates.visible(tx.access, filters), is_real)
    watch.lap("spelling")
    question = parse_query(tx, query, request.as_of or now(), embedder, literal=literal)
    watch.lap("question")
    gatherer = Retriever(tx, question, filters, request.limit)
    matches = gatherer.matches()
    watch.lap("candidates")
    found = _Found(corrected=corrected)
    if matches.candidates:
        pool = gatherer.in_context(matches)
        watch.lap("context")
        ranked = rank(question, pool)
        watch.lap("ranking")
        if embedder and ctx.reranker and ctx.reranker.model:
            ids = [pool.candidates[place].id for place in ranked.order[:RERANKED]]
            texts = hits.texts_of(tx, ids)
            verdicts = ctx.reranker.model.judge(question.text, list(texts.values()))
            ranked = rank(question, replace(pool, verdicts=dict(zip(texts, verdicts, strict=True))))
            watch.lap("reranking")
        choices = selection.best(selection.relevant(question, ranked, only_sure=only_sure), request.limit)
        extras = {one.candidate.id: _explained(ranked, one.place) if request.explain else {} for one in choices}
        found.hits = hits.hits_for(tx, extras, request.as_of)
        found.weak = bool(choices) and all(choice.weak for choice in choices)
        watch.lap("hits")
    if filters != (unfiltered := _without_filters(filters)):
        found.filtered = _removed(gatherer, unfiltered)
        watch.lap("filtered")
    if not found.hits:
        found.reason = _why_none(tx, filters, found.filtered, by_meaning=embedder is not None)
    found.trace = {
        "terms": question.terms,
        "periods": [f"{period.start.isoformat()}/{period.end.isoformat()}" for period in question.periods],
        "candidates": len(matches.candidates),
        "milliseconds": watch.laps,
    }
    return found


def _explained(ranked: Ranked, place: int) -> dict[str, Any]:
    shares = {name: round(share, 2) for name, share in explain(ranked, place).items()}
    signals = {name: share for name, share in shares.items() if share}
    return {"score": round(float(ranked.scores[place]), 2), "signals": signals}


def _newest(tx: Tx, filters: Filters, limit: int) -> _Found:
    ids = candidates.latest(tx, candidates.visible(tx.access, filters), limit)
    if ids:
        return _Found(hits.hits_for(tx, {passage_id: {} for passage_id in ids}, filters.as_of))
    filtered = candidates.count(tx, candidates.visible(tx.access, _without_filters(filters)))
    return _Found(filtered=filtered, reason=_why_none(tx, filters, filtered, by_meaning=False))


def _without_filters(filters: Filters) -> Filters:
    """The project is where a caller works, and not a filter that it might loosen."""
    return Filters(project=filters.project, include_inactive=filters.include_inactive)


def _removed(gatherer: Retriever, unfiltered: Filters) -> int:
    """How many of the memories that match without the filters do not pass them."""
    matches = replace(gatherer, filters=unfiltered).matches()
    if not matches.candidates:
        return 0
    choices = selection.relevant(gatherer.query, rank(gatherer.query, matches))
    passing = candidates.passing(gatherer.tx, [choice.candidate.id for choice in choices], gatherer.where)
    return len({choice.candidate.memory_id for choice in choices if choice.candidate.id not in passing})


def _why_none(tx: Tx, filters: Filters, filtered: int, *, by_meaning: bool) -> str:
    if filtered:
        unfiltered = _without_filters(filters)
        given = [name for name in _FILTERS if getattr(filters, name) != getattr(unfiltered, name)]
        return f"No match passes the filters. Loosen or drop: {', '.join(given)}."
    place = "" if filters.project is None else f" in {project_label(filters.project)!r}"
    if not candidates.any_passing(tx, candidates.visible(tx.access, _without_filters(filters))):
        return f"There are no memories{place} yet."
    if by_meaning:
        return f"No memory{place} is about this. Try other words, or an exact name."
    return f"No memory{place} holds any of these words."


def _unknown_project(tx: Tx, project: str | None) -> str | None:
    if not project or candidates.has_project(tx, project):
        return None
    known = [name for name in candidates.projects(tx) if name != GLOBAL]
    nearest = difflib.get_close_matches(project, known, n=3, cutoff=0)
    return f"The project {project!r} has no memories; the nearest are {', '.join(nearest)}." if nearest else None
