"""Commands that share memories as files in the repository, and sync them."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.checkout.repository import find_repository
from agent_memory.cli.common import JsonOption, ProjectOption, examples, open_project, print_reply
from agent_memory.errors import InvalidInputError

if TYPE_CHECKING:
    from agent_memory.operations import Operation

commands = typer.Typer()
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]


@commands.command(epilog=examples("share 12 14", "share --kind decision", "share 12 --undo"))
def share(
    ids: Annotated[list[int] | None, typer.Argument(help="The memories' ids.")] = None,
    kind: Annotated[str | None, typer.Option(help="Share all the project's notes of this kind.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the files, and keep the memories.")] = False,
    project: ProjectOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write memories as Markdown files under .agent-memory/, so that you can commit them."""
    from agent_memory.operations import SHARE

    _run(SHARE, as_json, project=project, dry_run=dry_run, ids=ids, kind=kind, undo=undo)


@commands.command(epilog=examples("sync", "sync --dry-run"))
def sync(
    take_files: Annotated[
        bool, typer.Option("--take-files", help="Use this checkout's files, even if another branch has newer ones.")
    ] = False,
    project: ProjectOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Sync .agent-memory/ with the store, in both directions. It never runs `git add` or `git commit`.

    After the first sync, each new session imports the notes that you have pulled.
    """
    from agent_memory.operations import SYNC

    _run(SYNC, as_json, project=project, dry_run=dry_run, take_files=take_files)


def _run(operation: "Operation[Any, Any]", as_json: bool, **arguments: Any) -> None:
    from agent_memory.operations import run

    if not (repository := find_repository(os.curdir)):
        raise InvalidInputError("This folder is not in a git repository. Run this in the one that shares the files.")
    with open_project(arguments["project"], read_only=arguments["dry_run"]) as ctx:
        reply = run(operation, replace(ctx, user_confirmed=True), arguments, repository=repository.outermost)
    print_reply(reply, as_json)
