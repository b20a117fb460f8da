"""Deciding whether a file that differs from its memory was really changed, or is just another branch's version.

Edits, pulls and reverts are changes. If the memory has a version that this checkout has not merged, the file counts as
changed only if it was also edited here, to a text that the memory never had.
"""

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
    """The keys whose file was edited or deleted. Git is asked only about what has changed since the last sync."""
    changed, differences = [], []
    for key in sorted(run.keys & run.links.keys()):
        link, found, seen = run.links[key], run.file_print(key), run.seen_files.get(key)
        # A purge blanks the path, so a purged memory's file can be found only in a checkout that has it.
        if found == link.file_print or not run.path(key):
            continue
        if take_files and found != ABSENT:
            changed.append(key)
        elif not seen or seen.file_print != found or seen.head not in (None, run.head):
            differences.append(Difference(link, run.path(key), found, seen.file_print if seen else None))
    if not differences:
        return changed
    with suppress(GitError):
        real = list(filter(Branches(run, differences).is_change, differences))
        # In the middle of a checkout, any file may be missing.
        if (run.repository.head or "") == run.head and not Path(run.repository.own_folder, "index.lock").exists():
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
        self._checkout, self._root = run.checkout, run.repository.root
        self._host = with_host(run.ctx, "")
        self._history = _history_of(self._root)
        self._paths = {path for one in differences for path in (one.path, one.link.path) if path}
        self._committed = cache(lambda folder: _history_of(folder).committed(self._paths))
        self._versions = cache(lambda *revisions: self._history.versions(self._paths, *revisions))
        self._touched = cache(lambda *revisions: {path for _, path in self._history.changes(*revisions)})
        self._fingerprint = cache(_fingerprint)

    def is_change(self, one: Difference) -> bool:
        link = one.link
        if one.found == ABSENT and one.path in self._left_out:
            return False
        if one.found != self._fingerprint(self._committed(self._root)[one.path], link.key):
            # Not committed, so somebody did it here.
            return one.found != one.before
        if one.found == ABSENT and one.path not in self._touched("HEAD"):
            # This branch never had the file. If any commit did, it belongs to another branch.
            return one.before == link.file_print and one.path not in self._touched("--all", "--reflog")
        is_new_version = one.is_unknown and one.before not in (None, one.found)
        if self._is_uncommitted_elsewhere(link, link.path or one.path):
            return is_new_version
        if commit := self._commit_of_link(one, *self._unmerged):
            since_fork = ("HEAD", f"^{commit}")
            # A squash or a rebase brings a version in another commit.
            was_merged = self._commit_of_link(one, *since_fork) is not None
            return was_merged or (one.is_unknown and one.path in self._versions(*since_fork))
        return link.checkout == self._checkout or is_new_version or self._commit_of_link(one, "HEAD") is not None

    def _commit_of_link(self, one: Difference, *revisions: str) -> str | None:
        """The latest of these commits that made the version that the memory follows."""
        link = one.link
        versions = self._versions(*revisions).get(link.path or one.path, ())
        return next((commit for commit, data in versions if self._fingerprint(data, link.key) == link.file_print), None)

    def _is_uncommitted_elsewhere(self, link: FileLink, path: str) -> bool:
        # Another machine's checkout keeps its host prefix, so it matches no folder here.
        root = link.checkout.removeprefix(self._host)
        if link.checkout in ("", self._checkout) or not Path(root, ".git").exists():
            return False
        return self._fingerprint(self._committed(root)[path], link.key) != link.file_print

    @cached_property
    def _unmerged(self) -> tuple[str, ...]:
        return self._history.unmerged_revisions()

    @cached_property
    def _left_out(self) -> set[str]:
        return self._history.left_out()


def _history_of(root: str) -> FolderHistory:
    return FolderHistory(Git(root, _GIT_SECONDS), FOLDER)


def _fingerprint(data: bytes | None, key: str) -> str | None:
    """ABSENT if the file has another key: a merge can mistake one note for a rename of another."""
    try:
        note = None if data is None else parse(data)
    except InvalidInputError:
        return None
    return note.fingerprint() if note and note.key in (None, key) else ABSENT
