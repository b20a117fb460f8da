"""The command that learns from a repository's past."""

import os
from typing import Annotated

import typer

from agent_memory import limits
from agent_memory.checkout.repository import find_repository
from agent_memory.cli.common import JsonOption, ProjectOption, echo, examples, open_context, print_reply, progress_bar
from agent_memory.errors import InvalidInputError
from agent_memory.records import GLOBAL

commands = typer.Typer()
_INTERRUPTED = 130


@commands.command(epilog=examples("learn", "learn --dry-run", "learn --commits 10000 --no-sessions"))
def learn(
    project: ProjectOption = None,
    commits: Annotated[int, typer.Option(min=0, help="How many of the last commits to read.")] = limits.LEARNT_COMMITS,
    sessions: Annotated[bool, typer.Option(help="Read the transcripts of Claude Code, Codex and Gemini CLI.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what is new, and store nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Fill the store from this repository's commits, its sessions and Claude Code's memory folder.

    It adds nothing twice, so it can be stopped and run again. From then on, a running server picks up new commits.
    """
    from agent_memory.memory.sessions.learn import learn as learn_from
    from agent_memory.schemas.sessions import LearnRequest

    if not (repository := find_repository(os.curdir)):
        raise InvalidInputError("This folder is in no git repository. Run `learn` in the one to learn from.")
    try:
        with open_context(read_only=dry_run) as ctx, progress_bar("Learning") as update:
            chosen = project or (ctx.here and ctx.here.project)
            request = LearnRequest.of(project=chosen, commits=commits, sessions=sessions, dry_run=dry_run)
            if request.project == GLOBAL:
                raise InvalidInputError("Every project would see a global history. Name another with --project.")
            reply = learn_from(
                ctx, request, repository.outermost, lambda done, total: update(completed=done, total=total)
            )
    except KeyboardInterrupt:
        echo("Stopped. What was learnt is kept, and `agent-memory learn` goes on from there.", err=True)
        raise typer.Exit(_INTERRUPTED) from None
    print_reply(reply, as_json)
