"""Recognising a checkout after it has moved, and telling whether two checkouts are of one repository."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.repository import Repository, read_text

_REMOTE = re.compile(r'(?m)^\s*\[remote "([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)')
_URL = re.compile(r"(?:\w[\w+]*://)?(?:[^/]*@)?(?P<host>[\w.-]{2,})(?::\d+/|[:/]+)(?P<path>.+)")
# Git runs only for a new or changed checkout, and its answer decides the project for good.
_GIT_SECONDS = 5


@dataclass
class Checkout:
    """A record of projects.json: a repository, or a plain folder that has a `.mcp.json`."""

    folder: str = ""
    # The folders that it has moved from.
    earlier: list[str] = field(default_factory=list)
    # The inode and time of a file that is written once. They survive a move within a disk.
    birth: str = ""
    # Its origin, then its upstream.
    remotes: list[str] = field(default_factory=list)
    # Its first commit, or in a very long history a later one.
    commit: str = ""
    head: str = ""
    project: str = ""
    # The team's server that its settings name, if any.
    server: str = ""
    # Project names from its settings: those that it may use, and those that belong to another repository.
    granted: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    installed: bool = False

    @classmethod
    def at(cls, place: Repository | Path) -> "Checkout":
        """As it is on disk now."""
        if isinstance(place, Path):
            return cls(str(place), birth=_birth(place / ".mcp.json"))
        birth = _birth(place.git_folder / "description") or _birth(place.git_folder).partition(" ")[0]
        head = (place if place.root == place.main else Repository(place.main)).head or place.head
        return cls(place.main, birth=birth, remotes=_remotes(place), head=head or "")

    @property
    def names(self) -> set[str]:
        return {self.project, *self.granted}


class Comparison:
    """Compares a checkout with the recorded ones. Git is asked once which of their commits it contains."""

    def __init__(self, checkout: Checkout, known: list[Checkout]) -> None:
        self._checkout, self._known = checkout, known
        self._git = Git(checkout.folder, _GIT_SECONDS)
        self._contained: set[str] = set()
        commits = [commit for one in known for commit in (one.commit, one.head) if commit.isalnum()]
        if commits and (checkout.head or Path(checkout.folder, ".git").exists()):
            with suppress(GitError):
                lines = self._git.run("cat-file", "--batch-check", given="\n".join(commits).encode()).decode()
                self._contained = {line.split()[0] for line in lines.splitlines() if " commit " in line}

    def own_record(self) -> Checkout | None:
        """The checkout may have moved or been cloned again. Another repository may also have taken its folder."""
        now = self._checkout
        in_place = [one for one in reversed(self._known) if one.folder == now.folder]
        same_birth = [one for one in self._known if now.birth and one.birth == now.birth]
        matches = (
            *(one for one in in_place if one in same_birth),
            *(one for one in same_birth if not Path(one.folder, ".git").is_dir()),
            *(one for one in in_place if not one.commit.isalnum() and not (one.remotes and now.remotes)),
            *(one for one in in_place if self.is_same_repository(now, one)),
        )
        return next(iter(matches), None)

    def is_same_repository(self, checkout: Checkout, other: Checkout) -> bool:
        """A shared first commit is not enough, since all copies of a template have that."""
        if _is_clone_or_fork(checkout, other) or _is_clone_or_fork(other, checkout):
            return True
        if checkout.remotes and other.remotes:
            return other.commit in self._contained and Path(checkout.remotes[0]).name == Path(other.remotes[0]).name
        could_be_copy = Path(checkout.folder).name == Path(other.folder).name or not Path(other.folder).is_dir()
        return could_be_copy and (other.head or other.commit) in self._contained

    def first_commit(self, recorded: str) -> str:
        if recorded in self._contained:
            return recorded
        if not self._checkout.head:
            return ""
        try:
            return self._git.run("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--").decode().strip()
        except GitError:
            return self._checkout.head


def remote_address(url: str) -> str | None:
    """As host/owner/name: the same over SSH and HTTPS, and without credentials. None for a path."""
    found = _URL.fullmatch(url) if ":" in url else None
    return found and f"{found['host']}/{found['path']}".rstrip("/").removesuffix(".git").casefold()


def _is_clone_or_fork(checkout: Checkout, of: Checkout) -> bool:
    if not checkout.remotes:
        return False
    origin, *upstream = checkout.remotes
    addresses = (*of.remotes[:1], of.folder)
    # A copy of a template often keeps it as its upstream too, but only a fork keeps its name.
    return origin in addresses or any(url in addresses and Path(url).name in Path(origin).name for url in upstream)


def _birth(file: Path) -> str:
    try:
        status = file.stat()
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_mtime_ns}"


def _remotes(repository: Repository) -> list[str]:
    """Any remote but origin and upstream may be a library's."""
    urls = dict(_REMOTE.findall(read_text(repository.git_folder / "config")))
    chosen = [urls[name] for name in ("origin", "upstream") if name in urls] or list(urls.values())[:1]
    return [
        remote_address(url) or os.path.realpath(Path(repository.main, url)).removesuffix(f"{os.sep}.git")
        for url in (url.strip().removeprefix("file://") for url in chosen)
    ]
