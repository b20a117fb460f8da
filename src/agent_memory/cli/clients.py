"""Commands that set up clients."""

from pathlib import Path
from typing import Annotated

import typer

from agent_memory.cli.common import echo, examples
from agent_memory.clients.claude_code import ClaudePaths, repository_paths, user_paths
from agent_memory.clients.edits import Plan
from agent_memory.clients.endpoint import snippets
from agent_memory.clients.install import plan_install, plan_uninstall
from agent_memory.config import load_settings
from agent_memory.hooks import EVENTS
from agent_memory.hooks.command import run

commands = typer.Typer()
UserOption = Annotated[bool, typer.Option("--user", help="For all of your repositories, in ~/.claude.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


@commands.command(
    epilog=examples("install", "install --user --dry-run", "install --url https://memory.example.com --project shop")
)
def install(
    user: UserOption = False,
    project: Annotated[str | None, typer.Option("--project", "-p", help="Instead of the repository's name.")] = None,
    url: Annotated[str | None, typer.Option(help="Another server. Its token is read from MEMORY_TOKEN.")] = None,
    dry_run: DryRunOption = False,
) -> None:
    """Add the server, hooks and sub-agents to Claude Code, and print the settings for other clients."""
    settings, paths = load_settings(), _claude_paths(user)
    plan, endpoint = plan_install(settings, paths, url, project)
    _apply_plan(plan, paths, dry_run, "Already installed; nothing to change.")
    echo(f"\nServer: {endpoint.url}")
    if endpoint.is_local:
        echo("Start it with `agent-memory serve`, or at each login with `agent-memory service install`.")
    if not user:
        echo("Claude Code connects once you have run `claude` here and trusted the folder.")
    for snippet in snippets(settings, endpoint, for_user=user):
        echo(f"\n{snippet.client}, in {snippet.file}:\n{snippet.text}")


@commands.command(epilog=examples("uninstall", "uninstall --user --dry-run"))
def uninstall(user: UserOption = False, dry_run: DryRunOption = False) -> None:
    """Take out what `install` added. The memories stay."""
    paths = _claude_paths(user)
    _apply_plan(plan_uninstall(load_settings(), paths), paths, dry_run, "Nothing of agent-memory is installed here.")


@commands.command(epilog=examples("hook SessionStart --verbose < event.json"))
def hook(
    event: Annotated[str, typer.Argument(help=f"One of {', '.join(EVENTS)}.")],
    url: Annotated[str | None, typer.Option(help="Instead of the server in .mcp.json.")] = None,
    project: Annotated[str | None, typer.Option(help="Instead of the installed project.")] = None,
    max_tokens: Annotated[str | None, typer.Option(help="The budget for what is recalled.")] = None,
    user: Annotated[bool, typer.Option("--user", help="Stay silent where a repository has its own hooks.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Say on stderr why nothing was printed.")] = False,
) -> None:
    """Answer a Claude Code event, given as JSON on standard input. Always exits with 0."""
    values = {"--url": url, "--project": project, "--max-tokens": max_tokens}
    flags = {"--user": user, "--verbose": verbose}
    words = [f"{name}={value}" for name, value in values.items() if value] + [name for name in flags if flags[name]]
    typer.echo(run([event, *words]), nl=False)


def _claude_paths(user: bool) -> ClaudePaths:
    return user_paths() if user else repository_paths(Path.cwd())


def _apply_plan(plan: Plan, paths: ClaudePaths, dry_run: bool, if_nothing: str) -> None:
    if not dry_run:
        plan.apply()
    for file in plan.changes:
        verb = "create" if file.before is None else "remove" if file.text is None else "update"
        name = file.path.relative_to(paths.root) if paths.root else file.path
        echo(f"Would {verb} {name}" if dry_run else f"{verb.capitalize()}d {name}")
        if dry_run and file.text is not None and file.path.parent != paths.agents:
            echo(file.diff())
    if not plan.changes:
        echo(if_nothing)
    for note in plan.notes:
        echo(note)
