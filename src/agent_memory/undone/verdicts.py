"""Judging work against a checkout. A wrong mark does harm, so each needs an event, and the lines to be gone."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from agent_memory.checkout.git import Git, GitError, GitTimeoutError, why_unchecked
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.schemas.undone import BranchDeletion, PastWork, Work
from agent_memory.text.lines import Trace
from agent_memory.text.paths import is_same_file
from agent_memory.text.terms import index_terms, query_terms
from agent_memory.undone.history import History, history_of
from agent_memory.undone.patches import (
    MAX_FILES,
    CommitKey,
    Lines,
    Loss,
    added,
    lines_in,
    lines_now,
    read_patches,
    share,
    subject_of,
    weight,
)
from agent_memory.undone.reverts import WORK_SECONDS

# The share of a turn's lines that must have been lost, and the share from which on it still stands.
LOST, _STANDING = 0.6, 0.3
# The share of a loss that a later revert must have, to be a revert of the same work.
_SAME_WORK = 0.6
# An edit repeats a revert if they share this much of the smaller of the two in that file, and this many letters. It
# takes fewer if it is the very same edit, or most of what was reverted, and fewer still if both. They were chosen on
# real histories: see `python -m benchmarks undone`.
_EDIT_SHARE, _EDIT_WEIGHTS = 0.5, (64, 20, 1)
# After this time they must share this much of each. Less was mostly other work that needed the same few lines.
_RECENT_SECONDS, _OLD_SHARE = 30 * 24 * 3600, 0.3
# A note is about a commit if it has this share of its subject's terms, or as many of the terms that came and went with
# it as this share of its own, and at least this many.
_SUBJECT_SHARE, _NOTE_SHARE, _NOTE_TERMS = 0.6, 0.2, 2
_NEAR_COMMITS, _NOTE_FILES = 3, 10
# How long a turn's lines may wait for their commit.
_UNCOMMITTED_SECONDS = 7 * 24 * 3600
_MAX_ELSEWHERE = 5000


class Verdict(NamedTuple):
    undone: str | None = None
    branch: str | None = None
    # Why git could not say whether it is undone.
    unchecked: str | None = None


def judge(checkout: Repository | None, past: PastWork, seconds: float) -> dict[int, Verdict]:
    """By id. What git cannot tell in that time is `unchecked`."""
    if not checkout or not past.works:
        return {work.id: Verdict(work.taken_out) for work in past.works if work.is_sure}
    end, verdicts = time.monotonic() + seconds, dict[int, Verdict]()

    def judge_all(git: Git) -> None:
        judging = _Judge(git, history, past.deletions)
        for work in past.works:
            if work.id not in verdicts:
                verdicts[work.id] = judging.verdict(work)

    try:
        history = history_of(checkout, seconds)
        history.within(end - time.monotonic(), judge_all)
    except (GitError, OSError) as error:
        return {work.id: verdicts.get(work.id) or _without_git(checkout, work, error) for work in past.works}
    return verdicts


def _without_git(checkout: Repository, work: Work, error: Exception) -> Verdict:
    if work.taken_out and work.is_sure and not _stands(work, [checkout.root]):
        return Verdict(work.taken_out)
    return Verdict(branch=work.branch if work.branch != checkout.branch else None, unchecked=why_unchecked(error))


def repeated_revert(
    checkout: Repository, paths: Collection[str], before: str, after: str, at: float, seconds: float
) -> Loss | None:
    """The latest revert that took out what this edit writes. `paths` are the file's name and its earlier ones.

    Raises TimeoutError and GitError.
    """
    end, history = time.monotonic() + seconds, history_of(checkout, seconds)
    of_file = [(loss, path) for loss in history.reverts for path in paths if path in loss.by_file]
    new = lines_in(after) - lines_in(before) if of_file else frozenset()
    for loss, path in reversed(of_file):
        lines = added(loss.by_file[path])
        is_incidental = at > loss.end + _RECENT_SECONDS and min(share(lines, new), share(new, lines)) < _OLD_SHARE
        if repeats(loss, path, new) and not is_incidental:
            # What a reland takes out is only the old code, which nobody objected to.
            if _is_reland(loss, history.reverts):
                return None
            # Lines that the file has elsewhere are its idiom.
            landing = history.within(end - time.monotonic(), partial(history.landing, loss=loss))
            return loss if not landing.has_landed and repeats(loss, path, new, landing.lines) else None
    return None


def _is_reland(loss: Loss, reverts: Sequence[Loss]) -> bool:
    """It takes a revert back, and so not another reland."""
    taken = {commit.hash for commit in loss.commits}
    return any(one.id in taken and not _is_reland(one, reverts) for one in reverts)


def repeats(loss: Loss, path: str, new: Lines, telling: Lines | None = None) -> bool:
    lines = added(loss.by_file[path])
    shared = lines & new if telling is None else lines & new & telling
    signs = (lines == new) + (share(added(loss.lines), shared) >= _EDIT_SHARE)
    is_much = weight(shared) >= _EDIT_WEIGHTS[signs]
    return is_much and max(share(lines, lines & new), share(new, lines)) >= _EDIT_SHARE


@dataclass(frozen=True)
class _Judge:
    git: Git
    history: History
    deletions: Sequence[BranchDeletion]

    def verdict(self, work: Work) -> Verdict:
        """Raises GitTimeoutError."""
        checkout, reason = self.history.checkout, work.taken_out if work.is_sure else None
        try:
            if not (reason := self._from_git(work) or reason) and work.taken_out and not self._was_kept(work):
                reason = work.taken_out
            if reason and not _stands(work, [checkout.root]):
                return Verdict(reason)
            is_unread = work.at < self.history.unread_until
            return Verdict(None, self._other_branch(work), why_unchecked(TimeoutError()) if is_unread else None)
        except GitTimeoutError:
            raise
        except (GitError, OSError) as error:
            return _without_git(checkout, work, error)

    def _other_branch(self, work: Work) -> str | None:
        checkout = self.history.checkout
        if work.commit:
            return self._branch_of_commit(work.commit)
        if work.branch in (None, checkout.branch):
            return None
        if (ref := self.history.live.get(work.branch or "")) and self._was_taken_over(work, ref):
            return None
        is_merged = any(loss.branch == work.branch for loss in self.history.dropped if self._is_of(work, loss))
        return None if is_merged or _stands(work, [checkout.root]) else work.branch

    def _from_git(self, work: Work) -> str | None:
        for loss in (*reversed(self.history.reverts), *reversed(self.history.dropped)):
            if not self._is_of(work, loss):
                continue
            # It may have come back, and been reverted again.
            again = (one for one in self.history.reverts if share(loss.lines, one.lines) >= _SAME_WORK)
            last = [loss, *(one for one in again if one.end + 1 >= loss.end)][-1]
            if self._is_back(last) or (last.branch is not None and self._was_kept(work)):
                return None
            return last.reason if last.branch is None else self._with_deletion(work, last)
        return None

    def _is_of(self, work: Work, loss: Loss) -> bool:
        if work.at > loss.end + 1:
            return False
        if work.commit:
            own = (int(work.at), subject_of(work.text))
            copies = (one for one in loss.commits if one[1:] == own and self._is_copy(work.commit or "", one.hash))
            return any(one.hash.startswith(work.commit) for one in loss.commits) or any(copies)
        if work.lines and len(loss.written.intersection(work.lines)) >= LOST * len(work.lines):
            return work.at >= loss.start - _UNCOMMITTED_SECONDS
        if loss.branch and work.branch == loss.branch:
            return work.at >= loss.start and work.is_own
        if work.kind != "episode":
            return self._describes(work, loss)
        return not work.lines and any(self._made(work, loss, commit) for commit in loss.commits)

    def _is_copy(self, commit: str, other: str) -> bool:
        """The parts of a commit that was split keep its date and subject too. The clone may lack either by now."""
        (own, _), (theirs, _) = (self.history.once(one, partial(self._lines_of, one)) for one in (commit, other))
        return not own or not theirs or share(own, theirs) >= _STANDING

    def _describes(self, note: Work, loss: Loss) -> bool:
        """A note that was saved with the commit, and in its words. One that is nearer to the revert may report that."""
        near = [one.hash for one in loss.commits if abs(note.at - one.at) <= min(WORK_SECONDS, loss.end - note.at)]
        if not near or not note.is_own or note.kind in ("finding", "todo"):
            return False
        if note.files and not any(is_same_file(own, path) for own in note.files for path in loss.by_file):
            return False
        terms = set(query_terms(note.text))
        for commit in near[:_NEAR_COMMITS]:
            subject, gone = self.history.once((commit, loss.base), partial(self._terms, commit, loss.base))
            for own, needed in ((subject, _SUBJECT_SHARE * len(subject)), (gone, _NOTE_SHARE * len(terms))):
                if len(terms & own) >= max(needed, _NOTE_TERMS):
                    return True
        return False

    def _terms(self, commit: str, base: str) -> tuple[set[str], set[str]]:
        """Those of its subject, and those that its files have only with it."""
        for patch in read_patches(self.git, [commit]):
            without = b"\n".join(self.git.contents([(base, path) for path in list(patch.texts)[:_NOTE_FILES]]).values())
            new = set(index_terms("\n".join(new for _, new in list(patch.texts.values())[:_NOTE_FILES])))
            subject = query_terms(patch.message.partition("\n")[0])
            return set(subject), new.difference(index_terms(without.decode(errors="replace")))
        return set(), set()

    def _made(self, work: Work, loss: Loss, commit: CommitKey) -> bool:
        """For a turn without a line that is long enough to know it by."""
        if not commit.at - WORK_SECONDS <= work.at < commit.at + 1:
            return False
        if not work.files:
            are_lost = (any(one.hash.startswith(name) for one in loss.commits) for name in work.named)
            return bool(work.named) and all(are_lost)
        if not work.is_own or not loss.by_file.keys() >= set(work.files):
            return False
        earlier = ("rev-list", "-1", "--timestamp", f"{commit.hash}^", "--", *work.files)
        return int(self.history.ask(self.git, *earlier).partition(b" ")[0] or 0) <= work.at

    def _is_back(self, loss: Loss) -> bool:
        later = (one for one in self.history.reverts if any(commit.hash == loss.id for commit in one.commits))
        if loss.branch is None and any(not self._is_back(one) for one in later):
            return True
        return (bool(loss.lines) or loss.branch is not None) and self.history.is_back(self.git, loss)

    def _with_deletion(self, work: Work, loss: Loss) -> str | None:
        own = (one for one in self.deletions if loss.branch and one.branch == Trace.DELETED_BRANCH.of(loss.branch))
        first = min((one for one in own if one.at >= loss.end - WORK_SECONDS), key=lambda one: one.at, default=None)
        if first and first.id == work.id:
            # The turn that scrapped the work stands, unless it also did the work.
            return loss.reason if loss.written.intersection(work.lines) else None
        return f"{loss.reason}, by {first.turn}" if first else loss.reason

    def _was_kept(self, work: Work) -> bool:
        """Whether any branch or worktree got this turn's or commit's own lines, as by a cherry-pick."""
        is_committed = self.history.once(work, lambda: self._was_committed(work))
        return is_committed or _stands(work, self.history.checkout.worktrees())

    def _was_committed(self, work: Work) -> bool:
        since = self.history.anywhere_since(work.at)
        if work.commit:
            new, paths = self._lines_of(work.commit)
            return any(share(new, one.lines) >= LOST for one in self.history.later_patches(self.git, paths, *since))
        later = self.history.later_patches(self.git, work.files, *since) if work.lines else ()
        return bool(later) and _has_much_of(work, frozenset[int]().union(*(one.written for one in later)))

    def _lines_of(self, commit: str) -> tuple[Lines, list[str]]:
        """Those that it added, or else removed, and its files."""
        for patch in read_patches(self.git, [commit]):
            return added(patch.lines) or patch.lines, list(patch.texts)[:MAX_FILES]
        return frozenset(), []

    def _was_taken_over(self, work: Work, ref: str) -> bool:
        """Whether this checkout has the branch as it was then."""
        listed = self.history.ask(self.git, "log", "--boundary", "--format=%m %at", "-500", ref, "^HEAD", "--").split()
        times = [(mark == b"-", int(at)) for mark, at in zip(listed[::2], listed[1::2], strict=True)]
        if not times:
            # Its work may not be committed yet.
            others = filter(None, map(find_repository, self.history.checkout.worktrees()))
            newest = self.history.ask(self.git, "log", "-1", "--format=%ct", ref, "--")
            return work.at < int(newest) + 1 or all(one.branch != work.branch for one in others)
        shared = max((at for is_shared, at in times if is_shared), default=0)
        return work.at <= min(shared, *(at for is_shared, at in times if not is_shared))

    def _branch_of_commit(self, commit: str) -> str | None:
        others = ("--source", "--format=%H %S", f"-{_MAX_ELSEWHERE}", "--branches", "--exclude=*/HEAD", "--remotes")
        _, is_elsewhere, rest = self.history.ask(self.git, "log", *others, "^HEAD", "--").partition(commit.encode())
        if not is_elsewhere:
            return None
        # A copy of it may be here.
        new, paths = self.history.once(commit, lambda: self._lines_of(commit))
        is_here = share(new, lines_now([self.history.checkout.root], paths)) == 1
        return None if is_here else rest.split()[1].decode(errors="replace")


def _stands(work: Work, roots: Iterable[str]) -> bool:
    return bool(work.lines) and _has_much_of(work, lines_now(roots, work.files, as_turns_do=True))


def _has_much_of(work: Work, lines: frozenset[int]) -> bool:
    return len(lines.intersection(work.lines)) >= _STANDING * len(work.lines)
