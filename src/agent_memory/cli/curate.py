"""Commands that forget, trust, maintain, review and consolidate memories."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from agent_memory.cli.common import (
    AllProjectsOption,
    JsonOption,
    ProjectOption,
    YesOption,
    echo,
    examples,
    explaining_misses,
    open_context,
    print_reply,
    remark,
    scope_note,
    scoped,
)
from agent_memory.cli.inputs import confirm
from agent_memory.errors import AgentMemoryError, InvalidInputError
from agent_memory.records import TRUST_LEVELS

if TYPE_CHECKING:
    from agent_memory.memory.context import Context
    from agent_memory.schemas.curate import ForgetRequest

commands = typer.Typer()
_SHOWN_TOKENS = 30


@commands.command(epilog=examples("forget 12", "forget 12 --undo", "forget 12 14 --purge", "forget --document api.md"))
def forget(
    ids: Annotated[list[int] | None, typer.Argument(help="The memories' ids.")] = None,
    document: Annotated[str | None, typer.Option(help="A document's name.")] = None,
    session: Annotated[str | None, typer.Option(help="All of a session so far. `show` gives an episode's.")] = None,
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    undo: Annotated[bool, typer.Option("--undo", help="Restore what was archived, merged or superseded.")] = False,
    purge: Annotated[bool, typer.Option("--purge", help="Erase for good, with history and insights.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Archive memories, restore them, or erase them for good."""
    from agent_memory.memory.curate.forget import find_targets
    from agent_memory.memory.curate.forget import forget as forget_memory
    from agent_memory.memory.curate.forget import purge as purge_memories
    from agent_memory.schemas.curate import ForgetRequest

    if purge and undo:
        raise InvalidInputError("A purge cannot be undone. Pass either --purge or --undo.")
    named = dict.fromkeys(ids) if ids else [None]
    requests = [
        ForgetRequest.of(id=id_, document=document, session=session, project=project, undo=undo) for id_ in named
    ]
    with open_context() as ctx, explaining_misses(None if ids else scope_note(ctx, project, all_projects)):
        requests = [request if ids else scoped(ctx, request, all_projects) for request in requests]
        if purge:
            confirmed = _confirm_purge(ctx, requests, yes=yes)
            if session:
                forget_memory(ctx, requests[0])
            print_reply(purge_memories(ctx, confirmed), as_json)
            return
        with ctx.read() as tx:
            for request in requests:
                find_targets(tx, request)
        for request in requests:
            print_reply(forget_memory(ctx, request), as_json)


@commands.command(epilog=examples("trust 12 14", "trust 12 --level imported"))
def trust(
    ids: Annotated[list[str], typer.Argument(help="The memories' ids.")],
    level: Annotated[str, typer.Option(help="user, agent or imported.")] = "user",
    as_json: JsonOption = False,
) -> None:
    """Vouch for memories, or take that back."""
    from agent_memory.memory.curate.maintain import set_trust
    from agent_memory.schemas.curate import TrustRequest

    if ids[-1].lower() in TRUST_LEVELS:
        level = ids.pop()
    with open_context() as ctx:
        print_reply(set_trust(replace(ctx, user_confirmed=True), TrustRequest.of(ids=ids, level=level)), as_json)


@commands.command(epilog=examples("maintain merge_duplicates", "maintain retention --project shop --apply"))
def maintain(
    action: Annotated[str, typer.Argument(help="merge_duplicates or retention.")],
    ids: Annotated[list[int] | None, typer.Argument(help="Only these memories.")] = None,
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    apply: Annotated[bool, typer.Option("--apply", help="Carry it out. Without this, only a preview.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Merge duplicates, or archive what is old and unused."""
    from agent_memory.memory.curate.maintain import maintain as maintain_store
    from agent_memory.schemas.curate import MaintainRequest

    request = MaintainRequest.of(action=action.replace("-", "_"), ids=ids, project=project, apply=apply)
    with open_context() as ctx:
        print_reply(maintain_store(ctx, request if ids else scoped(ctx, request, all_projects)), as_json)
        remark(None if ids else scope_note(ctx, project, all_projects))


@commands.command(epilog=examples("review", "review --project shop", "review --keep 12"))
def review(
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    keep: Annotated[list[int] | None, typer.Option(help="A rival that holds beside its later note.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List stale memories and unsettled rivals, by default of this repository's project."""
    from agent_memory.memory.curate.maintain import maintain as maintain_store
    from agent_memory.schemas.curate import MaintainRequest

    request = MaintainRequest.of(action="review", project=project, ids=keep, apply=bool(keep))
    with open_context() as ctx:
        print_reply(maintain_store(ctx, request if keep else scoped(ctx, request, all_projects)), as_json)


@commands.command(epilog=examples("consolidate", "consolidate --project shop --all"))
def consolidate(
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    everything: Annotated[bool, typer.Option("--all", help="Go on until none is left, or a batch fails.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Derive an insight from a batch of related memories."""
    from agent_memory.memory.curate.consolidate import consolidate as consolidate_batch
    from agent_memory.schemas.consolidate import ConsolidateRequest

    request = ConsolidateRequest.of(project=project)
    with open_context() as ctx:
        request = scoped(ctx, request, all_projects)
        reply = consolidate_batch(ctx, request)
        while everything and reply.remaining and not reply.failed:
            ctx.progress(f"{reply.consolidated} consolidated, {reply.remaining} to go")
            reply = reply.then(consolidate_batch(ctx, request))
    if reply.failed and not (as_json or reply.consolidated):
        raise AgentMemoryError(reply.note)
    print_reply(reply, as_json)
    remark(scope_note(ctx, project, all_projects))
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
        confirm("Erase for good, with history and derived insights?", "Nothing was erased.")
    return [memory.id for memory in targets]
