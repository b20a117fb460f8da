"""What commands share: options, the running app, and printing."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_memory.checkout.projects import find_project
from agent_memory.checkout.repository import GLOBAL_NAME, find_repository
from agent_memory.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from agent_memory.memory.context import Context, Here
    from agent_memory.schemas.base import Reply
    from agent_memory.schemas.fields import RequestT

JsonOption = Annotated[bool, typer.Option("--json", help="Print the structured result.")]
ProjectOption = Annotated[
    str | None, typer.Option("--project", "-p", help="A project's name, or 'global'. By default, this repository's.")
]
AllProjectsOption = Annotated[bool, typer.Option("--all-projects", help="Every project, not only this repository's.")]
FilesOption = Annotated[
    list[str] | None, typer.Option("--file", "--files", help="A path in the repository. May be repeated.")
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
# Stored text must not be able to move the cursor or retitle the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


@dataclass(frozen=True)
class Caller:
    """Another process, whose command the server is running on this thread."""

    context: "Context"
    folder: str
    # None where its output is no terminal.
    columns: int | None
    # Each with whether it is for the standard error.
    printed: list[tuple[bool, str]] = field(default_factory=list)


CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


def examples(*commands: str) -> str:
    """The epilog of a command's help."""
    return "Examples:\n\n" + "\n\n".join(f"  agent-memory {command}" for command in commands)


def here() -> "Here | None":
    from agent_memory.memory.context import Here
    from agent_memory.schemas.fields import project_key

    caller = CALLER.get()
    try:
        repository = find_repository(folder := caller.folder if caller else str(Path.cwd()))
    except OSError:
        return None
    project = find_project(Path(folder)).name
    if not repository:
        # `install` also works in a folder that is no repository.
        return None if project == GLOBAL_NAME else Here(project_key(project), folder)
    return Here(project_key(project), repository.outermost.root)


@contextmanager
def bare_context(*, read_only: bool) -> Iterator["Context"]:
    from agent_memory.app import App
    from agent_memory.config import load_settings

    if caller := CALLER.get():
        yield caller.context
    else:
        with App(load_settings(), read_only=read_only) as app:
            yield app.context


@contextmanager
def open_context(*, read_only: bool = False) -> Iterator["Context"]:
    with bare_context(read_only=read_only) as ctx:
        # Without a store there are no earlier names, and some commands must not create one.
        place, path = here(), ctx.store.backend.path
        if place and (path is None or path.exists()):
            place = place._replace(project=ctx.resolve_alias(place.project))
        yield replace(ctx, here=place, progress=lambda message: echo(message, err=True))


def scoped(ctx: "Context", request: "RequestT", all_projects: bool = False) -> "RequestT":
    """A request that names no project gets this repository's."""
    project = getattr(request, "project", None)
    if project and all_projects:
        raise InvalidInputError("Pass either --all-projects or one project.")
    if project or all_projects or not ctx.here:
        return request
    return request.model_copy(update={"project": ctx.here.project})


def scoped_write(ctx: "Context", request: "RequestT") -> "RequestT":
    """A write may also name its project by a source of `<repo>@<branch>`."""
    from agent_memory.schemas.fields import source_project

    return request if source_project(getattr(request, "source", "")) else scoped(ctx, request)


def scope_note(ctx: "Context", project: str | None, all_projects: bool) -> str | None:
    """What to say of the project that `scoped` chose, where a result would mislead without it."""
    if project or all_projects or not ctx.here:
        return None
    return f"This is for {ctx.here.project}, the project of this repository. --all-projects takes in the others."


@contextmanager
def explaining_misses(note: str | None) -> Iterator[None]:
    try:
        yield
    except NotFoundError as error:
        raise NotFoundError(f"{error} {note}") if note else error from None


def remark(note: str | None) -> None:
    if note:
        echo(note, err=True)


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


def run_and_print(use_case: Callable[["Context", "RequestT"], "Reply"], request: "RequestT", as_json: bool) -> None:
    with open_context() as ctx:
        print_reply(use_case(ctx, request), as_json)


def print_reply(reply: "Reply", as_json: bool) -> None:
    from agent_memory.schemas.fence import FENCE_CLOSE, FENCE_OPEN

    if as_json:
        print_json(reply.structured())
    else:
        echo(reply.readable().replace(f"{FENCE_OPEN}\n", "").replace(f"\n{FENCE_CLOSE}", ""))


def print_json(content: Any) -> None:
    _print(json.dumps(content, indent=2), err=False)


def echo(text: str, *, err: bool = False) -> None:
    _print(_CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text), err=err)


def terminal_columns() -> int | None:
    if caller := CALLER.get():
        return caller.columns
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def _print(text: str, *, err: bool) -> None:
    if caller := CALLER.get():
        caller.printed.append((err, text))
    else:
        typer.echo(text, err=err)
