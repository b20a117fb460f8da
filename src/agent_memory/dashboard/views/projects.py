"""Each project, and what it holds."""

from collections.abc import Sequence

from agent_memory.dashboard import cards, markup, times, widgets
from agent_memory.memory.admin.projects import list_projects
from agent_memory.memory.context import Context
from agent_memory.schemas.projects import ProjectInfo

_ROWS = 25


def show(ctx: Context) -> None:
    if not (projects := list_projects(ctx).projects):
        markup.empty("There is no project yet.", *markup.FIRST_COMMANDS)
        return
    widgets.paged(projects, _table, _ROWS, "projects-page")
    markup.heading("Recent memories")
    project = widgets.choose_project(ctx)
    add = markup.command_line("add", project=project, example="'We deploy with Helm.'")
    recent = widgets.newest(ctx, ("note", "activity", "document"), project)
    widgets.paged(recent, lambda page: cards.show(page, f"{project or 'The store'} has none now.", add))


def _table(page: Sequence[ProjectInfo]) -> None:
    rows = (
        (
            markup.link(one.name, "search", project=one.name),
            one.notes + one.activity,
            one.notes,
            one.activity,
            one.insights,
            one.documents,
            times.moment(one.newest)[:10] if one.newest else "",
        )
        for one in page
    )
    markup.table(("Project", "Memories", "Notes", "Episodes and commits", "Insights", "Documents", "Newest"), rows)
