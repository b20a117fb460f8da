"""Commands that check, back up and repair the store, and choose its model."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from agent_memory.app import App
from agent_memory.cli.common import JsonOption, ProjectOption, YesOption, echo, examples, open_context, print_reply
from agent_memory.config import load_settings
from agent_memory.errors import AgentMemoryError, InvalidInputError, StoreError
from agent_memory.memory.admin import backups
from agent_memory.memory.admin.model import choose_model, list_models
from agent_memory.memory.admin.status import describe_server
from agent_memory.memory.admin.status import status as store_status
from agent_memory.memory.write.reindex import reindex as embed_what_is_left
from agent_memory.records import now
from agent_memory.schemas.admin import Check, DoctorReply, ModelRequest

commands = typer.Typer()


@commands.command(epilog=examples("status", "status --project shop --json"))
def status(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Show what the store holds, what is still to do, and what needs attention."""
    with open_context() as ctx:
        reply = store_status(ctx, project)
        print_reply(reply.model_copy(update={"server": describe_server(ctx)}), as_json)


@commands.command(epilog=examples("doctor", "doctor --json"))
def doctor(as_json: JsonOption = False) -> None:
    """Check the settings, the store, the port, the server, the embedder and the model."""
    from agent_memory.memory.admin import doctor as checking

    try:
        with open_context() as ctx:
            reply = checking.doctor(ctx)
    except AgentMemoryError as error:
        name = "store" if isinstance(error, StoreError) else "config"
        reply = DoctorReply(checks=(Check(name=name, verdict="fail", detail=str(error)),))
    print_reply(reply, as_json)
    if failed := [check.name for check in reply.checks if check.verdict == "fail"]:
        raise AgentMemoryError(f"Failed: {', '.join(failed)}.")


@commands.command(epilog=examples("verify", "verify --repair", "verify memory-backup.db"))
def verify(
    file: Annotated[Path | None, typer.Argument(help="A backup to check instead of the store.")] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Rebuild indexes from the text, and retry jobs.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the store's integrity, its checksums, and that the indexes agree with the text."""
    from agent_memory.memory.admin import verify as verifying

    if file and repair:
        raise InvalidInputError("A backup is never changed. Restore it, and then run `agent-memory verify --repair`.")
    settings = load_settings()
    with backups.scratch_copy(settings, file) if file else nullcontext(settings) as checked, App(checked) as app:
        reply = verifying.verify(app.context, repair=repair)
    print_reply(reply, as_json)
    if not reply.ok:
        raise StoreError(f"{file or 'The store'} is not sound.")


@commands.command(epilog=examples("backup memory-backup.db", "backup"))
def backup(
    file: Annotated[Path | None, typer.Argument(help="A file or a folder. By default, the backups folder.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a file that is not a backup.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Copy the store as it is at one moment, also while servers write to it."""
    print_reply(backups.back_up(load_settings(), file, force=force), as_json)


@commands.command(epilog=examples("restore", "restore memory-backup.db --yes"))
def restore(
    file: Annotated[Path | None, typer.Argument(help="A backup. Without one, the backups are listed.")] = None,
    yes: YesOption = False,
    force: Annotated[bool, typer.Option("--force", help="Take a backup in which a checksum fails.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Go back to a backup, and keep what it replaces. Servers may go on running."""
    settings = load_settings()
    if file is None:
        return print_reply(backups.list_backups(settings), as_json)
    if not yes and not settings.is_postgres and file.is_file() and Path(settings.db).exists():
        _confirm(f"Replace {settings.db} with {file}? The present store is kept in the backups folder.")
    return print_reply(backups.restore(settings, file, force=force), as_json)


@commands.command(epilog=examples("migrate", "migrate --check"))
def migrate(
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and fail if an upgrade is due.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Upgrade the store to this release's format, as a server does when it starts."""
    started = now()
    with open_context(read_only=check) as ctx:
        print_reply(backups.migrate(ctx, started), as_json)


def _confirm(question: str) -> None:
    try:
        agreed = typer.confirm(question, err=True)
    except typer.Abort:
        echo("", err=True)
        agreed = False
    if not agreed:
        raise InvalidInputError("Nothing was restored. Answer y, or pass --yes.")


@commands.command(epilog=examples("model", "model ollama llama3.2", "model gemini --list", "model --reset"))
def model(
    provider: Annotated[str | None, typer.Argument(help="lmstudio, ollama, gemini or none.")] = None,
    name: Annotated[str | None, typer.Argument(help="The model, if not the provider's default.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the provider's models, and change nothing.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the environment's choice.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Queue the summaries that were set aside again.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show or choose the provider and model. A running server uses them from its next call."""
    request = ModelRequest.of(provider=provider, model=name, reset=reset, retry=retry)
    if listing and (name or reset or retry):
        raise InvalidInputError("--list changes nothing, and takes only a provider. Run the two one after the other.")
    with open_context() as ctx:
        reply = list_models(ctx, request.provider) if listing else choose_model(ctx, request)
    print_reply(reply, as_json)


@commands.command(epilog=examples("reindex", "reindex --all"))
def reindex(
    everything: Annotated[
        bool, typer.Option("--all", help="Embed everything again, as after replacing the files in a model's folder.")
    ] = False,
) -> None:
    """Embed what has no vectors of the present model. It can be stopped, and goes on from there."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    tenths = 0
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        open_context() as ctx,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Embedding", total=None)

        def advance(done: int, total: int) -> None:
            nonlocal tenths
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and total and 10 * done // total > tenths:
                tenths = 10 * done // total
                echo(f"{done:,} of {total:,} passages", err=True)

        count = embed_what_is_left(ctx, everything=everything, advance=advance)
        model = ctx.embedder.name
    echo(f"Embedded {count:,} passages with {model}." if count else f"Every passage has its vectors of {model}.")
