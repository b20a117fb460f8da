"""What consolidation derived, each with its sources."""

from collections.abc import Sequence

from agent_memory.dashboard import markup
from agent_memory.dashboard.data import live
from agent_memory.dashboard.widgets import paged
from agent_memory.memory.context import Context
from agent_memory.records import Memory
from agent_memory.schemas.memories import Hit
from agent_memory.store.queries import insights, listing, memories

_PAGE_SIZE = 5


@live
def show(ctx: Context) -> None:
    def fetch(limit: int, offset: int) -> list[tuple[Memory, list[Memory]]]:
        with ctx.read() as tx:
            found = listing.last_stored(tx, "insight", None, limit, offset)
            sources = insights.sources_of(tx, [insight.id for insight in found])
            return [(insight, list(memories.by_ids(tx, sources.get(insight.id, ())).values())) for insight in found]

    paged("insights", fetch, _draw, _PAGE_SIZE)


def _draw(page: Sequence[tuple[Memory, list[Memory]]]) -> None:
    if not page:
        markup.notice("No insights yet. A model derives them from two or more related memories.")
    for insight, sources in page:
        indented = markup.tag("div", *(markup.card(Hit.of(source)) for source in sources), class_="sources")
        markup.show(markup.card(Hit.of(insight), whole=True), indented)
