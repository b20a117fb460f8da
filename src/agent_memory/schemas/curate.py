"""Forgetting, maintaining and trusting memories."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agent_memory.records import State, Trust
from agent_memory.schemas.base import Reply, ReplyPart, join_ids, join_lines, join_sentences, pluralize
from agent_memory.schemas.fence import fenced, quoted
from agent_memory.schemas.fields import Id, Ids, Lowered, Name, Project, Request, Source, TrustName

Action = Literal["merge_duplicates", "retention", "promote", "review", "fix", "supersede", "share"]
ChangeKind = Literal["merge", "archive", "purge", "promote", "stale", "rival", "share"]


class ForgetRequest(Request):
    id: Id | None = None
    document: Source | None = Field(None, description="A document's name, in place of `id`.")
    session: Name | None = Field(None, description="All of a session, in place of `id`.")
    project: Project | None = None
    undo: bool = False

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if sum(target is not None for target in (self.id, self.document, self.session)) != 1:
            raise ValueError("Pass either `id` or `document`, or a `session`.")
        return self


class ForgetReply(Reply):
    id: int
    status: Literal["archived", "restored", "unchanged"]
    state: State
    document: str | None = None
    # For a session: how many memories it has. `id` is the last of them.
    count: int | None = None
    note: str | None = None

    def readable(self) -> str:
        what = f"{'Document' if self.document else 'Memory'} {self.id}"
        what = f"The session, with {pluralize(self.count, 'memory', 'memories')}," if self.count else what
        messages = {
            "archived": f"{what} is archived; undo restores it.",
            "restored": f"{what} is restored.",
            "unchanged": f"{what} is {self.state} already.",
        }
        return join_sentences(messages[self.status], self.note)


class PurgeReply(Reply):
    purged: tuple[int, ...]
    note: str | None = None

    def readable(self) -> str:
        return join_sentences(f"Erased for good: {join_ids(self.purged)}.", self.note)


class MaintainRequest(Request):
    action: Annotated[Action, Lowered]
    ids: Ids = Field((), description="Only these memories.")
    project: Project | None = None
    apply: bool = False

    @model_validator(mode="after")
    def _has_ids(self) -> Self:
        if self.action == "promote" and not self.ids:
            raise ValueError("`promote` needs `ids`: the memories that a person should vouch for.")
        if self.action == "share" and not self.ids:
            raise ValueError("`share` needs `ids`: nothing is shared unless it is named.")
        if self.action == "review" and self.apply and not self.ids:
            raise ValueError("`review` with `apply` needs `ids`: the memories that are still true.")
        if self.action in ("fix", "supersede") and not self.ids:
            raise ValueError(f"`{self.action}` needs `ids`: memories that `review` lists.")
        return self


class Command(ReplyPart):
    label: str
    line: str


class Change(ReplyPart):
    """What maintenance does to one memory, or what a review finds in it."""

    id: int
    change: ChangeKind
    # The start of the memory's text, or a rival's sentence.
    text: str
    into: int | None = None
    newer: int | None = None
    reason: str | None = None
    # The ways to settle it: first the fix, which is also `command`, and last "still true".
    command: str | None = None
    commands: tuple[Command, ...] | None = None

    def line(self) -> str:
        label = f"{self.change} into {self.into}" if self.into else self.change
        commands = (f"{command.label}: {command.line}" for command in self.commands or ())
        return f"[Memory {self.id}] ({label}) {quoted(join_lines(self.text, self.reason, *commands))}"


class MaintainReply(Reply):
    action: str
    applied: bool
    count: int
    # The first of the `count` changes.
    changes: tuple[Change, ...]
    # For a person to run, where the client cannot ask one.
    command: str | None = None
    note: str | None = None
    notice: str | None = None

    def readable(self) -> str:
        if not self.count:
            return join_sentences("There is nothing to do.", self.note)
        amount = pluralize(self.count, "change")
        shown = f", the first {len(self.changes)} shown" if len(self.changes) < self.count else ""
        title = f"Made {amount}{shown}." if self.applied else f"Would make {amount}{shown}."
        if self.action == "review":
            title = f"{self.count} {'kept as still true' if self.applied else 'to review'}{shown}."
        return f"{title}\n{fenced(chr(10).join(change.line() for change in self.changes))}\n{self.note or ''}".rstrip()


class TrustRequest(Request):
    ids: Ids = Field(min_length=1)
    level: TrustName = "user"
    project: Project | None = None


class TrustReply(Reply):
    ids: tuple[int, ...]
    trust: Trust

    def readable(self) -> str:
        return f"Trust is {self.trust} for Memory {join_ids(self.ids)}."
