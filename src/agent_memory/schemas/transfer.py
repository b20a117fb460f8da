"""Importing, exporting, and moving a store to PostgreSQL."""

from pathlib import Path
from typing import Annotated, Literal

from agent_memory.schemas.base import Reply, ReplyPart, join_lines, pluralize
from agent_memory.schemas.fence import fenced
from agent_memory.schemas.fields import Lowered, Name, Project, Request

DateOrder = Literal["dmy", "mdy", "ymd"]


class ImportRequest(Request):
    path: Path
    # For memories that name no project of their own.
    project: Project | None = None
    text_column: Name | None = None
    date_order: Annotated[DateOrder, Lowered] | None = None
    encoding: Name | None = None
    # Ignore the trust levels and pins in one of our own exports.
    untrusted: bool = False
    include_purged: bool = False
    enrich: bool = False
    dry_run: bool = False


class Problem(ReplyPart):
    # Such as "line 3".
    place: str
    reason: str


class ImportReply(Reply):
    format: str
    dry_run: bool | None = None
    stored: int
    # Memories of which the file had a newer version than the store.
    updated: int
    # Notes that an edit took out of their instruction file.
    superseded: int | None = None
    already_there: int
    # Left out, because they were purged from this store.
    purged: int | None = None
    rejected: tuple[Problem, ...]
    redacted: tuple[str, ...] | None = None
    notes: tuple[str, ...] | None = None
    # The first new memories of a dry run, as they were understood.
    preview: tuple[str, ...] | None = None

    def readable(self) -> str:
        stored = pluralize(self.stored, "memory", "memories")
        parts = [
            f"Would import {stored}" if self.dry_run else f"Imported {stored}",
            self.updated and f"{self.updated:,} {'to update' if self.dry_run else 'updated'}",
            self.superseded and f"{self.superseded:,} {'to supersede' if self.dry_run else 'superseded'}",
            self.already_there and f"{self.already_there:,} already there",
            self.rejected and f"{len(self.rejected):,} rejected",
        ]
        return join_lines(
            f"{', '.join(part for part in parts if part)} (read as {self.format}).",
            self.purged and f"Left out {self.purged:,} that you purged. --include-purged imports those too.",
            self.redacted and f"Redacted: {', '.join(self.redacted)}.",
            *(self.notes or ()),
            self.preview and fenced("\n".join(self.preview)),
        )


class ExportRequest(Request):
    path: Path
    project: Project | None = None
    markdown: bool = False
    # Replace a file that is not an earlier export.
    force: bool = False


class ExportReply(Reply):
    path: str
    format: str
    memories: int
    insights: int
    documents: int
    # Where only one project was exported.
    project: str | None = None
    left_out: int | None = None

    def readable(self) -> str:
        return join_lines(
            f"Exported {pluralize(self.memories, 'memory', 'memories')}, {pluralize(self.insights, 'insight')} "
            f"and {pluralize(self.documents, 'document')} to {self.path} as {self.format}.",
            self.scope(),
        )

    def scope(self) -> str | None:
        if not self.left_out:
            return None
        others = pluralize(self.left_out, "memory", "memories")
        return f"That is only the project {self.project}, without {others} outside it. --all-projects exports all."


class MoveReply(Reply):
    source: str
    target: str
    # By table.
    rows: dict[str, int]
    note: str | None = None

    def readable(self) -> str:
        return join_lines(
            f"Copied {self.source} to {self.target}: {self.rows['memories']:,} memories and "
            f"{self.rows['vectors']:,} vectors, with their ids.",
            f"All {sum(self.rows.values()):,} rows of {len(self.rows)} tables were read back and match.",
            self.note,
            "Set MEMORY_DB to that database's URL and start the server. The file is unchanged.",
        )
