"""Deciding whether a file that differs from its memory is taken in, or is just an older version.

Edits, pulls and reverts are taken. So is a switch to or from a branch with a version of its own, since the default
branch may never accept that version. A file is left if it only lags behind the default branch, behind uncommitted
work, or behind a change that was made in this store and that a branch still has.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.history import FolderHistory
from agent_memory.errors import InvalidInputError
from agent_memory.formats.shared_note import ABSENT, parse
from agent_memory.memory.sharing.run import SyncState, with_host
from agent_memory.schemas.sharing import FOLDER
from agent_memory.store.queries.sharing import FileLink

_GIT_SECONDS = 120
# With the detached heads of worktrees.
_BRANCHES = ("--exclude=refs/stash", "--all")


@dataclass(frozen=True, slots=True)
class Difference:
    link: FileLink
    path: str
    # Fingerprints: of the file now, and at this checkout's last sync if there was one.
    found: str
    before: str | None

    @property
    def is_unknown(self) -> bool:
        return self.found != ABSENT and self.found not in self.link.past_prints


def changed_files(run: SyncState, *, take_files: bool) -> list[str]:
    """The keys whose file was edited or deleted. History is read only if something moved since the last sync."""
    changed, differences = [], []
    for key in sorted(run.keys & run.links.keys()):
        link, found, seen = run.links[key], run.file_print(key), run.seen_files.get(key)
        # A purge blanks the path, so a purged memory's file can be found only in a checkout that has it.
        if found == link.file_print or not run.path(key):
            continue
        if take_files and found != ABSENT:
            changed.append(key)
        else:
            differences.append(Difference(link, run.path(key), found, seen.file_print if seen else None))
    if not differences:
        return changed
    with suppress(GitError):
        branches = Branches(run, differences)
        grounds = {one.link.key: branches.grounds(one) for one in differences}
        moved = [
            one
            for one in differences
            if one.before != one.found or run.seen_files[one.link.key].head != grounds[one.link.key]
        ]
        real = list(filter(branches.is_change, moved))
        # In the middle of a checkout, any file may be missing.
        if (run.repository.head or "") == run.head and not Path(run.repository.own_folder, "index.lock").exists():
            run.left_on |= grounds
            run.on_other_branches |= {one.link.key for one in real if branches.is_foreign(one)}
            return changed + [one.link.key for one in real]
    for one in differences:
        if one.is_unknown:
            changed.append(one.link.key)
        else:
            run.skip(one.link.key, "Git is busy or failed, so a change cannot be told from a switch of branch.")
    return changed


def committed_removals(run: SyncState, links: Sequence[FileLink]) -> set[str]:
    """The keys of those missing files that a commit on this branch has removed since they were last synced.

    A file also goes missing through `git clean`, or when a new clone replaces one with commits that were never pushed.
    """
    history = _history_of(run.repository.root)
    touched_since = cache(lambda head: {path for _, path in history.changes("HEAD", *([f"^{head}"] if head else ()))})
    with suppress(GitError):
        committed = history.committed({link.path for link in links})
        gone = (link for link in links if _fingerprint(committed[link.path], link.key) == ABSENT)
        return {link.key for link in gone if link.path in touched_since(link.head)}
    return set()


class Branches:
    """Asks git each question once, for all of the files together. Raises GitError."""

    def __init__(self, run: SyncState, differences: Sequence[Difference]) -> None:
        self._checkout, self._root, self._head = run.checkout, run.repository.root, run.head
        self._host = with_host(run.ctx, "")
        self._history = cache(_history_of)
        self._paths = {path for one in differences for path in (one.path, one.link.path) if path}
        self._committed = cache(lambda root: self._history(root).committed(self._paths))
        self._versions = cache(lambda root, *revisions: self._history(root).versions(self._paths, *revisions))
        self._touched = cache(lambda *revisions: {path for _, path in self._history(self._root).changes(*revisions)})
        self._fingerprint = cache(_fingerprint)

    def grounds(self, one: Difference) -> str:
        """A checksum of what the decision depends on, besides the file."""
        references = [self._history(root).references for root in (self._root, self._holder(one.link))]
        return f"{zlib.crc32(ascii((self._head, one.link, references)).encode()):08x}"

    def is_change(self, one: Difference) -> bool:
        link = one.link
        if one.found == ABSENT and one.path in self._left_out:
            return False
        if one.found != self._fingerprint(self._committed(self._root)[one.path], link.key):
            # Not committed, so somebody did it here.
            return one.found != one.before
        if self._is_unaccepted(one):
            return True
        if one.found == ABSENT and one.path not in self._touched("HEAD"):
            # This branch never had the file. If any commit did, it belongs to another branch.
            return one.before == link.file_print and one.path not in self._touched("--all", "--reflog")
        is_new_version = one.is_unknown and one.before not in (None, one.found)
        if self._is_uncommitted_elsewhere(link, link.path or one.path):
            return is_new_version
        if link.memory_id and not link.is_own and self._is_branch_only(self._root, one, one.found, "HEAD"):
            return True
        if commit := self._commit_of_link(one, *self._unmerged):
            since_fork = ("HEAD", f"^{commit}")
            # A squash or a rebase brings a version in another commit.
            was_merged = self._commit_of_link(one, *since_fork) is not None
            return was_merged or (one.is_unknown and one.path in self._versions(self._root, *since_fork))
        return link.checkout == self._checkout or is_new_version or self._commit_of_link(one, "HEAD") is not None

    def is_foreign(self, one: Difference) -> bool:
        """Whether the file is missing because only another branch has or had it."""
        return one.found == ABSENT and one.path not in self._touched("HEAD") and self._is_unaccepted(one)

    def _is_unaccepted(self, one: Difference) -> bool:
        """Whether the memory has a version from a branch that the default branch has not merged."""
        link, root = one.link, self._holder(one.link)
        if not link.memory_id:
            return False
        if self._is_branch_only(root, one, link.file_print, *_BRANCHES):
            return not link.is_own
        if link.file_print == ABSENT and not self._commit_of(root, one, ABSENT, "--all", "--reflog"):
            # No commit removed it: it was archived on a branch that never had it.
            return not link.is_own and link.checkout.startswith(self._host)
        # A deleted branch lives on in the reflog, unless its worktree was removed too.
        is_deleted = self._is_branch_only(root, one, link.file_print, "--reflog", *filter(None, [link.head]))
        return is_deleted and not self._commit_of_link(one, *self._unmerged)

    def _is_branch_only(self, root: str, one: Difference, fingerprint: str, *revisions: str) -> bool:
        """Whether these commits made this version, and the default branch has not got it since, even by a squash."""
        default = self._history(root).default_branches or ("HEAD",)
        commit = self._commit_of(root, one, fingerprint, *revisions, *(f"^{name}" for name in default))
        return commit is not None and not self._commit_of(root, one, fingerprint, *default, f"^{commit}")

    def _commit_of_link(self, one: Difference, *revisions: str) -> str | None:
        return self._commit_of(self._root, one, one.link.file_print, *revisions)

    def _commit_of(self, root: str, one: Difference, fingerprint: str, *revisions: str) -> str | None:
        """The latest of these commits that made this version of the file."""
        path = one.link.path if one.link.path and fingerprint == one.link.file_print else one.path
        versions = self._versions(root, *revisions).get(path, ())
        return next((commit for commit, data in versions if self._fingerprint(data, one.link.key) == fingerprint), None)

    def _holder(self, link: FileLink) -> str:
        """The checkout whose version the memory has, or this one if that is out of reach."""
        # Another machine's checkout keeps its host prefix, so it matches no folder here.
        root = link.checkout.removeprefix(self._host)
        return root if link.checkout not in ("", self._checkout) and Path(root, ".git").exists() else self._root

    def _is_uncommitted_elsewhere(self, link: FileLink, path: str) -> bool:
        root = self._holder(link)
        return root != self._root and self._fingerprint(self._committed(root)[path], link.key) != link.file_print

    @cached_property
    def _unmerged(self) -> tuple[str, ...]:
        return self._history(self._root).unmerged_revisions()

    @cached_property
    def _left_out(self) -> set[str]:
        return self._history(self._root).left_out()


def _history_of(root: str) -> FolderHistory:
    return FolderHistory(Git(root, _GIT_SECONDS), FOLDER)


def _fingerprint(data: bytes | None, key: str) -> str | None:
    """ABSENT if the file has another key: a merge can mistake one note for a rename of another."""
    try:
        note = None if data is None else parse(data)
    except InvalidInputError:
        return None
    return note.fingerprint() if note and note.key in (None, key) else ABSENT
