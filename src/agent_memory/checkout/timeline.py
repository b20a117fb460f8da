"""The commits that a note may describe, and those that came after it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from agent_memory.checkout.git import Git, fields

# A note is often written before its work is committed. The commit is assumed to follow within this time.
COMMIT_DELAY_SECONDS = 24 * 3600
# A squash merge brings that work later, and with a new date.
MERGE_DELAY_SECONDS = 30 * COMMIT_DELAY_SECONDS
# The branch is looked at this many days after a note.
_SAMPLES = (1, 3, 10, 30)
_MAX_FOLLOWING = 4
# More would not fit into a command line on Windows.
_MAX_PATHSPECS = 200


class Step(NamedTuple):
    commit: str
    at: float
    # It changed the note's files close to the note's time, and so may be the work that the note reports.
    is_close: bool = False
    # For one after the note, which may be anybody's, and counts only for what it changed.
    parent: str = ""


class _Commit(NamedTuple):
    authored_at: int
    committed_at: int
    # When HEAD's branch got it.
    landed_at: int
    parents: list[str]


class Timeline:
    """For notes written at these moments about these paths. Raises GitError."""

    def __init__(self, git: Git, moments: Collection[float]) -> None:
        self._git, self._moments = git, moments
        start = max(int(min(moments)) - COMMIT_DELAY_SECONDS, 0)
        # With an order, one merged commit with an old date would hide all its ancestors.
        listed = git.run("log", "--format=%H %at %ct %P", f"--max-age={start}", "HEAD", "--").decode()
        rows = {commit: rest for commit, *rest in map(str.split, listed.splitlines())}
        mainline, commit = [], next(iter(rows), "HEAD")
        while commit in rows:
            mainline.append(Step(commit, int(rows[commit][1])))
            commit = "".join(rows[commit][2:3])
        # The first is empty if the history starts after it.
        self._mainline = [Step(commit, 0), *reversed(mainline)]
        self._commits: dict[str, _Commit] = {}
        for step in self._mainline:
            waiting = [step.commit]
            while waiting:
                if (commit := waiting.pop()) in rows and commit not in self._commits:
                    self._commits[commit] = _Commit(
                        int(rows[commit][0]), int(rows[commit][1]), int(step.at), rows[commit][2:]
                    )
                    waiting += self._commits[commit].parents
        self._changed: dict[str, set[str]] = {}

    def changed_paths(self) -> list[str]:
        """Those that differ between the start and HEAD."""
        start = next(step.commit for step in self._mainline if step.commit)
        return self._git.names("diff-tree", "-r", "-t", "--name-only", "-z", start, "HEAD", "--")

    def read_changes(self, paths: Collection[str]) -> None:
        """Find out which of the paths were changed by each commit close to a note."""
        if not (close := {step.commit for moment in self._moments for step in self._close_to(moment)}):
            return
        options = ("--stdin", "-r", "-t", "--name-only", "-z", "--")
        given = "".join(f"{commit}\n" for commit in close).encode()
        changed: set[str] = set()
        for name in fields(
            self._git.run("diff-tree", *options, *(paths if len(paths) <= _MAX_PATHSPECS else ()), given=given)
        ):
            if name in close:
                changed = self._changed[name] = set()
            else:
                changed.add(name)

    def steps(self, moment: float, paths: Iterable[str]) -> list[Step]:
        """The branch a day before the note and at it, another branch's commit just before it, and what followed."""
        wanted = set(paths)
        own = [step for step in self._close_to(moment) if wanted & self._changed.get(step.commit, set())]
        earlier = [step._replace(parent="") for step in own if _is_before(step.at, moment)]
        following = own[len(earlier) :]
        # A commit of another branch stands for the files until the branch is merged.
        merged_at = max((self._commits[step.commit].landed_at for step in own), default=0)
        moments = (moment + days * COMMIT_DELAY_SECONDS for days in _SAMPLES)
        return [
            self._last_before(moment - COMMIT_DELAY_SECONDS),
            self._last_before(moment),
            *earlier[-1:],
            *following[:_MAX_FOLLOWING],
            *following[_MAX_FOLLOWING:][-1:],
            *(step for step in map(self._last_before, moments) if step.at >= max(merged_at, moment)),
            self._mainline[-1],
        ]

    def _last_before(self, moment: float) -> Step:
        return next(step for step in reversed(self._mainline) if not step.at or _is_before(step.at, moment))

    def _close_to(self, moment: float) -> list[Step]:
        """The commits made within a day of the note that the branch did not have yet, oldest first."""
        close = []
        # Parents first, which orders a series that was applied within one second.
        for commit, one in reversed(self._commits.items()):
            # A rebase makes a commit again, and the note may be from either time.
            times = [at for at in (one.authored_at, one.committed_at) if abs(at - moment) <= COMMIT_DELAY_SECONDS]
            if times and one.parents and not _is_before(one.landed_at, moment):
                close.append(Step(commit, times[0], True, one.parents[0]))
        return sorted(close, key=lambda step: step.at)


def _is_before(seconds: float, moment: float) -> bool:
    """Git keeps whole seconds, so a commit in the note's second may be later, unless the note has its time."""
    return seconds + 1 <= moment or seconds == moment
