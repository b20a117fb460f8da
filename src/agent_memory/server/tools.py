"""The twelve tools. Each is a use case, with the description and the schema that a model chooses it by."""

from dataclasses import dataclass
from typing import Any, Generic, Literal

from agent_memory.deferred import Deferred
from agent_memory.memory.context import Context
from agent_memory.schemas.admin import StatsRequest
from agent_memory.schemas.base import Reply
from agent_memory.schemas.consolidate import ConsolidateRequest
from agent_memory.schemas.curate import ForgetRequest, MaintainRequest
from agent_memory.schemas.documents import LoadRequest, ReadRequest
from agent_memory.schemas.fields import RequestT
from agent_memory.schemas.memories import GetRequest
from agent_memory.schemas.recall import QueryRequest, RelatedRequest
from agent_memory.schemas.search import SearchRequest
from agent_memory.schemas.write import IngestRequest, UpdateRequest

# Bounds are enforced, and named in the error; in the schema they would cost tokens on every turn.
_OMITTED_KEYS = frozenset({"title", "minimum", "maximum", "ge", "le", "maxItems", "minItems", "maxLength", "format"})
# Claude Code swaps a longer reply than this, by default 50,000 characters, for a short preview.
_LARGE_RESULTS = {"anthropic/maxResultSizeChars": 500_000}
# Claude Code hides other tools until its model searches for them.
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}


@dataclass(frozen=True, kw_only=True)
class Tool(Generic[RequestT]):
    name: str
    description: str
    request: type[RequestT]
    run: Deferred
    effect: Literal["reads", "adds", "changes"]
    idempotent: bool = False
    # May wait for a model or work for seconds, so it runs in a separate thread pool from fast calls.
    slow: bool = False
    meta: dict[str, Any] | None = None
    # Some calls need the user's yes, which only the SDK can ask for.
    may_ask: bool = False

    def call(self, ctx: Context, request: RequestT) -> Reply:
        reply: Reply = self.run(ctx, ctx.under_present_name(request))
        return reply

    def input_schema(self) -> dict[str, Any]:
        full = self.request.model_json_schema()
        properties = {name: _compact(field) for name, field in full["properties"].items()}
        required = {"required": full["required"]} if "required" in full else {}
        return {"type": "object", "properties": properties} | required


def _compact(field: dict[str, Any]) -> dict[str, Any]:
    """Optional means that an argument may be left out, so its null branch and empty default say nothing."""
    branches = [_compact(branch) for branch in field.get("anyOf", ()) if branch != {"type": "null"}]
    kept = {key: value for key, value in field.items() if key not in _OMITTED_KEYS and key != "anyOf"}
    if kept.get("default") in (None, "", [], False):
        kept.pop("default", None)
    if "items" in kept:
        kept["items"] = _compact(kept["items"])
    if len(branches) > 1:
        return {"anyOf": branches} | kept
    return (branches[0] if branches else {}) | kept


_ALL: tuple[Tool[Any], ...] = (
    Tool(
        name="ingest_memory",
        description="Save a decision, finding or task summary for later tasks. Call it when a task ends, or as soon "
        "as you learn something that the code does not say, always with `recall_when`. "
        "`importance` is 0 to 1; times are ISO 8601.",
        request=IngestRequest,
        run=Deferred("write.ingest:ingest"),
        meta=_ALWAYS_LOADED,
        effect="adds",
        idempotent=True,
        slow=True,
    ),
    Tool(
        name="search_memories",
        description="Find memories and document passages by meaning and by exact identifier, with no LLM. Call it "
        "for the stored words themselves, up to 50 hits; `weak` means that even the best may be off topic.",
        request=SearchRequest,
        run=Deferred("recall.search:search"),
        meta=_ALWAYS_LOADED,
        effect="reads",
    ),
    Tool(
        name="get_memories",
        description="Fetch whole memories by id, exactly as stored. Call it when a hit is partial or a citation "
        "needs checking; `history` adds earlier versions.",
        request=GetRequest,
        run=Deferred("recall.get:get_for_tool"),
        meta=_LARGE_RESULTS,
        effect="reads",
    ),
    Tool(
        name="memory_stats",
        description="Count memories, insights and pending jobs, and name the model in use. Call it at the end of a "
        "task to see whether two or more are unconsolidated.",
        request=StatsRequest,
        run=Deferred("admin.status:memory_stats"),
        effect="reads",
    ),
    Tool(
        name="query_memory",
        description="Answer a question from stored memories, citing [Memory N]. Call it before a task, to learn "
        "what was decided or found earlier; `weak` means that the evidence may be off topic.",
        request=QueryRequest,
        run=Deferred("recall.query:answer"),
        effect="reads",
        slow=True,
    ),
    Tool(
        name="consolidate_memories",
        description="Derive one insight from a batch of related memories, which all stay as they are. Call it at "
        "the end of a task when two or more are unconsolidated.",
        request=ConsolidateRequest,
        run=Deferred("curate.consolidate:consolidate"),
        effect="adds",
        slow=True,
    ),
    Tool(
        name="update_memory",
        description="Correct a memory: one fact with `old` and `new`, its whole text, or its labels; "
        "earlier versions are kept. Give `feedback` when a hit "
        "helped or misled you.",
        request=UpdateRequest,
        run=Deferred("write.update:update"),
        effect="changes",
        slow=True,
    ),
    Tool(
        name="forget_memory",
        description="Archive a memory, document or session that is wrong or unwanted. `undo` restores it, also "
        "after a merge or retention.",
        request=ForgetRequest,
        run=Deferred("curate.forget:forget"),
        effect="changes",
        idempotent=True,
        slow=True,
    ),
    Tool(
        name="related_memories",
        description="List what is linked to a memory or an entity, up to 3 steps away. Call it to learn why (causal) "
        "or what happened around then (temporal).",
        request=RelatedRequest,
        run=Deferred("recall.related:related"),
        effect="reads",
    ),
    Tool(
        name="maintain_memory",
        description="Merge notes that say the same, archive old unused ones (retention), ask the user to vouch for "
        "`ids` (promote), write `ids` into the repo for the team (share), or list stale notes and unsettled rivals "
        "(review). Only previews unless `apply`.",
        request=MaintainRequest,
        run=Deferred("curate.maintain:maintain"),
        effect="changes",
        slow=True,
        may_ask=True,
    ),
    Tool(
        name="load_document",
        description="Store a large `text` or file under a name, replacing any of that name. Call it to keep a log "
        "or manual out of your context; then search it, or use read_document.",
        request=LoadRequest,
        run=Deferred("documents.load:load_document"),
        effect="changes",
        idempotent=True,
        slow=True,
    ),
    Tool(
        name="read_document",
        description="Read a document's `lines`, a `chunk`, or the lines that match a `pattern`; `next` says how to go "
        "on. A name alone gives its outline, and no name lists the documents.",
        request=ReadRequest,
        run=Deferred("documents.read:read_document"),
        meta=_LARGE_RESULTS,
        effect="reads",
        slow=True,
    ),
)
TOOLS = {tool.name: tool for tool in _ALL}
