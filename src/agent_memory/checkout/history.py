"""The versions that the files of one folder have had: on this branch, on other branches, and in stashes."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from agent_memory.checkout.git import Git

# A merge is listed for the files that differ from all of its parents.
_LOG = ("log", "--full-history", "--date-order", "-c", "--name-only", "--no-renames", "-z", "--format=%H")


class FolderHistory:
    """Paths are relative to the folder. A version is a file's bytes, or None for no file. Raises GitError."""

    def __init__(self, git: Git, folder: str) -> None:
        self._git, self._prefix = git, f"{folder}/"

    def committed(self, paths: Collection[str]) -> dict[str, bytes | None]:
        return dict(zip(paths, self._read([("HEAD", path) for path in paths]), strict=True))

    def versions(self, paths: Collection[str], *revisions: str) -> dict[str, list[tuple[str, bytes | None]]]:
        """Each with the commit that made it, newest first."""
        changes = [(commit, path) for commit, path in self.changes(*revisions) if path in paths]
        found = defaultdict(list)
        for (commit, path), content in zip(changes, self._read(changes), strict=True):
            found[path].append((commit, content))
        return found

    def changes(self, *revisions: str) -> list[tuple[str, str]]:
        """Commits and paths. HEAD may have no commit yet."""
        changes, commit = [], ""
        for name in self._git.names(*_LOG, "--ignore-missing", *revisions, "--", self._prefix):
            if (name := name.lstrip("\n")).startswith(self._prefix):
                changes.append((commit, name.removeprefix(self._prefix)))
            elif name:
                commit = name
        return changes

    def unmerged_revisions(self) -> tuple[str, ...]:
        """Revisions for every commit that HEAD lacks. `--all` alone would cover only the latest stash."""
        return "--all", *self._git.run("stash", "list", "--format=%H").decode().split(), "^HEAD"

    @cached_property
    def references(self) -> str:
        """Each with its commit and, if it is symbolic, its target. So this changes whenever a branch or stash does."""
        return self._git.run("for-each-ref", "--format=%(refname) %(objectname) %(symref)").decode(errors="replace")

    @cached_property
    def default_branches(self) -> tuple[str, ...]:
        """The local and remote references of the branch that work is merged into."""
        rows = [line.split(" ") for line in self.references.split("\n") if line]
        named = {target.split("/", 3)[-1] for name, _, target in rows if target and name == "refs/remotes/origin/HEAD"}
        own = "|".join(map(re.escape, {"main", "master", *named}))
        return tuple(
            name
            for name, *_ in rows
            if re.fullmatch(rf"refs/(?:heads|remotes/origin|remotes/upstream)/(?:{own})", name)
        )

    def left_out(self) -> set[str]:
        """The files that a sparse checkout leaves out."""
        listed = self._git.names("ls-files", "-t", "-z", "--", self._prefix)
        return {line[2:].removeprefix(self._prefix) for line in listed if line.startswith("S ")}

    def _read(self, wanted: Sequence[tuple[str, str]]) -> list[bytes | None]:
        whole = [(commit, self._prefix + path) for commit, path in wanted]
        return list(map(self._git.contents(whole).get, whole)) if whole else []
