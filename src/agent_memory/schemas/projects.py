"""Listing projects, and renaming or merging one."""

from datetime import datetime
from typing import Annotated

from agent_memory.schemas.base import Reply, ReplyPart, aligned, join_sentences, local_day, pluralize
from agent_memory.schemas.fields import NotBlank, Project, Request


class ProjectInfo(ReplyPart):
    name: str
    notes: int = 0
    # Episodes and commits.
    activity: int = 0
    insights: int = 0
    documents: int = 0
    newest: datetime | None = None
    earlier_names: tuple[str, ...] | None = None
    # Its checkouts on this machine.
    folders: tuple[str, ...] | None = None
    here: bool | None = None


class ProjectsReply(Reply):
    projects: tuple[ProjectInfo, ...]

    def readable(self) -> str:
        rows = [
            (
                f"{one.name}{' (here)' * bool(one.here)}",
                *(f"{count:,}" for count in (one.notes, one.activity, one.insights, one.documents)),
                local_day(one.newest) if one.newest else "",
                ", ".join((*(one.folders or ()), *(f"was {name}" for name in one.earlier_names or ()))),
            )
            for one in self.projects
        ]
        heading = ("Project", "Notes", "Captured", "Insights", "Documents", "Newest", "")
        return "\n".join(aligned([heading, *rows])) if rows else "There are no projects yet."


class RenameRequest(Request):
    old: Annotated[Project, NotBlank]
    new: Annotated[Project, NotBlank]
    merge: bool = False


class RenameReply(Reply):
    old: str
    project: str
    moved: int
    # Commits that both had.
    duplicates: int | None = None

    def readable(self) -> str:
        return join_sentences(
            f"Moved {pluralize(self.moved, 'memory', 'memories')} from {self.old} to {self.project}.",
            self.duplicates and f"Dropped {pluralize(self.duplicates, 'commit')} that it had already.",
            f"Whatever still names {self.old} now reaches {self.project}.",
        )
