"""Saving an insight that a model wrote, linked to the memories that it came from."""

from collections.abc import Sequence

from agent_memory.memory.write import indexing, linking
from agent_memory.records import Kind, Memory, now
from agent_memory.store import Tx
from agent_memory.store.queries import insights, memories


def save_insight(
    tx: Tx, text: str, passages: indexing.Prepared, sources: Sequence[Memory], kind: Kind = "general", source: str = ""
) -> Memory:
    moment = now()
    insight = Memory(
        id=memories.UNSAVED,
        text=text,
        role="insight",
        kind=kind,
        source=source,
        project=sources[0].project,
        # An insight is never trusted more than its least trusted source, and never as much as a person.
        trust="imported" if any(one.trust == "imported" for one in sources) else "agent",
        author=tx.access.author,
        occurred_at=max(one.occurred_at for one in sources),
        created_at=moment,
        updated_at=moment,
    )
    insight = memories.insert(tx, insight)
    indexing.attach(tx, insight, passages)
    linking.index_mentions(tx, insight)
    insights.add_sources(tx, insight.id, [one.id for one in sources])
    return insight
