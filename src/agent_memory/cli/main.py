"""The command line: its groups of commands, and how a failure is reported."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated

import typer

from agent_memory.cli import admin, clients, files, memories, projects, serve
from agent_memory.cli.common import examples
from agent_memory.cli.here import add_here_option
from agent_memory.cli.output import echo, fail, use_utf8
from agent_memory.errors import AgentMemoryError
from agent_memory.logs import describe_bug
from agent_memory.names import VERSION

cli = typer.Typer(
    help="Long-term memory for coding agents.",
    epilog=examples("serve", 'add "We deploy with Helm."', 'search "how do we deploy?"'),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for group in (serve, memories, files, clients, projects, admin):
    cli.add_typer(group.commands)
add_here_option(cli)


def _print_version(wanted: bool) -> None:
    if wanted:
        echo(f"agent-memory {VERSION}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...


@cache
def command_line() -> Callable[..., object]:
    """Cached for tests, since building the commands takes longer than running most of them."""
    return typer.main.get_command(cli)


def run(arguments: Sequence[str] | None = None) -> None:
    use_utf8()
    try:
        # On Windows, Typer would replace $API_KEY inside a note by its value. Paths are expanded in `inputs`.
        command_line()(arguments, prog_name="agent-memory", windows_expand_args=False)
    except AgentMemoryError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except Exception as error:
        fail(f"This is a bug ({describe_bug(error)}). Please report it.")
