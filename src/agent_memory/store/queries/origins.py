"""Which client's sessions a memory came from, which decides the models that may read it."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, and_, exists, select, union

from agent_memory.records import NO_CLIENT
from agent_memory.store.backend import Tx, batched
from agent_memory.store.tables import captures, insight_sources, memories

# On a team's server, a person's turns did not come from the client that the server runs.
_OWN_TURN = and_(captures.c.memory_id == memories.c.id, memories.c.author.is_(None))


def of(tx: Tx, ids: Collection[int]) -> dict[int, frozenset[str]]:
    """For each memory, the clients whose turns it is or was derived from."""
    found: dict[int, frozenset[str]] = dict.fromkeys(ids, frozenset())
    captured, is_activity = memories.outerjoin(captures, _OWN_TURN), memories.c.role == "activity"
    cited = captured.join(insight_sources, insight_sources.c.memory_id == memories.c.id)
    for batch in batched(ids):
        statements = [
            select(key, captures.c.client).select_from(rows).where(is_activity, key.in_(batch))
            for key, rows in ((memories.c.id, captured), (insight_sources.c.insight_id, cited))
        ]
        for id_, client in tx.execute(union(*statements)):
            found[id_] |= {client or NO_CLIENT}
    return found


def is_turn_of(clients: Collection[str]) -> ColumnElement[bool]:
    return exists().where(_OWN_TURN, captures.c.client.in_(sorted(clients)))
