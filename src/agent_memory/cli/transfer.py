"""Commands that import, export and move memories."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from agent_memory.cli.common import (
    AllProjectsOption,
    JsonOption,
    ProjectOption,
    echo,
    examples,
    open_context,
    open_project,
    print_reply,
)
from agent_memory.cli.inputs import STANDARD_STREAM, EncodingOption, as_regular_file, expand_path, expand_paths
from agent_memory.cli.output import remark
from agent_memory.decoding import codec_name
from agent_memory.errors import InvalidInputError

commands = typer.Typer()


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
    project: Annotated[
        str | None,
        typer.Option("--project", "-p", help="For memories that name no project. By default, this repository's."),
    ] = None,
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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")] = False,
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
                echo(f"Error: {error}", err=True)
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
    print_reply(backups.move(source, target, lambda message: echo(message, err=True)), as_json)
