"""Adding --here to every command that takes --project."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from agent_memory.errors import InvalidInputError

HereOption = Annotated[bool, typer.Option("--here", help="Use this repository's project, and fail outside one.")]


def add_here_option(commands: typer.Typer) -> None:
    for command in commands.registered_commands:
        if command.callback and {"project", "projects"} & inspect.signature(command.callback).parameters.keys():
            command.callback = _with_here(command.callback)
    for group in commands.registered_groups:
        if group.typer_instance:
            add_here_option(group.typer_instance)


def _project_here() -> str:
    from agent_memory.checkout.projects import find_project
    from agent_memory.checkout.repository import find_repository
    from agent_memory.records import GLOBAL

    if (project := find_project(Path.cwd()).name) == GLOBAL and not find_repository(str(Path.cwd())):
        raise InvalidInputError("--here needs a git repository, and this folder is not in one. Pass --project.")
    return project


def _with_here(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(*, here: bool, **options: Any) -> None:
        if here and options.get("project") is not None:
            raise InvalidInputError("Pass either --here or --project.")
        if here and "projects" in options:
            options["projects"] = [*(options["projects"] or ()), _project_here()]
        elif here:
            options["project"] = _project_here()
        command(**options)

    signature = inspect.signature(command)
    added = inspect.Parameter("here", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=HereOption)
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), added])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"here": HereOption}
    return run
