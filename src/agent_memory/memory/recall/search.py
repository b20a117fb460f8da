"""Searching: parse the query, retrieve candidates, rank them, and return the hits that fit the token budget."""

import difflib
import time
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import chain
from typing import Any

from agent_memory import limits
from agent_memory.checkout.renames import earlier_names
from agent_memory.embedding import Encoded
from agent_memory.memory.context import Context
from agent_memory.memory.recall import spelling, stale, undone, usage, why
from agent_memory.memory.recall.hits import fit_budget, to_hits, with_newer
from agent_memory.memory.write import reindex
from agent_memory.memory.write.indexing import texts_of
from agent_memory.records import ACTIVITY_KINDS, GLOBAL, now
from agent_memory.retrieval import selection
from agent_memory.retrieval.candidates import Retriever, lanes
from agent_memory.retrieval.query import ParsedQuery, parse_query
from agent_memory.retrieval.ranking import RERANKED, WEIGHTS, Choice, Ranked, rank
from agent_memory.schemas.base import join_sentences
from agent_memory.schemas.fence import DATA_NOTICE
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.search import SearchReply, SearchRequest
from agent_memory.store import Tx
from agent_memory.store.filters import Filters
from agent_memory.store.queries import candidates
from agent_memory.text.dates import find_dates
from agent_memory.text.paths import base_name, is_same_file, normalize_path
from agent_memory.text.prompts import Prompt, parse_prompt
from agent_memory.text.recaps import asks_for_recap

# Without `max_tokens`: room for fifty ordinary hits, and well inside what clients accept from a tool.
_DEFAULT_TOKENS = 12_000
_FILTERS = [name.name for name in fields(Filters) if name.name in SearchRequest.model_fields]
# How many matches of the query are fused with what is behind the lines.
_FUSED = 20
# Undone work goes behind what stands, but not behind a hit that is this many points worse, and so beside the point.
_UNDONE_COST = 7.0
_NOTHING_BEHIND = "No turn, commit or note was found behind these lines."
_TRUNCATED_HINT = "More hits than fit. Narrow the query, filter by project, kind, tags or since, or raise max_tokens."


def search(ctx: Context, request: SearchRequest) -> SearchReply:
    filters = Filters(**{name: getattr(request, name) for name in _FILTERS})
    has_query = bool(request.query.strip())
    by_meaning = has_query and request.mode != "keyword"
    embedder = ctx.embedder if by_meaning and ctx.can_embed() else None
    problems = [ctx.embedder.problem] if by_meaning and not embedder else []
    if by_meaning and ctx.reranker and not ctx.reranker.wait(ctx.embedder_wait):
        problems.append(ctx.reranker.problem)
    prompt = prompt_of(request)
    if origins := why.find_origins(ctx, request):
        prompt = replace(prompt, files=tuple(dict.fromkeys((*prompt.files, *origins.paths))))
        problems += origins.problems
    encoding = embedder.encode_query_soon(prompt.text) if embedder else None
    with ctx.foreground.call(), ctx.read() as tx:
        problems.append(reindex.degraded_reason(tx, embedder) if embedder else None)
        if origins and has_query:
            found = _ranked_with_lines(ctx, tx, request, prompt, filters, encoding, origins)
        elif origins:
            found = _behind_lines(tx, filters, request, prompt.files, origins)
        elif has_query:
            found = _last_episodes(ctx, tx, filters, request) or _ranked(ctx, tx, request, prompt, filters, encoding)
        else:
            found = _newest(tx, filters, request, prompt.files)
        hits = list(found.results)
        if not has_query and not request.as_of:
            hits = stale.checked(ctx, tx, with_newer(tx, hits))
        if origins:
            hits.sort(key=lambda hit: bool(hit.undone))
        reason = join_sentences(found.reason, _unknown_project(tx, request.project))
    fitting = fit_budget(request.max_tokens or _DEFAULT_TOKENS, hits)
    shown = [hit for hit, _ in fitting]
    if has_query:
        usage.record_search(ctx, request.project, fitting)
    return found.model_copy(
        update={
            "results": tuple(shown),
            "reason": reason or None,
            "degraded": join_sentences(*problems) or None,
            "truncated": shown != hits or None,
            "hint": join_sentences(found.hint, *(origins.remarks if origins else ()), shown != hits and _TRUNCATED_HINT)
            or None,
            "notice": DATA_NOTICE if shown else None,
        }
    )


class _Trace:
    """What `explain` reports about a search."""

    def __init__(self) -> None:
        self.candidates = 0
        self._laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        started, self._last = self._last, time.perf_counter()
        self._laps[stage] = self._laps.get(stage, 0) + (self._last - started) * 1000

    def report(self, query: ParsedQuery, *, has_reranker: bool) -> dict[str, Any]:
        return {
            "terms": query.terms,
            "periods": [f"{period.start.isoformat()}/{period.end.isoformat()}" for period in query.periods],
            "files": query.files,
            "weights": {name: weight for name, weight in WEIGHTS.items() if name != "reranker" or has_reranker},
            "candidates": self.candidates,
            "milliseconds": {stage: round(lap, 2) for stage, lap in self._laps.items()},
        }


def _ranked(
    ctx: Context,
    tx: Tx,
    request: SearchRequest,
    prompt: Prompt,
    filters: Filters,
    encoding: Callable[[], Encoded] | None,
) -> SearchReply:
    trace, embedder = _Trace(), ctx.embedder if encoding else None
    literal = request.mode != "semantic" or embedder is None
    prompt, searched, corrected = _with_earlier_names(ctx, tx, request, prompt), lanes(tx, filters), dict[str, str]()
    parse = partial(parse_query, now=request.as_of or now(), lanes=searched, literal=literal, until=request.until)
    queries = parse(tx, prompt, embedder=embedder, encoding=encoding)
    if queries[0].has_unknown_word:
        prompt, corrected = spelling.correct_prompt(tx, prompt, filters, embedder)
        queries = parse(tx, prompt, embedder=embedder) if corrected else queries
    trace.lap("question")
    retrievers = [Retriever(tx, *own, request.limit) for own in zip(queries, searched, strict=True)]
    saved, *activity = [_search_lane(ctx, request, retriever, trace) for retriever in retrievers]
    best, query = selection.merged(saved, activity[0] if activity else (), request.limit), queries[0]
    hits = [hit for hit, _ in best]
    if not request.as_of:
        scores = {(hit.id, hit.lines): score for score, (hit, _) in chain(saved, *activity)}
        hits = undone.checked(tx, hits, partial(stale.checkout_of, ctx, tx))
        hits = _standing_first(hits, [scores[hit.id, hit.lines] for hit in hits])
        trace.lap("checkout")
    filtered = 0
    if filters != (unfiltered := _without_filters(filters)):
        filtered = _count_filtered(Retriever(tx, query, filters, request.limit), unfiltered)
        trace.lap("filtered")
    return SearchReply(
        results=tuple(hits),
        reason=None if best else _empty_reason(tx, filters, filtered, by_meaning=embedder is not None),
        weak=(bool(best) and all(weak for _, weak in best)) or None,
        hint=" ".join(f"Read {typed!r} as {meant!r}." for typed, meant in corrected.items()),
        filtered=filtered or None,
        trace=trace.report(query, has_reranker=ctx.reranker is not None) if request.explain else None,
    )


def _standing_first(hits: Sequence[Hit], scores: Sequence[float]) -> list[Hit]:
    """The hits are chosen by then, so that being undone hides none."""
    standing = [(place, scores[place]) for place, hit in enumerate(hits) if not hit.undone]

    def place_of(own: int) -> float:
        rivals = (place + 0.5 for place, score in standing if score >= scores[own] - _UNDONE_COST)
        return max([own, *rivals]) if hits[own].undone else own

    return [hits[own] for own in sorted(range(len(hits)), key=place_of)]


def _ranked_with_lines(
    ctx: Context,
    tx: Tx,
    request: SearchRequest,
    prompt: Prompt,
    filters: Filters,
    encoding: Callable[[], Encoded] | None,
    origins: why.Origins,
) -> SearchReply:
    if not (behind := why.hits_of(tx, origins, filters)):
        return _ranked(ctx, tx, request, prompt, filters, encoding)
    behind = behind if request.as_of else stale.checked(ctx, tx, with_newer(tx, behind))
    deeper = request.model_copy(update={"limit": max(request.limit, _FUSED)})
    found = _ranked(ctx, tx, deeper, prompt, filters, encoding)
    if found.weak:
        # "Why is this here?" matches nothing well, and what it does match must not displace the lines' own history.
        hits = [*behind, *(hit for hit in found.results if hit.id not in origins.clues)]
    else:
        hits = why.put_first(behind, found.results, request.limit)
    return found.model_copy(update={"results": tuple(hits[: request.limit]), "weak": None, "reason": None})


def _search_lane(
    ctx: Context, request: SearchRequest, retriever: Retriever, trace: _Trace
) -> list[tuple[float, tuple[Hit, bool]]]:
    """The best hits among saved memories, or among activity: each with its score, and whether it is weak."""
    tx, query = retriever.tx, retriever.query
    matches = retriever.matches()
    trace.lap("candidates")
    trace.candidates += len(matches.candidates)
    if not matches.candidates:
        return []
    pool = retriever.in_context(matches)
    trace.lap("context")
    ranked = rank(query, pool)
    trace.lap("ranking")
    if query.embedding and ctx.reranker and ctx.reranker.model:
        ids = [ranked.pool.candidates[i].id for i in ranked.order[:RERANKED]]
        texts = texts_of(tx, ids)
        scores = ctx.reranker.model.score(query.text, list(texts.values()))
        ranked = rank(query, replace(pool, rerank_scores=dict(zip(texts, scores, strict=True))))
        trace.lap("reranking")
    choices, hits = _chosen(tx, request, ranked)
    trace.lap("hits")
    # A search of the past is not checked against today's code.
    marks = {} if request.as_of else stale.stale_among(ctx, tx, hits)
    if reasons := {id_: mark.stale for id_, mark in marks.items() if mark.stale}:
        choices, hits = _chosen(tx, request, rank(query, replace(ranked.pool, stale=reasons)), choices)
    hits = stale.marked(hits, marks)
    trace.lap("checkout")
    of_memory = {choice.candidate.memory_id: choice for choice in reversed(choices)}
    return [(float(ranked.scores[of_memory[hit.id].index]), (hit, of_memory[hit.id].weak)) for hit in hits]


def _chosen(
    tx: Tx, request: SearchRequest, ranked: Ranked, among: Sequence[Choice] = ()
) -> tuple[list[Choice], list[Hit]]:
    """The best hits. With `among`, just those are reordered, so that the penalty for being stale hides none."""
    choices = selection.reordered(among, ranked) if among else selection.best(selection.relevant(ranked), request.limit)
    extras = {
        one.candidate.id: {"newer": one.newer} | (_score_fields(ranked, one.index) if request.explain else {})
        for one in choices
    }
    return choices, to_hits(tx, extras, request.as_of)


def prompt_of(request: SearchRequest) -> Prompt:
    """The parsed query. If it has only routine log lines, which parsing drops, it is searched for as it is."""
    prompt = parse_prompt(request.query)
    files = tuple(dict.fromkeys((*filter(None, map(normalize_path, request.files)), *prompt.files)))
    return replace(prompt, files=files) if prompt.text else Prompt(request.query, "", files)


def _with_earlier_names(ctx: Context, tx: Tx, request: SearchRequest, prompt: Prompt) -> Prompt:
    """Add the files' earlier names, so that notes from before a rename are found."""
    if not request.files or not (checkout := stale.checkout_of(ctx, tx, request.project)):
        return prompt
    earlier = [old for path in prompt.files for old in earlier_names(checkout, path)]
    return replace(prompt, files=(*prompt.files, *earlier))


def _score_fields(ranked: Ranked, i: int) -> dict[str, Any]:
    shares = {name: round(float(own[i]), 2) for name, own in ranked.shares.items()}
    signals = {name: share for name, share in shares.items() if share}
    return {"score": round(float(ranked.scores[i]), 2), "signals": signals}


def _about_files(tx: Tx, filters: Filters, files: Sequence[str]) -> list[int]:
    """The first passages of the memories that have one of the files, the newest first."""
    where = candidates.visible(tx.access, filters)
    named = candidates.by_ids(tx, candidates.naming_files(tx, set(map(base_name, files)), where, limits.RESULTS), None)
    about = [one for one in named if any(is_same_file(own, path) for own in one.files for path in files)]
    return [one.id for one in sorted(about, key=lambda one: (one.timestamp, one.id), reverse=True)]


def _behind_lines(
    tx: Tx, filters: Filters, request: SearchRequest, files: Sequence[str], origins: why.Origins
) -> SearchReply:
    """Without a query: what is behind the lines, and then what is about their file."""
    behind, about = why.hits_of(tx, origins, filters), _listed(tx, _about_files(tx, filters, files), filters).results
    # A turn or a commit that changed other lines of the file says nothing about these.
    others = [hit for hit in about if hit.id not in origins.clues and not (behind and hit.kind in ACTIVITY_KINDS)]
    reason = None if behind else join_sentences(_NOTHING_BEHIND, bool(others) and "The hits are about the file.")
    return SearchReply(results=(*behind, *others)[: request.limit], reason=reason)


def _newest(tx: Tx, filters: Filters, request: SearchRequest, files: Sequence[str]) -> SearchReply:
    """The newest memories, starting with those about `files`."""
    latest = candidates.latest(tx, candidates.visible(tx.access, filters), request.limit)
    ids = list(dict.fromkeys(_about_files(tx, filters, files) + latest))[: request.limit]
    if ids:
        return _listed(tx, ids, filters)
    filtered = candidates.count(tx, candidates.visible(tx.access, _without_filters(filters)))
    reason = _empty_reason(tx, filters, filtered, by_meaning=False)
    return SearchReply(results=(), filtered=filtered or None, reason=reason)


def _last_episodes(ctx: Context, tx: Tx, filters: Filters, request: SearchRequest) -> SearchReply | None:
    """The answer to "where did we leave off?". None for any other question, or one that names a time."""
    if not asks_for_recap(request.query) or find_dates(request.query, now()) or filters.kind not in (None, "episode"):
        return None
    ids = candidates.latest(tx, candidates.visible(tx.access, replace(filters, kind="episode")), request.limit)
    hits = list(_listed(tx, ids, filters).results)
    return SearchReply(results=tuple(hits if request.as_of else stale.checked(ctx, tx, hits))) if hits else None


def _listed(tx: Tx, passage_ids: Sequence[int], filters: Filters) -> SearchReply:
    return SearchReply(results=tuple(to_hits(tx, {id_: {} for id_ in passage_ids}, filters.as_of)))


def _without_filters(filters: Filters) -> Filters:
    """The project stays: it is where the caller works, not a filter that it could drop."""
    return Filters(project=filters.project, include_inactive=filters.include_inactive)


def _count_filtered(retriever: Retriever, unfiltered: Filters) -> int:
    """How many matching memories the filters remove."""
    matches = replace(retriever, filters=unfiltered).matches()
    if not matches.candidates:
        return 0
    choices = selection.relevant(rank(retriever.query, matches))
    passing = candidates.passing(retriever.tx, [choice.candidate.id for choice in choices], retriever.where)
    return len({choice.candidate.memory_id for choice in choices if choice.candidate.id not in passing})


def _empty_reason(tx: Tx, filters: Filters, filtered: int, *, by_meaning: bool) -> str:
    if filtered:
        unfiltered = _without_filters(filters)
        given = [name for name in _FILTERS if getattr(filters, name) != getattr(unfiltered, name)]
        return f"No match passes the filters. Loosen or drop: {', '.join(given)}."
    where = "" if filters.project is None else f" in {filters.project!r}"
    if not candidates.any_passing(tx, candidates.visible(tx.access, _without_filters(filters))):
        return f"There are no memories{where} yet."
    if by_meaning:
        return f"No memory{where} is about this. Try other words, or an exact name."
    return f"No memory{where} holds any of these words."


def _unknown_project(tx: Tx, project: str | None) -> str | None:
    if project is None or project == GLOBAL or candidates.has_project(tx, project):
        return None
    known = [name for name in candidates.projects(tx) if name != GLOBAL]
    nearest = difflib.get_close_matches(project, known, n=3, cutoff=0)
    return f"The project {project!r} has no memories; the nearest are {', '.join(nearest)}." if nearest else None
