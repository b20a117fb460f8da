"""Commands that set up clients."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_memory.checkout.repository import find_repository
from agent_memory.cli import model_offer
from agent_memory.cli.common import DryRunOption, echo, examples, with_options
from agent_memory.cli.everyday import FLAG, Option
from agent_memory.cli.projects import learn
from agent_memory.errors import InvalidInputError
from agent_memory.hooks import EVENTS
from agent_memory.hooks import command as hook_command

if TYPE_CHECKING:
    from agent_memory.clients import Client
    from agent_memory.installation.edits import Plan
    from agent_memory.installation.target import Target

commands = typer.Typer()
UserOption = Annotated[bool, typer.Option("--user", help="For all of your repositories, in your home folder.")]
ClientOption = Annotated[
    str | None, typer.Option(help="One of claude, codex, gemini, opencode, copilot. The default is claude.")
]


@commands.command(
    epilog=examples(
        "install --learn --model claude",
        "install --client codex",
        "install --user --dry-run",
        "install --url https://memory.example.com --project shop",
    )
)
def install(
    client: ClientOption = None,
    user: UserOption = False,
    project: Annotated[str | None, typer.Option("--project", "-p", help="Instead of the repository's own.")] = None,
    url: Annotated[str | None, typer.Option(help="Another server. Its token is read from MEMORY_TOKEN.")] = None,
    capture: Annotated[
        bool | None, typer.Option(help="Remember each turn. On, unless it was off or the server is a team's.")
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Put Claude Code's hooks in .claude/settings.json, to commit for the team.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="PROVIDER", help="Also choose a provider, such as claude or codex.")
    ] = None,
    with_past: Annotated[bool, typer.Option("--learn", help="Then run `learn`.")] = False,
    others: Annotated[
        bool, typer.Option("--others", help="Only print settings for Cursor, VS Code and Claude Desktop.")
    ] = False,
    dry_run: DryRunOption = False,
) -> None:
    """Add the server, recall and capture to Claude Code, Codex, Gemini CLI, OpenCode or Copilot CLI."""
    from agent_memory.config import load_settings
    from agent_memory.installation.destination import snippets
    from agent_memory.installation.plan import Choices, exclude_uncaptured_sessions, plan_install, record_project

    settings, target = load_settings(), _target(_client(client), user)
    plan, destination = plan_install(
        settings, target, Choices(url=url, project=project, capture=capture, shared=shared)
    )
    provider = model_offer.named_provider(model, is_local=destination.is_local)
    if others:
        found = snippets(settings, destination, for_user=user)
        echo("\n\n".join(f"{snippet.client}, in {snippet.file}:\n{snippet.text}" for snippet in found))
        return
    if not dry_run:
        exclude_uncaptured_sessions(target)
    _apply_plan(plan, target, dry_run, "Already installed; nothing to change.")
    if not dry_run:
        record_project(target, destination)
    echo(f"Server: {destination.url}")
    for other in target.others_to_offer() if client is None else ():
        options = f"--client {other.name}{' --user' * user}"
        echo(f"{other.title} is on this machine too. To add it, run `agent-memory install {options}`.")
    if provider:
        model_offer.choose(provider, dry_run=dry_run)
    elif destination.is_local and not dry_run:
        model_offer.offer(target.client.name)
    if with_past and not destination.is_local:
        echo("Nothing was learnt: `learn` writes to a store, and not to a server. Run it with the team's MEMORY_DB.")
    elif with_past and not find_repository(os.curdir):
        echo("Nothing was learnt, as this is not a git repository. Run `agent-memory learn` in each of yours.")
    elif with_past:
        echo("")
        learn(project=destination.project, sessions=False if capture is False else None, dry_run=dry_run)
    if not dry_run:
        echo(f"\nNext: {target.client.next_step}")


@commands.command(epilog=examples("uninstall", "uninstall --client codex", "uninstall --user --dry-run"))
def uninstall(client: ClientOption = None, user: UserOption = False, dry_run: DryRunOption = False) -> None:
    """Remove what `install` added. The memories stay."""
    from agent_memory.config import load_settings
    from agent_memory.installation.plan import plan_uninstall

    target = _target(_client(client), user)
    elsewhere = _target(target.client, not user) if not user or find_repository(os.curdir) else None
    plan = plan_uninstall(load_settings(), target, elsewhere)
    _apply_plan(plan, target, dry_run, "Nothing of agent-memory is installed here.")


def _hook(event: str, **values: str | bool | None) -> None:
    """Answer a client's event, given as JSON on standard input. Always exits with 0."""
    given = {f"--{name.replace('_', '-')}": value for name, value in values.items() if value}
    words = [flag if value is True else f"{flag}={value}" for flag, value in given.items()]
    typer.echo(hook_command.run([event, *words]), nl=False)


_HOOK_OPTIONS = [Option("event", f"One of {', '.join(EVENTS)}.", required=True)]
_HOOK_OPTIONS += [Option(flag, text) for flag, text in hook_command.VALUES.items()]
_HOOK_OPTIONS += [Option(flag, text, FLAG) for flag, text in hook_command.FLAGS.items()]
commands.command("hook", help=_hook.__doc__, epilog=examples("hook SessionStart --verbose < event.json"))(
    with_options(_hook, _HOOK_OPTIONS)
)


def _client(name: str | None) -> "Client":
    """Also by its title, as in "Claude Code" or "gemini-cli"."""
    from agent_memory.clients import CLIENTS

    words = "claude" if name is None else name.strip().lower().replace("-", " ").removeprefix("github ")
    if not (found := CLIENTS.get(words.replace("open code", "opencode").partition(" ")[0])):
        raise InvalidInputError(f"--client must be one of {', '.join(CLIENTS)}. For other clients, pass --others.")
    return found


def _target(client: "Client", user: bool) -> "Target":
    from agent_memory.installation.target import Target

    return Target(client) if user else Target.around(client, Path.cwd())


def _apply_plan(plan: "Plan", target: "Target", dry_run: bool, if_nothing: str) -> None:
    if not dry_run:
        plan.apply()
    for file in plan.changes:
        verb = "create" if file.before is None else "remove" if file.text is None else "update"
        name = (
            file.path.relative_to(target.root) if target.root and file.path.is_relative_to(target.root) else file.path
        )
        echo(f"Would {verb} {name}" if dry_run else f"{verb.capitalize()}d {name}")
        if dry_run and file.text is not None and file.path.parent != target.agents and file.path.suffix != ".js":
            echo(file.diff())
    if not plan.changes:
        echo(if_nothing)
    for note in plan.notes:
        echo(note)
