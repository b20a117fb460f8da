"""What a checkout's history has lost, and whether it came back. Git is asked again only after a reference has moved."""

import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from agent_memory.checkout.git import Git, GitError, GitTimeoutError
from agent_memory.checkout.renames import later_name
from agent_memory.checkout.repository import Repository, find_repository, read_text
from agent_memory.state import file_name, state_folder
from agent_memory.state_model import StateModel
from agent_memory.threads import in_background
from agent_memory.undone import branches, reverts
from agent_memory.undone.patches import (
    MAX_FILES,
    Lines,
    Loss,
    Patch,
    added,
    lines_in,
    lines_now,
    negated,
    read_patches,
    share,
    subjects_in,
    weight,
)

T = TypeVar("T")
# For what runs in the background.
READ_SECONDS = 600
_RETRY_SECONDS = 60
_WATCHED = ("packed-refs", "refs/tags", "worktrees", "shallow")
_MAX_REVERTS, _MAX_CHECKOUTS = 400, 16
# How many of the next commits that change its files may bring work back, and within how many of the main line. After
# that, only the working tree shows it.
_LATER_COMMITS, _MAIN_LINE_COMMITS = 100, 2000
# The share of work that must be back: after a revert, and from a branch, which a review may have changed much.
# They were checked on real histories and pull requests: see `python -m benchmarks undone`.
_RELANDED, _MERGED = 0.5, 0.2
# Removed lines are gone after any change to them, so they count only for work that hardly adds any.
_MIN_ADDED = 0.1


class _Losses(StateModel):
    # The reverts are those in this commit's history, oldest first.
    head: str = ""
    shallow: list[str] = []
    reverts: list[Loss] = []
    dropped: list[Loss] = []
    # Git ran out of time for the commits up to this moment.
    unread_until: float = 0


class Landing(NamedTuple):
    # Later commits have the lost work.
    has_landed: bool
    # The lines by which it would be known, and the files to look in.
    lines: Lines
    paths: Collection[str]


@dataclass(frozen=True)
class History:
    checkout: Repository
    reverts: Sequence[Loss] = ()
    dropped: Sequence[Loss] = ()
    gone: Sequence[branches.Visit] = ()
    # The reference of each branch that exists.
    live: dict[str, str] = field(default_factory=dict)
    # Of all worktrees.
    heads: Sequence[str] = ()
    unread_until: float = 0
    _answers: dict[object, Any] = field(default_factory=dict)
    _asking: threading.Lock = field(default_factory=threading.Lock)

    def within(self, seconds: float, ask: Callable[[Git], T]) -> T:
        """What needs git runs in the background. After a TimeoutError it goes on, so that the next call has it."""
        with suppress(GitTimeoutError):
            return ask(Git(self.checkout.root, 0))

        def in_turn() -> T:
            with self._asking:
                return ask(Git(self.checkout.root, READ_SECONDS))

        return in_background(in_turn, "history").result(seconds)

    def once(self, question: object, answer: Callable[[], T]) -> T:
        """For a question whose answer depends only on the references."""
        if question not in self._answers:
            try:
                self._answers[question] = answer()
            except GitTimeoutError:
                raise
            except GitError as error:
                self._answers[question] = GitError(str(error))
        if isinstance(known := self._answers[question], GitError):
            raise GitError(str(known))
        return cast("T", known)

    def ask(self, git: Git, *words: str) -> bytes:
        return self.once(words, lambda: git.run(*words))

    def landing(self, git: Git, loss: Loss) -> Landing:
        return self.once((loss.id, loss.commits, loss.lines), lambda: self._landing(git, loss))

    def is_back(self, git: Git, loss: Loss) -> bool:
        """Reverted work counts as back in this checkout only. A branch's is merged on any branch, in any worktree."""
        has_landed, lines, paths = self.landing(git, loss)
        if has_landed:
            return True
        now = lines_now([self.checkout.root] if loss.branch is None else self.checkout.worktrees(), paths)
        return share(lines, now if added(lines) else lines - negated(now)) >= _needed(loss)

    def later_patches(self, git: Git, paths: Collection[str], *revisions: str) -> list[Patch]:
        """The first commits among these that change the files."""
        # By default git skips a side of a merge whose changes cancel out, as a revert and its revert do.
        listed = git.run("rev-list", "--no-merges", "--full-history", *revisions, "--", *paths) if paths else b""
        return read_patches(git, listed.decode().split()[-_LATER_COMMITS:], paths)

    def anywhere_since(self, moment: float) -> tuple[str, ...]:
        return f"--max-age={max(int(moment), 0)}", *branches.LIVE, *self.heads

    def _landing(self, git: Git, loss: Loss) -> Landing:
        paths = sorted(loss.by_file, key=lambda path: -weight(loss.by_file[path]))[:MAX_FILES]
        before = git.contents([(loss.base, path) for path in paths])
        then = frozenset[int]().union(*(lines_in(text.decode(errors="replace")) for text in before.values()))
        own = loss.lines & frozenset[int]().union(*map(loss.by_file.__getitem__, paths))
        new, old = added(own) - then, own & negated(then)
        lines = new if weight(new) >= _MIN_ADDED * weight(old) else old
        missing = [path for _, path in before if not os.path.lexists(Path(self.checkout.root, path))]
        paths += filter(None, (later_name(git, path) for path in missing[:3]))
        if loss.branch is None:
            since = git.run("rev-list", "--first-parent", "HEAD", f"^{loss.base}", "--").decode().split()
            later = self.later_patches(git, paths, *since[-_MAIN_LINE_COMMITS:][:1], f"^{loss.base}")
            # Another attempt mostly keeps its subject.
            subjects = {commit.subject for commit in loss.commits}
            is_repeated = any(subjects & subjects_in(one.message) and one.lines & own for one in later)
        else:
            later = self.later_patches(git, paths, *self.anywhere_since(loss.start), f"^{loss.base}")
            rebased = {one.commit[1:] for one in later}.intersection(commit[1:] for commit in loss.commits)
            # With no line to go by, it may well have been merged.
            is_repeated = 2 * len(rebased) > len(loss.commits) or not own
        lines = lines or added(own) or own
        landed = frozenset[int]().union(*(one.lines for one in later))
        return Landing(is_repeated or share(lines, landed) >= _needed(loss), lines - then, paths)


_readings: dict[str, tuple[object, float, Future[History]]] = {}
_lock = threading.Lock()


def history_of(checkout: Repository, seconds: float) -> History:
    """A first reading may take longer. It then goes on in the background, and this raises TimeoutError.

    Raises GitError if git cannot read the checkout.
    """
    state = _state_of_references(checkout)
    with _lock:
        known, began, reading = _readings.pop(checkout.root, (None, 0.0, None))
        # The user may have fixed what made git fail.
        has_failed = reading and reading.done() and reading.exception() and time.monotonic() > began + _RETRY_SECONDS
        if not reading or known != state or has_failed:
            began, reading = time.monotonic(), in_background(partial(_read, checkout, reading), "history")
        _readings[checkout.root] = state, began, reading
        for root in list(_readings)[:-_MAX_CHECKOUTS]:
            del _readings[root]
    if isinstance(error := reading.exception(seconds), GitError | OSError):
        raise GitError(str(error))
    return reading.result()


def branches_left(checkout: Repository, seconds: float) -> list[str]:
    """The deleted branches from which the checkout came to its own."""
    with suppress(GitError, OSError):
        return [one.branch for one in history_of(checkout, seconds).gone if one.then == checkout.branch]
    return []


def _needed(loss: Loss) -> float:
    return _RELANDED if loss.branch is None else _MERGED


def _read(checkout: Repository, earlier: Future[History] | None) -> History:
    if earlier:
        # It saves what this one builds on.
        earlier.exception()
    if not (head := checkout.head):
        return History(checkout)
    git, shallow = Git(checkout.root, READ_SECONDS), read_text(checkout.git_folder / "shallow").split()
    kept = _Losses.load(Path(state_folder("undone"), file_name(str(checkout.git_folder))))
    if (kept.head, kept.shallow) != (head, shallow):
        still: list[Loss] = []
        known = ""
        with suppress(GitError):
            if kept.head and kept.shallow == shallow:
                left = set(git.run("rev-list", kept.head, f"^{head}", "--").decode().split())
                still, known = [loss for loss in kept.reverts if loss.id not in left], kept.head
        # A partial clone may lack the old files, and a huge history take too long. Later commits are still read.
        try:
            still += reverts.find_reverts(git, head, known, shallow)
        except GitError as error:
            kept.unread_until = time.time() if isinstance(error, GitTimeoutError) else kept.unread_until
        kept.head, kept.shallow, kept.reverts = head, shallow, still[-_MAX_REVERTS:]
    git = Git(checkout.root, READ_SECONDS)
    live = branches.live_branches(git)
    heads = [own for root in checkout.worktrees() if (one := find_repository(root)) and (own := one.head)]
    gone = branches.gone_visits(git, checkout, live)
    kept.dropped = branches.find_dropped(git, gone, heads, kept.dropped, set(shallow))
    kept.save()
    return History(checkout, kept.reverts, kept.dropped, gone, live, heads, kept.unread_until)


def _state_of_references(checkout: Repository) -> object:
    """Git writes a reference by renaming a new file, which dates its folder."""
    folder = checkout.git_folder
    trees = (os.walk(folder / name) for name in ("refs/heads", "refs/remotes", "reftable"))
    paths = [*(Path(path) for tree in trees for path, _, _ in tree), *(folder / name for name in _WATCHED)]
    return checkout.head, list(map(_changed_at, paths))


def _changed_at(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0
