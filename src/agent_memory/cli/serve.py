"""Commands that run the server and the dashboard, now or at each login."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from agent_memory import logs
from agent_memory.cli.common import JsonOption, echo, examples, print_json
from agent_memory.clients.service import ManagerName, manager_for, service_environment
from agent_memory.config import load_settings
from agent_memory.errors import InvalidInputError
from agent_memory.hooks.project import local_url

commands = typer.Typer()
service_commands = typer.Typer(
    help="Run the server at login, with systemd, launchd or Task Scheduler.",
    epilog=examples("service install", "service status"),
    no_args_is_help=True,
)
commands.add_typer(service_commands, name="service")
ManagerOption = Annotated[ManagerName | None, typer.Option(help="Instead of this system's own.")]


@commands.command(epilog=examples("serve", "serve --stdio --project shop"))
def serve(
    stdio: Annotated[bool, typer.Option("--stdio", help="Serve one client on stdin and stdout.")] = False,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Instead of MEMORY_MCP_PORT.")] = None,
    project: Annotated[str | None, typer.Option(help="With --stdio, the project of calls that name none.")] = None,
) -> None:
    """Run the MCP server."""
    if project and not stdio:
        raise InvalidInputError("--project goes with --stdio. Over HTTP, put it in the URL: /mcp?project=NAME.")
    settings = load_settings()
    logs.configure(settings.log_level)
    # The MCP SDK takes a second to import, which no other command should pay.
    if stdio:
        from agent_memory.server.stdio import serve_stdio

        serve_stdio(settings, project)
    else:
        from agent_memory.server.http import HttpServer

        HttpServer(settings.model_copy(update={"port": port or settings.port}), host).serve_until_stopped()


@commands.command(epilog=examples("dashboard", "dashboard --port 8600"))
def dashboard(port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 8501) -> None:
    """Open the store read-only in a browser, and switch the model."""
    from agent_memory.dashboard.launch import launch

    load_settings()
    launch(port)


@service_commands.command(epilog=examples("service install", "service install --dry-run --manager launchd"))
def install(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the definition, and change nothing.")] = False,
    manager: ManagerOption = None,
) -> None:
    """Start the server now and at each login, with this shell's settings."""
    settings, chosen = load_settings(), manager_for(manager)
    variables, secrets = service_environment(settings)
    dotenv = settings.config_path.with_name(".env")
    if dry_run:
        echo(f"Would write {chosen.path}:", err=True)
        echo(chosen.definition(variables).rstrip())
    else:
        chosen.install(variables)
        echo(f"Wrote {chosen.path}. The server is starting at {local_url(settings.port)}.\nLog: {chosen.log}")
    if secrets:
        echo(f"Left out as secret: {', '.join(secrets)}. The service reads them from {dotenv}.", err=True)


@service_commands.command(epilog=examples("service uninstall"))
def uninstall(manager: ManagerOption = None) -> None:
    """Stop the service and remove it. The store stays."""
    chosen = manager_for(manager)
    echo(f"Stopped the service and removed {chosen.path}." if chosen.uninstall() else "No service is installed.")


@service_commands.command(epilog=examples("service status", "service status --json"))
def status(manager: ManagerOption = None, as_json: JsonOption = False) -> None:
    """Say whether the service is installed and running."""
    chosen = manager_for(manager)
    installed = chosen.path.exists()
    running = installed and chosen.is_running()
    if as_json:
        print_json({"installed": installed, "running": running, "definition": str(chosen.path), "log": chosen.log})
    elif installed:
        echo(f"The service is {'running' if running else 'installed, but not running'}.\nLog: {chosen.log}")
    else:
        echo("No service is installed. `agent-memory service install` adds one.")


@service_commands.command("serve", hidden=True)
def serve_as_task(variables: list[str], log: Annotated[Path, typer.Option()]) -> None:
    """Run the server with NAME=VALUE settings and a log file, for a manager that can give it neither."""
    os.environ.update(variable.partition("=")[::2] for variable in variables)
    log.parent.mkdir(parents=True, exist_ok=True)
    # Left open, so that the error that ends the process is in it too.
    sys.stdout = sys.stderr = log.open("a", encoding="utf-8", buffering=1)
    serve()
