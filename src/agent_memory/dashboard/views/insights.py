"""What consolidation derived, each with its sources."""

from collections.abc import Sequence

from agent_memory.dashboard import cards, markup, widgets
from agent_memory.memory.context import Context

_PAGE_SIZE = 5


def show(ctx: Context) -> None:
    def draw(page: Sequence[cards.Card]) -> None:
        if not page:
            markup.empty("No insights yet. A model derives them from related memories.", "agent-memory consolidate")
        for insight in page:
            sources = map(cards.draw, cards.by_ids(ctx, insight.sources or ()).values())
            markup.show(cards.draw(insight, chars=None), markup.tag("div", *sources, class_="sources"))

    widgets.paged(widgets.newest(ctx, ("insight",), None), draw, _PAGE_SIZE)
