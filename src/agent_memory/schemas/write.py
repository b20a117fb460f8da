"""Storing a memory, and updating one."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agent_memory.schemas.base import Reply, join_ids, join_sentences
from agent_memory.schemas.fields import (
    Cues,
    Files,
    Id,
    Ids,
    Importance,
    KindName,
    LabelOptions,
    Lowered,
    Name,
    Project,
    ProjectOptions,
    Request,
    Source,
    Tags,
    Text,
    Time,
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
    supersedes: Ids = Field((), description="Memories that this replaces.")
    wait: bool = Field(True, description="false: return before the model adds a summary.")


class IngestOptions(ProjectOptions, LabelOptions, total=False):
    source: str
    session: str | None
    supersedes: Sequence[int]
    wait: bool


class IngestReply(Reply):
    id: int
    status: Literal["stored", "duplicate"]
    enriched: bool
    project: str | None = None
    note: str | None = None
    similar: tuple[int, ...] | None = None
    superseded: tuple[int, ...] | None = None
    redacted: tuple[str, ...] | None = None

    def readable(self) -> str:
        where = f" in {self.project}" if self.project else ""
        return join_sentences(
            f"{'Stored as' if self.status == 'stored' else 'Already known as'} Memory {self.id}{where}.",
            self.note,
            self.superseded and f"Superseded: {join_ids(self.superseded)}.",
            self.similar and f"Similar: {join_ids(self.similar)}.",
            self.redacted and f"Redacted: {', '.join(self.redacted)}.",
        )


class UpdateRequest(Request):
    id: Id
    text: Text | None = Field(None, description="The whole new text.")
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
        if self.occurred_at is not None and self.text is None:
            raise ValueError("`occurred_at` dates a new text. Pass `text` too.")
        if self.model_fields_set <= {"id"}:
            raise ValueError("There is nothing to change. Pass a text, a label such as tags, or feedback.")
        return self


class UpdateOptions(LabelOptions, total=False):
    text: str | None
    feedback: Literal["helpful", "misleading"] | None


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
