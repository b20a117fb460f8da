"""The twelve tools. Each is an operation, with the description and the schema that a model chooses it by."""

from dataclasses import dataclass
from typing import Any

from agent_memory import operations
from agent_memory.operations import Operation

# Bounds are enforced, and named in the error; in the schema they would cost tokens on every turn.
_OMITTED_KEYS = frozenset({"title", "minimum", "maximum", "ge", "le", "maxItems", "minItems", "maxLength", "format"})
# Claude Code swaps a longer reply than this, by default 50,000 characters, for a short preview.
_LARGE_RESULTS = {"anthropic/maxResultSizeChars": 500_000}
# Claude Code hides other tools until its model searches for them.
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}


@dataclass(frozen=True)
class Tool:
    operation: Operation[Any, Any]
    description: str
    idempotent: bool = False
    meta: dict[str, Any] | None = None

    @property
    def name(self) -> str:
        return self.operation.name

    def input_schema(self) -> dict[str, Any]:
        full = self.operation.request.model_json_schema()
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


_ALL = (
    Tool(
        operations.INGEST,
        "Save a decision, finding or task summary for later tasks. Call it when a task ends, or as soon "
        "as you learn something that the code does not say, always with `recall_when`. "
        "`importance` is 0 to 1; times are ISO 8601.",
        meta=_ALWAYS_LOADED,
        idempotent=True,
    ),
    Tool(
        operations.SEARCH,
        "Find memories and document passages by meaning and by exact identifier, with no LLM. Call it "
        "for the stored words themselves, up to 50 hits; `weak` means that even the best may be off topic.",
        meta=_ALWAYS_LOADED,
    ),
    Tool(
        operations.GET_PAGE,
        "Fetch whole memories by id, exactly as stored. Call it when a hit is partial or a citation "
        "needs checking; `history` adds earlier versions.",
        meta=_LARGE_RESULTS,
    ),
    Tool(
        operations.STATS,
        "Count memories, insights and pending jobs, and name the model in use. Call it at the end of a "
        "task to see whether two or more are unconsolidated.",
    ),
    Tool(
        operations.QUERY,
        "Answer a question from stored memories, citing [Memory N]. Call it before a task, to learn "
        "what was decided or found earlier; `weak` means that the evidence may be off topic.",
    ),
    Tool(
        operations.CONSOLIDATE,
        "Derive an insight from related memories, or rules from captured turns. Call it at the end of a "
        "task when two or more are unconsolidated. If it returns `turns`, do as its `note` says.",
    ),
    Tool(
        operations.UPDATE,
        "Correct a memory: one fact with `old` and `new`, its whole text, or its labels; "
        "earlier versions are kept. Give `feedback` when a hit "
        "helped or misled you.",
    ),
    Tool(
        operations.FORGET,
        "Archive a memory, document or session that is wrong or unwanted. `undo` restores it, also "
        "after a merge or retention.",
        idempotent=True,
    ),
    Tool(
        operations.RELATED,
        "List what is linked to a memory or an entity, up to 3 steps away. Call it to learn why (causal) "
        "or what happened around then (temporal).",
    ),
    Tool(
        operations.MAINTAIN,
        "Merge notes that say the same, archive old unused ones (retention), ask the user to vouch for "
        "`ids` (promote), write `ids` into the repo for the team (share), or list stale and outdated notes "
        "(review) and settle them (fix, supersede). Only previews unless `apply`.",
    ),
    Tool(
        operations.LOAD,
        "Store a large `text` or file under a name, replacing any of that name. Call it to keep a log "
        "or manual out of your context; then search it, or use read_document.",
        idempotent=True,
    ),
    Tool(
        operations.READ,
        "Read a document's `lines`, a `chunk`, or the lines that match a `pattern`; `next` says how to go "
        "on. A name alone gives its outline, and no name lists the documents.",
        meta=_LARGE_RESULTS,
    ),
)
TOOLS = {tool.name: tool for tool in _ALL}
