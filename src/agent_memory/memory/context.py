"""The context that every use case runs in: the process's components, and the caller's access."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from agent_memory.agents import ModelGateway
from agent_memory.config import Settings
from agent_memory.embedding import Embedder
from agent_memory.embedding.reranker import Reranker
from agent_memory.errors import StoreError
from agent_memory.memory.model_choice import ModelChooser
from agent_memory.memory.scheduler import Foreground, Wakeups
from agent_memory.records import OWNER, Access
from agent_memory.store import Store, Tx
from agent_memory.store.queries import projects
from agent_memory.store.queries.recalls import Recall

# Usage is only a hint: when the store cannot keep up, the oldest recalls are dropped.
_MAX_RECALLS = 2000


class Usage(NamedTuple):
    # Those that are marked as used, and linked to each other.
    ids: tuple[int, ...]
    recalls: tuple[Recall, ...]


class UsageLog:
    """Which memories were recalled together. Buffered in memory, so that a read never waits for a write."""

    def __init__(self) -> None:
        self._recalls: deque[Usage] = deque(maxlen=_MAX_RECALLS)

    def record(self, ids: Iterable[int], *recalls: Recall) -> None:
        usage = Usage(tuple(ids), recalls)
        if usage.ids or any(recall.tokens for recall in recalls):
            self._recalls.append(usage)

    def drain(self) -> list[Usage]:
        taken = []
        # Another thread may be draining too.
        with suppress(IndexError):
            for _ in range(len(self._recalls)):
                taken.append(self._recalls.popleft())
        return taken

    @property
    def waiting(self) -> bool:
        return bool(self._recalls)


class Here(NamedTuple):
    project: str
    folder: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """The components are shared by the process. A server makes a copy with each caller's `access`."""

    settings: Settings
    store: Store
    embedder: Embedder
    reranker: Reranker | None = None
    models: ModelGateway
    chooser: ModelChooser
    usage: UsageLog = field(default_factory=UsageLog)
    wakeups: Wakeups = field(default_factory=Wakeups)
    foreground: Foreground = field(default_factory=Foreground)
    # Seconds to wait for an embedder that is still loading, before going on without it.
    embedder_wait: float
    access: Access = OWNER
    # The default project.
    project: str | None = None
    # Where a command runs. A server learns of checkouts from `install`, hooks and commands.
    here: Here | None = None
    # The caller is this process's own user, on this machine. For nobody else is a path in a request read.
    is_local: bool = True
    # A person, not just an agent, has confirmed this call.
    user_confirmed: bool = False
    # Receives the progress messages of a long call.
    progress: Callable[[str], None] = lambda message: None

    def read(self) -> AbstractContextManager[Tx]:
        return self.store.read(self.access)

    def write(self) -> AbstractContextManager[Tx]:
        return self.store.write(self.access)

    def resolve_alias(self, project: str) -> str:
        """The current name of a project that may have been renamed. The next read reports a store that is broken."""
        with suppress(StoreError), self.store.read() as tx:
            return projects.aliases(tx).get(project, project)
        return project

    def can_embed(self) -> bool:
        return self.embedder.wait(self.embedder_wait)
