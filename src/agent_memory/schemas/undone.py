"""What a checkout is told of past work, to judge whether it still stands. A team's server sends it to the hooks."""

from agent_memory.records import Kind
from agent_memory.schemas.base import ReplyPart


class Work(ReplyPart):
    """A commit, a turn or a note."""

    id: int
    kind: Kind
    at: float
    # The start of a commit's or a note's.
    text: str = ""
    files: tuple[str, ...] = ()
    branch: str | None = None
    # The start of a commit's hash.
    commit: str | None = None
    # False for a teammate's, whose branch may only share its name with one of the reader's.
    is_own: bool = True
    # Of a turn: hashes of the lines that it wrote, or else the commits that its answer names.
    lines: tuple[int, ...] = ()
    named: tuple[str, ...] = ()
    # Why later turns show it to be undone. If that is not sure, it holds only of lines that were never committed.
    taken_out: str | None = None
    is_sure: bool = True


class BranchDeletion(ReplyPart):
    """A turn that deleted a branch."""

    id: int
    at: float
    # The trace of the branch's name.
    branch: int
    # Its id and what was asked.
    turn: str


class PastWork(ReplyPart):
    works: tuple[Work, ...] = ()
    deletions: tuple[BranchDeletion, ...] = ()
    # By id, what a derived note was made from, oldest first, or the summary of a session, newest first.
    sources: dict[int, tuple[int, ...]] = {}
