"""Whether a checkout still agrees with what a memory says of it.

A note is stale when a file or a quoted piece was there when it was written, and is not in the working tree now. That is
a fact about one checkout at one moment, so it is never stored. Where it cannot be told, nothing is claimed.
"""

# ruff: noqa: PTH113, PTH116, PTH118, PTH123, PTH202
import os
import re
import time

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.renames import later_name
from agent_memory.checkout.repository import Repository

# A note is often written before its work is committed, which is taken to happen within this time.
_SETTLING_SECONDS = 24 * 3600
_MAX_FILE_BYTES = 2 * 2**20
_MAX_REPORTED = 3
# Formatters change these, and nothing else with them.
_LAYOUT = r"""[\s"'`]"""


class Quote:
    """A piece of code in a note, or a name with the `value` that stands on its line."""

    def __init__(self, piece: str, value: str = "", retired: bool = False) -> None:
        self.piece, self.value = piece, value
        # Its sentence tells of a removal, so it may have gone with the very work that the note reports.
        self.retired = retired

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


class Citation:
    """What one memory says of the code. It crosses the wire as JSON, since a hook checks its own working tree."""

    def __init__(
        self,
        id: int,
        written_at: float,
        files: dict[str, bool] | None = None,
        quotes: list[tuple[str, str, bool]] | None = None,
        origin: str = "",
        digest: str = "",
    ) -> None:
        self.id, self.written_at = id, written_at
        # For each path, whether it is `retired`, as a quote can be.
        self.files = {path.rstrip("/"): retired for path, retired in (files or {}).items() if _is_plain(path)}
        self.quotes = [Quote(*quote) for quote in quotes or ()]
        # Of a document: its file, and the SHA-256 that it had.
        self.origin, self.digest = origin, digest


def find_stale(repository: Repository, citations: list[Citation], seconds: float) -> dict[int, str]:
    """By memory id, why it is stale."""
    tree, git = _WorkingTree(repository.root), Git(repository.root, seconds)
    stale = {}
    try:
        for citation in citations:
            if citation.origin and (reason := _changed_document(repository, tree, git, citation)):
                stale[citation.id] = reason
        if doubted := [citation for citation in citations if tree.may_differ(citation)]:
            history = _History(git, tree, doubted)
            for citation in doubted:
                if reasons := history.reasons(citation):
                    stale[citation.id] = "; ".join(reasons[:_MAX_REPORTED])
    except (GitError, OSError):
        pass
    return stale


class _WorkingTree:
    def __init__(self, root: str) -> None:
        self._root = root
        self._texts: dict[str, str | None] = {}

    def has(self, path: str) -> bool:
        return os.path.lexists(os.path.join(self._root, path))

    def file(self, path: str) -> str | None:
        """None unless it is a regular file, and inside the checkout after links are resolved."""
        real = os.path.realpath(os.path.join(self._root, path))
        return real if real.startswith(os.path.join(self._root, "")) and os.path.isfile(real) else None

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            self._texts[path] = None
            if (file := self.file(path)) and os.path.getsize(file) <= _MAX_FILE_BYTES:
                with open(file, "rb") as opened:
                    self._texts[path] = opened.read().decode(errors="replace")
        return self._texts[path]

    def changed_since(self, path: str, moment: float) -> bool:
        status = os.stat(file) if (file := self.file(path)) else None
        return status is not None and max(status.st_mtime, status.st_ctime) >= moment - 1

    def missing(self, quotes: list[Quote], paths: list[str]) -> list[Quote]:
        texts = [text for path in paths if (text := self.text(path))]
        return [quote for quote in quotes if not any(map(quote.is_in, texts))]

    def may_differ(self, citation: Citation) -> bool:
        """The usual case needs no git: the files are as they were, or all that is quoted is still in them."""
        paths = list(citation.files)
        return not all(map(self.has, paths)) or (
            any(self.changed_since(path, citation.written_at) for path in paths)
            and bool(self.missing(citation.quotes, paths))
        )


class _History:
    """The cited files as they were. All notes are looked up together, in two or three calls of git."""

    def __init__(self, git: Git, tree: _WorkingTree, citations: list[Citation]) -> None:
        self._git, self._tree = git, tree
        self._commits = git.commits_since(int(min(citation.written_at for citation in citations)))
        self._past = self._read(self._wanted(citations, {}))
        # Notes also give a path from some folder on. Only a file that has changed since can make one stale.
        known = {path for _, path in self._past}
        partial = {path for one in citations for path in one.files if path not in known and not tree.has(path)}
        self._whole = self._complete(partial) if partial and len(self._commits) > 1 else {}
        if self._whole:
            self._past |= self._read(self._wanted(citations, self._whole))

    def _read(self, wanted: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
        return {key: content.decode(errors="replace") for key, content in self._git.contents(wanted).items()}

    def reasons(self, citation: Citation) -> list[str]:
        reasons, places = [], {}
        for named, retired in citation.files.items():
            path = self._whole.get(named, named)
            if self._tree.has(path):
                places[path] = path
            elif self._texts(citation, path, retired) and not self._is_sparse(path):
                moved = later_name(self._git, path)
                reasons.append(f"{path} is now {moved}" if moved else f"{path} is gone")
                places |= {path: moved} if moved else {}
        gone: list[Quote] = []
        for quote in self._tree.missing(citation.quotes, list(places.values())):
            readable = (path for path, place in places.items() if self._tree.text(place) is not None)
            held = (path for path in readable if any(map(quote.is_in, self._texts(citation, path, quote.retired))))
            if not any(quote.piece in other.piece for other in gone) and (path := next(held, "")):
                gone.append(quote)
                reasons.append(f"{quote} is no longer in {places[path]}")
        is_ambiguous = reasons and any(map(self._has_namesake, self._whole.keys() & citation.files))
        return [] if is_ambiguous else reasons

    def _states(self, citation: Citation) -> list[str]:
        """The commits that the note may describe: the last before it, the next, and last the one that settled it."""
        at, commits = citation.written_at, self._commits
        before = [commit for seconds, commit in commits if seconds <= max(at, 0)]
        # Git keeps whole seconds. A commit in the note's second may be later, unless the note took its time from one.
        start = int(at) if at % 1 else at + 1
        soon = [commit for seconds, commit in commits[1:] if start <= seconds <= at + _SETTLING_SECONDS]
        return [before[-1], *soon[:1], *soon[-1:]]

    def _texts(self, citation: Citation, path: str, retired: bool) -> list[str]:
        states = self._states(citation)
        if retired:
            states = states[-1:] if time.time() > citation.written_at + _SETTLING_SECONDS else []
        return [self._past[commit, path] for commit in states if (commit, path) in self._past]

    def _wanted(self, citations: list[Citation], whole: dict[str, str]) -> list[tuple[str, str]]:
        pairs = ((commit, path) for one in citations for commit in self._states(one) for path in one.files)
        return sorted({(commit, whole.get(path, path)) for commit, path in pairs if not whole or path in whole})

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
            return {end: paths[0] for end, paths in left.items() if len(paths) == 1 and _is_plain(paths[0])}
        return {}

    def _has_namesake(self, end: str) -> bool:
        meant = self._whole[end]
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
        import hashlib

        with open(file, "rb") as opened:
            if hashlib.file_digest(opened, "sha256").hexdigest() == citation.digest:
                return None
    # It fails where this is no checkout after all.
    git.run("rev-parse", "--git-dir")
    if tree.has(path):
        return f"{path} has changed since it was loaded"
    moved = later_name(git, path)
    return f"{path} is now {moved}" if moved else f"{path} is gone"


def _is_word(part: str) -> bool:
    return part[0].isalnum() or part[0] == "_"


def _is_plain(path: str) -> bool:
    """Inside the checkout and outside .git, by its spelling."""
    parts = path.rstrip("/").lower().split("/")
    return path.isprintable() and not {"", ".", "..", ".git"} & {*parts} and "\\" not in path and path[1:2] != ":"
