"""Commands that load and read documents."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory import limits
from agent_memory.cli.common import (
    JsonOption,
    ProjectOption,
    echo,
    examples,
    open_context,
    print_json,
    print_reply,
    progress_bar,
)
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
    tags: Annotated[list[str] | None, typer.Option("--tags", "--tag", help="Separated by commas.")] = None,
    library: Annotated[str | None, typer.Option(help="The library that it documents.")] = None,
    version: Annotated[str | None, typer.Option(help="That library's version.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also hidden, ignored and generated files.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Archive the documents of a folder's deleted files.")] = False,
    embed: Annotated[
        bool | None, typer.Option(help=f"Wait for all vectors. If not given, up to {_MAX_AWAITED_CHUNKS:,} chunks'.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Name every file in the summary.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Store files and folders as documents."""
    from agent_memory.memory.documents.load import load_paths
    from agent_memory.memory.write.reindex import reindex
    from agent_memory.schemas.documents import DocumentRequest

    arguments = {"name": name, "project": project, "chunking": chunking, "pattern": pattern, "chunk_size": chunk_size}
    arguments |= {"source": source, "tags": ",".join(tags or ()), "library": library, "version": version}
    options = DocumentRequest.parse(arguments)
    if paths == ["-"]:
        return _load_standard_input(arguments, as_json)
    with open_context() as ctx, progress_bar("Looking for files") as update:

        def advance(done: int, total: int, label: str) -> None:
            update(completed=done, total=total, description=label[-50:], detail="")

        reporting = replace(ctx, progress=lambda message: update(detail=message))
        reply = load_paths(reporting, paths, options, everything=everything, prune=prune, on_file=advance)
        if reply.pending and embed is not False and _should_embed(ctx, unlimited=bool(embed)):
            reindex(ctx, advance=lambda done, total: advance(done, total, "Embedding"))
            reply = reply.model_copy(update={"pending": None})
    if as_json:
        print_json(reply.structured())
    else:
        echo(reply.readable(in_full=verbose))
    counts = reply.counts
    if counts["failed"]:
        raise InvalidInputError(f"{counts['failed']:,} of {counts.total():,} files could not be loaded.")
    if counts["skipped"] == counts.total() and not reply.pruned:
        raise InvalidInputError("There was nothing to load. --all also takes hidden, ignored and generated files.")
    return None


@commands.command(epilog=examples("read", "read run.log --lines 10-40", "read run.log --pattern 'ERROR|WARN' -C 2"))
def read(
    name: Annotated[str | None, typer.Argument(help="Alone it gives the outline; with none, all are listed.")] = None,
    project: ProjectOption = None,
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
    from agent_memory.memory.documents.read import read_document
    from agent_memory.schemas.documents import ReadRequest

    request = ReadRequest.of(
        name=name,
        project=project,
        lines=lines,
        chunk=chunk,
        pattern=pattern,
        invert=invert,
        context=context,
        offset=offset,
        max_tokens=max_tokens,
    )
    with open_context() as ctx:
        reply = read_document(ctx, request)
    if as_json:
        return print_json(reply.structured())
    # Standard output gets the text alone, so that it can be piped.
    if reply.document:
        echo(reply.document.line())
    if reply.text:
        echo(reply.text)
    if reply.note:
        echo(reply.note, err=True)
    if reply.next:
        echo(f"Go on with {' '.join(f'--{option} {value}' for option, value in reply.next.items())}", err=True)
    return None


def _load_standard_input(arguments: dict[str, Any], as_json: bool) -> None:
    from agent_memory.decoding import decode
    from agent_memory.memory.documents.load import load_document
    from agent_memory.schemas.documents import LoadRequest

    if not arguments["name"]:
        raise InvalidInputError("Standard input needs a name. Pass --name.")
    if len(data := sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1)) > limits.DOCUMENT_BYTES:
        raise InvalidInputError(f"The input is over the limit of {limits.DOCUMENT_BYTES >> 20} MB. Split it.")
    text = decode(data)
    with open_context() as ctx:
        print_reply(load_document(ctx, LoadRequest.of(text=text, **arguments)), as_json)


def _should_embed(ctx: "Context", *, unlimited: bool) -> bool:
    from agent_memory.store.queries import index

    if not ctx.can_embed():
        echo(f"Warning: {ctx.embedder.problem}", err=True)
        return False
    with ctx.read() as tx:
        return unlimited or index.count_unembedded(tx, ctx.embedder.name) <= _MAX_AWAITED_CHUNKS
