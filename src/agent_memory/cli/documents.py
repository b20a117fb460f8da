"""Commands that load and read documents."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.cli import inputs
from agent_memory.cli.common import (
    AllProjectsOption,
    JsonOption,
    ProjectOption,
    echo,
    examples,
    open_project,
    print_json,
    print_reply,
    progress_bar,
    remark_on_scope,
)
from agent_memory.cli.output import remark
from agent_memory.decoding import codec_name
from agent_memory.errors import InvalidInputError

if TYPE_CHECKING:
    from agent_memory.memory.context import Context

commands = typer.Typer()
# About a minute of the embedder's time.
_MAX_AWAITED_CHUNKS = 3000


@commands.command(
    epilog=examples(
        "load README.md docs --project shop",
        "load vendor/react-docs --library react --version 19",
        "load - --name build.log < output.txt",
    )
)
def load(
    paths: Annotated[list[str], typer.Argument(help="Files and folders, or - for standard input.")],
    project: ProjectOption = None,
    name: Annotated[str | None, typer.Option(help="The name to store one file or one folder under.")] = None,
    chunking: Annotated[str, typer.Option(help="auto, lines, paragraphs, headings, chars or regex.")] = "auto",
    pattern: Annotated[str | None, typer.Option(help="With regex: a chunk starts at each match.")] = None,
    chunk_size: Annotated[int | None, typer.Option(help="The bytes of a chunk, from 100 to 8000.")] = None,
    source: Annotated[str, typer.Option(help="Where it comes from, such as <repo>@<branch>.")] = "",
    tags: Annotated[list[str] | None, typer.Option("--tag", help="A tag. Can be repeated.")] = None,
    library: Annotated[str | None, typer.Option(help="The library that it documents.")] = None,
    version: Annotated[str | None, typer.Option(help="That library's version.")] = None,
    encoding: inputs.EncodingOption = None,
    everything: Annotated[bool, typer.Option("--all", help="Also hidden, ignored and generated files.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Archive the documents of a folder's deleted files.")] = False,
    embed: Annotated[
        bool | None, typer.Option(help=f"Wait for all vectors. If not given, up to {_MAX_AWAITED_CHUNKS:,} chunks'.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Name every file in the summary.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Store files and folders as documents."""
    from agent_memory.memory.write.reindex import reindex
    from agent_memory.operations import LOAD_FILES, run

    arguments = {"name": name, "project": project, "chunking": chunking, "pattern": pattern, "chunk_size": chunk_size}
    arguments |= {"source": source, "tags": ",".join(tags or ()), "library": library, "version": version}
    encoding = codec_name(encoding) if encoding else None
    if paths == [inputs.STANDARD_STREAM]:
        return _load_standard_input(arguments, encoding, as_json)
    with open_project(project, source=source) as ctx, progress_bar("Looking for files") as update:

        def advance(done: int, total: int, label: str) -> None:
            update(completed=done, total=total, description=label[-50:], detail="")

        reporting = replace(ctx, progress=lambda message: update(detail=message))
        reply = run(
            LOAD_FILES,
            reporting,
            arguments,
            paths=inputs.expand_paths(paths),
            everything=everything,
            prune=prune,
            encoding=encoding,
            on_file=advance,
        )
        if reply.pending and embed is not False and _should_embed(ctx, unlimited=bool(embed)):
            reindex(ctx, advance=lambda done, total: advance(done, total, "Embedding"))
            reply = reply.model_copy(update={"pending": None})
    if as_json:
        print_json(reply.structured())
    else:
        echo(reply.readable(in_full=verbose))
    counts = reply.counts
    if ctx.project and counts["loaded"]:
        remark(f"Loaded into {ctx.project}, this repository's project. Pass --project global for all projects.")
    if counts["failed"]:
        raise InvalidInputError(f"{counts['failed']:,} of {counts.total():,} files could not be loaded.")
    if counts["skipped"] == counts.total() and not reply.pruned:
        raise InvalidInputError("There was nothing to load. --all also takes hidden, ignored and generated files.")
    return None


@commands.command(epilog=examples("read", "read run.log --lines 10-40", "read run.log --pattern 'ERROR|WARN' -C 2"))
def read(
    name: Annotated[str | None, typer.Argument(help="With no options, print its outline. Omit it to list all.")] = None,
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    lines: Annotated[str | None, typer.Option(help="Such as 10-40, or 10- for the rest.")] = None,
    chunk: Annotated[int | None, typer.Option(help="A chunk's number, from 1.")] = None,
    pattern: Annotated[str | None, typer.Option(help="Lines that match this regular expression.")] = None,
    invert: Annotated[bool, typer.Option("--invert", help="The lines that do not match.")] = False,
    context: Annotated[int, typer.Option("--context", "-C", help="Lines around each match.")] = 0,
    offset: Annotated[int, typer.Option(help="Where to go on, as the last read said.")] = 0,
    max_tokens: Annotated[int | None, typer.Option(help="The most to print; 2000 if not given.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a piece of a document, its outline, or the list of documents."""
    from agent_memory.operations import READ, run

    part = {"lines": lines, "chunk": chunk, "pattern": pattern, "invert": invert, "context": context, "offset": offset}
    with open_project(project, all_projects) as ctx:
        reply = run(READ, ctx, {"name": name, "project": project, "max_tokens": max_tokens, **part})
    if as_json:
        return print_json(reply.structured())
    # Standard output gets the text alone, so that it can be piped.
    if reply.document:
        echo(reply.document.line())
    if reply.text:
        echo(reply.text)
    if reply.note:
        echo(reply.note, err=True)
    if reply.documents == ():
        remark_on_scope(ctx)
    if reply.next:
        echo(f"Go on with {' '.join(f'--{option} {value}' for option, value in reply.next.items())}", err=True)
    return None


def _load_standard_input(arguments: dict[str, Any], encoding: str | None, as_json: bool) -> None:
    from agent_memory.operations import LOAD, run

    if not arguments["name"]:
        raise InvalidInputError("Standard input needs a name. Pass --name.")
    text = inputs.read_document(encoding)
    with open_project(arguments["project"], source=arguments["source"]) as ctx:
        print_reply(run(LOAD, ctx, arguments | {"text": text}), as_json)


def _should_embed(ctx: "Context", *, unlimited: bool) -> bool:
    from agent_memory.store.queries import index

    if not ctx.can_embed():
        echo(f"Warning: {ctx.embedder.problem}", err=True)
        return False
    with ctx.read() as tx:
        return unlimited or index.count_unembedded(tx, ctx.embedder.name) <= _MAX_AWAITED_CHUNKS
