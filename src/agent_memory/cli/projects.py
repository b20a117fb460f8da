"""Commands that list, rename and merge projects."""

from typing import Annotated

import typer

from agent_memory.cli.common import JsonOption, examples, open_context, print_reply, run_and_print

commands = typer.Typer()
project_commands = typer.Typer(
    help="List the projects, or rename or merge one.",
    epilog=examples("project", "project rename shop storefront", "project merge shop-old shop"),
)
commands.add_typer(project_commands, name="project")
OldArgument = Annotated[str, typer.Argument(help="The project whose memories move. Its name goes on working.")]


@project_commands.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
    if not context.invoked_subcommand:
        show_projects(as_json)


@project_commands.command("list", epilog=examples("project list", "project list --json"))
def show_projects(as_json: JsonOption = False) -> None:
    """List the projects, with their sizes and their checkouts."""
    from agent_memory.memory.admin.projects import list_projects

    with open_context() as ctx:
        print_reply(list_projects(ctx), as_json)


@project_commands.command(epilog=examples("project rename shop storefront"))
def rename(
    old: OldArgument, new: Annotated[str, typer.Argument(help="A name that is free.")], as_json: JsonOption = False
) -> None:
    """Give a project another name."""
    from agent_memory.memory.admin.projects import rename_project
    from agent_memory.schemas.projects import RenameRequest

    run_and_print(rename_project, RenameRequest.of(old=old, new=new), as_json)


@project_commands.command(epilog=examples("project merge shop-old shop"))
def merge(
    old: OldArgument, into: Annotated[str, typer.Argument(help="The project that stays.")], as_json: JsonOption = False
) -> None:
    """Move one project's memories into another. This cannot be undone."""
    from agent_memory.memory.admin.projects import rename_project
    from agent_memory.schemas.projects import RenameRequest

    run_and_print(rename_project, RenameRequest.of(old=old, new=into, merge=True), as_json)
