"""Finding the work that left with a branch.

Git forgets a deleted branch, so only one that was checked out in this clone counts, as its reflog or a hook saw it.
Any other name may be a teammate's, another clone's, or long merged.
"""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_memory.checkout.git import Git, GitError
from agent_memory.checkout.repository import Repository
from agent_memory.state import file_name, state_folder
from agent_memory.state_model import StateModel
from agent_memory.undone.patches import Loss, net, read_patches
from agent_memory.undone.reverts import WORK_SECONDS

LIVE = ("--branches", "--remotes", "--tags")
MAX_BRANCHES = 100
_MAX_COMMITS, _REFLOG_ENTRIES = 200, 2000
# A hook notes the branch again after this time.
_NOTE_SECONDS = 60
_ENTRY = re.compile(r"(?m)^(\w+) \S+@\{(\d+)\} (.*)")
_MOVE = re.compile(r"checkout: moving from (\S+) to (\S+)|Branch: renamed refs/heads/(\S+) to refs/heads/(\S+)")


class Visit(NamedTuple):
    """From when until when a branch was checked out here, and its last commit then. A reset has no branch."""

    branch: str
    tip: str
    start: float
    end: float
    # The branch that was checked out next.
    then: str = ""


class _Visits(StateModel):
    visits: dict[str, Visit] = {}


_noted: dict[str, Visit] = {}


def note_visit(checkout: Repository) -> None:
    """A worktree's reflog is deleted with it."""
    branch, tip, last, now = checkout.branch, checkout.head, _noted.get(checkout.root), time.time()
    if branch and tip and not (last and last[:2] == (branch, tip) and now < last.end):
        kept = _noted_in(checkout)
        start = kept.visits.pop(branch, Visit(branch, tip, now, now)).start
        kept.visits[branch] = _noted[checkout.root] = Visit(branch, tip, start, now + _NOTE_SECONDS)
        kept.visits = dict(list(kept.visits.items())[-MAX_BRANCHES:])
        kept.save()


def live_branches(git: Git) -> dict[str, str]:
    """The reference of each name. A local branch goes before a remote's."""
    refs = git.run("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").decode(errors="replace")
    return {re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", ref): ref for ref in reversed(refs.split())}


def gone_visits(git: Git, checkout: Repository, live: Collection[str]) -> list[Visit]:
    """The latest last."""
    gone = (visit for visit in _visits(git, checkout) if visit.branch not in live)
    return sorted(gone, key=lambda visit: visit.end)[-MAX_BRANCHES:]


def find_dropped(
    git: Git, gone: Sequence[Visit], heads: Sequence[str], known: Sequence[Loss], shallow: set[str]
) -> list[Loss]:
    """What nothing leads to any more. Those that are `known` outlast the reflog, and the commits themselves."""
    left = {visit.tip: visit for visit in sorted(gone, key=lambda visit: (bool(visit.branch), visit.end))}
    losses = {loss.id: loss for loss in known}
    if not (tips := list({**losses, **left})):
        return []
    present = git.run("rev-list", "--no-walk", "--ignore-missing", *tips, "--").decode().split()
    lost = git.run("rev-list", *present, "--not", *LIVE, *heads, "--").decode().split() if present else []
    for tip in set(present).difference(lost):
        losses.pop(tip, None)
    for tip in set(tips).intersection(lost).difference(losses):
        with suppress(GitError):
            if loss := _loss(git, left[tip], heads, shallow):
                losses[tip] = loss
    return sorted(losses.values(), key=lambda loss: loss.end)[-MAX_BRANCHES:]


def _loss(git: Git, visit: Visit, heads: Sequence[str], shallow: set[str]) -> Loss | None:
    listed = git.run("rev-list", "--boundary", "--timestamp", visit.tip, "--not", *LIVE, *heads, "--")
    rows = [(int(at), commit) for at, commit in map(str.split, listed.decode().splitlines())]
    own, bases = [commit for _, commit in rows if commit[0] != "-"], [row for row in rows if row[1][0] == "-"]
    if not bases or len(own) > _MAX_COMMITS or shallow.intersection(own):
        return None
    if not (patches := [one for one in read_patches(git, own) if len(one.parents) == 1]):
        return None
    paths = dict.fromkeys(path for one in patches for path in one.texts)
    return Loss(
        id=visit.tip,
        reason=f"branch {visit.branch} was deleted without being merged" if visit.branch else "dropped by git reset",
        commits=tuple(one.commit for one in patches),
        by_file={path: net(one.by_file.get(path, frozenset()) for one in patches) for path in paths},
        written=frozenset().union(*(one.written for one in patches)),
        base=max(bases)[1][1:],
        # An earlier branch of this name may have been merged before this one began.
        start=max(visit.start - WORK_SECONDS, min(min(bases)[0], *(one.at for one in patches))),
        end=visit.end,
        branch=visit.branch,
    )


def _visits(git: Git, checkout: Repository) -> Iterator[Visit]:
    branches = dict(_noted_in(checkout).visits)
    linked = (f"worktrees/{folder.name}/HEAD" for folder in checkout.git_folder.glob("worktrees/*"))
    for head in ("main-worktree/HEAD", *linked):
        try:
            log = git.run("log", "-g", f"-{_REFLOG_ENTRIES}", "--date=unix", "--format=%H %gd %gs", head, "--")
        except GitError:
            continue
        tip, entered = "", dict[str, float]()
        for commit, at, action in reversed(_ENTRY.findall(log.decode(errors="replace"))):
            # Git keeps whole seconds.
            end = int(at) + 1
            if move := _MOVE.fullmatch(action):
                old, new = filter(None, move.groups())
                entered.setdefault(new, int(at))
                seen = branches.get(old)
                # Leaving a detached HEAD deletes nothing.
                if tip and old != tip and not (seen and seen.end - _NOTE_SECONDS > end):
                    branches[old] = Visit(old, tip, min(entered.get(old, 0), seen.start if seen else end), end, new)
            elif action.startswith("reset: ") and tip not in ("", commit):
                yield Visit("", tip, 0, end)
            tip = commit
    yield from branches.values()


def _noted_in(checkout: Repository) -> _Visits:
    return _Visits.load(Path(state_folder("visits"), file_name(str(checkout.git_folder))))
