"""Finding stale memories: those whose code has changed.

A note is stale if a file or a piece of code that it mentions existed when it was written, and is gone now. That depends
on the checkout, so it is never stored. When in doubt, a note is not marked.
"""

import hashlib
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.renames import later_name
from agent_memory.checkout.repository import Repository

# A note is often written before its work is committed. The commit is assumed to follow within this time.
_COMMIT_DELAY_SECONDS = 24 * 3600
_MAX_FILE_BYTES = 2 * 2**20
_MAX_REPORTED = 3
# Characters that a formatter may change, which are ignored.
_LAYOUT = r"""[\s"'`]"""


@dataclass(frozen=True)
class Quote:
    """A piece of code that a note quotes, or a name and the value on its line."""

    piece: str
    value: str = ""
    # The note says that it was removed, so its absence may be just what the note reports.
    retired: bool = False

    def __str__(self) -> str:
        return f"`{self.piece}`" + (f" with {self.value}" if self.value else "")

    def is_in(self, text: str) -> bool:
        parts = re.findall(r"\w+|[^\w\s\"'`]", self.piece)
        if not parts or not all(part in text for part in (*parts, self.value)):
            return False
        pattern = f"{_LAYOUT}*".join(map(re.escape, parts)) + r"(?!\w|\.\d)" * _is_word(parts[-1])
        if self.value:
            pattern += rf".{{0,80}}?(?<![\w.]){re.escape(self.value)}(?!\d|\.\d)"
        # The start is tested here: a pattern that opens with a literal is found many times faster.
        starts = (found.start() for found in re.finditer(pattern, text))
        return any(not (at and text[at - 1].isalnum() and _is_word(parts[0])) for at in starts)


@dataclass(frozen=True)
class Citation:
    """What one memory says about the code. A team's server sends it as JSON, for the user's machine to check."""

    id: int
    written_at: float
    # For each path, whether the note says that it was removed.
    files: Mapping[str, bool] = field(default_factory=dict)
    # The fields of each `Quote`.
    quotes: Sequence[tuple[str, str, bool]] = ()
    # For a document: its file, and that file's SHA-256 when it was loaded.
    origin: str = ""
    digest: str = ""

    @cached_property
    def paths(self) -> dict[str, bool]:
        """The files without any that lead out of the checkout."""
        return {path.rstrip("/"): retired for path, retired in self.files.items() if _is_inside_checkout(path)}


def find_stale(repository: Repository, citations: list[Citation], seconds: float) -> dict[int, str]:
    """The reason for each stale memory, by id."""
    tree, git = _WorkingTree(repository.root), Git(repository.root, seconds)
    stale = {}
    try:
        for citation in citations:
            if citation.origin and (reason := _changed_document(repository, tree, git, citation)):
                stale[citation.id] = reason
        if suspects := [citation for citation in citations if tree.may_differ(citation)]:
            history = _History(git, tree, suspects)
            for citation in suspects:
                if reasons := history.reasons(citation):
                    stale[citation.id] = "; ".join(reasons[:_MAX_REPORTED])
    except (GitError, OSError):
        pass
    return stale


class _WorkingTree:
    def __init__(self, root: str) -> None:
        self._root = Path(root)
        self._texts: dict[str, str | None] = {}

    def has(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    def file(self, path: str) -> Path | None:
        """None unless it is a regular file, and inside the checkout after links are resolved."""
        real = Path(os.path.realpath(self._root / path))
        return real if real.is_relative_to(self._root) and real.is_file() else None

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            file = self.file(path)
            is_readable = file and file.stat().st_size <= _MAX_FILE_BYTES
            self._texts[path] = file.read_bytes().decode(errors="replace") if file and is_readable else None
        return self._texts[path]

    def changed_since(self, path: str, moment: float) -> bool:
        status = file.stat() if (file := self.file(path)) else None
        return status is not None and max(status.st_mtime, status.st_ctime) >= moment - 1

    def missing_quotes(self, citation: Citation, paths: list[str]) -> list[Quote]:
        texts = [text for path in paths if (text := self.text(path))]
        quotes = (Quote(*fields) for fields in citation.quotes)
        return [quote for quote in quotes if not any(map(quote.is_in, texts))]

    def may_differ(self, citation: Citation) -> bool:
        """The usual case needs no git: the files are as they were, or all that is quoted is still in them."""
        paths = list(citation.paths)
        return not all(map(self.has, paths)) or (
            any(self.changed_since(path, citation.written_at) for path in paths)
            and bool(self.missing_quotes(citation, paths))
        )


class _History:
    """The cited files as they were. All notes are looked up together, in two or three calls of git."""

    def __init__(self, git: Git, tree: _WorkingTree, citations: list[Citation]) -> None:
        self._git, self._tree = git, tree
        self._commits = git.commits_since(int(min(citation.written_at for citation in citations)))
        self._past = self._read(self._wanted(citations, {}))
        # A note may give only the end of a path. Only files that have changed since need to be matched against it.
        known = {path for _, path in self._past}
        partial = {path for one in citations for path in one.paths if path not in known and not tree.has(path)}
        self._full_paths = self._complete(partial) if partial and len(self._commits) > 1 else {}
        if self._full_paths:
            self._past |= self._read(self._wanted(citations, self._full_paths))

    def _read(self, wanted: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
        return {key: content.decode(errors="replace") for key, content in self._git.contents(wanted).items()}

    def reasons(self, citation: Citation) -> list[str]:
        reasons, places = [], {}
        for named, retired in citation.paths.items():
            path = self._full_paths.get(named, named)
            if self._tree.has(path):
                places[path] = path
            elif self._texts(citation, path, retired) and not self._is_sparse(path):
                moved = later_name(self._git, path)
                reasons.append(f"{path} is now {moved}" if moved else f"{path} is gone")
                places |= {path: moved} if moved else {}
        gone: list[Quote] = []
        for quote in self._tree.missing_quotes(citation, list(places.values())):
            readable = (path for path, place in places.items() if self._tree.text(place) is not None)
            held = (path for path in readable if any(map(quote.is_in, self._texts(citation, path, quote.retired))))
            if not any(quote.piece in other.piece for other in gone) and (path := next(held, "")):
                gone.append(quote)
                reasons.append(f"{quote} is no longer in {places[path]}")
        is_ambiguous = reasons and any(map(self._matches_another_file, self._full_paths.keys() & citation.paths))
        return [] if is_ambiguous else reasons

    def _commits_around(self, citation: Citation) -> list[str]:
        """The commits that the note may describe: the last before it, and the first and last soon after it."""
        at, commits = citation.written_at, self._commits
        before = [commit for seconds, commit in commits if seconds <= max(at, 0)]
        # Git keeps whole seconds. A commit in the note's second may be later, unless the note took its time from one.
        start = int(at) if at % 1 else at + 1
        soon = [commit for seconds, commit in commits[1:] if start <= seconds <= at + _COMMIT_DELAY_SECONDS]
        return [before[-1], *soon[:1], *soon[-1:]]

    def _texts(self, citation: Citation, path: str, retired: bool) -> list[str]:
        commits = self._commits_around(citation)
        if retired:
            commits = commits[-1:] if time.time() > citation.written_at + _COMMIT_DELAY_SECONDS else []
        return [self._past[commit, path] for commit in commits if (commit, path) in self._past]

    def _wanted(self, citations: list[Citation], full: dict[str, str]) -> list[tuple[str, str]]:
        pairs = ((commit, path) for one in citations for commit in self._commits_around(one) for path in one.paths)
        return sorted({(commit, full.get(path, path)) for commit, path in pairs if not full or path in full})

    def _complete(self, partial: set[str]) -> dict[str, str]:
        # The first commit has no parent, and what changed since that commit is all that matters then.
        for _, start in self._commits[:2]:
            try:
                changed = self._git.names("diff-tree", "-r", "--name-only", "-z", start, "HEAD", "--")
            except GitError:
                continue
            found = {end: [path for path in changed if path.endswith(f"/{end}")] for end in partial}
            # A file that moved is listed twice, and was at the place that it has left.
            left = {end: [path for path in own if not self._tree.has(path)] or own for end, own in found.items()}
            return {end: paths[0] for end, paths in left.items() if len(paths) == 1 and _is_inside_checkout(paths[0])}
        return {}

    def _matches_another_file(self, end: str) -> bool:
        meant = self._full_paths[end]
        others = [path for path in self._git.names("ls-files", "-z") if path.endswith(f"/{end}") and path != meant]
        return bool(others) and (self._tree.has(meant) or others != [later_name(self._git, meant)])

    def _is_sparse(self, path: str) -> bool:
        return self._git.run("ls-files", "-t", "--", path).startswith(b"S")


def _changed_document(repository: Repository, tree: _WorkingTree, git: Git, citation: Citation) -> str | None:
    if not (path := repository.relative_path(citation.origin)):
        return None
    if tree.has(path):
        if not tree.changed_since(path, citation.written_at) or not (file := tree.file(path)):
            return None
        with file.open("rb") as opened:
            if hashlib.file_digest(opened, "sha256").hexdigest() == citation.digest:
                return None
    # Raises if this is not a checkout after all.
    git.run("rev-parse", "--git-dir")
    if tree.has(path):
        return f"{path} has changed since it was loaded"
    moved = later_name(git, path)
    return f"{path} is now {moved}" if moved else f"{path} is gone"


def _is_word(part: str) -> bool:
    return part[0].isalnum() or part[0] == "_"


def _is_inside_checkout(path: str) -> bool:
    """Judged by its spelling alone. Paths in .git do not count."""
    parts = path.rstrip("/").lower().split("/")
    return path.isprintable() and not {"", ".", "..", ".git"} & {*parts} and "\\" not in path and path[1:2] != ":"
