"""Commands that run the server and the dashboard, now or at each login."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_memory import logs
from agent_memory.checkout.mcp_json import nearest_entry
from agent_memory.checkout.repository import find_repository
from agent_memory.cli.common import DryRunOption, JsonOption, echo, examples, print_json
from agent_memory.errors import AgentMemoryError, InvalidInputError
from agent_memory.hooks import autostart
from agent_memory.hooks.transport import local_port, local_url, relay_port
from agent_memory.installation import ManagerName

if TYPE_CHECKING:
    from agent_memory.config import Settings

log = logging.getLogger(__name__)

_YOUNG_OBJECTS = 10_000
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
    project: Annotated[str | None, typer.Option(help="With --stdio, the default project.")] = None,
    detached: Annotated[bool, typer.Option("--detached", hidden=True, help="As a hook starts it.")] = False,
    folder: Annotated[Path | None, typer.Option(hidden=True, help="The one that settings are relative to.")] = None,
    relay: Annotated[bool, typer.Option("--relay", hidden=True, help="Only relay hooks to a team server.")] = False,
) -> None:
    """Run the MCP server."""
    from agent_memory.config import load_settings

    if project and not stdio:
        raise InvalidInputError("--project goes with --stdio. Over HTTP, put it in the URL: /mcp?project=NAME.")
    if detached and port:
        os.chdir(folder or os.curdir)
        _serve_with_log(Path(autostart.log_file(port)), port, relay=relay)
        return
    settings = load_settings()
    logs.configure(settings.log_level)
    if stdio:
        from agent_memory.checkout.projects import find_project
        from agent_memory.server.stdio import serve_stdio

        # A name in a repository's settings may have been copied from another's.
        is_installed = project and project == nearest_entry(os.curdir, find_repository(os.curdir)).project
        serve_stdio(settings, find_project(Path.cwd(), project).name if is_installed else project)
    else:
        # Replace a server that a session started.
        autostart.stop(port or settings.port)
        _serve_http(settings, host, port)


@commands.command(epilog=examples("stop"))
def stop(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Instead of MEMORY_MCP_PORT.")] = None,
) -> None:
    """Stop the server that a session started. The next session starts one again."""
    from agent_memory.config import load_settings
    from agent_memory.memory.admin.status import probe_port

    port = port or _installed_port() or load_settings().port
    if any([autostart.stop(port), autostart.stop(relay_port())]):
        echo("Stopped the server.")
    elif probe_port(port).kind == "server":
        echo("The server was started by hand or as a service, and is left running. Stop it there.")
    else:
        echo("No server is running.")


@commands.command(epilog=examples("dashboard", "dashboard --port 8600"))
def dashboard(port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 8501) -> None:
    """Open the store read-only in a browser, and switch the model."""
    from agent_memory.config import load_settings
    from agent_memory.dashboard.launch import launch

    load_settings()
    launch(port)


@service_commands.command(epilog=examples("service install", "service install --dry-run --manager launchd"))
def install(dry_run: DryRunOption = False, manager: ManagerOption = None) -> None:
    """Start the server now and at each login, with this shell's settings."""
    from agent_memory.config import load_settings
    from agent_memory.installation.service import manager_for, service_environment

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
    from agent_memory.installation.service import manager_for

    chosen = manager_for(manager)
    echo(f"Stopped the service and removed {chosen.path}." if chosen.uninstall() else "No service is installed.")


@service_commands.command(epilog=examples("service status", "service status --json"))
def status(manager: ManagerOption = None, as_json: JsonOption = False) -> None:
    """Say whether the service is installed and running."""
    from agent_memory.installation.service import manager_for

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
    from agent_memory.config import load_settings

    os.environ.update(variable.partition("=")[::2] for variable in variables)
    autostart.stop(load_settings().port)
    _serve_with_log(log, None)


def _serve_http(settings: "Settings", host: str, port: int | None, *, is_autostarted: bool = False) -> None:
    with _without_garbage_collection():
        from agent_memory.embedding import Embedder
        from agent_memory.installation.service import network_variables_in_file

        os.environ.update(network_variables_in_file(settings))
        # Much of its loading needs no interpreter, and so overlaps the other imports.
        (embedder := Embedder(settings.embedding_model)).start()
        from agent_memory.cli.quick import announce_server
        from agent_memory.server import commands
        from agent_memory.server.http import HttpServer

    server = HttpServer(
        settings.model_copy(update={"port": port or settings.port}), host, embedder, is_autostarted=is_autostarted
    )
    announce_server(port or settings.port, commands.SERVER_ID, commands.KEY)
    server.serve_until_stopped()


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """What imports make stays for good. Looking through it takes a fifth of their time, and later stalls a search."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # A call makes thousands of objects that all go when it ends, and by default is interrupted at every 700th.
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()


def _serve_with_log(file: Path, port: int | None, *, relay: bool = False) -> None:
    """With nobody at a terminal, the error that ends the process goes into the log too."""
    from agent_memory.config import load_settings

    logs.configure("info", file)
    try:
        settings = load_settings()
        logging.getLogger("agent_memory").setLevel(settings.log_level.upper())
        # It must not keep a repository's folder in use.
        os.chdir(file.parent)
        if relay and port:
            from agent_memory.server.http import Relay

            Relay(port).serve_until_stopped()
        else:
            _serve_http(settings, "127.0.0.1", port, is_autostarted=port is not None)
    except Exception as error:
        log.error("The server ended: %s", error if isinstance(error, AgentMemoryError) else logs.describe_bug(error))
        raise typer.Exit(1) from None


def _installed_port() -> int | None:
    """The port in this repository's .mcp.json, on which its sessions start a server."""
    url = nearest_entry(os.curdir, find_repository(os.curdir)).url
    return local_port(url) if url else None
