"""Memories as callers see them: a hit in a list, or a whole memory fetched by id."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field

from agent_memory.records import DEFAULT_IMPORTANCE, RULE_TAG, EdgeKind, Kind, Memory, State, Trust
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, local_day, next_hint
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import Ids, Project, Request, TokenBudget

# get_memories has them all.
_MAX_FILES_SHOWN = 8
_ALWAYS_SHOWN = ("id", "text", "source", "project", "trust", "occurred_at", "kind")
_SHOWN_IF_SET = ("summary", "entities", "topics", "tags", "pinned", "author", "outdated_by", "replaced_by")


class Hit(ReplyPart):
    """A memory in a list. Default values are left out, since a model pays for every field."""

    id: int
    text: str
    source: str
    project: str
    created_at: datetime
    trust: Trust
    occurred_at: datetime
    kind: Kind
    files: tuple[str, ...] | None = None
    summary: str | None = None
    entities: tuple[str, ...] | None = None
    topics: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None
    importance: float | None = None
    pinned: bool | None = None
    author: str | None = None
    state: State | None = None
    outdated_by: int | None = None
    # A later note on the same subject. Unlike `outdated_by`, it claims no contradiction.
    newer: int | None = None
    # Why the checkout no longer agrees with it.
    stale: str | None = None
    # Why this work no longer stands, with the reason that was given where there is one.
    undone: str | None = None
    # Why `stale` or `undone` may be missing.
    unchecked: str | None = None
    # The branch that it is on, if that is not the reader's.
    branch: str | None = None
    # What it has to do with the lines that the search named, such as "wrote cart.py:12-14".
    blame: str | None = None
    replaced_by: int | None = None
    # `text` is a part of the memory; get_memories has all of it.
    partial: bool | None = None
    # An insight, which a model derived from `sources`.
    derived: bool | None = None
    sources: tuple[int, ...] | None = None
    document: str | None = None
    lines: str | None = None
    heading: str | None = None
    edge: EdgeKind | None = None
    # With `explain`: the score and each signal's share of it.
    score: float | None = None
    signals: dict[str, float] | None = None

    @classmethod
    def of(cls, memory: Memory, **more: Any) -> Self:
        fields = {name: getattr(memory, name) for name in _ALWAYS_SHOWN}
        fields |= {name: getattr(memory, name) or None for name in _SHOWN_IF_SET}
        fields |= {
            "created_at": memory.created_at.replace(microsecond=0),
            "files": memory.files[:_MAX_FILES_SHOWN] or None,
            "importance": memory.importance if memory.importance != DEFAULT_IMPORTANCE else None,
            "state": memory.state if memory.state != "current" else None,
            "derived": memory.role == "insight" or None,
        }
        return cls(**fields | more)

    @property
    def is_rule(self) -> bool:
        return bool(self.derived) and RULE_TAG in (self.tags or ())

    def line(self, *more_labels: str | None) -> str:
        return f"[Memory {self.id}] {quoted(f'({self.labels(*more_labels)}) {self.text}')}"

    def labels(self, *more: str | None) -> str:
        labels = [
            local_day(self.occurred_at),
            self.source if self.kind == "commit" else self.kind if self.kind == "episode" else None,
            self.branch and f"branch {self.branch}",
            self.undone and f"undone: {self.undone}",
            self.unchecked and f"may be stale or undone: {self.unchecked}",
            *more,
            self.blame,
            f"{self.document}, lines {self.lines}" if self.lines else self.document,
            f"derived from {join_ids(self.sources)}" if self.sources and self.kind != "episode" else None,
            f"outdated by Memory {self.outdated_by}" if self.outdated_by else None,
            f"see the later Memory {self.newer}" if self.newer not in (None, self.outdated_by) else None,
            self.stale and f"stale: {self.stale}",
            self.state,
            self.edge,
        ]
        return "; ".join(filter(None, labels))


class PastVersion(ReplyPart):
    """One entry of a memory's history: an earlier text, or a memory that it replaced or was replaced by."""

    id: int
    version: int
    text: str
    kind: Kind
    tags: tuple[str, ...]
    files: tuple[str, ...] | None = None
    recall_when: tuple[str, ...] | None = None
    importance: float
    pinned: bool
    author: str | None = None
    valid_from: datetime
    valid_until: datetime | None = None


class WholeMemory(Hit):
    exact = True

    recall_when: tuple[str, ...] | None = None
    session: str | None = None
    version: int
    updated_at: datetime
    consolidated: bool
    confirmations: int | None = None
    feedback: int | None = None
    versions: tuple[PastVersion, ...] | None = None

    def line(self, *more_labels: str | None) -> str:
        cues = self.recall_when and f"  Recall when: {'; '.join(self.recall_when)}"
        session = self.kind == "episode" and self.session and f"  Session: {self.session}"
        return join_lines(f"[Memory {self.id}] ({self.labels(*more_labels)}) {self.text}", cues, session)


class GetRequest(Request):
    ids: Ids = Field(min_length=1)
    project: Project | None = None
    history: bool = False
    max_tokens: TokenBudget | None = None
    offset: int = Field(0, ge=0, description="From `next`.")


class GetReply(Reply):
    exact = True

    memories: tuple[WholeMemory, ...]
    missing: tuple[int, ...] | None = None
    truncated: bool | None = None
    # The arguments with which to read on.
    next: dict[str, Any] | None = None
    notice: str

    def readable(self) -> str:
        lines = []
        for memory in self.memories:
            lines.append(memory.line())
            lines += [
                f"  from {local_day(past.valid_from)}, Memory {past.id} v{past.version}: {past.text}"
                for past in memory.versions or ()
            ]
        missing = self.missing and f"No such memory: {join_ids(self.missing)}."
        return join_lines(fenced("\n".join(lines), exact=True), missing, next_hint(self.next))
