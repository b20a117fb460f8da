"""The store as the QueryAgent sees it: within one question's project, rights and time, and with dates and warnings."""

from collections.abc import Sequence

from agent_memory.agents import Evidence
from agent_memory.errors import InvalidInputError, NotFoundError
from agent_memory.memory.context import Context
from agent_memory.memory.documents.read import read_document
from agent_memory.memory.recall import stale
from agent_memory.memory.recall.hits import with_newer
from agent_memory.memory.recall.related import related
from agent_memory.memory.recall.search import search
from agent_memory.records import ACTIVITY_KINDS
from agent_memory.schemas.base import join_ids, local_day
from agent_memory.schemas.documents import ReadRequest
from agent_memory.schemas.memories import Hit
from agent_memory.schemas.recall import QueryRequest, RelatedRequest
from agent_memory.schemas.search import SearchReply, SearchRequest
from agent_memory.store.queries import documents, insights, memories

_MAX_HITS = 10
_LOOKUP_HITS = 5


class StoreLibrary:
    def __init__(self, ctx: Context, request: QueryRequest) -> None:
        self._ctx, self._request = ctx, request
        # Whether the model may read episodes and commits, and those that it was denied.
        self.private = False
        self.withheld: list[Evidence] = []
        # All that has been found so far.
        self.hits: list[Hit] = []

    def find(self, query: str, limit: int = _MAX_HITS) -> SearchReply:
        asked = self._request
        # Not validated again: a placeholder can be longer than the secret that it stands for.
        wanted = {"query": query, "project": asked.project, "files": asked.files, "as_of": asked.as_of}
        return search(self._ctx, SearchRequest(limit=limit).model_copy(update=wanted))

    def as_evidence(self, hits: Sequence[Hit]) -> list[Evidence]:
        self.hits += hits
        distilled: set[int] = set()
        if derived := [hit.id for hit in hits if hit.derived]:
            with self._ctx.read() as tx:
                distilled = insights.from_activity(tx, derived)
        return [
            Evidence(hit.id, hit.text, _label(hit), hit.kind in ACTIVITY_KINDS or hit.id in distilled) for hit in hits
        ]

    def screen(self, evidence: Sequence[Evidence]) -> list[Evidence]:
        """What the model may be shown."""
        allowed = [item for item in evidence if self.private or not item.private]
        self.withheld += [item for item in evidence if item not in allowed and item not in self.withheld]
        return allowed

    def search(self, query: str) -> list[Evidence]:
        if not (query := SearchRequest.of(query=query).query).strip():
            raise InvalidInputError("`query` is empty.")
        return self.screen(self.as_evidence(self.find(query, _LOOKUP_HITS).results))

    def related(self, memory_id: int) -> list[Evidence]:
        self._require_present()
        request = RelatedRequest.of(id=memory_id, project=self._request.project, limit=_LOOKUP_HITS)
        # Only from a memory of this question, since an id alone is not bound to a project.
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


def _label(hit: Hit) -> str:
    labels = [
        local_day(hit.occurred_at),
        f"{hit.document}, lines {hit.lines}" if hit.lines else hit.document,
        f"derived from {join_ids(hit.sources or ())}" if hit.derived else None,
        "outdated" if hit.outdated_by else f"see the later Memory {hit.newer}" if hit.newer else None,
        hit.stale and f"stale: {hit.stale}",
    ]
    return "; ".join(filter(None, labels))
