"""Sharing memories as files in a repository, and syncing them."""

from collections import Counter
from typing import Literal, Self

from pydantic import model_validator

from agent_memory.schemas.base import Reply, ReplyPart, join_lines, join_sentences, pluralize
from agent_memory.schemas.fields import Ids, KindName, Project, Request

FOLDER = ".agent-memory"
Action = Literal["add", "update", "restore", "archive", "write", "remove", "conflict", "skip", "leave"]
# What was done, and what a dry run would do.
_WORDING: dict[Action, tuple[str, str]] = {
    "add": ("Added {memory} from {path}.", "Would add a memory from {path}."),
    "update": ("Updated {memory} from {path}.", "Would update {memory} from {path}."),
    "restore": ("Restored {memory} from {path}.", "Would restore {memory} from {path}."),
    "archive": ("Archived {memory}, as {path} was deleted.", "Would archive {memory}, as {path} was deleted."),
    "write": ("Wrote {memory} to {path}.", "Would write {memory} to {path}."),
    "remove": ("Removed {path}.", "Would remove {path}."),
    "conflict": ("Both {path} and {memory} changed.",) * 2,
    "skip": ("Skipped {path}.", "Would skip {path}."),
    "leave": ("Left {path} alone: this checkout does not have the version in {memory}.",) * 2,
}
_LISTED_OF_AN_ACTION = 20
_HOW_TO_SETTLE = (
    "If another branch has that version, a merge settles it. `agent-memory share ID` writes a memory here, and "
    "`agent-memory sync --take-files` takes this checkout's files."
)


class SyncRequest(Request):
    project: Project
    dry_run: bool = False
    # Also where another branch has a later version.
    take_files: bool = False


class ShareRequest(Request):
    project: Project
    ids: Ids = ()
    kind: KindName | None = None
    undo: bool = False
    dry_run: bool = False

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if bool(self.ids) == bool(self.kind):
            raise ValueError("Name what to share: either ids, or a `kind`. `agent-memory list` shows the ids.")
        return self


class FileChange(ReplyPart):
    action: Action
    # From the repository's root.
    path: str
    id: int | None = None
    note: str | None = None

    def line(self, *, dry_run: bool) -> str:
        memory = f"Memory {self.id}" if self.id else "the store"
        return join_sentences(_WORDING[self.action][dry_run].format(memory=memory, path=self.path), self.note)


class SyncReply(Reply):
    project: str
    dry_run: bool
    changes: tuple[FileChange, ...]
    # How many files the folder holds afterwards.
    files: int
    note: str | None = None

    def readable(self) -> str:
        counts: Counter[Action] = Counter()
        lines = []
        for change in self.changes:
            counts[change.action] += 1
            if counts[change.action] <= _LISTED_OF_AN_ACTION or change.note:
                lines.append(change.line(dry_run=self.dry_run))
        more = len(self.changes) - len(lines)
        summary = join_sentences(
            not self.changes and "There is nothing to do.",
            f"{FOLDER}/ {'would hold' if self.dry_run else 'holds'} {pluralize(self.files, 'file')} of {self.project}.",
            not self.dry_run and (counts["write"] or counts["remove"]) and "Commit the folder to pass the changes on.",
        )
        return join_lines(
            *lines, more and f"{more:,} more: --json lists all.", counts["leave"] and _HOW_TO_SETTLE, self.note, summary
        )
