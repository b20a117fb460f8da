"""Answering a question from what a search finds: by the QueryAgent, or else by quoting."""

from collections.abc import Sequence
from dataclasses import replace

from agent_memory.agents import Evidence, ModelError
from agent_memory.agents.evidence import may_read
from agent_memory.agents.llm import errors
from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.documents.read import read_document
from agent_memory.memory.recall import stale
from agent_memory.memory.recall.hits import with_newer
from agent_memory.memory.recall.related import related
from agent_memory.memory.recall.search import search
from agent_memory.schemas.base import join_ids, join_sentences, local_day
from agent_memory.schemas.documents import ReadRequest
from agent_memory.schemas.fence import DATA_NOTICE, quoted
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import QueryReply, QueryRequest, RelatedRequest
from agent_memory.schemas.search import SearchReply, SearchRequest
from agent_memory.store.queries import documents, memories, origins
from agent_memory.text.budget import clip, count_tokens
from agent_memory.text.paths import normalize_path
from agent_memory.text.secrets import redact

_MAX_HITS = 10
_LOOKUP_HITS = 5
_MAX_QUOTED = 3
# The minimum that is kept of the best hit, even if a document's long name has used up the budget.
_MIN_TOKENS = 8
_WEAK = "Even the best evidence may be off topic."


class StoreLibrary:
    """The store as the QueryAgent sees it: limited to one question's project, rights and time."""

    def __init__(self, ctx: Context, request: QueryRequest) -> None:
        self._ctx, self._request = ctx, request
        # Those whose turns the model may read. What it may not goes to `withheld`.
        self.clients: frozenset[str] | None = frozenset()
        self.withheld: list[Evidence] = []
        # Everything found so far, by the first search and by lookups.
        self.hits: list[Hit] = []

    def find(self, query: str, limit: int = _MAX_HITS, *, is_lookup: bool = False) -> SearchReply:
        asked = self._request
        # Not validated again: a placeholder can be longer than the secret that it stands for.
        wanted = {"query": query, "project": asked.project, "files": asked.files, "as_of": asked.as_of}
        if is_lookup:
            # What is behind the lines is in the evidence already.
            wanted["files"] = tuple(map(normalize_path, asked.files))
        return search(self._ctx, SearchRequest(limit=limit).model_copy(update=wanted))

    def as_evidence(self, hits: Sequence[Hit]) -> list[Evidence]:
        self.hits += hits
        with self._ctx.read() as tx:
            found = origins.of(tx, [hit.id for hit in hits])
        return [Evidence(hit.id, hit.text, _label(hit), found[hit.id]) for hit in hits]

    def screen(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        """The evidence that the model may be shown."""
        allowed = [item for item in evidence if may_read(self.clients, item.origins)]
        self.withheld += [item for item in evidence if item not in allowed and item not in self.withheld]
        return allowed

    def search(self, query: str) -> list[Evidence]:
        if not (query := SearchRequest.of(query=query).query).strip():
            raise InvalidInputError("`query` is empty.")
        return self.screen(self.as_evidence(self.find(query, _LOOKUP_HITS, is_lookup=True).results))

    def related(self, memory_id: int) -> list[Evidence]:
        self._require_present()
        request = RelatedRequest.of(id=memory_id, project=self._request.project, limit=_LOOKUP_HITS)
        # Only from a memory found for this question, since any other id could be in another project.
        if not (own := [hit for hit in self.hits if hit.id == request.id]):
            raise NotFoundError(f"Memory {request.id} is not among the memories given.")
        found: list[Hit] = [*related(self._ctx, request).results]
        with self._ctx.read() as tx:
            later = memories.by_ids(tx, {id_ for hit in own for id_ in (hit.outdated_by, hit.newer) if id_})
            first = [Hit.of(memory) for memory in later.values() if memory.state == "current"]
            found = stale.checked(self._ctx, tx, with_newer(tx, first + [hit for hit in found if hit.id not in later]))
        return self.screen(self.as_evidence(found))

    def read(self, name: str, lines: str) -> list[Evidence]:
        self._require_present()
        reply = read_document(self._ctx, ReadRequest.of(name=name, lines=lines, project=self._request.project))
        with self._ctx.read() as tx:
            document = documents.named(tx, reply.name or "", reply.project or "")
        if document is None or not reply.text:
            return []
        return self.as_evidence([Hit.of(document.memory, text=reply.text, document=document.name, lines=reply.lines)])

    def _require_present(self) -> None:
        if self._request.as_of:
            raise InvalidInputError("The question is about an earlier time, which only search_memories can see.")


def answer(ctx: Context, request: QueryRequest) -> QueryReply:
    question = redact(request.question)
    library = StoreLibrary(ctx, request)
    found = library.find(question.text)
    if evidence := fit_evidence(request.max_tokens, library.as_evidence(found.results)):
        reply = _from_evidence(ctx, question.text, evidence, library, _quote_count(found.results))
    else:
        reply = QueryReply(answer="No relevant memory was found.", citations=(), mode="none", note=found.reason)
    # A weak first search says nothing about what the model's own lookups found.
    is_weak = bool(found.weak and {item.id for item in evidence}.intersection(reply.citations))
    notes = [
        reply.note,
        _WEAK if is_weak else None,
        *_warnings(library.hits, reply.citations),
        found.degraded and f"The search was degraded: {found.degraded}",
    ]
    return reply.model_copy(
        update={
            "weak": is_weak or reply.weak or None,
            "note": join_sentences(*notes) or None,
            "redacted": question.kinds or None,
            "notice": DATA_NOTICE if evidence else None,
        }
    )


def _quote_count(hits: Sequence[Hit]) -> int:
    """How many hits to quote. A note that updates another hit is extra, since it may change only one of its facts."""
    ahead = {hit.newer or hit.outdated_by for hit in hits[: 2 * _MAX_QUOTED]}
    return _MAX_QUOTED + sum(hit.id in ahead for hit in hits[:_MAX_QUOTED])


def _from_evidence(
    ctx: Context, question: str, evidence: Sequence[Evidence], library: StoreLibrary, quote_count: int
) -> QueryReply:
    try:
        if (choice := ctx.models.choice()).is_client:
            raise errors.background_only(choice.provider)
        library.clients = ctx.models.readable_clients()
        if not (allowed := library.screen(evidence)):
            raise errors.withheld()
        said = ctx.models.answer(question, allowed, library)
    except ModelError as error:
        # What was tried and dropped ranks behind, and is still worth knowing.
        undone = {hit.id for hit in library.hits if hit.undone}
        quotes = [*evidence[:quote_count], *[item for item in evidence if item.id in undone][:1]]
        quotes = list({id(item): item for item in quotes}.values())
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
    """A model may answer from a note and overlook a later one that changes it, so quote that for the caller."""
    later = {id_ for hit in hits if hit.id in reply.citations for id_ in (hit.outdated_by, hit.newer)}
    if not (overlooked := [item for item in evidence if item.id in later and item.id not in reply.citations]):
        return reply
    return _with_quotes(reply, overlooked, "A later note on the same subject is quoted after the answer.")


def _with_withheld(reply: QueryReply, withheld: Sequence[Evidence]) -> QueryReply:
    """Quote the evidence that the model was not allowed to see, since the caller is."""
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


def fit_evidence(tokens: int, found: Sequence[Evidence]) -> list[Evidence]:
    """The first items that fit whole. If the best alone does not, its text is truncated."""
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


def _label(hit: Hit) -> str:
    labels = [
        local_day(hit.occurred_at),
        hit.branch and f"branch {hit.branch}",
        hit.undone and f"undone: {hit.undone}",
        hit.unchecked and f"may be stale or undone: {hit.unchecked}",
        hit.blame,
        f"{hit.document}, lines {hit.lines}" if hit.lines else hit.document,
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
    undone = {hit.id: quoted(hit.undone) for hit in hits if hit.undone and hit.id in cited}
    unchecked = {hit.id: hit.unchecked for hit in hits if hit.unchecked and hit.id in cited}
    marks = (("is stale", stale), ("is undone", undone), ("may be stale or undone", unchecked))
    return outdated + [f"Memory {id_} {mark}: {reason}." for mark, own in marks for id_, reason in own.items()]
