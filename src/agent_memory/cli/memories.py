"""The Typer commands for the table in `everyday`."""

from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from agent_memory.cli.common import examples, open_context
from agent_memory.cli.everyday import ALL_PROJECTS, COMMANDS, FLAG, JSON, MANY, ONE, Command, Option
from agent_memory.cli.inputs import STANDARD_STREAM, read_note
from agent_memory.cli.output import echo, terminal_columns

commands = typer.Typer()
_TYPES: dict[str, Any] = {ONE: str | None, MANY: list[str] | None, FLAG: bool | None}


def _register(name: str, command: Command) -> None:
    def run(**values: Any) -> None:
        from agent_memory.terminal import View, answer

        arguments = command.arguments(values)
        if arguments.get("text") == STANDARD_STREAM:
            arguments["text"] = read_note()
        view = View(bool(values[JSON.name]), terminal_columns(), command.lines_per_hit)
        with open_context() as ctx:
            echo(answer(ctx, command.operation, arguments, bool(values.get(ALL_PROJECTS.name)), view))

    parameters = [_parameter(option) for option in command.options]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    commands.command(name, help=command.help, epilog=examples(*command.examples))(run)


def _parameter(option: Option) -> Parameter:
    about = typer.Option(*option.flags, help=option.help, metavar=None if option.kind == FLAG else "<value>")
    if option.is_positional:
        about = typer.Argument(help=option.help)
    default = Parameter.empty if option.required else None
    return Parameter(
        option.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[_TYPES[option.kind], about]
    )


for _name, _command in COMMANDS.items():
    _register(_name, _command)
