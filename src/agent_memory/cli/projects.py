"""Commands that list, rename and merge projects."""

from typing import Annotated

import typer

from agent_memory.cli.common import JsonOption, examples, open_context, print_reply

commands = typer.Typer()
project_commands = typer.Typer(
    help="List the projects, or rename or merge one.",
    epilog=examples("project", "project rename shop storefront", "project merge shop-old shop"),
)
commands.add_typer(project_commands, name="project")
OldArgument = Annotated[
    str, typer.Argument(help="The project whose memories move. Its name keeps working, as an alias.")
]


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
    old: OldArgument,
    new: Annotated[str, typer.Argument(help="A name that no project has.")],
    as_json: JsonOption = False,
) -> None:
    """Give a project another name."""
    _move({"old": old, "new": new}, as_json)


@project_commands.command(epilog=examples("project merge shop-old shop"))
def merge(
    old: OldArgument, into: Annotated[str, typer.Argument(help="The project that stays.")], as_json: JsonOption = False
) -> None:
    """Move one project's memories into another. This cannot be undone."""
    _move({"old": old, "new": into, "merge": True}, as_json)


def _move(arguments: dict[str, object], as_json: bool) -> None:
    from agent_memory import operations

    with open_context() as ctx:
        print_reply(operations.run(operations.RENAME_PROJECT, ctx, arguments), as_json)
