"""Letting a client call our tools that only read or add, without asking the user each time."""

from collections.abc import Iterator, Sequence
from typing import Any

from agent_memory.clients import Client
from agent_memory.installation.edits import File
from agent_memory.installation.settings import Json, child, lookup

TOOLS = (
    *("search_memories", "query_memory", "get_memories", "related_memories", "read_document", "memory_stats"),
    *("ingest_memory", "consolidate_memories"),
)


class Approvals:
    """Each tool's is one value, in one place in the client's file: an array's element, or an object's member."""

    def __init__(self, client: Client, repository: str) -> None:
        self._settings = {tool: _only_value(client.approval(tool, repository)) for tool in TOOLS}

    def containers(self) -> Iterator[tuple[str, ...]]:
        """The keys of the objects and arrays that hold them."""
        for keys, value in self._settings.values():
            yield from (keys[:length] for length in range(1, len(keys) + isinstance(value, list)))

    def given_in(self, files: Sequence[File]) -> list[str]:
        contents = [file.content() for file in files]
        return [tool for tool in TOOLS if any(self._is_in(content, tool) for content in contents)]

    def add(self, file: File) -> None:
        """A tool that the user has set another mode for keeps it."""
        content = file.content()
        for tool, (keys, value) in self._settings.items():
            parent = content
            for key in keys[:-1]:
                parent = child(file, parent, key, dict)
            if not isinstance(value, list):
                parent.setdefault(keys[-1], value)
            elif not self._is_in(content, tool):
                child(file, parent, keys[-1], list).extend(value)
        file.set_content(content)

    def remove(self, content: Json, kept: Sequence[str]) -> None:
        for tool, (keys, value) in self._settings.items():
            if tool in kept or not self._is_in(content, tool):
                continue
            if isinstance(value, list):
                lookup(content, keys).remove(value[0])
            else:
                del lookup(content, keys[:-1])[keys[-1]]

    def _is_in(self, content: Json, tool: str) -> bool:
        keys, value = self._settings[tool]
        found = lookup(content, keys)
        return isinstance(found, list) and value[0] in found if isinstance(value, list) else bool(found == value)


def _only_value(setting: Any) -> tuple[tuple[str, ...], Any]:
    keys: list[str] = []
    while isinstance(setting, dict):
        [(key, setting)] = setting.items()
        keys.append(key)
    return tuple(keys), setting
