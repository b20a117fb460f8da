"""Which project a repository has. Hooks, tools and commands all ask here.

Each checkout that has been seen has a record. One that is unchanged since is recognised without running git.
"""

# ruff: noqa: PTH112, PTH116, PTH118, PTH119, PTH120
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.mcp_json import nearest_entry
from agent_memory.checkout.repository import GLOBAL_NAME, Repository, find_repository, folder_project, read_text
from agent_memory.state import Lock, read_state, state_folder, write_state

_REMOTE = r'(?m)^\s*\[remote "([^"]*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)'
_ADDRESS = r"(?:\w[\w+]*://)?(?:[^/]*@)?(?P<host>[\w.-]{2,})(?::\d+/|[:/]+)(?P<path>.+)"
# Leaves room for a suffix within the limit on names.
_NAME_CHARS = 90
_GIT_SECONDS = 0.4
_MAX_EARLIER = 10


class Checkout:
    """The attributes are saved under their own names."""

    def __init__(self, stored: object) -> None:
        self.project = ""
        self.folder = ""
        # Where it was before it moved.
        self.earlier: list[str] = []
        # Tells this .git folder from any other, wherever it moves on its disk.
        self.birth = ""
        self.remotes: list[str] = []
        # Its first commit, or in a very long history a later one. "?" where git could not tell.
        self.commit = ""
        self.installed = False
        if isinstance(stored, dict):
            blank = vars(self)
            blank.update({name: stored[name] for name in blank if type(stored.get(name)) is type(blank[name])})


@dataclass(frozen=True, slots=True)
class Found:
    # The project's key, which is "global" outside a repository.
    name: str
    # From the nearest .mcp.json.
    url: str | None = None
    # For the user, when a name in the settings was not used.
    notice: str | None = None


def find_project(folder: Path, named: str | None = None) -> Found:
    """The folder's project. `named` is the one that a hook's options give."""
    repository = find_repository(str(folder))
    entry, recorded = nearest_entry(str(folder), repository), GLOBAL_NAME
    if repository:
        own = nearest_entry(repository.outermost.root, repository.outermost).project
        recorded = project_of(repository, own and own.strip().casefold())
    return Found((named or entry.project or recorded).strip().casefold(), entry.url)


def project_of(
    repository: Repository, chosen: str | None = None, *, installed: bool = False, record: bool = True
) -> str:
    """The chosen name; else the one that this repository has had; else the first of its names that is free."""
    repository = repository.outermost
    now = Checkout({"folder": repository.main, "birth": _birth(repository), "remotes": _remotes(repository)})
    known = known_checkouts()
    # Of checkouts with one name, the last in the list is the one that was used last.
    for own in [one for one in known if os.path.basename(one.folder) == os.path.basename(now.folder)][-1:]:
        is_unchanged = (own.folder, own.birth, own.remotes) == (now.folder, now.birth, now.remotes)
        is_complete = own.installed >= installed and (own.commit or not repository.head)
        if is_unchanged and is_complete and chosen in (None, own.project):
            return own.project
    with _changing(record) as known:
        git = Git(repository.root, _GIT_SECONDS)
        present = _commits_present(git, [one.commit for one in known if one.commit.isalnum()])
        same = _same_checkout(now, known, present)
        related = same or next((one for one in reversed(known) if _same_repository(now, one, present)), None)
        taken = {one.project for one in known}
        free = (name for name in _candidate_names(repository.name, now) if name not in taken)
        now.project = chosen or (related.project if related else next(free))
        now.installed = installed or bool(same and same.installed)
        now.commit = same.commit if same and same.commit in present else _first_commit(git, repository)
        if same:
            now.earlier = [one for one in (*same.earlier, same.folder) if one != now.folder][-_MAX_EARLIER:]
            known.remove(same)
        known.append(now)
    return now.project


def project_of_folder(folder: str, chosen: str | None, *, record: bool = True) -> str:
    """For `install` in a folder that is no repository."""
    with _changing(record) as known:
        own = next((one for one in known if one.folder == folder), None) or Checkout({"folder": folder})
        taken = {one.project for one in known}
        free = (name for name in _candidate_names(folder_project(folder), own) if name not in taken)
        own.project, own.installed = chosen or own.project or next(free), True
        known[:] = [*(one for one in known if one is not own), own]
    return own.project


def project_named(spelling: str, branch: str) -> str | None:
    """The project of the known repository that goes by this name, path, owner and name, or URL."""
    typed = spelling.strip().replace("\\", "/").rstrip("/").removesuffix(".git").casefold()
    tail = f"/{_address(spelling.strip()) or typed.lstrip('/')}" if ":" in typed[2:] else f"/{typed.lstrip('/')}"
    fits = []
    for order, one in enumerate(known_checkouts()):
        repository = find_repository(one.folder) if os.path.isdir(one.folder) else None
        roots = repository.worktrees() if repository else [one.folder]
        places = (*roots, *one.remotes, *one.earlier, *(_submodules(one.folder) if repository else ()))
        if one.project == typed or any(f"/{place}".replace("\\", "/").casefold().endswith(tail) for place in places):
            # Two repositories may share a name. The one on that branch is meant, or else the one used last.
            is_on_branch = any(found and found.branch == branch for found in map(find_repository, roots))
            fits.append((is_on_branch, order, one.project))
    return max(fits)[-1] if fits else None


def checkouts_of(projects: Sequence[str]) -> list[Repository]:
    """Those that still exist, the installed ones alone if there are any."""
    own = [one for one in known_checkouts() if one.project in projects and os.path.isdir(one.folder)]
    chosen = [one for one in own if one.installed] or own
    return [found for one in chosen if (found := find_repository(one.folder)) and found.main == one.folder]


def places_of(repository: Repository) -> list[str]:
    """Its worktrees, and where it was before it moved."""
    earlier = (folder for one in known_checkouts() if one.folder == repository.main for folder in one.earlier)
    return list(dict.fromkeys([*repository.worktrees(), *(one for one in earlier if not os.path.isdir(one))]))


def belongs_to(folder: str, places: Sequence[str]) -> str | None:
    """The innermost of the places that holds the folder, unless that is in another repository inside it."""
    folder = os.path.realpath(folder)
    around = [place for place in places if os.path.join(folder, "").startswith(os.path.join(place, ""))]
    root = max(around, key=len, default=None)
    own = find_repository(folder) if root and os.path.isdir(root) else None
    return None if own and own.outermost.root != root else root


def known_checkouts() -> list[Checkout]:
    stored = read_state(_file()).get("checkouts")
    return [one for one in map(Checkout, stored) if one.project] if isinstance(stored, list) else []


@contextmanager
def _changing(record: bool) -> Iterator[list[Checkout]]:
    if not record:
        yield known_checkouts()
        return
    lock = Lock(f"{_file()}.lock")
    try:
        yield (known := known_checkouts())
        write_state(_file(), {"checkouts": list(map(vars, known))}, durable=True)
    finally:
        lock.release()


def _file() -> str:
    return state_folder("projects.json")


def _same_checkout(now: Checkout, known: Sequence[Checkout], present: set[str]) -> Checkout | None:
    """It has moved, or is still in its folder. Another repository that has taken that folder is not it."""
    moved = (one for one in known if one.birth == now.birth and not os.path.isdir(os.path.join(one.folder, ".git")))
    in_place = [one for one in reversed(known) if one.folder == now.folder]
    for one in in_place:
        if one.birth == now.birth:
            return one
    if found := next(moved, None):
        return found
    for one in in_place:
        unproven = not one.commit.isalnum() and not (one.remotes and now.remotes)
        if unproven or one.commit in present or _share_a_remote(now, one):
            return one
    return None


def _same_repository(now: Checkout, other: Checkout, present: set[str]) -> bool:
    """A first commit alone does not show it, since projects that began from one template share theirs."""
    if _share_a_remote(now, other):
        return True
    if now.remotes and other.remotes:
        return other.commit in present and os.path.basename(now.remotes[0]) == os.path.basename(other.remotes[0])
    is_like = os.path.basename(now.folder) == os.path.basename(other.folder) or not os.path.isdir(other.folder)
    return other.commit in present and is_like


def _share_a_remote(one: Checkout, other: Checkout) -> bool:
    """Two forks of one upstream are told apart. A clone's remote may be the other's folder."""
    return any(
        first.remotes[:1] and first.remotes[0] in (*second.remotes, second.folder)
        for first, second in ((one, other), (other, one))
    )


def _candidate_names(name: str, checkout: Checkout) -> Iterator[str]:
    origin = (checkout.remotes or [checkout.folder])[0]
    name, owner = name[:_NAME_CHARS], os.path.basename(os.path.dirname(origin)).casefold().strip()[:_NAME_CHARS]
    yield from (name, f"{owner}-{name}") if owner else (name,)
    for attempt in range(1000):
        yield f"{name}-{zlib.crc32(ascii((origin, attempt)).encode()) >> 8:06x}"


def _birth(repository: Repository) -> str:
    """Git writes this file once. An inode alone is soon used again."""
    with suppress(OSError):
        made = os.stat(os.path.join(repository.git_folder, "description"))
        return f"{made.st_ino} {made.st_mtime_ns}"
    with suppress(OSError):
        return str(os.stat(repository.git_folder).st_ino)
    return repository.git_folder


def _remotes(repository: Repository) -> list[str]:
    """Its origin and its upstream. Any other remote may be a library's."""
    urls = dict(re.findall(_REMOTE, read_text(os.path.join(repository.git_folder, "config"))))
    chosen = [urls[name] for name in ("origin", "upstream") if name in urls] or list(urls.values())[:1]
    local = (url.strip().removeprefix("file://") for url in chosen)
    return [
        _address(url) or os.path.realpath(os.path.join(repository.main, url)).removesuffix("/.git") for url in local
    ]


def _address(url: str) -> str | None:
    """As host/owner/name, the same over SSH and HTTPS, and without any credentials."""
    found = re.fullmatch(_ADDRESS, url) if ":" in url else None
    return found and f"{found['host']}/{found['path']}".rstrip("/").removesuffix(".git").casefold()


def _submodules(root: str) -> list[str]:
    paths = re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", read_text(os.path.join(root, ".gitmodules")))
    return [os.path.join(root, path) for path in paths]


def _commits_present(git: Git, commits: Sequence[str]) -> set[str]:
    with suppress(GitError):
        lines = git.run("cat-file", "--batch-check", given="\n".join(commits).encode()) if commits else b""
        return {line.split()[0] for line in lines.decode().splitlines() if " commit " in line}
    return set()


def _first_commit(git: Git, repository: Repository) -> str:
    if not repository.head:
        return ""
    try:
        return git.run("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--").decode().strip() or "?"
    except GitError:
        return repository.head or "?"
