"""Commands that check, back up and repair the store, choose its model, and manage its tokens."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.cli.common import (
    AllProjectsOption,
    JsonOption,
    ProjectOption,
    YesOption,
    echo,
    examples,
    open_context,
    open_project,
    print_json,
    print_reply,
    progress_bar,
    remark_on_scope,
)
from agent_memory.cli.inputs import confirm, expand_path
from agent_memory.errors import AgentMemoryError, InvalidInputError, StoreError
from agent_memory.limits import DEFAULT_CALLS_PER_MINUTE

if TYPE_CHECKING:
    from agent_memory.records import Token

commands = typer.Typer()
token_commands = typer.Typer(
    help="Manage bearer tokens. Once a store has one, every HTTP caller needs one.",
    epilog=examples("token create ci --project shop --read-only", "token list", "token revoke ci"),
    no_args_is_help=True,
)
NameArgument = Annotated[str, typer.Argument(help="The token's name, which is recorded as the author of its writes.")]


@commands.command(epilog=examples("status", "status --project shop --json"))
def status(project: ProjectOption = None, all_projects: AllProjectsOption = False, as_json: JsonOption = False) -> None:
    """Show what the store holds, its queued work, and any problems."""
    from agent_memory import operations
    from agent_memory.memory.admin.status import describe_server

    with open_project(project, all_projects) as ctx:
        reply = operations.run(operations.STATUS, ctx, {"project": project})
        print_reply(reply.model_copy(update={"server": describe_server(ctx)}), as_json)
        remark_on_scope(ctx)


@commands.command(epilog=examples("doctor", "doctor --json"))
def doctor(as_json: JsonOption = False) -> None:
    """Check the settings, store, port, server, embedder and model, and this repository's setup."""
    from agent_memory.installation.checks import check_repository
    from agent_memory.memory.admin.doctor import doctor as run_doctor
    from agent_memory.schemas.admin import Check, DoctorReply

    try:
        with open_context() as ctx:
            reply = run_doctor(ctx)
            if ctx.here:
                path = ctx.store.backend.path
                is_fit = all(check.verdict != "fail" for check in reply.checks if check.name == "store")
                own = check_repository(ctx, ctx.here, has_store=is_fit and (path is None or path.exists()))
                reply = DoctorReply(checks=(*reply.checks, *own))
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
    from agent_memory.app import App
    from agent_memory.config import load_settings
    from agent_memory.memory.admin import backups
    from agent_memory.memory.admin.verify import verify as verify_store

    if file and repair:
        raise InvalidInputError("A backup is never changed. Restore it, and then run `agent-memory verify --repair`.")
    settings = load_settings()
    with (
        backups.scratch_copy(settings, expand_path(file)) if file else nullcontext(settings) as checked,
        App(checked) as app,
    ):
        reply = verify_store(app.context, repair=repair)
    print_reply(reply, as_json)
    if not reply.ok:
        raise StoreError(f"{file or 'The store'} failed verification.")


@commands.command(epilog=examples("backup memory-backup.db", "backup"))
def backup(
    file: Annotated[Path | None, typer.Argument(help="A file or a folder. By default, the backups folder.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite a file that is not a backup.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Back up the store. Servers can keep running."""
    from agent_memory.config import load_settings
    from agent_memory.memory.admin import backups

    print_reply(backups.back_up(load_settings(), file and expand_path(file), force=force), as_json)


@commands.command(epilog=examples("restore", "restore memory-backup.db --yes"))
def restore(
    file: Annotated[Path | None, typer.Argument(help="A backup. Without one, the backups are listed.")] = None,
    yes: YesOption = False,
    force: Annotated[bool, typer.Option("--force", help="Restore a backup even if a checksum fails.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Restore a backup, and keep a copy of the store that it replaces. Servers can keep running."""
    from agent_memory.config import load_settings
    from agent_memory.memory.admin import backups

    settings = load_settings()
    if file is None:
        return print_reply(backups.list_backups(settings), as_json)
    file = expand_path(file)
    if not yes and not settings.is_postgres and file.is_file() and Path(settings.db).exists():
        question = f"Replace {settings.db} with {file}? The current store is kept in the backups folder."
        confirm(question, "Nothing was restored.")
    return print_reply(backups.restore(settings, file, force=force), as_json)


@commands.command(epilog=examples("migrate", "migrate --check"))
def migrate(
    check: Annotated[bool, typer.Option("--check", help="Change nothing, and fail if an upgrade is due.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Upgrade the store to this release's format, as a server does when it starts."""
    from agent_memory.memory.admin import backups
    from agent_memory.records import now

    started = now()
    with open_context(read_only=check) as ctx:
        print_reply(backups.migrate(ctx, started), as_json)


@commands.command(
    epilog=examples("model", "model claude", "model ollama llama3.2", "model gemini --list", "model --reset")
)
def model(
    provider: Annotated[str | None, typer.Argument(help="lmstudio, ollama, gemini, claude, codex or none.")] = None,
    name: Annotated[str | None, typer.Argument(help="The model, if not the provider's default.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the provider's models, and change nothing.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the environment's choice.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Retry failed summaries now, and end a pause.")] = False,
    send_media: Annotated[
        bool, typer.Option("--send-media", help="Send Google the media files that were loaded before you chose Gemini.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show or choose the provider and model. A running server uses them from its next call."""
    from agent_memory.memory.admin.model import list_models
    from agent_memory.operations import CHOOSE_MODEL, run
    from agent_memory.schemas.admin import ModelRequest

    request = ModelRequest.of(provider=provider, model=name, reset=reset, retry=retry, send_media=send_media)
    if listing and (name or reset or retry or send_media):
        raise InvalidInputError("--list changes nothing, and takes only a provider. Run the two one after the other.")
    with open_context() as ctx:
        reply = list_models(ctx, request.provider) if listing else run(CHOOSE_MODEL, ctx, dict(request))
    print_reply(reply, as_json)


@commands.command(epilog=examples("reindex", "reindex --all"))
def reindex(
    everything: Annotated[
        bool, typer.Option("--all", help="Embed everything again, as after replacing the files in a model's folder.")
    ] = False,
) -> None:
    """Embed everything that has no vectors from the current model. You can stop it and resume later."""
    from agent_memory.memory.write.reindex import reindex as reindex_store

    tenths = 0
    with open_context() as ctx, progress_bar("Embedding") as update:

        def advance(done: int, total: int) -> None:
            nonlocal tenths
            update(completed=done, total=total)
            if not sys.stderr.isatty() and total and 10 * done // total > tenths:
                tenths = 10 * done // total
                echo(f"{done:,} of {total:,} passages", err=True)

        count = reindex_store(ctx, everything=everything, advance=advance)
        model = ctx.embedder.name
    echo(f"Embedded {count:,} passages with {model}." if count else f"Every passage already has vectors from {model}.")


commands.add_typer(token_commands, name="token")


@token_commands.command(epilog=examples("token create laptop", "token create ci -p shop -p global --read-only"))
def create(
    name: NameArgument,
    projects: Annotated[
        list[str] | None,
        typer.Option("--project", "-p", help="Limit it to this project, or 'global'. Can be repeated."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every tool that writes.")] = False,
    rate: Annotated[int, typer.Option(help="The most calls per minute.")] = DEFAULT_CALLS_PER_MINUTE,
    as_json: JsonOption = False,
) -> None:
    """Create a token. Its secret is printed only this once."""
    from agent_memory.memory.admin.tokens import create_token
    from agent_memory.schemas.admin import TokenRequest

    # Split here: an empty --project, as from an unset variable, must be refused and not mean every project.
    names = projects and [part for project in projects for part in project.split(",") if part.strip()]
    request = TokenRequest.of(name=name, projects=names, read_only=read_only, calls_per_minute=rate)
    with open_context() as ctx:
        current = request.projects and tuple(map(ctx.resolve_alias, request.projects))
        token, secret = create_token(ctx, request.model_copy(update={"projects": current}))
    if as_json:
        print_json(_token_fields(token) | {"token": secret})
    else:
        echo(secret)
        echo(f"{_token_line(token)}\nIt is shown only now. Clients read it from MEMORY_TOKEN.", err=True)


@token_commands.command("list", epilog=examples("token list", "token list --json"))
def show_tokens(as_json: JsonOption = False) -> None:
    """List the tokens, without their secrets."""
    from agent_memory.memory.admin.tokens import list_tokens

    with open_context() as ctx:
        tokens = list_tokens(ctx)
    if as_json:
        print_json({"tokens": [_token_fields(token) for token in tokens]})
    else:
        echo("\n".join(map(_token_line, tokens)) or "No tokens: only you, on this machine, can call the server.")


@token_commands.command(epilog=examples("token revoke laptop"))
def revoke(name: NameArgument) -> None:
    """Revoke a token, with immediate effect."""
    from agent_memory.memory.admin.tokens import revoke_token

    with open_context() as ctx:
        revoke_token(ctx, name)
    echo(f"Revoked {name}.")


@token_commands.command(epilog=examples("token prune"))
def prune() -> None:
    """Delete revoked tokens. Once no token is left, you can use a local server without one."""
    from agent_memory.memory.admin.tokens import prune_tokens, tokens_in_use

    with open_context() as ctx:
        count = prune_tokens(ctx)
        still = "still need" if tokens_in_use(ctx) else "running as you no longer need"
    echo(f"Deleted {count}. Callers {still} a token.")


def _token_fields(token: "Token") -> dict[str, Any]:
    return {
        "name": token.name,
        "projects": token.projects,
        "read_only": not token.can_write,
        "calls_per_minute": token.calls_per_minute,
        "created_at": token.created_at.isoformat(timespec="seconds"),
        "revoked_at": token.revoked_at and token.revoked_at.isoformat(timespec="seconds"),
    }


def _token_line(token: "Token") -> str:
    scope = ", ".join(token.projects) if token.projects else "every project"
    state = f", revoked {token.revoked_at.astimezone():%Y-%m-%d}" if token.revoked_at else ""
    rights = "read-write" if token.can_write else "read-only"
    return f"{token.name}: {rights}, {scope}, {token.calls_per_minute} calls a minute{state}"
