"""Commands that import, export and move memories."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from agent_memory.cli.common import JsonOption, echo, examples, open_context, print_reply
from agent_memory.errors import InvalidInputError

commands = typer.Typer()
_STANDARD_STREAM = "-"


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
        str | None, typer.Option("--project", "-p", help="For memories that name no project of their own.")
    ] = None,
    text_column: Annotated[str | None, typer.Option(help="The column or field that holds the text.")] = None,
    date_order: Annotated[str | None, typer.Option(help="dmy, mdy or ymd, for dates like 01/02/24.")] = None,
    untrusted: Annotated[
        bool, typer.Option("--untrusted", help="Disregard an export's trust levels and pins, and update nothing.")
    ] = False,
    enrich: Annotated[bool, typer.Option("--enrich", help="Let the server's LLM add summaries later.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Bring in memories from an export, a file of notes or another tool.

    Takes JSON Lines, JSON, CSV, CLAUDE.md, AGENTS.md, Claude Code's memory folder, the MCP memory server's graph,
    mem0's and mcp-memory-service's exports, and always-on-memory-agent's memory.db. What is already there is skipped,
    so an import can be run again. Exits with 1 if any line was rejected; the other lines go in.
    """
    from agent_memory.memory.transfer.importing import import_file
    from agent_memory.schemas.transfer import ImportRequest

    options = {"project": project, "text_column": text_column, "date_order": date_order}
    flags = {"untrusted": untrusted, "enrich": enrich, "dry_run": dry_run}
    requests = [ImportRequest.of(path=file, **options, **flags) for file in files]
    failed = False
    with open_context(read_only=dry_run) as ctx:
        for request in requests:
            if len(requests) > 1:
                echo(f"{request.path}:", err=True)
            try:
                with _as_regular_file(request.path) as path:
                    reply = import_file(ctx, request.model_copy(update={"path": path}))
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
    epilog=examples("export everything.jsonl", "export shop.jsonl --project shop", "export notes --markdown")
)
def export(
    file: Annotated[str, typer.Argument(help="A file, a folder for Markdown, or - for standard output.")],
    project: Annotated[str | None, typer.Option("--project", "-p", help="Only this project, or 'global'.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Write a folder of pages for people.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is not an earlier export.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write out memories, history, links, insights and documents, for `import` to take back."""
    from agent_memory.memory.transfer.exporting import export as export_store
    from agent_memory.schemas.transfer import ExportRequest

    request = ExportRequest.of(path=file, project=project, force=force, markdown=markdown or file.endswith(("/", "\\")))
    if file == _STANDARD_STREAM and markdown:
        raise InvalidInputError("A Markdown export is a folder. Name one in place of -.")
    with open_context() as ctx:
        if file == _STANDARD_STREAM:
            export_store(ctx, request, sys.stdout.buffer)
        else:
            print_reply(export_store(ctx, request), as_json)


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
    source = settings.model_copy(update={"db": str(file.expanduser().absolute())}) if file else settings
    target = settings.model_copy(update={"db": url}) if url else settings
    print_reply(backups.move(source, target, lambda message: echo(message, err=True)), as_json)


@contextmanager
def _as_regular_file(path: Path) -> Iterator[Path]:
    """A file is read more than once, which a pipe cannot be."""
    if str(path) != _STANDARD_STREAM and not path.is_fifo():
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "input"
        with path.open("rb") if path.is_fifo() else nullcontext(sys.stdin.buffer) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy
