"""Commands that manage bearer tokens."""

from typing import Annotated, Any

import typer

from agent_memory.cli.common import JsonOption, echo, examples, open_context, print_json
from agent_memory.memory.admin.tokens import create_token, list_tokens, prune_tokens, revoke_token, tokens_in_use
from agent_memory.records import Token, project_label
from agent_memory.schemas.admin import DEFAULT_CALLS_PER_MINUTE, TokenRequest

commands = typer.Typer()
token_commands = typer.Typer(
    help="Manage bearer tokens. Once a store has one, every HTTP caller needs one.",
    epilog=examples("token create ci --project shop --read-only", "token list", "token revoke ci"),
    no_args_is_help=True,
)
commands.add_typer(token_commands, name="token")
NameArgument = Annotated[str, typer.Argument(help="The token's name, which is recorded as the author of its writes.")]


@token_commands.command(epilog=examples("token create laptop", "token create ci -p shop -p global --read-only"))
def create(
    name: NameArgument,
    projects: Annotated[
        list[str] | None,
        typer.Option("--project", "--projects", "-p", help="Limit it to this project, or 'global'. May be repeated."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every tool that writes.")] = False,
    rate: Annotated[int, typer.Option(help="Calls a minute.")] = DEFAULT_CALLS_PER_MINUTE,
    as_json: JsonOption = False,
) -> None:
    """Make a token and print its secret, once."""
    # Split here: an empty --project, as from an unset variable, must be refused and not mean every project.
    names = projects and [part for project in projects for part in project.split(",") if part.strip()]
    request = TokenRequest.of(name=name, projects=names, read_only=read_only, calls_per_minute=rate)
    with open_context() as ctx:
        token, secret = create_token(ctx, request)
    if as_json:
        print_json(_fields(token) | {"token": secret})
    else:
        echo(secret)
        echo(f"{_line(token)}\nIt is shown only now. Clients read it from MEMORY_TOKEN.", err=True)


@token_commands.command("list", epilog=examples("token list", "token list --json"))
def show_all(as_json: JsonOption = False) -> None:
    """List the tokens, without their secrets."""
    with open_context() as ctx:
        tokens = list_tokens(ctx)
    if as_json:
        print_json({"tokens": [_fields(token) for token in tokens]})
    else:
        echo("\n".join(map(_line, tokens)) or "No tokens: only this machine can call the server.")


@token_commands.command(epilog=examples("token revoke laptop"))
def revoke(name: NameArgument) -> None:
    """Refuse a token from its next call on."""
    with open_context() as ctx:
        revoke_token(ctx, name)
    echo(f"Revoked {name}.")


@token_commands.command(epilog=examples("token prune"))
def prune() -> None:
    """Delete revoked tokens. With none left, a server on loopback needs no token again."""
    with open_context() as ctx:
        count = prune_tokens(ctx)
        still = "still need" if tokens_in_use(ctx) else "on this machine no longer need"
    echo(f"Deleted {count}. Callers {still} a token.")


def _fields(token: Token) -> dict[str, Any]:
    return {
        "name": token.name,
        "projects": token.projects and [project_label(project) for project in token.projects],
        "read_only": not token.can_write,
        "calls_per_minute": token.calls_per_minute,
        "created_at": token.created_at.isoformat(timespec="seconds"),
        "revoked_at": token.revoked_at and token.revoked_at.isoformat(timespec="seconds"),
    }


def _line(token: Token) -> str:
    reach = ", ".join(map(project_label, token.projects)) if token.projects else "every project"
    state = f", revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else ""
    rights = "read-write" if token.can_write else "read-only"
    return f"{token.name}: {rights}, {reach}, {token.calls_per_minute} calls a minute{state}"
