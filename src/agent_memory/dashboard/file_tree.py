"""A project's files and folders, each with the memories about it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from agent_memory.text.paths import base_name, is_same_file


@dataclass(slots=True)
class TreeNode:
    path: str
    # False where the checkout is known and does not have it.
    exists: bool
    # About it, or about anything in it.
    memory_ids: list[int] = field(default_factory=list)
    children: dict[str, "TreeNode"] = field(default_factory=dict)
    # A renamed file's old paths.
    earlier: Sequence[str] = ()


class FileTree:
    def __init__(
        self,
        files_by_memory: Mapping[int, Iterable[str]],
        tracked: Iterable[str] | None,
        earlier_names: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`tracked` are the checkout's files. Without them, the tree has the paths that memories name."""
        self.root = TreeNode("", exists=True)
        # By base name: each path that is or was in the checkout, with its path today.
        self._by_name: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for path in tracked or ():
            for entry in self._add(path, exists=True):
                entry.earlier = (earlier_names or {}).get(entry.path, ())
                for name in (*entry.earlier, entry.path):
                    self._by_name[base_name(name)][name] = entry.path
        entries = cache(lambda path: [self.root, *self._add(self._completed(path), exists=tracked is None)])
        for memory_id, paths in files_by_memory.items():
            for entry in (entry for path in paths for entry in entries(path)):
                if not entry.memory_ids or entry.memory_ids[-1] != memory_id:
                    entry.memory_ids.append(memory_id)

    def ancestry(self, path: str) -> list[TreeNode] | None:
        """From the root to that entry. None if there is none."""
        ancestry = [self.root]
        for name in _names(self._completed(path)):
            if name not in ancestry[-1].children:
                return None
            ancestry.append(ancestry[-1].children[name])
        return ancestry

    def paths_with(self, part: str) -> list[str]:
        """In any case, the shortest first."""
        found, waiting = [], [self.root]
        for entry in waiting:
            waiting += entry.children.values()
            found += [entry.path] if part.casefold() in entry.path.casefold() else []
        return sorted(found, key=len)

    def _completed(self, path: str) -> str:
        """A note may give a file's old path, or only its end. That is completed if exactly one file matches."""
        known = self._by_name.get(base_name(path), {})
        fitting = {
            now for whole, now in known.items() if whole.endswith(path.rstrip("/")) and is_same_file(whole, path)
        }
        return known.get(path) or (fitting.pop() if len(fitting) == 1 else path)

    def _add(self, path: str, *, exists: bool) -> Iterator[TreeNode]:
        entry = self.root
        for name in _names(path):
            if name not in entry.children:
                entry.children[name] = TreeNode(f"{entry.path}/{name}".lstrip("/"), exists)
            entry = entry.children[name]
            yield entry


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name]
