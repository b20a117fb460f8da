"""Commands that share memories as files in the repository, and sync them."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from agent_memory.checkout.repository import Repository, find_repository
from agent_memory.cli.common import JsonOption, ProjectOption, examples, open_context, print_reply
from agent_memory.errors import InvalidInputError

if TYPE_CHECKING:
    from agent_memory.memory.context import Context
    from agent_memory.schemas.sharing import ShareRequest, SyncReply, SyncRequest

commands = typer.Typer()
RequestT = TypeVar("RequestT", "ShareRequest", "SyncRequest")
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")]


@commands.command(epilog=examples("share 12 14", "share --kind decision", "share 12 --undo"))
def share(
    ids: Annotated[list[int] | None, typer.Argument(help="The memories' ids.")] = None,
    kind: Annotated[str | None, typer.Option(help="In place of ids: all of the project's notes of this kind.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the files, and keep the memories.")] = False,
    project: ProjectOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write memories as Markdown files under .agent-memory/, for git to carry to others."""
    from agent_memory.memory.sharing import sync as use_cases
    from agent_memory.schemas.sharing import ShareRequest

    print_reply(_run(use_cases.share, ShareRequest, project, dry_run=dry_run, ids=ids, kind=kind, undo=undo), as_json)


@commands.command(epilog=examples("sync", "sync --dry-run"))
def sync(
    take_files: Annotated[
        bool, typer.Option("--take-files", help="Take this checkout's files, even where another branch's are later.")
    ] = False,
    project: ProjectOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make .agent-memory/ and the store agree, both ways. It never runs `git add` or `git commit`.

    From then on, a session's start takes in what was pulled.
    """
    from agent_memory.memory.sharing import sync as use_cases
    from agent_memory.schemas.sharing import SyncRequest

    print_reply(_run(use_cases.sync, SyncRequest, project, dry_run=dry_run, take_files=take_files), as_json)


def _run(
    use_case: Callable[["Context", RequestT, Repository], "SyncReply"],
    request: type[RequestT],
    project: str | None,
    **arguments: Any,
) -> "SyncReply":
    if not (repository := find_repository(os.curdir)):
        raise InvalidInputError("This folder is in no git repository. Run this in the one that is to carry the files.")
    with open_context(read_only=arguments["dry_run"]) as ctx:
        parsed = request.of(project=project or (ctx.here and ctx.here.project), **arguments)
        return use_case(replace(ctx, user_confirmed=True), parsed, repository.outermost)
