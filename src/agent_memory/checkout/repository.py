"""Finding a folder's repository. This runs on every hook, so it reads git's files wherever they are plain text."""

# On paths of every tool call, pathlib takes longer than the system calls.
# ruff: noqa: PTH110, PTH111, PTH113, PTH118, PTH120, PTH123
import os
import re
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

GLOBAL_NAME = "global"
_WORKTREE = re.compile(r"(?:\.\w+/|\.)?worktrees/[^/]+/")
# What the file HEAD says where references are kept in a reftable.
_REFTABLE_HEAD = "ref: refs/heads/.invalid"
_GIT_SECONDS = 1.0
# A refusal is asked again after this time, as the user may have fixed its cause.
_RETRY_SECONDS = 60


class Repository:
    """One worktree. `root` is its top folder, and `main` that of the repository's first worktree."""

    def __init__(self, root: str) -> None:
        self.root = root
        # In a worktree or a submodule, .git is a file that names the real folder. Only a worktree's has a commondir.
        self.own_folder = Path(root, read_text(Path(root, ".git")).removeprefix("gitdir:").strip() or ".git")
        common = read_text(self.own_folder / "commondir").strip()
        self.git_folder = Path(os.path.realpath(self.own_folder / common))
        is_bare = not self.git_folder.name.startswith(".")
        self.main = str(self.git_folder if is_bare else self.git_folder.parent) if common else root

    @property
    def name(self) -> str:
        return default_project(self.main)

    @property
    def outermost(self) -> "Repository":
        """Itself, or for a submodule the repository that contains it."""
        parent = find_repository(Path(self.main).parent)
        if not parent or parent.root == self.main:
            return self
        is_submodule = self.main in parent.submodules() or self.git_folder.is_relative_to(parent.own_folder / "modules")
        return parent.outermost if is_submodule else self

    @property
    def branch(self) -> str | None:
        head = read_text(f"{self.own_folder}/HEAD").strip()
        if head == _REFTABLE_HEAD:
            head = f"ref: {self._from_reftable('symbolic-ref', 'HEAD')}"
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None

    @property
    def head(self) -> str | None:
        """The current commit. None before the first."""
        head = read_text(f"{self.own_folder}/HEAD").strip()
        if head == _REFTABLE_HEAD:
            head = self._from_reftable("rev-parse", "--verify", "HEAD")
        elif head.startswith("ref: refs/") and ".." not in head:
            name = head.removeprefix("ref: ")
            if not (head := read_text(f"{self.git_folder}/{name}").strip()):
                before, found, _ = read_text(self.git_folder / "packed-refs").partition(f" {name}\n")
                head = found and before.rpartition("\n")[2]
        return head if head.isalnum() else None

    @property
    def used_at(self) -> float:
        """When git last staged, committed or switched anything here."""
        files = (self.own_folder / name for name in ("HEAD", "index", "logs/HEAD", "reftable/tables.list"))
        times = [0.0]
        for file in files:
            with suppress(OSError):
                times.append(file.stat().st_mtime)
        return max(times)

    def relative_path(self, file: str) -> str | None:
        """From the root of whichever worktree holds the file. None for a file outside the repository."""
        parent, name = os.path.split(Path(file))
        root = _nearest_root(folder := os.path.realpath(parent)) or self.root
        if root != self.root and Repository(root).git_folder != self.git_folder:
            root = self.root
        if not os.path.normcase(os.path.join(folder, "")).startswith(os.path.normcase(start := os.path.join(root, ""))):
            return None
        # A worktree that has been removed is known only by where it was, as in .claude/worktrees/NAME.
        path = os.path.join(folder, name)[len(start) :].replace(os.sep, "/") or "."
        worktree = _WORKTREE.match(path)
        return path[worktree.end() :] if worktree and not Path(root, worktree[0]).exists() else path

    def worktrees(self) -> list[str]:
        links = sorted(self.git_folder.glob("worktrees/*/gitdir"))
        return [self.main, *(os.path.normpath((link.parent / read_text(link).strip()).parent) for link in links)]

    def submodules(self) -> list[str]:
        paths = re.findall(r'(?m)^\s*path\s*=\s*"?(.+?)"?\s*$', read_text(Path(self.root, ".gitmodules")))
        return [str(Path(self.root, path)) for path in paths]

    def _from_reftable(self, *command: str) -> str:
        """Only git can read one. Each change of a reference rewrites the list of tables, which dates the answer."""
        tables = [read_text(folder / "reftable/tables.list") for folder in (self.own_folder, self.git_folder)]
        with suppress(TimeoutError):
            return _ask_git(self.root, command, (*tables, time.monotonic() // _RETRY_SECONDS))
        return ""


@lru_cache(maxsize=256)
def _ask_git(root: str, command: tuple[str, ...], _as_of: object) -> str:
    """Empty if git refuses. Running out of time raises, so that it is not cached."""
    # The hook command imports this module, and starts faster without subprocess.
    from agent_memory.checkout.git import Git, GitError, GitTimeoutError

    try:
        return Git(root, _GIT_SECONDS).run(*command).decode(errors="surrogateescape").strip()
    except GitTimeoutError:
        raise TimeoutError from None
    except GitError:
        return ""


def default_project(folder: str) -> str:
    name = Path(folder).name.removesuffix(".git").strip().casefold()
    return f"{name}-repo" if name in (GLOBAL_NAME, "") else name


def find_repository(folder: str | Path) -> Repository | None:
    root = _nearest_root(os.path.realpath(folder))
    return Repository(root) if root else None


def _nearest_root(real_folder: str) -> str | None:
    """A home folder that is kept in git does not count, or everything in it would be one project."""
    root, inner = real_folder, None
    while root != inner:
        if os.path.exists(os.path.join(root, ".git")) and not _is_home(root):
            return root
        root, inner = os.path.dirname(root), root
    return None


def _is_home(folder: str) -> bool:
    return os.path.normcase(folder) == os.path.normcase(os.path.realpath(os.path.expanduser("~")))


def ancestors(folder: str | Path) -> list[Path]:
    """The folder itself first. Unlike `Path.resolve`, `realpath` does not fail on a loop of links."""
    real = Path(os.path.realpath(folder))
    return [real, *real.parents]


def read_text(path: str | Path) -> str:
    """Empty unless it is a regular file that can be read: a repository may hold a link to an endless device."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb", buffering=0) as file:
            return file.read().decode("utf-8-sig", "surrogateescape")
    except OSError:
        return ""
