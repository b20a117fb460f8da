"""Commands that find and show memories."""

from typing import Annotated, get_args

import typer

from agent_memory.cli.common import FilesOption, JsonOption, ProjectOption, examples, open_context, run_and_print
from agent_memory.records import Kind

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
        print_hits(search_memories(ctx, request), as_json)


@commands.command("list", epilog=examples("list", "list --kind episode -n 5", "list --all"))
def list_newest(
    limit: Annotated[int, typer.Option("--limit", "-n", help="At most this many, up to 50.")] = 20,
    project: ProjectOption = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Of every project.")] = False,
    kind: KindOption = None,
    tags: Annotated[list[str] | None, typer.Option("--tags", "--tag", help="All must match.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this conversation.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the newest memories: by default this repository's, and the global ones. `show` has them whole."""
    from agent_memory.cli.table import print_hits
    from agent_memory.memory.recall.search import search as search_memories
    from agent_memory.schemas.search import SearchRequest

    with open_context() as ctx:
        chosen = project or (ctx.here.project if ctx.here and not everywhere else None)
        request = SearchRequest.of(limit=limit, project=chosen, kind=kind, tags=",".join(tags or ()), session=session)
        print_hits(search_memories(ctx, request), as_json, _LISTED_LINES)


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
    as_json: JsonOption = False,
) -> None:
    """List the memories that are linked to one, or that name an entity."""
    from agent_memory.memory.recall.related import related as walk
    from agent_memory.schemas.recall import RelatedRequest

    origin = {"id" if start.isdecimal() else "entity": start}
    run_and_print(walk, RelatedRequest.of(**origin, edge=edge, depth=depth, limit=limit, project=project), as_json)


@commands.command(epilog=examples('query "How do we deploy?" -p shop', 'query "Which port?" --as-of 2026-03-01'))
def query(
    question: Annotated[str, typer.Argument(help="What you want to know.")],
    project: ProjectOption = None,
    files: FilesOption = None,
    as_of: Annotated[str | None, typer.Option(help="Answer from what held at that time, in ISO 8601.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Budget for the evidence.  [default: 1500]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a question from the memories, citing them."""
    from agent_memory.memory.recall.query import answer
    from agent_memory.schemas.recall import QueryRequest

    request = QueryRequest.of(question=question, project=project, files=files, as_of=as_of, max_tokens=max_tokens)
    run_and_print(answer, request, as_json)
