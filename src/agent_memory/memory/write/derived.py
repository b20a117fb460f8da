"""Saving what a model derived from other memories: an insight or a rule."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_memory.memory.write import indexing, linking
from agent_memory.records import Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import insights, memories
from agent_memory.text.paths import with_named

# Sources that share more files than this do not say which of them an insight is about.
_MAX_FILES = 5


def save_derived(
    tx: Tx,
    text: str,
    passages: indexing.Prepared,
    sources: Sequence[Memory],
    quotes: Mapping[int, str | None] = {},
    **fields: Any,
) -> Memory:
    moment = now()
    derived = Memory(
        id=memories.UNSAVED,
        text=text,
        role="insight",
        project=sources[0].project,
        files=with_named(_shared_files(sources), text),
        # It is never trusted more than its least trusted source, and never as much as a person.
        trust="imported" if any(one.trust == "imported" for one in sources) else "agent",
        author=tx.access.author,
        occurred_at=max(one.occurred_at for one in sources),
        created_at=moment,
        updated_at=moment,
    )
    derived = memories.insert(tx, replace(derived, **fields))
    indexing.attach(tx, derived, passages)
    linking.index_mentions(tx, derived)
    insights.add_sources(tx, derived.id, {one.id: quotes.get(one.id) for one in sources})
    return derived


def _shared_files(sources: Sequence[Memory]) -> list[str]:
    """Those that at least half of them have."""
    counts = Counter(path for one in sources for path in one.files)
    shared = [path for path, count in counts.items() if 2 * count >= len(sources)]
    return shared if len(shared) <= _MAX_FILES else []
