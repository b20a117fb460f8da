"""The `learn` command."""

import os
from typing import Annotated

import typer

from agent_memory import limits
from agent_memory.checkout.repository import find_repository
from agent_memory.cli.common import JsonOption, ProjectOption, echo, examples, open_project, print_reply, progress_bar
from agent_memory.errors import InvalidInputError

commands = typer.Typer()
_INTERRUPTED = 130


@commands.command(epilog=examples("learn", "learn --dry-run", "learn --commits 10000 --no-sessions"))
def learn(
    project: ProjectOption = None,
    commits: Annotated[int, typer.Option(min=0, help="How many recent commits to read.")] = limits.LEARNT_COMMITS,
    sessions: Annotated[
        bool | None, typer.Option(help="Read the clients' transcripts. On, unless capture is switched off here.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what is new, and store nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Fill the store from this repository's commits, its sessions and Claude Code's memory folder.

    It adds nothing twice, so it can be stopped and run again. From then on, a running server picks up new commits.
    """
    from agent_memory import operations
    from agent_memory.installation.plan import is_capture_off
    from agent_memory.records import GLOBAL

    if not (repository := find_repository(os.curdir)):
        raise InvalidInputError("This folder is not in a git repository. Run `learn` in the one to learn from.")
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
