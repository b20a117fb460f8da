"""Answering a question from what a search finds: by the QueryAgent, or else by quoting."""

from collections.abc import Sequence
from dataclasses import replace

from agent_memory.agents import Evidence, ModelError
from agent_memory.agents.llm import errors
from agent_memory.memory.context import Context
from agent_memory.memory.recall.library import StoreLibrary
from agent_memory.schemas.base import join_ids, join_sentences
from agent_memory.schemas.fence import DATA_NOTICE, quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import QueryReply, QueryRequest
from agent_memory.text.budget import clip, count_tokens
from agent_memory.text.secrets import redact

_MAX_QUOTED = 3
# The minimum that is kept of the best hit, even if a document's long name has used up the budget.
_MIN_TOKENS = 8
_WEAK = "Even the best evidence may be off topic."


def answer(ctx: Context, request: QueryRequest) -> QueryReply:
    question = redact(request.question)
    library = StoreLibrary(ctx, request)
    found = library.find(question.text)
    if evidence := fit_budget(request.max_tokens, library.as_evidence(found.results)):
        reply = _from_evidence(ctx, question.text, evidence, library, _quotable(found.results))
    else:
        reply = QueryReply(answer="No relevant memory was found.", citations=(), mode="none", note=found.reason)
    # The search's doubt does not apply to what the model went on to find.
    doubted = bool(found.weak and {item.id for item in evidence}.intersection(reply.citations))
    notes = [
        reply.note,
        _WEAK if doubted else None,
        *_warnings(library.hits, reply.citations),
        found.degraded and f"The search was degraded: {found.degraded}",
    ]
    return reply.model_copy(
        update={
            "weak": doubted or reply.weak or None,
            "note": join_sentences(*notes) or None,
            "redacted": question.kinds or None,
            "notice": DATA_NOTICE if evidence else None,
        }
    )


def _quotable(hits: Sequence[Hit]) -> int:
    """A later note that went ahead of an earlier one takes no place from it, as it may change just one of its facts."""
    ahead = {hit.newer or hit.outdated_by for hit in hits[: 2 * _MAX_QUOTED]}
    return _MAX_QUOTED + sum(hit.id in ahead for hit in hits[:_MAX_QUOTED])


def _from_evidence(
    ctx: Context, question: str, evidence: Sequence[Evidence], library: StoreLibrary, quotable: int
) -> QueryReply:
    try:
        library.private = ctx.models.reads_sessions()
        if not (allowed := library.screen(evidence)):
            raise errors.withheld()
        said = ctx.models.answer(question, allowed, library)
    except ModelError as error:
        quotes = evidence[:quotable]
        reply = QueryReply(
            answer="\n".join(map(_quote, quotes)),
            citations=tuple(dict.fromkeys(item.id for item in quotes)),
            mode="extractive",
            weak=error.cause == "no_answer" and not library.withheld,
            note=f"These are the best passages, quoted. {error}",
        )
    else:
        reply = QueryReply(answer=said.text, citations=said.citations, mode="model")
        reply = _with_later_notes(reply, allowed, library.hits)
    return _with_withheld(reply, library.withheld)


def _with_later_notes(reply: QueryReply, evidence: Sequence[Evidence], hits: Sequence[Hit]) -> QueryReply:
    """A model may answer from a note and overlook the later one that changes it. The caller can tell."""
    later = {id_ for hit in hits if hit.id in reply.citations for id_ in (hit.outdated_by, hit.newer)}
    if not (overlooked := [item for item in evidence if item.id in later and item.id not in reply.citations]):
        return reply
    return _with_quotes(reply, overlooked, "A later note on the same subject is quoted after the answer.")


def _with_withheld(reply: QueryReply, withheld: Sequence[Evidence]) -> QueryReply:
    """The caller may read what the model may not."""
    if not withheld:
        return reply
    why = str(errors.withheld())
    told = f"The model was not shown Memory {join_ids([item.id for item in withheld])}, quoted here. {why}"
    quotes = [item for item in withheld if item.id not in reply.citations]
    return _with_quotes(reply, quotes, None if why in (reply.note or "") else told)


def _with_quotes(reply: QueryReply, quotes: Sequence[Evidence], note: str | None) -> QueryReply:
    return reply.model_copy(
        update={
            "answer": "\n".join([reply.answer, *map(_quote, quotes)]),
            "citations": tuple(dict.fromkeys((*reply.citations, *(item.id for item in quotes)))),
            "note": join_sentences(reply.note, note),
        }
    )


def fit_budget(tokens: int, found: Sequence[Evidence]) -> list[Evidence]:
    """The best that fit whole, and at least the start of the first."""
    if not found:
        return []
    best, *others = found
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


def _quote(item: Evidence) -> str:
    return f"[Memory {item.id}] {quoted(f'({item.label}) {item.text}')}"


def _warnings(hits: Sequence[Hit], cited: Sequence[int]) -> list[str]:
    pairs = dict.fromkeys((hit.id, hit.outdated_by) for hit in hits if hit.outdated_by)
    outdated = [f"Memory {old} is outdated by Memory {new}." for old, new in pairs if old in cited or new in cited]
    stale = {hit.id: quoted(hit.stale) for hit in hits if hit.stale and hit.id in cited}
    return outdated + [f"Memory {id_} is stale: {reason}." for id_, reason in stale.items()]
