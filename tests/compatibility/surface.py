"""What users build on, as plain data, and what a later release may not do to it."""

import inspect
import typing

import typer

import agent_memory
from agent_memory import adk, hooks
from agent_memory.cli.main import cli
from agent_memory.config import Settings
from agent_memory.server.http import build_web_app
from agent_memory.server.tools import TOOLS


def describe(ctx):
    guarded = build_web_app(ctx, exposed=False)
    return {
        "tools": {name: _tool(tool) for name, tool in TOOLS.items()},
        "commands": _command(typer.main.get_command(cli))["commands"],
        "routes": sorted(route.path for route in guarded._app.routes),
        "hooks": sorted([*hooks.EVENTS, *(value for name, value in vars(hooks).items() if name.endswith("_METHOD"))]),
        "settings": sorted(field.alias for field in Settings.model_fields.values()),
        "python": {name: _class(getattr(agent_memory, name)) for name in agent_memory.__all__}
        | {"adk.AgentMemoryService": _class(adk.AgentMemoryService)},
    }


def breaks(released, present, path=""):
    """Anything may be added but a requirement, and positional arguments only at the end."""
    if isinstance(released, dict) and isinstance(present, dict):
        gone = [f"{path}/{key} is gone" for key in released if key not in present]
        kept = [key for key in released if key in present]
        return gone + [found for key in kept for found in breaks(released[key], present[key], f"{path}/{key}")]
    if not (isinstance(released, list) and isinstance(present, list)):
        return [] if released == present else [f"{path} was {released!r}, and is {present!r}"]
    if path.endswith("/required"):
        return [f"{path} has gained {item}" for item in present if item not in released]
    if path.endswith("/positional"):
        return [] if present[: len(released)] == released else [f"{path} was {released}, and is {present}"]
    return [f"{path} has lost {item}" for item in released if not any(not breaks(item, other) for other in present)]


def _tool(tool):
    schema = tool.input_schema()
    arguments = {
        name: {key: value for key, value in field.items() if key != "description"}
        for name, field in schema["properties"].items()
    }
    result = typing.get_type_hints(tool.run.load())["return"].model_json_schema(mode="serialization")
    return {"arguments": arguments, "required": schema.get("required", []), "result": _fields(result, result)}


def _fields(schema, root):
    """A result's JSON types, without the null of a field that is simply left out."""
    if "$ref" in schema:
        return _fields(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        branches = [_fields(branch, root) for branch in schema["anyOf"] if branch != {"type": "null"}]
        return branches[0] if len(branches) == 1 else branches
    if "properties" in schema:
        return {name: _fields(field, root) for name, field in schema["properties"].items()}
    return [_fields(schema["items"], root)] if "items" in schema else schema.get("type")


def _command(command):
    if hasattr(command, "commands"):
        return {"commands": {name: _command(child) for name, child in command.commands.items()}}
    options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
    return {
        "positional": [parameter.name for parameter in command.params if parameter not in options],
        "flags": sorted(flag for option in options for flag in (*option.opts, *option.secondary_opts)),
        "required": [parameter.name for parameter in command.params if parameter.required],
    }


def _class(kind):
    methods = {
        name: _signature(method)
        for name, method in inspect.getmembers(kind, inspect.isfunction)
        if method.__module__.startswith("agent_memory") and (name.endswith("__") or not name.startswith("_"))
    }
    return {"bases": [base.__name__ for base in kind.__mro__ if base.__name__.endswith("Error")]} | methods


def _signature(method):
    positional, keywords, required = [], [], []
    for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                keywords += options.__annotations__
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            (keywords if parameter.kind is parameter.KEYWORD_ONLY else positional).append(name)
            required += [name] if parameter.default is parameter.empty else []
    return {"positional": positional, "keywords": sorted(keywords), "required": required}
