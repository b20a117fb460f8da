"""Following a file through renames, forwards and backwards."""

import os
import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from agent_memory.checkout.git import Git, GitError, fields
from agent_memory.checkout.repository import Repository
from agent_memory.state import read_state, state_folder, write_state

_RENAMES = ("-M", "--diff-filter=R", "--name-status", "-z")
_OF_COMMITS = (*_RENAMES, "--format=", "--first-parent", "-m")
_MAX_STEPS = 5
# The first look at a history goes back this far, or as far as it gets in that time.
_COMMITS, _SECONDS = 2000, 0.6
_MAX_KEPT = 2000


def later_name(git: Git, path: str) -> str | None:
    """Where a missing file is now. Renames are followed one by one, since edits soon hide the likeness from git."""
    staged = dict(_pairs(git.names("diff-index", "--cached", *_RENAMES, "HEAD", "--")))
    for _ in range(_MAX_STEPS):
        moves = staged
        if path not in moves and (last := git.run("rev-list", "-1", "--first-parent", "HEAD", "--", path).strip()):
            moves = dict(_pairs(git.names("show", *_OF_COMMITS, last.decode(), "--")))
        if path not in moves:
            return None
        if os.path.lexists(Path(git.root, path := moves[path])):
            return path
    return None


def earlier_names(repository: Repository, path: str) -> list[str]:
    """The file's old paths that no other file uses now. Cached, so git runs only after HEAD has moved."""
    return _traced_back(repository, _recent_renames(repository), path)


def all_earlier_names(repository: Repository, git: Git) -> dict[str, list[str]]:
    """`earlier_names` of every renamed file, also where the rename is only staged."""
    staged = _pairs(git.names("diff-index", "--cached", *_RENAMES, "HEAD", "--")) if repository.head else []
    before = _recent_renames(repository) | {new: old for old, new in staged}
    return {path: _traced_back(repository, before, path) for path in before}


def _traced_back(repository: Repository, before: Mapping[str, str], path: str) -> list[str]:
    names = [path]
    while len(names) <= _MAX_STEPS and (old := before.get(names[-1])) and old not in names:
        names.append(old)
    return [name for name in names[1:] if not os.path.lexists(Path(repository.root, name))]


def _recent_renames(repository: Repository) -> dict[str, str]:
    """From each new path to the old one."""
    return _renames_up_to(repository.root, repository.head)


@lru_cache(maxsize=16)
def _renames_up_to(root: str, head: str | None) -> dict[str, str]:
    file = state_folder(f"renames/{zlib.crc32(ascii(root).encode()):08x}.json")
    cached = read_state(file)
    seen, before = str(cached.get("head")), cached.get("before")
    if cached.get("root") != root or not isinstance(before, dict):
        seen, before = "", {}
    if not head or head == seen:
        return before
    log = ("log", *_OF_COMMITS, "--ignore-missing", head)
    git = Git(root, _SECONDS)
    try:
        # Git would count only the commits that pass the filter, so the oldest commit is found first.
        end = git.run("rev-list", "--first-parent", f"--skip={_COMMITS}", "-1", head, "--").decode().strip()
        found = git.run(*log, *(f"^{commit}" for commit in (seen, end) if commit.isalnum()), "--")
    except GitError as failure:
        found = failure.partial
    newest_last = {new: old for old, new in reversed(_pairs(fields(found)))}
    before = dict(list((before | newest_last).items())[-_MAX_KEPT:])
    write_state(file, {"root": root, "head": head, "before": before})
    return before


def _pairs(listed: list[str]) -> list[tuple[str, str]]:
    """Each rename is listed as its status, its old path and its new one."""
    return list(zip(listed[1::3], listed[2::3], strict=False))
