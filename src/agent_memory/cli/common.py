"""What commands share: options, the open store, and running an operation."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.cli.everyday import ALL_PROJECTS, FLAG, JSON, MANY, ONE, PROJECT, Option
from agent_memory.cli.output import echo as echo
from agent_memory.cli.output import remark
from agent_memory.errors import NotFoundError

if TYPE_CHECKING:
    from agent_memory.memory.context import Context
    from agent_memory.schemas.base import Reply

JsonOption = Annotated[bool, typer.Option(*JSON.flags, help=JSON.help)]
ProjectOption = Annotated[str | None, typer.Option(*PROJECT.flags, help=PROJECT.help)]
AllProjectsOption = Annotated[bool, typer.Option(*ALL_PROJECTS.flags, help=ALL_PROJECTS.help)]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]
_TYPES: dict[str, Any] = {ONE: str | None, MANY: list[str] | None, FLAG: bool | None}
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]


def examples(*commands: str) -> str:
    """The end of a command's help."""
    return "Examples:\n\n" + "\n\n".join(f"  agent-memory {command}" for command in commands)


def with_options(run: Callable[..., None], options: list[Option]) -> Callable[..., None]:
    """`run` as a function from which Typer can read these options."""

    def command(**values: Any) -> None:
        run(**values)

    parameters = []
    for option in options:
        about = typer.Option(*option.flags, help=option.help, metavar=None if option.kind == FLAG else "<value>")
        kind, about = _TYPES[option.kind], typer.Argument(help=option.help) if option.is_positional else about
        hint = Annotated[kind, about]  # type: ignore[valid-type]
        default = Parameter.empty if option.required else None
        parameters.append(Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=hint))
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@contextmanager
def open_context(*, read_only: bool = False) -> Iterator["Context"]:
    from agent_memory.app import App
    from agent_memory.config import load_settings
    from agent_memory.terminal import in_folder

    with App(load_settings(), read_only=read_only) as app:
        yield in_folder(replace(app.context, progress=remark), str(Path.cwd()))


@contextmanager
def open_project(
    project: str | None, all_projects: bool | None = None, *, source: str | None = None, read_only: bool = False
) -> Iterator["Context"]:
    """Unless the options say otherwise, operations in this context use the repository's project."""
    from agent_memory.terminal import explain_miss, scoped

    with open_context(read_only=read_only) as ctx:
        ctx = scoped(ctx, project, bool(all_projects), source=source)
        try:
            yield ctx
        except NotFoundError as error:
            # None: the command has no --all-projects to suggest.
            raise error if all_projects is None else explain_miss(ctx, error) from None


def remark_on_scope(ctx: "Context") -> None:
    from agent_memory.terminal import scope_note

    remark(scope_note(ctx))


def print_reply(reply: "Reply", as_json: bool) -> None:
    from agent_memory.terminal import View, render

    echo(render(reply, View(as_json)))


def print_json(content: Any) -> None:
    echo(json.dumps(content, indent=2))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[..., None]]:
    """Yields a function that updates `completed`, `total`, `description` and `detail`. Drawn only on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    label = progress.TextColumn("{task.description} {task.fields[detail]}", markup=False)
    times = (progress.TimeElapsedColumn(), progress.TimeRemainingColumn())
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), *times, label)
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield partial(bar.update, bar.add_task(description, total=None, detail=""))
