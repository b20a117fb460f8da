"""Wiring: the components of one running agent-memory, and their start and shutdown."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

from agent_memory.agents import ModelGateway
from agent_memory.config import Settings
from agent_memory.embedding import Embedder
from agent_memory.embedding.reranker import load_reranker
from agent_memory.memory import allowance
from agent_memory.memory.admin.backups import back_up_on_schedule
from agent_memory.memory.admin.heap import trim
from agent_memory.memory.admin.projects import share_aliases
from agent_memory.memory.context import Context
from agent_memory.memory.curate.consolidate import consolidate_on_schedule
from agent_memory.memory.curate.maintain import maintain_on_schedule
from agent_memory.memory.documents.inbox import watch_inbox
from agent_memory.memory.documents.media import describe_pending
from agent_memory.memory.model_choice import ModelChooser
from agent_memory.memory.recall import usage
from agent_memory.memory.scheduler import Scheduler
from agent_memory.memory.sessions.commits import learn_new_commits
from agent_memory.memory.sessions.old_lines import fill_in_lines
from agent_memory.memory.transfer import adoption
from agent_memory.memory.write.enrich import enrich_pending
from agent_memory.memory.write.reindex import embed_pending
from agent_memory.store import Store


def _preload_agents(ctx: Context) -> float:
    """At the server's start and each session's. The embedder comes first, as the first search waits for it."""
    ctx.embedder.wait(SERVER_EMBEDDER_WAIT)
    ctx.models.preload()
    return math.inf


def _end_pause(ctx: Context) -> None:
    """A new key or PATH takes a restart, after which nothing should wait."""
    with ctx.read() as tx:
        paused = allowance.current_pause(tx, ctx.models.choice())
    if paused:
        with ctx.write() as tx:
            allowance.resume(tx)
        ctx.wakeups.wake("enrich")


_BACKGROUND_TASKS: dict[str, Callable[[Context], float | None]] = {
    "agents": _preload_agents,
    "resume": _end_pause,
    "enrich": enrich_pending,
    "embed": embed_pending,
    "consolidate": consolidate_on_schedule,
    "upkeep": maintain_on_schedule,
    "inbox": watch_inbox,
    "documents": describe_pending,
    "backup": back_up_on_schedule,
    "commits": learn_new_commits,
    "lines": fill_in_lines,
    "aliases": share_aliases,
    "heap": trim,
}
# A server waits for a model that loads from disk, but not for its download. A single command waits for both.
SERVER_EMBEDDER_WAIT = 3.0
COMMAND_EMBEDDER_WAIT = 300.0
# Imports and background tasks keep the interpreter busy, so whoever started a server is served first.
_BACKGROUND_AFTER_SECONDS = 0.5


class App:
    def __init__(
        self,
        settings: Settings,
        *,
        read_only: bool = False,
        embedder: Embedder | None = None,
        embedder_wait: float = COMMAND_EMBEDDER_WAIT,
    ) -> None:
        store = Store(settings, read_only=read_only)
        chooser = ModelChooser(settings, store)
        self.context = Context(
            settings=settings,
            store=store,
            embedder=embedder or Embedder(settings.embedding_model),
            reranker=load_reranker(settings.reranker),
            models=ModelGateway(settings, chooser.current, partial(allowance.metered, settings, store)),
            chooser=chooser,
            embedder_wait=embedder_wait,
        )
        self._scheduler: Scheduler | None = None
        if not read_only:
            adoption.adopt_if_foreign(self.context)

    def start_background(self) -> None:
        """Load the embedder and the agents, and run the background tasks, all without making the caller wait."""
        self.context.embedder.start()
        if self.context.reranker:
            self.context.reranker.start()
        tasks = {name: partial(task, self.context) for name, task in _BACKGROUND_TASKS.items()}
        self._scheduler = Scheduler(self.context.wakeups, tasks, _BACKGROUND_AFTER_SECONDS)

    def begin_stop(self) -> None:
        """End model calls and background tasks, so that calls in flight can reply at once."""
        self.context.wakeups.stop()
        self.context.models.close()

    def close(self) -> None:
        self.begin_stop()
        if self._scheduler:
            self._scheduler.join()
        usage.flush_before_closing(self.context)
        self.context.embedder.close()
        if self.context.reranker:
            self.context.reranker.close()
        self.context.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
