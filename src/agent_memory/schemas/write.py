"""Storing a memory, and updating one."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agent_memory import limits
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, join_sentences
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import (
    Cues,
    Files,
    Id,
    Ids,
    Importance,
    KindName,
    Lowered,
    Name,
    Project,
    Request,
    Source,
    Tags,
    Text,
    Time,
    text_within,
)

HOW_TO_SETTLE = (
    "If this changes a rival's fact, call update_memory with the rival's id, its sentence as `old`, and the correction "
    "or nothing as `new` (or run `agent-memory update`). If both hold, do nothing."
)


class IngestRequest(Request):
    text: Text = Field(description="What to remember, in words that make sense on their own.")
    recall_when: Cues = Field(
        (),
        description="Always give 3 to 5 short phrases: the task, symptom or question that will need this, as a user "
        'who does not know it yet would type it. For "build indexes concurrently": "a query is slow", "add an index".',
    )
    files: Files = Field((), description="What it is about, from the repo's root. Shown when one is opened.")
    source: Source = Field("", description="<repo>@<branch>; the repo is the default project.")
    project: Project | None = None
    kind: KindName | None = None
    tags: Tags = ()
    importance: Importance | None = None
    pinned: bool | None = None
    occurred_at: Time | None = Field(None, description="When it became true, if not now.")
    session: Name | None = Field(None, description="Groups the turns of one conversation.")
    supersedes: Ids = Field((), description="Memories that this replaces whole.")
    wait: bool = Field(True, description="false: return before the model adds a summary.")


class RivalStatement(ReplyPart):
    """A sentence of an earlier note that the new one may outdate."""

    id: int
    sentence: str


class IngestReply(Reply):
    id: int
    status: Literal["stored", "duplicate"]
    enriched: bool
    project: str | None = None
    note: str | None = None
    similar: tuple[int, ...] | None = None
    rivals: tuple[RivalStatement, ...] | None = None
    hint: str | None = None
    superseded: tuple[int, ...] | None = None
    redacted: tuple[str, ...] | None = None

    def readable(self) -> str:
        where = f" in {self.project}" if self.project else ", which is global"
        outcome = join_sentences(
            f"{'Stored as' if self.status == 'stored' else 'Already known as'} Memory {self.id}{where}.",
            self.note,
            self.superseded and f"Superseded: {join_ids(self.superseded)}.",
            self.similar and f"Similar: {join_ids(self.similar)}.",
            self.redacted and f"Redacted: {', '.join(self.redacted)}.",
        )
        rivals = "\n".join(f"[Memory {rival.id}] {quoted(rival.sentence)}" for rival in self.rivals or ())
        return join_lines(outcome, rivals and f"It may outdate:\n{fenced(rivals)}", self.hint)


class UpdateRequest(Request):
    id: Id
    project: Project | None = Field(None, description="That it is in.")
    text: Text | None = Field(None, description="The whole new text.")
    old: Text | None = Field(None, description="To change one fact: an exact piece of the text, which `new` replaces.")
    new: Annotated[str, text_within(limits.TEXT_CHARS)] | None = Field(None, description="Empty cuts `old`.")
    recall_when: Cues | None = Field(None, description="Replaces all cues.")
    files: Files | None = None
    kind: KindName | None = None
    tags: Tags | None = Field(None, description="Replaces all tags.")
    importance: Importance | None = None
    pinned: bool | None = None
    occurred_at: Time | None = Field(None, description="When the new text became true, if not now.")
    feedback: Annotated[Literal["helpful", "misleading"], Lowered] | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if (self.text or self.new is None) if self.old else self.new:
            raise ValueError("Pass either `text`, or both `old` and `new`. An empty `new` cuts `old`.")
        if self.occurred_at is not None and not (self.text or self.old):
            raise ValueError("`occurred_at` dates a new text. Pass `text` too.")
        if self.model_fields_set <= {"id", "project", "new"}:
            raise ValueError("There is nothing to change. Pass a text, a label such as tags, or feedback.")
        return self


class UpdateReply(Reply):
    id: int
    version: int
    feedback: int | None = None
    similar: tuple[int, ...] | None = None
    redacted: tuple[str, ...] | None = None
    note: str | None = None

    def readable(self) -> str:
        return join_sentences(
            f"Memory {self.id} is at version {self.version}.",
            None if self.feedback is None else f"Its feedback is {self.feedback:+}.",
            self.note,
            f"Similar: {join_ids(self.similar)}." if self.similar else None,
            f"Redacted: {', '.join(self.redacted)}." if self.redacted else None,
        )
