"""What commands share: options, the running app, and printing."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from agent_memory.app import App
from agent_memory.checkout.repository import find_repository
from agent_memory.config import load_settings
from agent_memory.config.installs import adopt_claims
from agent_memory.hooks.project import installed_entry, project_and_url
from agent_memory.memory.context import Context, Here
from agent_memory.schemas.base import Reply
from agent_memory.schemas.fence import FENCE_CLOSE, FENCE_OPEN
from agent_memory.schemas.fields import Request, project_key

RequestT = TypeVar("RequestT", bound=Request)
JsonOption = Annotated[bool, typer.Option("--json", help="Print the structured result.")]
ProjectOption = Annotated[str | None, typer.Option("--project", "-p", help="A project's name, or 'global'.")]
FilesOption = Annotated[
    list[str] | None, typer.Option("--file", "--files", help="A path in the repository. May be repeated.")
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
# Stored text must not be able to move the cursor or retitle the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def examples(*commands: str) -> str:
    """The epilog of a command's help."""
    return "Examples:\n\n" + "\n\n".join(f"  agent-memory {command}" for command in commands)


def here() -> Here | None:
    try:
        repository = find_repository(os.curdir)
    except OSError:
        return None
    if not repository:
        # `install` also works in a folder that is no repository.
        project = installed_entry(os.curdir, None)[0]
        return Here(project_key(project), str(Path.cwd())) if project else None
    adopt_claims(load_settings().config_path)
    return Here(project_key(project_and_url(os.curdir, None)[0]), repository.outermost.root)


@contextmanager
def open_context(*, read_only: bool = False) -> Iterator[Context]:
    with App(load_settings(), read_only=read_only) as app:
        # Without a store there are no earlier names, and some commands must not create one.
        place, path = here(), app.context.store.backend.path
        if place and (path is None or path.exists()):
            place = place._replace(project=app.context.present_name(place.project))
        yield replace(app.context, here=place, progress=lambda message: echo(message, err=True))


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


def run_and_print(use_case: Callable[[Context, RequestT], Reply], request: RequestT, as_json: bool) -> None:
    with open_context() as ctx:
        print_reply(use_case(ctx, request), as_json)


def print_reply(reply: Reply, as_json: bool) -> None:
    if as_json:
        print_json(reply.structured())
    else:
        echo(reply.readable().replace(f"{FENCE_OPEN}\n", "").replace(f"\n{FENCE_CLOSE}", ""))


def print_json(content: Any) -> None:
    typer.echo(json.dumps(content, indent=2))


def echo(text: str, *, err: bool = False) -> None:
    typer.echo(_CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text), err=err)
