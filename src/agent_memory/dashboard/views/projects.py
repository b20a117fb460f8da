"""Each project, and what it holds."""

from collections.abc import Sequence

from agent_memory.dashboard import cards, markup, widgets
from agent_memory.memory.admin.projects import list_projects
from agent_memory.memory.context import Context
from agent_memory.schemas.base import local_day
from agent_memory.schemas.projects import ProjectInfo


def show(ctx: Context) -> None:
    if not (projects := list_projects(ctx).projects):
        markup.empty("There is no project yet.", *markup.FIRST_COMMANDS)
        return
    widgets.paged(projects, _table, key="projects-page")
    markup.heading("Recent memories")
    recent = widgets.newest(ctx, ("note", "activity", "document"), widgets.choose_project(ctx))
    widgets.paged(recent, lambda page: cards.show(page, "It has none now.", markup.ADD_COMMAND))


def _table(page: Sequence[ProjectInfo]) -> None:
    rows = (
        (
            markup.link(one.name, "search", project=one.name),
            one.notes,
            one.activity,
            one.documents,
            local_day(one.newest) if one.newest else "",
        )
        for one in page
    )
    markup.table(("Project", "Notes", "Episodes and commits", "Documents", "Newest"), rows)
