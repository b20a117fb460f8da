"""Capturing turns, recalling what mended a failure, and learning from a repository's past."""

from typing import Annotated

from pydantic import AwareDatetime, Field

from agent_memory import limits
from agent_memory.schemas.base import Reply, join_lines, pluralize
from agent_memory.schemas.fields import Files, LineHashes, Name, Project, Query, Request
from agent_memory.schemas.recall import SessionRequest
from agent_memory.schemas.search import SearchReply


class CapturedFailure(Request):
    command: Query
    error: Query = ""
    worked: tuple[Query, ...] = Field((), max_length=limits.FAILURES)
    edited: Files = ()


class CapturedTurn(Request):
    key: Name
    session: Name
    at: AwareDatetime
    # Only that there was such a turn is recorded.
    private: bool = False
    branch: Name | None = None
    # Empty in a later part of a very long turn.
    prompt: Query = ""
    answer: Query = ""
    files: Files = ()
    # What it wrote and what it took out: see `text.lines.Trace`.
    lines: LineHashes = ()
    failures: tuple[CapturedFailure, ...] = Field((), max_length=limits.FAILURES)
    # The keys of the unanswered turns that it took over.
    continues: tuple[Name, ...] = Field((), max_length=limits.LIST_ITEMS)
    # The keys of the turns that the user rewound before it.
    rewinds: tuple[Name, ...] = Field((), max_length=limits.LIST_ITEMS)
    client: Name | None = None
    # The client ran without a terminal.
    headless: bool = False
    # Grows as more of the turn is written.
    steps: int = Field(0, ge=0, le=2**30)


class CaptureRequest(Request):
    project: Project
    # In the order in which they happened.
    turns: tuple[CapturedTurn, ...] = Field(max_length=limits.LIST_ITEMS)


class CaptureReply(Reply):
    # New episodes, and turns that joined or completed one.
    stored: int = 0
    updated: int = 0

    def readable(self) -> str:
        return f"Stored {pluralize(self.stored, 'episode')}, and updated {self.updated:,}."


class FailureRequest(SessionRequest):
    command: Query
    # Its lines that name the cause and sum up.
    error: Query


class LearnRequest(Request):
    project: Project
    commits: Annotated[int, Field(ge=0)] = limits.LEARNT_COMMITS
    sessions: bool = True
    dry_run: bool = False


class LearnReply(Reply):
    project: str
    dry_run: bool | None = None
    # What is new.
    commits: int
    episodes: int
    notes: int
    # How many were read, by client.
    transcripts: dict[str, int]
    unreadable_lines: int
    problems: tuple[str, ...] | None = None
    # Passages that are found by keyword only, so far.
    unembedded: int | None = None
    example_query: str | None = None
    example: SearchReply | None = None

    def readable(self) -> str:
        counts = f"{pluralize(self.commits, 'commit')}, {pluralize(self.episodes, 'episode')}"
        read = ", ".join(f"{count:,} of {client}" for client, count in self.transcripts.items()) or "none"
        return join_lines(
            f"{'Would learn' if self.dry_run else 'Learnt'} {counts} and {pluralize(self.notes, 'note')} "
            f"for the project {self.project}. Transcripts read: {read}.",
            self.unreadable_lines and f"Skipped {pluralize(self.unreadable_lines, 'line')} that could not be read.",
            *(self.problems or ()),
            self.unembedded
            and f"All is found by keyword now. A running server, or `agent-memory reindex`, embeds the other "
            f"{pluralize(self.unembedded, 'passage')}.",
            self.example and f"\n$ agent-memory search {self.example_query}\n{self.example.readable()}",
        )
