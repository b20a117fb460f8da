"""Commands that find and show memories."""

from typing import Annotated, get_args

import typer

from agent_memory.cli.common import (
    AllProjectsOption,
    FilesOption,
    JsonOption,
    ProjectOption,
    examples,
    open_context,
    print_reply,
    remark,
    run_and_print,
    scope_note,
    scoped,
)
from agent_memory.records import GLOBAL, Kind

_LISTED_LINES = 2

commands = typer.Typer()
KindOption = Annotated[str | None, typer.Option(help=f"One of {', '.join(get_args(Kind))}.")]


@commands.command(
    epilog=examples('search "why did we drop Redis?"', "search --mode keyword -- --no-verify", "search --tag ci"),
)
def search(
    query: Annotated[list[str] | None, typer.Argument(help="A question, words or an identifier.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", help="At most this many hits, up to 50.")] = 5,
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    files: FilesOption = None,
    mode: Annotated[str, typer.Option(help="hybrid, keyword or semantic.")] = "hybrid",
    kind: KindOption = None,
    tags: Annotated[list[str] | None, typer.Option("--tags", "--tag", help="All must match.")] = None,
    source: Annotated[str | None, typer.Option(help="A source, or a repo's name for all its branches.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this conversation.")] = None,
    since: Annotated[str | None, typer.Option(help="Occurred at or after this time, in ISO 8601.")] = None,
    until: Annotated[str | None, typer.Option(help="Occurred at or before this time.")] = None,
    as_of: Annotated[str | None, typer.Option(help="What held at this time.")] = None,
    min_trust: Annotated[str | None, typer.Option(help="imported, agent or user.")] = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Only pinned memories.")] = False,
    library: Annotated[str | None, typer.Option(help="Only documents of this library.")] = None,
    version: Annotated[str | None, typer.Option(help="Only documents of this version of it.")] = None,
    include_inactive: Annotated[
        bool, typer.Option("--include-inactive", help="Also superseded and forgotten.")
    ] = False,
    max_tokens: Annotated[int | None, typer.Option(help="A budget for the hits.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show each signal's share and each stage's time.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find memories and document passages. With no query, list the newest."""
    from agent_memory.cli.table import print_hits
    from agent_memory.memory.recall.search import search as search_memories
    from agent_memory.schemas.search import SearchRequest

    request = SearchRequest.of(
        query=" ".join(query or ()),
        limit=limit,
        project=project,
        files=files,
        mode=mode,
        kind=kind,
        tags=",".join(tags or ()),
        source=source,
        session=session,
        since=since,
        until=until,
        as_of=as_of,
        min_trust=min_trust,
        pinned=pinned or None,
        library=library,
        version=version,
        include_inactive=include_inactive,
        max_tokens=max_tokens,
        explain=explain,
    )
    with open_context() as ctx:
        reply = search_memories(ctx, scoped(ctx, request, all_projects))
        print_hits(reply, as_json)
        if reply.weak or not reply.results:
            remark(scope_note(ctx, project, all_projects))


@commands.command("list", epilog=examples("list", "list --kind episode -n 5", "list --all-projects"))
def list_newest(
    limit: Annotated[int, typer.Option("--limit", "-n", help="At most this many, up to 50.")] = 20,
    project: ProjectOption = None,
    all_projects: Annotated[bool, typer.Option("--all-projects", "--all", help="Of every project.")] = False,
    kind: KindOption = None,
    tags: Annotated[list[str] | None, typer.Option("--tags", "--tag", help="All must match.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this conversation.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the newest memories: by default this repository's, and the global ones. `show` has them whole."""
    from agent_memory.cli.table import print_hits
    from agent_memory.memory.recall.search import search as search_memories
    from agent_memory.schemas.search import SearchRequest

    request = SearchRequest.of(limit=limit, project=project, kind=kind, tags=",".join(tags or ()), session=session)
    with open_context() as ctx:
        reply = search_memories(ctx, scoped(ctx, request, all_projects))
        print_hits(reply, as_json, _LISTED_LINES)
        if not reply.results:
            remark(scope_note(ctx, project, all_projects))


@commands.command(epilog=examples("show 12", "show 12 14 --history"))
def show(
    ids: Annotated[list[int], typer.Argument(help="The memories' ids.")],
    history: Annotated[bool, typer.Option("--history", help="Add earlier versions.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print whole memories."""
    from agent_memory.memory.recall.get import get_memories
    from agent_memory.schemas.memories import GetRequest

    run_and_print(get_memories, GetRequest.of(ids=ids, history=history), as_json)


@commands.command(epilog=examples("related 12", "related 12 --edge causal --depth 2", "related PaymentRouter"))
def related(
    start: Annotated[str, typer.Argument(metavar="ID|ENTITY", help="A memory's id, or a name or identifier.")],
    edge: Annotated[str | None, typer.Option(help="semantic, temporal, causal or entity.")] = None,
    depth: Annotated[int, typer.Option(help="How many steps to walk, up to 3.")] = 1,
    limit: Annotated[int, typer.Option(help="How many memories to list, up to 50.")] = 10,
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    as_json: JsonOption = False,
) -> None:
    """List the memories that are linked to one, or that name an entity."""
    from agent_memory.memory.recall.related import related as walk
    from agent_memory.schemas.recall import RelatedRequest
    from agent_memory.store.queries import memories

    origin = {"id" if start.isdecimal() else "entity": start}
    request = RelatedRequest.of(**origin, edge=edge, depth=depth, limit=limit, project=project)
    with open_context() as ctx:
        with ctx.read() as tx:
            # A walk from a project's memory stays in that project by itself.
            has_project = request.id is not None and memories.require(tx, request.id).project != GLOBAL
        reply = walk(ctx, request if has_project else scoped(ctx, request, all_projects))
        print_reply(reply, as_json)
        if not (reply.results or has_project):
            remark(scope_note(ctx, project, all_projects))


@commands.command(epilog=examples('query "How do we deploy?" -p shop', 'query "Which port?" --as-of 2026-03-01'))
def query(
    question: Annotated[str, typer.Argument(help="What you want to know.")],
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    files: FilesOption = None,
    as_of: Annotated[str | None, typer.Option(help="Answer from what held at that time, in ISO 8601.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Budget for the evidence.  [default: 1500]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a question from the memories, citing them."""
    from agent_memory.memory.recall.query import answer
    from agent_memory.schemas.recall import QueryRequest

    request = QueryRequest.of(question=question, project=project, files=files, as_of=as_of, max_tokens=max_tokens)
    with open_context() as ctx:
        reply = answer(ctx, scoped(ctx, request, all_projects))
        print_reply(reply, as_json)
        if reply.weak or not reply.citations:
            remark(scope_note(ctx, project, all_projects))
