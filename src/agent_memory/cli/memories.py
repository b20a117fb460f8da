"""Commands that save, find, change and forget memories."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.cli.common import (
    AllProjectsOption,
    JsonOption,
    ProjectOption,
    YesOption,
    examples,
    open_context,
    open_project,
    print_reply,
    remark_on_scope,
    with_options,
)
from agent_memory.cli.everyday import ALL_PROJECTS, COMMANDS, JSON, EverydayCommand
from agent_memory.cli.inputs import STANDARD_STREAM, confirm, read_note
from agent_memory.cli.output import echo, terminal_columns
from agent_memory.errors import AgentMemoryError, InvalidInputError

if TYPE_CHECKING:
    from agent_memory.memory.context import Context
    from agent_memory.schemas.curate import ForgetRequest

commands = typer.Typer()
_SHOWN_TOKENS = 30


def _run(command: EverydayCommand, **values: Any) -> None:
    from agent_memory.terminal import View, answer

    arguments = command.arguments(values)
    if arguments.get("text") == STANDARD_STREAM:
        arguments["text"] = read_note()
    view = View(bool(values[JSON.name]), terminal_columns(), command.lines_per_hit)
    with open_context() as ctx:
        echo(answer(ctx, command.operation, arguments, bool(values.get(ALL_PROJECTS.name)), view))


for _name, _command in COMMANDS.items():
    commands.command(_name, help=_command.help, epilog=examples(*_command.examples))(
        with_options(partial(_run, _command), _command.options)
    )


@commands.command(epilog=examples("forget 12", "forget 12 --undo", "forget 12 14 --purge", "forget --document api.md"))
def forget(
    ids: Annotated[list[int] | None, typer.Argument(help="The memories' ids.")] = None,
    document: Annotated[str | None, typer.Option(help="A document's name.")] = None,
    session: Annotated[str | None, typer.Option(help="A session's id, which `show` prints.")] = None,
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    undo: Annotated[bool, typer.Option("--undo", help="Restore what was archived, merged or superseded.")] = False,
    purge: Annotated[bool, typer.Option("--purge", help="Erase permanently, with history and insights.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Archive memories, restore them, or erase them permanently."""
    from agent_memory.memory.curate.forget import find_targets
    from agent_memory.memory.curate.forget import purge as purge_memories
    from agent_memory.operations import FORGET, checked_request, run

    if purge and undo:
        raise InvalidInputError("A purge cannot be undone. Pass either --purge or --undo.")
    shared = {"document": document, "session": session, "project": project, "undo": undo}
    calls = [shared | {"id": memory_id} for memory_id in (dict.fromkeys(ids) if ids else [None])]
    with open_project(project, all_projects) as ctx:
        requests = [checked_request(FORGET, ctx, arguments) for arguments in calls]
        if purge:
            confirmed = _confirm_purge(ctx, requests, yes=yes)
            if session:
                run(FORGET, ctx, calls[0])
            print_reply(purge_memories(ctx, confirmed), as_json)
            return
        # If one id is wrong, nothing changes.
        with ctx.read() as tx:
            for request in requests:
                find_targets(tx, request)
        for arguments in calls:
            print_reply(run(FORGET, ctx, arguments), as_json)


@commands.command(epilog=examples("trust 12 14", "trust 12 --level imported"))
def trust(
    ids: Annotated[list[int], typer.Argument(help="The memories' ids.")],
    level: Annotated[str, typer.Option(help="user, agent or imported.")] = "user",
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Set memories' trust level. By default, mark them as confirmed by you."""
    from agent_memory.operations import TRUST, run

    with open_project(project, all_projects) as ctx:
        reply = run(TRUST, replace(ctx, user_confirmed=True), {"ids": ids, "level": level, "project": project})
    print_reply(reply, as_json)


@commands.command(epilog=examples("consolidate", "consolidate --project shop --all"))
def consolidate(
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    everything: Annotated[bool, typer.Option("--all", help="Continue until none is left, or a batch fails.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Let the model derive an insight from related memories, or rules from captured turns."""
    from agent_memory.operations import CONSOLIDATE, run

    arguments = {"project": project}
    with open_project(project, all_projects) as ctx:
        reply = run(CONSOLIDATE, ctx, arguments, by_an_agent=False)
        while everything and reply.remaining and not reply.failed:
            ctx.progress(f"{reply.consolidated} consolidated, {reply.remaining} to go")
            reply = reply.then(run(CONSOLIDATE, ctx, arguments, by_an_agent=False))
    if reply.failed and not (as_json or reply.consolidated):
        raise AgentMemoryError(reply.note)
    print_reply(reply, as_json)
    remark_on_scope(ctx)
    if reply.failed:
        raise typer.Exit(1)


def _confirm_purge(ctx: "Context", requests: list["ForgetRequest"], *, yes: bool) -> list[int]:
    from agent_memory.memory.curate.forget import find_targets, finish_purge
    from agent_memory.text.budget import clip

    # First, since the memory of an interrupted purge can no longer be named.
    finish_purge(ctx)
    with ctx.read() as tx:
        targets = [memory for request in requests for memory in find_targets(tx, request)]
    if not yes:
        for memory in targets:
            echo(f"[Memory {memory.id}] {' '.join(clip(memory.text, _SHOWN_TOKENS).split())}", err=True)
        confirm("Erase permanently, with history and derived insights?", "Nothing was erased.")
    return [memory.id for memory in targets]
