"""Use cases that are imported when they are first called, so that a server starts with only what it is asked for."""

import pkgutil
import threading
from collections.abc import Callable
from typing import Any

# Two threads that import the same packages in a different order can deadlock or see half a module.
_importing = threading.Lock()
# The same for the MCP SDK and ADK, which share packages. They take seconds, which a use case must not wait for.
IMPORTING_FRAMEWORK = threading.Lock()


class Deferred:
    def __init__(self, name: str) -> None:
        """`name` is `module:function`, from the package of the use cases on."""
        self._name = f"agent_memory.memory.{name}"
        self._function: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        return self.load()(*arguments)

    def load(self) -> Callable[..., Any]:
        if self._function is None:
            with _importing:
                self._function = pkgutil.resolve_name(self._name)
        return self._function
