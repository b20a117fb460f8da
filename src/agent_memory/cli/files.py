"""Commands that load, read, import and export files."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.cli.common import (
    AllProjectsOption,
    DryRunOption,
    JsonOption,
    ProjectOption,
    echo,
    examples,
    open_context,
    open_project,
    print_json,
    print_reply,
    progress_bar,
    remark_on_scope,
)
from agent_memory.cli.inputs import (
    STANDARD_STREAM,
    EncodingOption,
    as_regular_file,
    expand_path,
    expand_paths,
    read_document,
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
    tags: Annotated[list[str] | None, typer.Option("--tag", "--tags", help="A tag. Can be repeated.")] = None,
    library: Annotated[str | None, typer.Option(help="The library that it documents.")] = None,
    version: Annotated[str | None, typer.Option(help="That library's version.")] = None,
    encoding: EncodingOption = None,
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
    if paths == [STANDARD_STREAM]:
        return _load_standard_input(arguments, encoding, as_json)
    with open_project(project, source=source) as ctx, progress_bar("Looking for files") as update:

        def advance(done: int, total: int, label: str) -> None:
            update(completed=done, total=total, description=label[-50:], detail="")

        reporting = replace(ctx, progress=lambda message: update(detail=message))
        reply = run(
            LOAD_FILES,
            reporting,
            arguments,
            paths=expand_paths(paths),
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
    remark(reply.note)
    if reply.documents == ():
        remark_on_scope(ctx)
    if reply.next:
        echo(f"Go on with {' '.join(f'--{option} {value}' for option, value in reply.next.items())}", err=True)
    return None


def _load_standard_input(arguments: dict[str, Any], encoding: str | None, as_json: bool) -> None:
    from agent_memory.operations import LOAD, run

    if not arguments["name"]:
        raise InvalidInputError("Standard input needs a name. Pass --name.")
    text = read_document(encoding)
    with open_project(arguments["project"], source=arguments["source"]) as ctx:
        print_reply(run(LOAD, ctx, arguments | {"text": text}), as_json)


def _should_embed(ctx: "Context", *, unlimited: bool) -> bool:
    from agent_memory.store.queries import index

    if not ctx.can_embed():
        echo(f"Warning: {ctx.embedder.problem}", err=True)
        return False
    with ctx.read() as tx:
        return unlimited or index.count_unembedded(tx, ctx.embedder.name) <= _MAX_AWAITED_CHUNKS


@commands.command(
    "import",
    epilog=examples(
        "import everything.jsonl",
        "import CLAUDE.md --project shop",
        "import notes.csv --text-column Remark --date-order dmy --dry-run",
    ),
)
def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.")],
    project: ProjectOption = None,
    text_column: Annotated[str | None, typer.Option(help="The column or field that holds the text.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, for dates like 01/02/24.")] = None,
    encoding: EncodingOption = None,
    untrusted: Annotated[
        bool, typer.Option("--untrusted", help="Ignore an export's trust levels and pins, and update nothing.")
    ] = False,
    include_purged: Annotated[
        bool, typer.Option("--include-purged", help="Also import what was purged from this store.")
    ] = False,
    enrich: Annotated[bool, typer.Option("--enrich", help="Let the server's LLM add summaries later.")] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Import memories from an export, a file of notes or another tool.

    Takes JSON Lines, JSON, CSV, CLAUDE.md, AGENTS.md, Claude Code's memory folder, the MCP memory server's graph,
    mem0's and mcp-memory-service's exports, and always-on-memory-agent's memory.db. What is already there is skipped,
    so an import can be run again. Exits with 1 if any line was rejected; the other lines go in.
    """
    from agent_memory.operations import IMPORT, run

    options = {"project": project, "text_column": text_column, "date_order": date_order}
    options["encoding"] = encoding and codec_name(encoding)
    flags = {"untrusted": untrusted, "include_purged": include_purged, "enrich": enrich, "dry_run": dry_run}
    files, failed = expand_paths(files), False
    # With no default project: the use case applies it, since the global memories of an export must stay global.
    with open_context(read_only=dry_run) as ctx:
        for file in files:
            if len(files) > 1:
                echo(f"{file}:", err=True)
            try:
                with as_regular_file(file) as path:
                    reply = run(IMPORT, ctx, {"path": path, **options, **flags})
            except InvalidInputError as error:
                remark(f"Error: {error}")
                failed = True
                continue
            for problem in () if as_json else reply.rejected:
                echo(f"{problem.place}: {problem.reason}", err=True)
            print_reply(reply, as_json)
            failed = failed or bool(reply.rejected)
    raise typer.Exit(int(failed))


@commands.command(
    epilog=examples(
        "export everything.jsonl --all-projects", "export shop.jsonl --project shop", "export notes --markdown"
    )
)
def export(
    file: Annotated[str, typer.Argument(help="A file, a folder for Markdown, or - for standard output.")],
    project: ProjectOption = None,
    all_projects: AllProjectsOption = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Write a folder of pages for people.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is not an earlier export.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Export memories, history, links, insights and documents, for `import` to take back."""
    from agent_memory.operations import EXPORT, run

    if file == STANDARD_STREAM and markdown:
        raise InvalidInputError("A Markdown export is a folder. Name one instead of -.")
    as_pages = markdown or file.endswith(("/", "\\"))
    arguments = {"path": expand_path(file), "project": project, "force": force, "markdown": as_pages}
    with open_project(project, all_projects) as ctx:
        if file == STANDARD_STREAM:
            remark(run(EXPORT, ctx, arguments, stream=sys.stdout.buffer).scope())
        else:
            print_reply(run(EXPORT, ctx, arguments), as_json)


@commands.command(epilog=examples("move postgresql://memory@db.example.com/memory", "move --from laptop.db"))
def move(
    url: Annotated[
        str | None, typer.Argument(help="An empty database; else MEMORY_DB. PGPASSWORD can give the password.")
    ] = None,
    file: Annotated[Path | None, typer.Option("--from", help="The SQLite file; else MEMORY_DB.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a SQLite store into PostgreSQL with its ids and vectors, and check the copy."""
    from agent_memory.config import load_settings
    from agent_memory.memory.admin import backups

    settings = load_settings()
    source = settings.model_copy(update={"db": str(expand_path(file).absolute())}) if file else settings
    target = settings.model_copy(update={"db": url}) if url else settings
    print_reply(backups.move(source, target, remark), as_json)
