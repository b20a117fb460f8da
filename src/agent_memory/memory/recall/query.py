"""Answering a question from what a search finds: by the QueryAgent, or else by quoting."""

from collections.abc import Sequence
from dataclasses import replace

from agent_memory.agents import Evidence, ModelError
from agent_memory.memory.context import Context
from agent_memory.memory.recall.search import search
from agent_memory.schemas.base import join_ids, join_sentences
from agent_memory.schemas.fence import DATA_NOTICE, quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import QueryReply, QueryRequest
from agent_memory.schemas.search import SearchReply, SearchRequest
from agent_memory.text.budget import clip, count_tokens
from agent_memory.text.secrets import redact

_MAX_HITS = 10
_MAX_QUOTED = 3
# The minimum that is kept of the best hit, even if a document's long name has used up the budget.
_MIN_TOKENS = 8
_WEAK = "Even the best evidence may be off topic."


def answer(ctx: Context, request: QueryRequest) -> QueryReply:
    question = redact(request.question)
    found = _search(ctx, request, question.text)
    if evidence := _fit_budget(request.max_tokens, found.results):
        reply = _from_evidence(ctx, question.text, evidence, _quotable(found.results))
    else:
        reply = QueryReply(answer="No relevant memory was found.", citations=(), mode="none", note=found.reason)
    weak = bool(evidence and (found.weak or reply.weak))
    notes = [
        reply.note,
        _WEAK if evidence and found.weak else None,
        *_warnings(found.results, reply.citations),
        found.degraded and f"The search was degraded: {found.degraded}",
    ]
    return reply.model_copy(
        update={
            "weak": weak or None,
            "note": join_sentences(*notes) or None,
            "redacted": question.kinds or None,
            "notice": DATA_NOTICE if evidence else None,
        }
    )


def find_evidence(ctx: Context, request: QueryRequest) -> list[Evidence]:
    """What the QueryAgent would be shown."""
    return _fit_budget(request.max_tokens, _search(ctx, request, request.question).results)


def _search(ctx: Context, request: QueryRequest, question: str) -> SearchReply:
    # Not validated again: a placeholder can be longer than the secret that it stands for.
    wanted = {"query": question, "project": request.project, "files": request.files, "as_of": request.as_of}
    return search(ctx, SearchRequest(limit=_MAX_HITS).model_copy(update=wanted))


def _quotable(hits: Sequence[Hit]) -> int:
    """A later note that went ahead of an earlier one takes no place from it, as it may change just one of its facts."""
    ahead = {hit.newer or hit.outdated_by for hit in hits[: 2 * _MAX_QUOTED]}
    return _MAX_QUOTED + sum(hit.id in ahead for hit in hits[:_MAX_QUOTED])


def _from_evidence(ctx: Context, question: str, evidence: Sequence[Evidence], quotable: int) -> QueryReply:
    try:
        reply = ctx.models.answer(question, evidence)
    except ModelError as error:
        best = evidence[:quotable]
        return QueryReply(
            answer="\n".join(map(_quote, best)),
            citations=tuple(dict.fromkeys(item.id for item in best)),
            mode="extractive",
            weak=error.cause == "no_answer",
            note=f"These are the best passages, quoted. {error}",
        )
    return QueryReply(answer=reply.text, citations=reply.citations, mode="model")


def _fit_budget(tokens: int, hits: Sequence[Hit]) -> list[Evidence]:
    """The best hits that fit whole, and at least the start of the first."""
    if not hits:
        return []
    best, *others = (Evidence(hit.id, hit.text, _label(hit)) for hit in hits)
    evidence, left = [best], tokens - count_tokens(_quote(best))
    if left < 0:
        room = tokens - count_tokens(_quote(replace(best, text=" …")))
        return [replace(best, text=f"{clip(best.text, max(room, _MIN_TOKENS))} …")]
    for item in others:
        left -= count_tokens(f"\n{_quote(item)}")
        if left < 0:
            break
        evidence.append(item)
    return evidence


def _label(hit: Hit) -> str:
    labels = [
        f"{hit.document}, lines {hit.lines}" if hit.document else f"{hit.occurred_at:%Y-%m-%d}",
        f"derived from {join_ids(hit.sources or ())}" if hit.derived else None,
        "outdated" if hit.outdated_by else f"see the later Memory {hit.newer}" if hit.newer else None,
        hit.stale and f"stale: {hit.stale}",
    ]
    return "; ".join(filter(None, labels))


def _quote(item: Evidence) -> str:
    return f"[Memory {item.id}] {quoted(f'({item.label}) {item.text}')}"


def _warnings(hits: Sequence[Hit], cited: Sequence[int]) -> list[str]:
    pairs = dict.fromkeys((hit.id, hit.outdated_by) for hit in hits if hit.outdated_by)
    outdated = [f"Memory {old} is outdated by Memory {new}." for old, new in pairs if old in cited or new in cited]
    stale = {hit.id: quoted(hit.stale) for hit in hits if hit.stale and hit.id in cited}
    return outdated + [f"Memory {id_} is stale: {reason}." for id_, reason in stale.items()]
