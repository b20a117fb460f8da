"""Commands for projects: learning from their repositories, sharing their memories, and renaming them."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory import limits
from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.cli.common import (
    DryRunOption,
    JsonOption,
    ProjectOption,
    echo,
    examples,
    open_context,
    open_project,
    print_reply,
    progress_bar,
)
from agent_memory.errors import InvalidInputError

if TYPE_CHECKING:
    from agent_memory.operations import Operation

commands = typer.Typer()
_INTERRUPTED = 130
project_commands = typer.Typer(
    help="List the projects, or rename or merge one.",
    epilog=examples("project", "project rename shop storefront", "project merge shop-old shop"),
)
commands.add_typer(project_commands, name="project")
OldArgument = Annotated[str, typer.Argument(help="The project whose memories move. Its name stays as an alias.")]


@commands.command(epilog=examples("learn", "learn --dry-run", "learn --commits 10000 --no-sessions"))
def learn(
    project: ProjectOption = None,
    commits: Annotated[int, typer.Option(min=0, help="How many recent commits to read.")] = limits.LEARNT_COMMITS,
    sessions: Annotated[
        bool | None, typer.Option(help="Read the clients' transcripts. On, unless capture is switched off here.")
    ] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Fill the store from this repository's commits, its sessions and Claude Code's memory folder.

    It adds nothing twice, so it can be stopped and run again. From then on, a running server picks up new commits.
    """
    from agent_memory import operations
    from agent_memory.installation.plan import is_capture_off
    from agent_memory.records import GLOBAL

    repository = _repository()
    if sessions is None and not (sessions := not is_capture_off(repository)):
        echo("No sessions are read, as capture is switched off here. --sessions reads the earlier ones.", err=True)
    try:
        with open_project(project, read_only=dry_run) as ctx, progress_bar("Learning") as update:
            if (project or ctx.project or "").strip().lower() == GLOBAL:
                raise InvalidInputError("Every project would see a global history. Name another with --project.")
            reply = operations.run(
                operations.LEARN,
                ctx,
                {"project": project, "commits": commits, "sessions": sessions, "dry_run": dry_run},
                repository=repository.outermost,
                advance=lambda done, total: update(completed=done, total=total),
            )
    except KeyboardInterrupt:
        echo("Stopped. Nothing is lost: run `agent-memory learn` again to continue.", err=True)
        raise typer.Exit(_INTERRUPTED) from None
    print_reply(reply, as_json)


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

    _run_sharing(SHARE, as_json, project=project, dry_run=dry_run, ids=ids, kind=kind, undo=undo)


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

    _run_sharing(SYNC, as_json, project=project, dry_run=dry_run, take_files=take_files)


def _run_sharing(operation: "Operation[Any, Any]", as_json: bool, **arguments: Any) -> None:
    from agent_memory.operations import run

    repository = _repository()
    with open_project(arguments["project"], read_only=arguments["dry_run"]) as ctx:
        reply = run(operation, replace(ctx, user_confirmed=True), arguments, repository=repository.outermost)
    print_reply(reply, as_json)


def _repository() -> Repository:
    if not (repository := find_repository(os.curdir)):
        raise InvalidInputError("This folder is not in a git repository. Run the command inside one.")
    return repository


@project_commands.callback(invoke_without_command=True)
def _list_projects(context: typer.Context, as_json: JsonOption = False) -> None:
    from agent_memory.memory.admin.projects import list_projects

    if not context.invoked_subcommand:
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
