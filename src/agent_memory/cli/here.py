"""Giving every command that takes --project a --here, and the present name of a project that was renamed."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from agent_memory.cli.common import bare_context, here
from agent_memory.errors import InvalidInputError

HereOption = Annotated[bool, typer.Option("--here", help="This repository's project; an error outside one.")]
# These pass the name on to a server, and need no store.
_WITHOUT_A_STORE = ("hook", "install", "serve")


def add_here_option(commands: typer.Typer) -> None:
    for command in commands.registered_commands:
        if command.callback and {"project", "projects"} & inspect.signature(command.callback).parameters.keys():
            command.callback = _with_here(command.callback)
    for group in commands.registered_groups:
        if group.typer_instance:
            add_here_option(group.typer_instance)


def project_here() -> str:
    if not (place := here()):
        raise InvalidInputError("--here needs a git repository, and this folder is in none. Pass --project.")
    return place.project


def present_name(project: str) -> str:
    from agent_memory.schemas.fields import project_key

    with bare_context(read_only=True) as ctx:
        present = ctx.resolve_alias(project_key(project))
    # As it was typed otherwise, since the case of its letters may show a secret.
    return project if present == project_key(project) else present


def _with_here(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(*, here: bool, **options: Any) -> None:
        if here and options.get("project") is not None:
            raise InvalidInputError("Pass either --here or --project.")
        if "projects" in options:
            given = [*(options["projects"] or ()), *([project_here()] if here else ())]
            options["projects"] = list(map(present_name, given)) or options["projects"]
        elif project := project_here() if here else options["project"]:
            options["project"] = project if command.__name__ in _WITHOUT_A_STORE else present_name(project)
        command(**options)

    signature = inspect.signature(command)
    added = inspect.Parameter("here", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False, annotation=HereOption)
    parameters = list(signature.parameters.values())
    parameters.insert(next(i for i, one in enumerate(parameters) if one.name in ("project", "projects")) + 1, added)
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"here": HereOption}
    return run
